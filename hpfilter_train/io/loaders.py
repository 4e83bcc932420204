"""Training data from the bundled cube, or from the user's file or object."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpfilter_train.building import require_count
from hpfilter_train.data.series import Series, dated_series
from hpfilter_train.errors import InputError, spelled

if TYPE_CHECKING:
    from hpfilter_train.io.options import ReadOptions

SENTINEL2 = Path(__file__).parents[1] / "data" / "bundled" / "sentinel2_romania.npz"


def load_sentinel2(max_series: int | None = None) -> Series:
    """Surface reflectance × 10,000 of 50 × 50 pixels in Romania, where scene classes 4 to 7 call them clear.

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


def load_file(path: str, max_series: int | None = None, *, neighbours: bool = False, **options: Any) -> Series:
    """Any file that `hpfilter fill` reads, with the same reader options. With `neighbours`, pixels come in patches.

    >>> _ = Path("levels.csv").write_text("t,level\\n1,0.5\\n2,\\n3,0.7\\n")
    >>> load_file("levels.csv", time="t", channels="level").channels
    Read 1 of 1 series, with up to 3 times; the step is 1 unit.
    ('level',)
    """
    # The readers need pandas, which a model in use does not.
    from hpfilter_train.io.files import read_series

    return read_series(str(path), _read_options(options, max_series), max_series=max_series, neighbours=neighbours)


def load_object(data: object, options: Mapping[str, Any], *, quiet: bool = False, neighbours: bool = False) -> Series:
    """A path, or an object that `fill` takes. The options are the reader's, `max_series`, and an array's `times`."""
    if isinstance(data, Series):
        if options:
            raise InputError(f"These series are read already, so {', '.join(options)} would do nothing. Leave it out.")
        return data
    if isinstance(data, str | os.PathLike):
        return load_file(os.fspath(data), neighbours=neighbours, **options)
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


def _read_options(options: Mapping[str, Any], max_series: int | None) -> "ReadOptions":
    from hpfilter_train.io.options import ReadOptions

    known = [field.name for field in fields(ReadOptions)]
    for name in options:
        if name not in known:
            raise InputError(f"There is no option {spelled(name)}. The reader's options are: {', '.join(known)}.")
    if max_series is not None:
        require_count(spelled("max_series"), max_series)
    return ReadOptions(**options)
