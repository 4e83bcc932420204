"""What the covariates say about a pixel: a regression whose residuals the other members fill (regression kriging)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend import curves
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.static_covariates import RIDGE, slopes_by_date

MOST_PIXELS = 2000
# Of order 1. The slopes are fitted on what a curve this stiff misses, since a fill has the rest anyway.
CURVE_ALPHA = 4.0
# A covariate also enters smoothed this much, which takes out noise such as a radar's speckle.
NOISE_ALPHA = 1.0


@dataclass(frozen=True)
class CovariateRegression:
    """On how the covariates change, as radar does; and on each date on their means, such as a land cover."""

    on_changes: np.ndarray  # [2 K, C]
    on_means: np.ndarray  # [T, C, K]

    @classmethod
    def fit(cls, panel: Panel) -> CovariateRegression:
        seen = np.flatnonzero(panel.of_channels.observed.any(axis=(1, 2)))
        panel = panel.part(seen[:: len(seen) // MOST_PIXELS + 1], slice(None)) if len(seen) else panel
        values = panel.of_channels.values
        means, changes = _features(panel)
        on_changes = np.stack([_partial_slopes(own, changes, panel.times) for own in np.moveaxis(values, 2, 0)], axis=1)
        return cls(on_changes, slopes_by_date(values - changes @ on_changes, means, panel.times))

    def predict(self, panel: Panel) -> np.ndarray:
        """`[N, T, C]`, up to a level for each pixel and one for each date."""
        means, changes = _features(panel)
        return changes @ self.on_changes + np.tensordot(means, self.on_means, (1, 2))


def _features(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """The covariates' means `[N, K]`, and their departures from those `[N, T, 2 K]`, as they are and smoothed."""
    covariates = np.ascontiguousarray(panel.values[..., panel.channel_count :])
    line = curves.completed(covariates, curves.linear(covariates, panel.times))
    means = line.mean(axis=1)
    changes = line - means[:, None]
    return means, np.concatenate([changes, curves.smooth(changes, panel.times, NOISE_ALPHA)], axis=2)


def _partial_slopes(values: np.ndarray, features: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Speckman's estimator for `values [N, T]`: both sides lose their smooth curve through the observed dates."""
    observed = ~np.isnan(values)
    columns = np.where(observed[..., None], np.dstack([values, features]), np.float32(np.nan))
    rough = (columns - curves.smooth(columns, times, CURVE_ALPHA))[observed].astype(float)
    moments = rough.T @ rough
    gram = moments[1:, 1:]
    ridge = RIDGE * np.trace(gram) / max(rough[:, 1:].size, 1) + 1e-3
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), moments[1:, 0]).astype(np.float32)


def hidden_with_channels(panel: Panel, hidden: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The channels' `hidden` cells, and those of each covariate as often as a real gap takes it along."""
    channels = panel.of_channels.observed
    is_clear = channels.all(axis=2)
    is_gap = ~channels.any(axis=2) & channels.max(axis=(1, 2))[:, None]
    known = panel.observed[..., panel.channel_count :]
    if not known.size:
        return hidden
    in_gaps, in_the_clear = (known[cells].sum(axis=0) / max(cells.sum(), 1) for cells in (is_gap, is_clear))
    is_lost = rng.random((hidden.shape[1], 1)) * in_the_clear > in_gaps
    return np.concatenate([hidden, hidden.any(axis=2, keepdims=True) & known & is_lost & is_gap.any()], axis=2)
