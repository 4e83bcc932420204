"""Errors on hidden cells."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric


class HiddenErrors(Metric):
    """MAE and RMSE, overall and per channel, in multiples of each channel's `unit`. NaN if nothing is hidden."""

    full_state_update = False
    totals: Tensor
    unit: Tensor

    def __init__(self, channels: Sequence[str], unit: np.ndarray, *, across_ranks: bool = True) -> None:
        super().__init__(sync_on_compute=across_ranks)
        self.channels = channels
        self.register_buffer("unit", torch.tensor(unit, dtype=torch.float32), persistent=False)
        self.add_state("totals", torch.zeros(3, len(channels)), dist_reduce_fx="sum")

    def update(self, values: Tensor, target: Tensor, hidden: Tensor) -> None:
        errors = (values - target).where(hidden, 0) / self.unit
        self.totals += torch.stack([part.sum((0, 1)) for part in (hidden, errors.abs(), errors.square())])

    def compute(self) -> dict[str, Tensor]:
        count, absolute, squared = self.totals
        found = {"mae": absolute.sum() / count.sum(), "rmse": (squared.sum() / count.sum()).sqrt()}
        for index in count.nonzero()[:, 0].tolist():
            found[f"mae/{self.channels[index]}"] = absolute[index] / count[index]
            found[f"rmse/{self.channels[index]}"] = (squared[index] / count[index]).sqrt()
        return found
