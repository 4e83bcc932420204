"""From the data's channels to those that a method fills, and back.

`values` are `[B, T, C]` with NaN in the gaps. `times` are `[B, T]` in days, or the time column's own numbers.
"""

import torch
from torch import Tensor

from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.methods.kinds import amounts, angles, codes, totals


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


def decode(fit: Tensor, values: Tensor, times: Tensor, quantities: Quantities, lengths: Tensor | None = None) -> Tensor:
    """A curve in the data's channels and within their bounds, from one in the encoded channels."""
    decoded = fit[..., : len(quantities)].clone()
    for index, quantity in enumerate(quantities):
        if quantity.kind is Kind.PLAIN:
            continue
        curve, own = fit[..., index].double(), values[..., index].double()
        if quantity.kind is Kind.ANGLE:
            curve = angles.as_angle(curve, fit[..., quantities.sine_of(index)].double(), own, quantity)
        elif quantity.kind is Kind.CODE:
            curve = codes.as_code(curve, own)
        elif quantity.kind is Kind.HELD:
            curve = codes.as_held(curve, own)
        elif quantity.kind is Kind.AMOUNT:
            curve = amounts.as_amount(curve, own, quantity.expectation, lengths)
        else:
            curve = totals.as_total(curve, own, times, quantity.expectation)
        decoded[..., index] = curve
    return within_bounds(decoded, quantities)


def within_bounds(curve: Tensor, quantities: Quantities) -> Tensor:
    if not any(quantity.is_bounded for quantity in quantities):
        return curve
    low = curve.new_tensor([quantity.low for quantity in quantities])
    high = curve.new_tensor([quantity.high for quantity in quantities])
    return torch.clamp(curve, low, high)
