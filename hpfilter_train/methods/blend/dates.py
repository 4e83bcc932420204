"""Predicts a partly clear date of a pixel from its other dates, by a regression that is fitted on the clear pixels.

Arrays are `[T, C, N]`, so that each date is one piece of memory.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from hpfilter_train.solver import solveh_banded

# A date is learned if it has this many clear pixels.
FEWEST_CLEAR = 12
# Each factor needs this many pixels, and this many cells in a pixel.
MOST_FACTORS, PIXELS_PER_FACTOR, VALUES_PER_FACTOR = 20, 12, 3
EM_ITERATIONS, MOST_FACTOR_PIXELS, MOST_REGRESSION_PIXELS = 6, 1500, 4000
# A pixel's factors for a date are computed without every FOLDS-th date, that one among them.
FOLDS = 4
NEAR_DATES = 4  # on either side
# The ridges to choose from, as multiples of the features' usual variance.
RIDGES = 10.0 ** np.arange(-3, 3.1, 0.5)
# Neighbouring pixels are alike, so this many count as one. Targets beyond OUTLIER times their mean size lose weight.
PIXELS_AS_ONE, OUTLIER = 2.5, 1.5
LEAST_NOISE = 1e-5
# So few that their matrices stay in the cache.
PIXELS_AT_ONCE = 512


def by_date(cells: np.ndarray) -> np.ndarray:
    """From `[N, T, C]` to `[T, C, N]`."""
    return np.ascontiguousarray(cells.transpose(1, 2, 0))


def by_pixel(cells: np.ndarray) -> np.ndarray:
    return cells.transpose(2, 0, 1)


@dataclass(frozen=True)
class Factors:
    """Factor analysis: a few patterns in time, of which each pixel is a mixture, plus noise that differs by date."""

    mean: np.ndarray  # [T, C]
    loadings: np.ndarray  # [T, C, K]
    noise: np.ndarray  # [T, C], a variance

    @classmethod
    def fit(cls, values: np.ndarray) -> Factors:
        """By expectation maximisation, which takes each pixel's gaps into account exactly."""
        steps, channels, pixels = values.shape
        size = max(1, min(MOST_FACTORS, pixels // PIXELS_PER_FACTOR, steps * channels // VALUES_PER_FACTOR))
        table = values.reshape(-1, pixels)
        observed = (~np.isnan(table)).astype(np.float32)
        counts = np.maximum(observed.sum(axis=1), 1)
        mean = np.nansum(table, axis=1) / counts
        centred = np.nan_to_num(table - mean[:, None])
        variance = (centred**2).sum(axis=1) / counts + LEAST_NOISE
        directions = _leading_directions(centred / np.sqrt(variance)[:, None], size)
        loadings, noise = directions * np.sqrt(variance)[:, None], variance / 4
        offset = np.zeros_like(mean)
        for _ in range(EM_ITERATIONS):
            information, potential = _information_form(loadings, noise, centred - offset[:, None] * observed, observed)
            covariance = torch.linalg.inv(torch.from_numpy(information + np.eye(size, dtype=np.float32))).numpy()
            scores = np.pad((covariance @ potential[..., None])[..., 0], ((0, 0), (0, 1)), constant_values=1)
            moments = scores[:, :, None] * scores[:, None]
            moments[:, :size, :size] += covariance
            grams = (observed @ moments.reshape(pixels, -1)).reshape(-1, size + 1, size + 1).astype(float)
            crossed = centred @ scores
            # A date with few clear pixels cannot support many loadings.
            ridge = (size * noise / variance + 0.01)[:, None, None] * np.eye(size + 1)
            solved = np.linalg.solve(grams + ridge, crossed[..., None])[..., 0].astype(np.float32)
            loadings, offset = solved[:, :size], solved[:, size]
            left = np.maximum(variance * counts - (solved * crossed).sum(axis=1), 0)
            noise = ((left + 2 * variance) / (counts + 2) + 0.01 * np.median(noise)).astype(np.float32)
        shape = (steps, channels)
        return cls((mean + offset).reshape(shape), loadings.reshape(*shape, size), noise.reshape(shape))

    def scores_by_fold(self, values: np.ndarray) -> list[np.ndarray]:
        """For each fold, the pixels' factors `[K, N]` as the dates of the other folds show them."""
        size = self.loadings.shape[2]
        whitened = self.loadings / self.noise[..., None].astype(float)
        # Each cell's precision matrix, by its diagonals as the banded solver takes them.
        shifted = sliding_window_view(np.pad(self.loadings, ((0, 0), (0, 0), (0, size - 1))), size, axis=2)
        exact = whitened, whitened[..., None] * shifted
        rounded = [array.astype(np.float32) for array in exact]
        scores = np.empty((FOLDS, size, values.shape[2]), np.float32)
        for start in range(0, values.shape[2], PIXELS_AT_ONCE):
            pixels = slice(start, start + PIXELS_AT_ONCE)
            centred = values[..., pixels] - self.mean[..., None]
            scores[..., pixels] = _scores_by_fold(centred, *rounded)
            if np.isnan(scores[..., pixels]).any():
                # With next to no noise, rounding leaves a matrix indefinite.
                scores[..., pixels] = _scores_by_fold(centred, *exact)
        return list(scores)


def _scores_by_fold(centred: np.ndarray, whitened: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """`[FOLDS, K, N]`, from `centred [T, C, N]`, the loadings over the noise, and the `precisions [T, C, K, K]`."""
    size, pixels, dtype = whitened.shape[2], centred.shape[2], whitened.dtype
    bands, potentials = np.empty((FOLDS, pixels, size * size), dtype), np.empty((FOLDS, pixels, size), dtype)
    for fold in range(FOLDS):
        own = centred[fold::FOLDS].reshape(-1, pixels)
        np.matmul((~np.isnan(own)).astype(dtype).T, precisions[fold::FOLDS].reshape(len(own), -1), out=bands[fold])
        np.matmul(_or_zero(own).T, whitened[fold::FOLDS].reshape(len(own), -1), out=potentials[fold])
    for of_folds in (bands, potentials):
        np.subtract(of_folds.sum(axis=0), of_folds, out=of_folds)
    # The prior, on the main diagonal.
    bands[..., ::size] += 1
    diagonals = torch.from_numpy(bands).unflatten(2, (size, size)).mT
    return solveh_banded(diagonals, torch.from_numpy(potentials), lower=True, check=False).numpy().swapaxes(1, 2)


def _or_zero(values: np.ndarray) -> np.ndarray:
    return torch.from_numpy(values).nan_to_num().numpy()


def _leading_directions(table: np.ndarray, size: int) -> np.ndarray:
    """Loadings `[rows, size]` of a randomised singular value decomposition."""
    basis = table @ np.random.default_rng(0).standard_normal((table.shape[1], size), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(table @ (table.T @ basis))[0]
    left, singular, _ = np.linalg.svd(basis.T @ table, full_matrices=False)
    return basis @ left * singular / np.float32(np.sqrt(table.shape[1]))


def _information_form(
    loadings: np.ndarray, noise: np.ndarray, centred: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood of each pixel's factors in information form: a precision `[N, K, K]`, and that times the mean."""
    size = loadings.shape[1]
    whitened = loadings / noise[:, None]
    outer = (whitened[:, :, None] * loadings[:, None]).reshape(-1, size * size)
    return (observed.T @ outer).reshape(-1, size, size), centred.T @ whitened


@dataclass(frozen=True)
class DateRegressions:
    """For each learned date: its values from the pixel's factors, and from its residuals on the dates around."""

    dates: np.ndarray  # the learned ones
    factors: Factors
    coefficients: list[np.ndarray]  # for each of them, [C, features]

    @classmethod
    def fit(cls, values: np.ndarray) -> DateRegressions | None:
        values = values[..., _spread_over(values, MOST_REGRESSION_PIXELS)]
        dates = np.flatnonzero((~np.isnan(values)).sum(axis=2).max(axis=1) >= FEWEST_CLEAR)
        if len(dates) < FOLDS:
            return None
        values = values[dates]
        factors = Factors.fit(values[..., _spread_over(values, MOST_FACTOR_PIXELS)])
        scores = factors.scores_by_fold(values)
        coefficients = []
        for date in range(len(dates)):
            clear = ~np.isnan(values[date]).all(axis=0)
            expected, features = _features(factors, scores, values, date)
            coefficients.append(_ridge(features[:, clear], _or_zero(values[date] - expected)[:, clear]))
        return cls(dates, factors, coefficients)

    def predict(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At the learned dates, and without each date's own values: by the factors alone, and by the regression."""
        values = values[self.dates]
        scores = self.factors.scores_by_fold(values)
        by_factors, by_regression = values.copy(), values.copy()
        # A date that is all clear has nothing to fill.
        for date in np.flatnonzero(np.isnan(values).any(axis=(1, 2))).tolist():
            by_factors[date], features = _features(self.factors, scores, values, date)
            by_regression[date] = by_factors[date] + self.coefficients[date] @ features
        return by_factors, by_regression


def _spread_over(values: np.ndarray, most: int) -> np.ndarray:
    """A fixed choice of the pixels that have observations."""
    seen = np.flatnonzero((~np.isnan(values)).any(axis=(0, 1)))
    return np.sort(np.random.default_rng(0).permutation(seen)[:most])


def _features(
    factors: Factors, scores: list[np.ndarray], values: np.ndarray, date: int
) -> tuple[np.ndarray, np.ndarray]:
    """What the factors expect at a date `[C, N]`, and the features `[F, N]` that may improve on it."""
    own = scores[date % FOLDS]
    window = slice(max(date - NEAR_DATES, 0), date + NEAR_DATES + 1)
    here = date - window.start
    loadings = factors.loadings[window]
    expected = (loadings.reshape(-1, len(own)) @ own).reshape(*loadings.shape[:2], -1) + factors.mean[window, :, None]
    residuals = torch.from_numpy(values[window] - expected)
    features = [np.ones_like(own[:1]), own * np.sqrt(factors.noise[date].mean())]
    # From the far end inward, so that a cloudy date passes on what lies behind it.
    for side in (range(here), range(len(residuals) - 1, here, -1)):
        latest = torch.zeros_like(residuals[0])
        for index in side:
            latest = torch.where(residuals[index].isnan(), latest, residuals[index])
            features.append(latest.numpy())
    return expected[here], np.concatenate(features)


def _ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Coefficients `[C, F]`, with the ridge by generalised cross-validation, and with less weight on outliers."""
    features = features.astype(float)
    count = features.shape[1]
    size = np.abs(targets).mean(axis=0)
    usual = OUTLIER * size.mean() + 1e-9
    root = np.sqrt(usual / np.maximum(size, usual))
    features, targets = features * root, targets * root
    variances, directions = np.linalg.eigh(features @ features.T)
    variances = np.maximum(variances, 1e-12)
    projected = targets @ features.T @ directions
    ridges = RIDGES[:, None] * variances[:-1].mean()
    kept = variances / (variances + ridges)
    left = (targets**2).sum() - ((2 - kept) * kept / variances) @ (projected**2).sum(axis=0)
    freedom = np.maximum(1 - PIXELS_AS_ONE * kept.sum(axis=1) / count, 1e-6)
    ridge = ridges[np.argmin(left / freedom**2)]
    return (projected / (variances + ridge) @ directions.T).astype(np.float32)
