"""The part of a network that corrects the blend."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.models.features import stretch
from hpfilter_train.models.heads import Reconstruction, zero_linear

# The numbers that the encoder hands to each cell, and the width of the layer that weighs the members there.
CONTEXT, WIDTH = 8, 32
# Keeps the ratios finite where all members agree.
LEAST_DISAGREEMENT = 3e-3


def with_blend_features(batch: Batch) -> Batch:
    """The described batch with further `features` after the frozen ones. They are 0 in a batch without the blend."""
    features, values = batch["features"], batch["values"]
    if "blend" not in batch:
        blank = torch.zeros_like(values)
        return batch | {"features": torch.cat([features, blank, blank, blank, blank[..., :1]], 2)}
    departures = batch["departures"].to(values.dtype)
    # A geometric mean, since the worst members say little about the error of the blend.
    disagreement = (departures.abs() + LEAST_DISAGREEMENT).log().mean(3).exp() - LEAST_DISAGREEMENT
    parts = [batch["blend"], stretch(batch["blend"] - batch["linear"]), stretch(disagreement)]
    added = torch.cat([*parts, torch.ones_like(values[..., :1])], 2).where(real_steps(batch["lengths"], values), 0)
    return batch | {"features": torch.cat([features, added], 2), "departures": departures, "disagreement": disagreement}


class Correction(nn.Module):
    """Weighs the blend's members anew at each cell, and gives the result to `head` as its prior mean.

    What the head adds is scaled by how much the members disagree, so a fill that is nearly exact stays so.
    """

    def __init__(self, head: nn.Module, width: int, channels: int, members: int) -> None:
        super().__init__()
        self.head = head
        self.context = nn.Linear(width, channels * CONTEXT)
        self.embed = nn.Linear(CONTEXT + members + 2, WIDTH)
        self.weights = zero_linear(WIDTH, members + 1)

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        mean = batch["blend"] + self._reweighted(encoded, batch)
        result = self.head(encoded, batch | {"linear": mean, "level": mean})
        if isinstance(result, Tensor):
            result = Reconstruction(result)

        def scaled(values: Tensor) -> Tensor:
            return mean + batch["disagreement"] * (values - mean)

        return Reconstruction(scaled(result.values), result.parts, tuple(map(scaled, result.candidates)))

    def _reweighted(self, encoded: Tensor, batch: Batch) -> Tensor:
        blend = batch["blend"]
        gaps = (~batch["observed"]).nonzero(as_tuple=True)
        size = batch["disagreement"][gaps][:, None]
        ratios = torch.asinh(batch["departures"][gaps] / (size + LEAST_DISAGREEMENT))
        context = self.context(encoded).unflatten(2, (blend.shape[2], CONTEXT))[gaps].to(blend.dtype)
        inputs = torch.cat([context, ratios, (size + LEAST_DISAGREEMENT).log() / 2, blend[gaps][:, None]], 1)
        weights = self.weights(gelu(self.embed(inputs))).to(blend.dtype)
        # Each member has a small say, or the sum of their first steps would throw the fill off.
        shift = (weights[:, 1:] * ratios).sum(1) / ratios.shape[1] ** 0.5 + weights[:, 0]
        return torch.zeros_like(blend).index_put(gaps, shift * size[:, 0])
