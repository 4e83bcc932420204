"""Deviations and prediction intervals for any method: calibrated on hidden cells, unless it has its own."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.masking import OwnGapMasking
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, hold_out
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.methods.bounds import never_negative
from hpfilter_train.methods.error_model import DEFAULT_LEVEL, Margins
from hpfilter_train.methods.fit_errors import FitErrors
from hpfilter_train.methods.method import Method, OwnIntervals, Wrapper
from hpfilter_train.methods.scaling import Scaling
from hpfilter_train.methods.scoring import predict_folds

HIDDEN_SHARE, FITTING_CELLS = 0.1, 300_000
# A short file is masked again and again until this many cells have been hidden.
ENOUGH_HIDDEN, MOST_FOLDS = 2000, 200


class TooFewObservationsError(InputError):
    """No series has an observation to hide between two others."""


def with_intervals(method: Method, level: float | None) -> Method:
    """The method with `std` in its estimates, and with a prediction interval at `level`, if that is given."""
    if isinstance(method, OwnIntervals):
        return method.with_intervals(level)
    return MeasuredIntervals(method, level)


def with_margins(estimate: Estimate, margins: Margins, series: Series, level: float | None) -> Estimate:
    """With the deviation, and with the interval if there is a `level`. That stays above 0 in a series that does."""
    estimate = replace(estimate, std=margins.std)
    if level is None:
        return estimate
    floor = np.where(never_negative(series), np.minimum(estimate.mean, 0), -np.inf)
    lower = np.maximum(estimate.mean - margins.below, floor)
    return replace(estimate, lower=lower, upper=estimate.mean + margins.above)


@dataclass(frozen=True)
class MeasuredIntervals(Wrapper):
    level: float | None
    errors: FitErrors | None = None

    def fit(self, series: Series) -> MeasuredIntervals:
        sample = series
        if self.context == Context.SERIES:
            sample = Holdout(series, series.values).thinned(FITTING_CELLS).series
        holdout = hide_in_copies(sample, ENOUGH_HIDDEN, MOST_FOLDS)
        if not holdout.hidden.any():
            raise TooFewObservationsError(
                "Prediction intervals, samples and periods need a series with at least 3 observations. Leave out "
                f"{', '.join(map(spelled, ('std', 'interval', 'samples', 'sum')))} and {spelled('mean')}."
            )
        fit = predict_folds(self.method, holdout.series, len(sample))
        # One error model fits all series once each is on its own scale.
        folds = len(holdout.series) // len(sample)
        scaling = Scaling.of(np.tile(sample.values, (folds, 1, 1)), axis=1)
        standard = Holdout(_standardised(holdout.series, scaling), _scaled(holdout.target, scaling))
        errors = FitErrors.fit(_without_constants(standard, scaling), _scaled(fit, scaling), folds)
        return MeasuredIntervals(self.method.fit(series), self.level, errors)

    def predict(self, series: Series) -> Estimate:
        assert self.errors is not None, "fit comes first"
        estimate = self.method.predict(series)
        scaling = Scaling.of(series.values, axis=1)
        fit = _scaled(estimate.mean, scaling)
        margins = self.errors.margins(_standardised(series, scaling), fit, self.level or DEFAULT_LEVEL)
        return with_margins(estimate, margins.times(scaling.spread), series, self.level)


def hide_in_copies(series: Series, enough: int, most: int) -> Holdout:
    """Copies of the series, each with other cells hidden, until `enough` are or there are `most` copies."""
    observed, rng = series.observed, np.random.default_rng(0)
    per_copy = HIDDEN_SHARE * max(1, int(observed.sum()))
    count = min(most, math.ceil(round(enough / per_copy, 9)))
    masking = OwnGapMasking(HIDDEN_SHARE)
    hidden = series.jointly(np.concatenate([masking(observed, rng) for _ in range(count)]))
    copies = series.take(np.tile(np.arange(len(series)), count))
    return hold_out(copies, hidden & ((copies.observed & ~hidden).sum(axis=1, keepdims=True) >= 2))


def _without_constants(holdout: Holdout, scaling: Scaling) -> Holdout:
    """A constant series is filled exactly, which says nothing about the errors of those that vary."""
    varies = scaling.spread > 0
    if not (holdout.hidden & varies).any():
        return holdout
    series = replace(holdout.series, values=np.where(varies, holdout.series.values, np.nan))
    return Holdout(series, np.where(varies, holdout.target, np.nan))


def _scaled(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Unlike `scaling.apply`, in float64: a good fit's errors may be below the rounding of float32."""
    return (values - scaling.centre) / np.where(scaling.spread > 0, scaling.spread, 1)


def _standardised(series: Series, scaling: Scaling) -> Series:
    return replace(series, values=_scaled(series.values, scaling))
