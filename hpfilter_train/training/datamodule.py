"""The batches that Lightning trains and validates on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from hpfilter_train.data.batch import Batch, to_batch, to_device
from hpfilter_train.data.batching import series_per_batch
from hpfilter_train.training.task import Task

LONGEST_VALIDATION = 1024


class TaskData(LightningDataModule):
    def __init__(self, task: Task, config: dict[str, Any]) -> None:
        super().__init__()
        self.task, self.seed, self.steps = task, config["seed"], config["data"]["steps_per_epoch"]
        self.overfitting = bool(config.get("trainer", {}).get("overfit_batches"))
        self.validation = task.validation.thinned(config["data"]["validation_cells"]).in_windows(LONGEST_VALIDATION)

    def train_dataloader(self) -> Any:
        return _Epoch(self)

    def training_batch(self, index: int) -> Batch:
        """A function of the seed, epoch, rank and index alone, so that a resumed run sees the same batches."""
        assert self.trainer is not None
        epoch = 0 if self.overfitting else self.trainer.current_epoch
        return self.task.sampler(np.random.default_rng([self.seed, epoch, self.trainer.global_rank, index]))

    def val_dataloader(self) -> Any:
        assert self.trainer is not None
        holdout, ranks = self.validation, self.trainer.world_size
        size = series_per_batch(holdout.target.shape[1], holdout.target.shape[2], self.trainer.strategy.root_device)
        rounds = -(-len(holdout.series) // (size * ranks))
        batches = []
        for rows in np.array_split(np.arange(len(holdout.series)), rounds * ranks)[self.trainer.global_rank :: ranks]:
            # Every rank needs as many batches. One that has no series left gets a batch that scores nothing.
            part = holdout.take(rows if len(rows) else slice(1))
            batches.append(to_batch(part.series, part.target if len(rows) else np.full_like(part.target, np.nan)))
        return torch.utils.data.DataLoader(batches, batch_size=None, generator=torch.Generator())  # type: ignore[arg-type]

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return to_device(batch, device)

    def all_inputs(self) -> Batch:
        """For the normalisation guard, since one stray value may be in none of the first batches."""
        return to_batch(self.task.sampler.series)

    def series_label(self, row: int) -> str:
        return self.task.sampler.series.label(row)


class _Epoch:
    def __init__(self, data: TaskData) -> None:
        self.data = data

    def __len__(self) -> int:
        return self.data.steps

    def __iter__(self) -> Iterator[Batch]:
        return map(self.data.training_batch, range(len(self)))
