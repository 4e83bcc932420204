"""Whether a run has learned anything."""

import torch

from hpfilter_train.training import ReconstructionData, ReconstructionModule
from tests.helpers import read_json


def checkpoint_of(folder, name="last"):
    return torch.load(folder / "checkpoints" / f"{name}.ckpt", weights_only=True)


def assert_same_weights(first, second):
    torch.testing.assert_close(checkpoint_of(first)["state_dict"], checkpoint_of(second)["state_dict"], rtol=0, atol=0)


def assert_trained(folder):
    """The run has finished, and its loss on the batches that it began with is below that of its initial weights."""
    assert read_json(folder / "run.json")["status"] == "finished"
    checkpoint = checkpoint_of(folder)
    config = checkpoint["config"]
    data = ReconstructionData.from_config(config)
    batches = [data.train_dataloader().dataset[index] for index in range(min(3, checkpoint["global_step"]))]
    torch.manual_seed(config["seed"])
    module = ReconstructionModule.from_config(config, data.profile)

    # A coupled head's start is fitted before the first step, and kept in buffers.
    buffers = dict(module.named_buffers())
    module.load_state_dict({name: one for name, one in checkpoint["state_dict"].items() if name in buffers}, False)

    @torch.no_grad()
    def loss():
        torch.manual_seed(0)
        return sum(float(module.loss_on(batch)) for batch in batches)

    before = loss()
    module.load_state_dict(checkpoint["state_dict"])
    assert loss() < before - 1e-4 * abs(before), "nothing was learned"
    metrics = read_json(folder / "metrics.json")
    assert 0 < metrics["test/mae"] / metrics["baseline/linear/mae"] < 1.5
