"""Gap lengths and regular grids, both measured on the file's own clock."""

import numpy as np
import pandas as pd

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.gaps import gap_ends
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.options import Duration
from hpfilter_train.io.options import parse_duration
from hpfilter_train.io.source import Placed
from hpfilter_train.io.timeline import as_numbers, length_of

SECONDS_IN_DAY = 86400
# Times that differ by this share of a step differ only by rounding.
ROUNDING = 1e-9


def longest_gap(max_gap: Duration | None, clock: np.ndarray) -> float:
    if max_gap is None:
        return np.inf
    step = parse_duration(max_gap, spelled("max_gap"), clock.dtype.kind == "M")
    # Three months may be 92 days.
    play = 2 * SECONDS_IN_DAY if step.unit == "months" else 0
    return length_of(step) * (1 + ROUNDING) + play


def without_long_gaps(estimate: Estimate, series: Series, clock: np.ndarray, longest: float) -> Estimate:
    if longest == np.inf:
        return estimate
    before, after = gap_ends(series.observed, as_numbers(clock, clock.min()))
    too_long = after - before > longest
    return estimate.map(lambda cells: np.where(too_long, np.nan, cells))


def make_grid(every: Duration, clock: np.ndarray, most: int) -> np.ndarray:
    """From the first time to the last. It starts on a round time if the data keep no fixed one."""
    step, first, last = parse_duration(every, spelled("every"), clock.dtype.kind == "M"), clock.min(), clock.max()
    count = int(as_numbers(last, first) / length_of(step) + 1e-9) + 1
    if count > most:
        raise InputError(
            f"{spelled('every', every)} asks for {count:,} times, and the limit for these data is {most:,}. Choose a "
            "longer step, or fill a part of the data."
        )
    if step.unit == "units":
        return first + step.size * np.arange(count)
    if step.size % 1 if step.unit == "months" else step.size < 1e-6:
        raise InputError(f"Cannot count out {spelled('every', every)}. Give whole months, or a step of at least 1ms.")
    tick = np.timedelta64(round(min(length_of(step), 86400) * 1e6), "us")
    day = first.astype("datetime64[D]")
    if np.median((clock - first) % tick / tick) > 0 and np.median((clock - first) % np.timedelta64(1, "m") / tick) > 0:
        first = day + (first - day) // tick * tick
    if step.unit == "seconds":
        return np.arange(first, last + np.timedelta64(1, "us"), np.timedelta64(round(step.size * 1e6), "us"))
    start = pd.Timestamp(first)
    offset = pd.offsets.MonthEnd if start.is_month_end else lambda months: pd.DateOffset(months=months)
    grid = np.array([start + offset(int(step.size) * at) for at in range(count + 1)], "datetime64[us]")
    return grid[grid <= last]


def regrid(estimate: Estimate, series: Series, clock: np.ndarray, grid: np.ndarray, longest: float) -> Placed:
    """The estimate and the observations on `grid`, for series that share `clock [T]`.

    The fit is interpolated, since solving again with more dates would move it. A monotone cubic cannot overshoot.
    """
    from scipy.interpolate import PchipInterpolator

    own = as_numbers(clock, clock[0])
    wanted = as_numbers(grid, clock[0])
    inside = wanted.clip(0, own[-1])
    rounding = ROUNDING * own[-1] / len(own)
    # For each time of the grid: the series' steps on either side, and whether it falls on one.
    right = np.searchsorted(own, inside if clock.dtype.kind == "M" else inside - rounding)
    on_step = np.isclose(own[right], wanted, rtol=1e-13, atol=rounding)
    left = np.where(on_step, right, np.maximum(right - 1, 0))
    before, after = gap_ends(series.observed, own)
    too_long = after[:, right] - before[:, left] > longest
    times = series.times.ravel()

    def on_grid(cells: np.ndarray) -> np.ndarray:
        curve = cells[:, right]
        if len(own) > 1:
            between = PchipInterpolator(times, np.nan_to_num(cells), axis=1)(np.interp(inside, own, times))
            curve = np.where(on_step[:, None], curve, between)
        return np.where(too_long | np.isnan(cells[:, right]), np.nan, curve)

    return Placed(estimate.map(on_grid), np.where(on_step[:, None], series.values[:, right], np.nan))
