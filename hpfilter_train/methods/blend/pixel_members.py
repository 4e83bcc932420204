"""The members for pixels, or for any crowd of series on the same dates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from hpfilter_train.methods.blend import curves, fringes
from hpfilter_train.methods.blend.curves import LINEAR, Member, completed
from hpfilter_train.methods.blend.cycles import Cycle, cyclic_mean, find_cycles, usual_season
from hpfilter_train.methods.blend.dates import FEWEST_CLEAR, DateRegressions, by_date, by_pixel
from hpfilter_train.methods.blend.fringes import Fringes
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.situations import ALONE, ALONE_AT_AN_END, Cells, Situations, Surroundings, as_knots
from hpfilter_train.methods.blend.space import Image

# The say that a cell filled from the clear pixels has in time, beside an observed one's.
FILLED_WEIGHT = 0.3
CYCLE_MEMORY = 4.0
# So few that a piece of pixels stays in the cache from one smoothing to the next.
CELLS_AT_ONCE = 1 << 17
# The observations of a pixel that make a long record, and the alpha of its slow drift.
LONG_RECORD, SLOW = 150, 200.0
# A departure further than this many median distances from its date's median is one pixel's own affair.
FENCE = 5.0
SPREADS = ("neighbours/far", "neighbours/near", "neighbours/next")
# The groups of a pixel that is not alone: on a learned date, or on another but within this distance of a clear pixel.
BY_DATE, BY_NEIGHBOURS, NEIGHBOURS_DISTANCE = 1, 2, 2


@dataclass(frozen=True)
class PixelMembers:
    """They learn from a sample of the pixels, and then need only a block's own halo."""

    cycles: list[Cycle]
    reach: int
    # With a long record, a pixel's own seasons are known well, and the dates need explain only what departs from them.
    by_anomalies: bool
    limits: tuple[np.ndarray, np.ndarray] | None = None  # of those departures on each date, [T, C, 1]
    regressions: DateRegressions | None = None
    fringes: Fringes | None = None

    @classmethod
    def fit(cls, panel: Panel, reach: int) -> PixelMembers:
        counts = panel.observed.sum(axis=1)
        members = cls(find_cycles(panel), reach, bool(np.median(counts[counts > 0]) >= LONG_RECORD))
        if panel.positions is not None:
            # Finding a fringe uses up a part of the halo.
            width = min(fringes.WIDEST, reach // 3)
            members = replace(members, reach=reach - width, fringes=Fringes.fit(panel, panel.positions, width))
        panel = members._without_fringes(panel)
        departures = by_date(panel.values - members._usual(panel))
        if members.by_anomalies:
            members = replace(members, limits=_fences(departures))
        return replace(members, regressions=DateRegressions.fit(members._limited(departures)))

    def _without_fringes(self, panel: Panel) -> Panel:
        if self.fringes is None or panel.positions is None:
            return panel
        return self.fringes.removed_from(panel, panel.positions)

    def _usual(self, panel: Panel) -> np.ndarray:
        if not self.by_anomalies:
            return np.zeros_like(panel.values)
        cyclic = self._cyclic(panel, panel.values, None)
        return cyclic + curves.robust(panel.values - cyclic, panel.times, SLOW)

    def _cyclic(self, panel: Panel, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if len(self.cycles) == 1 and self.cycles[0].pooled:
            return usual_season(values, panel, self.cycles[0], weights)
        return cyclic_mean(values, panel, self.cycles, CYCLE_MEMORY)

    def _limited(self, departures: np.ndarray) -> np.ndarray:
        return departures if self.limits is None else departures.clip(*self.limits)

    def predict(self, panel: Panel) -> Iterator[Member]:
        yield LINEAR, curves.linear(panel.values, panel.times)
        panel = self._without_fringes(panel)
        if self.regressions is None:
            yield from self._in_time(panel, panel.values, None)
            return
        values = by_date(panel.values)
        by_dates = dict(self._from_clear_pixels(panel, values, self.regressions))
        learned = self.regressions.dates

        # A date with few clear pixels is left out here, so that its residuals are as large as its gaps' errors.
        whole = np.full_like(panel.values, np.nan)
        whole[:, learned] = by_pixel(completed(values[learned], by_dates["neighbours/near"]))
        weights = np.where(panel.observed, np.float32(1), np.float32(FILLED_WEIGHT))
        for name, member in self._in_time(panel, whole, weights):
            yield name, member
            if name == "time/light":
                otherwise = by_date(member)

        others = np.setdiff1d(np.arange(len(values)), learned)
        spreads = self._spread(panel, values[others] - otherwise[others])
        for name in list(by_dates):
            member = otherwise.copy()
            member[learned] = by_dates.pop(name)
            member[others] += spreads.get(name, 0)
            yield name, by_pixel(member)

    def _from_clear_pixels(self, panel: Panel, values: np.ndarray, regressions: DateRegressions) -> Iterator[Member]:
        """Members `[T, C, N]` at the learned dates."""
        usual = by_date(self._usual(panel))
        departures = self._limited(values - usual)
        by_factors, by_regression = regressions.predict(departures)
        usual = usual[regressions.dates]
        if self.by_anomalies:
            yield "dates/offset", usual + regressions.factors.mean[..., None]
        yield "dates/factors", usual + by_factors
        for name, spread in self._spread(panel, departures[regressions.dates] - by_regression).items():
            yield name, usual + by_regression + spread

    def _spread(self, panel: Panel, residuals: np.ndarray) -> dict[str, np.ndarray]:
        if panel.positions is None:
            return {name: np.zeros_like(residuals) for name in SPREADS}
        return dict(zip(SPREADS, Image(panel.positions, self.reach).spread(residuals), strict=True))

    def _in_time(self, panel: Panel, values: np.ndarray, weights: np.ndarray | None) -> Iterator[Member]:
        members: dict[str, np.ndarray] = {}
        size = max(16, CELLS_AT_ONCE // values[0].size)
        for rows in (slice(start, start + size) for start in range(0, len(values), size)):
            for name, member in self._curves(panel, values[rows], None if weights is None else weights[rows]):
                if name not in members:
                    members[name] = np.empty(values.shape, np.float32)
                members[name][rows] = member
        for name in list(members):
            yield name, members.pop(name)

    def _curves(self, panel: Panel, values: np.ndarray, weights: np.ndarray | None) -> Iterator[Member]:
        times = panel.times
        yield "time/straight", curves.linear(values, times)
        yield "time/gentle", curves.smooth(values, times, 0.2, 0.3, weights=weights)
        yield "time/light", curves.robust(values, times, 0.7, weights=weights)
        yield "time/stiff", curves.robust(values, times, 4.0, 10.0, weights=weights)
        if not self.cycles:
            return
        cyclic = self._cyclic(panel, values, weights)
        anomaly = values - cyclic
        trust = curves.against_outliers(anomaly - curves.smooth(anomaly, times, 4.0, weights=weights))
        trust = trust if weights is None else trust * weights
        yield "cycles/near", cyclic + curves.smooth(anomaly, times, 1.0, weights=trust)
        yield "cycles/usual", cyclic + curves.smooth(anomaly, times, 50.0, weights=trust)

    def situations(self, panel: Panel, cells: Cells) -> Situations:
        """On a partly clear date a cell's depth is its distance from the clear pixels; on any other, that in time."""
        series, step, channel = cells
        around = Surroundings.of(panel, cells)
        group = np.where(around.is_at_an_end, ALONE_AT_AN_END, ALONE).astype(np.int8)
        depth = around.depth
        learned = np.zeros(panel.values.shape[1], bool)
        if self.regressions is not None:
            learned[self.regressions.dates] = True
        group[learned[step]] = BY_DATE
        if panel.positions is not None and self.regressions is not None:
            distance = Image(panel.positions, self.reach).distance_to(by_date(panel.observed))[step, channel, series]
            by_space = learned[step] | (distance <= NEIGHBOURS_DISTANCE)
            group[by_space] = np.where(learned[step], BY_DATE, BY_NEIGHBOURS)[by_space]
            depth = np.where(by_space, distance / np.float32(2), depth)
        return Situations(
            channel, group, as_knots(depth), np.where(np.isin(group, (BY_DATE, BY_NEIGHBOURS)), 1, around.length), step
        )


def _fences(departures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cells = torch.from_numpy(departures)
    middle = cells.nanmedian(2, keepdim=True).values
    width = FENCE * (cells - middle).abs().nanmedian(2, keepdim=True).values
    few = (~cells.isnan()).sum(2, keepdim=True) < FEWEST_CLEAR
    return (middle - width).masked_fill(few, -np.inf).numpy(), (middle + width).masked_fill(few, np.inf).numpy()
