"""Runs a step that the loss guard saved."""

from collections.abc import Sequence
from pathlib import Path

import torch

from hpfilter_train.data.batch import to_device
from hpfilter_train.data.profile import Profile
from hpfilter_train.errors import InputError
from hpfilter_train.models.checkpoint import read_checkpoint, require_trusted
from hpfilter_train.training.diagnosis import describe_trace, trace
from hpfilter_train.training.module import ReconstructionModule

_HALF = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def replay(path: Path, device: torch.device, trust: Sequence[str]) -> str:
    """What the forward and backward pass make of the saved batch, with the saved weights and random state."""
    saved = read_checkpoint(path, finite=False)
    if "batch" not in saved:
        raise InputError(f"{path} holds no batch. Give the file in the run's guard folder that the loss guard named.")
    # No step is taken, so the run's own optimiser need not be trusted.
    config = saved["config"] | {"optimizer": {"_target_": "torch.optim.SGD"}}
    require_trusted([config[key] for key in ("encoder", "head", "loss")], trust, path, "--trust {}")
    module = ReconstructionModule(config, Profile.from_plain(saved["profile"]))
    module.load_state_dict(saved["state_dict"])
    module.to(device)
    batch, half = to_device(saved["batch"], device), _HALF.get(saved["precision"])

    def step() -> torch.Tensor:
        with torch.autocast(device.type, half, enabled=half is not None):
            loss = module.loss_on(batch)
        loss.backward()
        return loss

    torch.set_rng_state(saved["random_state"]["cpu"])
    if device.type == "cuda" and "cuda" in saved["random_state"]:
        torch.cuda.set_rng_state(saved["random_state"]["cuda"], device)
    found = trace(module, batch, step)
    bad = [
        name
        for name, weight in module.named_parameters()
        if weight.grad is not None and not weight.grad.isfinite().all()
    ]
    gradients = (
        f"{len(bad)} gradients are not finite; the last is that of {bad[-1]}." if bad else "All gradients are finite."
    )
    return f"The loss is {found.loss:.6g}.\n{describe_trace(found, saved['labels'])}\n{gradients}"
