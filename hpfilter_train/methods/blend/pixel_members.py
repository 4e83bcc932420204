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
from hpfilter_train.methods.blend.limits import Limits, PixelLimits
from hpfilter_train.methods.blend.panel import Cells, Panel
from hpfilter_train.methods.blend.space import Image
from hpfilter_train.methods.blend.stratify import Surroundings
from hpfilter_train.methods.strata import ALONE, ALONE_AT_AN_END, Strata, as_knots

# The turns of a cycle that are averaged on either side.
CYCLE_MEMORY = 4.0
# Of order 1 and 2, for the curves in time; and of order 1, for what departs from the cycles.
GENTLE_ALPHAS, STIFF_ALPHAS = (0.2, 0.3), (4.0, 10.0)
NEAR_ALPHA, USUAL_ALPHA = 1.0, 50.0
# So few that a piece of pixels stays in the cache from one smoothing to the next.
CELLS_AT_ONCE, FEWEST_PIXELS_AT_ONCE = 1 << 18, 16
# The observations of a pixel that make a long record, and the alpha of its slow drift.
LONG_RECORD, SLOW_ALPHA = 150, 200.0
# A departure further than this many median distances from its date's median is an outlier, and is clipped.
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
    pixel_limits: PixelLimits
    fences: tuple[np.ndarray, np.ndarray] | None = None  # the limits of those departures on each date, [T, C, 1]
    regressions: DateRegressions | None = None
    fringes: Fringes | None = None

    @classmethod
    def fit(cls, panel: Panel, halo: int) -> PixelMembers:
        counts = panel.observed.sum(axis=1)
        has_long_record = bool(np.median(counts[counts > 0]) >= LONG_RECORD)
        members = cls(
            find_cycles(panel), radius=halo, by_anomalies=has_long_record, pixel_limits=PixelLimits.fit(panel)
        )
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
        """Each member's fill of the `cells`, which are sorted by pixel."""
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

        for name, fill in by_dates.items():
            members[name] = in_time[LIGHT].copy()
            members[name][on_learned] = fill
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
        counts = np.bincount(cells[0], minlength=len(values))
        within_pixel = cells[1] * values.shape[2] + cells[2]

        def in_pieces(pixels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for start in range(0, len(pixels), size):
                rows = pixels[start : start + size]
                yield rows, np.maximum(panel.observed[rows], np.float32(curves.FILLED_WEIGHT))

        done = 0
        for rows, weights in in_pieces(np.flatnonzero(counts)):
            starts = np.repeat(np.arange(len(rows)) * values[0].size, counts[rows])
            index = starts + within_pixel[done : done + len(starts)]
            done += len(starts)
            for name, curve in self._curves(panel, values[rows], weights):
                pieces[name].append(curve.take(index))
                if name == LIGHT:
                    at_dates[rows] = curve[:, dates]
        if len(dates):
            for rows, weights in in_pieces(np.flatnonzero(counts == 0)):
                at_dates[rows] = _light(values[rows], panel.times, weights)[:, dates]
        return {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}, at_dates

    def _curves(self, panel: Panel, values: np.ndarray, weights: np.ndarray) -> Iterator[Member]:
        times = panel.times
        yield "time/straight", curves.linear(values, times)
        yield "time/gentle", curves.smooth(values, times, *GENTLE_ALPHAS, weights=weights)
        yield LIGHT, _light(values, times, weights)
        yield "time/stiff", curves.robust(values, times, *STIFF_ALPHAS, weights=weights)
        if not self.cycles:
            return
        cyclic = self._cyclic(panel, values, weights)
        anomaly = values - cyclic
        residuals = anomaly - curves.smooth(anomaly, times, STIFF_ALPHAS[0], weights=weights)
        robust_weights = curves.against_outliers(residuals) * weights
        yield "cycles/near", cyclic + curves.smooth(anomaly, times, NEAR_ALPHA, weights=robust_weights)
        yield "cycles/usual", cyclic + curves.smooth(anomaly, times, USUAL_ALPHA, weights=robust_weights)

    def limits(self, panel: Panel, cells: Cells) -> Limits:
        assert panel.positions is not None
        return self.pixel_limits.at(panel, cells, Image(panel.positions, self.radius))

    def strata(self, panel: Panel, cells: Cells) -> Strata:
        """On a partly clear date a cell's depth is its distance from the clear pixels; on any other, that in time."""
        series, step, channel = cells
        group, depth, length = np.empty(len(step), np.int8), *np.ones((2, len(step)), np.float32)
        has_series = np.zeros(len(step), bool)
        if panel.positions is not None and self.regressions is not None:
            learned = np.isin(np.arange(panel.values.shape[1]), self.regressions.dates)[step]
            distance = Image(panel.positions, self.radius).distance_to(by_date(panel.observed))[step, channel, series]
            has_series = learned | (distance <= NEIGHBOURS_DISTANCE)
            group[:], depth[:] = np.where(learned, BY_DATE, BY_NEIGHBOURS), distance / np.float32(2)
        alone = np.flatnonzero(~has_series)
        around = Surroundings.of(panel, tuple(index[alone] for index in cells))
        group[alone] = np.where(around.is_at_an_end, ALONE_AT_AN_END, ALONE)
        depth[alone], length[alone] = around.depth, around.length
        has_channels = np.logical_or.reduce(panel.observed, axis=2)[series, step]
        fold = (step % 2).astype(np.int8)
        return Strata(channel, group, as_knots(depth), length, step, fold, has_channels, has_series)


def _light(values: np.ndarray, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return curves.robust(values, times, curves.LIGHT_ALPHA, weights=weights)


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
