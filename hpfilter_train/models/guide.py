"""Carries the blend's draft to the network, and the network's correction back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.guided import GuidedSeries
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.method import Blend, Draft, FittedBlend

_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Guide:
    """The blend's draft for `series`, which are in their own units."""

    series: Series
    fitted: FittedBlend
    draft: Draft

    @classmethod
    def learn(cls, blend: Blend, series: Series) -> Guide | None:
        """From these series alone, so a cell that they lack cannot matter. None if they are too few for the blend."""
        fitted = blend.fit(series)
        return cls.of(fitted, series) if isinstance(fitted, FittedBlend) else None

    @classmethod
    def of(cls, fitted: FittedBlend, series: Series) -> Guide:
        return cls(series, fitted, fitted.draft(series))

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(self.fitted.trust.names)

    @cached_property
    def _entry_of_cell(self) -> np.ndarray:
        """`[N, T, C]`: each cell's entry in the draft, or −1."""
        entries = np.full(self.draft.panel.values.shape, -1, np.int32)
        entries[self.draft.cells] = np.arange(len(self.draft.blended))
        own = self.draft.placement.back(entries[..., : len(self.series.channels)])
        real = np.arange(own.shape[1]) < self.series.length_of_each()[:, None]
        return np.where(real[..., None] & ~self.series.observed, own, -1)

    @cached_property
    def gaps(self) -> np.ndarray:
        """`[N, T, C]`, True where the draft has a fill."""
        return self._entry_of_cell >= 0

    @cached_property
    def entries(self) -> np.ndarray:
        """For each of the `gaps`, its entry in the draft."""
        return self._entry_of_cell[self.gaps]

    def _at_gaps(self, cells: np.ndarray) -> np.ndarray:
        return np.broadcast_to(cells[..., : self.gaps.shape[2]], self.gaps.shape)[self.gaps]

    @cached_property
    def spread(self) -> np.ndarray:
        """At each of the `gaps`, the draft's unit in the series' own."""
        return self._at_gaps(self.draft.placement.scaling.spread)

    def fill(self, blended: np.ndarray) -> np.ndarray:
        """At each of the `gaps`, in the series' own units. `blended` is in the draft's."""
        return blended[self.entries] * self.spread + self._at_gaps(self.draft.placement.scaling.centre)

    def _to_normalised(self, profile: Profile) -> np.ndarray:
        """At each of the `gaps`, the factor from a distance in the draft to one in the network."""
        spread = self.draft.placement.scaling.spread[..., : len(profile.channels)]
        return self._at_gaps(spread / profile.normalization.scale).astype(np.float32)

    def as_input(self, profile: Profile) -> GuidedSeries:
        """As the network takes the series. A member that these data do not allow departs by 0."""
        members: Sequence[str] = profile.members
        filled = self.series.values.astype(float)
        filled[self.gaps] = self.fill(self.draft.blended)
        departures = np.zeros((*filled.shape, len(members)), np.float16)
        if self.draft.guesses is not None:
            factor = self._to_normalised(profile)
            table = np.zeros((len(factor), len(members)), np.float16)
            for column, name in enumerate(members):
                if name in self.draft.guesses.members:
                    departure = (self.draft.guesses.members[name] - self.draft.blended)[self.entries] * factor
                    table[:, column] = departure.clip(-_LARGEST_HALF, _LARGEST_HALF)
            departures[self.gaps] = table
        blend = profile.normalization.apply(filled)
        return GuidedSeries.of(profile.prepare(self.series), np.where(np.isnan(blend), 0, blend), departures)

    def step_towards(self, correction: np.ndarray, profile: Profile) -> np.ndarray:
        """The network's `correction [N, T, C]` for each entry of the draft, as far as the blend's limits allow it."""
        step = np.zeros_like(self.draft.blended)
        if self.draft.guesses is None:
            return step
        factor = self._to_normalised(profile)
        # A constant channel has no spread, and stays constant.
        step[self.entries] = np.nan_to_num(correction[self.gaps]) / np.where(factor > 0, factor, np.inf)
        moved = np.clip(self.draft.blended + step, self.draft.guesses.lowest, self.draft.guesses.highest)
        return moved - self.draft.blended

    def estimate(self, step: np.ndarray | None = None) -> Estimate:
        """With the blend's own limits and bands. Without a `step`, it is the fill without training."""
        draft = self.draft if step is None else replace(self.draft, blended=self.draft.blended + step)
        return self.fitted.finish(self.series, draft)
