"""The temporal convolution encoder."""

from torch import Tensor, nn
from torch.nn.functional import gelu

from hpfilter_train.checks import require_count, require_fraction
from hpfilter_train.data.batch import real_steps
from hpfilter_train.models.encoder_limit import MOST_STEPS


class ConvEncoder(nn.Module):
    """A temporal convolutional network (TCN), which sees a fixed number of steps on either side.

    The dilation of its residual blocks grows `growth`-fold, and starts again from 1 after every `cycle` blocks.

    >>> import torch
    >>> from hpfilter_train.models import ConvEncoder
    >>> encoder = ConvEncoder(features=5, width=16)
    >>> encoder(torch.zeros(2, 30, 5), torch.arange(30.0).expand(2, -1), torch.tensor([30, 20])).shape
    torch.Size([2, 30, 16])
    """

    longest = MOST_STEPS

    def __init__(
        self, features: int, width: int = 64, depth: int = 4, cycle: int = 4, dropout: float = 0.0, growth: int = 2
    ) -> None:
        super().__init__()
        for name, count in (("width", width), ("depth", depth), ("cycle", cycle), ("growth", growth)):
            require_count(f"encoder.{name}", count)
        require_fraction("encoder.dropout", dropout, zero=True)
        self.embed = nn.Linear(features, width)
        self.blocks = nn.ModuleList(_Block(width, growth ** (index % cycle), dropout) for index in range(depth))

    def forward(self, features: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        state = self.embed(features)
        real = real_steps(lengths, features).to(state.dtype)
        for block in self.blocks:
            state = block(state, real)
        return state


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        # As a 2-D convolution, it takes [B, T, H] as channels-last without a copy.
        self.convolve = nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation))
        self.mix = nn.Linear(width, width)
        self.dropout = dropout

    def forward(self, state: Tensor, real: Tensor) -> Tensor:
        # Zeroed padding looks the same to the convolution as the end of the series.
        planes = (self.norm(state) * real)[:, None].permute(0, 3, 1, 2)
        active = gelu(self.convolve(planes).permute(0, 2, 3, 1)[:, 0])
        if self.training and self.dropout:
            # One draw for all steps of a series: a draw for each would cost more than the convolution.
            active = active * nn.functional.dropout(active.new_ones(len(active), 1, active.shape[2]), self.dropout)
        return state + self.mix(active)
