"""The module that joins features, encoder and head."""

from typing import Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hpfilter_train.building import Section, build, resolve
from hpfilter_train.data.batch import Batch, real_steps, to_batch
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.models.anomalies import as_anomalies, from_anomalies
from hpfilter_train.models.encoder_limit import EncoderLimit
from hpfilter_train.models.features import with_features
from hpfilter_train.models.reconstruction import Reconstruction

# The size of the dry run that finds the encoder's input and output widths, so that it need not declare them.
_DRY_SERIES = 2
_DRY_STEPS = 32


@runtime_checkable
class AddsFeatures(Protocol):
    """A head that gives the encoder further inputs."""

    FEATURES_PER_CHANNEL: int

    def features(self, batch: Batch) -> Tensor: ...


@runtime_checkable
class StartsFromData(Protocol):
    def fit_to(self, batch: Batch) -> None: ...


class Reconstructor(nn.Module):
    """Maps a normalised batch to its reconstruction, with the encoder and head that a config names."""

    def __init__(self, config: Section, profile: Profile) -> None:
        super().__init__()
        self.profile = profile
        example = self._with_features(example_batch(profile, _DRY_SERIES, _DRY_STEPS))
        channels, kind = len(profile.channels), resolve("head", config["head"])
        if isinstance(kind, AddsFeatures):
            example["features"] = pad(example["features"], (0, kind.FEATURES_PER_CHANNEL * channels))
        self.encoder = build("encoder", config["encoder"], example["features"].shape[2]).eval()
        # A stored model keeps the limit that it was trained with.
        if "encoder_limit" in config:
            self.limit = EncoderLimit(**config["encoder_limit"])
        else:
            self.limit = EncoderLimit.of(self.encoder, config.get("data", {}).get("window"))
        self.width = self._encoded_width(example)
        self.head = build("head", config["head"], self.width, channels)
        self.train()

    def _encoded_width(self, example: Batch) -> int:
        with torch.no_grad():
            encoded = self.run_encoder(example)
        if isinstance(encoded, Tensor) and encoded.ndim == 3 and encoded.shape[:2] == (_DRY_SERIES, _DRY_STEPS):
            return encoded.shape[2]
        found = list(encoded.shape) if isinstance(encoded, Tensor) else type(encoded).__name__
        raise InputError(
            f"The encoder returns {found} for {_DRY_SERIES} series of {_DRY_STEPS} steps. Make it return "
            f"[{_DRY_SERIES}, {_DRY_STEPS}, width]."
        )

    def run_encoder(self, batch: Batch) -> Tensor:
        """On a batch that has its features."""
        return self.limit.encode(self.encoder, batch["features"], batch["times"], batch["lengths"])

    def _with_features(self, batch: Batch) -> Batch:
        if self.profile.has_baseline:
            batch = as_anomalies(batch, bool(self.profile.stations))
        return with_features(batch, self.profile)

    def fit_to(self, batch: Batch) -> None:
        """Before training, for a head that starts from the training series."""
        if isinstance(self.head, StartsFromData):
            self.head.fit_to(self._with_features(batch))

    def encode(self, batch: Batch) -> tuple[Tensor, Batch]:
        """The encoder's output, and the batch as the head takes it."""
        with torch.no_grad():
            batch = self._with_features(batch)
            if isinstance(self.head, AddsFeatures):
                added = self.head.features(batch).where(real_steps(batch["lengths"], batch["values"]), 0)
                batch["features"] = torch.cat([batch["features"], added], 2)
        return self.run_encoder(batch), batch

    def restore(self, fit: Tensor, batch: Batch) -> Tensor:
        """A head's fit `[..., B, T, C]`, normalised like the series. `batch` is what `encode` returns."""
        return from_anomalies(fit, batch) if self.profile.has_baseline else fit

    def forward(self, batch: Batch) -> Reconstruction:
        encoded, batch = self.encode(batch)
        result = self.head(encoded, batch)
        if isinstance(result, Tensor):
            result = Reconstruction(result)
        parts = {name: self.restore(part, batch) if name == "prior" else part for name, part in result.parts.items()}
        candidates = tuple(self.restore(fit, batch) for fit in result.candidates)
        return Reconstruction(self.restore(result.values, batch), parts, result.loss, candidates)


def example_batch(profile: Profile, series: int, steps: int, seed: int = 0) -> Batch:
    """Random series with gaps and uneven times, of the kind that a model with this profile takes."""
    rng = np.random.default_rng(seed)

    def draw(names: tuple[str, ...]) -> np.ndarray:
        shape = (series, steps, len(names))
        return np.where(rng.random(shape) < 0.3, np.nan, rng.standard_normal(shape)).astype(np.float32)

    times = rng.uniform(0.5, 2, (series, steps)).cumsum(1)
    dates = np.datetime64("2020-01-01", "s") + (times * 86400).astype("timedelta64[s]")
    covariates = draw(profile.covariate_names)
    drawn = Series(draw(profile.channels), times, profile.step, profile.channels, dates, covariates=covariates)
    return to_batch(profile.with_baseline(drawn))
