"""The one way in which a method fills a source, be it a file or a Python object, a table or a cube.

source.sample → method.fit → for each part of the source: method.predict → long gaps and the grid → the output
"""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.filling import grid as grids
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.files import reading
from hpfilter_train.io.layers import Layers
from hpfilter_train.io.source import Placed, Source
from hpfilter_train.methods.method import Method, explain

# What a method that fills each series alone gets to learn from.
SAMPLED_SERIES = 512


@dataclass(frozen=True)
class FillJob:
    """A fitted method with the options of the output: the `Job` that a source maps over its parts."""

    method: Method
    layers: Layers
    grid: np.ndarray | None
    longest_gap: float

    @property
    def context(self) -> Context:
        return self.method.context

    @property
    def provenance(self) -> Mapping[str, str]:
        versions = [found.version for found in metadata.distributions(name="hpfilter-train")]
        return {
            "hpfilter_method": explain(self.method).name,
            "hpfilter_version": versions[0] if versions else "unknown",
        }

    def estimate(self, series: Series) -> Estimate:
        estimate = self.method.predict(series)
        # Nothing ties a fit to the level of a channel that the series never shows.
        never_observed = ~series.observed.any(axis=1, keepdims=True)
        if not never_observed.any():
            return estimate
        return estimate.map(lambda cells: np.where(never_observed, np.nan, cells))

    def place(self, series: Series, estimate: Estimate, clock: np.ndarray, grid: np.ndarray | None) -> Placed:
        if grid is not None:
            return grids.regrid(estimate, series, clock, grid, self.longest_gap)
        return Placed(grids.without_long_gaps(estimate, series, clock, self.longest_gap), series.values)


def layers_of(options: FillOptions) -> Layers:
    return Layers(options.smooth, options.flag, options.std, options.interval is not None, options.samples or 0)


def prepare_job(source: Source, method: Method, options: FillOptions) -> tuple[FillJob, Series]:
    """The job for `source.map`, and the sample that its method has learned from."""
    layers = layers_of(options)
    clock = source.timeline.clock
    # What can be refused is refused before the method starts to learn.
    layers.require_free_names(source.channels, source.names)
    longest_gap = grids.longest_gap(options.max_gap, clock)
    grid = None if options.every is None else grids.make_grid(options.every, clock, source.longest_grid(layers))
    with reading("the data"):
        sample = source.sample(SAMPLED_SERIES, method.context)
    return FillJob(method.fit(sample), layers, grid, longest_gap), sample
