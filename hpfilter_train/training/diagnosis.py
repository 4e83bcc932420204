"""What the guards share: their error, stopping all ranks together, and tracing a fault to its origin."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from hpfilter_train.errors import InputError


class GuardError(InputError):
    """A guard stopped the training."""


def agree(trainer: Trainer, message: str | None) -> str | None:
    """The first rank's message, on all ranks. A rank that raised alone would leave the others waiting."""
    if trainer.world_size == 1:
        return message
    if not trainer.strategy.reduce_boolean_decision(message is not None, all=False):
        return None
    messages = [trainer.strategy.broadcast(message, rank) for rank in range(trainer.world_size)]
    return next(f"Rank {rank}: {found}" for rank, found in enumerate(messages) if found)


def floats_in(value: Any) -> list[Tensor]:
    leaves = tree_leaves(vars(value) if hasattr(value, "__dataclass_fields__") else value)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf.is_floating_point()]


def _bad_rows(tensors: list[Tensor], size: int) -> list[int]:
    rows = [~tensor.isfinite().reshape(size, -1).all(1).cpu() for tensor in tensors if tensor.shape[:1] == (size,)]
    return torch.stack(rows).any(0).nonzero()[:, 0].tolist() if rows else []


@dataclass
class Trace:
    loss: float
    module: str | None  # the first whose output was not finite
    rows: list[int]  # of the batch
    why: str  # how the rows were chosen


def trace(model: nn.Module, batch: Any, step: Callable[[], Any]) -> Trace:
    """Run `step`, which computes the loss on `batch`, and watch every module's output."""
    inputs = floats_in(batch)
    size = len(inputs[0]) if inputs and inputs[0].ndim else 0
    found: list[tuple[str, list[int]]] = []
    names = {module: name for name, module in model.named_modules()}

    def watch(module: nn.Module, _: Any, output: Any) -> None:
        outputs = floats_in(output)
        if not found and not all(tensor.isfinite().all() for tensor in outputs):
            found.append((f"{names[module] or 'the model'} ({type(module).__name__})", _bad_rows(outputs, size)))

    handles = [module.register_forward_hook(watch) for module in names]
    try:
        result = step()
    finally:
        for handle in handles:
            handle.remove()
    loss = float((result["loss"] if isinstance(result, Mapping) else result).detach())
    module, rows = found[0] if found else (None, [])
    if bad := _bad_rows(inputs, size):
        return Trace(loss, module, bad, "non-finite input")
    if rows or not size:
        return Trace(loss, module, rows, "non-finite output")
    # Times and dates are large by nature, so they cannot point to a series.
    if isinstance(batch, Mapping):
        inputs = floats_in([value for key, value in batch.items() if key not in ("times", "days")])
    peaks = [x.abs().reshape(size, -1).amax(1).float().cpu() for x in inputs if x.shape[:1] == (size,) and x.numel()]
    return Trace(loss, module, [int(torch.stack(peaks).amax(0).argmax())] if peaks else [], "the largest input")


def describe_trace(found: Trace, labels: list[str] | None) -> str:
    names = [labels[row] if labels else f"in row {row}" for row in found.rows]
    shown = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    origin = f"The first non-finite output came from {found.module}." if found.module else "All outputs were finite."
    return f"{origin} Series {shown} had {found.why}." if names else origin
