"""A stored model: its network, and what brings that together with the blend."""

import copy
from collections.abc import Mapping
from typing import Any

import torch

from hpfilter_train.methods.stack import Combiner, Stacking
from hpfilter_train.models.trained import TrainedModel
from hpfilter_train.stored.format2.correction import Correction
from hpfilter_train.stored.gaussian_errors import GaussianErrors


class StoredModel(TrainedModel):
    """`checkpoint` is in today's format. Without a `combiner`, the network fills alone."""

    def __init__(self, checkpoint: Mapping[str, Any], device: torch.device) -> None:
        super().__init__(checkpoint, device)
        calibration = checkpoint.get("calibration", {})
        if "errors" in calibration:
            self.errors = GaussianErrors(**calibration["errors"])
        # The MAE of `stacked`, `network` and `blend`, if the run has compared them.
        self.validation_errors: dict[str, float] = calibration.get("validation_errors", {})
        self.combiner: Combiner | None = None
        if "stacking" in calibration:
            self.combiner = Stacking.from_plain(calibration["stacking"])
        elif "correction" in checkpoint:
            self.combiner = Correction(checkpoint["correction"], self)

    def moved_to(self, device: torch.device) -> "StoredModel":
        """This model if it is there already, else a copy."""
        if device == self.device:
            return self
        moved = copy.deepcopy(self)
        moved.device = device
        moved.network.to(device)
        if isinstance(moved.combiner, Correction):
            moved.combiner.layers.to(device)
        return moved
