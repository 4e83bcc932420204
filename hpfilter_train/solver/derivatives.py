"""The derivatives of the Whittaker solve.

From `A z = b`, with `A = W + Σ Dᵀ diag(α) D` and `b = W y` or a given right-hand side, `dz = A⁻¹ (db − dA z)`.
So with `u = A⁻¹ g`: `∂y = w u`, `∂w = u (y − z)` and `∂α = −(D u)(D z)`; for a right-hand side, `∂b = u` and
`∂w = −u z`. Where `y` is NaN, `w` has no effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from hpfilter_train.solver import ops
from hpfilter_train.solver.devices import widest
from hpfilter_train.solver.differences import difference, difference_transposed
from hpfilter_train.solver.registry import Context, autograd_rule, below_autograd, refuse_nested_jvp, transforms_active
from hpfilter_train.solver.system import System


@dataclass(frozen=True)
class Settings:
    """An op's lists of integers as one object, since torch.func would look for tensors inside lists."""

    orders: list[int]
    check: list[int] | None


class SystemContext(Context, Protocol):
    orders: list[int]


class _SolveContext(SystemContext, Protocol):
    dtype: torch.dtype


def solve(y: Tensor, rhs: Tensor | None, system: System, check: list[int] | None = None) -> Tensor:
    """`A⁻¹ W y`, or `A⁻¹ rhs`, differentiable any number of times."""
    # An ahead-of-time compiled model cannot pass an empty list.
    return _differentiable(y, rhs, *system, check or None)


def is_tracked(tensors: Sequence[Tensor | None]) -> bool:
    """Whether any kind of autograd may ask for a derivative with respect to these."""
    if transforms_active():
        return True
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def summed_like(gradient: Tensor, given: Tensor) -> Tensor:
    return gradient.sum_to_size(given.shape).to(given.dtype)


def needed_gradients(
    found: Sequence[Tensor | None], inputs: Sequence[Tensor], needs: Sequence[bool]
) -> list[Tensor | None]:
    return [
        summed_like(gradient, given) if needed and gradient is not None else None
        for gradient, given, needed in zip(found, inputs, needs, strict=True)
    ]


@autograd_rule(ops.solve)
def _differentiable(
    y: Tensor,
    rhs: Tensor | None,
    weights: Tensor,
    times: Tensor | None,
    alphas: list[Tensor],
    orders: list[int],
    check: list[int] | None,
) -> Tensor:
    tensors = (y, rhs, weights, times, *alphas)
    if is_tracked(tensors):
        return _Solve.apply(Settings(orders, check), *tensors)
    return below_autograd(ops.solve, y, rhs, weights, times, alphas, orders, check)


class _Linearized(NamedTuple):
    """The point at which a solve is differentiated."""

    y: Tensor
    system: System
    z: Tensor
    residual: Tensor  # the derivative of b − A z with respect to each weight


def _linearize(ctx: _SolveContext) -> _Linearized:
    y, rhs, weights, times, *alphas = ctx.saved_tensors
    system = System(weights, times, alphas, ctx.orders)
    # Solved again in float64, since D z of a rounded z is mostly noise at large alpha.
    dtype = widest(y.device)
    y = y.to(dtype)
    z = solve(y, None if rhs is None else rhs.to(dtype), system)
    z = z.where(~z.isnan(), 0)
    residual = y - z if rhs is None else -z
    return _Linearized(y, system, z, residual.where(~y.isnan(), 0))


class _Solve(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        settings: Settings, y: Tensor, rhs: Tensor | None, weights: Tensor, times: Tensor | None, *alphas: Tensor
    ) -> Tensor:
        return below_autograd(ops.solve, y, rhs, weights, times, list(alphas), settings.orders, settings.check)

    @staticmethod
    def setup_context(ctx: _SolveContext, inputs: tuple, output: Tensor) -> None:
        settings, *tensors = inputs
        ctx.orders = settings.orders
        ctx.dtype = output.dtype
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: _SolveContext, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        inputs = ctx.saved_tensors
        y, rhs, weights, times, *alphas = inputs
        _settings, *needs = ctx.needs_input_grad
        found: list[Tensor | None]
        if rhs is None and not torch.is_grad_enabled() and not transforms_active():
            # Nothing will differentiate this again, so one kernel can do it all without temporaries.
            needs_y, _rhs, needs_weights, _times, *needs_alphas = needs
            wanted = [needs_y, needs_weights, *needs_alphas]
            dy, dweights, *dalphas = ops.gradients(y, grad, weights, times, alphas, ctx.orders, wanted)
            found = [dy, None, dweights, None, *dalphas]
        else:
            y, system, z, residual = _linearize(ctx)
            u = solve(y, grad.to(y.dtype), system)
            dalphas = [-difference(u, times, order) * difference(z, times, order) for order in ctx.orders]
            through_y = (weights * u).where(~y.isnan(), 0) if rhs is None else None
            found = [through_y, u, u * residual, None, *dalphas]
        return None, *needed_gradients(found, inputs, needs)

    @staticmethod
    def jvp(
        ctx: _SolveContext,
        _settings: None,
        dy: Tensor | None,
        drhs: Tensor | None,
        dweights: Tensor | None,
        dtimes: Tensor | None,
        *dalphas: Tensor | None,
    ) -> Tensor:
        refuse_nested_jvp()
        if dtimes is not None:
            raise NotImplementedError("The smoother has no derivative for times. Pass times.detach().")
        _y, rhs, *_system = ctx.saved_tensors
        y, system, z, residual = _linearize(ctx)
        change = torch.zeros_like(z) if drhs is None else drhs.to(z.dtype)
        if dy is not None and rhs is None:
            change = change + (system.weights * dy).where(~y.isnan(), 0)
        if dweights is not None:
            change = change + dweights * residual
        for dalpha, order in zip(dalphas, ctx.orders, strict=True):
            if dalpha is not None and order < y.shape[1]:
                rows = dalpha * difference(z, system.times, order)
                change = change - difference_transposed(rows, system.times, order)
        return solve(y, change, system).to(ctx.dtype)
