"""The head that leaves the choice of head, and whether to use a network at all, to validation."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from hpfilter_train.data.batch import Batch
from hpfilter_train.methods.whittaker import tension_spline
from hpfilter_train.models.heads import SmoothingHead
from hpfilter_train.models.reconstruction import Reconstruction


class AutoHead(nn.Module):
    """Stacking of two smoothing heads on one encoder, a plain smoother and linear interpolation.

    The two heads train side by side. The stacking weights of each channel are fitted on validation afterwards.

    >>> import numpy as np
    >>> from hpfilter_train.models import AutoHead
    >>> from hpfilter_train.training import ReconstructionData, ReconstructionModule
    >>> data = ReconstructionData(np.sin(np.arange(300) / 5), window=48, batch_size=4)
    >>> module = ReconstructionModule.for_data(data, head=AutoHead)
    >>> module(next(iter(data.train_dataloader()))).shape
    torch.Size([4, 48, 1])
    """

    MEMBERS = ("weights", "prior", "whittaker", "linear")
    stacking_weights: Tensor  # [C, members]
    plain_alphas: Tensor

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(SmoothingHead(width, channels, prior=prior) for prior in (False, True))
        # Calibration sets these after training, and is stored apart so that it never changes a resumed run.
        untuned = torch.tensor([0.5, 0.5, 0.0, 0.0]).repeat(channels, 1)
        self.register_buffer("stacking_weights", untuned, persistent=False)
        self.register_buffer("plain_alphas", torch.ones(2), persistent=False)

    def calibrate(self, weights: Mapping[str, Sequence[float]], plain_alphas: Sequence[float]) -> None:
        """Take the plain smoother's alphas, and each member's weights by channel if they are known yet."""
        self.plain_alphas.copy_(torch.tensor(plain_alphas))
        if weights:
            self.stacking_weights.copy_(torch.tensor([weights[name] for name in self.MEMBERS]).T)

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        first, second = (head(encoded, batch) for head in self.heads)
        members = [first.values, second.values]
        if self.training:
            return Reconstruction((members[0] + members[1]) / 2, first.parts, candidates=tuple(members))
        members += [tension_spline(batch, self.plain_alphas), batch["linear"]]
        # Plots show the decisions of the head with the larger weight.
        first_leads = self.stacking_weights[:, 0] >= self.stacking_weights[:, 1]
        parts = {name: part.where(first_leads, second.parts[name]) for name, part in first.parts.items()}
        values = (torch.stack(members, 3) * self.stacking_weights).sum(3)
        return Reconstruction(values, parts, candidates=tuple(members))
