"""The Lightning module."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import LRSchedulerTypeUnion, OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from torchmetrics import Metric

from hpfilter_train.building import Section, build, require_options
from hpfilter_train.checks import require_fraction
from hpfilter_train.data.batch import Batch, real_steps, to_batch, to_device
from hpfilter_train.data.profile import Profile
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.methods.bounds import not_below_zero
from hpfilter_train.methods.kinds.coding import decode, encode
from hpfilter_train.methods.kinds.estimates import days_per_step
from hpfilter_train.models.reconstruction import Reconstruction
from hpfilter_train.models.reconstructor import Reconstructor, StartsFromData
from hpfilter_train.models.trained import TrainedModel
from hpfilter_train.stored.checkpoint import find_checkpoint, read_checkpoint, require_whole
from hpfilter_train.stored.migrations import FORMAT_VERSION, migrate_checkpoint
from hpfilter_train.stored.trust import Trust
from hpfilter_train.training.calibration import calibrate
from hpfilter_train.training.datamodule import ReconstructionData
from hpfilter_train.training.limits import require_within_limits
from hpfilter_train.training.metrics import HiddenErrors, OwnMetrics
from hpfilter_train.training.optimization import DEFAULT_WARMUP, RunLength, build_optimizer, build_schedule
from hpfilter_train.training.parts import Part, section_for
from hpfilter_train.training.step import reconstruction_loss

# Logged at each step. All other metrics are of an epoch.
STEP_METRICS = ("train/step_loss", "train/lr", "train/grad_norm")
# A head that starts from the training series gets about this many of their cells.
STARTING_CELLS = 1_000_000
CHANGED_DATA = "The data have changed since this run started. Restore them, or start a new run."
_BUILT_SECTIONS = ("encoder", "head", "loss", "optimizer", "scheduler", "metrics")
_ANY_LENGTH = RunLength(steps=10_000, steps_per_epoch=100)


class ReconstructionModule(LightningModule):
    """Self-supervised imputation: an encoder and a head that learn to fill hidden cells.

    It assumes that the real gaps resemble the masks. `load_model` opens its checkpoints.

    Args:
        profile: What the model must know of its data. `for_data` takes this and `config` from a ReconstructionData.
        config: Further sections for the checkpoint to record.
        encoder, head, loss, optimizer, scheduler: Each is the name of a config in that group, a class, a
            `functools.partial` of a class, or a config section.
        lr: The peak learning rate, in place of the optimiser's own.
        warmup: The share of the steps in which the default scheduler raises the learning rate.
        metrics: Further torchmetrics, by name.
        seed: Makes dropout depend only on it, the epoch and the rank, so that resuming changes nothing.

    >>> import numpy as np
    >>> from hpfilter_train.training import ReconstructionData, ReconstructionModule
    >>> from lightning.pytorch import Trainer
    >>> data = ReconstructionData(np.sin(np.arange(300) / 5), batch_size=4)
    >>> module = ReconstructionModule.for_data(data, encoder="gru", lr=0.01)
    >>> trainer = Trainer(max_steps=2, accelerator="cpu", barebones=True)
    >>> trainer.fit(module, data)
    >>> list(trainer.predict(module, data)[0].shape)
    [1, 300, 1]
    """

    def __init__(
        self,
        profile: Profile,
        config: Section | None = None,
        *,
        encoder: Part = "conv",
        head: Part = "prior",
        loss: Part = "l1",
        optimizer: Part = "adamw",
        scheduler: Part = "default",
        lr: float | None = None,
        warmup: float = DEFAULT_WARMUP,
        metrics: Mapping[str, Metric | Section] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        require_fraction(spelled("warmup", section="schedule"), warmup, zero=True)
        parts = {"encoder": encoder, "head": head, "loss": loss, "optimizer": optimizer, "scheduler": scheduler}
        sections = {group: section_for(group, part) for group, part in parts.items()}
        require_within_limits(sections)
        if lr is not None:
            sections["optimizer"]["lr"] = float(lr)
        self.save_hyperparameters(sections | {"warmup": float(warmup), "seed": seed})
        metrics = metrics or {}
        self.profile = profile
        self.config: dict[str, Any] = {**(config or {}), **sections, "seed": seed}
        self.config["schedule"] = {**self.config.get("schedule", {}), "warmup": float(warmup)}
        self.config["metrics"] = {name: dict(metric) for name, metric in metrics.items() if isinstance(metric, Mapping)}

        self.network = Reconstructor(self.config, profile)
        self.config["encoder_limit"] = asdict(self.network.limit)
        self.loss = build("loss", sections["loss"])
        # For the loss guard. A loss declares its bound as `lowest`.
        self.lowest_loss: float | None = getattr(self.loss, "lowest", None)
        self.network.register_forward_hook(self._notice_own_loss)
        self.errors = HiddenErrors(profile.channels, profile.normalization.unit)
        self.own_metrics = OwnMetrics(metrics)
        self._calibration: dict[str, Any] | None = None
        self._step_loss = torch.tensor(torch.nan)
        # Built once here, so that a mistake in their settings shows before the run starts.
        build_schedule(sections["scheduler"], warmup, build_optimizer(sections["optimizer"], self), _ANY_LENGTH)

    @classmethod
    def for_data(cls, datamodule: ReconstructionData, **options: Any) -> ReconstructionModule:
        """A new model for these data. The options are the constructor's."""
        return cls(datamodule.profile, datamodule.description(), **options)

    @classmethod
    def from_config(cls, config: Section, profile: Profile) -> ReconstructionModule:
        return cls(profile, config, **_options_in(config))

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, *args: Any, trust: str | Sequence[str] = (), **options: Any
    ) -> ReconstructionModule:
        """Lightning's method, for a checkpoint or a run folder. It imports no class of yours without `trust`."""
        path = find_checkpoint(checkpoint_path)
        builds = [name for name in _BUILT_SECTIONS if name not in options]
        checkpoint = read_checkpoint(path, Trust(trust, "trust='{}'", _is_imported_part), builds=builds)
        config = checkpoint["config"]
        stored = {"profile": Profile.from_plain(checkpoint["profile"]), "config": config, **_options_in(config)}
        return super().load_from_checkpoint(path, *args, **stored | options)

    def calibrate(self, datamodule: ReconstructionData) -> None:
        """Fit the prediction intervals and the stacking weights on the validation cells.

        Checkpoints hold the result until the next training step.
        """
        model = TrainedModel(self.description() | {"state_dict": self.state_dict()}, self.device)
        self._calibration = calibrate(model, datamodule.task_for(self.profile)).calibration

    def forward(self, batch: Batch) -> Tensor:
        """The fit `[B, T, C]`, normalised like the batch."""
        return self.network(batch).values

    def loss_on(self, batch: Batch) -> Tensor:
        return reconstruction_loss(batch, self.network, self.loss)

    def _notice_own_loss(self, network: nn.Module, inputs: object, result: Reconstruction) -> None:
        """A head's own objective, such as a log density, takes the place of the loss and has no known bound."""
        if result.loss is not None:
            self.lowest_loss = None

    def setup(self, stage: str) -> None:
        strategy = self.trainer.strategy
        mine = [self.config.get(key) for key in ("seed", "masking", *_BUILT_SECTIONS)]
        if not strategy.reduce_boolean_decision(strategy.broadcast(mine) == mine):
            raise InputError(
                "The ranks of this run have different settings. Start each with the same command, and start a sweep "
                "as one process, not under torchrun or srun."
            )

    def on_fit_start(self) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(data, ReconstructionData) and isinstance(self.network.head, StartsFromData):
            series = data.task.windows.series
            some = series.take(slice(None, None, series.values.size // STARTING_CELLS + 1))
            self.network.fit_to(to_device(to_batch(some), self.device))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self._calibration = None
        if batch_idx == 0 and self.config["seed"] is not None:
            entropy = [self.config["seed"], self.current_epoch, self.global_rank]
            torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self.loss_on(batch)
        self.log("train/loss", loss, on_step=False, on_epoch=True, prog_bar=True, batch_size=1, sync_dist=True)
        self._step_loss = loss.detach()
        if self.trainer.world_size > 1:
            # DDP waits for a gradient of every weight, also of those that this head or loss does not use.
            loss = loss + 0 * sum(parameter.sum() for parameter in self.parameters() if parameter.requires_grad)
        return loss

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        if self.trainer.loggers:
            gradients = [parameter.grad.to_dense() for parameter in self.parameters() if parameter.grad is not None]
            norm = nn.utils.get_total_norm(gradients)
            # Lightning would wait for a GPU once for each value, and once more to send a float there.
            loss, norm = torch.stack([self._step_loss.to(norm), norm]).cpu()
            self.log("train/step_loss", loss)
            self.log("train/grad_norm", norm)
            self.log("train/lr", torch.tensor(optimizer.param_groups[0]["lr"]))

    def on_train_batch_end(self, *_: object) -> None:
        # Lightning validates a last, partial epoch only if it is asked to stop.
        if self.trainer.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True

    def validation_step(self, batch: Batch, batch_idx: int) -> Tensor:
        result = self.network(batch)
        self._score(result.values, batch)
        if "alpha" in result.parts:
            self.log("val/log10_alpha", result.parts["alpha"].log10().mean(), batch_size=1, sync_dist=True)
        return result.values

    def test_step(self, batch: Batch, batch_idx: int) -> Tensor:
        fit = self(batch)
        self._score(fit, batch)
        return fit

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """A batch of `predict_dataloader` without its gaps, `[B, T, C]` in the data's own units. Padding is NaN."""
        if "measured" not in batch:
            raise InputError("predict fills whole series. Give it the ReconstructionData, or its predict_dataloader().")
        measured = batch["measured"].cpu().double()
        fit = torch.from_numpy(self.profile.normalization.undo(self(batch).float().cpu().numpy()))
        days = batch["times"].cpu().double() * days_per_step(self.profile.step)
        quantities = self.profile.quantities.with_stored(self._calibration or {})
        encoded = encode(measured, days, quantities)
        decoded = decode(not_below_zero(fit, encoded), measured, days, quantities, batch["lengths"].cpu())
        filled = measured.where(~measured.isnan(), decoded)
        return filled.where(real_steps(batch["lengths"], filled), torch.nan)

    def _score(self, fit: Tensor, batch: Batch) -> None:
        self.errors.update(fit, batch["target"], batch["hidden"])
        self.own_metrics.update(fit, batch["target"], batch["hidden"])

    def on_validation_epoch_start(self) -> None:
        # Not at the end: a state made in the inference mode of `test` could not be updated during `fit`.
        self.errors.reset()
        self.own_metrics.reset()

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, stage: str) -> None:
        for name, value in (self.errors.compute() | self.own_metrics.compute()).items():
            self.log(f"{stage}/{name}", value, prog_bar=name == "mae")

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = build_optimizer(self.config["optimizer"], self)
        steps = max(self.trainer.estimated_stepping_batches, 1)
        steps_per_epoch = np.ceil(self.trainer.num_training_batches / self.trainer.accumulate_grad_batches)
        length = RunLength(steps, max(float(steps_per_epoch), 1))
        schedule = build_schedule(self.config["scheduler"], self.config["schedule"]["warmup"], optimizer, length)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {
                "scheduler": schedule.scheduler,
                "interval": schedule.interval,
                "monitor": schedule.monitor,
            },
        }

    def lr_scheduler_step(self, scheduler: LRSchedulerTypeUnion, metric: object) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_train_epoch_end(self) -> None:
        # Lightning would step these after the checkpoint is saved, so a resumed run would miss a step.
        for entry in self.trainer.lr_scheduler_configs:
            if isinstance(entry.scheduler, ReduceLROnPlateau) and entry.monitor in self.trainer.callback_metrics:
                entry.scheduler.step(float(self.trainer.callback_metrics[entry.monitor]))

    def description(self) -> dict[str, Any]:
        """What a checkpoint holds beside the weights, so that the model can be built again."""
        return {"format_version": FORMAT_VERSION, "config": self.config, "profile": self.profile.to_plain()}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(self.description())
        if self._calibration is not None:
            checkpoint["calibration"] = self._calibration

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        path = None if self._trainer is None else self.trainer.ckpt_path
        if path is not None and Path(path).is_file():
            # Lightning has read it without looking at its checksums.
            require_whole(Path(path))
        checkpoint.update(migrate_checkpoint(checkpoint))
        if checkpoint["profile"] != self.profile.to_plain():
            raise InputError(CHANGED_DATA)
        self._calibration = checkpoint.get("calibration")


def check_without_data(config: Section) -> None:
    """Find the mistakes in a config that show without its data, whose preparation may take minutes."""
    for name, sizes in (("encoder", 1), ("head", 2), ("loss", 0)):
        require_options(name, config[name], sizes)
    options = _options_in(config)
    require_fraction(spelled("warmup", section="schedule"), options["warmup"], zero=True)
    optimizer = build_optimizer(options["optimizer"], nn.Linear(1, 1))
    build_schedule(options["scheduler"], options["warmup"], optimizer, _ANY_LENGTH)


def _options_in(config: Section) -> dict[str, Any]:
    """The constructor's options."""
    options = {name: config[name] or {} for name in _BUILT_SECTIONS}
    return options | {"warmup": config["schedule"]["warmup"], "seed": config["seed"]}


def _is_imported_part(target: str) -> bool:
    """Whether `target` is a layer, optimiser or scheduler that the program has imported or defined itself."""
    module, _, name = target.rpartition(".")
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    return isinstance(found, type) and issubclass(found, nn.Module | Optimizer | LRScheduler)
