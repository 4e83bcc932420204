"""An angle is filled as a point on the circle, and so goes the short way round."""

import math

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.quantities import Quantity

# This close to 0, as a share of the circle, an angle is 0. Rounding would otherwise turn north into 360.
ROUNDING = 1e-7


def short_way(differences: np.ndarray, quantity: Quantity) -> np.ndarray:
    """Differences between angles, within half a turn of 0."""
    half = quantity.turn / 2
    return (differences + half) % quantity.turn - half


def on_circle(values: Tensor, quantity: Quantity) -> tuple[Tensor, Tensor]:
    """The cosine and the sine."""
    radians = values * (math.tau / quantity.turn)
    return radians.cos(), radians.sin()


def as_angle(cosine: Tensor, sine: Tensor, values: Tensor, quantity: Quantity) -> Tensor:
    """The direction of the point, in the convention of the observed `values`."""
    turns = torch.atan2(sine, cosine) / math.tau
    turns = turns.masked_fill(turns.abs() < ROUNDING, 0)
    return in_convention(turns * quantity.turn, values, quantity)


def in_convention(angles: Tensor, values: Tensor, quantity: Quantity) -> Tensor:
    """From 0 or from minus half a turn, as each series' observations show, or else as the quantity says."""
    half = quantity.turn / 2
    signed = (values < 0).any(1, keepdim=True)
    if quantity.signed:
        signed = signed | ~(values > half).any(1, keepdim=True)
    start = -half * signed.to(angles.dtype)
    return angles - quantity.turn * ((angles - start) / quantity.turn).floor()


def angular_spread(cosine: Tensor, sine: Tensor, of_cosine: Tensor, of_sine: Tensor, quantity: Quantity) -> Tensor:
    """The angle by which errors of these sizes turn the point. It grows as the point nears the centre."""
    radius_squared = (cosine**2 + sine**2).clamp_min(torch.finfo(cosine.dtype).tiny)
    across = torch.hypot(sine * of_cosine, cosine * of_sine) / radius_squared
    across = across.masked_fill((cosine == 0) & (sine == 0), math.pi)
    return across * (quantity.turn / math.tau)


def angular_half_width(spread: Tensor, quantity: Quantity) -> Tensor:
    """The half-width of an interval, from the `angular_spread` of the half-widths of the cosine's and the sine's."""
    radius_share = spread * (math.tau / quantity.turn)
    # A disc around the point is seen under this angle from the centre. Once it holds the centre, the interval opens.
    radians = radius_share.clamp_max(1).asin() * radius_share.clamp(1, 2)
    return radians * (quantity.turn / math.tau)
