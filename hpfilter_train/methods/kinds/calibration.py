"""Learns on hidden cells what a method's fit of an amount, or of a total's rate, says of its mean and of wet steps."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from hpfilter_train.data.own_gaps import like_own_gaps
from hpfilter_train.data.quantities import Expectation, Kind, Quantities
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, hold_out
from hpfilter_train.methods.kinds.amounts import Predictors
from hpfilter_train.methods.kinds.estimates import encode_series
from hpfilter_train.methods.method import Method

# Each fold runs the method once more. They go on until this many wet cells of each channel have been hidden.
ENOUGH_WET, MOST_FOLDS = 400, 4
FEWEST_WET, MOST_CELLS = 10, 50_000
# The ridge penalty that draws the logistic regression toward the default coefficients.
RIDGE = 1.0
# A share of the sum.
NEGLIGIBLE = 0.005
# With too few wet cells to test it, a fit of rare showers is not believed: it may draw one out over a whole gap.
RARELY_WET = 0.25
FROM_NEIGHBOURS = Expectation(mean=(0.0, 0.0, 0.0, 0.0, 1.0), wet=(0.0, 0.0, 0.0, 0.0, 0.0, 1.0))
# Hold-outs of the same series, each with the method's fit.
Folds = Sequence[tuple[Holdout, np.ndarray]]


def channels_to_calibrate(quantities: Quantities, series: Series) -> list[int]:
    """Amounts with a gap, and totals with one before the first or after the last reading."""
    missing = ~series.observed & series.real_steps()[..., None]
    at_an_end = missing[:, 0] | missing[np.arange(len(series)), series.length_of_each() - 1]
    needs = {Kind.AMOUNT: missing.any(axis=(0, 1)), Kind.TOTAL: at_an_end.any(axis=0)}
    return [index for index, one in enumerate(quantities) if one.kind in needs and needs[one.kind][index]]


def calibrated(quantities: Quantities, method: Method, series: Series) -> Quantities:
    """With the expectations of `method`, which is fitted. `series` are the data before encoding."""
    channels = channels_to_calibrate(quantities, series)
    if not channels:
        return quantities
    encoded = encode_series(series, quantities)
    folds = []
    hidden_wet = np.zeros(len(channels))
    for number in range(MOST_FOLDS):
        if hidden_wet.min() >= ENOUGH_WET:
            break
        hidden = like_own_gaps(encoded.observed, np.random.default_rng([number, 1]))
        holdout = hold_out(encoded, encoded.jointly(hidden))
        with warnings.catch_warnings():
            # They would be about gaps that the data do not have.
            warnings.simplefilter("ignore")
            folds.append((holdout, method.predict(holdout.series).mean))
        hidden_wet += (holdout.target[..., channels] > 0).sum(axis=(0, 1))
    is_rare = (encoded.values > 0).sum(axis=(0, 1)) < RARELY_WET * encoded.observed.sum(axis=(0, 1))
    untested = [index for index in channels if is_rare[index] and quantities.each[index].expectation == Expectation()]
    return quantities.expecting(dict.fromkeys(untested, FROM_NEIGHBOURS) | _expectations(folds, channels))


def stored_expectations(validation: Holdout, network: Method) -> dict[str, object]:
    """The part of a checkpoint's calibration that `Quantities.with_stored` reads. The series are encoded already."""
    kinds = [quantity.kind for quantity in validation.series.encodes or ()]
    channels = [index for index, kind in enumerate(kinds) if kind in (Kind.AMOUNT, Kind.TOTAL)]
    if not channels:
        return {}
    found = _expectations([(validation, network.predict(validation.series).mean)], channels)
    return {"expectations": {index: [list(one.mean), list(one.wet), one.zero_is_dry] for index, one in found.items()}}


def _expectations(folds: Folds, channels: list[int]) -> dict[int, Expectation]:
    found = {channel: _fit_expectation(folds, channel) for channel in channels}
    return {channel: expectation for channel, expectation in found.items() if expectation is not None}


def _fit_expectation(folds: Folds, channel: int) -> Expectation | None:
    parts = [_hidden_cells(holdout, fit, channel) for holdout, fit in folds]
    columns = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    truth, of_mean, of_wet = (cells[:: len(cells) // MOST_CELLS + 1] for cells in columns)
    ever_wet = np.any([holdout.target[..., channel] > 0 for holdout, _ in folds], axis=0)
    if min(ever_wet.sum(), (truth > 0).sum()) < FEWEST_WET:
        return None
    first = folds[0][0]
    whole = np.fmax(first.series.values[..., channel], first.target[..., channel])
    weights = _weights_like(whole[~np.isnan(whole)].clip(0), truth)
    is_zero = of_mean[:, 0] == 0
    zero_is_dry = bool(is_zero.any() and truth[is_zero].sum() < NEGLIGIBLE * truth.sum())
    weights[is_zero & zero_is_dry] = 0
    mean, wet = _poisson_regression(of_mean, truth, weights), _logistic_regression(of_wet, truth > 0, weights)
    return Expectation(mean, wet, zero_is_dry)


def _hidden_cells(holdout: Holdout, fit: np.ndarray, channel: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    own_fit, values = (torch.tensor(cells[..., channel].astype(float)) for cells in (fit, holdout.series.values))
    predictors = Predictors.of(own_fit, values)
    cells = holdout.hidden[..., channel] & np.isfinite(fit[..., channel])
    return holdout.target[cells, channel].clip(0), predictors.of_mean.numpy()[cells], predictors.of_wet.numpy()[cells]


def _weights_like(observed: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Post-stratification: weighted, the hidden cells have the observations' dry share, and their light and heavy sums.

    Otherwise one storm more or less among them would move every fill.
    """
    wet = np.sort(observed[observed > 0])
    # The heavy values hold half of the sum, unless that leaves too few hidden ones.
    heavy = min(wet[np.searchsorted(wet.cumsum(), wet.sum() / 2)], np.sort(hidden)[-FEWEST_WET])
    weights = np.full(len(hidden), np.mean(observed == 0) / max(np.mean(hidden == 0), 1e-9))
    for low, high in ((0, np.nextafter(heavy, 0)), (np.nextafter(heavy, 0), np.inf)):
        among_hidden = (hidden > low) & (hidden <= high)
        if among_hidden.any():
            wanted = wet[(wet > low) & (wet <= high)].sum() / len(observed)
            weights[among_hidden] = wanted / (hidden[among_hidden].sum() / len(hidden))
    return weights


def _poisson_regression(predictors: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    """With the identity link. No coefficient is negative, and the fitted sum is the true one."""
    shares = weights * truth / (weights @ truth)
    totals = weights @ predictors / (weights @ truth)
    wet, shares = predictors[shares > 0] / (shares @ truth), shares[shares > 0]

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        mean = wet @ coefficients + 1e-6
        return totals @ coefficients - shares @ np.log(mean), totals - (shares / mean) @ wet

    start = np.array(Expectation().mean) + 0.1
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start), tol=1e-12)
    return tuple((found.x / max(totals @ found.x, 1e-9)).tolist())


def _logistic_regression(predictors: np.ndarray, is_wet: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    prior = np.array(Expectation().wet)

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, moved = predictors @ coefficients, coefficients - prior
        loss = weights @ (np.logaddexp(0, log_odds) - is_wet * log_odds) + RIDGE * moved @ moved / 2
        return loss, (weights * (expit(log_odds) - is_wet)) @ predictors + RIDGE * moved

    return tuple(minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B").x.tolist())
