"""Members that see one column alone, and the smoothing that the other members build on.

Arrays are `[N, T, C]` with NaN in gaps, and `times` is `[1 or N, T]`. A column without observations gives 0.
"""

from collections.abc import Iterator

import numpy as np
import torch

from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.solver import whittaker_smooth

# A name such as "time/spline", which begins with the kind of its source, and a fill of all cells.
Member = tuple[str, np.ndarray]
LINEAR = "time/linear"
# So loose that the curve goes through the observations in straight lines.
NO_SMOOTHING = 1e-7
# Residuals beyond this many times their mean size lose weight.
OUTLIER = 1.3
# The weight of a filled cell, beside an observed one's.
FILLED_WEIGHT = 0.3
# Alphas of order 1, which average over about their root in steps; and the two of a spline through the observations.
LIGHT_ALPHA, STIFF_ALPHA, SLOW_ALPHA = 0.7, 15.0, 1000.0
SPLINE_ALPHAS = (1e-4, 2e-3)
# The factor by which a cycle is off changes from step to step, and returns to 1 within some ten.
FACTOR_ALPHA, FACTOR_PULL = 2.0, 0.02


def smooth(
    values: np.ndarray,
    times: np.ndarray,
    alpha1: float,
    alpha2: float | np.ndarray = 0.0,
    weights: np.ndarray | None = None,
    pull: float = 0.0,
) -> np.ndarray:
    """The Whittaker fit with `alpha1` at order 1 and `alpha2` at order 2, and a `pull` toward 0."""
    y = torch.from_numpy(values)
    w = None if weights is None else torch.from_numpy(weights)
    if pull:
        # The pull is one more observation, of 0, at every step.
        of_values = (~y.isnan()).to(y.dtype) if w is None else w * ~y.isnan()
        w = of_values + pull
        y = y.nan_to_num() * (of_values / w)
    at = torch.from_numpy(times)
    orders = (1, 2) if np.any(alpha2) and values.shape[1] > 2 else (1,)
    alphas = [
        torch.as_tensor(alpha, dtype=at.dtype) * row_spans(at, order)
        for alpha, order in zip((alpha1, alpha2), orders, strict=False)
    ]
    return whittaker_smooth(y, alphas, weights=w, times=at, order=orders, check=False).nan_to_num_().numpy()


def linear(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    return smooth(values, times, NO_SMOOTHING)


def completed(values: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """The observations, with `fit` in their gaps."""
    given = torch.from_numpy(values)
    return torch.where(given.isnan(), torch.from_numpy(fit), given).numpy()


def against_outliers(residuals: np.ndarray, tolerance: float = OUTLIER) -> np.ndarray:
    """Weights that are 1 for a small residual, and fall with the square of a large one."""
    size = torch.from_numpy(residuals).abs()
    count = size.shape[1] - size.isnan().sum(1, keepdim=True, dtype=torch.int32)
    size.nan_to_num_()
    usual = tolerance * size.sum(1, keepdim=True) / count.clamp_min(1) + 1e-6
    return size.div_(usual).square_().add_(1).reciprocal_().numpy()


def robust(
    values: np.ndarray,
    times: np.ndarray,
    alpha1: float,
    alpha2: float = 0.0,
    weights: np.ndarray | None = None,
    tolerance: float = OUTLIER,
) -> np.ndarray:
    """`smooth`, reweighted twice against outliers."""
    fit = smooth(values, times, alpha1, alpha2, weights)
    for _ in range(2):
        robust_weights = against_outliers(values - fit, tolerance)
        fit = smooth(values, times, alpha1, alpha2, robust_weights if weights is None else robust_weights * weights)
    return fit


def in_time(values: np.ndarray, times: np.ndarray) -> Iterator[Member]:
    yield "time/spline", smooth(values, times, *SPLINE_ALPHAS)
    yield "time/light", robust(values, times, LIGHT_ALPHA)
    yield "time/stiff", robust(values, times, STIFF_ALPHA)
    yield "time/slow", smooth(values, times, SLOW_ALPHA)


def scaled_to_fit(values: np.ndarray, times: np.ndarray, mean: np.ndarray, zero: np.ndarray) -> np.ndarray:
    """`mean`, times the factor that it is off by nearby. A cloudy day dims the noon and leaves the night at 0."""
    size = np.maximum(mean - zero, 0)
    typical = size.mean(axis=1, keepdims=True) + 1e-6
    size_or_little = size + 0.1 * typical
    excess = smooth(
        (values - mean) / size_or_little, times, FACTOR_ALPHA, weights=size_or_little / typical, pull=FACTOR_PULL
    )
    return mean + size * excess
