"""The published imputation benchmarks, read from the files that their authors distribute."""

import csv
import glob
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hpfilter_train.data.series import Series, Step, dated_series
from hpfilter_train.errors import InputError

ETT = ("HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT")
BEIJING = ("PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM")
# The time series of the challenge, without the weight and the ventilation flag, which is always 1.
PHYSIONET = (
    *("ALP", "ALT", "AST", "Albumin", "BUN", "Bilirubin", "Cholesterol", "Creatinine", "DiasABP", "FiO2", "GCS"),
    *("Glucose", "HCO3", "HCT", "HR", "K", "Lactate", "MAP", "Mg", "NIDiasABP", "NIMAP", "NISysABP", "Na", "PaCO2"),
    *("PaO2", "Platelets", "RespRate", "SaO2", "SysABP", "Temp", "TroponinI", "TroponinT", "Urine", "WBC", "pH"),
)
HOURS = 48


@contextmanager
def _reading(path: str, expected: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, IndexError, tarfile.TarError) as error:
        raise InputError(f"Cannot read {path}: {error}. Set data.path to {expected}.") from error


def load_etth1(path: str) -> Series:
    """ETTh1: one series of a transformer's hourly loads and oil temperature.

    >>> import tempfile
    >>> from pathlib import Path
    >>> from hpfilter_train.data import load_etth1
    >>> path = Path(tempfile.mkdtemp(), "ETTh1.csv")
    >>> rows = ["date,HUFL,HULL,MUFL,MULL,LUFL,LULL,OT", "2016-07-01 00:00" + ",1" * 7, "2016-07-01 01:00" + ",2" * 7]
    >>> _ = path.write_text("\\n".join(rows))
    >>> load_etth1(str(path)).values.shape
    (1, 2, 7)
    """
    import pandas as pd

    with _reading(path, "ETTh1.csv"):
        table = pd.read_csv(path, usecols=["date", *ETT])
        return dated_series(table[list(ETT)].to_numpy(float)[None], pd.to_datetime(table["date"]).to_numpy(), ETT)


def load_beijing(path: str) -> Series:
    """Beijing's multi-site air quality: one series with the stations side by side.

    >>> import tempfile
    >>> from pathlib import Path
    >>> from hpfilter_train.data import load_beijing
    >>> folder = tempfile.mkdtemp()
    >>> header = "station,year,month,day,hour,PM2.5,PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,RAIN,WSPM"
    >>> rows = [f"East,2013,3,1,{hour}" + ",1" * 11 for hour in (0, 1)]
    >>> _ = Path(folder, "east.csv").write_text("\\n".join([header, *rows]))
    >>> load_beijing(folder).channels[0]
    'East PM2.5'
    """
    import pandas as pd

    with _reading(path, "the folder that holds one CSV file for each station"):
        files = sorted(glob.glob(f"{glob.escape(path)}/*.csv*" if Path(path).is_dir() else path))
        if not files:
            raise FileNotFoundError("no CSV file is there")
        table = pd.concat(map(pd.read_csv, files))
        table["date"] = pd.to_datetime(table[["year", "month", "day", "hour"]])
        wide = table.pivot(index="date", columns="station", values=list(BEIJING))
        channels = tuple(f"{station} {name}" for name, station in wide.columns)
        return dated_series(wide.to_numpy(float)[None], wide.index.to_numpy(), channels)


def load_physionet2012(path: str) -> Series:
    """The PhysioNet Challenge 2012: hourly means of each stay's first 48 hours.

    >>> import tempfile
    >>> from pathlib import Path
    >>> from hpfilter_train.data import load_physionet2012
    >>> folder = tempfile.mkdtemp()
    >>> _ = Path(folder, "132539.txt").write_text("Time,Parameter,Value\\n00:07,HR,70\\n00:37,HR,80\\n")
    >>> stays = load_physionet2012(folder)
    >>> float(stays.values[0, 0, stays.channels.index("HR")])
    75.0
    """
    with _reading(path, "set-a.tar.gz or the folder that it unpacks to"):
        stays = dict(sorted((name, _hourly(text)) for name, text in _stays(Path(path))))
        if not stays:
            raise FileNotFoundError("it holds no .txt record")
    values, ids = np.stack(list(stays.values())), np.array(list(stays))
    return Series(values, np.arange(HOURS, dtype=float), Step(3600, "seconds"), PHYSIONET, ids=ids)


def _stays(path: Path) -> Iterator[tuple[str, str]]:
    if path.is_dir():
        yield from ((file.stem, file.read_text()) for file in path.rglob("[0-9]*.txt"))
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if Path(member.name).match("[0-9]*.txt") and (file := archive.extractfile(member)):
                yield Path(member.name).stem, file.read().decode()


def _hourly(text: str) -> np.ndarray:
    column = {name: index for index, name in enumerate(PHYSIONET)}
    rows = filter(None, csv.reader(text.splitlines()[1:]))
    cells = [(int(time[:2]) * len(column) + column[name], float(value)) for time, name, value in rows if name in column]
    position, values = np.array(cells).reshape(-1, 2).T
    size = HOURS * len(column)
    total, count = (np.bincount(position.astype(int), weights, size)[:size] for weights in (values, None))
    return (total / np.where(count, count, np.nan)).reshape(HOURS, -1)
