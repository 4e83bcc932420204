"""Assigns the cells of a panel to strata, by what is observed around them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from hpfilter_train.data.gaps import nearest_in_series
from hpfilter_train.methods.blend.limits import own_range
from hpfilter_train.methods.blend.panel import Cells, Panel
from hpfilter_train.methods.strata import ALONE_AT_AN_END, AT_A_LIMIT, WITH_CHANNELS, WITH_SERIES, Strata, as_knots

# The other channels, or the other series, count as present if more than this share of them is.
PRESENT = 0.35
# Deeper than this, their presence is averaged over some steps. An intermittent predictor would else cause spikes.
STEADY_DEPTH, STEADY_STEPS = 2.0, 5
# Time is cut into this many stretches, which go to the two folds in turn.
STRETCHES = 14


@dataclass(frozen=True)
class Surroundings:
    """Where the nearest observations of each cell's own column are."""

    left: np.ndarray  # the step, or the first if there is none
    right: np.ndarray  # the step, or the last
    before: np.ndarray  # the time since, or inf
    after: np.ndarray

    @classmethod
    def of(cls, panel: Panel, cells: Cells) -> Surroundings:
        near = nearest_in_series(panel.observed)
        # The arrays lie in memory column by column, where one flat index is quicker than three.
        count, steps, width = panel.values.shape
        index = np.ravel_multi_index((cells[0], cells[2], cells[1]), (count, width, steps))
        left, right, has_left, has_right = (
            array.swapaxes(1, 2).take(index) for array in (near.left, near.right, near.has_left, near.has_right)
        )
        row = 0 if panel.shares_times else cells[0]
        now = panel.times[row, cells[1]]
        before = np.where(has_left, now - panel.times[row, left], np.inf)
        after = np.where(has_right, panel.times[row, right] - now, np.inf)
        return cls(left, right, before.astype(np.float32), after.astype(np.float32))

    @property
    def depth(self) -> np.ndarray:
        """The variance of a random walk that is pinned at both ends."""
        return 1 / np.maximum(1 / self.before + 1 / self.after, 1e-9)

    @property
    def is_at_an_end(self) -> np.ndarray:
        return np.isinf(self.before + self.after)

    @property
    def length(self) -> np.ndarray:
        return np.where(self.is_at_an_end, np.minimum(self.before, self.after), self.before + self.after - 1)


def table_strata(panel: Panel, cells: Cells) -> Strata:
    series, step, channel = cells
    # A covariate that never changes, such as a ward, says nothing about one step.
    lowest, highest = own_range(panel.values)
    observed = panel.observed & ((np.arange(lowest.shape[2]) < panel.channel_count) | (lowest < highest))
    ever = observed.any(axis=1)
    around = Surroundings.of(panel, cells)
    is_deep = around.depth > STEADY_DEPTH

    def present(counts: np.ndarray, axis: int, at: Cells) -> np.ndarray:
        steady = uniform_filter1d(counts.astype(np.float32), STEADY_STEPS, axis, mode="nearest")
        return np.where(is_deep, steady[at], counts[at])

    has_channels = present(observed.sum(axis=2), 1, (series, step)) > PRESENT * (ever.sum(axis=1)[series] - 1)
    has_series = present(observed.sum(axis=0), 0, (step, channel)) > PRESENT * (ever.sum(axis=0)[channel] - 1)
    has_channels &= ever.sum(axis=1)[series] > 1
    has_series &= ever.sum(axis=0)[channel] > 1
    has_series &= panel.shares_times
    group = ALONE_AT_AN_END * around.is_at_an_end + WITH_CHANNELS * has_channels + WITH_SERIES * has_series
    group[_is_at_a_limit(panel, cells, around)] = AT_A_LIMIT
    # The channels of a series often fail together, with correlated errors. So do series that are all missing.
    owner = np.where(has_series | (not panel.shares_times), series.astype(np.int64) + 1, 0)
    gap_start = np.where(np.isinf(around.before), 0, around.left + 1)
    event = owner * (observed.shape[1] + 1) + gap_start
    fold = (step * STRETCHES // observed.shape[1] % 2).astype(np.int8)
    return Strata(channel, group, as_knots(around.depth), around.length, event, fold, has_channels, has_series)


def _is_at_a_limit(panel: Panel, cells: Cells, around: Surroundings) -> np.ndarray:
    """Whether a gap lies between two observations at the column's lowest value, or two at its highest."""
    series, _, channel = cells
    before, after = (panel.values[series, step, channel] for step in (around.left, around.right))
    lowest, highest = (extreme.reduce(panel.values, axis=1)[series, channel] for extreme in (np.fmin, np.fmax))
    return (before == after) & ((before == lowest) | (before == highest))
