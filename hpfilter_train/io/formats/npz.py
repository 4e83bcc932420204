"""NumPy archives with `values [N, T, C]`, `time [T]`, and optionally `mask [N, T]` and `channels [C]`.

They are read as a table with a row for each series and time. Other `[N, T]` arrays become columns.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.tables.sheet import Sheet, require_rows

SUFFIXES = (".npz",)
_LAYOUT = "Store values [N, T, C], time [T], and optionally mask [N, T] (True = observed) and channels [C]."


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    values, time = arrays.get("values"), arrays.get("time")
    if values is None or time is None or values.ndim != 3 or time.shape != values.shape[1:2]:
        raise InputError(f"{path} holds { {name: array.shape for name, array in arrays.items()} }. {_LAYOUT}")
    series, steps, width = values.shape
    channels = arrays.get("channels", np.char.add("channel", np.arange(width).astype(str))).astype(str).ravel().tolist()
    mask = arrays.get("mask", np.ones((series, steps), bool))
    layers = [name for name, array in arrays.items() if array.shape == (series, steps)]
    if (
        mask.shape != (series, steps)
        or len({*channels} - {"series", "time", *layers}) != width
        or len(channels) != width
    ):
        raise InputError(
            f"The mask or the channel names in {path} do not fit values of shape {values.shape}. {_LAYOUT}"
        )
    columns = {"series": np.arange(series).repeat(steps), "time": np.tile(time, series)}
    columns |= dict(zip(channels, values.reshape(-1, width).T, strict=True))
    columns |= {name: arrays[name].ravel() for name in layers}
    frame = pd.DataFrame(
        {name: cells.astype(np.float32) if cells.dtype == np.float16 else cells for name, cells in columns.items()}
    )
    require_rows(frame, path)
    defaults = {"time": ["time"], "id": ["series"], "channels": channels}
    extra = {"npz": (arrays, channels)}
    return Sheet(
        frame, np.arange(1, len(frame) + 1), defaults=defaults, rejected=~mask.astype(bool).ravel(), extra=extra
    )


def write(sheet: Sheet, path: Path) -> None:
    (stored, channels), frame = sheet.extra["npz"], sheet.frame
    shape = (len(stored["values"]), -1)
    values = np.stack([frame[name].to_numpy().reshape(shape) for name in channels], 2)
    time = frame["time"].to_numpy()[: values.shape[1]]
    regridded = sheet.extra.get("regridded", False)
    arrays = {name: array for name, array in stored.items() if name not in frame or not regridded}
    arrays |= {
        name: column.to_numpy().reshape(shape)
        for name, column in frame.items()
        if name not in {*stored, *channels, "series"}
    }
    arrays["values"] = values
    if regridded:
        arrays |= {
            "time": time.astype("datetime64[us]") if time.dtype == object else time,
            "mask": ~np.isnan(values).any(2),
        }
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)
