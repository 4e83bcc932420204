"""The choice of alpha by restricted maximum likelihood."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from hpfilter_train.solver import ops
from hpfilter_train.solver.devices import moved, nan_median, widest
from hpfilter_train.solver.registry import below_autograd
from hpfilter_train.solver.system import System, in_rank, prepare, require_one_order

# The search runs over positions: log10 of alpha / (mean weight · median step^(2·order)).
LOWEST, HIGHEST = -4, 10
# A deviance must fall by this much for each observation to count, so that rounding does not decide on a plateau.
_CLEAR_GAIN = 1e-9
# After a scan of whole decades: the widths of the halving steps, and of the differences behind Newton's steps.
_HALVING_WIDTHS = (0.5, 0.25)
_NEWTON_WIDTHS = (0.1, 0.01)


@torch.no_grad()
def select_alpha(
    y: Tensor, *, weights: float | Tensor | None = None, times: Tensor | None = None, order: int = 2
) -> Tensor:
    """Restricted maximum likelihood (REML) for alpha. It assumes independent Gaussian noise of variance `σ² / weights`.

    The result has one alpha for each series and channel: float64, of `y`'s rank, ready for `whittaker_smooth`.

    The search covers 1e-4 to 1e10, with time counted in the median step and weights in their mean, so the units of
    neither change the fit. It takes the upper end for a series with at most `order + 1` observations, and for one
    that is a polynomial below the order. The result has no gradient, and is float32 on Apple's GPUs.

    >>> import torch
    >>> from hpfilter_train import select_alpha
    >>> steps = torch.arange(200.0)
    >>> y = (steps / 20).sin() + 0.1 * (steps**2).sin()
    >>> 100 < float(select_alpha(y)) < 10_000
    True
    """
    require_one_order("select_alpha", order)
    values, system, ranks = prepare(y, 1.0, weights, times, order, True)
    below_autograd(ops.score, values, *system, ranks)  # for its checks
    return in_rank(best_alpha(values, system), ranks[0])


def best_alpha(y: Tensor, system: System) -> Tensor:
    """`select_alpha` for `y [B, T, C]` and a system that has been checked, whose own alpha plays no part."""
    dtype = widest(y.device)
    if y.numel() == 0:
        return y.new_full((len(y), 1, y.shape[2]), 10.0**HIGHEST, dtype=dtype)
    if dtype != torch.float64:
        # Newton's steps take differences of deviances, which float32 would lose.
        return moved(best_alpha(y.cpu(), system.cpu()), y.device)
    return _select(y.detach().double(), system, torch.finfo(y.dtype).eps)


def _median_step(times: Tensor, observed: Tensor) -> Tensor:
    if times.shape[1] < 2:
        return torch.ones_like(times)
    steps = times.diff(dim=1)
    if len(times) > 1:
        # Steps after a series' last observation may be padding, which must not move the search.
        needed = observed.any(2, keepdim=True).flip(1).cumsum(1).flip(1)[:, 1:] > 0
        steps = steps.where(needed, math.nan)
    return nan_median(steps).nan_to_num(1.0)


def _select(y: Tensor, system: System, epsilon: float) -> Tensor:
    (order,) = system.orders
    observed = ~y.isnan() & (system.weights > 0)
    count = observed.sum(1, keepdim=True).to(y.dtype)
    total_weight = system.weights.where(observed, 0).sum(1, keepdim=True, dtype=y.dtype)
    unit = (total_weight / count).nan_to_num(1.0)
    if system.times is not None:
        unit = unit * _median_step(system.times.double(), observed) ** (2 * order)
    # Neither the scale nor the level moves the optimum, and without them the objective keeps its precision.
    known = y.where(observed, 0)
    scale = known.abs().amax(1, keepdim=True).clamp_min(torch.finfo(y.dtype).tiny)
    y = (y - known.sum(1, keepdim=True) / count.clamp_min(1)) / scale

    def score(alpha: Tensor) -> tuple[Tensor, Tensor]:
        return below_autograd(ops.score, y, system.weights, system.times, [alpha], [order], [])

    def deviance(position: Tensor) -> Tensor:
        """−2 log likelihood with the noise variance profiled out, up to a constant."""
        alpha = 10**position * unit
        objective, logdet = score(alpha)
        value = (count - order) * objective.log() + logdet - (y.shape[1] - order) * alpha.log()
        return value.nan_to_num(0, 0, 0)

    stiffest_objective, _ = score(10.0**HIGHEST * unit)
    rounding = (4 * epsilon + 1e-12) ** 2 * total_weight
    trivial = (count <= order + 1) | (stiffest_objective <= rounding)
    position = _minimize(deviance, y.new_full((1, 1, 1), HIGHEST), _CLEAR_GAIN * count)
    return 10 ** position.where(~trivial, HIGHEST) * unit


def _minimize(function: Callable[[Tensor], Tensor], highest: Tensor, tolerance: Tensor) -> Tensor:
    """The position of the least value. The scan runs from the top down, so a tie goes to the stiffer fit."""
    position = highest
    best = function(highest)

    def consider(*candidates: Tensor) -> None:
        nonlocal position, best
        for candidate in candidates:
            value = function(candidate)
            better = value < best - tolerance
            position = candidate.where(better, position)
            best = value.where(better, best)

    consider(*(highest - decades for decades in range(1, HIGHEST - LOWEST + 1)))
    for width in _HALVING_WIDTHS:
        consider((position - width).clamp_min(LOWEST), (position + width).clamp_max(HIGHEST))
    # Newton steps depend smoothly on the data, so a change of units cannot flip the result.
    for width in _NEWTON_WIDTHS:
        middle = best if width == _NEWTON_WIDTHS[0] else function(position)
        left = function(position - width)
        right = function(position + width)
        curvature = left - 2 * middle + right
        move = (width * (left - right) / (2 * curvature)).clamp(-2 * width, 2 * width)
        position = (position + move.where(curvature > tolerance * 1e-3, 0)).clamp(LOWEST, HIGHEST)
    return position
