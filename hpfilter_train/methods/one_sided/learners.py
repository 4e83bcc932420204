"""Online estimators. Each keeps sums over the trials so far, for each stratum H of the horizon and each column M.

A trial is a forecast of an observation from an earlier row. Arrays of trials are `[H, R, M]`, NaN where there is none.
"""

import numpy as np
from scipy.special import stdtr

# The strata hold the horizons of 1, 2, 3 to 4, 5 to 8, … steps.
LONGEST = 2 ** np.arange(9)
STRATA = len(LONGEST)
# Trials of a long horizon overlap, so each counts for less.
WORTH = (1 / np.sqrt(LONGEST))[:, None]
TINY = 1e-150

RIDGE = 4.0
# Errors below this share of the usual change weigh alike, which keeps the weights of least absolute deviations finite.
SMALL_ERROR = 0.2
# The same channel of the other series counts for this many trials.
POOLED_TRIALS = 30.0

MOST_PREDICTORS = 10
# In mean absolute errors. Larger ones are cut to this before they enter a covariance.
LARGEST_ERROR = 6.0
# The next shorter stratum counts for this many trials.
INHERITED_TRIALS = 20.0
PREDICTOR_RIDGE, LEAST_EIGENVALUE = 4.0, 0.005
# A predictor's error counts up to so many of its deviations, and more with the slope's squared t statistic.
FIRST_REACH, REACH_PER_EVIDENCE = 3.0, 0.1
# Of the multivariate Student's t that widens an interval when the predictors are surprising too.
DEGREES_OF_FREEDOM = 4.0

SHARES = np.array([0.0, 0.5, 0.8, 1.0])
LEARNING_RATE = 1.0
# Until trials say otherwise, the larger shares are the less likely.
CAUTION = 1.5

# The bins of an error's size, in units of the size that was expected.
EDGES = np.geomspace(0.01, 1000, 61)
PRIOR_TRIALS, COLUMN_TRIALS = 10.0, 40.0


def _counted(cells: np.ndarray) -> np.ndarray:
    return np.sum(~np.isnan(cells), axis=1)


class MeanSize:
    """The mean absolute value."""

    def __init__(self, columns: int) -> None:
        self.total, self.count, self.mean = np.zeros((3, STRATA, columns))

    def learn(self, cells: np.ndarray, decay: float) -> None:
        self.total = decay * self.total + np.nansum(np.abs(cells), axis=1)
        self.count = decay * self.count + _counted(cells)
        self.mean = self.total / self.count.clip(TINY)


class Autoregression:
    """Least absolute deviations, by reweighted ridge regression. With no evidence it predicts no change."""

    def __init__(self, shape: tuple[int, int, int], features: int) -> None:
        self.shape = shape
        columns = int(np.prod(shape))
        self.changes = MeanSize(columns)
        self.moments = np.zeros((STRATA, columns, features, features + 1))
        self.coefficients = np.zeros((STRATA, columns, features))

    def learn(self, features: np.ndarray, changes: np.ndarray, errors: np.ndarray, decay: float) -> None:
        self.changes.learn(changes, decay)
        usual = self.changes.mean[:, None]
        is_trial = ~np.isnan(changes) & (usual > 0)
        weights = np.where(is_trial, 1 / (usual * np.maximum(np.abs(errors), SMALL_ERROR * usual)).clip(TINY), 0)
        both = np.concatenate([features, np.where(is_trial, changes, 0)[..., None]], axis=-1)
        self.moments *= decay
        self.moments += (features * weights[..., None]).transpose(0, 2, 3, 1) @ both.transpose(0, 2, 1, 3)
        moments, count = self._pooled()
        gram, diagonal = moments[..., :-1], np.arange(features.shape[-1])
        gram[..., diagonal, diagonal] *= (1 + RIDGE / (WORTH * count).clip(1e-3))[..., None]
        gram[..., diagonal, diagonal] += 1e-6
        self.coefficients = np.linalg.solve(gram, moments[..., -1:])[..., 0]

    def _pooled(self) -> tuple[np.ndarray, np.ndarray]:
        moments = self.moments.reshape(STRATA, *self.shape, -1)
        count = self.changes.count.reshape(STRATA, *self.shape, 1)
        others = count.sum(axis=2, keepdims=True) - count
        share = POOLED_TRIALS / others.clip(POOLED_TRIALS)
        pooled = moments + share * (moments.sum(axis=2, keepdims=True) - moments)
        return pooled.reshape(self.moments.shape), (count + share * others).reshape(STRATA, -1)


class Regression:
    """The expected error of a column's forecast, given the errors of those of its group that are observed."""

    def __init__(self, groups: int, width: int) -> None:
        self.groups, self.width = groups, width
        self.size = min(MOST_PREDICTORS, width - 1)
        # Over the trials that two columns share: the products, the squares of the second, and the count.
        self.sums = np.zeros((3, STRATA, groups, width, width))
        self.predictors = np.zeros((STRATA, groups * width, self.size), int)
        self.units = np.zeros((STRATA, groups * width, self.size))
        self.slopes, self.reaches = np.zeros((2, *self.units.shape))
        self.correlations = np.tile(np.eye(self.size + 1), (STRATA, groups * width, 1, 1))

    def learn(self, errors: np.ndarray, usual: np.ndarray, decay: float) -> None:
        if not self.size:
            return
        largest = LARGEST_ERROR * usual[:, None]
        errors = errors.clip(-largest, largest).reshape(STRATA, -1, self.groups, self.width).swapaxes(1, 2)
        seen, cells = (~np.isnan(errors)).astype(float), np.nan_to_num(errors)
        self.sums *= decay
        self.sums += [cells.swapaxes(2, 3) @ cells, seen.swapaxes(2, 3) @ cells**2, seen.swapaxes(2, 3) @ seen]
        pooled = self.sums.copy()
        for stratum in range(1, STRATA):
            shorter = pooled[:, stratum - 1]
            pooled[:, stratum] += shorter * INHERITED_TRIALS / shorter[2].clip(INHERITED_TRIALS)
        self._choose(*pooled)

    def _choose(self, products: np.ndarray, squares: np.ndarray, count: np.ndarray) -> None:
        own = np.arange(self.width)
        correlation = products / (np.sqrt(squares) * np.sqrt(squares.swapaxes(2, 3))).clip(TINY)
        noise = 1 / (count * WORTH[..., None, None]).clip(TINY)
        correlation[..., own, own] = 1
        merit = (correlation**2 - noise).round(9)
        merit[..., own, own] = np.inf
        # Each column comes first, and then its predictors.
        chosen = np.argsort(-merit, axis=-1, kind="stable")[..., : self.size + 1]

        def of_predictors(cells: np.ndarray) -> np.ndarray:
            return np.take_along_axis(cells, chosen[..., 1:], axis=-1).reshape(self.units.shape)

        strata, groups = np.indices((STRATA, self.groups, 1, 1, 1), sparse=True)[:2]
        matrices = correlation[strata, groups, chosen[..., None], chosen[..., None, :]].reshape(self.correlations.shape)
        is_used = np.insert(of_predictors(merit) > 0, 0, True, axis=-1)
        matrices = np.where(is_used[..., None] & is_used[..., None, :], matrices, np.eye(self.size + 1))
        # Correlations over different trials need not fit together.
        eigenvalues, vectors = np.linalg.eigh(matrices)
        self.correlations = (vectors * eigenvalues.clip(LEAST_EIGENVALUE)[..., None, :]) @ vectors.swapaxes(2, 3)
        diagonal = np.arange(1, self.size + 1)
        self.correlations[..., diagonal, diagonal] += PREDICTOR_RIDGE * of_predictors(noise).clip(max=1)
        deviations = np.sqrt(squares / count.clip(TINY))
        self.units = np.where(is_used[..., 1:], of_predictors(deviations), 0)
        evidence = of_predictors(correlation**2 / (1 - correlation**2).clip(LEAST_EIGENVALUE) / noise)
        self.reaches = self.units * (FIRST_REACH + REACH_PER_EVIDENCE * evidence)
        self.slopes = of_predictors(deviations.swapaxes(2, 3)) / self.units.clip(TINY)
        self.predictors = (chosen[..., 1:] + self.width * groups[..., 0]).reshape(self.units.shape)

    def predict(self, strata: np.ndarray, columns: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, ...]:
        """From the predictors' `errors [Q, P]`: the error, the share of variance left, and the predictors' surprise."""
        units, matrices = self.units[strata, columns], self.correlations[strata, columns]
        seen = ~np.isnan(errors) & (units > 0)
        reaches = self.reaches[strata, columns]
        errors = np.where(seen, errors, 0)
        scores, toward = errors / units.clip(TINY), matrices[:, 0, 1:] * seen
        among = np.where(seen[:, :, None] & seen[:, None], matrices[:, 1:, 1:], np.eye(self.size))
        weights, whitened = np.moveaxis(np.linalg.solve(among, np.stack([toward, scores], axis=-1)), -1, 0)
        left = 1 - np.sum(weights * toward, axis=1) / matrices[:, 0, 0]
        surprise = (DEGREES_OF_FREEDOM + np.sum(whitened * scores, axis=1)) / (DEGREES_OF_FREEDOM + seen.sum(axis=1))
        return np.sum(weights * errors.clip(-reaches, reaches) * self.slopes[strata, columns], axis=1), left, surprise


class Shrinkage:
    """How much of a predicted change to take, by exponential weights on the past errors of a few shares."""

    def __init__(self, columns: int) -> None:
        self.losses, self.count = np.zeros((STRATA, columns, len(SHARES))), np.zeros((STRATA, columns))
        self.share = np.zeros((STRATA, columns))

    def learn(self, predicted: np.ndarray, actual: np.ndarray, decay: float) -> None:
        errors = np.where(predicted == 0, np.nan, actual)[..., None] - predicted[..., None] * SHARES
        self.losses = decay * self.losses + np.nansum(np.abs(errors), axis=1)
        self.count = decay * self.count + _counted(errors[..., 0])
        regret = (self.losses - self.losses.min(-1, keepdims=True)) / self.losses.mean(-1, keepdims=True).clip(TINY)
        weights = np.exp(-LEARNING_RATE * (WORTH * self.count)[..., None] * regret - CAUTION * SHARES)
        self.share = weights @ SHARES / weights.sum(axis=-1)


class Quantiles:
    """A histogram of the errors' sizes. A stratum's is shrunk toward its column's, and that toward a Student's t."""

    def __init__(self, columns: int, level: float) -> None:
        self.counts, self.level = np.zeros((STRATA, columns, len(EDGES))), level
        self.prior = PRIOR_TRIALS * np.diff(2 * stdtr(3, EDGES) - 1, prepend=0)
        self.factors = np.full((2, STRATA, columns), np.nan)  # the deviation, and the quantile at `level`

    def learn(self, errors: np.ndarray, expected: np.ndarray, decay: float) -> None:
        strata, _, columns = trials = np.nonzero(~np.isnan(errors) & (expected > 0))
        self.counts *= decay
        np.add.at(
            self.counts, (strata, columns, np.searchsorted(EDGES[:-1], np.abs(errors[trials]) / expected[trials])), 1
        )
        counts = self.counts * WORTH[..., None]
        shares = _as_shares(counts + COLUMN_TRIALS * _as_shares(counts.sum(axis=0) + self.prior))
        # The share of each bin that lies below the quantile.
        below = (1 - (shares.cumsum(axis=-1) - self.level) / shares).clip(0, 1)
        ratio = EDGES[1] / EDGES[0]
        self.factors = np.stack([np.sqrt(shares @ EDGES**2 / ratio), EDGES[0] * ratio ** (below.sum(axis=-1) - 1)])


def _as_shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)
