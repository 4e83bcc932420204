"""The Whittaker kernels as torch ops, without their derivatives.

Each takes `y [B, T, C]`, and `weights`, `times [., T, 1]` and `alphas` as 3-D tensors whose size-1 axes are shared.
`check` holds the ranks in which the caller gave y, weights, times and each alpha, or nothing to skip the checks.
Exported models store these schemas, so they never change.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from hpfilter_train.solver import checks, native
from hpfilter_train.solver.devices import widest
from hpfilter_train.solver.registry import define
from hpfilter_train.solver.system import System

_SYSTEM = "Tensor weights, Tensor? times, Tensor[] alphas, int[] orders"
# Fewer series would leave vector lanes idle, and more cells in a lane would take too much workspace.
_FEWEST_GROUPED_SERIES = 8
_MOST_GROUPED_CELLS = 1 << 17
_GROUPING_TASKS = (native.SOLVE, native.GRADIENTS, native.SCORE)


def can_group(y: Tensor) -> bool:
    """Whether a lane should take all channels of a series."""
    series, steps, channels = y.shape
    return y.is_cpu and channels > 1 and series >= _FEWEST_GROUPED_SERIES and steps * channels <= _MOST_GROUPED_CELLS


def _shares_channels(weights: Tensor, alphas: Sequence[Tensor]) -> bool:
    return weights.shape[2] == 1 and all(alpha.shape[2] == 1 for alpha in alphas)


def _run(
    task: int,
    y: Tensor,
    system: System,
    *,
    out: Tensor | None,
    rhs: Tensor | None = None,
    extra: Tensor | None = None,
    rows: Sequence[Tensor | None] = (),
    check: Sequence[int] | None = None,
) -> None:
    """Fill `out`, `extra` and `rows`, whose meaning for each task is in csrc/api.h."""
    weights, times, alphas, orders = system
    times = None if times is None else times.double()
    flags = native.run(
        task,
        y,
        weights,
        times=times,
        alphas=alphas,
        orders=orders,
        rhs=rhs,
        out=out,
        extra=extra,
        rows=rows,
        grouped=task in _GROUPING_TASKS and can_group(y) and _shares_channels(weights, alphas),
        check=bool(check),
        step_ratio=checks.step_ratio(max(orders)),
    )
    if check and flags & native.BAD_VALUE:
        checks.reject_values(y, weights, times, alphas, check)
    if flags & native.UNEVEN and times is not None:
        checks.warn_if_uneven(times, max(orders))


def _unless_empty(tensor: Tensor) -> Tensor | None:
    return tensor if tensor.numel() else None


def _solve_output(y: Tensor, rhs: Tensor | None, *_: object) -> Tensor:
    return (y if rhs is None else rhs).new_empty(y.shape)


def _solve(
    y: Tensor,
    rhs: Tensor | None,
    weights: Tensor,
    times: Tensor | None,
    alphas: list[Tensor],
    orders: list[int],
    check: list[int] | None,
) -> Tensor:
    """`A⁻¹ W y`; or `A⁻¹ rhs`, where `y` only marks the gaps."""
    out = _solve_output(y, rhs)
    _run(native.SOLVE, y, System(weights, times, alphas, orders), rhs=rhs, out=out, check=check)
    return out


def _empty_gradients(y: Tensor, system: System, needs: list[bool], channels: int) -> list[Tensor]:
    """For y, the weights and each alpha. All but the first have `channels` channels."""
    series, steps, y_channels = y.shape
    shapes = [(series, steps, y_channels), (series, steps, channels)]
    for alpha, order in zip(system.alphas, system.orders, strict=True):
        rows = torch.sym_min(torch.sym_max(steps - order, 0), alpha.shape[1])
        shapes.append((series, rows, channels))
    inputs = (y, system.weights, *system.alphas)
    return [
        given.new_empty(shape if needed else (series, 0, 0))
        for given, shape, needed in zip(inputs, shapes, needs, strict=True)
    ]


def _gradient_outputs(
    y: Tensor,
    grad: Tensor,
    weights: Tensor,
    times: Tensor | None,
    alphas: list[Tensor],
    orders: list[int],
    needs: list[bool],
) -> list[Tensor]:
    channels = 1 if _shares_channels(weights, alphas) else y.shape[2]
    return _empty_gradients(y, System(weights, times, alphas, orders), needs, channels)


def _gradients(
    task: int,
    y: Tensor,
    grad: Tensor,
    weights: Tensor,
    times: Tensor | None,
    alphas: list[Tensor],
    orders: list[int],
    needs: list[bool],
) -> list[Tensor]:
    """Those of y, the weights and each alpha, still to be summed to their shapes; empty where `needs` is False."""
    system = System(weights, times, alphas, orders)
    shared = _shares_channels(weights, alphas)
    channels = 1 if shared and task in _GROUPING_TASKS and can_group(y) else y.shape[2]
    dy, dweights, *dalphas = _empty_gradients(y, system, needs, channels)
    rows = [_unless_empty(dalpha) for dalpha in dalphas]
    _run(task, y, system, rhs=grad, out=_unless_empty(dy), extra=_unless_empty(dweights), rows=rows)
    coefficients = [dweights, *dalphas]
    if shared and channels != 1:
        _needs_y, *needs_coefficients = needs
        pairs = zip(coefficients, needs_coefficients, strict=True)
        coefficients = [gradient.sum(2, keepdim=True) if needed else gradient for gradient, needed in pairs]
    return [dy, *coefficients]


def _score_outputs(y: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    shape = (y.shape[0], 1, y.shape[2])
    dtype = widest(y.device)
    return y.new_zeros(shape, dtype=dtype), y.new_zeros(shape, dtype=dtype)


def _score(
    y: Tensor, weights: Tensor, times: Tensor | None, alphas: list[Tensor], orders: list[int], check: list[int]
) -> tuple[Tensor, Tensor]:
    """The minimised objective and `log det A`, each `[B, 1, C]`."""
    objective, logdet = _score_outputs(y)
    _run(native.SCORE, y, System(weights, times, alphas, orders), out=objective, extra=logdet, check=check)
    return objective, logdet


def _variance_outputs(
    y: Tensor, weights: Tensor, times: Tensor | None, alphas: list[Tensor], orders: list[int], rows: bool
) -> list[Tensor]:
    series, steps, channels = y.shape
    outputs = [y.new_empty(y.shape)]
    if rows:
        outputs += [y.new_empty((series, torch.sym_max(steps - order, 0), channels)) for order in orders]
    return outputs


def _variance(
    y: Tensor, weights: Tensor, times: Tensor | None, alphas: list[Tensor], orders: list[int], rows: bool
) -> list[Tensor]:
    """`diag(A⁻¹)` and, if `rows`, `diag(D A⁻¹ Dᵀ)` for each penalty."""
    out, *of_rows = _variance_outputs(y, weights, times, alphas, orders, rows)
    system = System(weights, times, alphas, orders)
    _run(native.VARIANCE, y, system, out=out, rows=[_unless_empty(part) for part in of_rows])
    return [out, *of_rows]


def _one_sided_output(y: Tensor, *_: object) -> Tensor:
    return y.new_empty(y.shape)


def _one_sided(
    y: Tensor, weights: Tensor, times: Tensor | None, alphas: list[Tensor], orders: list[int], check: list[int] | None
) -> Tensor:
    """The one-sided filter, for one order. It holds from the step with the order-th observation on."""
    out = _one_sided_output(y)
    _run(native.ONE_SIDED, y, System(weights, times, alphas, orders), out=out, check=check)
    return out


_GRADIENTS = f"(Tensor y, Tensor grad, {_SYSTEM}, bool[] needs) -> Tensor[]"

solve = define(f"solve(Tensor y, Tensor? rhs, {_SYSTEM}, int[]? check) -> Tensor", _solve, _solve_output)
gradients = define(f"gradients{_GRADIENTS}", partial(_gradients, native.GRADIENTS), _gradient_outputs)
score = define(f"score(Tensor y, {_SYSTEM}, int[] check) -> (Tensor, Tensor)", _score, _score_outputs)
variance = define(f"variance(Tensor y, {_SYSTEM}, bool rows) -> Tensor[]", _variance, _variance_outputs)
one_sided = define(f"one_sided(Tensor y, {_SYSTEM}, int[]? check) -> Tensor", _one_sided, _one_sided_output)
one_sided_gradients = define(
    f"one_sided_gradients{_GRADIENTS}", partial(_gradients, native.ONE_SIDED_GRADIENTS), _gradient_outputs
)
