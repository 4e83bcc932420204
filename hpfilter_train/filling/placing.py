"""Where a fit may be written, and its values at the times of a grid."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.gaps import gap_ends, nearest_in_series
from hpfilter_train.data.quantities import Kind, Quantities, Quantity
from hpfilter_train.data.series import Series
from hpfilter_train.errors import spelled
from hpfilter_train.filling.grid import ROUNDING, SECONDS_IN_DAY
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.source import Placed
from hpfilter_train.io.timeline import Timeline, as_numbers, length_of
from hpfilter_train.methods.kinds.angles import in_convention

# Three months may be 92 days, and a day with a clock change 25 hours.
MONTHS_PLAY, CLOCK_CHANGE = 2 * SECONDS_IN_DAY, 3600


@dataclass(frozen=True)
class FillLimits:
    """How far from the observations a fit is written."""

    longest_gap: float = np.inf  # in the unit of `as_numbers`
    inside: bool = False
    past_only: bool = False

    @classmethod
    def of(cls, options: FillOptions, timeline: Timeline) -> FillLimits:
        if options.max_gap is None:
            return cls(np.inf, options.inside, options.one_sided)
        step = timeline.parse_length(options.max_gap, spelled("max_gap"))
        longest = length_of(step) * (1 + ROUNDING)
        if step.unit == "months":
            longest += MONTHS_PLAY
        elif step.size % SECONDS_IN_DAY == 0 and timeline.offsets is not None and np.ptp(timeline.offsets):
            longest += CLOCK_CHANGE
        return cls(longest, options.inside, options.one_sided)

    @property
    def is_unlimited(self) -> bool:
        return self.longest_gap == np.inf and not self.inside

    def on_own_times(self, estimate: Estimate, series: Series, clock: np.ndarray) -> Placed:
        if self.is_unlimited:
            return Placed(estimate, series.values)
        times = as_numbers(clock, clock.min())
        before, after = gap_ends(series.observed, times)
        beyond = (times[..., None] if self.past_only else after) - before > self.longest_gap
        if self.inside:
            near = nearest_in_series(series.observed)
            beyond |= ~(near.has_left & near.has_right)
        return Placed(estimate.map(lambda cells: np.where(beyond, np.nan, cells)), series.values)

    def on_grid(self, estimate: Estimate, series: Series, between: Between, quantities: Quantities) -> Placed:
        """The fit is interpolated, since solving again with more dates would move it."""
        before, after = gap_ends(series.observed, between.own)
        end = between.wanted[:, None] if self.past_only else after[:, between.right]
        beyond = end - before[:, between.left] > self.longest_gap
        if self.inside:
            near = nearest_in_series(series.observed)
            beyond |= ~(near.has_left[:, between.left] & near.has_right[:, between.right])
            beyond |= (between.is_before | between.is_after)[:, None]
        if self.past_only:
            beyond |= between.is_before[:, None]
            moved = estimate.map(lambda cells: cells[:, between.left])
        else:
            moved = _interpolated(estimate, series, between, quantities)
        values = np.where(between.on_step[:, None], series.values[:, between.right], np.nan)
        return Placed(moved.map(lambda cells: np.where(beyond, np.nan, cells)), values)


class Between:
    """Where the times of a grid lie among those of series that share `clock [T]`."""

    def __init__(self, clock: np.ndarray, grid: np.ndarray) -> None:
        self.own = as_numbers(clock, clock[0])
        self.wanted = as_numbers(grid, clock[0])
        self.clipped = self.wanted.clip(0, self.own[-1])
        rounding = ROUNDING * self.own[-1] / len(self.own)
        self.right = np.searchsorted(self.own, self.clipped if clock.dtype.kind == "M" else self.clipped - rounding)
        self.on_step = np.isclose(self.own[self.right], self.wanted, rtol=1e-13, atol=rounding)
        self.is_before = ~self.on_step & (self.wanted < 0)
        self.is_after = ~self.on_step & (self.wanted > self.own[-1])
        self.left = np.where(self.on_step | self.is_after, self.right, np.maximum(self.right - 1, 0))

    @property
    def nearest(self) -> np.ndarray:
        to_left = self.wanted - self.own[self.left]
        to_right = self.own[self.right] - self.wanted
        return np.where(to_left <= to_right, self.left, self.right)

    def cubic(self, cells: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A monotone cubic through `cells [N, T, ...]` over the series' `times`. It cannot overshoot."""
        from scipy.interpolate import PchipInterpolator

        at_right = cells[:, self.right]
        if len(self.own) == 1:
            return at_right
        curve = PchipInterpolator(times, np.nan_to_num(cells), axis=1)(np.interp(self.clipped, self.own, times))
        on_step = self.on_step.reshape(-1, *[1] * (cells.ndim - 2))
        return np.where(on_step | np.isnan(at_right), at_right, curve)


def _interpolated(estimate: Estimate, series: Series, between: Between, quantities: Quantities) -> Estimate:
    times = series.times.ravel()
    moved = estimate.map(lambda cells: between.cubic(cells, times))
    for index, quantity in enumerate(quantities):
        if quantity.kind is Kind.PLAIN:
            continue
        own = _channel(estimate, index)
        if quantity.kind is Kind.ANGLE:
            corrected = _round_the_circle(own, series.values[..., index], times, between, quantity)
        else:
            corrected = _with_steps(own, _channel(moved, index), between, quantity.kind)
        for target, cells in zip(moved.arrays(), corrected.arrays(), strict=True):
            target[..., index] = cells
    return moved


def _channel(estimate: Estimate, index: int) -> Estimate:
    return estimate.map(lambda cells: cells[..., index])


def _with_steps(own: Estimate, cubic: Estimate, between: Between, kind: Kind) -> Estimate:
    """A code jumps midway, a held value at the next step, a total when it is reset. An amount may stay 0."""
    steps = between.left if kind in (Kind.TOTAL, Kind.HELD) else between.nearest
    if kind is Kind.TOTAL:
        jumps = own.mean[:, between.right] < own.mean[:, between.left]
    elif kind is Kind.AMOUNT:
        jumps = own.mean[:, steps] == 0
    else:
        jumps = np.ones(cubic.mean.shape, bool)
    result = cubic.map(np.copy)
    for target, cells in zip(result.arrays(), own.arrays(), strict=True):
        target[jumps] = cells[:, steps][jumps]
    return result


def _round_the_circle(
    own: Estimate, values: np.ndarray, times: np.ndarray, between: Between, quantity: Quantity
) -> Estimate:
    def short_way(angles: np.ndarray) -> np.ndarray:
        curve = between.cubic(np.unwrap(angles.astype(float), period=quantity.turn, axis=1), times)
        wrapped = in_convention(torch.from_numpy(curve), torch.from_numpy(values), quantity).numpy()
        return np.where(between.on_step, angles[:, between.right], wrapped.clip(quantity.low, quantity.high))

    def beside_mean(edge: np.ndarray | None) -> np.ndarray | None:
        if edge is None:
            return None
        return (moved.mean + between.cubic(edge - own.mean, times)).clip(quantity.low, quantity.high)

    moved = Estimate(short_way(own.mean), samples=tuple(map(short_way, own.samples)))
    std = None if own.std is None else between.cubic(own.std, times)
    return replace(moved, std=std, lower=beside_mean(own.lower), upper=beside_mean(own.upper))
