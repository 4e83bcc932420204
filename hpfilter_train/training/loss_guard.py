"""The callback that checks each loss and gradient before the optimiser uses them."""

import math
import statistics
import warnings
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import FSDPPrecision, MixedPrecision
from torch import Tensor
from torch.optim import Optimizer

from hpfilter_train.checks import require_choice, require_count
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.training.diagnosis import GuardError, gradients_of, message_of_any_rank, not_finite
from hpfilter_train.training.faulty_step import SavedBuffers, TrainingStep, examine, random_state

# Of the recent losses that a spike is measured against.
FEWEST_LOSSES = 10
MOST_LOSSES = 100
# A guard that only warns traces and saves no more faults than this.
MOST_EXAMINED = 10


@dataclass(frozen=True)
class _Fault:
    problem: str
    step: TrainingStep


def _option(name: str) -> str:
    return spelled(name, section="callbacks.loss")


class LossGuard(Callback):
    """Acts on a loss that is NaN, infinite, out of range or a sudden spike, and on a gradient that is not finite.

    Args:
        min_loss, max_loss: The allowed range; None for no limit, or at the lower end the module's `lowest_loss`.
        spike: How many times its recent median the loss may reach; None for no limit.
        action: `stop` raises GuardError; `skip` drops the step, and stops after `max_skips`; `warn` goes on.

    >>> import tempfile
    >>> import numpy as np
    >>> from lightning.pytorch import Trainer
    >>> from hpfilter_train.training import GuardError, LossGuard, ReconstructionData, ReconstructionModule
    >>> data = ReconstructionData(np.sin(np.arange(300) / 5), batch_size=4)
    >>> guard = LossGuard(max_loss=1e-9)
    >>> trainer = Trainer(callbacks=[guard], max_steps=2, default_root_dir=tempfile.mkdtemp(), barebones=True)
    >>> try:
    ...     trainer.fit(ReconstructionModule.for_data(data), data)
    ... except GuardError as error:
    ...     print(error)
    The loss is ..., outside the allowed 0 to 1e-09, at step 0 ...
    """

    def __init__(
        self,
        min_loss: float | None = None,
        max_loss: float | None = None,
        spike: float | None = 100.0,
        action: str = "stop",
        max_skips: int = 10,
    ) -> None:
        require_choice(_option("action"), action, ("stop", "skip", "warn"))
        require_count(_option("max_skips"), max_skips, 0)
        self.min_loss = min_loss
        self.low = -math.inf if min_loss is None else float(min_loss)
        self.high = math.inf if max_loss is None else float(max_loss)
        self.spike = math.inf if spike is None else float(spike)
        if not self.low < self.high or not self.spike > 1:
            raise InputError(
                f"The loss guard allows no ordinary loss. Set {_option('min_loss')} below {_option('max_loss')}, and "
                f"{_option('spike')} above 1."
            )
        self.action = action
        self.max_skips = max_skips
        self.faults = 0
        self.recent: deque[float] = deque(maxlen=MOST_LOSSES)
        self._current: TrainingStep | None = None
        # Since the last optimiser step, which may accumulate several batches.
        self._losses: list[tuple[TrainingStep, Tensor]] = []
        self._buffers: SavedBuffers | None = None

    def state_dict(self) -> dict[str, object]:
        return {"faults": self.faults, "recent": list(self.recent)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.faults = state_dict["faults"]
        self.recent = deque(state_dict["recent"], MOST_LOSSES)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._folder = Path(trainer.strategy.broadcast(trainer.default_root_dir)) / "guard"

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: object, batch_idx: int) -> None:
        if self.action == "skip" and not self._losses:
            # A bad batch would otherwise live on in running statistics.
            self._buffers = SavedBuffers(pl_module)
        self._current = TrainingStep(batch, batch_idx, random_state(pl_module.device))

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: Tensor) -> None:
        # Lightning hands over the loss after it is divided for accumulation and scaled for 16-bit precision.
        scaler = _gradient_scaler(trainer)
        whole = loss.detach().float().reshape(()) * trainer.accumulate_grad_batches
        if scaler is not None:
            # get_scale() would wait for the device.
            whole = whole / scaler.scale(torch.ones_like(whole))
        if self._current is not None:
            self._losses.append((self._current, whole))

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Optimizer) -> None:
        fault = self._find_fault(trainer, pl_module)
        self._losses = []
        message = message_of_any_rank(trainer, None if fault is None else self._explain(trainer, pl_module, fault))
        if message is not None:
            self._act(message, optimizer)

    def _act(self, message: str, optimizer: Optimizer) -> None:
        self.faults += 1
        if self.action == "warn":
            warnings.warn(f"{message} The step is taken all the same.", RuntimeWarning, stacklevel=1)
            return
        if self.action == "skip" and self.faults <= self.max_skips:
            optimizer.zero_grad(set_to_none=True)
            if self._buffers is not None:
                self._buffers.restore()
            warnings.warn(f"{message} The step is skipped.", RuntimeWarning, stacklevel=1)
            return
        if self.action == "skip":
            message += f" That is more than {_option('max_skips')}={self.max_skips} such steps."
        raise GuardError(
            f"{message} The weights are unchanged. Check those series, lower {spelled('lr', section='optimizer')}, "
            f"or change the guard's limits or {_option('action')}."
        )

    def _find_fault(self, trainer: Trainer, model: LightningModule) -> _Fault | None:
        if not self._losses:
            return None
        steps, tensors = zip(*self._losses, strict=True)
        # A gradient scaler overflows on purpose to find its scale, and skips those steps itself.
        gradients = gradients_of(model) if _gradient_scaler(trainer) is None else {}
        # One norm is much quicker than a look at each gradient, but does not take sparse ones.
        dense = [gradient for gradient in gradients.values() if not gradient.is_sparse]
        total = torch.nn.utils.get_total_norm(dense).to(tensors[0]) if dense else torch.zeros_like(tensors[0])
        # Read together, so that the host waits for a GPU once.
        *losses, norm = torch.stack([*tensors, total]).tolist()
        if self.min_loss is None:
            lowest = getattr(model, "lowest_loss", None)
            self.low = -math.inf if lowest is None else lowest
        # Several optimisers have losses of different sizes, so none of those is a spike.
        watch_spikes = len(trainer.optimizers) == 1
        for step, loss in zip(steps, losses, strict=True):
            if problem := self._problem_with(loss, watch_spikes):
                return _Fault(problem, step)
            self.recent.append(loss)
        suspect = not math.isfinite(norm) or len(dense) < len(gradients)
        if suspect and (names := not_finite(gradients)):
            # The last is nearest the output.
            return _Fault(f"The gradient of {names[-1]} is not finite", steps[-1])
        return None

    def _problem_with(self, loss: float, watch_spikes: bool) -> str | None:
        if not math.isfinite(loss):
            return f"The loss is {'NaN' if math.isnan(loss) else 'infinite'}"
        if not self.low <= loss <= self.high:
            return f"The loss is {loss:.4g}, outside the allowed {self.low:g} to {self.high:g},"
        if watch_spikes and len(self.recent) >= FEWEST_LOSSES:
            usual = statistics.median(self.recent)
            # The range of recent losses gives a scale to one that is negative or near zero.
            scale = max(abs(usual), usual - min(self.recent), 1e-12)
            if loss - usual > (self.spike - 1) * scale:
                return f"The loss spiked to {loss:.4g} from a recent median of {usual:.4g}"
        return None

    def _explain(self, trainer: Trainer, model: LightningModule, fault: _Fault) -> str:
        place = f"step {trainer.global_step} (epoch {trainer.current_epoch}, batch {fault.step.index})"
        headline = f"{fault.problem} at {place}."
        if self.action == "warn" and self.faults >= MOST_EXAMINED:
            return headline
        return f"{headline} {examine(trainer, model, fault.step, self._folder)}"


def _gradient_scaler(trainer: Trainer) -> torch.amp.GradScaler | None:
    precision = trainer.precision_plugin
    return precision.scaler if isinstance(precision, MixedPrecision | FSDPPrecision) else None
