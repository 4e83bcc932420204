"""Error bars for any method: measured on cells that are hidden from it, unless it brings its own."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.masking import MixedMasking
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, hold_out
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.methods.bounds import never_negative
from hpfilter_train.methods.error_model import FITTING_CELLS, ErrorModel
from hpfilter_train.methods.method import Method, OwnErrorBars, Wrapper
from hpfilter_train.methods.scaling import Scaling
from hpfilter_train.methods.scoring import normal_quantile, predict_folds

HIDDEN_SHARE = 0.1
# A short file is masked again and again until this many cells have been hidden.
ENOUGH_HIDDEN, MOST_ROUNDS = 2000, 200


def with_error_bars(method: Method, level: float | None) -> Method:
    """The method with `std` in its estimates, and with the band that holds the share `level`, if that is given."""
    if isinstance(method, OwnErrorBars):
        return method.with_error_bars(level)
    return with_gaussian_band(MeasuredStd(method), level)


def with_gaussian_band(method: Method, level: float | None) -> Method:
    return method if level is None else GaussianBand(method, level)


@dataclass(frozen=True)
class MeasuredStd(Wrapper):
    errors: ErrorModel | None = None

    def fit(self, series: Series) -> MeasuredStd:
        sample = series
        if self.context == Context.SERIES:
            sample = Holdout(series, series.values).thinned(FITTING_CELLS).series
        holdout, rounds = _hide_in_copies(sample)
        fit = predict_folds(self.method, holdout.series, len(sample))
        # One error model fits all series once each is on its own scale.
        scaling = Scaling.of(np.tile(sample.values, (rounds, 1, 1)), axis=1)
        standard = Holdout(_standardised(holdout.series, scaling), _scaled(holdout.target, scaling))
        errors = ErrorModel.fit(_without_constants(standard, scaling), _scaled(fit, scaling))
        return MeasuredStd(self.method.fit(series), errors)

    def predict(self, series: Series) -> Estimate:
        assert self.errors is not None, "fit comes first"
        estimate = self.method.predict(series)
        scaling = Scaling.of(series.values, axis=1)
        std = self.errors.std(_standardised(series, scaling)) * scaling.spread
        return replace(estimate, std=np.where(np.isnan(estimate.mean), np.nan, std))


@dataclass(frozen=True)
class GaussianBand(Wrapper):
    """A band from the method's `std`. It does not go below 0 in a series that never does."""

    level: float

    def fit(self, series: Series) -> GaussianBand:
        return GaussianBand(self.method.fit(series), self.level)

    def predict(self, series: Series) -> Estimate:
        estimate = self.method.predict(series)
        assert estimate.std is not None, "the wrapped method gives std"
        half_width = normal_quantile(self.level) * estimate.std
        floor = np.where(never_negative(series), np.minimum(estimate.mean, 0), -np.inf)
        lower = np.maximum(estimate.mean - half_width, floor)
        return replace(estimate, lower=lower, upper=estimate.mean + half_width)


def _hide_in_copies(series: Series) -> tuple[Holdout, int]:
    """Copies of the series, each with other cells hidden; and their number."""
    per_round = HIDDEN_SHARE * max(1, int(series.observed.sum()))
    rounds = min(MOST_ROUNDS, math.ceil(round(ENOUGH_HIDDEN / per_round, 9)))
    copies = series.take(np.tile(np.arange(len(series)), rounds))
    hidden = copies.jointly(MixedMasking(HIDDEN_SHARE)(copies.observed, np.random.default_rng(0)))
    enough_left = (copies.observed & ~hidden).sum(axis=1, keepdims=True) >= 2
    holdout = hold_out(copies, hidden & enough_left)
    if not holdout.hidden.any():
        raise InputError(
            f"Error bars need a series with at least 3 observations. Leave out {spelled('std')} and "
            f"{spelled('interval')}."
        )
    return holdout, rounds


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
