"""The channels of an image that share their clouds, with the columns that help to fill them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.methods.blend.panel import Cells, Panel
from hpfilter_train.methods.blend.pixel_covariates import CovariateRegression
from hpfilter_train.methods.blend.pixel_members import PixelMembers

# The members that run a second time, on what the covariates leave unexplained, and the start of their names then.
WITH_COVARIATES = ("time/straight", "time/light", "time/stiff", "cycles/near", "neighbours/near", "neighbours/next")
COVARIATES = "covariates/"
# A channel sees through the clouds if it lacks at most this share of the cloudiest one's gaps, and those are no rarity.
MOST_SHARED_GAPS, FEWEST_GAPS = 0.25, 0.05


@dataclass(frozen=True)
class ChannelGroup:
    """Indices of a panel's columns."""

    channels: tuple[int, ...]
    helpers: tuple[int, ...]

    def of(self, panel: Panel) -> Panel:
        """With the helpers as its covariates."""
        if len(self.channels) == panel.channel_count:
            return panel
        columns = [*self.channels, *self.helpers]
        values = np.ascontiguousarray(panel.values[..., columns])
        return replace(panel, values=values, zero=panel.zero[..., columns], channel_count=len(self.channels))

    def own_cells(self, cells: Cells) -> tuple[np.ndarray | slice, Cells]:
        """Where its own are among the `cells`, and those with their channels counted within the group."""
        is_own = np.isin(cells[2], self.channels)
        chosen = slice(None) if is_own.all() else is_own
        series, step, channel = (index[chosen] for index in cells)
        return chosen, (series, step, np.searchsorted(self.channels, channel).astype(channel.dtype))


def channel_groups(observed: np.ndarray, covariates: int) -> tuple[ChannelGroup, ...]:
    """A radar is kept apart, and helps the others. Among them it would make an overcast date pass for a clear one."""
    count = observed.shape[2]
    helpers = tuple(range(count, count + covariates))
    ever = observed.max(axis=1, keepdims=True)
    gaps = ~observed & ever
    cloudiest = gaps.sum(axis=(0, 1)).argmax()
    under_clouds = observed[gaps[..., cloudiest]]
    if len(under_clouds) <= FEWEST_GAPS * ever[..., cloudiest].sum() * observed.shape[1]:
        return (ChannelGroup(tuple(range(count)), helpers),)
    sees_through = under_clouds.mean(axis=0) >= 1 - MOST_SHARED_GAPS
    clouded, clear = (tuple(np.flatnonzero(chosen).tolist()) for chosen in (~sees_through, sees_through))
    return (ChannelGroup(clouded, clear + helpers), *([ChannelGroup(clear, helpers)] if clear else []))


@dataclass(frozen=True)
class GroupMembers:
    """The members of one group's panel."""

    plain: PixelMembers
    regression: CovariateRegression | None = None
    of_residuals: PixelMembers | None = None

    @classmethod
    def fit(cls, panel: Panel, halo: int) -> GroupMembers:
        own = panel.of_channels
        plain = PixelMembers.fit(own, halo)
        if own is panel:
            return cls(plain)
        regression = CovariateRegression.fit(panel)
        return cls(
            plain, regression, PixelMembers.fit(replace(own, values=own.values - regression.predict(panel)), halo)
        )

    def predict(self, panel: Panel, cells: Cells) -> dict[str, np.ndarray]:
        own = panel.of_channels
        members = self.plain.predict(own, cells)
        if self.regression is not None and self.of_residuals is not None:
            explained = self.regression.predict(panel)
            rest = self.of_residuals.predict(replace(own, values=own.values - explained), cells)
            members |= {COVARIATES + name: explained[cells] + rest[name] for name in WITH_COVARIATES if name in rest}
        return members
