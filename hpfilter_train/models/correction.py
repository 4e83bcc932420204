"""The part of a network that corrects the blend."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.data.profile import Profile
from hpfilter_train.models.clues import Clues, disagreement
from hpfilter_train.models.features import stretch
from hpfilter_train.models.heads import Reconstruction, zero_linear

# The numbers that the encoder hands to each cell, and the width of the layers that weigh the leads there.
CONTEXT, WIDTH = 8, 96
# A file has few independent gaps, and layers without dropout learn them by heart.
INPUT_DROPOUT, DROPOUT = 0.1, 0.2


def with_blend_features(batch: Batch) -> Batch:
    """The described batch with further `features` after the frozen ones. They are 0 in a batch without the blend."""
    features, values = batch["features"], batch["values"]
    if "blend" not in batch:
        blank = torch.zeros_like(values)
        return batch | {"features": torch.cat([features, blank, blank, blank, blank[..., :1]], 2)}
    departures = batch["departures"].to(values.dtype)
    gaps = (~batch["observed"]).nonzero(as_tuple=True)
    spread = torch.zeros_like(values).index_put(gaps, disagreement(departures[gaps]))
    parts = [batch["blend"], stretch(batch["blend"] - batch["linear"]), stretch(spread)]
    added = torch.cat([*parts, torch.ones_like(values[..., :1])], 2).where(real_steps(batch["lengths"], values), 0)
    return batch | {"features": torch.cat([features, added], 2), "departures": departures, "disagreement": spread}


class Correction(nn.Module):
    """Weighs each cell's leads, and gives the result to `head` as its prior mean.

    What the head adds is scaled by how much the members disagree, so a fill that is nearly exact stays so.
    """

    def __init__(self, head: nn.Module, width: int, profile: Profile) -> None:
        super().__init__()
        self.head = head
        self.profile = profile
        channels = len(profile.channels)
        leads, circumstances = Clues.widths(profile)
        self.context = zero_linear(width, channels * CONTEXT)
        self.embed = nn.Linear(CONTEXT + leads + circumstances, WIDTH)
        self.channel = nn.Parameter(torch.zeros(channels, WIDTH))
        self.weigh = nn.Sequential(
            nn.GELU(), nn.Dropout(DROPOUT), nn.Linear(WIDTH, WIDTH), nn.GELU(), zero_linear(WIDTH, leads + 1)
        )

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        mean = batch["blend"] + self._shift(encoded, batch)
        result = self.head(encoded, batch | {"linear": mean, "level": mean})
        if isinstance(result, Tensor):
            result = Reconstruction(result)

        def scaled(values: Tensor) -> Tensor:
            return mean + batch["disagreement"] * (values - mean)

        return Reconstruction(scaled(result.values), result.parts, tuple(map(scaled, result.candidates)))

    def _shift(self, encoded: Tensor, batch: Batch) -> Tensor:
        blend = batch["blend"]
        # No cell's result depends on the shift of another, so training spares the gaps that its loss cannot score.
        wanted = batch["hidden"] if self.training and "hidden" in batch else ~batch["observed"]
        gaps = wanted.nonzero(as_tuple=True)
        with torch.no_grad():
            clues = Clues.of(batch, self.profile, gaps)
        context = self.context(encoded).unflatten(2, (blend.shape[2], CONTEXT))[gaps].to(blend.dtype)
        inputs = dropout(torch.cat([context, clues.leads, clues.circumstances], 1), INPUT_DROPOUT, self.training)
        # Plain indexing would sum its gradient in an order that differs from run to run.
        channel = embedding(gaps[2], self.channel)
        weights = self.weigh(self.embed(inputs) + channel).to(blend.dtype)
        # Each lead has a small say, or the sum of their first steps would throw the fill off.
        shift = (weights[:, 1:] * clues.leads).sum(1) / clues.leads.shape[1] ** 0.5 + weights[:, 0]
        return torch.zeros_like(blend).index_put(gaps, shift * batch["disagreement"][gaps])
