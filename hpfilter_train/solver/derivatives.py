"""The derivatives of the Whittaker solve.

From `A z = b`, with `A = W + Σ Dᵀ diag(α) D` and `b = W y` or a given right-hand side, `dz = A⁻¹ (db − dA z)`.
So with `u = A⁻¹ g`: `∂y = w u`, `∂w = u (y − z)` and `∂α = −(D u)(D z)`; for a right-hand side, `∂b = u` and
`∂w = −u z`. Where `y` is NaN, `w` has no effect.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hpfilter_train.solver import ops
from hpfilter_train.solver.differences import difference, difference_transposed
from hpfilter_train.solver.registry import LIBRARY, below_autograd, refuse_nested_jvp, transforms_active, widest
from hpfilter_train.solver.system import System


@dataclass(frozen=True)
class Settings:
    """One object, since torch.func would look for tensors inside lists."""

    orders: list[int]
    check: list[int]


def solve(y: Tensor, rhs: Tensor | None, system: System, check: list[int] | None = None) -> Tensor:
    """`A⁻¹ W y`, or `A⁻¹ rhs`, differentiable any number of times."""
    if torch.compiler.is_compiling():
        # An ahead-of-time compiled model cannot pass an empty list.
        return ops.solve(y, rhs, *system, check or None)
    return _differentiable(y, rhs, *system, check or [])


def _differentiable(y: Tensor, rhs: Tensor | None, *arguments: Any) -> Tensor:
    weights, times, alphas, orders, check = arguments
    tensors = (y, rhs, weights, times, *alphas)
    if transforms_active() or (torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)):
        return _Solve.apply(Settings(orders, check), *tensors)
    return below_autograd(ops.solve, y, rhs, *arguments)


def _linearize(ctx: Any) -> tuple[Tensor, System, Tensor, Tensor]:
    """`y`, the system, the solution, and the derivative of `b − A z` with respect to each weight."""
    y, rhs, weights, times, *alphas = ctx.saved_tensors
    system, dtype = System(weights, times, alphas, ctx.orders), widest(y.device)
    # Solved again in float64, since D z of a rounded z is mostly noise at large alpha.
    y = y.to(dtype)
    z = solve(y, None if rhs is None else rhs.to(dtype), system)
    z = z.where(~z.isnan(), 0)
    return y, system, z, ((y if rhs is None else 0) - z).where(~y.isnan(), 0)


class _Solve(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(settings: Settings, *tensors: Any) -> Tensor:
        return below_autograd(ops.solve, *tensors[:4], list(tensors[4:]), settings.orders, settings.check)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.orders, ctx.dtype = inputs[0].orders, output.dtype
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        y, rhs, weights, times, *alphas = inputs = ctx.saved_tensors
        needs = ctx.needs_input_grad[1:]
        found: list[Tensor | None]
        if grad is None:
            return (None,) * (1 + len(inputs))
        if rhs is None and not torch.is_grad_enabled() and not transforms_active():
            # Nothing will differentiate this again, so one kernel can do it all without temporaries.
            wanted = [needs[0], needs[2], *needs[4:]]
            dy, dw, *rows = ops.gradients(y, grad, weights, times, alphas, ctx.orders, wanted)
            found = [dy, None, dw, None, *rows]
        else:
            y, system, z, residual = _linearize(ctx)
            u = solve(y, grad.to(y.dtype), system)
            rows = [-difference(u, times, order) * difference(z, times, order) for order in ctx.orders]
            found = [(weights * u).where(~y.isnan(), 0) if rhs is None else None, u, u * residual, None, *rows]
        return None, *(
            part.sum_to_size(given.shape).to(given.dtype) if needed and part is not None else None
            for part, given, needed in zip(found, inputs, needs, strict=True)
        )

    @staticmethod
    def jvp(ctx: Any, _: None, dy: Any, drhs: Any, dw: Any, dtimes: Any, *dalphas: Any) -> Tensor:
        refuse_nested_jvp()
        if dtimes is not None:
            raise NotImplementedError("The smoother has no derivative for times. Pass times.detach().")
        y, system, z, residual = _linearize(ctx)
        change = torch.zeros_like(z) if drhs is None else drhs.to(z.dtype)
        if dy is not None and ctx.saved_tensors[1] is None:
            change = change + (system.weights * dy).where(~y.isnan(), 0)
        if dw is not None:
            change = change + dw * residual
        for dalpha, order in zip(dalphas, ctx.orders, strict=True):
            if dalpha is not None and order < y.shape[1]:
                change = change - difference_transposed(
                    dalpha * difference(z, system.times, order), system.times, order
                )
        return solve(y, change, system).to(ctx.dtype)


LIBRARY.impl("solve", _differentiable, "Autograd")
