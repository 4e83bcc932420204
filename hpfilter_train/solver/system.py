"""Brings the arguments of the Whittaker functions into the 3-D form that the ops take, and the results back."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hpfilter_train.solver.devices import widest
from hpfilter_train.solver.native import MAX_ORDER, MAX_PENALTIES

Alpha = float | Tensor | Sequence[float | Tensor]
Order = int | Sequence[int]

_KERNEL_DTYPES = (torch.float64, torch.float32)
# A factor on the penalty rows that touch padding: enough to keep the padding determined, too little to matter.
_UNTIED = 1e-30


class System(NamedTuple):
    """`A = diag(weights) + Σ Dᵀ diag(alpha) D`, in 3-D tensors whose size-1 axes are shared."""

    weights: Tensor
    times: Tensor | None
    alphas: list[Tensor]
    orders: list[int]

    def cpu(self) -> "System":
        times = None if self.times is None else self.times.cpu()
        return System(self.weights.cpu(), times, [alpha.cpu() for alpha in self.alphas], self.orders)


@runtime_checkable
class _Array(Protocol):
    """Whatever NumPy can take as it is, such as a pandas Series."""

    def __array__(self) -> np.ndarray: ...


@runtime_checkable
class _Table(Protocol):
    columns: object


def _from_array(name: str, given: _Array, masked_as: float) -> np.ndarray:
    """An array of floats that torch can share."""
    if isinstance(given, _Table):
        raise TypeError(
            f"{name} is a table, which has time down its rows, but here time is the second axis. Pass "
            f"{name}.to_numpy()[None], or use hpfilter_train.fill or hpfilter_train.filters.hpfilter."
        )
    array = np.asanyarray(given)
    if array.dtype.kind in "biu":
        array = array.astype(np.float64)
    if array.dtype.kind not in "fc":
        raise TypeError(f"{name} has dtype {array.dtype}. Convert it to numbers.")
    array = np.ma.filled(array, masked_as)
    shareable = array.flags.writeable and array.dtype.isnative and min(array.strides, default=0) >= 0
    return array if shareable else np.array(array, array.dtype.newbyteorder("="), order="C")


def as_values(name: str, values: Tensor | ArrayLike) -> Tensor:
    """A float32 or float64 tensor, with NaN where a NumPy array is masked."""
    if isinstance(values, Tensor):
        tensor = values
    else:
        tensor = torch.as_tensor(_from_array(name, values, np.nan) if isinstance(values, _Array) else values)
    if tensor.dtype in _KERNEL_DTYPES:
        return tensor
    if not tensor.is_floating_point():
        raise TypeError(f"{name} has dtype {tensor.dtype}, but the result is fractional. Pass {name}.double().")
    return tensor.float()


def restore_dtype(result: Tensor, given: Tensor | ArrayLike) -> Tensor:
    """Half precision is computed in float32, and stays so under autocast."""
    if not isinstance(given, Tensor) or given.dtype == result.dtype or torch.is_autocast_enabled(given.device.type):
        return result
    return result.to(given.dtype)


def in_rank(cube: Tensor, rank: int) -> Tensor:
    """`[B, T, C]` as `[T]`, `[B, T]` or itself."""
    if rank == 3:
        return cube
    return cube.squeeze(2 if rank == 2 else (0, 2))


def like_given(result: Tensor, given: Tensor | ArrayLike) -> Tensor:
    """A `[B, T, C]` result in the rank and dtype in which `y` was given."""
    rank = given.ndim if isinstance(given, Tensor) else as_values("y", given).ndim
    return restore_dtype(in_rank(result, rank), given)


def require_device(name: str, tensor: Tensor, leader: str, device: torch.device) -> None:
    if tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but {leader} is on {device}. Move it with .to('{device}').")


def _is_order(order: object) -> bool:
    return isinstance(order, int | Integral) and not isinstance(order, bool) and 1 <= int(order) <= MAX_ORDER


def as_orders(order: Order) -> list[int]:
    orders = order if isinstance(order, Sequence) else [order]
    if not 1 <= len(orders) <= MAX_PENALTIES or not all(map(_is_order, orders)):
        raise ValueError(
            f"order is {order!r}. Give a whole number from 1 to {MAX_ORDER}, or up to {MAX_PENALTIES} in a tuple."
        )
    return [int(one) for one in orders]


def require_one_order(what: str, order: Order) -> None:
    if isinstance(order, Sequence):
        raise ValueError(f"order is {order!r}, but {what} takes one alpha. Give a single order.")


def _as_cube(tensor: Tensor) -> Tensor:
    if tensor.ndim == 3:
        return tensor
    return tensor.unsqueeze(2) if tensor.ndim == 2 else tensor.reshape(1, -1, 1)


def beside(y: Tensor, name: str, value: Tensor | ArrayLike) -> Tensor:
    """`value` as a tensor of real numbers on the device of `y`."""
    if not isinstance(value, Tensor):
        if isinstance(value, _Array):
            # A masked weight is no weight. Any other masked value is an error, which NaN brings out.
            value = _from_array(name, value, 0 if name == "weights" else np.nan)
        value = torch.as_tensor(value, dtype=widest(y.device), device=y.device)
    if value.ndim == 0 and value.is_cpu:
        value = value.to(widest(y.device)) if value.dtype == torch.float64 else value
        value = value.to(y.device, non_blocking=y.is_cuda)
    require_device(name, value, "y", y.device)
    if value.is_complex():
        raise TypeError(f"{name} has dtype {value.dtype}. Pass real numbers.")
    return value


def _coefficient(name: str, value: float | Tensor, y: Tensor, steps: int) -> tuple[Tensor, int]:
    """The weights or one alpha in 3-D, and the rank in which it was given."""
    if isinstance(value, float | int | Real):
        return y.new_full((1, 1, 1), value, dtype=widest(y.device)), 0
    tensor = beside(y, name, value)
    full = (steps,) if y.ndim == 1 else (y.shape[0], steps, *y.shape[2:])
    rank_fits = tensor.ndim in (0, y.ndim) or (tensor.ndim, y.ndim) == (2, 3)
    if not rank_fits or any(size != 1 and size != whole for size, whole in zip(tensor.shape, full, strict=False)):
        shapes = f"{list(full)} or {list(full[:2])}" if y.ndim == 3 else f"{list(full)}"
        note = "" if name == "weights" else " Along time, alpha has T − order entries."
        raise ValueError(
            f"{name} has shape {list(tensor.shape)}, which does not fit y of shape {list(y.shape)}. Give a scalar or "
            f"shape {shapes}, with 1 for any shared axis.{note}"
        )
    if tensor.dtype not in _KERNEL_DTYPES:
        tensor = tensor.float()
    return _as_cube(tensor), tensor.ndim


def _times(given: Tensor, y: Tensor) -> tuple[Tensor, int]:
    """The times in 3-D, and the rank in which they were given."""
    times = beside(y, "times", given)
    series, steps = (1, y.shape[0]) if y.ndim == 1 else y.shape[:2]
    rank_fits = 1 <= times.ndim <= min(y.ndim, 2)
    if not rank_fits or times.shape[-1] != steps or times.shape[:-1] not in ((), (1,), (series,)):
        shapes = f"[{steps}]" if y.ndim == 1 else f"[{steps}] or [{series}, {steps}]"
        raise ValueError(f"times has shape {list(times.shape)}, but y has shape {list(y.shape)}. Give {shapes}.")
    if times.requires_grad and torch.is_grad_enabled():
        raise NotImplementedError("The smoother has no gradient for times. Pass times.detach().")
    return _as_cube(times.to(widest(y.device))), times.ndim


def _one_for_each(alpha: Alpha, order: Order, count: int) -> Sequence[float | Tensor]:
    if isinstance(alpha, Sequence):
        if len(alpha) == count:
            return alpha
    elif not isinstance(order, Sequence):
        return [alpha]
    raise ValueError(f"alpha does not match order={order!r}. Give one alpha for each order, both in tuples.")


def prepare(
    y: Tensor | ArrayLike, alpha: Alpha, weights: float | Tensor | None, times: Tensor | None, order: Order, check: bool
) -> tuple[Tensor, System, list[int]]:
    """`y [B, T, C]`, its system, and the ops' `check` argument."""
    values = as_values("y", y)
    if not 1 <= values.ndim <= 3:
        raise ValueError(f"y has shape {list(values.shape)}. Give [T], [B, T] or [B, T, C].")
    orders = as_orders(order)
    given_alphas = _one_for_each(alpha, order, len(orders))
    steps = values.shape[0 if values.ndim == 1 else 1]
    weights, weights_rank = _coefficient("weights", 1.0 if weights is None else weights, values, steps)
    times, times_rank = (None, 0) if times is None else _times(times, values)
    ranks = [values.ndim, weights_rank, times_rank]
    # Export needs sym_max, which torch 2.11 cannot compile for plain integers.
    at_least = max if isinstance(steps, int) else torch.sym_max
    alphas = []
    for given_alpha, one_order in zip(given_alphas, orders, strict=True):
        rows, rank = _coefficient("alpha", given_alpha, values, at_least(steps - one_order, 0))
        alphas.append(rows)
        ranks.append(rank)
    return _as_cube(values), System(weights, times, alphas, orders), ranks if check else []


def without_padding(y: Tensor, system: System, lengths: Tensor | Sequence[int]) -> tuple[System, Tensor]:
    """The system with everything beyond `lengths` cut loose, and the mask `[B, T, 1]` of the real steps."""
    lengths = torch.as_tensor(lengths)
    if lengths.shape != y.shape[:1] or lengths.is_floating_point():
        raise ValueError(f"lengths has shape {list(lengths.shape)}. Give one whole number for each of {len(y)} series.")
    ends = lengths.to(y.device, non_blocking=y.is_cuda)[:, None, None]
    real = torch.arange(y.shape[1], device=y.device)[:, None] < ends
    alphas = []
    for alpha, order in zip(system.alphas, system.orders, strict=True):
        untied = (alpha.detach() * _UNTIED).clamp_min(torch.finfo(alpha.dtype).tiny)
        alphas.append(torch.where(real[:, order:], alpha, untied))
    return System(system.weights.where(real, 0), system.times, alphas, system.orders), real
