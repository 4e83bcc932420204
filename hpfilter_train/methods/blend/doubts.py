"""Two doubts that no hidden cell measures: a trend beyond a series' ends, and a column with hardly an observation."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.errors import spelled
from hpfilter_train.methods.bounds import never_negative
from hpfilter_train.methods.method import Wrapper
from hpfilter_train.methods.scaling import Scaling
from hpfilter_train.methods.scoring import Z95, normal_quantile

# A column has a trend if time explains this share of its variance.
TRENDING = 0.5
# The user is told once a trend would have left the fill behind by this many of the column's deviations.
NOTABLE_DRIFT = 0.3
# With fewer observations than this, a column's own spread says little.
FEWEST_OBSERVATIONS = 4
# A trend may steepen.
TREND_MARGIN = 1.25


@dataclass(frozen=True)
class Doubts:
    spread: np.ndarray  # [1, 1, C], of each channel over all series
    level: float | None  # of the band, if there is one

    @classmethod
    def of(cls, series: Series, level: float | None) -> Doubts:
        return cls(Scaling.of(series.values, axis=(0, 1)).spread, level)

    def added_to(self, estimate: Estimate, series: Series) -> Estimate:
        """The estimate with wider error bars where the doubts apply. Warns of a trend that is not followed."""
        # An image's ends are a few cloudy dates, which its hidden dates do measure.
        drift = _drift_beyond_the_ends(series) if series.positions is None else np.zeros(1)
        if estimate.std is None:
            return estimate
        counts = series.observed.sum(axis=1, keepdims=True)
        is_thin = (counts < FEWEST_OBSERVATIONS) & ~series.observed
        thin = np.where(is_thin, self.spread / np.maximum(counts, 1), 0)
        # A single reading of a channel that nothing else shows to vary tells nothing about its error.
        thin = np.where(is_thin & (counts == 1) & (self.spread == 0), np.nan, thin)
        estimate = replace(estimate, std=np.hypot(estimate.std, thin) + np.abs(drift) / Z95)
        if estimate.lower is None or estimate.upper is None or self.level is None:
            return estimate
        thin_margin = normal_quantile(self.level) * thin
        lower = estimate.lower + np.minimum(drift, 0) - thin_margin
        lower = np.where(never_negative(series), np.maximum(lower, np.minimum(estimate.lower, 0)), lower)
        return replace(estimate, lower=lower, upper=estimate.upper + np.maximum(drift, 0) + thin_margin)


@dataclass(frozen=True)
class WithDoubts(Wrapper):
    doubts: Doubts

    def fit(self, series: Series) -> WithDoubts:
        return WithDoubts(self.method.fit(series), Doubts.of(series, self.doubts.level))

    def predict(self, series: Series) -> Estimate:
        return self.doubts.added_to(self.method.predict(series), series)


def _drift_beyond_the_ends(series: Series) -> np.ndarray:
    """How far each column's trend would have carried it, before its first observation and after its last."""
    times = np.where(series.observed, np.atleast_2d(series.times)[..., None], np.nan)
    time_scaling, scaling = Scaling.of(times, axis=1), Scaling.of(series.values, axis=1)
    counts = np.maximum(series.observed.sum(axis=1, keepdims=True), 1)
    correlation = np.nansum(time_scaling.apply(times) * scaling.apply(series.values), axis=1, keepdims=True) / counts
    has_trend = (correlation**2 > TRENDING) & (counts >= FEWEST_OBSERVATIONS)
    slope = np.where(has_trend, correlation / np.maximum(time_scaling.spread, 1e-12), 0)

    now = np.atleast_2d(series.times)[..., None]
    first, last = (extreme.reduce(times, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    is_real = (np.arange(times.shape[1]) < series.length_of_each()[:, None])[..., None]
    drift = np.nan_to_num(slope * (now - np.clip(now, first, last))) * is_real
    if np.abs(drift).max() > NOTABLE_DRIFT:
        warnings.warn(
            "Some series rise or fall toward an end that is missing, but a fill never leaves the observed range. "
            f"{spelled('inside', True)} leaves such ends empty, and {spelled('order', 2)} carries the trend on.",
            stacklevel=1,
        )
    return TREND_MARGIN * drift * scaling.spread
