"""The members for the pixels of an image."""

from __future__ import annotations

from collections import defaultdict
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

# The turns of a cycle that are averaged on either side.
CYCLE_MEMORY = 4.0
# Of order 1 and 2, for the curves in time; and of order 1, for what departs from the cycles.
GENTLE_ALPHAS, STIFF_ALPHAS = (0.2, 0.3), (4.0, 10.0)
NEAR_ALPHA, USUAL_ALPHA = 1.0, 50.0
# So few that a piece of pixels stays in the cache from one smoothing to the next.
CELLS_AT_ONCE, FEWEST_PIXELS_AT_ONCE = 1 << 17, 16
# The observations of a pixel that make a long record, and the alpha of its slow drift.
LONG_RECORD, SLOW_ALPHA = 150, 200.0
# A departure further than this many median distances from its date's median is one pixel's own affair.
FENCE = 5.0
# Names of members. The SPREADS go with `space.WIDTHS`.
LIGHT, NEAR = "time/light", "neighbours/near"
SPREADS = ("neighbours/far", NEAR, "neighbours/next")
# The groups of a pixel that is not alone: on a learned date, or on another but within this distance of a clear pixel.
BY_DATE, BY_NEIGHBOURS, NEIGHBOURS_DISTANCE = 1, 2, 2


@dataclass(frozen=True)
class PixelMembers:
    """They learn from a sample of the pixels, and then need only a block's own halo."""

    cycles: list[Cycle]
    radius: int  # in pixels: the halo, less what finding the fringes uses up
    # With a long record, a pixel's own seasons are known well, and the dates need explain only what departs from them.
    by_anomalies: bool
    fences: tuple[np.ndarray, np.ndarray] | None = None  # the limits of those departures on each date, [T, C, 1]
    regressions: DateRegressions | None = None
    fringes: Fringes | None = None

    @classmethod
    def fit(cls, panel: Panel, halo: int) -> PixelMembers:
        counts = panel.observed.sum(axis=1)
        has_long_record = bool(np.median(counts[counts > 0]) >= LONG_RECORD)
        members = cls(find_cycles(panel), radius=halo, by_anomalies=has_long_record)
        if panel.positions is not None:
            width = min(fringes.WIDEST, halo // 3)
            members = replace(members, radius=halo - width, fringes=Fringes.fit(panel, panel.positions, width))
        panel = members._without_fringes(panel)
        departures = by_date(panel.values - members._usual(panel))
        if members.by_anomalies:
            members = replace(members, fences=_fences(departures))
        return replace(members, regressions=DateRegressions.fit(members._fenced(departures)))

    def _without_fringes(self, panel: Panel) -> Panel:
        if self.fringes is None or panel.positions is None:
            return panel
        return self.fringes.removed_from(panel, panel.positions)

    def _usual(self, panel: Panel) -> np.ndarray:
        if not self.by_anomalies:
            return np.zeros((1, 1, 1), np.float32)
        cyclic = self._cyclic(panel, panel.values, None)
        return cyclic + curves.robust(panel.values - cyclic, panel.times, SLOW_ALPHA)

    def _cyclic(self, panel: Panel, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if len(self.cycles) == 1 and self.cycles[0].pooled:
            return usual_season(values, panel, self.cycles[0], weights)
        return cyclic_mean(values, panel, self.cycles, CYCLE_MEMORY)

    def _fenced(self, departures: np.ndarray) -> np.ndarray:
        return departures if self.fences is None else departures.clip(*self.fences)

    def predict(self, panel: Panel, cells: Cells) -> dict[str, np.ndarray]:
        """Each member's guess for the `cells`, which are sorted by pixel."""
        members = {LINEAR: curves.linear(panel.values, panel.times)[cells]}
        panel = self._without_fringes(panel)
        if self.regressions is None:
            return members | self._in_time(panel, panel.values, cells, np.arange(0))[0]
        learned = self.regressions.dates
        others = np.setdiff1d(np.arange(panel.values.shape[1]), learned)
        on_learned = np.isin(cells[1], learned)
        learned_cells = _among_dates(learned, cells, on_learned, panel)
        other_cells = _among_dates(others, cells, ~on_learned, panel)

        by_dates = {}
        # A date with few clear pixels is left out of this, so that its residuals are as large as its gaps' errors.
        whole = np.full_like(panel.values, np.nan)
        for name, member in self._from_clear_pixels(panel, self.regressions):
            by_dates[name] = member.take(learned_cells)
            if name == NEAR:
                whole[:, learned] = completed(panel.values[:, learned], by_pixel(member))
        in_time, otherwise = self._in_time(panel, whole, cells, others)
        del whole
        members |= in_time

        for name, guesses in by_dates.items():
            members[name] = in_time[LIGHT].copy()
            members[name][on_learned] = guesses
        for name, spread in self._spread(panel, by_date(panel.values[:, others] - otherwise)):
            members[name][~on_learned] += spread.take(other_cells)
        return members

    def _from_clear_pixels(self, panel: Panel, regressions: DateRegressions) -> Iterator[Member]:
        """Members `[T, C, N]` at the learned dates."""
        usual = self._usual(panel)
        departures = self._fenced(by_date(panel.values - usual))
        by_factors, by_regression = regressions.predict(departures)
        residuals = departures[regressions.dates] - by_regression
        del departures
        if self.by_anomalies:
            usual = by_date(usual[:, regressions.dates])
            by_factors += usual
            by_regression += usual
            yield "dates/offset", usual + regressions.factors.mean[..., None]
        yield "dates/factors", by_factors
        del usual, by_factors
        for name, spread in self._spread(panel, residuals):
            yield name, by_regression + spread

    def _spread(self, panel: Panel, residuals: np.ndarray) -> Iterator[Member]:
        assert panel.positions is not None
        return zip(SPREADS, Image(panel.positions, self.radius).spread(residuals), strict=True)

    def _in_time(
        self, panel: Panel, values: np.ndarray, cells: Cells, dates: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The curves through `values` at the `cells`; and the light one at some `dates` of all pixels."""
        pieces = defaultdict(list)
        at_dates = np.empty((len(values), len(dates), values.shape[2]), np.float32)
        size = max(FEWEST_PIXELS_AT_ONCE, CELLS_AT_ONCE // values[0].size)
        for start in range(0, len(values), size):
            rows = slice(start, start + size)
            own = slice(*np.searchsorted(cells[0], np.array([start, start + size], cells[0].dtype)))
            index = np.ravel_multi_index((cells[0][own] - start, cells[1][own], cells[2][own]), values[rows].shape)
            weights = np.where(panel.observed[rows], np.float32(1), np.float32(curves.FILLED_WEIGHT))
            for name, curve in self._curves(panel, values[rows], weights):
                pieces[name].append(curve.take(index))
                if name == LIGHT:
                    at_dates[rows] = curve[:, dates]
        return {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}, at_dates

    def _curves(self, panel: Panel, values: np.ndarray, weights: np.ndarray) -> Iterator[Member]:
        times = panel.times
        yield "time/straight", curves.linear(values, times)
        yield "time/gentle", curves.smooth(values, times, *GENTLE_ALPHAS, weights=weights)
        yield LIGHT, curves.robust(values, times, curves.LIGHT_ALPHA, weights=weights)
        yield "time/stiff", curves.robust(values, times, *STIFF_ALPHAS, weights=weights)
        if not self.cycles:
            return
        cyclic = self._cyclic(panel, values, weights)
        anomaly = values - cyclic
        residuals = anomaly - curves.smooth(anomaly, times, STIFF_ALPHAS[0], weights=weights)
        robust_weights = curves.against_outliers(residuals) * weights
        yield "cycles/near", cyclic + curves.smooth(anomaly, times, NEAR_ALPHA, weights=robust_weights)
        yield "cycles/usual", cyclic + curves.smooth(anomaly, times, USUAL_ALPHA, weights=robust_weights)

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
            distance = Image(panel.positions, self.radius).distance_to(by_date(panel.observed))[step, channel, series]
            by_space = learned[step] | (distance <= NEIGHBOURS_DISTANCE)
            group[by_space] = np.where(learned[step], BY_DATE, BY_NEIGHBOURS)[by_space]
            depth = np.where(by_space, distance / np.float32(2), depth)
        length = np.where(np.isin(group, (BY_DATE, BY_NEIGHBOURS)), 1, around.length)
        return Situations(channel, group, as_knots(depth), length, event=step, fold=(step % 2).astype(np.int8))


def _among_dates(dates: np.ndarray, cells: Cells, chosen: np.ndarray, panel: Panel) -> np.ndarray:
    """The flat index of the `chosen` cells in an array `[dates, C, N]`."""
    series, step, channel = (index[chosen] for index in cells)
    count, steps, channels = panel.values.shape
    place = np.zeros(steps, np.int64)
    place[dates] = np.arange(len(dates))
    return (place[step] * channels + channel) * count + series


def _fences(departures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cells = torch.from_numpy(departures)
    middle = cells.nanmedian(2, keepdim=True).values
    width = FENCE * (cells - middle).abs().nanmedian(2, keepdim=True).values
    few = (~cells.isnan()).sum(2, keepdim=True) < FEWEST_CLEAR
    return (middle - width).masked_fill(few, -np.inf).numpy(), (middle + width).masked_fill(few, np.inf).numpy()
