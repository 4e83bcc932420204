"""Whole curves for a fill that has none of its own, as samples and for the sums over periods."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter

import numpy as np

from hpfilter_train.data.derived import Derived
from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.methods.draws.sampler import FEWEST_FOLDS, MOST_FOLDS, Curves, Folds, Sampler
from hpfilter_train.methods.kinds.wrapper import settled_quantities
from hpfilter_train.methods.method import Method
from hpfilter_train.stored.model import StoredModel

# Curves are drawn for about this many cells at a time.
CELLS_AT_ONCE = 1 << 17


def needs_sampling(options: FillOptions, model: object) -> bool:
    """A variational model draws its own samples."""
    has_own = isinstance(model, StoredModel) and model.can_sample
    return options.summary is not None or (options.samples is not None and not has_own)


def for_sampling(options: FillOptions, model: object) -> FillOptions:
    """What is asked of the method under the curves: each cell's deviation, which sets the scale of its errors."""
    has_std = options.std or not isinstance(model, StoredModel) or model.errors is not None
    interval = options.interval if options.summary is None else None
    return replace(options, std=has_std, interval=interval, samples=None, seed=None)


@dataclass(frozen=True)
class Sampling:
    method: Method  # fitted
    sampler: Sampler | None  # None if each series learns its errors alone
    seed: int

    @classmethod
    def fit(cls, method: Method, sample: Series, derived: Sequence[Derived], options: FillOptions) -> Sampling:
        if options.independent:
            return cls(method, None, options.seed or 0)
        quantities = settled_quantities(method, sample)
        folds = Folds.run(method, sample, quantities, derived, MOST_FOLDS)
        return cls(method, Sampler.fit(folds, sample, quantities), options.seed or 0)

    def pieces(self, series: Series, estimate: Estimate) -> Iterator[tuple[Curves, Iterator[np.ndarray]]]:
        """The curves of a few series at a time, in order, and their random draws."""
        size = 1 if self.sampler is None else max(1, CELLS_AT_ONCE // series.values[0].size)
        for start in range(0, len(series), size):
            rows = slice(start, start + size)
            piece = series.take(rows)
            sampler = self.sampler or self._sampler_of(piece.alone(0))
            curves = Curves(sampler, piece, estimate.map(itemgetter(rows)))
            # Each piece gets its own noise, wherever it stands in the source.
            rng = np.random.default_rng([self.seed, zlib.crc32(np.nan_to_num(piece.values).tobytes())])
            yield curves, curves.draws(rng, rng if self.sampler is None else np.random.default_rng([self.seed, 1]))

    def with_samples(self, series: Series, estimate: Estimate, count: int) -> Estimate:
        samples = np.empty((count, *series.values.shape), series.values.dtype)
        start = 0
        for curves, draws in self.pieces(series, estimate):
            stop = start + len(curves.series)
            for sample, curve in zip(samples, islice(draws, count), strict=True):
                sample[start:stop] = curve
            start = stop
        return replace(estimate, samples=tuple(samples))

    def _sampler_of(self, alone: Series) -> Sampler:
        quantities = settled_quantities(self.method, alone, afresh=True)
        return Sampler.fit(Folds.run(self.method, alone, quantities, (), FEWEST_FOLDS), alone, quantities)
