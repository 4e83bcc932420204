"""The Lightning module."""

import math
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from hpfilter_train.building import build, require_fraction
from hpfilter_train.data.batch import Batch
from hpfilter_train.data.profile import Profile
from hpfilter_train.errors import InputError
from hpfilter_train.models.checkpoint import FORMAT_VERSION
from hpfilter_train.models.reconstructor import Reconstructor
from hpfilter_train.training.metrics import HiddenErrors


class ReconstructionModule(LightningModule):
    def __init__(self, config: dict[str, Any], profile: Profile) -> None:
        super().__init__()
        self.config, self.profile = config, profile
        self.network = Reconstructor(config, profile)
        self.loss = build("loss", config["loss"])
        self.errors = HiddenErrors(profile.channels, profile.normalization.unit)
        require_fraction("schedule.warmup", config["schedule"]["warmup"], zero=True)
        # Built once here, so that a mistake in its settings shows before the run starts.
        self._optimizer()

    def setup(self, stage: str) -> None:
        mine = [self.config[key] for key in ("seed", "masking", "encoder", "head", "loss", "optimizer")]
        if not self.trainer.strategy.reduce_boolean_decision(self.trainer.strategy.broadcast(mine) == mine):
            raise InputError(
                "The ranks of this run have different settings. Start each with the same command, and start a sweep "
                "as one process, not under torchrun or srun."
            )

    def loss_on(self, batch: Batch) -> Tensor:
        result = self.network(batch)
        if result.loss is not None:
            return result.loss
        return torch.stack([self.loss(values, batch) for values in result.candidates or [result.values]]).mean()

    def on_train_epoch_start(self) -> None:
        # Dropout then depends on the epoch, not on whether the run was resumed.
        entropy = [self.config["seed"], self.current_epoch, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss = self.loss_on(batch)
        self.log("train/loss", loss, on_step=False, on_epoch=True, prog_bar=True, batch_size=1, sync_dist=True)
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        # Lightning validates a last, partial epoch only if it is asked to stop.
        if self.trainer.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True

    def validation_step(self, batch: Batch, index: int) -> None:
        result = self.network(batch)
        self.errors.update(result.values, batch["target"], batch["hidden"])
        if "alpha" in result.parts:
            self.log("val/log10_alpha", result.parts["alpha"].log10().mean(), batch_size=1, sync_dist=True)

    def on_validation_epoch_end(self) -> None:
        for name, value in self.errors.compute().items():
            self.log(f"val/{name}", value, prog_bar=name == "mae")
        self.errors.reset()

    def _optimizer(self) -> torch.optim.Optimizer:
        # Decay would pull scales, biases and the base alphas toward arbitrary values.
        named = list(self.network.named_parameters())
        decayed = {name for name, parameter in named if parameter.ndim > 1 and not name.endswith("base")}
        groups = [
            {"params": [parameter for name, parameter in named if name in decayed]},
            {"params": [parameter for name, parameter in named if name not in decayed], "weight_decay": 0.0},
        ]
        return build("optimizer", self.config["optimizer"], groups)

    def configure_optimizers(self) -> Any:
        optimizer, total = self._optimizer(), max(self.trainer.estimated_stepping_batches, 1)
        warmup = max(1.0, self.config["schedule"]["warmup"] * total)

        def factor(step: int) -> float:
            return min(1, (step + 1) / warmup) * (0.505 + 0.495 * math.cos(math.pi * min(step / total, 1)))

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def description(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "config": self.config, "profile": self.profile.to_plain()}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(self.description())

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["profile"] != self.profile.to_plain():
            raise InputError("The data have changed since this run started. Restore them, or start a new run.")
