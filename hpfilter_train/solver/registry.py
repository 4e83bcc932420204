"""What all of our torch ops have in common: devices, vmap, autocast and the way into autograd."""

from collections.abc import Callable, Sequence
from typing import NoReturn, ParamSpec, Protocol

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from hpfilter_train.solver.devices import Outputs, on_accelerator

# Library.define, unlike custom_op, does not import the compiler on the first call.
LIBRARY = torch.library.Library("hpfilter", "FRAGMENT")

Arguments = ParamSpec("Arguments")
# The axis that vmap maps over in one argument of an op, or in each tensor of a list.
MappedAxis = int | Sequence[int | None] | None


class Context(Protocol):
    """The `ctx` of a `torch.autograd.Function`, which torch leaves untyped."""

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...
    def save_for_forward(self, *tensors: Tensor | None) -> None: ...
    def mark_non_differentiable(self, *tensors: Tensor) -> None: ...
    def set_materialize_grads(self, value: bool) -> None: ...


class VmapInfo(Protocol):
    batch_size: int


def transforms_active() -> bool:
    """Whether torch.func or forward-mode autograd may be tracking tensors that do not require a gradient."""
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def below_autograd(op: Callable[Arguments, Outputs], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Outputs:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args, **kwargs)


def define(
    schema: str, kernel: Callable[Arguments, Outputs], fake: Callable[..., Outputs]
) -> Callable[Arguments, Outputs]:
    """An op whose tensors are all 3-D, with the series first. The first one has the full number of series.

    `fake` takes the kernel's arguments, and gives outputs of the right shape without filling them.
    """
    name = LIBRARY.define(schema)
    op = getattr(torch.ops.hpfilter, name).default
    LIBRARY.impl(name, kernel, "CPU")
    LIBRARY.impl(name, on_accelerator(kernel), "CompositeExplicitAutograd")
    torch.library.register_fake(op, fake, lib=LIBRARY)
    torch.library.register_vmap(op, _vmap_rule(op), lib=LIBRARY)
    return op


def autograd_rule(
    op: Callable[..., Outputs],
) -> Callable[[Callable[Arguments, Outputs]], Callable[Arguments, Outputs]]:
    """Makes a function with the arguments of `op` its rule for autograd, and the way to call it."""

    def register(rule: Callable[Arguments, Outputs]) -> Callable[Arguments, Outputs]:
        LIBRARY.impl(op, rule, "Autograd")

        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Outputs:
            # The compiler must see the op, but torch.func must meet the rule's Function before any op.
            if torch.compiler.is_compiling():
                return op(*args, **kwargs)
            return rule(*args, **kwargs)

        return call

    return register


def _vmap_rule(op: Callable[..., Outputs]) -> Callable[..., tuple[Outputs, object]]:
    """The mapped axis is folded into the series, so that one call of the op serves all of it."""

    def rule(info: VmapInfo, axes: tuple[MappedAxis, ...], first: Tensor, *others: object) -> tuple[Outputs, object]:
        size = info.batch_size
        series = first.shape[1 if axes[0] == 0 else 0]

        def fold(value: object, axis: MappedAxis) -> object:
            if isinstance(value, Tensor):
                stacked = value.movedim(axis, 0) if isinstance(axis, int) else value[None]
                return stacked.expand(size, series, -1, -1).flatten(0, 1)
            if isinstance(value, list | tuple):
                item_axes = axis if isinstance(axis, Sequence) else [None] * len(value)
                return [fold(item, item_axis) for item, item_axis in zip(value, item_axes, strict=True)]
            return value

        outputs = op(*map(fold, (first, *others), axes))
        unfolded = tree_map_only(Tensor, lambda tensor: tensor.unflatten(0, (size, series)), outputs)
        return unfolded, tree_map_only(Tensor, lambda _: 0, outputs)

    return rule


def refuse_derivative(what: str) -> NoReturn:
    raise NotImplementedError(f"{what} is not supported. Detach what should carry no gradient.")


class _OpaqueContext(Context, Protocol):
    what: str


class Opaque(torch.autograd.Function):
    """Calls a function of tensors that has no derivative, and raises if one is asked for."""

    generate_vmap_rule = True

    @staticmethod
    def forward(function: Callable[..., Outputs], what: str, *tensors: Tensor | None) -> Outputs:
        return below_autograd(function, *tensors)

    @staticmethod
    def setup_context(ctx: _OpaqueContext, inputs: tuple[object, ...], output: object) -> None:
        _function, what, *_tensors = inputs
        ctx.what = str(what)

    @staticmethod
    def backward(ctx: _OpaqueContext, *_: Tensor | None) -> NoReturn:
        refuse_derivative(ctx.what)

    jvp = backward


def refuse_nested_jvp() -> None:
    # torch.func would take the tangent that a Function's jvp returns for a constant, and give zeros.
    if torch._functorch.eager_transforms.JVP_NESTING > 1:
        raise NotImplementedError("jvp of jvp through a solve is not supported. Use torch.func.hessian or jacrev.")
