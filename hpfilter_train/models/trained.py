"""A trained model in use."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hpfilter_train.data.batch import Batch, to_device
from hpfilter_train.data.batching import map_series
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.errors import InputError
from hpfilter_train.methods.baselines import tune_whittaker
from hpfilter_train.methods.plain import fallback
from hpfilter_train.methods.uncertainty import FITTING_CELLS, ErrorModel
from hpfilter_train.models import AutoHead
from hpfilter_train.models.checkpoint import find_checkpoint, read_checkpoint, require_trusted
from hpfilter_train.models.mixture import FOLDS, choose_shares, tune_fallback, with_training_dates
from hpfilter_train.models.reconstructor import Reconstructor, example_batch

LONGEST, DRAWS_AT_ONCE = 16384, 16
CALIBRATION_CELLS = 4_000_000


def load_model(path: str | Path, *, device: str = "cpu", trust: str | Sequence[str] = ()) -> TrainedModel:
    """The model in a run folder or checkpoint.

    Args:
        device: Where it runs, such as "cuda".
        trust: The modules outside this package from which the checkpoint may import its encoder or head.
    """
    file = find_checkpoint(path)
    checkpoint = read_checkpoint(file)
    sections = [checkpoint["config"].get(name) for name in ("encoder", "head")]
    require_trusted(sections, trust, file, "--trust {0} (in Python, trust='{0}')")
    return TrainedModel(checkpoint, usable_device(device))


def usable_device(name: str) -> torch.device:
    try:
        probe = torch.zeros(1, device="cuda" if name == "gpu" else name)
        probe.item()
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"Cannot use the device {name!r}: {reason}. Use cpu, or cuda with a GPU.") from error


class TrainedModel:
    """Its public members are `fill`, `channels` and `covariates`. The other methods take normalised series."""

    def __init__(self, checkpoint: dict[str, Any], device: torch.device) -> None:
        self.config, self.profile = checkpoint["config"], Profile.from_plain(checkpoint["profile"])
        self.channels, self.covariates = self.profile.channels, self.profile.covariate_names
        # Initial weights are drawn and thrown away, which must not move the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            self.network = Reconstructor(self.config, self.profile)
        weights = {name.removeprefix("network."): value for name, value in checkpoint["state_dict"].items()}
        try:
            self.network.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(f"The stored weights do not fit their classes; restore those. {error}") from error
        self.device, self.longest = device, getattr(self.network.encoder, "longest", LONGEST)
        self.network.eval().requires_grad_(False).to(device)
        self._adopt(checkpoint.get("calibration", {}))

    def _adopt(self, calibration: dict[str, Any]) -> None:
        self.calibration = calibration
        if isinstance(head := self.network.head, AutoHead) and "shares" in calibration:
            head.shares.copy_(torch.tensor([calibration["shares"][name] for name in head.MEMBERS]))
            head.plain_alphas.copy_(torch.tensor(calibration["plain_alphas"]))

    def calibrate(self, validation: Holdout) -> None:
        """Tune the baseline smoother, the automatic head's mixture and the error bars on held-out cells."""
        holdout, unit = validation.thinned(CALIBRATION_CELLS), self.profile.normalization.unit
        found: dict[str, Any] = {
            "whittaker_alpha": tune_whittaker(holdout, unit),
            "plain_alphas": tune_fallback(holdout, unit),
        }
        alphas = torch.tensor(found["plain_alphas"])
        if isinstance(head := self.network.head, AutoHead):
            head.plain_alphas.copy_(alphas)
            members = self.map(lambda batch: torch.stack(self.network(batch).candidates, 3), holdout.series)
            found["shares"] = dict(
                zip(head.MEMBERS, choose_shares(members, holdout, unit, len(head.heads)), strict=True)
            )
        self._adopt(found)
        if (wider := with_training_dates(holdout, FITTING_CELLS // 2)) is None:
            fit = self.reconstruct(holdout.series)
        else:
            # The worst 5% of errors come from a few bad dates, which a handful of validation dates may lack. On the
            # other dates the plain smoother's errors stand in for the model's, scaled as they compare on validation.
            first = wider.take(slice(len(wider.series) // (1 + FOLDS)))
            fit, own = map_series(lambda batch: fallback(batch, alphas), wider.series), self.reconstruct(first.series)
            model_error, plain_error = (
                np.nanmean(((one - first.target) / unit) ** 2) for one in (own, fit[: len(own)])
            )
            fit = wider.target + (fit - wider.target) * np.sqrt((model_error + 1e-12) / (plain_error + 1e-12))
            holdout, fit[: len(own)] = wider, own
        self.calibration["errors"] = ErrorModel.fit(holdout, fit).to_plain()

    def map(self, function: Any, series: Series) -> np.ndarray:
        return map_series(function, series, self.device, self.longest)

    def reconstruct(self, series: Series) -> np.ndarray:
        return self.map(lambda batch: self.network(batch).values, series)

    def sample(self, series: Series, count: int, noisy: bool, entropy: Sequence[int]) -> np.ndarray:
        """Draws `[N, T, C, count]` of a variational model. They are never cut, since fading would average them."""
        generator = torch.Generator(self.device).manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

        def draw(batch: Batch) -> torch.Tensor:
            encoded, batch = self.network.encode(batch)
            sizes = [min(DRAWS_AT_ONCE, count - done) for done in range(0, count, DRAWS_AT_ONCE)]
            return torch.cat([self.network.head.sample(encoded, batch, size, noisy, generator) for size in sizes], 3)

        return map_series(draw, series, self.device)

    def decisions(self, series: Series) -> dict[str, np.ndarray]:
        """The weights and alpha that the head chose, as far as it has them, shaped like the values."""
        parts = self.network(to_device(example_batch(self.profile, 1, 8), self.device)).parts
        names = [name for name in ("weights", "alpha") if name in parts]

        def stacked(batch: Batch) -> torch.Tensor:
            parts = self.network(batch).parts
            return torch.stack([parts[name].expand_as(batch["values"]) for name in names], 3)

        return dict(zip(names, np.moveaxis(self.map(stacked, series), 3, 0), strict=True)) if names else {}

    def error_model(self) -> ErrorModel:
        if "errors" not in self.calibration:
            raise InputError(
                "This checkpoint has no error bars, since only best.ckpt of a finished run is calibrated. Give the "
                "run folder, after finishing the run with resume=RUN if it was interrupted."
            )
        return ErrorModel(**self.calibration["errors"])

    def fill(self, data: Any, **options: Any) -> Any:
        """A copy of a pandas DataFrame or an xarray Dataset without its gaps, in its own units.

        The options are those of `hpfilter fill`, with underscores: `std=True`, `max_gap="90D"`, `time="date"`.
        """
        # The readers need pandas, which the rest of a model does not.
        from hpfilter_train.filling.frames import fill_data

        return fill_data(data, self, **options)
