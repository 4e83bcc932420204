"""Series into encoded channels, and estimates back out of them with their deviations, intervals and samples."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.profile import DAY
from hpfilter_train.data.quantities import Expectation, Kind, Quantities
from hpfilter_train.data.series import Series, Step
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods.kinds import amounts, angles, codes, coding, totals

# The standard deviation of a direction about which nothing is known, in turns.
UNIFORM_STD = 1 / math.sqrt(12)


def days_per_step(step: Step) -> float:
    """Plain numbers stay in their own unit."""
    return step.size if step.unit == "units" else step / DAY


def as_tensors(series: Series) -> tuple[Tensor, Tensor]:
    """The values and times as `coding` takes them."""
    times = torch.from_numpy(series.times * days_per_step(series.step))
    return torch.from_numpy(series.values), times.expand(series.values.shape[:2])


def encode_series(series: Series, quantities: Quantities) -> Series:
    if quantities.are_ordinary:
        return series
    if not any(quantity.is_encoded for quantity in quantities):
        return replace(series, encodes=quantities)
    values = coding.encode(*as_tensors(series), quantities).numpy()
    return replace(series, values=values, channels=quantities.encoded_names, valid_range=None, encodes=quantities)


def encode_holdout(holdout: Holdout, quantities: Quantities) -> Holdout:
    """The visible cells are encoded on their own, so that no rate gives a hidden reading away."""
    whole = replace(holdout.series, values=np.where(holdout.hidden, holdout.target, holdout.series.values))
    hidden = holdout.hidden[..., quantities.origins]
    target = np.where(hidden, encode_series(whole, quantities).values, np.nan)
    return Holdout(encode_series(holdout.series, quantities), target)


def decode_estimate(encoded: Estimate, series: Series, quantities: Quantities) -> Estimate:
    """`series` are the data before encoding."""
    values, times = as_tensors(series)
    lengths = torch.from_numpy(series.length_of_each())

    def decoded(curve: np.ndarray) -> np.ndarray:
        return coding.decode(_tensor(curve), values, times, quantities, lengths).numpy()

    mean = decoded(encoded.mean)
    errors = _Errors(_tensor(encoded.mean), torch.from_numpy(mean), values, times, quantities)
    estimate = Estimate(mean, samples=tuple(map(decoded, encoded.samples)))
    if encoded.std is not None:
        estimate = replace(estimate, std=errors.std(_tensor(encoded.std)).numpy())
    if encoded.lower is not None and encoded.upper is not None:
        lower, upper = errors.interval(_tensor(encoded.lower), _tensor(encoded.upper))
        estimate = replace(estimate, lower=lower.numpy(), upper=upper.numpy())
    return estimate


def nearest_turn(estimate: Estimate, target: np.ndarray, quantities: Quantities) -> Estimate:
    """Each angle moved by whole turns to lie nearest to its target, so that plain differences score it."""
    if not quantities.angles:
        return estimate
    shift = np.zeros(target.shape)
    for index in quantities.angles:
        turn = quantities.each[index].turn
        shift[..., index] = turn * np.nan_to_num(np.round((target - estimate.mean)[..., index] / turn))
    return estimate.map_curves(lambda curve: curve + shift, estimate.std)


def _tensor(array: np.ndarray) -> Tensor:
    # A method of the user's may return whole numbers, or a view that torch cannot take.
    dtype = array.dtype if array.dtype.kind == "f" else np.float64
    return torch.from_numpy(np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE"]))


@dataclass(frozen=True)
class _Errors:
    """Turns errors of the encoded channels into those of the data's."""

    fit: Tensor  # encoded
    mean: Tensor  # decoded
    values: Tensor  # as observed
    times: Tensor
    quantities: Quantities

    def std(self, encoded: Tensor) -> Tensor:
        std = encoded[..., : len(self.quantities)].clone()
        for index, quantity in enumerate(self.quantities):
            if quantity.kind is Kind.ANGLE:
                std[..., index] = self._spread(encoded, index).clamp_max(UNIFORM_STD * quantity.turn)
            elif quantity.kind is Kind.TOTAL:
                low, high = totals.limits_of_total(self.values[..., index].double())
                std[..., index] = torch.minimum(self._spread(encoded, index), (high - low) / 2)
            elif quantity.kind in (Kind.CODE, Kind.HELD):
                std[..., index] = torch.minimum(std[..., index], codes.widest_std(self.values[..., index]))
            elif quantity.kind is Kind.AMOUNT:
                std[..., index] = torch.hypot(std[..., index], self.mean[..., index] - self.fit[..., index])
            # Nothing that lies between two limits deviates by more than half their distance.
            std[..., index].clamp_max_((quantity.high - quantity.low) / 2)
        return std

    def interval(self, encoded_lower: Tensor, encoded_upper: Tensor) -> tuple[Tensor, Tensor]:
        lower = encoded_lower[..., : len(self.quantities)].clone()
        upper = encoded_upper[..., : len(self.quantities)].clone()
        half_width = (encoded_upper - encoded_lower) / 2
        for index, quantity in enumerate(self.quantities):
            if quantity.kind is Kind.PLAIN:
                continue
            if quantity.is_encoded:
                below, above = self._around_mean(half_width, index)
            else:
                below, above = self._possible(lower[..., index].double(), upper[..., index].double(), index)
            lower[..., index] = torch.minimum(below, self.mean[..., index])
            upper[..., index] = torch.maximum(above, self.mean[..., index])
        return coding.within_bounds(lower, self.quantities), coding.within_bounds(upper, self.quantities)

    def _spread(self, errors: Tensor, index: int) -> Tensor:
        quantity = self.quantities.each[index]
        if quantity.kind is Kind.TOTAL:
            values = self.values[..., index].double()
            # The errors are those of the fit. Beyond the readings the mean moves away from that, far so for rain.
            as_fitted = totals.as_total(self.fit[..., index].double(), values, self.times, Expectation())
            spread = totals.total_spread(errors[..., index].double(), values, self.times)
            return spread + (self.mean[..., index] - as_fitted).abs()
        pair = [index, self.quantities.sine_of(index)]
        cosine, sine = self.fit[..., pair].double().unbind(2)
        of_cosine, of_sine = errors[..., pair].double().unbind(2)
        return angles.angular_spread(cosine, sine, of_cosine, of_sine, quantity)

    def _around_mean(self, encoded_half_width: Tensor, index: int) -> tuple[Tensor, Tensor]:
        quantity = self.quantities.each[index]
        mean = self.mean[..., index]
        half_width = self._spread(encoded_half_width, index)
        if quantity.kind is Kind.ANGLE:
            # The interval is not wrapped, so that its lower end stays below its upper end.
            half_width = angles.angular_half_width(half_width, quantity)
            return mean - half_width, mean + half_width
        low, high = totals.limits_of_total(self.values[..., index].double())
        return torch.maximum(mean - half_width, low), torch.minimum(mean + half_width, high)

    def _possible(self, lower: Tensor, upper: Tensor, index: int) -> tuple[Tensor, Tensor]:
        """The ends of an interval, moved to values that a code, a held value or an amount can take."""
        values = self.values[..., index].double()
        if self.quantities.each[index].kind in (Kind.CODE, Kind.HELD):
            return codes.as_code(lower, values), codes.as_code(upper, values)
        return amounts.without_traces(lower, values), upper.clamp_min(0)
