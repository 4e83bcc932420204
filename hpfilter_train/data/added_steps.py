"""Series with empty steps at further times, so that a method fills those too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpfilter_train.data.series import SECONDS, Series

# Plain numbers that differ by this share of a step differ only by rounding.
ROUNDING = 1e-6


def with_steps_at(series: Series, clock: np.ndarray, added: Sequence[np.ndarray]) -> tuple[Series, np.ndarray]:
    """The series and its `clock`, which is shaped like its times. `added` has the times for each row of that clock.

    Those before a series' first time are left out.
    """
    shared = series.times.ndim == 1
    lengths = [len(clock)] if shared else series.length_of_each()
    step = series.step.size * SECONDS.get(series.step.unit, 1)
    rows = zip(np.atleast_2d(clock), np.atleast_2d(series.times), lengths, added, strict=True)
    clocks, times, places = zip(*(_merged(own[:n], at[:n], more, step) for own, at, n, more in rows), strict=True)
    new_lengths = np.array([len(own) for own in clocks])
    if np.array_equal(new_lengths, lengths):
        return series, clock
    steps = int(new_lengths.max())

    def padded(axes: Sequence[np.ndarray]) -> np.ndarray:
        return axes[0] if shared else np.stack([np.pad(axis, (0, steps - len(axis)), "edge") for axis in axes])

    dates = None if series.dates is None else padded(clocks)
    return spread_over(series, places, padded(times), dates, new_lengths), padded(clocks)


def spread_over(
    series: Series, places: Sequence[np.ndarray], times: np.ndarray, dates: np.ndarray | None, lengths: np.ndarray
) -> Series:
    """The series with its steps at these `places` of a longer time axis, which repeats its last time as padding."""
    shared, steps = series.times.ndim == 1, times.shape[-1]

    def with_empty_steps(cells: np.ndarray) -> np.ndarray:
        wide = np.full((len(cells), steps, cells.shape[2]), np.nan, cells.dtype)
        for row, own in enumerate(places):
            members = slice(None) if shared else slice(row, row + 1)
            wide[members, own] = cells[members, : len(own)]
        return wide

    # Times must keep rising through the padding.
    padding = 0 if shared else np.maximum(np.arange(steps) - lengths[:, None] + 1, 0)
    return replace(
        series,
        values=with_empty_steps(series.values),
        times=times + padding,
        dates=dates,
        lengths=None if shared else lengths,
        covariates=None if series.covariates is None else with_empty_steps(series.covariates),
    )


def _merged(clock: np.ndarray, times: np.ndarray, added: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
    """One series' new clock and times, and the places of its own steps in them."""
    unit = np.timedelta64(1, "s") if clock.dtype.kind == "M" else 1
    own, wanted = (clock - clock[0]) / unit, (added - clock[0]) / unit
    after = np.searchsorted(own, wanted - ROUNDING * step)
    is_new = (wanted > 0) & (np.r_[own, np.inf][after] > wanted + ROUNDING * step)
    wanted = wanted[is_new]
    new_times = np.interp(wanted, own, times) + np.maximum(wanted - own[-1], 0) / step
    order = np.argsort(np.r_[own, wanted])
    places = np.argsort(order)[: len(own)]
    return np.concatenate([clock, added[is_new]])[order], np.r_[times, new_times][order], places
