"""Runs the members on validation folds: copies of the panel in which further observations are hidden."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpfilter_train.data import own_gaps
from hpfilter_train.data.derived import Derived, find_derived, with_totals
from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.families import Family
from hpfilter_train.methods.blend.folds import Fold
from hpfilter_train.methods.blend.member_fills import MemberFills
from hpfilter_train.methods.blend.panel import Cells, Panel, Placement
from hpfilter_train.methods.strata import GROUPS
from hpfilter_train.threads import side_by_side

# At most so many hidden cells are scored, over all folds; and so many more at simulated ends.
MOST_CELLS, MOST_END_CELLS = 120_000, 30_000


@dataclass(frozen=True)
class Validation:
    """The members' fills of the hidden cells of all folds, and what was observed there."""

    fills: MemberFills
    truth: np.ndarray
    step: np.ndarray  # in the whole panel
    # `[GROUPS, members]`: False where most of a group's cells come from folds that are too short for a member.
    is_tested: np.ndarray
    gaps: Cells  # the real ones that the hidden cells stand for

    @classmethod
    def run(cls, family: Family, series: Series, panel: Panel, placement: Placement, cores: int) -> Validation | None:
        """None if nothing can be hidden."""
        derived = find_derived(series)
        gaps = telling_gaps(panel, placement, derived)
        folds = family.validation_folds(panel, panel.marked(gaps))
        folds = [_as_real_gaps(fold, series, placement, derived) for fold in folds]
        folds = [fold for fold in folds if np.any(fold.scored)]
        if not folds:
            return None

        def run_one(number: int) -> _Result:
            fold = folds[number]
            alike = sum(other.is_at_ends == fold.is_at_ends for other in folds)
            most = MOST_END_CELLS if fold.is_at_ends else MOST_CELLS
            chosen = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(fold.scored))[: most // alike])
            cells = np.unravel_index(chosen, fold.hidden.shape)
            visible = fold.part.without(fold.hidden)
            own_cores = cores if len(folds) == 1 else 1
            fills = MemberFills.make(family.fit(visible), visible, cells, own_cores, with_roughness=True)
            if fold.half is not None:
                # Each origin is an event of its own, apart from those of the other folds.
                event = -1 - fills.strata.event * len(folds) - number
                strata = replace(fills.strata, event=event, fold=np.full(len(fills), fold.half, np.int8))
                fills = replace(fills, strata=strata)
            return _Result(fills, fold.part.values[cells], fold.steps[cells[1]])

        return cls._joined(list(side_by_side(run_one, range(len(folds)), cores)), gaps)

    @classmethod
    def _joined(cls, folds: list[_Result], gaps: Cells) -> Validation:
        fills = [one.fills for one in folds]
        joined = MemberFills.joined(fills)
        counts = np.array([np.bincount(one.strata.group, minlength=GROUPS) for one in fills])
        has_member = np.array([[name in one.members for name in joined.members] for one in fills])
        is_tested = 2 * counts.T @ has_member >= counts.sum(axis=0)[:, None]
        truth = np.concatenate([one.truth for one in folds])
        return cls(joined, truth, np.concatenate([one.step for one in folds]), is_tested, gaps)


class _Result(NamedTuple):
    fills: MemberFills
    truth: np.ndarray
    step: np.ndarray


def telling_gaps(panel: Panel, placement: Placement, derived: list[Derived]) -> Cells:
    """The gaps to be filled, less those that a derived total has only because a part is missing."""
    gaps = placement.gap_cells(panel)
    for one in derived:
        follows = np.empty(panel.values.shape, bool)
        follows[placement.rows] = one.lacks_a_part(~panel.observed[placement.rows])
        gaps = tuple(index[~follows[gaps]] for index in gaps)
    return gaps


def _as_real_gaps(fold: Fold, series: Series, placement: Placement, derived: list[Derived]) -> Fold:
    """The fold with those cells hidden together that are missing together, and with no covariate scored."""
    channels = fold.part.channel_count
    hidden = fold.hidden.copy()
    hidden[..., :channels] = series.jointly(hidden[..., :channels])
    scored = hidden & fold.part.observed & fold.scored & (np.arange(hidden.shape[2]) < channels)
    if derived:
        whole = np.zeros((len(series), *hidden.shape[1:]), bool)
        whole[fold.rows] = hidden
        whole[placement.rows] = with_totals(whole[placement.rows], derived)
        hidden = own_gaps.leaving_enough(whole[fold.rows], fold.part.observed)
    return replace(fold, hidden=hidden & fold.part.observed, scored=scored & hidden)
