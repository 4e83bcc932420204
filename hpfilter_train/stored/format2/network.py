"""The layers that correct the blend."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from hpfilter_train.building import Section, build
from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.models.features import signed_log, with_features
from hpfilter_train.models.reconstructor import Reconstructor
from hpfilter_train.stored.format2.features import CellFeatures, disagreement


class CorrectionLayers(nn.Module):
    """An MLP gives a weight to each candidate fill. The result is the prior mean of a second head."""

    def __init__(self, weights: Mapping[str, Tensor], head: Section, width: int, channels: int) -> None:
        super().__init__()

        def linear(name: str) -> nn.Linear:
            outputs, inputs = weights[f"{name}.weight"].shape
            return nn.Linear(inputs, outputs)

        self.head = build("head", head, width, channels)
        self.context = linear("context")
        self.embed = linear("embed")
        self.channel = nn.Parameter(weights["channel"])
        self.weigh = nn.Sequential(nn.GELU(), nn.Identity(), linear("weigh.2"), nn.GELU(), linear("weigh.4"))
        self.load_state_dict(weights)

    def forward(self, network: Reconstructor, batch: Batch) -> Tensor:
        """The corrected fill. The batch also holds `blend [B, T, C]` and its members' `departures [B, T, C, M]`."""
        batch = _with_blend_features(with_features(batch, network.profile))
        encoded = network.run_encoder(batch)
        blend, spread = batch["blend"], batch["disagreement"]
        gaps = (~batch["observed"]).nonzero(as_tuple=True)
        features = CellFeatures.of(batch, network.profile, gaps)
        from_encoder = self.context(encoded).unflatten(2, (blend.shape[2], -1))[gaps]
        inputs = torch.cat([from_encoder, features.candidates, features.context], 1)
        weights = self.weigh(self.embed(inputs) + self.channel[gaps[2]])
        shift = (weights[:, 1:] * features.candidates).sum(1) / features.candidates.shape[1] ** 0.5 + weights[:, 0]
        mean = blend.index_put(gaps, shift * spread[gaps], accumulate=True)

        result = self.head(encoded, batch | {"linear": mean, "level": mean})
        values = result if isinstance(result, Tensor) else result.values
        return mean + spread * (values - mean)


def _with_blend_features(batch: Batch) -> Batch:
    """They take the place of the features that are blank when the network fills alone."""
    values = batch["values"]
    departures = batch["departures"].to(values.dtype)
    gaps = (~batch["observed"]).nonzero(as_tuple=True)
    spread = torch.zeros_like(values).index_put(gaps, disagreement(departures[gaps]))
    parts = [batch["blend"], signed_log(batch["blend"] - batch["linear"]), signed_log(spread)]
    added = torch.cat([*parts, torch.ones_like(values[..., :1])], 2).where(real_steps(batch["lengths"], values), 0)
    features = torch.cat([batch["features"][..., : -added.shape[2]], added], 2)
    return batch | {"features": features, "departures": departures, "disagreement": spread}
