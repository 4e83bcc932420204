"""The one-sided filter, in which each value depends on no later observation."""

from typing import NoReturn

import torch
from torch import Tensor

from hpfilter_train.solver import ops
from hpfilter_train.solver.derivatives import Settings, SystemContext, needed_gradients
from hpfilter_train.solver.devices import widest
from hpfilter_train.solver.registry import Opaque, autograd_rule, below_autograd, refuse_derivative
from hpfilter_train.solver.system import System, like_given, prepare, require_one_order

_UNSUPPORTED = "A second derivative of the one-sided filter, or jvp through it,"


def one_sided_smooth(
    y: Tensor,
    alpha: float | Tensor,
    *,
    weights: float | Tensor | None = None,
    times: Tensor | None = None,
    order: int = 2,
    check: bool = True,
) -> Tensor:
    """The one-sided (causal) Whittaker smoother, under the assumptions of `whittaker_smooth`.

    At each step it gives the last value of the fit to the steps up to it, in linear time.

    The arguments are those of `whittaker_smooth`, with a single order. The result is NaN before a series' first
    observation, and has gradients for `y`, `alpha` and `weights`.

    >>> import torch
    >>> from hpfilter_train.solver import one_sided_smooth
    >>> one_sided_smooth(torch.tensor([1.0, 2.0, torch.nan, 4.0, 12.0]), alpha=1e9)
    tensor([1.0000, 2.0000, 3.0000, 4.0000, 9.5500])
    """
    require_one_order("the one-sided filter", order)
    values, system, ranks = prepare(y, alpha, weights, times, order, check)
    filtered = _differentiable(values, *system, ranks or None)
    observed = ~values.isnan() & (system.weights > 0)
    seen = observed.cumsum(1, dtype=torch.int32)
    return like_given(filtered.where(seen >= order, _first_fits(values, system, observed, seen)), y)


def _first_fits(y: Tensor, system: System, observed: Tensor, seen: Tensor) -> Tensor:
    """While fewer than `order` observations are seen: the lowest polynomial through them, in Newton's form."""
    (order,) = system.orders
    dtype = widest(y.device)
    times = system.times
    if times is None:
        times = torch.arange(y.shape[1], dtype=dtype, device=y.device)[None, :, None]
    fits = y.new_full((1, 1, 1), torch.nan)
    polynomial = y.new_zeros((1, 1, 1), dtype=dtype)
    basis = torch.ones_like(polynomial)
    for count in range(1, order):
        reached = seen == count
        node = observed & reached
        basis_there = _value_at(node, basis)
        coefficient = _value_at(node, y - polynomial) / basis_there.where(basis_there != 0, 1)
        polynomial = polynomial + coefficient * basis
        fits = polynomial.to(y.dtype).where(reached, fits)
        if count + 1 < order:
            basis = basis * (times - _value_at(node, times))
    return fits


def _value_at(node: Tensor, values: Tensor) -> Tensor:
    """`[B, 1, C]`: the value at the one step where `node` is True, or 0 if there is none."""
    return values.where(node, 0).sum(1, keepdim=True)


@autograd_rule(ops.one_sided)
def _differentiable(
    y: Tensor, weights: Tensor, times: Tensor | None, alphas: list[Tensor], orders: list[int], check: list[int] | None
) -> Tensor:
    return _OneSided.apply(Settings(orders, check), y, weights, times, *alphas)


def _gradients(
    y: Tensor,
    grad: Tensor,
    weights: Tensor,
    times: Tensor | None,
    alphas: list[Tensor],
    orders: list[int],
    needs: list[bool],
) -> list[Tensor]:
    def call(y: Tensor, grad: Tensor, weights: Tensor, times: Tensor | None, alpha: Tensor) -> tuple[Tensor, ...]:
        return tuple(ops.one_sided_gradients(y, grad, weights, times, [alpha], orders, needs))

    return list(Opaque.apply(call, _UNSUPPORTED, y, grad, weights, times, *alphas))


class _OneSided(torch.autograd.Function):
    """The gradients come from one sweep back through the rotations; see csrc/core/one_sided.h."""

    generate_vmap_rule = True

    @staticmethod
    def forward(settings: Settings, y: Tensor, weights: Tensor, times: Tensor | None, alpha: Tensor) -> Tensor:
        return below_autograd(ops.one_sided, y, weights, times, [alpha], settings.orders, settings.check)

    @staticmethod
    def setup_context(ctx: SystemContext, inputs: tuple, output: Tensor) -> None:
        settings, *tensors = inputs
        ctx.orders = settings.orders
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: SystemContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        y, weights, times, alpha = ctx.saved_tensors
        _settings, needs_y, needs_weights, _times, needs_alpha = ctx.needs_input_grad
        needs = [needs_y, needs_weights, needs_alpha]
        found = _gradients(y, grad, weights, times, [alpha], ctx.orders, needs)
        dy, dweights, dalpha = needed_gradients(found, (y, weights, alpha), needs)
        return None, dy, dweights, None, dalpha

    @staticmethod
    def jvp(ctx: SystemContext, *_: Tensor | None) -> NoReturn:
        refuse_derivative(_UNSUPPORTED)
