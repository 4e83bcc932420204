"""Interval inflation for errors that validation cannot measure: those of an extrapolation, and of a sparse column."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.extrapolation import Extrapolation
from hpfilter_train.methods.blend.panel import table_panel
from hpfilter_train.methods.bounds import never_negative
from hpfilter_train.methods.method import Wrapper
from hpfilter_train.methods.scaling import Scaling
from hpfilter_train.methods.scoring import normal_quantile

# With fewer observations than this, a column's own variance is unreliable.
FEWEST_OBSERVATIONS = 4


@dataclass(frozen=True)
class IntervalInflation:
    spread: np.ndarray  # [1, 1, C], of each channel over all series
    level: float | None  # of the prediction interval, if there is one

    @classmethod
    def of(cls, series: Series, level: float | None) -> IntervalInflation:
        return cls(Scaling.of(series.values, axis=(0, 1)).spread, level)

    def added_to(self, estimate: Estimate, series: Series, extrapolation_std: np.ndarray | float) -> Estimate:
        """The estimate with its deviation and interval inflated."""
        if estimate.std is None:
            return estimate
        counts = series.observed.sum(axis=1, keepdims=True)
        is_sparse = (counts < FEWEST_OBSERVATIONS) & ~series.observed
        sparse = np.where(is_sparse, self.spread / np.maximum(counts, 1), 0)
        # A single reading of a channel that nothing else shows to vary tells nothing about its error.
        sparse = np.where(is_sparse & (counts == 1) & (self.spread == 0), np.nan, sparse)
        added = np.hypot(sparse, extrapolation_std)
        estimate = replace(estimate, std=np.hypot(estimate.std, added))
        if estimate.lower is None or estimate.upper is None or self.level is None:
            return estimate
        margin = normal_quantile(self.level) * added
        lower = estimate.lower - margin
        lower = np.where(never_negative(series), np.maximum(lower, np.minimum(estimate.lower, 0)), lower)
        return replace(estimate, lower=lower, upper=estimate.upper + margin)


@dataclass(frozen=True)
class WithInflation(Wrapper):
    inflation: IntervalInflation

    def fit(self, series: Series) -> WithInflation:
        return WithInflation(self.method.fit(series), IntervalInflation.of(series, self.inflation.level))

    def predict(self, series: Series) -> Estimate:
        panel, placement = table_panel(series)
        std = placement.sizes_back(Extrapolation.of(panel).std, panel.channel_count)
        return self.inflation.added_to(self.method.predict(series), series, std)
