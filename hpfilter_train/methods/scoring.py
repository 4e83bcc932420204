"""How well a method does on hidden cells, and the search for the alphas that do best there."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.whittaker import TensionSpline, Whittaker

# The standard deviations on either side of the fit that make a 95% band.
Z95 = 1.96
WHITTAKER_TUNING_CELLS = 2_000_000


def predict_hidden(method: Method, holdout: Holdout, default: np.ndarray | float = 0.0) -> Estimate:
    """What `fill` would give for the hold-out's series. A channel that is left without observations gets `default`."""
    estimate = method.fit(holdout.series).predict(holdout.series)
    return replace(estimate, mean=np.where(np.isnan(estimate.mean), default, estimate.mean))


def absolute_errors(fit: np.ndarray, holdout: Holdout, unit: np.ndarray | float = 1.0) -> np.ndarray:
    """Of each hidden cell, in multiples of its channel's `unit`."""
    return (np.abs(fit - holdout.target) / unit)[holdout.hidden]


def coverage(holdout: Holdout, fit: np.ndarray, std: np.ndarray) -> float:
    """The share of the hidden cells within the 95% band."""
    return float((np.abs(fit - holdout.target) <= Z95 * std)[holdout.hidden].mean())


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
        return absolute_errors(predict_hidden(Whittaker(alphas[0]), holdout, default).mean, holdout, unit).mean()

    quarters = [step / 4 for step in range(-3, 4)]
    return Whittaker(_best_alphas(error, [range(-4, 9)], [quarters])[0])


def tune_tension_spline(holdout: Holdout, unit: np.ndarray) -> TensionSpline:
    def error(alphas: tuple[float, ...]) -> float:
        return absolute_errors(predict_hidden(TensionSpline(alphas), holdout).mean, holdout, unit).mean()

    coarse = [(-5.0, -2.0, -0.5, 1.0), (-5.0, -1.0, 1.0, 3.0, 5.0)]
    return TensionSpline(_best_alphas(error, coarse, [(0, -width, width) for width in (1.0, 0.5, 0.25)]))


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
