"""What is known around a cell in a gap, which decides the members' weights there and how far off the fill may be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.ndimage import uniform_filter1d

from hpfilter_train.methods.blend.panel import Panel

# Series, step and channel.
Cells = tuple[np.ndarray, ...]
# Three yes-or-no questions give eight groups, and one more is for gaps that begin and end at a limit of the range.
GROUPS = 9
ALONE, WITH_SERIES, WITH_CHANNELS, ALONE_AT_AN_END, AT_A_LIMIT = 0, 1, 2, 4, 8
# Depths at which weights are learned, in steps or pixels. Between them the weights are interpolated.
KNOTS = np.array([0.1, 0.5, 1.2, 3.0, 8.0, 24.0, 80.0])
# The other channels, or the other series, count as present if more than this share of them is.
PRESENT = 0.35
# Deeper than this, their presence is averaged over some steps. A donor that comes and goes would else make spikes.
STEADY_DEPTH, STEADY_STEPS = 2.0, 5
# Time is cut into this many stretches, which go to the two folds in turn.
STRETCHES = 14


@dataclass(frozen=True)
class Situations:
    """An entry for each cell."""

    channel: np.ndarray
    group: np.ndarray  # below GROUPS: who else is present
    depth: np.ndarray  # as a fractional index into KNOTS
    length: np.ndarray  # of its gap, in steps
    event: np.ndarray  # the same number for cells that share their luck: those of one gap, or of one date
    fold: np.ndarray  # 0 or 1, by stretches of time, and so the same in every round that hides a cell

    def __len__(self) -> int:
        return len(self.channel)

    def take(self, rows: np.ndarray | slice) -> Situations:
        return Situations(*(array[rows] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Situations]) -> Situations:
        return cls(*(np.concatenate([vars(part)[entry.name] for part in parts]) for entry in fields(cls)))

    @property
    def is_alone(self) -> np.ndarray:
        """Whether nothing else is observed at a cell's time."""
        return (self.group == ALONE) | (self.group == ALONE_AT_AN_END)

    @property
    def knot(self) -> np.ndarray:
        """The nearest one."""
        return np.rint(self.depth).astype(int)

    @property
    def knot_below(self) -> np.ndarray:
        """The first of the two between which a cell's weights are interpolated."""
        return np.minimum(self.depth.astype(int), len(KNOTS) - 2)

    @property
    def group_and_knot(self) -> np.ndarray:
        """Both as one label, below `GROUPS * len(KNOTS)`."""
        return self.group.astype(int) * len(KNOTS) + self.knot


def as_knots(depth: np.ndarray) -> np.ndarray:
    return np.interp(np.log(depth), np.log(KNOTS), np.arange(len(KNOTS))).astype(np.float32)


@dataclass(frozen=True)
class Surroundings:
    """Where the nearest observations of each cell's own column are."""

    previous: np.ndarray  # the step, or −1
    following: np.ndarray  # the step, or T
    before: np.ndarray  # the time since, or inf
    after: np.ndarray

    @classmethod
    def of(cls, panel: Panel, cells: Cells) -> Surroundings:
        steps = panel.values.shape[1]
        index = np.arange(steps, dtype=np.int32)[:, None]
        previous = np.maximum.accumulate(np.where(panel.observed, index, -1), axis=1)[cells]
        following = np.minimum.accumulate(np.where(panel.observed, index, steps)[:, ::-1], axis=1)[:, ::-1][cells]
        times = np.pad(panel.times, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        row = 0 if panel.shares_times else cells[0]
        now = times[row, cells[1] + 1]
        before = (now - times[row, previous + 1]).astype(np.float32)
        return cls(previous, following, before, (times[row, following + 1] - now).astype(np.float32))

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


def table_situations(panel: Panel, cells: Cells) -> Situations:
    series, step, channel = cells
    observed = panel.observed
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
    # The channels of a series often fail together, and then err together. So do series that are all missing.
    owner = np.where(has_series | (not panel.shares_times), series.astype(np.int64) + 1, 0)
    event = owner * (observed.shape[1] + 1) + around.previous + 1
    fold = (step * STRETCHES // observed.shape[1] % 2).astype(np.int8)
    return Situations(channel, group, as_knots(around.depth), around.length, event, fold)


def _is_at_a_limit(panel: Panel, cells: Cells, around: Surroundings) -> np.ndarray:
    """Whether a gap lies between two observations at the column's lowest value, or two at its highest."""
    series, _, channel = cells
    last = panel.values.shape[1] - 1
    before, after = (panel.values[series, step.clip(0, last), channel] for step in (around.previous, around.following))
    lowest, highest = (extreme.reduce(panel.values, axis=1)[series, channel] for extreme in (np.fmin, np.fmax))
    return (before == after) & ((before == lowest) | (before == highest))
