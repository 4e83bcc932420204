"""A channel that a series has not shown so far gets the mean of the series that do show it."""

import numpy as np
from scipy.special import stdtrit

from hpfilter_train.methods.one_sided.forecast import LAYERS, forecast


def from_other_series(
    values: np.ndarray, clock: np.ndarray, is_real: np.ndarray, is_dated: bool, level: float
) -> np.ndarray:
    """For `values [N, T, C]`, of which `is_real [N, T]` is no padding: the layers of `forecast`, for every cell.

    The errors are those that the mean of the others has made of each series so far.
    """
    cells, observed = values[is_real].astype(float), ~np.isnan(values)
    times, row = np.unique(clock[is_real], return_inverse=True)

    def at_each_time(terms: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(row, np.nan_to_num(column)) for column in terms.T], axis=1)

    count = at_each_time(observed[is_real])
    mean = at_each_time(cells) / _nan_for_zero(count)
    found = forecast(mean[:, None, None], times, count.sum(axis=1) > 0, is_dated, level)
    fill, std, half_width = found[:3, :, 0, 0]

    errors = (cells - mean[row]) * (count / _nan_for_zero(count - 1))[row]
    variance = at_each_time(errors**2).cumsum(axis=0) / _nan_for_zero(at_each_time(~np.isnan(errors)).cumsum(axis=0))
    # Each series gives one example of an error in the level, hence Student's t.
    examples = at_each_time((observed & (observed.cumsum(axis=1) == 1))[is_real]).cumsum(axis=0)
    margin = stdtrit(examples, (1 + level) / 2) * np.sqrt(variance)
    std = np.hypot(np.sqrt(variance), np.where(count > 0, 0, std))
    half_width = np.hypot(margin, np.where(count > 0, 0, half_width))

    fill = np.where(np.fmin.accumulate(mean, axis=0) >= 0, fill.clip(0), fill)
    result = np.full((LAYERS, *values.shape), np.nan)
    result[:, is_real] = np.stack([fill, std, half_width, fill, fill])[:, row]
    return result


def _nan_for_zero(counts: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, counts, np.nan)
