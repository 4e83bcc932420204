"""The bidirectional GRU encoder."""

from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from hpfilter_train.checks import require_count, require_fraction
from hpfilter_train.models.encoder_limit import MOST_STEPS


class GRUEncoder(nn.Module):
    """A bidirectional gated recurrent unit (GRU), which sees the whole series.

    Packing keeps the padding out of the backward direction, but torch.export cannot trace it.

    >>> import torch
    >>> from hpfilter_train.models import GRUEncoder
    >>> encoder = GRUEncoder(features=5, width=16)
    >>> encoder(torch.zeros(2, 30, 5), torch.arange(30.0).expand(2, -1), torch.tensor([30, 20])).shape
    torch.Size([2, 30, 16])
    """

    exportable = False
    longest = MOST_STEPS

    def __init__(self, features: int, width: int = 64, depth: int = 1, dropout: float = 0.0) -> None:
        super().__init__()
        require_count("encoder.width", width, 2)
        require_count("encoder.depth", depth)
        require_fraction("encoder.dropout", dropout, zero=True)
        self.embed = nn.Linear(features, width)
        between = dropout if depth > 1 else 0.0
        self.gru = nn.GRU(width, width // 2, depth, batch_first=True, bidirectional=True, dropout=between)
        self.mix = nn.Sequential(nn.Dropout(dropout), nn.Linear(width // 2 * 2, width))

    def forward(self, features: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        state = self.embed(features)
        # DDP moves every tensor of a batch to the GPU, the lengths too.
        packed = pack_padded_sequence(state, lengths.cpu().clamp_min(1), batch_first=True, enforce_sorted=False)
        context, _ = pad_packed_sequence(self.gru(packed)[0], batch_first=True, total_length=features.shape[1])
        return state + self.mix(context)
