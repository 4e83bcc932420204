"""A multivariate Gaussian over all steps and channels of a record, fitted to incomplete records.

The covariance is first fitted as a linear model of coregionalisation, `Σ_k K_k ⊗ B_k` with fixed kernels in time, by
the MM algorithm of Zhou et al. (2019). EM then frees all its entries, and shrinks them toward that model.

Records are `[N, T, C]`, standardised for each channel, with NaN in gaps.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

MM_ITERATIONS, EM_ITERATIONS = 6, 4
# The kernels' ranges, in steps. A constant and white noise are added.
RANGES = (2.0, 6.0, 24.0)
# The coregionalisation model counts as this many records for each entry of a record.
PRIOR_RECORDS = 0.5
# Added to the diagonal, since channels may be exact functions of each other.
JITTER = 1e-4
# An iteration draws records until they hold so many observations. The first model has few parameters, and needs fewer.
MM_OBSERVATIONS, EM_OBSERVATIONS = 15_000, 100_000
# A record with far larger residuals than others counts less, as under a Student's t with these degrees of freedom.
DEGREES = 4.0


@dataclass(frozen=True)
class Gaussian:
    mean: np.ndarray  # [T * C]
    covariance: np.ndarray  # [T * C, T * C]

    @classmethod
    def coregionalised(cls, records: np.ndarray, rng: np.random.Generator) -> Gaussian:
        _, steps, width = records.shape
        mean = _mean_curve(records).ravel()
        kernels = _kernels(steps)
        blocks = np.tile(np.eye(width) / len(kernels), (len(kernels), 1, 1))

        def assembled() -> Gaussian:
            covariance = np.tensordot(kernels, blocks, (0, 0)).swapaxes(1, 2).reshape(len(mean), len(mean))
            return cls(mean, covariance + JITTER * np.eye(len(mean)))

        def by_kernel(matrix: np.ndarray) -> np.ndarray:
            return np.tensordot(kernels, matrix.reshape(steps, width, steps, width), ((1, 2), (0, 2)))

        for _ in range(MM_ITERATIONS):
            scores = assembled()._scores(_drawn(records, MM_OBSERVATIONS, rng))
            seen, expected = by_kernel(scores.whitened.T @ scores.whitened), by_kernel(scores.precision)
            blocks = np.stack([_mm_step(*parts) for parts in zip(blocks, seen, expected, strict=True)])
        return assembled()

    def freed(self, records: np.ndarray, rng: np.random.Generator) -> Gaussian:
        """After EM that starts from this Gaussian, and has it as an inverse Wishart prior."""
        sample = _drawn(records, EM_OBSERVATIONS, rng)
        own_share = len(sample) / (len(sample) + PRIOR_RECORDS * len(self.mean))
        fitted = self
        for _ in range(EM_ITERATIONS):
            scores = fitted._scores(sample)
            gradient = (scores.whitened.T @ scores.whitened - scores.precision) / len(sample)
            covariance = fitted.covariance + fitted.covariance @ gradient @ fitted.covariance
            mean = fitted.mean + fitted.covariance @ scores.whitened.mean(axis=0)
            fitted = Gaussian(mean, self.covariance + own_share * ((covariance + covariance.T) / 2 - self.covariance))
        return fitted

    def conditional_mean(self, records: np.ndarray) -> np.ndarray:
        residuals = records.reshape(len(records), -1) - self.mean
        whitened = np.zeros_like(residuals)
        for residual, result in zip(residuals, whitened, strict=True):
            if len(seen := np.flatnonzero(~np.isnan(residual))):
                result[seen] = lapack.dpotrs(self._factor(seen), residual[seen], lower=True)[0]
        return (self.mean + whitened @ self.covariance).reshape(records.shape)

    def _factor(self, seen: np.ndarray) -> np.ndarray:
        own = self.covariance.take(seen[:, None] * len(self.mean) + seen)
        return lapack.dpotrf(own.T, lower=True, overwrite_a=True)[0]

    def _scores(self, records: np.ndarray) -> _Scores:
        residuals = records.reshape(len(records), -1) - self.mean
        size = len(self.mean)
        whitened, triangle = np.zeros_like(residuals), np.zeros(size * size)
        for residual, result in zip(residuals, whitened, strict=True):
            seen = np.flatnonzero(~np.isnan(residual))
            factor = self._factor(seen)
            own = lapack.dpotrs(factor, residual[seen], lower=True)[0]
            result[seen] = own * np.sqrt((DEGREES + len(seen)) / (DEGREES + own @ residual[seen]))
            inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
            np.add.at(triangle, (seen[:, None] * size + seen).ravel(), inverse.T.ravel())
        half = triangle.reshape(size, size)
        return _Scores(whitened, half + half.T - np.diag(half.diagonal()))


class _Scores(NamedTuple):
    """With `K` the covariance of a record's observed entries, and 0 at the others."""

    whitened: np.ndarray  # [N, T * C], each record's K⁻¹ (y − mean)
    precision: np.ndarray  # [T * C, T * C], the sum of all K⁻¹


def _mean_curve(records: np.ndarray) -> np.ndarray:
    """`[T, C]`. A step with few observations is shrunk toward the steps around it."""
    counts, sums = (~np.isnan(records)).sum(axis=0), np.nansum(records, axis=0)
    steps = np.arange(records.shape[1])
    nearness = 1 / (1 + np.abs(steps[:, None] - steps)) ** 4
    around = nearness @ sums / np.maximum(nearness @ counts, 1e-12)
    return (sums + around) / (counts + 1)


def _kernels(steps: int) -> np.ndarray:
    """`[kernels, T, T]`: Matérn 3/2 at each range, a constant, and white noise."""
    lags = np.abs(np.arange(steps)[:, None] - np.arange(steps))
    scaled = np.sqrt(3) * lags / np.array(RANGES)[:, None, None]
    return np.concatenate([(1 + scaled) * np.exp(-scaled), [np.ones_like(lags), lags == 0]])


def _drawn(records: np.ndarray, observations: int, rng: np.random.Generator) -> np.ndarray:
    counts = (~np.isnan(records)).sum(axis=(1, 2))
    order = rng.permutation(np.flatnonzero(counts))
    return records[order[: np.searchsorted(counts[order].cumsum(), observations) + 1]]


def _mm_step(block: np.ndarray, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The `B` with `B expected B = block seen block`. One made-up record keeps it where the data say nothing."""
    prior = np.diag(1 / block.diagonal())
    root = np.linalg.cholesky(expected + prior)
    values, vectors = np.linalg.eigh(root.T @ block @ (seen + prior) @ block @ root)
    half = np.linalg.solve(root.T, vectors * np.maximum(values, 1e-12) ** 0.25)
    return half @ half.T
