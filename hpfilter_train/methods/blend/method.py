"""The blend as a Method: imputation by a stacked ensemble.

`fit` hides observations in gaps like the file's own, and runs the members on these validation folds. Their errors give
the stacking weights and the prediction intervals of each stratum. `predict` runs the members on the real gaps.

| Word | Meaning |
|---|---|
| column | one channel of one series |
| panel | the columns, standardised and side by side (`panel.py`) |
| member | one simple fill of the ensemble; a family is the set for tables, or the one for pixels (`families.py`) |
| stratum | the cells of a channel with the same predictors observed, and equally deep in a gap (`stratify.py`) |
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series, Step
from hpfilter_train.methods.blend.base_fill import BaseFill, Revision
from hpfilter_train.methods.blend.curves import LINEAR
from hpfilter_train.methods.blend.cycles import in_unseen_season
from hpfilter_train.methods.blend.denoising import Denoiser
from hpfilter_train.methods.blend.extrapolation import Extrapolation
from hpfilter_train.methods.blend.families import Family, PixelFamily, TableFamily
from hpfilter_train.methods.blend.inflation import IntervalInflation, WithInflation
from hpfilter_train.methods.blend.intervals import PredictionIntervals
from hpfilter_train.methods.blend.limits import hard_limits, own_range
from hpfilter_train.methods.blend.member_fills import MemberFills
from hpfilter_train.methods.blend.panel import Cells, Panel, Placement
from hpfilter_train.methods.blend.report import ValidationReport
from hpfilter_train.methods.blend.validation import Validation
from hpfilter_train.methods.error_model import DEFAULT_LEVEL
from hpfilter_train.methods.intervals import with_intervals
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.method import Explanation, Method
from hpfilter_train.methods.skill import Classes
from hpfilter_train.methods.stacking import StackingWeights
from hpfilter_train.methods.strata import Strata
from hpfilter_train.threads import one_thread

# The blend needs a column with this many observations, or this many in all.
FEWEST_IN_COLUMN, FEWEST_IN_ALL = 30, 300
# A gap is far longer than the checked ones from this multiple of the longest, and from this many steps.
FAR_LONGER, FEWEST_LONG_STEPS = 2, 10
# A fill this close to its column's lowest or highest observation, in standard deviations, is that but for rounding.
ROUNDING = 1e-5
NAME = "blend"


@dataclass(frozen=True)
class Blend:
    """The blend's settings. `fit` gives a FittedBlend, or linear interpolation if there is too little to learn from."""

    halo: int | None = None  # for pixels, how many on each side it looks at
    smooth: bool = False  # whether the estimate is the curve under the noise, or goes through the observations
    has_intervals: bool = False
    level: float | None = None
    # The caller empties longer gaps, and with `inside` the ends. They are still filled, but no message counts them.
    max_gap: Step | None = None
    inside: bool = False

    @property
    def context(self) -> Context:
        return Context.ALL if self.halo is None else Context(halo=self.halo)

    def is_written(self, strata: Strata, step: Step) -> np.ndarray:
        longest = np.inf if self.max_gap is None else self.max_gap / step
        return (strata.length < longest) & ~(self.inside & strata.is_at_an_end)

    def with_intervals(self, level: float | None) -> Blend:
        return replace(self, has_intervals=True, level=level)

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
            validation = (
                Validation.run(family, series, panel, placement, cores) if self.can_learn_from(series) else None
            )
            denoiser = Denoiser.fit(panel) if self.smooth else None
            if validation is None:
                return self._fallback(series, denoiser)
            members = tuple(validation.fills.members)
            weights, cross_validated = StackingWeights.fit(
                validation.fills.table(members),
                validation.truth,
                validation.fills.strata,
                channels=panel.channel_count,
                anchor=members.index(LINEAR),
            )
            weights = weights.restricted(validation.is_tested, members.index(LINEAR))
            intervals = None
            if self.has_intervals:
                level = self.level or DEFAULT_LEVEL
                intervals = PredictionIntervals.fit(
                    validation.fills, cross_validated, validation.truth, panel.channel_count, level
                )
            family = family.fit(panel)
            strata = family.strata(panel, validation.gaps)
            written = self.is_written(strata, series.step)
            real_gaps = Classes.of(strata.take(written), validation.gaps[1][written], panel.values.shape[1])
            report = ValidationReport.of(series, panel, validation, weights, cross_validated, real_gaps)
            inflation = IntervalInflation.of(series, self.level)
            return FittedBlend(
                self, family, members, weights, intervals, denoiser, report, _IntervalLimits.of(series), inflation
            )

    def _fallback(self, series: Series, denoiser: Denoiser | None) -> Method:
        method: Method = _Fallback(denoiser)
        if self.has_intervals:
            method = with_intervals(method, self.level)
        return WithInflation(method.fit(series), IntervalInflation.of(series, self.level))


@dataclass(frozen=True)
class _IntervalLimits:
    """The floor and ceiling of each channel, as its observations show them."""

    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def of(cls, series: Series) -> _IntervalLimits:
        return cls(*hard_limits(series.values, zero=0.0, axis=(0, 1)))


@dataclass(frozen=True)
class FittedBlend:
    settings: Blend
    family: Family
    members: tuple[str, ...]  # in the order of the weights
    weights: StackingWeights
    intervals: PredictionIntervals | None
    denoiser: Denoiser | None
    report: ValidationReport
    interval_limits: _IntervalLimits
    inflation: IntervalInflation

    @property
    def context(self) -> Context:
        return self.settings.context

    def fit(self, series: Series) -> Method:
        return self.settings.fit(series)

    def explain(self) -> Explanation:
        lines = self.report.lines()
        if self.denoiser is not None:
            lines += self.report.lines_on_noise(self.denoiser.has_correlated_noise)
        return Explanation(NAME, tuple(lines), self.report.skill_line)

    def predict(self, series: Series, revise: Callable[[BaseFill], Revision] | None = None) -> Estimate:
        """With `revise`, the gaps get the values that it returns, and the intervals are centred on those."""
        with one_thread() as cores:
            panel, placement = self.family.panel(series)
            cells = placement.gap_cells(panel)
            with_roughness = self.intervals is not None
            fills = MemberFills.make(self.family, panel, cells, cores, with_roughness) if len(cells[0]) else None
            if fills is not None:
                self._warn_of_long_gaps(fills.strata, series.step)
            filled, margins = self._fill_panel(panel, cells, fills)
            mean = np.where(series.observed, series.values, _in_own_units(filled, series, placement))
            margins = [placement.sizes_back(margin, panel.channel_count) for margin in margins]

        # Outside `one_thread`, so that a network has all cores.
        if revise is not None and fills is not None:
            entries = placement.entries_of(cells, panel, series)
            base = BaseFill.of(mean, entries, fills, placement.scaling)
            revision = revise(base) if len(base.values) else Revision(base.values)
            revision = _outside_extrapolation(revision, base, fills.extrapolated[entries[base.gaps]])
            mean[base.gaps] = revision.values
            for margin in margins:
                margin[base.gaps] *= revision.interval_scale
            if self.denoiser is not None:
                filled[tuple(index[entries[base.gaps]] for index in cells)] += base.standardised_change(revision)

        if self.denoiser is not None:
            with one_thread():
                mean = np.clip(_in_own_units(self.denoiser(panel, filled), series, placement), *own_range(mean))
        estimate = self._with_margins(mean, *margins) if margins else Estimate(mean)
        if fills is None or not margins or not fills.extrapolation_std.any():
            return self.inflation.added_to(estimate, series, 0.0)
        std = np.zeros_like(panel.values)
        std[cells] = fills.extrapolation_std
        return self.inflation.added_to(estimate, series, placement.sizes_back(std, panel.channel_count))

    def _fill_panel(self, panel: Panel, cells: Cells, fills: MemberFills | None) -> tuple[np.ndarray, list[np.ndarray]]:
        """The panel's values with the `cells` filled; and its deviation and interval margins, if they are asked for."""
        filled = panel.values.copy()
        margins = [] if self.intervals is None else _observed_margins(self.intervals, panel)
        if fills is None:
            return filled, margins
        pieces = map(fills.take, fills.pieces())
        blended = np.concatenate([self.weights.mix(piece.table(self.members), piece.strata) for piece in pieces])
        # No hidden cell can test a season that is never observed, so it gets linear interpolation.
        untestable = fills.strata.is_alone & in_unseen_season(panel, cells)
        filled[cells] = np.where(untestable, fills.members[LINEAR], blended)
        if self.intervals is not None:
            for whole, own in zip(margins, self.intervals(fills, blended), strict=True):
                whole[cells] = own
        return filled, margins

    def _with_margins(self, mean: np.ndarray, std: np.ndarray, below: np.ndarray, above: np.ndarray) -> Estimate:
        if self.settings.level is None:
            return Estimate(mean, std)
        lower = np.maximum(mean - below, np.minimum(self.interval_limits.lowest, mean))
        upper = np.minimum(mean + above, np.maximum(self.interval_limits.highest, mean))
        return Estimate(mean, std, lower, upper)

    def _warn_of_long_gaps(self, strata: Strata, step: Step) -> None:
        is_long = strata.length > max(FAR_LONGER * self.report.longest_gap, FEWEST_LONG_STEPS)
        if (is_long & self.settings.is_written(strata, step)).any():
            warnings.warn(self.report.warning_of_long_gaps(), stacklevel=1)


def _outside_extrapolation(revision: Revision, base: BaseFill, extrapolated: np.ndarray) -> Revision:
    """A network is validated inside the observed range, so it has no say where the blend extrapolates."""
    return replace(revision, values=revision.values + extrapolated * (base.values - revision.values))


def _observed_margins(intervals: PredictionIntervals, panel: Panel) -> list[np.ndarray]:
    """The deviation, and the distances to the interval's ends, that hold where there is an observation."""
    margins = [np.zeros_like(panel.values) for _ in intervals.at_observations]
    for whole, own in zip(margins, intervals.at_observations, strict=True):
        whole[..., : panel.channel_count] = own
    return margins


def _in_own_units(curve: np.ndarray, series: Series, placement: Placement) -> np.ndarray:
    """A panel's `curve` in the series' own places and units, with exactly 0 at night and exactly 100% in fog."""
    channels = len(series.channels)
    own = placement.values_back(curve, channels).astype(series.values.dtype, copy=False)
    tolerance = (ROUNDING * placement.scaling.spread[..., :channels]).astype(own.dtype)
    lowest, highest = own_range(series.values)
    for extreme in (lowest, highest):
        np.copyto(own, extreme, where=np.abs(own - extreme) <= tolerance)
    # A column without observations stays empty.
    np.copyto(own, np.nan, where=np.isnan(lowest))
    return own


@dataclass(frozen=True)
class _Fallback:
    """With too little to learn from."""

    denoiser: Denoiser | None
    context = Context.SERIES

    def fit(self, series: Series) -> _Fallback:
        return self

    def predict(self, series: Series) -> Estimate:
        panel, placement = TableFamily().panel(series)
        if self.denoiser is None:
            inside = Linear().predict(series).mean
        else:
            curve = _in_own_units(self.denoiser(panel, panel.values), series, placement)
            inside = np.clip(curve, *own_range(series.values))
        extrapolation = Extrapolation.of(panel)
        weight = placement.back(extrapolation.weight[..., : panel.channel_count])
        beyond = placement.values_back(extrapolation.values, panel.channel_count)
        return Estimate((inside + weight * (beyond - inside)).astype(inside.dtype))

    def explain(self) -> Explanation:
        name = "linear interpolation" if self.denoiser is None else "a smooth curve through each series"
        return Explanation(name, (f"Too few observations to learn from, so the fill is {name}.",))
