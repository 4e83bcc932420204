"""What the guards share: their error, stopping all ranks together, and tracing a fault to its origin."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.types import STEP_OUTPUT
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import shorten

MOST_NAMED = 5
# They are large by nature, so they cannot point to a series.
_TIME_KEYS = ("times", "days")


class GuardError(InputError):
    """A guard stopped the training. It is a kind of bad input, so one handler catches both.

    >>> from hpfilter_train.training import GuardError
    >>> from hpfilter_train import InputError
    >>> try:
    ...     raise GuardError("The loss is NaN at step 3.")
    ... except InputError as error:
    ...     print(error)
    The loss is NaN at step 3.
    """


def message_of_any_rank(trainer: Trainer, message: str | None) -> str | None:
    """The first rank's message, on all ranks. A rank that raised alone would leave the others waiting."""
    if trainer.world_size == 1:
        return message
    if not trainer.strategy.reduce_boolean_decision(message is not None, all=False):
        return None
    messages = [trainer.strategy.broadcast(message, rank) for rank in range(trainer.world_size)]
    return next(f"Rank {rank}: {found}" for rank, found in enumerate(messages) if found)


def floats_in(value: object) -> list[Tensor]:
    leaves = tree_leaves(vars(value) if is_dataclass(value) else value)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf.is_floating_point()]


def gradients_of(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}


def not_finite(gradients: Mapping[str, Tensor]) -> list[str]:
    return [name for name, gradient in gradients.items() if not gradient.to_dense().isfinite().all()]


@dataclass
class Trace:
    loss: float
    module: str | None  # the first whose output was not finite
    rows: list[int]  # of the batch
    why: str  # how the rows were chosen


def trace(model: nn.Module, batch: object, step: Callable[[], STEP_OUTPUT]) -> Trace:
    """Run `step`, which computes the loss on `batch`, and watch every module's output."""
    inputs = floats_in(batch)
    size = len(inputs[0]) if inputs and inputs[0].ndim else 0
    names = {module: name or "the model" for name, module in model.named_modules()}
    culprit: str | None = None
    culprit_rows: list[int] = []

    def watch(module: nn.Module, _: object, output: object) -> None:
        nonlocal culprit, culprit_rows
        outputs = floats_in(output)
        if culprit is None and not all(tensor.isfinite().all() for tensor in outputs):
            culprit = f"{names[module]} ({type(module).__name__})"
            culprit_rows = _rows_not_finite(outputs, size)

    handles = [module.register_forward_hook(watch) for module in names]
    try:
        result = step()
    finally:
        for handle in handles:
            handle.remove()
    assert result is not None
    loss = (result["loss"] if isinstance(result, Mapping) else result).item()
    if input_rows := _rows_not_finite(inputs, size):
        return Trace(loss, culprit, input_rows, "non-finite input")
    if culprit_rows or not size:
        return Trace(loss, culprit, culprit_rows, "non-finite output")
    return Trace(loss, culprit, _row_with_largest_input(batch, size), "the largest input")


def _by_row(tensors: list[Tensor], size: int) -> list[Tensor]:
    """Those that have a row for each series of the batch, as `[size, cells]`."""
    return [tensor.reshape(size, -1) for tensor in tensors if tensor.shape[:1] == (size,) and tensor.numel()]


def _rows_not_finite(tensors: list[Tensor], size: int) -> list[int]:
    bad = torch.zeros(size, dtype=torch.bool)
    for rows in _by_row(tensors, size):
        bad |= ~rows.isfinite().all(1).cpu()
    return bad.nonzero()[:, 0].tolist()


def _row_with_largest_input(batch: object, size: int) -> list[int]:
    if isinstance(batch, Mapping):
        batch = [value for key, value in batch.items() if key not in _TIME_KEYS]
    peaks = [rows.abs().amax(1).float().cpu() for rows in _by_row(floats_in(batch), size)]
    if not peaks:
        return []
    return [int(torch.stack(peaks).amax(0).argmax())]


def describe_trace(found: Trace, labels: list[str] | None) -> str:
    origin = f"The first non-finite output came from {found.module}." if found.module else "All outputs were finite."
    if not found.rows:
        return origin
    names = [labels[row] if labels else f"in row {row}" for row in found.rows]
    return f"{origin} Series {shorten(names, MOST_NAMED)} had {found.why}."
