"""The two families of members, for tables and for pixels, behind one interface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.curves import LINEAR
from hpfilter_train.methods.blend.folds import Fold, end_folds, inner_folds, pixel_folds
from hpfilter_train.methods.blend.limits import Limits, table_limits
from hpfilter_train.methods.blend.links import links_series
from hpfilter_train.methods.blend.panel import (
    Cells,
    Panel,
    Placement,
    pixel_panel,
    record_panel,
    table_panel,
    with_covariates,
)
from hpfilter_train.methods.blend.pixel_groups import COVARIATES, ChannelGroup, GroupMembers, channel_groups
from hpfilter_train.methods.blend.records import are_records
from hpfilter_train.methods.blend.stratify import table_strata
from hpfilter_train.methods.blend.table_members import table_members
from hpfilter_train.methods.scaling import Scaling
from hpfilter_train.methods.strata import Strata


class Family(Protocol):
    """A set of members, with its ways to lay the series out and to hide cells in them."""

    def panel(self, series: Series) -> tuple[Panel, Placement]: ...

    def validation_folds(self, panel: Panel, gaps: np.ndarray) -> list[Fold]:
        """`gaps` marks the cells that are to be filled."""

    def fit(self, panel: Panel) -> Family: ...

    def members(self, panel: Panel, cells: Cells, cores: int) -> dict[str, np.ndarray]:
        """Each member's fill of the `cells`, which are sorted. One is linear interpolation."""

    def strata(self, panel: Panel, cells: Cells) -> Strata: ...

    def limits(self, panel: Panel, cells: Cells) -> Limits: ...


class TableFamily:
    """Its members learn afresh from whatever they fill."""

    def panel(self, series: Series) -> tuple[Panel, Placement]:
        panel, placement = record_panel(series) if are_records(series.length_of_each()) else table_panel(series)
        return replace(panel, links_series=links_series(panel)), placement

    def validation_folds(self, panel: Panel, gaps: np.ndarray) -> list[Fold]:
        return inner_folds(panel, gaps) + end_folds(panel, gaps)

    def fit(self, panel: Panel) -> TableFamily:
        return self

    def members(self, panel: Panel, cells: Cells, cores: int) -> dict[str, np.ndarray]:
        # In a fold the panel's scale includes the hidden cells, and a regression would read them from the mean of 0.
        scaling = Scaling.of(panel.values, axis=1)
        own = replace(panel, values=scaling.apply(panel.values), zero=scaling.apply(panel.zero))
        centre, spread = (array[cells[0], 0, cells[2]].astype(np.float32) for array in (scaling.centre, scaling.spread))
        members = {name: centre + spread * member[cells] for name, member in table_members(own, cores)}
        if panel.records is None:
            return members
        return members | panel.records.members(panel.values, cells, panel.channel_count)

    def strata(self, panel: Panel, cells: Cells) -> Strata:
        return table_strata(panel, cells)

    def limits(self, panel: Panel, cells: Cells) -> Limits:
        return table_limits(panel, cells)


@dataclass(frozen=True)
class PixelFamily:
    scaling: Scaling
    halo: int
    groups: tuple[ChannelGroup, ...]
    fitted: tuple[GroupMembers, ...] = ()

    @classmethod
    def of(cls, sample: Series, halo: int) -> PixelFamily:
        scaling = Scaling.of(with_covariates(sample), axis=(0, 1))
        groups = channel_groups(sample.observed, scaling.spread.shape[2] - len(sample.channels))
        # A channel that is constant in the sample may vary elsewhere.
        return cls(replace(scaling, spread=np.where(scaling.spread > 0, scaling.spread, 1)), halo, groups)

    def panel(self, series: Series) -> tuple[Panel, Placement]:
        return pixel_panel(series, self.scaling)

    def validation_folds(self, panel: Panel, gaps: np.ndarray) -> list[Fold]:
        return pixel_folds(panel, self.halo, self.groups)

    def fit(self, panel: Panel) -> PixelFamily:
        return replace(self, fitted=tuple(GroupMembers.fit(group.of(panel), self.halo) for group in self.groups))

    def members(self, panel: Panel, cells: Cells, cores: int) -> dict[str, np.ndarray]:
        parts = [(at, members.predict(own, its)) for at, members, own, its in self._by_group(panel, cells)]
        if len(parts) == 1:
            return parts[0][1]
        found = {name: np.empty(len(cells[0]), np.float32) for _, fills in parts for name in fills}
        for at, fills in parts:
            for name, fill in found.items():
                fill[at] = fills.get(name, fills.get(name.removeprefix(COVARIATES), fills[LINEAR]))
        return found

    def strata(self, panel: Panel, cells: Cells) -> Strata:
        parts = [
            (at, members.plain.strata(own.of_channels, its)) for at, members, own, its in self._by_group(panel, cells)
        ]
        if len(parts) == 1:
            return replace(parts[0][1], channel=cells[2])
        places = np.concatenate([np.arange(len(cells[0]))[at] for at, _ in parts])
        return replace(Strata.joined([strata for _, strata in parts]).take(np.argsort(places)), channel=cells[2])

    def limits(self, panel: Panel, cells: Cells) -> Limits:
        lowest, highest = np.empty((2, len(cells[0])), np.float32)
        for at, members, own, its in self._by_group(panel, cells):
            lowest[at], highest[at] = members.plain.limits(own.of_channels, its)
        return lowest, highest

    def _by_group(self, panel: Panel, cells: Cells) -> Iterator[tuple[np.ndarray | slice, GroupMembers, Panel, Cells]]:
        """For each group that has some of the `cells`: where those are, its members, its panel and its own cells."""
        assert self.fitted, "fit comes first"
        for group, members in zip(self.groups, self.fitted, strict=True):
            at, own = group.own_cells(cells)
            if len(own[0]) or (not len(cells[0]) and group is self.groups[0]):
                yield at, members, group.of(panel), own
