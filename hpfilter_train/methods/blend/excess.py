"""How far a column lies beyond its observed range in a gap, as closely related columns show by leaving theirs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# A close predictor has this correlation over this many shared observations. The closest few are asked.
LEAST_CORRELATION, FEWEST_SHARED, MOST_PREDICTORS = 0.7, 12, 5
MOST_ROWS = 4000
# Unrelated series that wander are often correlated, but their changes are not. Changes are taken over up to this many
# observations, of which each needs this many.
LONGEST_LAG, SHARED_PER_LAG = 6, 40
# Between these correlations of the changes, and of these z-scores for them, the trust in a predictor rises to 1.
TRUSTED_CORRELATIONS, TRUSTED_Z = (0.25, 0.5), (2.5, 4.0)
# The slope at the edge of the range is taken between these top shares, so that a column that saturates stays inside.
EDGE, NEAR_EDGE = 0.1, 0.3
# A loose predictor carries a fill less far: by this many ranges, times the explained over the unexplained variance.
REACH = 0.25
# The least relative error of a slope, outside the range in which it is fitted.
LEAST_SLOPE_ERROR = 0.05
# An excess with more weight and less error than this is as good as an observation.
CERTAIN_WEIGHT, CERTAIN_SLOPE_ERROR = 0.5, 0.2


def close_predictors(values: np.ndarray) -> np.ndarray:
    """`[B, D, K]`: for each column of `values [B, T, D]` the most correlated others, and then −1."""
    rows = values[:, :: values.shape[1] // MOST_ROWS + 1]
    seen, known = (~np.isnan(rows)).astype(float), np.nan_to_num(rows).astype(float)
    count, sums, squares, products = (
        left.swapaxes(1, 2) @ right for left, right in ((seen, seen), (known, seen), (known**2, seen), (known, known))
    )
    variance = count * squares - sums**2
    covariance = count * products - sums * sums.swapaxes(1, 2)
    size = np.abs(covariance) / np.sqrt(np.maximum(variance * variance.swapaxes(1, 2), 0) + 1e-6)
    size[(count < FEWEST_SHARED) | np.eye(size.shape[1], dtype=bool)] = 0
    best = np.argsort(-size, axis=2, kind="stable")[..., :MOST_PREDICTORS]
    return np.where(np.take_along_axis(size, best, axis=2) >= LEAST_CORRELATION, best, -1)


def leave_their_range(column: np.ndarray, predictors: np.ndarray) -> bool:
    """Whether any of `predictors [K, T]` goes further in a gap of `column [T]` than where that is observed."""
    shared, in_gaps = predictors[:, ~np.isnan(column)], predictors[:, np.isnan(column)]
    lowest, highest = (extreme.reduce(shared, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    return bool(((in_gaps < lowest) | (in_gaps > highest)).any())


@dataclass(frozen=True)
class Excess:
    """Arrays have an entry for each gap of a column."""

    size: np.ndarray  # above the highest observation, or negative below the lowest, or 0
    trust: np.ndarray  # from 0 to 1, in the predictors that are observed there
    noise: np.ndarray  # the deviation of their residuals
    slope_error: np.ndarray  # relative

    @classmethod
    def of(cls, column: np.ndarray, predictors: np.ndarray) -> Excess:
        """The weighted median of the straight regressions, in which one faulty predictor is outvoted."""
        each = np.stack([_by_one(column, predictor) for predictor in predictors], axis=1)
        sizes, trust, noise, _ = each
        order = np.argsort(sizes, axis=0, kind="stable")
        votes = np.take_along_axis(trust / noise, order, axis=0).cumsum(axis=0)
        gaps = np.arange(order.shape[1])
        return cls(*each[:, order[(votes >= votes[-1] / 2).argmax(axis=0), gaps], gaps])

    @property
    def weight(self) -> np.ndarray:
        """Against a fill that stays inside the range."""
        return self.trust * self.size**2 / (self.size**2 + self.noise**2)

    @property
    def is_certain(self) -> np.ndarray:
        return (self.weight > CERTAIN_WEIGHT) & (self.slope_error < CERTAIN_SLOPE_ERROR)

    @property
    def std(self) -> np.ndarray:
        own_error = self.weight * np.hypot(self.size * self.slope_error, self.noise)
        return np.hypot(own_error, self.trust * (1 - self.weight) * self.size)


def _by_one(column: np.ndarray, predictor: np.ndarray) -> np.ndarray:
    """`[4, gaps]`, the fields of an Excess."""
    gaps = np.isnan(column)
    shared = ~gaps & ~np.isnan(predictor)
    x, y, in_gaps = (array.astype(float) for array in (predictor[shared], column[shared], predictor[gaps]))
    correlation = _correlation(x, y)
    if correlation < 0:
        x, in_gaps, correlation = -x, -in_gaps, -correlation
    expected = y.mean() + correlation * y.std() / x.std() * (in_gaps - x.mean())
    above = np.minimum(expected - np.nanmax(column), _edge_slope(x, y) * (in_gaps - x.max()))
    below = np.minimum(np.nanmin(column) - expected, _edge_slope(-x, -y) * (x.min() - in_gaps))
    unexplained = np.sqrt(max(1 - correlation**2, 1e-6))
    furthest = REACH * np.ptp(y) * (correlation / unexplained) ** 2
    size = np.clip(np.fmax(above, 0) - np.fmax(below, 0), -furthest, furthest)

    lag = min(len(x) // SHARED_PER_LAG + 1, LONGEST_LAG)
    changes = x[lag:] - x[:-lag], y[lag:] - y[:-lag]
    of_changes = _correlation(*changes)
    # Bartlett's effective sample size, since smooth curves have few independent changes.
    memory = max(float(np.prod([_correlation(one[lag:], one[:-lag]) for one in changes])), 0)
    independent = len(x) / lag * (1 - memory) / (1 + memory)
    z_score = np.arctanh(np.clip(of_changes, 0, 1 - 1e-9)) * np.sqrt(max(independent - 4, 0))
    trust = np.interp(of_changes, TRUSTED_CORRELATIONS, [0, 1]) * np.interp(z_score, TRUSTED_Z, [0, 1])
    slope_error = np.hypot(unexplained / max(correlation, LEAST_CORRELATION), LEAST_SLOPE_ERROR)
    return np.stack(np.broadcast_arrays(size, trust * ~np.isnan(in_gaps), unexplained * y.std(), slope_error))


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    x, y = x - x.mean(), y - y.mean()
    return float(x @ y / np.sqrt((x @ x) * (y @ y) + 1e-12))


def _edge_slope(x: np.ndarray, y: np.ndarray) -> float:
    order = np.argsort(-x, kind="stable")
    edge, near, _ = np.split(order, [round(EDGE * len(x)), round(NEAR_EDGE * len(x))])
    run = x[edge].mean() - x[near].mean()
    return max((y[edge].mean() - y[near].mean()) / run, 0) if run > 0 else 0
