"""From the data's channels to those that a method fills, and back.

`values` are `[B, T, C]` with NaN in the gaps. `times` are `[B, T]` in days, or the time column's own numbers.
"""

import torch
from torch import Tensor

from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.methods.bounds import observed_range
from hpfilter_train.methods.kinds import angles, discrete, totals


def encode(values: Tensor, times: Tensor, quantities: Quantities) -> Tensor:
    """The channels of `quantities.encoded_names`."""
    encoded = values[..., quantities.origins]
    for index, quantity in enumerate(quantities):
        if quantity.kind is Kind.ANGLE:
            cosine, sine = angles.on_circle(values[..., index].double(), quantity)
            encoded[..., index] = cosine
            encoded[..., quantities.sine_of(index)] = sine
        elif quantity.kind is Kind.TOTAL:
            encoded[..., index] = totals.rate_of(values[..., index].double(), times)
    return encoded


def decode(fit: Tensor, values: Tensor, times: Tensor, quantities: Quantities) -> Tensor:
    """A curve in the data's channels and within their bounds, from one in the encoded channels."""
    decoded = fit[..., : len(quantities)].clone()
    for index, quantity in enumerate(quantities):
        if quantity.kind is not Kind.PLAIN:
            decoded[..., index] = _decode_channel(fit, values[..., index].double(), times, quantities, index)
    return within_bounds(decoded, quantities)


def _decode_channel(fit: Tensor, values: Tensor, times: Tensor, quantities: Quantities, index: int) -> Tensor:
    quantity = quantities.each[index]
    curve = fit[..., index].double()
    if quantity.kind is Kind.ANGLE:
        return angles.as_angle(curve, fit[..., quantities.sine_of(index)].double(), values, quantity)
    if quantity.kind is Kind.CODE:
        return discrete.as_code(curve, values)
    if quantity.kind is Kind.AMOUNT:
        return discrete.as_amount(curve, values, times, quantity.informed)
    total = totals.as_total(curve, values, times)
    if quantity.guessed:
        # A guess is no reason to count on beyond what was ever observed.
        return total.clamp(*observed_range(values, ~values.isnan()))
    return total


def within_bounds(curve: Tensor, quantities: Quantities) -> Tensor:
    if not any(quantity.is_bounded for quantity in quantities):
        return curve
    low = curve.new_tensor([quantity.low for quantity in quantities])
    high = curve.new_tensor([quantity.high for quantity in quantities])
    return torch.clamp(curve, low, high)
