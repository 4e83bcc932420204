"""Validation folds: which part of a panel is used, and which of its observations are hidden.

A fold keeps what decides how the whole panel is filled: its span of time, and each column's predictors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data import own_gaps
from hpfilter_train.methods.blend import curves
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.pixel_covariates import hidden_with_channels
from hpfilter_train.methods.blend.pixel_groups import ChannelGroup
from hpfilter_train.methods.blend.predictors import MOST_COLUMNS, find_groups

# The cells that all validation folds may have together. A larger file is validated on a sample of it.
TABLE_CELLS, END_CELLS, PIXEL_CELLS = 400_000, 600_000, 2_000_000
# A small table gets several folds, for half of that work.
MOST_FOLDS = 8
# What a fold, and each column in it, costs besides its cells, counted in cells.
FOLD_OVERHEAD, COLUMN_OVERHEAD = 10_000, 600
# The sample keeps at least so many, whatever that costs.
FEWEST_PIXELS, FEWEST_SERIES, FEWEST_STEPS = 600, 48, 4000
# A long table is sampled in stretches, each several times as long as most gaps if it can be.
FEWEST_STRETCHES, MOST_STRETCHES, GAPS_IN_STRETCH = 4, 12, 8
# Simulated ends: how many are wanted, and the fewest folds and steps for them.
ENOUGH_ENDS, FEWEST_END_FOLDS, FEWEST_END_STEPS = 24, 4, 500
# They lie within this share of the steps from the real end. Where other columns go on, all are wanted only if the ends
# hold this share of the gaps.
END_REACH, MUCH_AT_ENDS = 0.4, 0.25
# An image gets enough folds to hide this many whole dates. Each has some tiles, of at least this side in pixels.
ENOUGH_DATES, TILES, NARROWEST_TILE = 50, 4, 24


@dataclass(frozen=True)
class Fold:
    rows: np.ndarray  # of the whole panel
    steps: np.ndarray  # likewise
    part: Panel
    hidden: np.ndarray
    scored: np.ndarray | bool = True  # which of the hidden cells stand for real gaps
    # For simulated ends, the half of the cross-validation that all its cells belong to.
    half: int | None = None

    @property
    def is_at_ends(self) -> bool:
        """Whether it simulates ends, so that the steps outside it must stay unseen."""
        return self.half is not None


def inner_folds(panel: Panel, gaps: np.ndarray) -> list[Fold]:
    """Folds with copies of a table's `gaps`."""
    count, _, width = panel.values.shape
    # Dropping steps keeps each column's predictors, so series are left out only where that is not enough.
    steps = _sampled_steps(panel, gaps, max(FEWEST_STEPS, TABLE_CELLS // (count * width)))
    rows = _sampled_rows(panel, max(FEWEST_SERIES, TABLE_CELLS // (len(steps) * width)))
    part = panel.part(rows, steps)
    fold_count = max(1, min(MOST_FOLDS, TABLE_CELLS // 2 // _work(len(rows) * width, len(steps))))
    rng = np.random.default_rng(0)
    masks = [own_gaps.like_own_gaps(part.observed, rng) for _ in range(fold_count)]
    return [Fold(rows, steps, part, hidden, _within_stretches(part.observed & ~hidden, steps)) for hidden in masks]


def _work(columns: int, steps: int) -> int:
    return columns * steps + FOLD_OVERHEAD + COLUMN_OVERHEAD * min(columns, MOST_COLUMNS)


def _sampled_steps(panel: Panel, gaps: np.ndarray, most: int) -> np.ndarray:
    """Stretches from all over the panel, and more of them where it has both observations and gaps."""
    steps = panel.values.shape[1]
    if steps <= most:
        return np.arange(steps)
    lengths = own_gaps.runs_of(gaps)[3]
    long_gap = np.quantile(lengths, 0.95) if len(lengths) else 1
    count = int(np.clip(most // (GAPS_IN_STRETCH * long_gap), FEWEST_STRETCHES, MOST_STRETCHES))
    size = most // count
    starts = np.arange(0, steps, size)
    seen, missing = (np.add.reduceat(cells.sum(axis=(0, 2)), starts) for cells in (panel.observed, gaps))
    mass = np.cumsum(seen * (missing + missing.mean() / 2 + 1.0))
    chosen = np.zeros(len(starts), bool)
    for wanted in np.searchsorted(mass, (np.arange(count) + 0.5) / count * mass[-1]):
        distance = np.abs(np.arange(len(starts)) - wanted)
        chosen[np.where(chosen | (seen == 0), np.inf, distance).argmin()] = True
    return np.flatnonzero(chosen.repeat(size)[:steps])


def _sampled_rows(panel: Panel, most: int) -> np.ndarray:
    """Series from all over the panel. If they predict each other, whole groups of those that do."""
    count = len(panel.values)
    if count <= most or not panel.links_series:
        return np.arange(0, count, math.ceil(count / most))
    groups = find_groups(panel, curves.linear(panel.values, panel.times))
    order = np.random.default_rng(0).permutation(len(groups))
    rows = np.concatenate([groups[index].series[0] for index in order])
    firsts = np.sort(np.unique(rows, return_index=True)[1])
    return np.sort(rows[firsts[: max(most, len(groups[0].series[0]) // panel.values.shape[2])]])


def _within_stretches(visible: np.ndarray, steps: np.ndarray) -> np.ndarray | bool:
    """False in a gap that reaches across the seam between two stretches of `steps`."""
    seams = np.flatnonzero(np.diff(steps) > 1)
    if not len(seams):
        return True
    # The cells of one gap have the same number of observations before them.
    gap = visible.cumsum(axis=1, dtype=np.int32)
    return ~np.any([gap == gap[:, seam, None] for seam in seams], axis=0)


def end_folds(panel: Panel, gaps: np.ndarray) -> list[Fold]:
    """Rolling-origin validation: the `gaps` at a table's ends, moved inward, with all that lies beyond cut off."""
    count, steps, width = panel.values.shape
    last = _Ends.of(panel.observed, gaps)
    first = _Ends.of(panel.observed[:, ::-1], gaps[:, ::-1])
    wanted = max(last.folds_wanted(panel.shares_times), first.folds_wanted(panel.shares_times))
    if not wanted:
        return []
    longest = int(max(last.length.max(), first.length.max()))
    # The ends of a large table are tested on windows, which are as long as the work allows.
    affordable = max(END_CELLS // wanted - _work(count * width, 0), 0) // (count * width)
    window = min(steps, max(affordable, FEWEST_END_STEPS, min(4 * longest, FEWEST_STEPS)))
    rows = _sampled_rows(panel, max(FEWEST_SERIES, END_CELLS // FEWEST_END_FOLDS // (window * width)))
    if wanted == 1 and window == steps:
        # With many series, others can take these ends on the very same dates.
        return [_end_fold(panel, rows, slice(0, steps), first, last, np.random.default_rng(0).permutation(rows))]
    allowed = max(END_CELLS, panel.values.size // 2) // _work(len(rows) * width, window)
    reach = max(int(END_REACH * steps), steps - window)
    fold_count = min(max(wanted, 2), max(allowed, FEWEST_END_FOLDS))
    shifts = np.unique(np.linspace(reach, 0, fold_count, endpoint=False).astype(int))
    shifts = shifts[shifts > 0]

    folds = []
    for number, shift in enumerate(shifts):
        start = shifts[-1 - number] if first.length.any() else 0
        stop = steps - shift if last.length.any() else steps
        start, stop = (max(start, stop - window), stop) if last.length.any() else (start, min(stop, start + window))
        fold = _end_fold(panel, rows, slice(start, stop), first, last, like=rows)
        folds.append(replace(fold, half=2 * number // len(shifts)))
    return folds


def _end_fold(panel: Panel, rows: np.ndarray, window: slice, first: _Ends, last: _Ends, like: np.ndarray) -> Fold:
    """The `rows` in a `window`, with the ends that the series `like` have in the whole panel."""
    part = panel.part(rows, window)
    steps = np.arange(window.start, window.stop)
    after, scored_after = last.moved(like, len(steps))
    before, scored_before = (mask[:, ::-1] for mask in first.moved(like, len(steps)))
    return Fold(rows, steps, part, own_gaps.leaving_enough(before | after, part.observed), scored_before | scored_after)


@dataclass(frozen=True)
class _Ends:
    """How the columns end. The arrays are `[N, 1, C]`."""

    unseen: np.ndarray  # the steps after the last observation
    length: np.ndarray  # those of them that are to be filled
    share: float  # of all gaps
    is_blind: bool  # whether some lie after the last observation of any column

    @classmethod
    def of(cls, observed: np.ndarray, gaps: np.ndarray) -> _Ends:
        steps = observed.shape[1]
        unseen = observed[:, ::-1].argmax(axis=1, keepdims=True)
        at_end = gaps & (np.arange(steps)[:, None] >= steps - unseen)
        is_blind = bool(at_end[:, steps - np.argmax(observed[:, ::-1].any(axis=(0, 2))) :].any())
        return cls(unseen, at_end.sum(axis=1, keepdims=True), at_end.sum() / max(gaps.sum(), 1), is_blind)

    def folds_wanted(self, shares_times: bool) -> int:
        stopping, going_on = (self.length > 0).sum(axis=(0, 1)), (self.unseen == 0).sum(axis=(0, 1))
        # Series that all stop at once have errors in common, and count as one example.
        stop_at_once = shares_times and (going_on < np.minimum(stopping, ENOUGH_ENDS)).any()
        examples = 1 if stop_at_once else max(self.length.any(axis=(1, 2)).sum(), 1)
        ends = ENOUGH_ENDS * (1 if self.is_blind else min(self.share / MUCH_AT_ENDS, 1))
        return math.ceil(ends / examples) if ends >= FEWEST_END_FOLDS else 0

    def moved(self, rows: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The same ends in a part with so many `steps`: what is hidden, and what of it is scored."""
        depth = np.arange(steps)[:, None] - steps + np.minimum(self.unseen[rows], steps // 2)
        hidden = (depth >= 0) & self.length.any()
        return hidden, hidden & (depth < self.length[rows])


def pixel_folds(panel: Panel, halo: int, groups: Sequence[ChannelGroup]) -> list[Fold]:
    """Folds with copies of an image's clouds. Those of a large image hold tiles from all over it."""
    observed = panel.of_channels.observed
    _, steps, width = observed.shape
    usable = max(1, int(observed[..., groups[0].channels].any(axis=(0, 2)).sum()))
    fold_count = min(own_gaps.DATE_CYCLE, math.ceil(ENOUGH_DATES * own_gaps.DATE_CYCLE / usable))
    size = max(FEWEST_PIXELS, PIXEL_CELLS // (fold_count * steps * width))
    seen = np.flatnonzero(observed.any(axis=(1, 2)))
    rng = np.random.default_rng(0)
    folds = []
    for turn in range(fold_count):
        if len(seen) <= size:
            rows, part = seen, panel.part(seen, slice(None))
        else:
            rows, part = _tiles(panel, seen, size, halo, phase=(turn + 0.5) / fold_count)
        folds.append(Fold(rows, np.arange(steps), part, _clouds(part, groups, turn, rng)))
    return folds


def _clouds(panel: Panel, groups: Sequence[ChannelGroup], turn: int, rng: np.random.Generator) -> np.ndarray:
    """Each group is hidden on dates of its own, so that a radar stays where it has to help."""
    hidden = np.zeros(panel.values.shape, bool)
    for number, group in enumerate(groups):
        own = group.of(panel)
        clouds = own_gaps.like_own_clouds(own.of_channels.observed, own.positions, turn + number, rng)
        clouds &= ~hidden.any(axis=(0, 2), keepdims=True)
        hidden[..., [*group.channels, *group.helpers]] |= hidden_with_channels(own, clouds, rng)
    return hidden


def _tiles(panel: Panel, seen: np.ndarray, size: int, halo: int, phase: float) -> tuple[np.ndarray, Panel]:
    """About `size` of the `seen` pixels in evenly spaced squares, laid side by side and too far apart to interact."""
    assert panel.positions is not None
    side = max(math.isqrt(size // TILES), NARROWEST_TILE)
    square, within = np.divmod(panel.positions[seen], side)
    _, tile, counts = np.unique(square, axis=0, return_inverse=True, return_counts=True)
    tile = tile.ravel()
    count = max(1, round(size / counts[tile].mean()))
    chosen = np.unique(np.searchsorted(counts.cumsum(), (np.arange(count) + phase) / count * len(seen)))
    kept = np.isin(tile, chosen)
    positions = within[kept] + np.outer(np.searchsorted(chosen, tile[kept]), [0, side + halo])
    return seen[kept], replace(panel.part(seen[kept], slice(None)), positions=positions)
