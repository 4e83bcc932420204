"""How well a method does on hidden cells, and the search for the alphas that do best there."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from statistics import NormalDist

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods.hidden_errors import absolute_errors
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.whittaker import TensionSpline, Whittaker

# The standard deviations on either side of the fit that make a 95% prediction interval.
Z95 = 1.96
WHITTAKER_TUNING_CELLS = 2_000_000
# The powers of ten that are tried first for each alpha, and the rounds of moves away from the best of them.
_WHITTAKER_EXPONENTS = [range(-4, 9)]
_WHITTAKER_MOVES = [(-0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75)]
_SPLINE_EXPONENTS = [(-5.0, -2.0, -0.5, 1.0), (-5.0, -1.0, 1.0, 3.0, 5.0)]
_SPLINE_MOVES = [(0, -1.0, 1.0), (0, -0.5, 0.5), (0, -0.25, 0.25)]


def normal_quantile(level: float) -> float:
    """The standard deviations on either side of the fit that hold the share `level` of normal errors."""
    return NormalDist().inv_cdf((1 + level) / 2)


def predict_hidden(method: Method, holdout: Holdout, default: np.ndarray | float = 0.0) -> Estimate:
    """What `fill` would give for the hold-out's series. A channel that is left without observations gets `default`."""
    return with_default(method.fit(holdout.series).predict(holdout.series), default)


def with_default(estimate: Estimate, default: np.ndarray | float) -> Estimate:
    """`default` where there is no fit, so that every hidden cell has an error."""
    return replace(estimate, mean=np.where(np.isnan(estimate.mean), default, estimate.mean))


def interval_coverage(holdout: Holdout, estimate: Estimate) -> float:
    """The share of the hidden cells between the estimate's own `lower` and `upper`."""
    assert estimate.lower is not None
    assert estimate.upper is not None
    inside = (estimate.lower <= holdout.target) & (holdout.target <= estimate.upper)
    return float(inside[holdout.hidden].mean())


def predict_folds(method: Method, copies: Series, size: int) -> np.ndarray:
    """The fit of `copies`, in which every `size` series are the same ones with other cells hidden."""
    if method.context == Context.SERIES:
        return method.fit(copies).predict(copies).mean
    # A method that looks across series would read the answer from a copy.
    folds = [copies.take(slice(start, start + size)) for start in range(0, len(copies), size)]
    return np.concatenate([method.fit(fold).predict(fold).mean for fold in folds])


def tune_whittaker(holdout: Holdout, unit: np.ndarray | float = 1.0, default: np.ndarray | float = 0.0) -> Whittaker:
    """The smoother of order 2 whose one alpha, to a quarter of a decade, does best on the hidden cells."""
    holdout = holdout.thinned(WHITTAKER_TUNING_CELLS)

    def error(alphas: tuple[float, ...]) -> float:
        fit = predict_hidden(Whittaker(alphas[0]), holdout, default).mean
        return absolute_errors(fit, holdout.target, unit).mean()

    (alpha,) = _best_alphas(error, _WHITTAKER_EXPONENTS, _WHITTAKER_MOVES)
    return Whittaker(alpha)


def tune_tension_spline(holdout: Holdout, unit: np.ndarray) -> TensionSpline:
    def error(alphas: tuple[float, ...]) -> float:
        return absolute_errors(predict_hidden(TensionSpline(alphas), holdout).mean, holdout.target, unit).mean()

    return TensionSpline(_best_alphas(error, _SPLINE_EXPONENTS, _SPLINE_MOVES))


def _best_alphas(
    error: Callable[[tuple[float, ...]], float], coarse: Sequence[Sequence[float]], moves: Sequence[Sequence[float]]
) -> tuple[float, ...]:
    """Try the `coarse` exponents of each alpha, then each round of `moves` away from the best so far."""

    def as_alphas(exponents: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(10.0**exponent for exponent in exponents)

    def best_of(choices: Sequence[Sequence[float]]) -> tuple[float, ...]:
        return min(product(*choices), key=lambda exponents: error(as_alphas(exponents)))

    best = best_of(coarse)
    for offsets in moves:
        best = best_of([[exponent + offset for offset in offsets] for exponent in best])
    return as_alphas(best)
