"""The one way in which a method fills a source, be it a file or a Python object, a table or a cube.

source.sample → method.fit → for each part of the source: method.predict → long gaps, the grid or periods → the output
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hpfilter_train.data.absent_steps import with_absent_steps
from hpfilter_train.data.added_steps import with_steps_at
from hpfilter_train.data.derived import find_derived, without_false_totals
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.quantities import Kind
from hpfilter_train.data.rejections import Rejected
from hpfilter_train.data.series import Series
from hpfilter_train.filling.aliasing import require_nothing_skipped
from hpfilter_train.filling.choice import Model
from hpfilter_train.filling.measuring import measure_like_real_gaps
from hpfilter_train.filling.notes import notes_on_derived, notes_on_rejected, notes_on_rows
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.parts import suffix_of
from hpfilter_train.filling.periods import periods_of
from hpfilter_train.filling.placing import Between, FillLimits
from hpfilter_train.filling.regridded import rejected_in_rows
from hpfilter_train.filling.sampling import Sampling, needs_sampling
from hpfilter_train.filling.since import window_and_grid
from hpfilter_train.filling.sums import PeriodSums, notes_on_sums, require_amounts_of_one_step
from hpfilter_train.filling.unseen import in_absent_hours, in_censored_gaps, notes_on_unseen, without_held
from hpfilter_train.filling.unseen_so_far import unseen_so_far
from hpfilter_train.io.layers import Layers
from hpfilter_train.io.problems import reading
from hpfilter_train.io.source import SAMPLED_SERIES, Placed, Source
from hpfilter_train.io.timeline import Timeline
from hpfilter_train.io.window import TimeWindow
from hpfilter_train.methods.blend.method import NAME as BLEND
from hpfilter_train.methods.kinds.estimates import encode_series
from hpfilter_train.methods.kinds.wrapper import settled_quantities
from hpfilter_train.methods.method import Explanation, Method, Wrapper, explain
from hpfilter_train.methods.skill import needs_the_written_fill
from hpfilter_train.stored.model import StoredModel
from hpfilter_train.version import installed_version


@dataclass(frozen=True)
class FillJob:
    """A fitted method with the options of the output: the `Job` that a source maps over its parts."""

    method: Method
    layers: Layers
    grid: np.ndarray | None
    limits: FillLimits
    predicts_absent_steps: bool
    fills_absent: bool
    has_derived: bool  # whether the sample has a total that was computed from other columns
    window: TimeWindow = field(default_factory=TimeWindow, kw_only=True)
    forecasts: bool = field(default=False, kw_only=True)  # whether the method fills a grid's times as it does rows
    sampling: Sampling | None = field(default=None, kw_only=True)
    sums: PeriodSums | None = field(default=None, kw_only=True)  # with these, the grid holds the periods' starts

    @property
    def context(self) -> Context:
        return self.method.context

    @property
    def provenance(self) -> Mapping[str, str]:
        return {
            "hpfilter_method": explain(self.method).name,
            "hpfilter_version": installed_version(),
        }

    def extended(self, series: Series, clock: np.ndarray, grids: Sequence[np.ndarray]) -> tuple[Series, np.ndarray]:
        if self.forecasts:
            return with_steps_at(series, clock, grids)
        if self.window.until is None or self.limits.past_only:
            return series, clock
        ends = [clock[-1]] if clock.ndim == 1 else clock[np.arange(len(clock)), series.length_of_each() - 1]
        return with_steps_at(series, clock, [grid[grid > end] for grid, end in zip(grids, ends, strict=True)])

    def estimate(self, series: Series) -> Estimate:
        given = without_false_totals(series, self.context != Context.SERIES) if self.has_derived else series
        estimate = self.method.predict(given)
        # Nothing ties a fit to the level of a channel that the series never shows.
        estimate = self._emptied(estimate, ~np.logical_or.reduce(series.observed, axis=1, keepdims=True))
        if self.sampling is None or self.sums is not None:
            return estimate
        return self.sampling.with_samples(series, estimate, self.layers.samples)

    def place(self, series: Series, estimate: Estimate, clock: np.ndarray, grid: np.ndarray | None) -> Placed:
        quantities = settled_quantities(self.method, series)
        if self.sums is not None and self.sampling is not None and grid is not None:
            # Other channels are interpolated over the dates that a cube lacks, but an amount has to be filled there.
            if any(one.kind is Kind.AMOUNT for one in quantities) and (widened := with_absent_steps(series, clock)):
                series, clock = widened
                estimate = self.estimate(series)
            sums = self.sums(self.sampling, series, self.place(series, estimate, clock, None).estimate, clock, grid)
            return Placed(sums, np.full_like(sums.mean, np.nan))
        if self.limits.past_only:
            if not self.fills_absent:
                estimate = self._emptied(estimate, unseen_so_far(without_held(series, quantities), estimate.mean))
            if grid is None:
                return self.limits.on_own_times(estimate, series, clock)
            return self.limits.on_grid(estimate, series, Between(clock, grid), quantities)
        if grid is None:
            placed = self.limits.on_own_times(estimate, series, clock)
            censored = in_censored_gaps(without_held(series, quantities), estimate.mean)
        else:
            # Pixels have lost their halo by now, and absent dates show nothing in any of them.
            has_steps = self.predicts_absent_steps and series.positions is None
            if has_steps and (widened := with_absent_steps(series, clock)):
                series, clock = widened
                estimate = self.estimate(series)
            between = Between(clock, grid)
            placed = self.limits.on_grid(estimate, series, between, quantities)
            if (censored := in_censored_gaps(without_held(series, quantities), estimate.mean)) is not None:
                censored = censored[:, between.left] | censored[:, between.right]
        at_absent_hours = in_absent_hours(without_held(series, quantities), clock if grid is None else grid)
        return replace(placed, estimate=self._emptied(self._emptied(placed.estimate, censored), at_absent_hours))

    def gather(self, rejected: Rejected, timeline: Timeline, clock: np.ndarray, series: np.ndarray) -> Rejected:
        return rejected_in_rows(rejected, timeline, clock, series, self.window, self.limits.past_only)

    def _emptied(self, estimate: Estimate, unseen: np.ndarray | None) -> Estimate:
        if self.fills_absent or unseen is None or not unseen.any():
            return estimate
        return estimate.map(lambda cells: np.where(unseen, np.nan, cells))


@dataclass(frozen=True)
class _WithNotes(Wrapper):
    """A method that also tells the user these lines."""

    notes: tuple[str, ...]

    def fit(self, series: Series) -> Method:
        return replace(self, method=self.method.fit(series))

    def predict(self, series: Series) -> Estimate:
        return self.method.predict(series)

    def explain(self) -> Explanation:
        inner = explain(self.method)
        return replace(inner, lines=(*inner.lines, *self.notes))


def layers_of(options: FillOptions, model: Model = None) -> Layers:
    parts = tuple(map(suffix_of, model.part_names)) if options.parts and isinstance(model, StoredModel) else ()
    layers = Layers(
        options.smooth, options.flag, options.std, options.interval is not None, options.samples or 0, parts
    )
    is_regridded = options.summary is not None or options.every is not None
    return replace(layers, summary=options.summary, regridded=is_regridded)


def prepare_job(
    source: Source, method: Method, options: FillOptions, model: Model = None, reports: bool = True
) -> FillJob:
    """The job for `source.map`, with the method fitted on a sample. Unless it `reports`, its skill may be left out."""
    layers = replace(layers_of(options, model), rejected=source.is_screened)
    # What can be refused is refused before the method starts to learn.
    layers.require_free_names(source.channels, source.names)
    limits = FillLimits.of(options, source.timeline)
    window, grid = window_and_grid(options, source.timeline, source.longest_grid(layers))
    periods = periods_of(options, source.timeline, source.longest_grid(layers), window)
    with reading("the data"):
        sample = source.sample(SAMPLED_SERIES, method.context)
    quantities = settled_quantities(method, sample)
    if options.every is not None:
        require_nothing_skipped(options, source.timeline, sample, quantities)
    notes = notes_on_rows(source, options, grid)
    predicts_absent_steps = periods is not None or _predicts_absent_steps(method, options)
    if options.sum is not None:
        require_amounts_of_one_step(sample, quantities)
    if periods is not None:
        notes = notes_on_sums(sample, quantities, options.sum is not None)
        if sample.positions is None:
            sample = (with_absent_steps(sample, sample.times) or (sample,))[0]
    if layers.rejected and layers.regridded:
        notes += notes_on_rejected(options)
    if not options.fill_absent:
        notes += notes_on_unseen(without_held(sample, quantities), grid, predicts_absent_steps)
    across_series = method.context != Context.SERIES
    # A plain smoother takes each column alone, and later rows must not decide for a one-sided fill.
    derived = [] if options.smoother_options or options.one_sided else find_derived(sample, across_series)
    if derived:
        notes += notes_on_derived(sample, derived)
        sample = without_false_totals(sample, across_series)
    fitted = method.fit(sample)
    if reports and (skill := _measured_skill(method, fitted, sample)):
        notes = (skill, *notes)
    return FillJob(
        _WithNotes(fitted, notes),
        layers,
        grid if periods is None else periods.starts,
        limits,
        predicts_absent_steps,
        options.fill_absent,
        bool(derived),
        window=window,
        forecasts=options.forecasts,
        sampling=Sampling.fit(fitted, sample, derived, options) if needs_sampling(options, model) else None,
        sums=None if periods is None else PeriodSums(periods, options, limits.longest_gap),
    )


def skill_of_blend(source: Source, method: Method) -> str | None:
    """The line in which a fill of the source tells its error. `method` is the blend, as `choose_method` wraps it."""
    with reading("the data"):
        sample = source.sample(SAMPLED_SERIES, method.context)
    sample = without_false_totals(sample, method.context != Context.SERIES)
    fitted = method.fit(sample)
    return explain(fitted).skill or _measured_skill(method, fitted, sample)


def _measured_skill(method: Method, fitted: Method, sample: Series) -> str | None:
    """Only for a blend whose fills the kinds change so often that its own errors do not tell."""
    if explain(fitted).name != BLEND:
        return None
    quantities = settled_quantities(fitted, sample)
    if not needs_the_written_fill(encode_series(sample, quantities), quantities):
        return None
    measured = measure_like_real_gaps({"fill": method}, sample, shares_fits=True)
    return None if measured is None else measured.skill_line()


def _predicts_absent_steps(method: Method, options: FillOptions) -> bool:
    """A method that knows cycles or other series does better there than a cubic. A plain curve would only move."""
    if options.smoother_options or options.one_sided:
        return False
    return method.context != Context.SERIES or options.independent
