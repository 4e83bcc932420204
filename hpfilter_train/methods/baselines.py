"""What a model has to beat. These take normalised series, and fill an empty channel with 0, the training mean."""

import numpy as np

from hpfilter_train.data.batching import map_series
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods import plain

TUNING_CELLS = 2_000_000


def linear(series: Series) -> np.ndarray:
    return map_series(plain.interpolate, series)


def whittaker(series: Series, alpha: float) -> np.ndarray:
    return map_series(lambda batch: plain.smooth(batch, alpha), series)


def tune_whittaker(holdout: Holdout, unit: np.ndarray | float = 1.0) -> float:
    """The one alpha, to a quarter of a decade, with the lowest MAE on the hidden cells, in multiples of `unit`."""
    holdout = holdout.thinned(TUNING_CELLS)
    hidden = holdout.hidden

    def error(exponent: float) -> float:
        return float((np.abs(whittaker(holdout.series, 10.0**exponent) - holdout.target) / unit)[hidden].mean())

    coarse = min(range(-4, 9), key=error)
    return float(10.0 ** min(coarse + np.arange(-3, 4) / 4, key=error))
