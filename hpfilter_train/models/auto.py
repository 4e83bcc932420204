"""The head that leaves the choice of head, and whether to use a network at all, to validation."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from hpfilter_train.data.batch import Batch
from hpfilter_train.methods.whittaker import tension_spline
from hpfilter_train.models.heads import Reconstruction, SmoothingHead


class AutoHead(nn.Module):
    """Trains two heads on one encoder, and mixes them with a plain smoother and linear interpolation.

    >>> encoded, batch = head_inputs(series=2, steps=30, channels=3, width=16)
    >>> AutoHead(width=16, channels=3)(encoded, batch).values.shape
    torch.Size([2, 30, 3])
    """

    MEMBERS = ("weights", "prior", "whittaker", "linear")
    TRAINED = 2
    shares: Tensor
    plain_alphas: Tensor

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(SmoothingHead(width, channels, prior=prior) for prior in (False, True))
        # Calibration sets these after training, and is stored apart so that it never changes a resumed run.
        self.register_buffer("shares", torch.tensor([0.5, 0.5, 0.0, 0.0]), persistent=False)
        self.register_buffer("plain_alphas", torch.ones(2), persistent=False)

    def mix(self, shares: Mapping[str, float], plain_alphas: Sequence[float]) -> None:
        """Take the plain smoother's alphas, and the members' shares if they are known yet."""
        self.plain_alphas.copy_(torch.tensor(plain_alphas))
        if shares:
            self.shares.copy_(torch.tensor([shares[name] for name in self.MEMBERS]))

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        first, second = (head(encoded, batch) for head in self.heads)
        members = [first.values, second.values]
        if self.training:
            return Reconstruction((members[0] + members[1]) / 2, first.parts, tuple(members))
        members += [tension_spline(batch, self.plain_alphas), batch["linear"]]
        # Plots show the decisions of the network head with the larger share.
        leads = self.shares[0] >= self.shares[1]
        parts = {name: part.where(leads, second.parts[name]) for name, part in first.parts.items()}
        return Reconstruction((torch.stack(members, 3) * self.shares).sum(3), parts, tuple(members))
