"""Run as each rank: trains every head under a user's own DDP Trainer, and saves what the rank ends with."""

import sys

import torch
from lightning.pytorch import Trainer
from torchmetrics import MeanAbsoluteError

from hpfilter_train.data import make_synthetic
from hpfilter_train.training import ReconstructionData, ReconstructionModule
from hpfilter_train.training.parts import CONFIGS

HEADS = sorted(path.stem for path in (CONFIGS / "head").glob("*.yaml"))


def start(head):
    torch.manual_seed(0)
    data = ReconstructionData(make_synthetic(5, 100, 2), batch_size=2)
    return ReconstructionModule.for_data(data, head=head, metrics={"l1": MeanAbsoluteError()}), data


if __name__ == "__main__":
    found = {}
    for head in HEADS:
        module, data = start(head)
        trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=3, barebones=True)
        trainer.fit(module, data)
        found[head] = module.state_dict()
    trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_progress_bar=False)
    found["scores"] = trainer.test(module, data, verbose=False)
    torch.save(found, f"{sys.argv[1]}/rank{trainer.global_rank}.pt")
