"""The coupled smoother's kernels as torch ops, without their derivatives.

Each takes `y [B, T, C]`, and `weights`, `alpha`, `filters [., (p + 1) C, C]` and `lengths [., 1, 1]` as 3-D tensors
whose size-1 axes are shared. `check` holds the ranks in which the caller gave y, weights, alpha and filters, or nothing
to skip the checks. Exported models store these schemas, so they never change.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hpfilter_train.solver import native
from hpfilter_train.solver.checks import reject, reject_alpha, reject_weights
from hpfilter_train.solver.registry import define

_SYSTEM = "Tensor weights, Tensor alpha, Tensor filters, Tensor? lengths"


class CoupledSystem(NamedTuple):
    """`A = diag(weights) + Σ Fᵀ diag(alpha) F`, over the steps before `lengths`."""

    weights: Tensor
    alpha: Tensor
    filters: Tensor
    lengths: Tensor | None

    @property
    def lags(self) -> int:
        return self.filters.shape[1] // self.filters.shape[2] - 1

    def real_steps(self, y: Tensor) -> Tensor:
        """`[., T, 1]`: False in the padding."""
        steps = torch.arange(y.shape[1], device=y.device)[None, :, None]
        return steps < (y.shape[1] if self.lengths is None else self.lengths)


def _in_rank(values: Tensor, rank: int) -> Tensor:
    """Without the leading axes that the caller did not give. Under vmap those hold values too, and stay."""
    added = values.shape[: values.ndim - rank]
    return values.reshape(values.shape[len(added) :]) if added.numel() == 1 else values


def _without_padding(values: Tensor, real: Tensor) -> Tensor:
    """1 in place of each value that only the padding uses."""
    for axis in (0, 1):
        real = real.any(axis, keepdim=True) if values.shape[axis] == 1 else real
    return values.where(real, 1)


def _explain(y: Tensor, system: CoupledSystem, ranks: list[int]) -> None:
    """Raise for the value or the pivot that the kernel flagged, at its index in what the caller gave."""
    y_rank, weights_rank, alpha_rank, filters_rank = ranks
    series, steps, channels = y.shape
    if system.lengths is not None:
        lengths = system.lengths.flatten()
        reject("lengths", lengths, (lengths < 0) | (lengths > steps), f"Give 0 to {steps}, the steps that y has.")
    real = system.real_steps(y)
    values = _in_rank(_without_padding(y, real), y_rank)
    reject("y", values, values.isinf(), "Values must be finite; mark a missing one with NaN.")
    reject_weights("weights", _in_rank(_without_padding(system.weights, real), weights_rank))
    if steps > system.lags:
        reject_alpha("alpha", _in_rank(_without_padding(system.alpha, real[:, system.lags :]), alpha_rank))
    filters = _in_rank(system.filters.unflatten(1, (-1, channels)), filters_rank)
    reject("filters", filters, ~filters.isfinite(), "Filters must be finite.")

    failed = y.new_empty((series, 1, 1), dtype=torch.float64)
    native.run_coupled(native.COUPLED_SOLVE, y, *system, out=None, extra=failed)
    index = int((failed.flatten() >= 0).nonzero()[0])
    step, channel = divmod(int(failed[index]), channels)
    raise torch.linalg.LinAlgError(
        f"The system of series {index} is singular, or too nearly so for float64: the observations and the filters do "
        f"not determine channel {channel} at step {step} (counted from 0). Give its gaps a prior value with a small "
        "weight, or lower alpha."
    )


def _solve_output(y: Tensor, rhs: Tensor | None, *_: object) -> Tensor:
    return (y if rhs is None else rhs).new_empty(y.shape)


def _solve(
    y: Tensor,
    rhs: Tensor | None,
    weights: Tensor,
    alpha: Tensor,
    filters: Tensor,
    lengths: Tensor | None,
    check: list[int] | None,
) -> Tensor:
    """`A⁻¹ W y`; or `A⁻¹ rhs`, where `y` only marks the gaps."""
    system = CoupledSystem(weights, alpha, filters, lengths)
    out = _solve_output(y, rhs)
    if native.run_coupled(native.COUPLED_SOLVE, y, *system, rhs=rhs, out=out, check=bool(check)) and check:
        _explain(y, system, check)
    return out


def _whole_groups(count: int) -> int:
    return (count + native.COUPLED_GROUP - 1) // native.COUPLED_GROUP * native.COUPLED_GROUP


def _factor_outputs(y: Tensor, weights: Tensor, alpha: Tensor, filters: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    series, steps, channels = y.shape
    size = channels * _whole_groups(filters.shape[1]) + _whole_groups(channels)
    # As integers, the doubles carry no gradient, and survive a device that has no float64.
    return y.new_empty(y.shape), y.new_empty((series, steps, size), dtype=torch.int64)


def _factor(
    y: Tensor, weights: Tensor, alpha: Tensor, filters: Tensor, lengths: Tensor | None, check: list[int] | None
) -> tuple[Tensor, Tensor]:
    """`A⁻¹ W y`, and what `gradients` needs of the solve: the factor, and the fit before it is rounded."""
    system = CoupledSystem(weights, alpha, filters, lengths)
    out, kept = _factor_outputs(y, *system)
    if native.run_coupled(native.COUPLED_SOLVE, y, *system, kept=kept, out=out, check=bool(check)) and check:
        _explain(y, system, check)
    return out, kept


def _gradient_outputs(
    y: Tensor,
    grad: Tensor,
    kept: Tensor,
    weights: Tensor,
    alpha: Tensor,
    filters: Tensor,
    lengths: Tensor | None,
    needs: list[bool],
) -> list[Tensor]:
    series, steps, channels = y.shape
    rows = torch.sym_max(steps - CoupledSystem(weights, alpha, filters, lengths).lags, 0)
    shapes = (y.shape, y.shape, (series, rows, channels), (series, *filters.shape[1:]))
    return [
        given.new_empty(shape if needed else (series, 0, 0))
        for given, shape, needed in zip((y, weights, alpha, filters), shapes, needs, strict=True)
    ]


def _gradients(
    y: Tensor,
    grad: Tensor,
    kept: Tensor,
    weights: Tensor,
    alpha: Tensor,
    filters: Tensor,
    lengths: Tensor | None,
    needs: list[bool],
) -> list[Tensor]:
    """Those of y, weights, alpha and filters, still to be summed to their shapes; empty where `needs` is False."""
    system = CoupledSystem(weights, alpha, filters, lengths)
    found = _gradient_outputs(y, grad, kept, *system, needs)
    if y.numel() == 0:
        return [gradient.zero_() for gradient in found]
    dy, dweights, dalpha, dfilters = (gradient if gradient.numel() else None for gradient in found)
    task, kept = native.COUPLED_GRADIENTS, kept.contiguous()
    native.run_coupled(task, y, *system, rhs=grad, kept=kept, out=dy, extra=dweights, dalpha=dalpha, dfilters=dfilters)
    return found


def _posterior_outputs(y: Tensor, noise: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return y.new_empty(y.shape), noise.new_empty(noise.shape)


def _posterior(
    y: Tensor, noise: Tensor, weights: Tensor, alpha: Tensor, filters: Tensor, lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """`diag(A⁻¹)`, and the white `noise [B, N T, C]` as N deviations of covariance `A⁻¹`."""
    out, deviations = _posterior_outputs(y, noise)
    system = CoupledSystem(weights, alpha, filters, lengths)
    native.run_coupled(native.COUPLED_POSTERIOR, y, *system, rhs=noise, out=out, extra=deviations)
    return out, deviations


solve = define(f"coupled_solve(Tensor y, Tensor? rhs, {_SYSTEM}, int[]? check) -> Tensor", _solve, _solve_output)
factor = define(f"coupled_factor(Tensor y, {_SYSTEM}, int[]? check) -> (Tensor, Tensor)", _factor, _factor_outputs)
gradients = define(
    f"coupled_gradients(Tensor y, Tensor grad, Tensor kept, {_SYSTEM}, bool[] needs) -> Tensor[]",
    _gradients,
    _gradient_outputs,
)
posterior = define(
    f"coupled_posterior(Tensor y, Tensor noise, {_SYSTEM}) -> (Tensor, Tensor)", _posterior, _posterior_outputs
)
