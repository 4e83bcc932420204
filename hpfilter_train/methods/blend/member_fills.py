"""What each member fills into a set of cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.methods.blend import curves
from hpfilter_train.methods.blend.curves import LINEAR
from hpfilter_train.methods.blend.extrapolation import Extrapolation
from hpfilter_train.methods.blend.families import Family
from hpfilter_train.methods.blend.panel import Cells, Panel
from hpfilter_train.methods.blend.records import RECORDS
from hpfilter_train.methods.strata import Strata

CELLS_AT_ONCE = 1 << 14
# The roughness is a running mean over some 20 observations.
ROUGHNESS_ALPHA = 100.0


@dataclass(frozen=True)
class MemberFills:
    """An entry for each cell, in the panel's units."""

    members: dict[str, np.ndarray]  # within the limits, and then moved toward the extrapolation
    strata: Strata
    lowest: np.ndarray
    highest: np.ndarray
    roughness: np.ndarray | None  # of the observations nearby
    line: np.ndarray  # plain linear interpolation
    extrapolated: np.ndarray  # the extrapolation's weight in each member
    extrapolation_std: np.ndarray

    @classmethod
    def make(cls, family: Family, panel: Panel, cells: Cells, cores: int, with_roughness: bool) -> MemberFills:
        lowest, highest = family.limits(panel, cells)
        # The members for pixels follow a date's clear pixels by themselves.
        extrapolation = Extrapolation.of(panel) if panel.positions is None else None
        members = family.members(panel if extrapolation is None else extrapolation.written_into(panel), cells, cores)
        for name, fill in members.items():
            # Linear interpolation replaces a member wherever that is not finite.
            np.copyto(fill, members[LINEAR], where=~np.isfinite(fill))
            # The other records are evidence for leaving a short record's range.
            if not name.startswith(RECORDS):
                fill.clip(lowest, highest, out=fill)
        line = members[LINEAR]
        weight = std = np.broadcast_to(np.float32(0), line.shape)
        if extrapolation is not None and extrapolation.weight.any():
            weight, weighted, std = extrapolation.weight[cells], extrapolation.weighted[cells], extrapolation.std[cells]
            line = curves.linear(panel.values, panel.times)[cells]
            for fill in members.values():
                fill += weighted - weight * fill
        roughness = _roughness(panel)[cells] if with_roughness else None
        return cls(members, family.strata(panel, cells), lowest, highest, roughness, line, weight, std)

    @classmethod
    def joined(cls, parts: Sequence[MemberFills]) -> MemberFills:
        """The parts have their roughness."""
        names = list(dict.fromkeys(name for part in parts for name in part.members))
        members = dict(zip(names, np.concatenate([part.table(names) for part in parts]).T, strict=True))
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()}
        return cls(members, Strata.joined([part.strata for part in parts]), **arrays)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}

    def __len__(self) -> int:
        return len(self.lowest)

    def pieces(self) -> Iterator[slice]:
        """Few enough cells at a time that a table of all members stays small."""
        for start in range(0, len(self), CELLS_AT_ONCE):
            yield slice(start, start + CELLS_AT_ONCE)

    def table(self, names: Sequence[str]) -> np.ndarray:
        """`[cells, names]`. Linear interpolation stands in for a member that these data do not allow."""
        return np.stack([self.members.get(name, self.members[LINEAR]) for name in names], axis=1)

    def take(self, rows: np.ndarray | slice) -> MemberFills:
        members = {name: member[rows] for name, member in self.members.items()}
        arrays = {name: array[rows] for name, array in self._arrays().items()}
        return replace(self, members=members, strata=self.strata.take(rows), **arrays)


def _roughness(panel: Panel) -> np.ndarray:
    distance = np.abs(panel.values - curves.smooth(panel.values, panel.times, 1.0))
    return curves.smooth(distance, panel.times, ROUGHNESS_ALPHA)
