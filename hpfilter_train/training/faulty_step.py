"""Runs a step that the loss guard has stopped once more, to explain it, and saves it for `hpfilter replay`."""

import inspect
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor
from torch.utils._pytree import tree_map_only

from hpfilter_train.errors import InputError
from hpfilter_train.stored.checkpoint import write_checkpoint
from hpfilter_train.training.datamodule import ReconstructionData
from hpfilter_train.training.diagnosis import Trace, describe_trace, trace
from hpfilter_train.training.module import ReconstructionModule


@dataclass
class TrainingStep:
    batch: Any  # of any module
    index: int
    random_state: dict[str, Tensor]  # from before the step, by device type


class SavedBuffers:
    """A model's running statistics as they are now."""

    def __init__(self, model: LightningModule) -> None:
        self._pairs = [(buffer, buffer.clone()) for buffer in model.buffers()]

    def restore(self) -> None:
        for buffer, saved in self._pairs:
            buffer.copy_(saved)


def random_state(device: torch.device) -> dict[str, Tensor]:
    state = {"cpu": torch.get_rng_state()}
    if device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def set_random_state(state: dict[str, Tensor], device: torch.device) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)


def examine(trainer: Trainer, model: LightningModule, step: TrainingStep, folder: Path) -> str:
    """Where the fault began, and where the step is saved."""
    data = trainer.datamodule  # type: ignore[attr-defined]
    labels = None
    if isinstance(data, ReconstructionData):
        labels = [data.series_label(row) for row in step.batch["series"].tolist()]
    sentences = []
    # With manual optimisation, running the step again would update the weights.
    if model.automatic_optimization:
        sentences.append(describe_trace(_repeat(trainer, model, step), labels))
    path = folder / f"step{trainer.global_step}_rank{trainer.global_rank}.pt"
    sentences.append(_save(trainer, model, step, labels, path))
    return " ".join(sentences)


def _save(trainer: Trainer, model: LightningModule, step: TrainingStep, labels: list[str] | None, path: Path) -> str:
    tensors = {"batch": step.batch, "state_dict": model.state_dict(), "random_state": step.random_state}
    content = tree_map_only(Tensor, lambda tensor: tensor.detach().cpu(), tensors)
    content |= {"labels": labels, "precision": trainer.precision}
    advice = f"Saved to {path}."
    if isinstance(model, ReconstructionModule):
        content |= model.description()
        advice = f"Replay it with `hpfilter replay {shlex.quote(str(path))}`."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_checkpoint(content, path)
    except (OSError, InputError) as error:
        return f"The batch could not be saved ({error})."
    return advice


def _repeat(trainer: Trainer, model: LightningModule, step: TrainingStep) -> Trace:
    arguments = [step.batch]
    if len(inspect.signature(model.training_step).parameters) > 1:
        arguments.append(step.index)
    buffers = SavedBuffers(model)
    devices = [model.device] if model.device.type == "cuda" else []
    with torch.random.fork_rng(devices), trainer.precision_plugin.train_step_context(), _without_logging(model):
        set_random_state(step.random_state, model.device)
        found = trace(model, step.batch, lambda: model.training_step(*arguments))
    buffers.restore()
    return found


@contextmanager
def _without_logging(model: LightningModule) -> Iterator[None]:
    """The repeated step must not count in the module's metrics, and Lightning has no switch for that."""
    vars(model)["log"] = lambda *_, **__: None
    try:
        yield
    finally:
        del vars(model)["log"]
