"""Brings the arguments of the Whittaker functions into the 3-D form that the ops take."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hpfilter_train.solver.native import MAX_ORDER, MAX_PENALTIES
from hpfilter_train.solver.registry import widest

Alpha = float | Tensor | Sequence[float | Tensor]
Order = int | Sequence[int]

# A factor on the penalty rows that touch padding: enough to keep the padding determined, too little to matter.
_UNTIED = 1e-30


class System(NamedTuple):
    weights: Tensor
    times: Tensor | None
    alphas: list[Tensor]
    orders: list[int]


def as_values(name: str, values: Any) -> Tensor:
    """A float32 or float64 tensor."""
    values = torch.as_tensor(values) if not isinstance(values, Tensor) else values
    if not values.is_floating_point():
        raise TypeError(f"{name} has dtype {values.dtype}, but the result is fractional. Pass {name}.double().")
    return values if values.dtype in (torch.float64, torch.float32) else values.float()


def restore_dtype(result: Tensor, given: Any) -> Tensor:
    """Half precision is computed in float32, and stays so under autocast."""
    if not isinstance(given, Tensor) or given.dtype == result.dtype or torch.is_autocast_enabled(given.device.type):
        return result
    return result.to(given.dtype)


def require_device(name: str, tensor: Tensor, leader: str, device: torch.device) -> None:
    if tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but {leader} is on {device}. Move it with .to('{device}').")


def as_orders(order: Order) -> list[int]:
    orders: list[Any] = list(order) if isinstance(order, tuple | list) else [order]
    valid = all(isinstance(k, Integral) and not isinstance(k, bool) and 1 <= int(k) <= MAX_ORDER for k in orders)
    if not valid or not 1 <= len(orders) <= MAX_PENALTIES:
        raise ValueError(f"order is {order!r}. Give a whole number from 1 to {MAX_ORDER}, or up to 6 in a tuple.")
    return [int(k) for k in orders]


def _tensor(name: str, value: Any, y: Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        value = torch.as_tensor(value, dtype=widest(y.device), device=y.device)
    if value.ndim == 0 and value.is_cpu:
        value = value.to(y.device, non_blocking=y.is_cuda)
    require_device(name, value, "y", y.device)
    if value.is_complex():
        raise TypeError(f"{name} has dtype {value.dtype}. Pass real numbers.")
    return value


def _cube(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim == 3 else tensor[..., None] if tensor.ndim == 2 else tensor.reshape(1, -1, 1)


def _coefficient(name: str, value: Any, y: Tensor, steps: int) -> tuple[Tensor, int]:
    if isinstance(value, float | int | Real):
        return y.new_full((1, 1, 1), value, dtype=widest(y.device)), 0  # type: ignore[arg-type]
    value = _tensor(name, value, y)
    full = (steps,) if y.ndim == 1 else (y.shape[0], steps, *y.shape[2:])
    fits = value.ndim in (0, y.ndim) or (value.ndim, y.ndim) == (2, 3)
    if not fits or any(size != 1 and size != whole for size, whole in zip(value.shape, full, strict=False)):
        rows = " Along time, alpha has T − order entries." if name != "weights" else ""
        raise ValueError(
            f"{name} has shape {list(value.shape)}, which does not fit y of shape {list(y.shape)}. Give a scalar or "
            f"shape {list(full)}{f' or {list(full[:2])}' if y.ndim == 3 else ''}, with 1 for any shared axis.{rows}"
        )
    return _cube(value if value.dtype in (torch.float64, torch.float32) else value.float()), value.ndim


def _times(times: Any, y: Tensor) -> tuple[Tensor, int]:
    times = _tensor("times", times, y)
    series, steps = (1, y.shape[0]) if y.ndim == 1 else y.shape[:2]
    if (
        not 1 <= times.ndim <= min(y.ndim, 2)
        or times.shape[-1] != steps
        or times.shape[:-1] not in ((), (1,), (series,))
    ):
        shapes = f"[{steps}]" + (f" or [{series}, {steps}]" if y.ndim > 1 else "")
        raise ValueError(f"times has shape {list(times.shape)}, but y has shape {list(y.shape)}. Give {shapes}.")
    if times.requires_grad and torch.is_grad_enabled():
        raise NotImplementedError("The smoother has no gradient for times. Pass times.detach().")
    return _cube(times.to(widest(y.device))), times.ndim


def prepare(
    y: Any, alpha: Any, weights: Any, times: Any, order: Order, check: bool
) -> tuple[Tensor, System, list[int]]:
    """`y [B, T, C]`, its system, and the ops' `check` argument."""
    y = as_values("y", y)
    if not 1 <= y.ndim <= 3:
        raise ValueError(f"y has shape {list(y.shape)}. Give [T], [B, T] or [B, T, C].")
    orders, several = as_orders(order), isinstance(alpha, tuple | list)
    if (isinstance(order, tuple | list) or several) and (not several or len(alpha) != len(orders)):
        raise ValueError(f"alpha does not match order={order!r}. Give one alpha for each order, both in tuples.")
    steps = y.shape[0 if y.ndim == 1 else 1]
    weights, weights_rank = _coefficient("weights", 1.0 if weights is None else weights, y, steps)
    times, times_rank = (None, 0) if times is None else _times(times, y)
    # Export needs sym_max, which torch 2.11 cannot compile for plain integers.
    at_least = max if isinstance(steps, int) else torch.sym_max
    alphas = [
        _coefficient("alpha", one, y, at_least(steps - k, 0))
        for one, k in zip(alpha if several else [alpha], orders, strict=True)
    ]
    ranks = [y.ndim, weights_rank, times_rank, *(rank for _, rank in alphas)] if check else []
    return _cube(y), System(weights, times, [one for one, _ in alphas], orders), ranks


def without_padding(y: Tensor, system: System, lengths: Any) -> tuple[System, Tensor]:
    """The system with everything beyond `lengths` cut loose, and the mask `[B, T, 1]` of the real steps."""
    lengths = torch.as_tensor(lengths)
    if lengths.shape != y.shape[:1] or lengths.is_floating_point():
        raise ValueError(f"lengths has shape {list(lengths.shape)}. Give one whole number for each of {len(y)} series.")
    ends = lengths.to(y.device, non_blocking=y.is_cuda)[:, None, None]
    real = torch.arange(y.shape[1], device=y.device)[:, None] < ends
    alphas = [
        torch.where(real[:, order:], alpha, (alpha.detach() * _UNTIED).clamp_min(torch.finfo(alpha.dtype).tiny))
        for alpha, order in zip(system.alphas, system.orders, strict=True)
    ]
    return System(system.weights.where(real, 0), system.times, alphas, system.orders), real
