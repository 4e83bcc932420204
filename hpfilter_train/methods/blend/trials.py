"""The members' predictions for a set of cells, and for the cells that are hidden to test them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend import curves
from hpfilter_train.methods.blend.curves import LINEAR
from hpfilter_train.methods.blend.families import Family
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.situations import Cells, Situations
from hpfilter_train.threads import side_by_side

# Of the hidden cells of all rounds, so many are scored.
MOST_CELLS = 120_000
CELLS_AT_ONCE = 1 << 14
# The roughness is a running mean over some 20 observations.
ROUGHNESS_ALPHA = 100.0


@dataclass(frozen=True)
class Guesses:
    """An entry for each cell, in the panel's units."""

    members: dict[str, np.ndarray]  # within the limits
    situations: Situations
    lowest: np.ndarray
    highest: np.ndarray
    roughness: np.ndarray | None  # of the observations nearby

    @classmethod
    def make(cls, family: Family, panel: Panel, cells: Cells, cores: int, with_roughness: bool) -> Guesses:
        series, _, channel = cells
        lowest, highest = (limit[series, 0, channel] for limit in family.limits(panel.values, panel.positions))
        members = family.members(panel, cells, cores)
        for guesses in members.values():
            # A member that has failed at a cell gives way to the straight line there.
            np.copyto(guesses, members[LINEAR], where=~np.isfinite(guesses))
            guesses.clip(lowest, highest, out=guesses)
        roughness = _roughness(panel)[cells] if with_roughness else None
        return cls(members, family.situations(panel, cells), lowest, highest, roughness)

    def __len__(self) -> int:
        return len(self.lowest)

    def pieces(self) -> Iterator[slice]:
        """Few enough cells at a time that a table of all members stays small."""
        for start in range(0, len(self), CELLS_AT_ONCE):
            yield slice(start, start + CELLS_AT_ONCE)

    def table(self, names: Sequence[str]) -> np.ndarray:
        """`[cells, names]`. Linear interpolation stands in for a member that these data do not allow."""
        return np.stack([self.members.get(name, self.members[LINEAR]) for name in names], axis=1)

    def take(self, rows: np.ndarray | slice) -> Guesses:
        members = {name: member[rows] for name, member in self.members.items()}
        roughness = None if self.roughness is None else self.roughness[rows]
        return Guesses(members, self.situations.take(rows), self.lowest[rows], self.highest[rows], roughness)


def _roughness(panel: Panel) -> np.ndarray:
    distance = np.abs(panel.values - curves.smooth(panel.values, panel.times, 1.0))
    return curves.smooth(distance, panel.times, ROUGHNESS_ALPHA)


@dataclass(frozen=True)
class Trials:
    """The guesses for hidden cells, and what was observed there."""

    guesses: Guesses
    truth: np.ndarray

    @classmethod
    def run(cls, family: Family, series: Series, panel: Panel, cores: int) -> Trials | None:
        """None if nothing can be hidden."""
        planned = []
        for part, hidden in family.trials(panel):
            hidden[..., : part.channel_count] = series.jointly(hidden[..., : part.channel_count])
            if hidden[..., : part.channel_count].any():
                planned.append((part, hidden & part.observed))
        if not planned:
            return None

        def run_one(plan: tuple[Panel, np.ndarray]) -> Trials:
            part, hidden = plan
            candidates = np.flatnonzero(hidden & (np.arange(hidden.shape[2]) < part.channel_count))
            chosen = np.sort(np.random.default_rng(0).permutation(candidates)[: MOST_CELLS // len(planned)])
            cells = np.unravel_index(chosen, hidden.shape)
            visible = part.without(hidden)
            own_cores = cores if len(planned) == 1 else 1
            guesses = Guesses.make(family.fit(visible), visible, cells, own_cores, with_roughness=True)
            return cls(guesses, truth=part.values[cells])

        return cls._joined(list(side_by_side(run_one, planned, cores)))

    @classmethod
    def _joined(cls, rounds: list[Trials]) -> Trials:
        guesses = [one.guesses for one in rounds]
        names = list(dict.fromkeys(name for one in guesses for name in one.members))
        table = np.concatenate([one.table(names) for one in guesses])
        joined = Guesses(
            dict(zip(names, table.T, strict=True)),
            Situations.joined([one.situations for one in guesses]),
            np.concatenate([one.lowest for one in guesses]),
            np.concatenate([one.highest for one in guesses]),
            np.concatenate([one.roughness for one in guesses if one.roughness is not None]),
        )
        return cls(joined, np.concatenate([one.truth for one in rounds]))
