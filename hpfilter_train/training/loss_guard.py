"""The callback that checks each loss and gradient before the optimiser uses them."""

import math
import statistics
import warnings
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from torch.utils._pytree import tree_map_only

from hpfilter_train.building import require_choice, require_count
from hpfilter_train.errors import InputError
from hpfilter_train.models.checkpoint import write_checkpoint
from hpfilter_train.training.diagnosis import GuardError, agree, describe_trace, trace

# Of the recent losses that a spike is measured against; and of the faults that are traced and saved.
FEWEST_LOSSES, MOST_LOSSES, MOST_SAVED = 10, 100, 10


@dataclass
class _Step:
    batch: Any
    index: int
    random_state: dict[str, Tensor]
    loss: Tensor | None = None


class LossGuard(Callback):
    """Acts on a loss that is NaN, infinite, out of range or a sudden spike, and on a gradient that is not finite.

    Args:
        min_loss, max_loss: The allowed range; None for no limit.
        spike: How many times its recent median the loss may reach; None for no limit.
        action: `stop` raises GuardError; `skip` drops the step, and stops after `max_skips`; `warn` goes on.
    """

    def __init__(
        self,
        min_loss: float | None = None,
        max_loss: float | None = None,
        spike: float | None = 100.0,
        action: str = "stop",
        max_skips: int = 10,
    ) -> None:
        require_choice("callbacks.loss.action", action, ("stop", "skip", "warn"))
        require_count("callbacks.loss.max_skips", max_skips, 0)
        self.low = -math.inf if min_loss is None else float(min_loss)
        self.high = math.inf if max_loss is None else float(max_loss)
        self.spike = math.inf if spike is None else float(spike)
        if not self.low < self.high or not self.spike > 1:
            raise InputError("callbacks.loss allows no ordinary loss. Set min_loss below max_loss, and spike above 1.")
        self.action, self.max_skips, self.faults = action, max_skips, 0
        self.recent: deque[float] = deque(maxlen=MOST_LOSSES)
        self._steps: list[_Step] = []
        self._buffers: list[tuple[Tensor, Tensor]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"faults": self.faults, "recent": list(self.recent)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.faults, self.recent = state_dict["faults"], deque(state_dict["recent"], MOST_LOSSES)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._folder = Path(trainer.strategy.broadcast(trainer.default_root_dir)) / "guard"

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        state = {"cpu": torch.get_rng_state()}
        if pl_module.device.type == "cuda":
            state["cuda"] = torch.cuda.get_rng_state(pl_module.device)
        if self.action == "skip" and not self._steps:
            # A bad batch would otherwise live on in running statistics.
            self._buffers = [(buffer, buffer.clone()) for buffer in pl_module.buffers()]
        self._steps.append(_Step(batch, batch_idx, state))

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: Tensor) -> None:
        # Lightning hands over the loss after it is divided for accumulation and scaled for 16-bit precision.
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        factor = trainer.accumulate_grad_batches / (scaler.get_scale() if scaler else 1)
        if self._steps:
            self._steps[-1].loss = loss.detach().float() * factor

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        steps, self._steps = [step for step in self._steps if step.loss is not None], []
        if not pl_module.automatic_optimization and steps:
            # A second optimiser may step on the same batch.
            self._steps = [_Step(steps[-1].batch, steps[-1].index, steps[-1].random_state)]
        fault = self._find_fault(trainer, pl_module, steps, len(trainer.optimizers) == 1)
        message = agree(trainer, None if fault is None else self._explain(trainer, pl_module, *fault))
        if message is None:
            return
        self.faults += 1
        if self.action == "stop" or (self.action == "skip" and self.faults > self.max_skips):
            limit = f"That is more than max_skips={self.max_skips} such steps. " if self.action == "skip" else ""
            raise GuardError(
                f"{message} {limit}The weights are unchanged. Check those series, lower optimizer.lr, or change the "
                "limits or the action under callbacks.loss."
            )
        if self.action == "skip":
            optimizer.zero_grad(set_to_none=True)
            for buffer, saved in self._buffers:
                buffer.copy_(saved)
        outcome = "skipped" if self.action == "skip" else "taken all the same"
        warnings.warn(f"{message} The step is {outcome}.", RuntimeWarning, stacklevel=1)

    def _find_fault(
        self, trainer: Trainer, model: LightningModule, steps: list[_Step], spikes: bool
    ) -> tuple[str, _Step] | None:
        for step in steps:
            assert step.loss is not None
            loss = float(step.loss)
            if not math.isfinite(loss):
                return f"The loss is {'NaN' if math.isnan(loss) else 'infinite'}", step
            if not self.low <= loss <= self.high:
                return f"The loss is {loss:.4g}, outside the allowed {self.low:g} to {self.high:g},", step
            if spikes and len(self.recent) >= FEWEST_LOSSES:
                usual = statistics.median(self.recent)
                # The range of recent losses gives a scale to one that is negative or near zero.
                if loss - usual > (self.spike - 1) * max(abs(usual), (usual - min(self.recent)), 1e-12):
                    return f"The loss spiked to {loss:.4g} from a recent median of {usual:.4g}", step
            self.recent.append(loss)
        # A gradient scaler overflows on purpose to find its scale, and skips those steps itself.
        if not steps or getattr(trainer.precision_plugin, "scaler", None):
            return None
        gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
        if (
            all(not g.is_sparse for g in gradients)
            and torch.nn.utils.get_total_norm(gradients, foreach=None).isfinite()
        ):
            return None
        for name, parameter in reversed(list(model.named_parameters())):
            if parameter.grad is not None and not parameter.grad.to_dense().isfinite().all():
                return f"The gradient of {name} is not finite", steps[-1]
        return None

    def _explain(self, trainer: Trainer, model: Any, problem: str, step: _Step) -> str:
        headline = f"{problem} at step {trainer.global_step} (epoch {trainer.current_epoch}, batch {step.index})."
        if self.faults >= MOST_SAVED and self.action == "warn":
            return headline
        labels = None
        if hasattr(data := getattr(trainer, "datamodule", None), "series_label"):
            labels = [data.series_label(row) for row in step.batch["series"].tolist()]  # type: ignore[union-attr]
        # With manual optimisation, running the step again would update the weights.
        found = describe_trace(_repeat(trainer, model, step), labels) if model.automatic_optimization else ""
        path = self._folder / f"step{trainer.global_step}_rank{trainer.global_rank}.pt"
        saved = {"batch": step.batch, "state_dict": model.state_dict(), "random_state": step.random_state}
        saved = tree_map_only(Tensor, lambda tensor: tensor.detach().cpu(), saved)
        ours = hasattr(model, "description")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            extra = {"labels": labels, "precision": trainer.precision}
            write_checkpoint(saved | extra | (model.description() if ours else {}), path)
        except (OSError, InputError) as error:
            return f"{headline} {found} The batch could not be saved ({error})."
        return f"{headline} {found} " + (f"Replay it with `hpfilter replay {path}`." if ours else f"Saved to {path}.")


def _repeat(trainer: Trainer, model: LightningModule, step: _Step) -> Any:
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    devices = [model.device] if model.device.type == "cuda" else []
    with torch.random.fork_rng(devices), trainer.precision_plugin.train_step_context(), mock.patch.object(model, "log"):
        torch.set_rng_state(step.random_state["cpu"])
        for device in devices:
            torch.cuda.set_rng_state(step.random_state["cuda"], device)
        takes_index = model.training_step.__code__.co_argcount > 2
        found = trace(model, step.batch, lambda: model.training_step(step.batch, *([step.index] * takes_index)))
    for buffer, saved in buffers:
        buffer.copy_(saved)
    return found
