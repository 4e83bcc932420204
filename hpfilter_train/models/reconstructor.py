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
from hpfilter_train.models.correction import Correction, with_blend_features
from hpfilter_train.models.encoder_limit import EncoderLimit, find_limit
from hpfilter_train.models.features import describe
from hpfilter_train.models.heads import Reconstruction

# The size of the dry run that finds the encoder's input and output widths, so that it need not declare them.
_DRY_SERIES = 2
_DRY_STEPS = 32


class Reconstructor(nn.Module):
    """Maps a normalised batch to its reconstruction, with the encoder and head that a config names.

    A new network is given its training `window`, and finds out whether its encoder takes longer series. A stored one
    has the answer in its config, as `encoder_limit`. If the profile names members of the blend, a second head of the
    same kind corrects the blend in the batches that carry it, and the first fills all others.
    """

    def __init__(self, config: Mapping[str, Any], profile: Profile, window: int | None = None) -> None:
        super().__init__()
        self.profile = profile
        example = self._described(example_batch(profile, _DRY_SERIES, _DRY_STEPS))
        features = example["features"].shape[2]
        self.encoder = build("encoder", config["encoder"], features).eval()
        self.limit: EncoderLimit | None = None
        if window is not None:
            self.limit = find_limit(self.encoder, features, window)
        elif config.get("encoder_limit"):
            self.limit = EncoderLimit(**config["encoder_limit"])
        width, channels = self._encoded_width(example), len(profile.channels)
        self.head = build("head", config["head"], width, channels)
        self.correction: Correction | None = None
        if profile.members:
            self.correction = Correction(build("head", config["head"], width, channels), width, profile)
        self.train()

    def _described(self, batch: Batch) -> Batch:
        batch = describe(batch, self.profile)
        return with_blend_features(batch) if self.profile.members else batch

    def _encoded_width(self, example: Batch) -> int:
        with torch.no_grad():
            encoded = self._run_encoder(example)
        if isinstance(encoded, Tensor) and encoded.ndim == 3 and encoded.shape[:2] == (_DRY_SERIES, _DRY_STEPS):
            return encoded.shape[2]
        found = list(encoded.shape) if isinstance(encoded, Tensor) else type(encoded).__name__
        raise InputError(
            f"The encoder returns {found} for {_DRY_SERIES} series of {_DRY_STEPS} steps. Make it return "
            f"[{_DRY_SERIES}, {_DRY_STEPS}, width]."
        )

    def _run_encoder(self, batch: Batch) -> Tensor:
        if self.limit is None:
            return self.encoder(batch["features"], batch["times"], batch["lengths"])
        return self.limit.encode(self.encoder, batch["features"], batch["times"], batch["lengths"])

    def encode(self, batch: Batch) -> tuple[Tensor, Batch]:
        """The encoder's output, and the batch with its features."""
        with torch.no_grad():
            batch = self._described(batch)
        return self._run_encoder(batch), batch

    def forward(self, batch: Batch) -> Reconstruction:
        if self.correction is not None and "blend" in batch:
            return self.correction(*self.encode(batch))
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
