"""The choice of alpha by restricted maximum likelihood."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from hpfilter_train.solver import ops
from hpfilter_train.solver.registry import below_autograd, widest
from hpfilter_train.solver.system import System, in_rank, prepare

# log10 of alpha / median_step^(2·order)
LOWEST, HIGHEST = -4, 10


@torch.no_grad()
def select_alpha(
    y: Tensor, *, weights: float | Tensor | None = None, times: Tensor | None = None, order: int = 2
) -> Tensor:
    """The REML alpha of each series and channel: float64, of `y`'s rank, ready to pass to `whittaker_smooth`.

    The search covers 1e-4 to 1e10 with time counted in the median step. It takes the upper end for a series with at
    most `order + 1` observations, and for one that is a polynomial below the order. The result has no gradient.

    >>> steps = torch.arange(200.0)
    >>> y = (steps / 20).sin() + 0.1 * (steps**2).sin()
    >>> 100 < float(select_alpha(y)) < 10_000
    True
    """
    if isinstance(order, tuple | list):
        raise ValueError(f"order is {order!r}, but select_alpha chooses one alpha. Give a single order.")
    values, system, ranks = prepare(y, 1.0, weights, times, order, True)
    dtype, epsilon = widest(values.device), torch.finfo(values.dtype).eps
    if values.numel() == 0:
        alpha = values.new_full((len(values), 1, values.shape[2]), 10.0**HIGHEST, dtype=dtype)
    else:
        below_autograd(ops.score, values, *system, ranks)
        alpha = _select(values.detach().to(dtype), system, epsilon)
    return in_rank(alpha, ranks[0])


def _median_step(times: Tensor, observed: Tensor) -> Tensor:
    if times.shape[1] < 2:
        return torch.ones_like(times)
    steps = times.diff(dim=1)
    if len(times) > 1:
        # Steps after a series' last observation may be padding, which must not move the search.
        needed = observed.any(2, keepdim=True).flip(1).cumsum(1).flip(1)[:, 1:] > 0
        steps = steps.where(needed, math.nan)
    return steps.nanmedian(1, keepdim=True).values.nan_to_num(1.0)


def _select(y: Tensor, system: System, epsilon: float) -> Tensor:
    (order,), weights = system.orders, system.weights
    observed = ~y.isnan() & (weights > 0)
    count = observed.sum(1, keepdim=True).to(y.dtype)
    unit = 1 if system.times is None else _median_step(system.times, observed) ** (2 * order)
    # Neither the scale nor the level moves the optimum, and without them the objective keeps its precision.
    known = y.where(observed, 0)
    scale = known.abs().amax(1, keepdim=True).clamp_min(torch.finfo(y.dtype).tiny)
    y = (y - known.sum(1, keepdim=True) / count.clamp_min(1)) / scale

    def score(position: Tensor) -> tuple[Tensor, Tensor]:
        alpha = 10**position * unit
        objective, logdet = below_autograd(ops.score, y, weights, system.times, [alpha], [order], [])
        # −2 log likelihood with the noise variance profiled out, up to a constant.
        return (count - order) * objective.log() + logdet - (y.shape[1] - order) * alpha.log(), objective

    highest = y.new_full((1, 1, 1), HIGHEST)
    rounding = (4 * epsilon + 1e-12) ** 2 * weights.where(observed, 0).sum(1, keepdim=True)
    trivial = (count <= order + 1) | (score(highest)[1] <= rounding)
    position = _minimize(lambda position: score(position)[0].nan_to_num(0, 0, 0), highest, 1e-9 * count)
    return 10 ** position.where(~trivial, HIGHEST) * unit


def _minimize(function: Callable[[Tensor], Tensor], highest: Tensor, tolerance: Tensor) -> Tensor:
    # From the top down, and only for a clear gain, so that rounding does not decide on a plateau.
    position, best = highest, function(highest)

    def consider(*candidates: Tensor) -> None:
        nonlocal position, best
        for candidate in candidates:
            value = function(candidate)
            better = value < best - tolerance
            position, best = candidate.where(better, position), value.where(better, best)

    consider(*(highest - decades for decades in range(1, HIGHEST - LOWEST + 1)))
    for width in (0.5, 0.25):
        consider((position - width).clamp_min(LOWEST), (position + width).clamp_max(HIGHEST))
    # Newton steps depend smoothly on the data, so a change of units cannot flip the result.
    for width in (0.1, 0.01):
        left, right = function(position - width), function(position + width)
        curvature = left - 2 * best + right
        move = (width * (left - right) / (2 * curvature)).clamp(-2 * width, 2 * width)
        position = (position + move.where(curvature > tolerance * 1e-3, 0)).clamp(LOWEST, HIGHEST)
        best = function(position) if width > 0.01 else best
    return position
