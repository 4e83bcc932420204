"""What the blend shows to a trained model that revises its fill, and what it takes back."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from hpfilter_train.methods.blend.limits import own_range
from hpfilter_train.methods.blend.member_fills import MemberFills
from hpfilter_train.methods.scaling import Scaling
from hpfilter_train.methods.strata import Strata


@dataclass(frozen=True)
class BaseFill:
    """The blend's fill. All but `gaps` have an entry for each True of `gaps`, in C order and in the data's units."""

    gaps: np.ndarray  # [N, T, C], True at the real, unobserved cells that the blend fills
    values: np.ndarray
    scale: np.ndarray  # the standard deviation by which the blend scales the cell's column; 0 if that is constant
    lowest: np.ndarray  # of the column's observations and the blend's fills in it
    highest: np.ndarray
    strata: Strata
    # The members' standardised fills, and each gap's entry in them and its column's mean.
    _members: dict[str, np.ndarray] = field(repr=False)
    _entries: np.ndarray = field(repr=False)
    _centre: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, mean: np.ndarray, entries: np.ndarray, fills: MemberFills, scaling: Scaling) -> BaseFill:
        """`entries [N, T, C]` has each gap's index into `fills`, and −1 elsewhere."""
        gaps = entries >= 0

        def at_gaps(of_columns: np.ndarray) -> np.ndarray:
            return np.broadcast_to(of_columns[..., : gaps.shape[2]], gaps.shape)[gaps]

        centre, scale, lowest, highest = map(at_gaps, (scaling.centre, scaling.spread, *own_range(mean)))
        rows = entries[gaps]
        return cls(gaps, mean[gaps], scale, lowest, highest, fills.strata.take(rows), fills.members, rows, centre)

    def standardised_change(self, revision: Revision) -> np.ndarray:
        """In multiples of `scale`, and 0 in a constant column."""
        return np.nan_to_num(revision.values - self.values) / np.where(self.scale > 0, self.scale, np.inf)

    def members(self) -> dict[str, np.ndarray]:
        """The fill of each member that these data allow."""
        return {name: fill[self._entries] * self.scale + self._centre for name, fill in self._members.items()}


@dataclass(frozen=True)
class Revision:
    """Replaces a BaseFill's values. The blend does not clip them to its limits."""

    values: np.ndarray
    interval_scale: np.ndarray | float = 1.0  # multiplies the blend's deviation and the margins of its interval
