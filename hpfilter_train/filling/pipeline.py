"""The one way in which a method fills a source, be it a file or a Python object, a table or a cube.

source.sample → method.fit → for each part of the source: method.predict → long gaps and the grid → the output
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.absent_steps import with_absent_steps
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.filling.grid import make_grid
from hpfilter_train.filling.notes import notes_on_rows
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.placing import Between, FillLimits
from hpfilter_train.io.files import reading
from hpfilter_train.io.layers import Layers
from hpfilter_train.io.source import Placed, Source
from hpfilter_train.methods.kinds.wrapper import settled_quantities
from hpfilter_train.methods.method import Explanation, Method, Wrapper, explain
from hpfilter_train.version import installed_version

# What a method that fills each series alone gets to learn from.
SAMPLED_SERIES = 512


@dataclass(frozen=True)
class FillJob:
    """A fitted method with the options of the output: the `Job` that a source maps over its parts."""

    method: Method
    layers: Layers
    grid: np.ndarray | None
    limits: FillLimits
    predicts_absent_steps: bool

    @property
    def context(self) -> Context:
        return self.method.context

    @property
    def provenance(self) -> Mapping[str, str]:
        return {
            "hpfilter_method": explain(self.method).name,
            "hpfilter_version": installed_version(),
        }

    def estimate(self, series: Series) -> Estimate:
        estimate = self.method.predict(series)
        # Nothing ties a fit to the level of a channel that the series never shows.
        never_observed = ~series.observed.any(axis=1, keepdims=True)
        if not never_observed.any():
            return estimate
        return estimate.map(lambda cells: np.where(never_observed, np.nan, cells))

    def place(self, series: Series, estimate: Estimate, clock: np.ndarray, grid: np.ndarray | None) -> Placed:
        if grid is None:
            return self.limits.on_own_times(estimate, series, clock)
        # Pixels have lost their halo by now, and absent dates show nothing in any of them.
        if self.predicts_absent_steps and series.positions is None and (widened := with_absent_steps(series, clock)):
            series, clock = widened
            estimate = self.estimate(series)
        return self.limits.on_grid(estimate, series, Between(clock, grid), settled_quantities(self.method, series))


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


def layers_of(options: FillOptions) -> Layers:
    return Layers(options.smooth, options.flag, options.std, options.interval is not None, options.samples or 0)


def prepare_job(source: Source, method: Method, options: FillOptions) -> FillJob:
    """The job for `source.map`, with the method fitted on a sample of the source."""
    layers = layers_of(options)
    # What can be refused is refused before the method starts to learn.
    layers.require_free_names(source.channels, source.names)
    limits = FillLimits.of(options, source.timeline)
    grid = None
    if options.every is not None:
        grid = make_grid(options.every, options.origin, source.timeline, source.longest_grid(layers))
    with reading("the data"):
        sample = source.sample(SAMPLED_SERIES, method.context)
    fitted = _WithNotes(method, notes_on_rows(source, options, grid)).fit(sample)
    return FillJob(fitted, layers, grid, limits, _predicts_absent_steps(method, options))


def _predicts_absent_steps(method: Method, options: FillOptions) -> bool:
    """A method that knows cycles or other series does better there than a cubic. A plain curve would only move."""
    if options.smoother_options:
        return False
    return method.context != Context.SERIES or options.independent
