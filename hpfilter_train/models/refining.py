"""The head that fills twice."""

import torch
from torch import Tensor, nn

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.methods.linear import neighbours
from hpfilter_train.models.convolution import ConvEncoder
from hpfilter_train.models.heads import SmoothingHead
from hpfilter_train.models.reconstruction import Reconstruction


class RefiningHead(nn.Module):
    """Iterative refinement: two prior heads, of which the second starts from the first one's fill.

    Where several related channels are missing together, each can then use a first estimate of the others.

    >>> import numpy as np
    >>> from hpfilter_train.models import RefiningHead
    >>> from hpfilter_train.training import ReconstructionData, ReconstructionModule
    >>> data = ReconstructionData(np.sin(np.arange(300) / 5), window=48, batch_size=4)
    >>> module = ReconstructionModule.for_data(data, head=RefiningHead)
    >>> module(next(iter(data.train_dataloader()))).shape
    torch.Size([4, 48, 1])
    """

    def __init__(self, width: int, channels: int, dropout: float = 0.2) -> None:
        super().__init__()
        self.first, self.second = (SmoothingHead(width, channels, prior=True) for _ in range(2))
        self.embed = nn.Linear(3 * channels, width)
        self.revise = ConvEncoder(width, width, depth=2, dropout=dropout)

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        times, lengths = batch["times"], batch["lengths"]
        first = self.first(encoded, batch).values
        filled = batch["values"].where(batch["observed"], first)
        surprise = filled - neighbours(filled, real_steps(lengths, filled).expand_as(filled), times).line
        changes = torch.asinh(4 * torch.cat([surprise, filled - batch["linear"], filled - first], 2))
        encoded = encoded + self.revise(encoded + self.embed(changes), times, lengths)
        result = self.second(encoded, batch | {"linear": filled, "surprise": surprise})
        # The second fill counts double in the loss.
        return Reconstruction(result.values, result.parts, candidates=(first, result.values, result.values))
