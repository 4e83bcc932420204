"""Where a table's fill leaves the observed range: with predictors that leave theirs, or with a trend at its ends."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.methods.blend.curves import linear
from hpfilter_train.methods.blend.cycles import cyclic_mean, find_cycles
from hpfilter_train.methods.blend.excess import Excess, close_predictors, leave_their_range
from hpfilter_train.methods.blend.limits import hard_limits, own_range
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.predictors import find_groups
from hpfilter_train.methods.blend.trend import FEWEST_OBSERVATIONS, Trend
from hpfilter_train.methods.scaling import Scaling

# A column is tested for a trend if time explains this share of its variance.
TRENDING = 0.3
# A fall slows down in this last share of the way to a floor, so that a price does not become 0.
EASED_SHARE = 0.25
# The turns of a cycle that are averaged for a trend's forecast; with fewer turns, a bend passes for a cycle.
CYCLE_MEMORY, FEWEST_TURNS = 4.0, 3

# A row, its steps and a channel.
_ColumnCells = tuple[int, np.ndarray, int]


@dataclass(frozen=True)
class Extrapolation:
    """Arrays are shaped like the panel's values. A fill becomes `(1 − weight) · fill + weighted`."""

    weight: np.ndarray
    weighted: np.ndarray
    std: np.ndarray  # the uncertainty that this adds
    is_shown: np.ndarray  # whether predictors clearly show a value beyond the range

    @property
    def values(self) -> np.ndarray:
        return self.weighted / np.where(self.weight > 0, self.weight, 1)

    def written_into(self, panel: Panel) -> Panel:
        """For the members, whose regressions would else learn from a flood that is cut off at the old maximum."""
        return replace(panel, values=np.where(self.is_shown, self.values, panel.values))

    @classmethod
    def of(cls, panel: Panel) -> Extrapolation:
        weights, weighted, stds = np.zeros((3, *panel.values.shape), np.float32)
        is_shown = np.zeros(panel.values.shape, bool)
        lowest, highest = own_range(panel.values)
        floor, ceiling = hard_limits(panel.values, panel.zero, axis=1)

        def add(cells: _ColumnCells, values: np.ndarray, weight: np.ndarray, std: np.ndarray) -> None:
            column = (cells[0], 0, cells[2])
            room = lowest[column] - floor[column]
            weights[cells] += weight
            weighted[cells] += weight * np.minimum(_easing_toward(floor[column], values, room), ceiling[column])
            # A fall cannot be wrong by more than there is room for it.
            stds[cells] = np.hypot(stds[cells], np.where(values < lowest[column], np.minimum(std, room / 2), std))

        trending = _has_slope_and_open_end(panel)
        # A close predictor knows more than a trend does.
        unguided = np.ones(panel.values.shape, np.float32)
        for row, channel, predictors in _with_close_predictors(panel):
            column = panel.values[row, :, channel]
            if trending[row, channel] or leave_their_range(column, predictors):
                gaps, excess = np.flatnonzero(np.isnan(column)), Excess.of(column, predictors)
                edge = np.where(excess.size > 0, highest[row, 0, channel], lowest[row, 0, channel])
                add((row, gaps, channel), edge + excess.size, excess.weight, excess.std)
                is_shown[row, gaps, channel] = excess.is_certain
                unguided[row, gaps, channel] = 1 - excess.trust
        for row, steps, channel, (values, weight, std) in _trends(panel, trending):
            share = unguided[row, steps, channel]
            add((row, steps, channel), values, share * weight, share * std)
        return cls(weights, weighted, stds, is_shown)


def _easing_toward(floor: float, values: np.ndarray, room: float) -> np.ndarray:
    if not 0 < room < np.inf:
        return np.maximum(values, floor)
    knee, above = EASED_SHARE * room, values - floor
    return floor + np.where(above < knee, knee * np.exp(np.minimum(above / knee, 1) - 1), above)


def _with_close_predictors(panel: Panel) -> Iterator[tuple[int, int, np.ndarray]]:
    """The row and channel of each column with gaps that has any, and their values `[K, T]`."""
    has_gaps = ~panel.observed.all(axis=1) & (np.arange(panel.values.shape[2]) < panel.channel_count)
    if panel.values.shape[1] <= FEWEST_OBSERVATIONS:
        return
    for group in find_groups(panel, linear(panel.values, panel.times)):
        values = group.take(panel.values)
        best = close_predictors(values)
        for batch, column in np.argwhere(has_gaps[group.series, group.channels] & (best >= 0).any(axis=2)):
            others = best[batch, column]
            yield group.series[batch, column], group.channels[batch, column], values[batch].T[others[others >= 0]]


def _has_slope_and_open_end(panel: Panel) -> np.ndarray:
    """`[N, C]`."""
    observed = panel.observed
    counts = observed.sum(axis=1)
    found = ~(observed[:, 0] & observed[:, -1]) & (counts >= FEWEST_OBSERVATIONS)
    found[:, panel.channel_count :] = False
    rows, channels = np.nonzero(found)
    values = panel.values[rows, :, channels]
    times = np.where(np.isnan(values), np.nan, panel.times[0 if panel.shares_times else rows])
    standard = [Scaling.of(array, axis=1).apply(array) for array in (values, times)]
    found[rows, channels] = (np.nansum(standard[0] * standard[1], axis=1) / counts[rows, channels]) ** 2 > TRENDING
    return found


def _trends(panel: Panel, trending: np.ndarray) -> Iterator[tuple[int, np.ndarray, int, tuple[np.ndarray, ...]]]:
    """For each open end: its row, steps and channel, and what `Trend.at` gives there."""
    rows, channels = np.nonzero(trending)
    if not len(rows):
        return
    columns = replace(panel.part(rows, slice(None)), values=panel.values[rows, :, channels, None])
    for index, cyclic in enumerate(_cycles_around_trend(columns)[..., 0]):
        values = columns.values[index, :, 0] - cyclic
        times = columns.times[0 if columns.shares_times else index]
        # The start is the end of the series read backward.
        for direction in (1, -1):
            steps = np.arange(len(values))[::direction]
            seen = np.flatnonzero(~np.isnan(values[steps]))
            known, beyond = steps[seen], steps[seen[-1] + 1 :]
            if len(beyond) and (trend := Trend.of(values[known], direction * times[known])):
                forecast, weight, std = trend.at(direction * times[beyond])
                yield rows[index], beyond, channels[index], (forecast + cyclic[beyond], weight, std)


def _cycles_around_trend(columns: Panel) -> np.ndarray:
    """The straight line is taken out first, since its ends would else pass for a part of the cycle."""
    times = np.where(columns.observed, columns.times[..., None], np.nan)
    times = times - np.nanmean(times, axis=1, keepdims=True)
    slope = np.nansum(times * columns.values, axis=1, keepdims=True) / np.nansum(times**2, axis=1, keepdims=True)
    rest = replace(columns, values=(columns.values - slope * times).astype(np.float32))
    cycles = [cycle for cycle in find_cycles(rest) if FEWEST_TURNS * cycle.steps <= np.ptp(rest.times)]
    return cyclic_mean(rest.values, rest, cycles, CYCLE_MEMORY)
