"""The Whittaker kernels as torch ops, without their derivatives.

Each takes `y [B, T, C]`, and `weights`, `times [., T, 1]` and `alphas` as 3-D tensors whose size-1 axes are shared.
`check` holds the ranks in which the caller gave y, weights, times and each alpha, or nothing to skip the checks.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hpfilter_train.solver import checks, native
from hpfilter_train.solver.registry import define, widest

_SYSTEM = "Tensor weights, Tensor? times, Tensor[] alphas, int[] orders"


def can_group(y: Tensor) -> bool:
    """Whether a lane should take all channels of a series: there must be lanes to fill, and room to hold them."""
    series, steps, channels = y.shape
    return y.is_cpu and channels > 1 and series >= 8 and steps * channels <= 1 << 17


def _shares_channels(weights: Tensor, alphas: Sequence[Tensor]) -> bool:
    return weights.shape[2] == 1 and all(alpha.shape[2] == 1 for alpha in alphas)


def _run(task: int, y: Tensor, system: Sequence[Any], check: Sequence[int] = (), **arrays: Any) -> None:
    weights, times, alphas, orders = system
    times = None if times is None else times.double()
    grouped = task != native.VARIANCE and can_group(y) and _shares_channels(weights, alphas)
    settings: dict[str, Any] = {"grouped": grouped, "check": bool(check), "step_ratio": checks.step_ratio(max(orders))}
    flags = native.run(task, y, weights, times=times, alphas=alphas, orders=orders, **settings, **arrays)
    if check and flags & native.BAD_VALUE:
        checks.reject_values(y, weights, times, alphas, list(check))
    if flags & native.UNEVEN and times is not None:
        checks.warn_if_uneven(times, max(orders))


def _solve_output(y: Tensor, rhs: Tensor | None, *_: Any) -> Tensor:
    return (y if rhs is None else rhs).new_empty(y.shape)


def _solve(y: Tensor, rhs: Tensor | None, *arguments: Any) -> Tensor:
    out = _solve_output(y, rhs)
    _run(native.SOLVE, y, arguments[:4], arguments[4], rhs=rhs, out=out)
    return out


def _gradient_outputs(y: Tensor, _: Tensor, *arguments: Any, channels: int | None = None) -> list[Tensor]:
    weights, _, alphas, orders, needs = arguments
    series, steps, all_channels = y.shape
    if channels is None:
        channels = 1 if _shares_channels(weights, alphas) else all_channels
    rows = [torch.sym_min(torch.sym_max(steps - k, 0), alpha.shape[1]) for alpha, k in zip(alphas, orders, strict=True)]
    shapes = [(steps, all_channels), *((count, channels) for count in (steps, *rows))]
    return [
        like.new_empty((series, *(shape if needed else (0, 0))))
        for like, shape, needed in zip((y, weights, *alphas), shapes, needs, strict=True)
    ]


def _gradients(y: Tensor, grad: Tensor, *arguments: Any) -> list[Tensor]:
    shared = _shares_channels(arguments[0], arguments[2])
    outputs = _gradient_outputs(y, grad, *arguments, channels=1 if shared and can_group(y) else y.shape[2])
    out, extra, *rows = (output if output.numel() else None for output in outputs)
    _run(native.GRADIENTS, y, arguments[:4], rhs=grad, out=out, extra=extra, rows=rows)
    if shared and y.shape[2] != 1 and not can_group(y):
        pairs = zip(outputs[1:], arguments[4][1:], strict=True)
        outputs[1:] = [output.sum(2, keepdim=True) if needed else output for output, needed in pairs]
    return outputs


def _score_outputs(y: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    shape, dtype = (y.shape[0], 1, y.shape[2]), widest(y.device)
    return y.new_zeros(shape, dtype=dtype), y.new_zeros(shape, dtype=dtype)


def _score(y: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    objective, logdet = _score_outputs(y)
    _run(native.SCORE, y, arguments[:4], arguments[4], out=objective, extra=logdet)
    return objective, logdet


def _variance_outputs(y: Tensor, *arguments: Any) -> list[Tensor]:
    series, steps, channels = y.shape
    orders = arguments[3] if arguments[4] else ()
    return [y.new_empty((series, torch.sym_max(steps - order, 0), channels)) for order in (0, *orders)]


def _variance(y: Tensor, *arguments: Any) -> list[Tensor]:
    out, *rows = _variance_outputs(y, *arguments)
    _run(native.VARIANCE, y, arguments[:4], out=out, rows=[row if row.numel() else None for row in rows])
    return [out, *rows]


# A⁻¹ W y; or A⁻¹ rhs, where y only marks the gaps.
solve = define(f"solve(Tensor y, Tensor? rhs, {_SYSTEM}, int[]? check) -> Tensor", _solve, _solve_output)
# Of y, weights and each alpha, still to be summed to their shapes; empty where not needed.
gradients = define(
    f"gradients(Tensor y, Tensor grad, {_SYSTEM}, bool[] needs) -> Tensor[]", _gradients, _gradient_outputs
)
# The minimised objective and log det A, each [B, 1, C].
score = define(f"score(Tensor y, {_SYSTEM}, int[] check) -> (Tensor, Tensor)", _score, _score_outputs)
# diag(A⁻¹) and, if `rows`, diag(D A⁻¹ Dᵀ) for each penalty.
variance = define(f"variance(Tensor y, {_SYSTEM}, bool rows) -> Tensor[]", _variance, _variance_outputs)
