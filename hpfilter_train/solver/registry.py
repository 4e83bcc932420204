"""What all of our torch ops have in common: devices, vmap, autocast and the way into autograd."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from hpfilter_train.solver import native

# Library.define, unlike custom_op, does not import the compiler on the first call.
LIBRARY = torch.library.Library("hpfilter", "FRAGMENT")


def widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def transforms_active() -> bool:
    """Whether torch.func or forward-mode autograd may be tracking tensors that do not require a gradient."""
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def below_autograd(op: Callable[..., Any], *args: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args)


def define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """An op whose tensors are all 3-D, with the series first. The first one has the full number of series."""
    name = LIBRARY.define(schema)
    op = getattr(torch.ops.hpfilter, name).default
    LIBRARY.impl(name, kernel, "CPU")
    LIBRARY.impl(name, _on_accelerator(kernel), "CompositeExplicitAutograd")
    torch.library.register_fake(op, fake, lib=LIBRARY)
    torch.library.register_vmap(op, _folding(op), lib=LIBRARY)
    return op


@cache
def _warn_once(device: str) -> None:
    remedy = f"Put nvcc on PATH and run `{native.REINSTALL}` in the checkout." if device == "cuda" else ""
    warnings.warn(
        f"This build of hpfilter-train has no {device} kernels, so the solver copies its tensors to the CPU and back. "
        + (remedy or "Only CUDA kernels exist, and they are built wherever nvcc is found."),
        RuntimeWarning,
        stacklevel=2,
    )


def _on_accelerator(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        device = args[0].device
        if device.type == "cuda" and native.cuda_architectures():
            return kernel(*args)
        _warn_once(device.type)
        return tree_map_only(Tensor, lambda tensor: tensor.to(device), kernel(*tree_map_only(Tensor, Tensor.cpu, args)))

    return call


def _folding(op: Callable[..., Any]) -> Callable[..., Any]:
    def rule(info: Any, axes: tuple[Any, ...], *args: Any) -> tuple[Any, Any]:
        size = info.batch_size
        series = args[0].shape[1 if axes[0] == 0 else 0]

        def fold(value: Any, axis: Any) -> Any:
            if isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
                return [fold(*pair) for pair in zip(value, axis or [None] * len(value), strict=True)]
            if not isinstance(value, Tensor):
                return value
            stacked = value[None] if axis is None else value.movedim(axis, 0)
            return stacked.expand(size, series, -1, -1).flatten(0, 1)

        result = op(*map(fold, args, axes))
        unfolded = tree_map_only(Tensor, lambda tensor: tensor.unflatten(0, (size, series)), result)
        return unfolded, tree_map_only(Tensor, lambda _: 0, result)

    return rule


class Opaque(torch.autograd.Function):
    """Calls a function of tensors that has no derivative, and raises if one is asked for."""

    generate_vmap_rule = True

    @staticmethod
    def forward(function: Callable[..., Any], what: str, *tensors: Tensor | None) -> Any:
        return below_autograd(function, *tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.what = inputs[1]

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(f"{ctx.what} is not supported. Detach what should carry no gradient.")

    jvp = backward


def refuse_nested_jvp() -> None:
    # torch.func would take the tangent that a Function's jvp returns for a constant, and give zeros.
    if torch._functorch.eager_transforms.JVP_NESTING > 1:
        raise NotImplementedError("jvp of jvp through a solve is not supported. Use torch.func.hessian or jacrev.")
