"""Generated series whose noise-free truth is known."""

from dataclasses import dataclass, field

import numpy as np

from hpfilter_train.checks import require_count, require_fraction
from hpfilter_train.data.series import Series, dated_series
from hpfilter_train.errors import InputError

# Making so many takes about 5 GB.
MOST_CELLS = 100_000_000


@dataclass(frozen=True)
class SeriesWithTruth(Series):
    truth: np.ndarray = field(kw_only=True)  # shaped like the values, without noise, outliers or gaps


def make_synthetic(
    series: int = 512,
    length: int = 120,
    channels: int = 3,
    gaps: float = 0.3,
    outliers: float = 0.08,
    noise: float = 0.1,
    seed: int = 0,
) -> SeriesWithTruth:
    """Seasonal curves with a trend and one abrupt change, at irregular dates, with gaps and unflagged outliers.

    >>> from hpfilter_train.data import make_synthetic
    >>> make_synthetic(series=4, length=50, channels=2).values.shape
    (4, 50, 2)
    """
    require_count("data.series", series)
    require_count("data.length", length, 10)
    require_count("data.channels", channels)
    require_fraction("data.gaps", gaps, zero=True)
    require_fraction("data.outliers", outliers, zero=True)
    if series * length * channels > MOST_CELLS:
        raise InputError(
            f"data.series={series}, data.length={length} and data.channels={channels} make more than the limit of "
            f"{MOST_CELLS:,} cells. Lower one of them."
        )
    rng = np.random.default_rng(seed)
    days = rng.choice([3, 5, 5, 10, 10, 15, 20], length).cumsum()
    years = (days / 365.25)[None, :, None]
    each, cells = (series, 1, channels), (series, length, channels)

    phase = 2 * np.pi * (years + rng.normal(0, 0.08, (series, 1, 1)))
    season = rng.uniform(0.5, 1.5, each) * np.sin(phase) + rng.normal(0, 0.3, each) * np.cos(2 * phase)
    since = years - rng.uniform(0, years.max(), (series, 1, 1))
    change = rng.normal(0, 1, each) * (since > 0) * np.exp(-np.abs(since))
    truth = season + change + rng.normal(0, 0.2, each) * years + rng.normal(0, 0.5, each)

    # Like a missed cloud, an outlier brightens all channels at once.
    haze = (rng.random((series, length, 1)) < outliers) * rng.uniform(0.8, 2.5, (series, length, 1))
    values = np.where(rng.random((series, length, 1)) < gaps, np.nan, truth + haze + rng.normal(0, noise, cells))
    dates = np.datetime64("2020-01-01", "s") + days * np.timedelta64(1, "D")
    plain = dated_series(values, dates, tuple(f"channel{index}" for index in range(channels)))
    return SeriesWithTruth(**vars(plain), truth=truth)
