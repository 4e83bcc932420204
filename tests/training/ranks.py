"""Callbacks that the DDP tests add to a run."""

from pathlib import Path

import torch
from lightning.pytorch import Callback


class Spy(Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        if trainer.global_step == 0:
            folder = Path(trainer.strategy.broadcast(trainer.default_root_dir))
            torch.save(
                {"hidden": batch["hidden"], "seed": module.config["seed"]}, folder / f"rank{trainer.global_rank}.pt"
            )


class SpoilRankOne(Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        if trainer.global_rank == 1 and trainer.global_step == 4:
            batch["target"] += 1e6
