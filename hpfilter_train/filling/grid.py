"""Gap lengths and regular grids, both measured on the file's own clock."""

from typing import Any

import numpy as np
import pandas as pd

from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.filling.filler import Layers
from hpfilter_train.io.options import parse_duration
from hpfilter_train.io.timeline import as_numbers, length_of

# The most that --every may ask for: cells of a table, and dates of a cube.
MOST_CELLS, MOST_DATES = 100_000_000, 100_000


def longest_gap(max_gap: Any, clock: np.ndarray) -> float:
    if max_gap is None:
        return np.inf
    step = parse_duration(max_gap, "--max-gap", clock.dtype.kind == "M")
    # Three months may be 92 days.
    return length_of(step) * (1 + 1e-9) + 2 * 86400 * (step.unit == "months")


def gap_ends(observed: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the last observation's time and the next one's, or else the series' own first and last time."""
    at = np.broadcast_to(at[..., None], observed.shape)
    before = np.maximum.accumulate(np.where(observed, at, at[:, :1]), 1)
    return before, np.minimum.accumulate(np.where(observed, at, at[:, -1:])[:, ::-1], 1)[:, ::-1]


def without_long_gaps(layers: Layers, series: Series, clock: np.ndarray, longest: float) -> Layers:
    if longest == np.inf:
        return layers
    before, after = gap_ends(series.observed, as_numbers(clock, clock.min()))
    return {name: np.where(after - before > longest, np.nan, cells) for name, cells in layers.items()}


def make_grid(every: Any, clock: np.ndarray, most: float) -> np.ndarray:
    """From the first time to the last. It starts on a round time if the data keep no fixed one."""
    step, first, last = parse_duration(every, "--every", clock.dtype.kind == "M"), clock.min(), clock.max()
    count = int(as_numbers(last, first) / length_of(step) + 1e-9) + 1
    if count > most:
        raise InputError(
            f"--every {every} asks for {count:,} times, and the limit for these data is {int(most):,} ({MOST_CELLS:,} "
            f"cells for a table, {MOST_DATES:,} dates for a cube). Choose a longer step, or fill a part of the data."
        )
    if step.unit == "units":
        return first + step.size * np.arange(count)
    if step.size % 1 if step.unit == "months" else step.size < 1e-6:
        raise InputError(f"Cannot count out --every {every}. Give whole months, or a step of at least 1ms.")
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


def regrid(
    layers: Layers, series: Series, clock: np.ndarray, grid: np.ndarray, longest: float
) -> tuple[Layers, np.ndarray]:
    """The layers and the observations on `grid`, for series that share `clock [T]`.

    The fit is interpolated, since solving again with more dates would move it. A monotone cubic cannot overshoot.
    """
    from scipy.interpolate import PchipInterpolator

    at, to = as_numbers(clock, clock[0]), as_numbers(grid, clock[0])
    to = to.clip(0, at[-1])
    right = np.searchsorted(at, to - 1e-9 * at[-1] / len(at) * (clock.dtype.kind != "M"))
    same = np.isclose(at[right], as_numbers(grid, clock[0]), rtol=1e-13, atol=1e-9 * at[-1] / len(at))
    left = np.where(same, right, np.maximum(right - 1, 0))
    before, after = gap_ends(series.observed, at)
    blank = after[:, right] - before[:, left] > longest
    result = {}
    for name, cells in layers.items():
        curve = cells[:, right]
        if len(at) > 1:
            between = PchipInterpolator(series.times.ravel(), np.nan_to_num(cells), 1)(
                np.interp(to, at, series.times.ravel())
            )
            curve = np.where(same[:, None], curve, between)
        result[name] = np.where(blank | np.isnan(cells[:, right]), np.nan, curve)
    return result, np.where(same[:, None], series.values[:, right], np.nan)
