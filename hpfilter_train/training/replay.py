"""Runs a step that the loss guard saved."""

from collections.abc import Sequence
from pathlib import Path

import torch

from hpfilter_train.data.batch import to_device
from hpfilter_train.data.profile import Profile
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.stored.checkpoint import read_checkpoint
from hpfilter_train.stored.trust import Trust
from hpfilter_train.training.diagnosis import describe_trace, gradients_of, not_finite, trace
from hpfilter_train.training.faulty_step import set_random_state
from hpfilter_train.training.module import ReconstructionModule

_HALF = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def replay(path: Path, device: torch.device, trust: Sequence[str]) -> str:
    """What the forward and backward pass make of the saved batch, with the saved weights and random state."""
    trusted = Trust(trust, spelled("trust") + " {}")
    saved = read_checkpoint(path, trusted, builds=("encoder", "head", "loss"), finite=False)
    if "batch" not in saved:
        raise InputError(f"{path} holds no batch. Give the file in the run's guard folder that the loss guard named.")
    # No step is taken and nothing is scored, so those parts of the run need not be trusted.
    config = saved["config"] | {"optimizer": {"_target_": "torch.optim.SGD"}, "scheduler": {}, "metrics": {}}
    module = ReconstructionModule.from_config(config, Profile.from_plain(saved["profile"]))
    module.load_state_dict(saved["state_dict"])
    module.to(device)
    batch = to_device(saved["batch"], device)
    half = _HALF.get(saved["precision"])

    def step() -> torch.Tensor:
        with torch.autocast(device.type, half, enabled=half is not None):
            loss = module.loss_on(batch)
        loss.backward()
        return loss

    set_random_state(saved["random_state"], device)
    found = trace(module, batch, step)
    return f"The loss is {found.loss:.6g}.\n{describe_trace(found, saved['labels'])}\n{_describe_gradients(module)}"


def _describe_gradients(module: ReconstructionModule) -> str:
    bad = not_finite(gradients_of(module))
    if not bad:
        return "All gradients are finite."
    return f"{len(bad)} gradients are not finite; the last is that of {bad[-1]}."
