"""The blend as a Method.

`fit` hides observations in the file's own kinds of gap, runs the members, and learns from their errors how to weigh
them where, and how wide the bands are. `predict` runs the members on the real gaps, and mixes them accordingly.

| Word | Meaning |
|---|---|
| column | one channel of one series |
| panel | the columns, standardised and side by side (`panel.py`) |
| member | one simple way to predict; a family is the set for tables, or the one for pixels (`families.py`) |
| guess | what a member predicts for a cell; the trials are the guesses for hidden cells (`trials.py`) |
| situation | what is known around a cell: who else is present, and how deep in its gap it lies (`situations.py`) |
| trust | the members' weights, as far as the trials support them (`trust.py`) |
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.bands import Bands
from hpfilter_train.methods.blend.curves import LINEAR
from hpfilter_train.methods.blend.cycles import in_unseen_season
from hpfilter_train.methods.blend.denoising import Denoiser
from hpfilter_train.methods.blend.doubts import Doubts, WithDoubts
from hpfilter_train.methods.blend.families import Family, PixelFamily, TableFamily
from hpfilter_train.methods.blend.panel import Panel, Placement
from hpfilter_train.methods.blend.report import TrialReport
from hpfilter_train.methods.blend.situations import Cells
from hpfilter_train.methods.blend.trials import Guesses, Trials
from hpfilter_train.methods.blend.trust import Trust
from hpfilter_train.methods.error_bars import with_error_bars
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.method import Explanation, Method
from hpfilter_train.threads import one_thread

# The blend needs a column with this many observations, or this many in all.
FEWEST_IN_COLUMN, FEWEST_IN_ALL = 30, 300
# A gap is far longer than the checked ones from this multiple of the longest, and from this many steps.
FAR_LONGER, FEWEST_LONG_STEPS = 2, 10
# A fill this close to a limit, in standard deviations, is that limit but for rounding.
ROUNDING = 1e-5
# A channel ends at its highest value, as humidity does, if this share and number of its observations have it.
PILED_UP, FEWEST_PILED_UP = 0.01, 5
DEFAULT_LEVEL = 0.95
NAME = "blend"


@dataclass(frozen=True)
class Blend:
    """The blend's settings. `fit` gives a FittedBlend, or linear interpolation if there is too little to learn from."""

    halo: int | None = None  # for pixels, how many on each side it looks at
    smooth: bool = False  # whether the estimate is the curve under the noise, or goes through the observations
    error_bars: bool = False
    level: float | None = None

    @property
    def context(self) -> Context:
        return Context.ALL if self.halo is None else Context(halo=self.halo)

    def with_error_bars(self, level: float | None) -> Blend:
        return replace(self, error_bars=True, level=level)

    def predict(self, series: Series) -> Estimate:
        return self.fit(series).predict(series)

    def explain(self) -> Explanation:
        return Explanation(NAME)

    @staticmethod
    def can_learn_from(series: Series) -> bool:
        counts = series.observed.sum(axis=1)
        return bool(counts.max() >= FEWEST_IN_COLUMN or counts.sum() >= FEWEST_IN_ALL)

    def fit(self, series: Series) -> Method:
        with one_thread() as cores:
            family: Family = TableFamily()
            if self.halo is not None and series.positions is not None:
                family = PixelFamily.of(series, self.halo)
            panel, placement = family.panel(series)
            trials = Trials.run(family, series, panel, cores) if self.can_learn_from(series) else None
            denoiser = Denoiser.fit(panel) if self.smooth else None
            if trials is None:
                return self._fallback(series, denoiser)
            trust, cross_validated = Trust.learn(trials, panel.channel_count)
            bands = None
            if self.error_bars:
                level = self.level or DEFAULT_LEVEL
                bands = Bands.fit(trials.guesses, cross_validated, trials.truth, panel.channel_count, level)
            family = family.fit(panel)
            real_gaps = family.situations(panel, _gap_cells(panel, placement))
            report = TrialReport.of(series, panel, trials, trust, cross_validated, real_gaps)
            doubts = Doubts.of(series, self.level)
            return FittedBlend(self, family, trust, bands, denoiser, report, _BandLimits.of(series), doubts)

    def _fallback(self, series: Series, denoiser: Denoiser | None) -> Method:
        method: Method = _Fallback(denoiser)
        if self.error_bars:
            method = with_error_bars(method, self.level)
        return WithDoubts(method.fit(series), Doubts.of(series, self.level))


@dataclass(frozen=True)
class _BandLimits:
    """What each channel can be, as far as its observations tell."""

    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def of(cls, series: Series) -> _BandLimits:
        enough = np.maximum(PILED_UP * series.observed.sum(axis=(0, 1)), FEWEST_PILED_UP)

        def is_piled_up(extreme: np.ndarray) -> np.ndarray:
            return (series.values == extreme).sum(axis=(0, 1)) >= enough

        lowest = np.fmin.reduce(series.values, axis=(0, 1))
        highest = np.fmax.reduce(series.values, axis=(0, 1))
        floor = np.where(is_piled_up(lowest), lowest, np.where(lowest >= 0, 0, -np.inf))
        return cls(floor, np.where(is_piled_up(highest), highest, np.inf))


@dataclass(frozen=True)
class Draft:
    """The blend in the gaps, before its limits and bands. A trained model revises `blended`."""

    panel: Panel
    placement: Placement
    cells: Cells
    guesses: Guesses | None  # None if there are no gaps
    blended: np.ndarray


@dataclass(frozen=True)
class FittedBlend:
    settings: Blend
    family: Family
    trust: Trust
    bands: Bands | None
    denoiser: Denoiser | None
    report: TrialReport
    band_limits: _BandLimits
    doubts: Doubts

    @property
    def context(self) -> Context:
        return self.settings.context

    def fit(self, series: Series) -> Method:
        return self.settings.fit(series)

    def explain(self) -> Explanation:
        lines = self.report.lines()
        if self.denoiser is not None:
            lines += self.report.lines_on_noise(self.denoiser.has_lasting_noise)
        return Explanation(NAME, tuple(lines))

    def predict(self, series: Series) -> Estimate:
        return self.finish(series, self.draft(series))

    def draft(self, series: Series) -> Draft:
        with one_thread() as cores:
            panel, placement = self.family.panel(series)
            cells = _gap_cells(panel, placement)
            if not len(cells[0]):
                return Draft(panel, placement, cells, None, np.empty(0, np.float32))
            guesses = Guesses.make(self.family, panel, cells, cores, with_roughness=self.bands is not None)
            self._warn_of_long_gaps(guesses)
            return Draft(panel, placement, cells, guesses, self.trust.blend(guesses))

    def finish(self, series: Series, draft: Draft) -> Estimate:
        """The draft within its limits, with its bands, and in the series' own places and units."""
        panel, placement, cells = draft.panel, draft.placement, draft.cells
        guesses, blended = draft.guesses, draft.blended
        with one_thread():
            filled = panel.values.copy()
            margins = None if self.bands is None else _observed_margins(self.bands, panel)
            if guesses is not None:
                # No hidden cell can test a season that is never observed, so nothing is invented there.
                untestable = guesses.situations.is_alone & in_unseen_season(panel, cells)
                safe = np.where(untestable, guesses.members[LINEAR], blended)
                filled[cells] = _nudged_past_limits(safe, guesses)
                if self.bands is not None and margins is not None:
                    for whole, own in zip(margins, self.bands(guesses, blended), strict=True):
                        whole[cells] = own
            mean = _curve(self.family, self.denoiser, series, panel, placement, filled)
        estimate = Estimate(mean) if margins is None else self._with_margins(mean, margins, placement)
        return self.doubts.added_to(estimate, series)

    def _with_margins(self, mean: np.ndarray, margins: list[np.ndarray], placement: Placement) -> Estimate:
        std, below, above = (placement.sizes_back(margin, mean.shape[2]) for margin in margins)
        if self.settings.level is None:
            return Estimate(mean, std)
        lower = np.maximum(mean - below, np.minimum(self.band_limits.lowest, mean))
        upper = np.minimum(mean + above, np.maximum(self.band_limits.highest, mean))
        return Estimate(mean, std, lower, upper)

    def _warn_of_long_gaps(self, guesses: Guesses) -> None:
        if guesses.situations.length.max() > max(FAR_LONGER * self.report.longest_gap, FEWEST_LONG_STEPS):
            warnings.warn(self.report.warning_of_long_gaps(), stacklevel=1)


def _gap_cells(panel: Panel, placement: Placement) -> Cells:
    """Those that can be filled and are asked for."""
    gaps = ~panel.observed & panel.observed.any(axis=1, keepdims=True) & placement.within_series(panel)
    gaps[..., panel.channel_count :] = False
    return tuple(index.astype(np.int32) for index in np.nonzero(gaps))


def _observed_margins(bands: Bands, panel: Panel) -> list[np.ndarray]:
    """The deviation, and the distances to the band's ends, that hold where there is an observation."""
    std = np.zeros_like(panel.values)
    std[..., : panel.channel_count] = bands.at_observations
    return [std, std * bands.normal_quantile, std * bands.normal_quantile]


def _nudged_past_limits(blended: np.ndarray, guesses: Guesses) -> np.ndarray:
    """So that clipping in the data's own units then gives exactly 0 at night, and exactly 100% in fog."""
    at_lowest = blended < guesses.lowest + ROUNDING
    at_highest = blended > guesses.highest - ROUNDING
    return blended + 10 * ROUNDING * (at_highest.astype(np.float32) - at_lowest)


def _curve(
    family: Family, denoiser: Denoiser | None, series: Series, panel: Panel, placement: Placement, filled: np.ndarray
) -> np.ndarray:
    """The `filled` panel in the series' own places and units."""
    if denoiser is not None:
        filled = denoiser(panel, filled)
    curve = placement.values_back(filled, panel.channel_count).astype(series.values.dtype, copy=False)
    curve = np.clip(curve, *family.limits(series.values, panel.positions))
    return curve if denoiser is not None else np.where(series.observed, series.values, curve)


@dataclass(frozen=True)
class _Fallback:
    """With too little to learn from."""

    denoiser: Denoiser | None
    context = Context.SERIES

    def fit(self, series: Series) -> _Fallback:
        return self

    def predict(self, series: Series) -> Estimate:
        line = Linear().predict(series)
        if self.denoiser is None:
            return line
        panel, placement = TableFamily().panel(series)
        return Estimate(_curve(TableFamily(), self.denoiser, series, panel, placement, panel.values))

    def explain(self) -> Explanation:
        name = "linear interpolation" if self.denoiser is None else "a smooth curve through each series"
        return Explanation(name, (f"Too few observations to learn from, so the fill is {name}.",))
