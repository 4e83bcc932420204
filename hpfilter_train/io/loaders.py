"""Training data from the bundled cube, or from the user's file or object."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpfilter_train.checks import require_count
from hpfilter_train.data.series import Series, dated_series
from hpfilter_train.data.sites import as_sites, series_per_site
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions

Paths = str | Path | Sequence[str | Path]
SENTINEL2 = Path(__file__).parents[1] / "data" / "bundled" / "sentinel2_romania.npz"
VOWELS = SENTINEL2.with_name("japanese_vowels.csv.gz")


def load_sentinel2(max_series: int | None = None) -> Series:
    """Surface reflectance × 10,000 of 50 × 50 pixels in Romania, where scene classes 4 to 7 call them clear.

    >>> from hpfilter_train.data import load_sentinel2
    >>> load_sentinel2(max_series=10).values.shape
    (10, 140, 4)
    """
    with np.load(SENTINEL2) as cube:
        bands, classes, dates, channels = (cube[key] for key in ("bands", "scl", "time", "channels"))
    # The file is [channel, time, y, x], which compresses best, and 0 marks a missing value.
    clear = (classes >= 4) & (classes <= 7) & (bands > 0)
    values = np.where(clear, bands, np.nan).astype(np.float32).reshape(*bands.shape[:2], -1).T
    series = dated_series(np.ascontiguousarray(values), dates, tuple(channels.tolist()))
    series = replace(series, positions=np.indices(bands.shape[2:]).reshape(2, -1).T)
    if max_series is None:
        return series
    require_count("data.max_series", max_series)
    return series.take(np.sort(np.random.default_rng(0).permutation(len(series))[:max_series]))


def load_file(path: Paths, max_series: int | None = None, *, neighbours: bool = False, **options: Any) -> Series:
    """Any file that `hpfilter fill` reads, with the same reader options. With `neighbours`, pixels come in patches.

    Each entry of a list is a site, with its own dates and size.

    >>> import tempfile
    >>> from pathlib import Path
    >>> from hpfilter_train.data import load_file
    >>> path = Path(tempfile.mkdtemp(), "levels.csv")
    >>> _ = path.write_text("t,level\\n1,0.5\\n2,\\n3,0.7\\n")
    >>> load_file(str(path), time="t", channels="level").channels
    Read 1 of 1 series, with up to 3 times; the step is 1 unit.
    ('level',)
    """
    # The readers need pandas, which a model in use does not.
    from hpfilter_train.io.files import read_series

    read_options = _read_options(options, max_series)
    paths = listed_paths(path)
    if not paths:
        raise InputError(f"{spelled('path')} is {path!r}. Give a file, or a list of them such as [a.nc,b.nc].")
    require_separate_files(paths)
    most = series_per_site(max_series, len(paths))
    return as_sites({one: read_series(one, read_options, max_series=most, neighbours=neighbours) for one in paths})


def listed_paths(data: object) -> list[str]:
    """Empty unless `data` is a path or a list of paths."""
    items = data if isinstance(data, list | tuple) else [data]
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else []


def require_separate_files(paths: Sequence[str]) -> None:
    from hpfilter_train.io.files import find_files

    seen: set[Path] = set()
    for path in paths if len(paths) > 1 else ():
        files = {file.resolve() for file in find_files(path)}
        if twice := files & seen:
            raise InputError(f"{min(twice)} is named twice. Give each site once: for training, validation or test.")
        seen |= files


def load_records(path: Paths | None = None, max_series: int | None = None, **options: Any) -> Series:
    """Many short series of one kind, from a file as `load_file` reads it, or else the bundled spoken vowels.

    >>> from hpfilter_train.data import load_records
    >>> load_records().values.shape
    Read 640 of 640 series, with up to 29 times; the step is 1 unit.
    (640, 29, 12)
    """
    if path is None:
        path = str(VOWELS)
        options |= {"id": "utterance", "time": "frame"}
        options["channels"] = options.get("channels") or [f"c{number}" for number in range(1, 13)]
    return load_file(path, max_series, **options)


def load_object(data: object, options: Mapping[str, Any], *, quiet: bool = False, neighbours: bool = False) -> Series:
    """Paths, or an object that `fill` takes. The options are the reader's, `max_series`, and an array's `times`."""
    if isinstance(data, Series):
        if options:
            raise InputError(f"These series are read already, so {', '.join(options)} would do nothing. Leave it out.")
        return data
    if paths := listed_paths(data):
        return load_file(paths, neighbours=neighbours, **options)
    from hpfilter_train.io.files import describe_guesses
    from hpfilter_train.io.objects import open_object
    from hpfilter_train.io.samples import training_sample

    reading = dict(options)
    max_series = reading.pop("max_series", None)
    times = reading.pop("times", None)
    notes: list[str] = []
    source = open_object(data, _read_options(reading, max_series), notes, times)
    series = training_sample(source, max_series, neighbours)
    if notes and not quiet:
        print(describe_guesses(notes))
    return series


def _read_options(options: Mapping[str, Any], max_series: int | None) -> ReadOptions:
    known = [field.name for field in fields(ReadOptions)]
    for name in options:
        if name not in known:
            raise InputError(f"There is no option {spelled(name)}. The reader's options are: {', '.join(known)}.")
    if max_series is not None:
        require_count(spelled("max_series"), max_series)
    return ReadOptions(**options)
