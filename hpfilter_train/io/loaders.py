"""Training data from the bundled cube or from the user's file."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hpfilter_train.building import require_choice, require_count
from hpfilter_train.data.series import Series, dated_series

SENTINEL2 = Path(__file__).parents[1] / "data" / "bundled" / "sentinel2_romania.npz"


def load_sentinel2(max_series: int | None = None) -> Series:
    """Surface reflectance × 10,000 of 50 × 50 pixels in Romania, where scene classes 4 to 7 call them clear."""
    with np.load(SENTINEL2) as cube:
        bands, classes, dates, channels = (cube[key] for key in ("bands", "scl", "time", "channels"))
    # The file is [channel, time, y, x], which compresses best, and 0 marks a missing value.
    clear = (classes >= 4) & (classes <= 7) & (bands > 0)
    values = np.where(clear, bands, np.nan).astype(np.float32).reshape(*bands.shape[:2], -1).T
    series = dated_series(np.ascontiguousarray(values), dates, tuple(channels.tolist()))
    if max_series is None:
        return series
    require_count("data.max_series", max_series)
    return series.take(np.sort(np.random.default_rng(0).permutation(len(series))[:max_series]))


def load_file(path: str, max_series: int | None = None, **options: Any) -> Series:
    """Any file that `hpfilter fill` reads, with the same reader options."""
    # The readers need pandas, which a model in use does not.
    from hpfilter_train.io.files import read_series
    from hpfilter_train.io.options import ReadOptions

    for name in options:
        require_choice("An option under data", name, [field.name for field in fields(ReadOptions)])
    if max_series is not None:
        require_count("data.max_series", max_series)
    return read_series(str(path), ReadOptions(**options), max_series=max_series)
