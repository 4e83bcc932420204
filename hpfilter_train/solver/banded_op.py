"""The banded kernel as a torch op, with its derivatives.

A band is `[B, T, p + 1]`: `lower[t, k] = A[t + k, t]` and `upper[t, k] = A[t, t + k]`. The two hold the same values,
but get their own gradients, as the entries of a dense matrix do: with `u = A⁻ᵀ g`, `∂b = u` and `∂A = −u xᵀ`.
`layout` is empty to skip the checks, else what an error needs to name an index: (lower form, vector, *batch shape).
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from hpfilter_train.solver import native
from hpfilter_train.solver.checks import reject
from hpfilter_train.solver.ops import can_group
from hpfilter_train.solver.registry import Context, autograd_rule, below_autograd, define, refuse_nested_jvp


def shifted(steps: Tensor, offsets: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """`steps + offsets`, kept inside the series, and where it was inside already."""
    index = steps + offsets
    return index.clamp(0, length - 1), (index >= 0) & (index < length)


def _explain(band: Tensor, b: Tensor, pivots: Tensor, layout: list[int]) -> None:
    """Raise for the value or the pivot that the kernel flagged, at its index in what the caller gave."""
    lower, vector, *batch = layout
    # Under vmap there are more systems than the caller's batch shape says.
    batch = batch if torch.Size(batch).numel() == len(b) else [len(b)]
    steps, width = band.shape[1:]
    rows = [torch.nn.functional.pad(band[:, : max(steps - k, 0), k], (0, min(k, steps))) for k in range(width)]
    if not lower:
        rows = [row.roll(k, 1) for k, row in enumerate(rows)][::-1]
    ab = torch.stack(rows, 1)
    for name, tensor in (("ab", ab), ("b", b[..., 0] if vector else b)):
        tensor = tensor.reshape(*batch, *tensor.shape[1:])
        reject(name, tensor, ~tensor.isfinite(), f"{name} must be finite; put 0 where a value is missing.")
    pivots = pivots[:, 0, 0].reshape(batch)
    index = tuple((pivots >= 0).nonzero()[0].tolist())
    raise torch.linalg.LinAlgError(
        f"The matrix at batch index {', '.join(map(str, index)) or 0} is not positive definite: pivot "
        f"{int(pivots[index])} (counted from 0) is not positive. Check the order of the diagonals and `lower`; a "
        "smoothing matrix needs at least as many observations as its order."
    )


def _output(b: Tensor, *_: object) -> Tensor:
    return b.new_empty(b.shape)


def _kernel(b: Tensor, lower: Tensor, upper: Tensor, layout: list[int]) -> Tensor:
    out = _output(b)
    grouped = can_group(b)
    pivots = b.new_empty((len(b), 1, 1 if grouped else b.shape[2]), dtype=torch.float64)
    flags = native.run(native.BANDED, b, lower, out=out, extra=pivots, grouped=grouped, check=bool(layout))
    if flags and layout:
        _explain(lower, b, pivots, layout)
    return out


op = define("banded(Tensor b, Tensor lower, Tensor upper, int[] layout) -> Tensor", _kernel, _output)


def solve_band(lower: Tensor, upper: Tensor, b: Tensor, layout: list[int]) -> Tensor:
    return _differentiable(b, lower, upper, [int(number) for number in layout])


@autograd_rule(op)
def _differentiable(b: Tensor, lower: Tensor, upper: Tensor, layout: list[int]) -> Tensor:
    return _Banded.apply(b, lower, upper, _Layout(layout))


@dataclass(frozen=True)
class _Layout:
    numbers: list[int]


def _neighbours(band: Tensor, sign: int) -> tuple[Tensor, Tensor, Tensor]:
    """The offsets `k`, and `shifted` for `t + sign · k`."""
    steps, offsets = (torch.arange(size, device=band.device) for size in band.shape[1:])
    return offsets, *shifted(steps[:, None], sign * offsets, band.shape[1])


class _Banded(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(b: Tensor, lower: Tensor, upper: Tensor, layout: _Layout) -> Tensor:
        return below_autograd(op, b, lower, upper, layout.numbers)

    @staticmethod
    def setup_context(ctx: Context, inputs: tuple[Tensor, Tensor, Tensor, _Layout], output: Tensor) -> None:
        _b, lower, upper, _layout = inputs
        ctx.save_for_backward(lower, upper, output)
        ctx.save_for_forward(lower, upper, output)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None]:
        lower, upper, x = ctx.saved_tensors
        u = solve_band(upper, lower, grad, [])
        _b, needs_lower, needs_upper, _layout = ctx.needs_input_grad
        if not needs_lower and not needs_upper:
            return u, None, None, None
        offsets, later, inside = _neighbours(lower, 1)
        dlower = -(u[:, later] * x[:, :, None]).sum(3).where(inside, 0)
        dupper = -(u[:, :, None] * x[:, later]).sum(3).where(inside & (offsets > 0), 0)
        return u, dlower.to(lower.dtype), dupper.to(upper.dtype), None

    @staticmethod
    def jvp(ctx: Context, db: Tensor, dlower: Tensor, dupper: Tensor, _: None) -> Tensor:
        refuse_nested_jvp()
        lower, upper, x = ctx.saved_tensors
        offsets, later, inside = _neighbours(lower, 1)
        change = db - (dupper.where(inside & (offsets > 0), 0)[..., None] * x[:, later]).sum(2)
        offsets, earlier, inside = _neighbours(lower, -1)
        change = change - (dlower[:, earlier, offsets].where(inside, 0)[..., None] * x[:, earlier]).sum(2)
        return solve_band(lower, upper, change.to(x.dtype), [])
