"""The two ways to predict, for series and for pixels, behind one interface."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hpfilter_train.data import own_gaps
from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.donors import MOST_COLUMNS
from hpfilter_train.methods.blend.panel import Panel, Placement, pixel_panel, table_panel, with_covariates
from hpfilter_train.methods.blend.pixel_members import PixelMembers
from hpfilter_train.methods.blend.situations import Cells, Situations, table_situations
from hpfilter_train.methods.blend.space import Image
from hpfilter_train.methods.blend.table_members import table_members
from hpfilter_train.methods.scaling import Scaling

# The cells that all rounds of hiding may take together. A larger file is judged by a part of it.
TABLE_TRIAL_CELLS, PIXEL_TRIAL_CELLS = 400_000, 2_000_000
# A small table is hidden again and again, for half of that work.
MOST_ROUNDS = 8
# What a round, and each column in it, costs besides its cells, counted in cells.
ROUND_OVERHEAD, COLUMN_OVERHEAD = 10_000, 600
# An image is hidden again until this many whole dates have been.
ENOUGH_DATES = 50
# The part that is judged keeps at least so many, whatever that costs.
FEWEST_TRIAL_PIXELS, FEWEST_TRIAL_SERIES, FEWEST_TRIAL_STEPS = 600, 24, 4000


class Family(Protocol):
    """A set of members, with its ways to lay the series out and to hide cells in them."""

    def panel(self, series: Series) -> tuple[Panel, Placement]: ...

    def trials(self, panel: Panel) -> list[tuple[Panel, np.ndarray]]:
        """Parts of the panel, each with the cells to hide in it."""

    def fit(self, panel: Panel) -> Family: ...

    def members(self, panel: Panel, cells: Cells, cores: int) -> dict[str, np.ndarray]:
        """Each member's guess for the `cells`, which are sorted. One is linear interpolation."""

    def situations(self, panel: Panel, cells: Cells) -> Situations: ...

    def limits(self, values: np.ndarray, positions: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest fill `[N, 1, C]`."""


def _own_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.fmin.reduce(values, axis=1, keepdims=True), np.fmax.reduce(values, axis=1, keepdims=True)


class TableFamily:
    """Its members learn afresh from whatever they fill."""

    def panel(self, series: Series) -> tuple[Panel, Placement]:
        return table_panel(series)

    def trials(self, panel: Panel) -> list[tuple[Panel, np.ndarray]]:
        count, steps, width = panel.values.shape
        # Fewer steps keep the donors as they are, so series are left out only where that is not enough.
        kept_steps = min(steps, max(FEWEST_TRIAL_STEPS, TABLE_TRIAL_CELLS // (count * width)))
        kept_series = max(FEWEST_TRIAL_SERIES, TABLE_TRIAL_CELLS // (kept_steps * width))
        # The stretch with the most observations.
        seen = np.r_[0, panel.observed.sum(axis=(0, 2)).cumsum()]
        start = int((seen[kept_steps:] - seen[: len(seen) - kept_steps]).argmax())
        part = panel.part(slice(None, None, math.ceil(count / kept_series)), slice(start, start + kept_steps))
        work = part.values.size + ROUND_OVERHEAD + COLUMN_OVERHEAD * min(len(part.values) * width, MOST_COLUMNS)
        rounds = max(1, min(MOST_ROUNDS, TABLE_TRIAL_CELLS // 2 // work))
        rng = np.random.default_rng(0)
        return [(part, own_gaps.like_own_gaps(part.observed, rng)) for _ in range(rounds)]

    def fit(self, panel: Panel) -> TableFamily:
        return self

    def members(self, panel: Panel, cells: Cells, cores: int) -> dict[str, np.ndarray]:
        return {name: member[cells] for name, member in table_members(panel, cores)}

    def situations(self, panel: Panel, cells: Cells) -> Situations:
        return table_situations(panel, cells)

    def limits(self, values: np.ndarray, positions: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        return _own_range(values)


@dataclass(frozen=True)
class PixelFamily:
    scaling: Scaling
    halo: int
    fitted: PixelMembers | None = None

    @classmethod
    def of(cls, sample: Series, halo: int) -> PixelFamily:
        scaling = Scaling.of(with_covariates(sample), axis=(0, 1))
        # A channel that is constant in the sample may vary elsewhere.
        return cls(replace(scaling, spread=np.where(scaling.spread > 0, scaling.spread, 1)), halo)

    def panel(self, series: Series) -> tuple[Panel, Placement]:
        return pixel_panel(series, self.scaling)

    def trials(self, panel: Panel) -> list[tuple[Panel, np.ndarray]]:
        count, steps, width = panel.values.shape
        usable = max(1, int(panel.observed.any(axis=(0, 2)).sum()))
        rounds = min(own_gaps.DATE_CYCLE, math.ceil(ENOUGH_DATES * own_gaps.DATE_CYCLE / usable))
        size = min(count, max(FEWEST_TRIAL_PIXELS, PIXEL_TRIAL_CELLS // (rounds * steps * width)))
        rng = np.random.default_rng(0)
        trials = []
        # Each round takes another stretch of the pixels that have observations.
        seen = np.flatnonzero(panel.observed.any(axis=(1, 2)))
        for turn, first in enumerate(np.linspace(0, max(len(seen) - size, 0), rounds).astype(int)):
            part = panel.part(seen[first : first + size], slice(None))
            trials.append((part, own_gaps.like_own_clouds(part.observed, part.positions, turn, rng)))
        return trials

    def fit(self, panel: Panel) -> PixelFamily:
        return replace(self, fitted=PixelMembers.fit(panel, self.halo))

    def members(self, panel: Panel, cells: Cells, cores: int) -> dict[str, np.ndarray]:
        assert self.fitted is not None, "fit comes first"
        return self.fitted.predict(panel, cells)

    def situations(self, panel: Panel, cells: Cells) -> Situations:
        assert self.fitted is not None, "fit comes first"
        return self.fitted.situations(panel, cells)

    def limits(self, values: np.ndarray, positions: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        lowest, highest = _own_range(values)
        if positions is None:
            return lowest, highest
        image = Image(positions, self.halo)

        def highest_nearby(limits: np.ndarray) -> np.ndarray:
            return image.highest_nearby(limits[:, 0].T).T[:, None]

        return -highest_nearby(-lowest), highest_nearby(highest)
