"""The module that joins features, encoder and head."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpfilter_train.building import build
from hpfilter_train.data.batch import Batch, to_batch
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.models.features import describe
from hpfilter_train.models.heads import Reconstruction


class Reconstructor(nn.Module):
    """Maps a normalised batch to its reconstruction, with the encoder and head that a config names."""

    def __init__(self, config: Mapping[str, Any], profile: Profile) -> None:
        super().__init__()
        self.profile = profile
        # A dry run finds the sizes, so that an encoder need not declare them.
        example = describe(example_batch(profile, 2, 32), profile)
        self.encoder = build("encoder", config["encoder"], example["features"].shape[2])
        with torch.no_grad():
            encoded = self.encoder.eval()(example["features"], example["times"], example["lengths"])
        if not isinstance(encoded, Tensor) or encoded.ndim != 3 or encoded.shape[:2] != example["times"].shape:
            found = list(encoded.shape) if isinstance(encoded, Tensor) else type(encoded).__name__
            raise InputError(f"The encoder returns {found} for 2 series of 32 steps. Make it return [2, 32, width].")
        self.head = build("head", config["head"], encoded.shape[2], len(profile.channels))
        self.train()

    def encode(self, batch: Batch) -> tuple[Tensor, Batch]:
        with torch.no_grad():
            batch = describe(batch, self.profile)
        return self.encoder(batch["features"], batch["times"], batch["lengths"]), batch

    def forward(self, batch: Batch) -> Reconstruction:
        result = self.head(*self.encode(batch))
        return Reconstruction(result) if isinstance(result, Tensor) else result


def example_batch(profile: Profile, series: int, steps: int, seed: int = 0) -> Batch:
    """Random series with gaps and uneven times, of the kind that a model with this profile takes."""
    rng = np.random.default_rng(seed)

    def draw(names: tuple[str, ...]) -> np.ndarray:
        shape = (series, steps, len(names))
        return np.where(rng.random(shape) < 0.3, np.nan, rng.standard_normal(shape)).astype(np.float32)

    times = rng.uniform(0.5, 2, (series, steps)).cumsum(1)
    dates = np.datetime64("2020-01-01", "s") + (times * 86400).astype("timedelta64[s]")
    covariates = draw(profile.covariate_names)
    return to_batch(Series(draw(profile.channels), times, profile.step, profile.channels, dates, covariates=covariates))
