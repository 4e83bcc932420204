"""The transformer encoder, with continuous-time positions."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from hpfilter_train.checks import require_count, require_fraction
from hpfilter_train.data.batch import real_steps
from hpfilter_train.errors import InputError


class TransformerEncoder(nn.Module):
    """A transformer with local attention and rotary position embeddings, which sees time only as intervals.

    Each layer attends to the `reach` steps on either side.

    >>> import torch
    >>> from hpfilter_train.models import TransformerEncoder
    >>> encoder = TransformerEncoder(features=5, width=16)
    >>> encoder(torch.zeros(2, 30, 5), torch.arange(30.0).expand(2, -1), torch.tensor([30, 20])).shape
    torch.Size([2, 30, 16])
    """

    # The mask takes memory in the square of this, so inference cuts longer series.
    longest = 1024

    def __init__(
        self, features: int, width: int = 64, depth: int = 2, heads: int = 4, reach: int = 48, dropout: float = 0.0
    ) -> None:
        super().__init__()
        for name, count in (("width", width), ("depth", depth), ("heads", heads), ("reach", reach)):
            require_count(f"encoder.{name}", count)
        require_fraction("encoder.dropout", dropout, zero=True)
        if width % (2 * heads):
            raise InputError(f"encoder.width is {width}. Set it to a multiple of {2 * heads}, twice encoder.heads.")
        self.reach, self.frequencies = reach, width // heads // 2
        self.embed = nn.Linear(features, width)
        self.layers = nn.ModuleList(_Layer(width, heads, dropout) for _ in range(depth))

    def forward(self, features: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        state = self.embed(features)
        index = torch.arange(features.shape[1], device=features.device)
        distance = (index[:, None] - index).abs()
        # Every step may see itself, or a row deep in the padding would be all masked.
        allowed = ((distance <= self.reach) & real_steps(lengths, features).mT | (distance == 0))[:, None]
        exponents = torch.arange(self.frequencies, device=times.device, dtype=times.dtype) / self.frequencies
        angles = times[:, None, :, None] * (4.0 * self.reach) ** -exponents
        cos, sin = angles.cos().to(state.dtype), angles.sin().to(state.dtype)
        for layer in self.layers:
            state = layer(state, allowed, cos, sin)
        return state


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, state: Tensor, allowed: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotate(vectors: Tensor) -> Tensor:
            first, second = vectors.chunk(2, -1)
            return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)

        query, key, value = self.project(state).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(rotate(query), rotate(key), value, allowed)
        state = state + self.merge(attended.transpose(1, 2).flatten(2))
        return state + self.feed(state)
