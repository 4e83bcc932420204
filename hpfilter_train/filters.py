"""The Hodrick–Prescott filter for pandas and NumPy, with the call of `statsmodels.tsa.filters.hp_filter.hpfilter`."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from hpfilter_train.errors import InputError
from hpfilter_train.solver import whittaker

__all__ = ["hpfilter"]

Data: TypeAlias = pd.Series | pd.DataFrame | np.ndarray

# Stands in for a lamb of 0, which leaves gaps undetermined. The trend then passes through every observation.
_NO_SMOOTHING = 1e-100
_NUMBER_KINDS = "biuf"


class CycleTrend(NamedTuple):
    cycle: Data
    trend: Data


def hpfilter(x: Data | ArrayLike, lamb: float = 1600, *, one_sided: bool = False) -> CycleTrend:
    """The Hodrick–Prescott filter. It takes the rows of `x` as evenly spaced steps, and its columns as series.

    It returns `(cycle, trend)` in the type of `x`.

    Args:
        x: NaN, NA and masked cells are gaps. The trend runs through them, and the cycle has the same gaps.
        lamb: The stiffness of the trend: 1600 is usual for quarters, 6.25 for years and 129600 for months.
        one_sided: Estimate each step from it and the steps before it alone.

    >>> import pandas as pd
    >>> from hpfilter_train.filters import hpfilter
    >>> gdp = pd.Series([100, 102, None, 106, 108], pd.period_range("2020Q1", periods=5, freq="Q"), name="gdp")
    >>> cycle, trend = hpfilter(gdp)
    >>> trend.name, trend.round(6).tolist()
    ('gdp_trend', [100.0, 102.0, 104.0, 106.0, 108.0])
    """
    if not 0 <= lamb < math.inf:
        raise InputError(f"lamb is {lamb!r}. Give a finite number that is not negative, such as 1600 for quarters.")
    if one_sided and isinstance(x, pd.Series | pd.DataFrame):
        _require_oldest_first(x.index)
    values = _as_floats(x)
    columns = values if values.ndim == 2 else values[:, None]
    _, fit = whittaker.hpfilter(torch.from_numpy(columns)[None], float(lamb) or _NO_SMOOTHING, one_sided=one_sided)
    trend = fit.numpy().reshape(values.shape)
    return CycleTrend(_like(x, values - trend, "cycle"), _like(x, trend, "trend"))


def _require_oldest_first(index: pd.Index) -> None:
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and not index.is_monotonic_increasing:
        raise InputError("The dates of x do not increase, so the filter would read later values. Pass x.sort_index().")


def _as_floats(x: Data | ArrayLike) -> np.ndarray:
    """A copy in float64, with NaN in the gaps."""
    if isinstance(x, pd.DataFrame):
        values = np.empty(x.shape)
        for position, (name, column) in enumerate(x.items()):
            values[:, position] = _numbers(column, f"Column {name!r}")
    else:
        values = _numbers(x, "x")
    if values.ndim not in (1, 2):
        raise InputError(f"x has shape {values.shape}. Give one series, or a table with time down the rows.")
    infinite = np.argwhere(np.isinf(values))
    if len(infinite):
        raise InputError(f"x is infinite at position {infinite[0].tolist()}. Mark a missing value with NaN.")
    return values


def _numbers(cells: pd.Series | ArrayLike, name: str) -> np.ndarray:
    given = cells if isinstance(cells, pd.Series) else np.ma.asarray(cells)
    refusal = f"{name} holds {given.dtype}, not numbers. Convert it, or leave it out; dates belong in the index."
    if given.dtype.kind not in _NUMBER_KINDS and given.dtype != object:
        raise InputError(refusal)
    try:
        if isinstance(given, pd.Series):
            return given.to_numpy(np.float64, copy=True, na_value=np.nan)
        return np.ma.filled(given.astype(np.float64, order="C"), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(refusal) from error


def _like(x: Data | ArrayLike, values: np.ndarray, part: str) -> Data:
    if isinstance(x, pd.DataFrame):
        return pd.DataFrame(values, x.index, x.columns)
    if isinstance(x, pd.Series):
        return pd.Series(values, x.index, name=part if x.name is None else f"{x.name}_{part}")
    return np.ma.masked_invalid(values) if isinstance(x, np.ma.MaskedArray) else values
