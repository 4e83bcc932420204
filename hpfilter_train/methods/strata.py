"""The strata of cells in gaps. Stacking weights and prediction intervals are fitted for each stratum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

# A group is the sum of three flags: other series observed, other channels observed, and a gap at an end of its series.
# One more group holds the gaps that begin and end at a limit of the observed range.
GROUPS = 9
ALONE, WITH_SERIES, WITH_CHANNELS, ALONE_AT_AN_END, AT_A_LIMIT = 0, 1, 2, 4, 8
# Depths in a gap, in steps or pixels, at which parameters are fitted. Between them the parameters are interpolated.
KNOTS = np.array([0.1, 0.5, 1.2, 3.0, 8.0, 24.0, 80.0])


@dataclass(frozen=True)
class Strata:
    """Each array has an entry for each cell. A stratum is a channel, a group and a knot."""

    channel: np.ndarray
    group: np.ndarray  # below GROUPS
    depth: np.ndarray  # as a fractional index into KNOTS
    length: np.ndarray  # of its gap, in steps
    event: np.ndarray  # one number for cells whose errors are correlated: those of one gap, or of one date
    fold: np.ndarray  # 0 or 1, for cross-validation; it depends on the time alone, so a cell is never in both
    has_channels: np.ndarray  # whether other channels of its series are observed at that time
    has_series: np.ndarray  # whether other series are, or clear pixels

    def __len__(self) -> int:
        return len(self.channel)

    def take(self, rows: np.ndarray | slice) -> Strata:
        return Strata(*(array[rows] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Strata]) -> Strata:
        return cls(*(np.concatenate([vars(part)[entry.name] for part in parts]) for entry in fields(cls)))

    @property
    def is_alone(self) -> np.ndarray:
        """Whether a cell's group is one in which nothing else is observed at its time."""
        return (self.group == ALONE) | (self.group == ALONE_AT_AN_END)

    @property
    def is_at_an_end(self) -> np.ndarray:
        return (self.group >= ALONE_AT_AN_END) & (self.group != AT_A_LIMIT)

    @property
    def knot(self) -> np.ndarray:
        """The nearest one."""
        return np.rint(self.depth).astype(int)

    @property
    def knot_below(self) -> np.ndarray:
        """The first of the two between which a cell's parameters are interpolated."""
        return np.minimum(self.depth.astype(int), len(KNOTS) - 2)

    @property
    def group_and_knot(self) -> np.ndarray:
        """Both as one label, below `GROUPS * len(KNOTS)`."""
        return self.group.astype(int) * len(KNOTS) + self.knot


def as_knots(depth: np.ndarray) -> np.ndarray:
    """A depth in steps or pixels as a fractional index into KNOTS."""
    return np.interp(np.log(depth), np.log(KNOTS), np.arange(len(KNOTS))).astype(np.float32)
