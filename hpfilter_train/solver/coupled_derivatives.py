"""The derivatives of the coupled solve.

They follow those of the Whittaker solve in derivatives.py, with the filters `F` in the place of `D`. With `u = A⁻¹ g`,
the filters' own gradient is `∂F = −Σ α ((F u) zᵀ + (F z) uᵀ)`, summed over the windows of `z` and `u`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from hpfilter_train.solver import coupled_ops
from hpfilter_train.solver.coupled_ops import CoupledSystem
from hpfilter_train.solver.derivatives import is_tracked, needed_gradients
from hpfilter_train.solver.devices import widest
from hpfilter_train.solver.registry import (
    Context,
    Opaque,
    autograd_rule,
    below_autograd,
    refuse_nested_jvp,
    transforms_active,
)


def solve(y: Tensor, rhs: Tensor | None, system: CoupledSystem, check: list[int] | None = None) -> Tensor:
    """`A⁻¹ W y`, or `A⁻¹ rhs`, differentiable any number of times."""
    # An ahead-of-time compiled model cannot pass an empty list.
    return _differentiable(y, rhs, *system, check or None)


@autograd_rule(coupled_ops.solve)
def _differentiable(
    y: Tensor,
    rhs: Tensor | None,
    weights: Tensor,
    alpha: Tensor,
    filters: Tensor,
    lengths: Tensor | None,
    check: list[int] | None,
) -> Tensor:
    tensors = (y, rhs, weights, alpha, filters, lengths)
    if not is_tracked(tensors):
        return below_autograd(coupled_ops.solve, *tensors, check)
    z, _kept = _Solve.apply(_Settings(check, keep=rhs is None and not transforms_active()), *tensors)
    return z


@autograd_rule(coupled_ops.posterior)
def variance_and_deviations(
    y: Tensor, noise: Tensor, weights: Tensor, alpha: Tensor, filters: Tensor, lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    what = "A derivative of variance or samples, or jvp through coupled_posterior"
    return Opaque.apply(coupled_ops.posterior, what, y, noise, weights, alpha, filters, lengths)


@dataclass(frozen=True)
class _Settings:
    check: list[int] | None
    keep: bool  # the factor, for a backward pass in one kernel


class _SolveContext(Context, Protocol):
    dtype: torch.dtype


def _windows(values: Tensor, lags: int) -> Tensor:
    """`[B, T − p, p + 1, C]`: the steps `t − k` that each row of the penalty sees."""
    rows = max(values.shape[1] - lags, 0)
    return torch.stack([values[:, lags - lag : lags - lag + rows] for lag in range(lags + 1)], 2)


def _by_lag(filters: Tensor, like: Tensor) -> Tensor:
    return filters.to(like.dtype).unflatten(1, (-1, like.shape[2]))


def _filtered(filters: Tensor, values: Tensor) -> Tensor:
    """`F values`, as `[B, T − p, C]`."""
    by_lag = _by_lag(filters, values)
    return torch.einsum("bkij,btkj->bti", by_lag, _windows(values, by_lag.shape[1] - 1))


def _spread(filters: Tensor, rows: Tensor) -> Tensor:
    """`Fᵀ rows`, as `[B, T, C]`."""
    parts = torch.einsum("bkij,bti->kbtj", _by_lag(filters, rows), rows)
    return torch.stack([pad(part, (0, 0, len(parts) - 1 - lag, lag)) for lag, part in enumerate(parts)]).sum(0)


class _Linearized(NamedTuple):
    """The point at which a solve is differentiated."""

    y: Tensor
    system: CoupledSystem
    z: Tensor
    solved: Tensor  # False in the padding, and in a singular series
    residual: Tensor  # the derivative of b − A z with respect to each weight

    def solve(self, rhs: Tensor) -> Tensor:
        return solve(self.y, rhs.to(self.y.dtype), self.system).where(self.solved, 0)

    def at_observed(self, values: Tensor) -> Tensor:
        return values.where(self.solved & ~self.y.isnan(), 0)

    def at_rows(self, values: Tensor) -> Tensor:
        return values.where(self.solved[:, self.system.lags :], 0)


def _linearize(ctx: _SolveContext) -> _Linearized:
    y, rhs, weights, alpha, filters, lengths, _kept = ctx.saved_tensors
    system = CoupledSystem(weights, alpha, filters, lengths)
    # Solved again in float64, since F z of a rounded z is mostly noise at large alpha.
    y = y.to(widest(y.device))
    z = solve(y, None if rhs is None else rhs.to(y.dtype), system)
    solved = system.real_steps(y) & ~z.isnan()
    z = z.where(solved, 0)
    residual = y - z if rhs is None else -z
    return _Linearized(y, system, z, solved, residual.where(solved & ~y.isnan(), 0))


def _differentiable_gradients(ctx: _SolveContext, grad: Tensor) -> list[Tensor | None]:
    _y, rhs, weights, alpha, filters, *_ = ctx.saved_tensors
    point = _linearize(ctx)
    z, u, lags = point.z, point.solve(grad), point.system.lags
    filtered_z, filtered_u = (point.at_rows(_filtered(filters, values)) for values in (z, u))
    of_z, of_u = (
        torch.einsum("bti,btkj->bkij", point.at_rows(alpha) * filtered, _windows(values, lags))
        for filtered, values in ((filtered_u, z), (filtered_z, u))
    )
    dy = point.at_observed(weights) * u if rhs is None else None
    return [dy, u, u * point.residual, -filtered_u * filtered_z, -(of_z + of_u).flatten(1, 2), None]


class _Solve(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        settings: _Settings,
        y: Tensor,
        rhs: Tensor | None,
        weights: Tensor,
        alpha: Tensor,
        filters: Tensor,
        lengths: Tensor | None,
    ) -> tuple[Tensor, Tensor | None]:
        if settings.keep:
            return below_autograd(coupled_ops.factor, y, weights, alpha, filters, lengths, settings.check)
        return below_autograd(coupled_ops.solve, y, rhs, weights, alpha, filters, lengths, settings.check), None

    @staticmethod
    def setup_context(ctx: _SolveContext, inputs: tuple, output: tuple[Tensor, Tensor | None]) -> None:
        _settings, *tensors = inputs
        z, kept = output
        ctx.dtype = z.dtype
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, kept)
        ctx.save_for_forward(*tensors, kept)

    @staticmethod
    def backward(ctx: _SolveContext, grad: Tensor | None, _kept: None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        *inputs, kept = ctx.saved_tensors
        _settings, *needs = ctx.needs_input_grad
        found: list[Tensor | None]
        if kept is not None and not torch.is_grad_enabled() and not transforms_active():
            # Nothing will differentiate this again, so one kernel can do it all with the kept factor.
            y, _rhs, weights, alpha, filters, lengths = inputs
            needs_y, _needs_rhs, *needs_system, _needs_lengths = needs
            wanted = [needs_y, *needs_system]
            dy, *dsystem = coupled_ops.gradients(y, grad, kept, weights, alpha, filters, lengths, wanted)
            found = [dy, None, *dsystem, None]
        else:
            found = _differentiable_gradients(ctx, grad)
        return None, *needed_gradients(found, inputs, needs)

    @staticmethod
    def jvp(
        ctx: _SolveContext,
        _settings: None,
        dy: Tensor | None,
        drhs: Tensor | None,
        dweights: Tensor | None,
        dalpha: Tensor | None,
        dfilters: Tensor | None,
        _dlengths: None,
    ) -> tuple[Tensor, None]:
        refuse_nested_jvp()
        y, rhs, weights, alpha, filters, *_ = ctx.saved_tensors
        point = _linearize(ctx)
        z = point.z
        change = torch.zeros_like(z) if drhs is None else drhs.to(z.dtype)
        if dy is not None and rhs is None:
            change = change + point.at_observed(weights * dy)
        if dweights is not None:
            change = change + dweights * point.residual
        if y.shape[1] > point.system.lags:
            filtered = _filtered(filters, z)
            if dalpha is not None:
                change = change - _spread(filters, point.at_rows(dalpha) * filtered)
            if dfilters is not None:
                alpha = point.at_rows(alpha)
                change = change - _spread(dfilters, alpha * filtered) - _spread(filters, alpha * _filtered(dfilters, z))
        return point.solve(change).to(ctx.dtype), None
