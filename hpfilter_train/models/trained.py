"""A trained model in use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch, to_device
from hpfilter_train.data.batching import map_series
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.bounds import NotBelowZero
from hpfilter_train.methods.error_bars import with_gaussian_band
from hpfilter_train.methods.error_model import ErrorModel
from hpfilter_train.methods.method import Explanation, Method
from hpfilter_train.methods.scoring import absolute_errors, predict_hidden, tune_whittaker, with_default
from hpfilter_train.models.calibration import Calibration, choose_shares, fit_errors, tune_fallback
from hpfilter_train.models.checkpoint import network_weights
from hpfilter_train.models.encoder_limit import DeclaresLongest
from hpfilter_train.models.familiarity import warn_if_unfamiliar
from hpfilter_train.models.guide import Guide
from hpfilter_train.models.on_the_blend import OnTheBlend
from hpfilter_train.models.reconstructor import Reconstructor, example_batch
from hpfilter_train.models.shares import choose_correction, scaled_by_shares

# The steps that an encoder gets at once, unless it names its own `longest`.
LONGEST = 16384
DRAWS_AT_ONCE = 16
CALIBRATION_CELLS = 4_000_000
# Beside the blend, the network alone is calibrated only for series that are too short for that.
CALIBRATION_CELLS_BESIDE_BLEND = 200_000


@runtime_checkable
class SamplingHead(Protocol):
    def sample(self, encoded: Tensor, batch: Batch, count: int, noisy: bool, generator: torch.Generator) -> Tensor:
        """Curves `[B, T, C, count]`; if `noisy`, as they might have been observed."""


@runtime_checkable
class MixingHead(Protocol):
    """A head whose reconstruction is a mixture of its candidates, in shares that validation chooses."""

    MEMBERS: tuple[str, ...]  # the trained ones first
    TRAINED: int

    def mix(self, shares: Mapping[str, float], plain_alphas: Sequence[float]) -> None: ...


@dataclass(frozen=True)
class Draws:
    count: int
    seed: int = 0
    noisy: bool = True


def usable_device(name: str) -> torch.device:
    try:
        probe = torch.zeros(1, device="cuda" if name == "gpu" else name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"Cannot use the device {name!r}: {reason}. Use cpu, or cuda with a GPU.") from error
    return probe.device


class TrainedModel:
    """A network with its normalisation and calibration. `method` fills with it; the rest takes normalised series."""

    def __init__(self, checkpoint: Mapping[str, Any], device: torch.device) -> None:
        self.config = checkpoint["config"]
        self.profile = Profile.from_plain(checkpoint["profile"])
        self.channels = self.profile.quantities.names
        self.covariates = self.profile.covariate_names
        self.device = device
        # Initial weights are drawn and thrown away, which must not move the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            self.network = Reconstructor(self.config, self.profile)
        try:
            self.network.load_state_dict(network_weights(checkpoint))
        except RuntimeError as error:
            raise InputError(f"The stored weights do not fit their classes; restore those. {error}") from error
        self.network.eval().requires_grad_(False).to(device)
        encoder = self.network.encoder
        self.longest = encoder.longest if isinstance(encoder, DeclaresLongest) else LONGEST
        self._adopt(Calibration.from_plain(checkpoint.get("calibration", {})))

    @property
    def can_sample(self) -> bool:
        return isinstance(self.network.head, SamplingHead)

    @property
    def corrects_the_blend(self) -> bool:
        return bool(self.profile.members)

    def method(
        self, blend: Blend, *, std: bool = False, level: float | None = None, draws: Draws | None = None
    ) -> Method:
        """The model as a way to fill series in their own units, with error bars, a band or drawn curves on request.

        `blend` is the one that suits the data. Only a model that was trained on top of the blend uses it.
        """
        alone = self.alone(std=std, level=level, draws=draws)
        if not self.corrects_the_blend:
            return alone
        if std or level is not None:
            blend = blend.with_error_bars(level)
        return OnTheBlend(blend, self.correction, alone, self._uses_correction)

    def alone(self, *, std: bool = False, level: float | None = None, draws: Draws | None = None) -> Method:
        """The network without the blend, as an export holds it."""
        errors = self.error_model() if std or level is not None else None
        return with_gaussian_band(NotBelowZero(_NetworkFill(self, errors, draws)), level)

    @property
    def _uses_correction(self) -> bool:
        """Before validation has chosen the shares, all of it is used."""
        return not self.calibration.correction or bool(np.any(self.calibration.correction))

    def correction(self, guide: Guide) -> np.ndarray:
        """What is added to each entry of the blend's draft."""
        if not self._uses_correction:
            return np.zeros_like(guide.draft.blended)
        step = self._whole_correction(guide)
        return scaled_by_shares(step, guide, self.calibration.correction) if self.calibration.correction else step

    def _whole_correction(self, guide: Guide) -> np.ndarray:
        series = guide.as_input(self.profile)
        return guide.step_towards(self.reconstruct(series) - series.blend, self.profile)

    def calibrate_correction(self, guide: Guide, validation: Holdout) -> Estimate:
        """Choose how much of the correction to use, after `calibrate`. Returns the fill of the validation series.

        `validation` is in the data's own units, and `guide` is of its series.
        """
        scaling = self.profile.normalization
        step = self._whole_correction(guide)
        shares = choose_correction(guide, step, validation)
        estimate = guide.estimate(scaled_by_shares(step, guide, shares))
        fits = {"model": estimate, "blend": guide.estimate(), "alone": predict_hidden(self.alone(), validation)}
        errors = {
            name: float(absolute_errors(with_default(fit, scaling.mean).mean, validation, scaling.std).mean())
            for name, fit in fits.items()
        }
        self._adopt(replace(self.calibration, correction=shares, validation_errors=errors))
        return estimate

    def calibrate(self, validation: Holdout) -> None:
        """Tune the baseline smoother, a mixing head's shares and the error bars on held-out cells."""
        holdout = validation.thinned(CALIBRATION_CELLS_BESIDE_BLEND if self.corrects_the_blend else CALIBRATION_CELLS)
        unit = self.profile.normalization.unit
        fallback = tune_fallback(holdout, unit)
        found = Calibration(tune_whittaker(holdout, unit).alpha, fallback.alphas)
        if isinstance(head := self.network.head, MixingHead):
            head.mix({}, fallback.alphas)
            members = self.map(lambda batch: torch.stack(self.network(batch).candidates, 3), holdout.series)
            shares = choose_shares(members, holdout, unit, head.TRAINED)
            found = replace(found, shares=dict(zip(head.MEMBERS, shares, strict=True)))
        self._adopt(found)
        self._adopt(replace(found, errors=fit_errors(self.reconstruct, fallback, holdout, unit)))

    def _adopt(self, calibration: Calibration) -> None:
        self.calibration = calibration
        if isinstance(head := self.network.head, MixingHead) and calibration.shares:
            head.mix(calibration.shares, calibration.plain_alphas)

    def map(self, function: Callable[[Batch], Tensor], series: Series) -> np.ndarray:
        return map_series(function, series, self.device, self.longest)

    def reconstruct(self, series: Series) -> np.ndarray:
        return self.map(lambda batch: self.network(batch).values, series)

    def sample(self, series: Series, draws: Draws) -> np.ndarray:
        """Curves `[N, T, C, count]` of a variational model. They are never cut, since fading would average them."""
        head = self.network.head
        assert isinstance(head, SamplingHead)
        seed = int(np.random.SeedSequence([draws.seed, series.part]).generate_state(1)[0])
        generator = torch.Generator(self.device).manual_seed(seed)
        sizes = [min(DRAWS_AT_ONCE, draws.count - done) for done in range(0, draws.count, DRAWS_AT_ONCE)]

        def draw(batch: Batch) -> Tensor:
            encoded, batch = self.network.encode(batch)
            return torch.cat([head.sample(encoded, batch, size, draws.noisy, generator) for size in sizes], 3)

        return map_series(draw, series, self.device)

    def decisions(self, series: Series) -> dict[str, np.ndarray]:
        """The weights and alpha that the head chose, as far as it has them, shaped like the values."""
        parts = self.network(to_device(example_batch(self.profile, 1, 8), self.device)).parts
        names = [name for name in ("weights", "alpha") if name in parts]
        if not names:
            return {}

        def stacked(batch: Batch) -> Tensor:
            parts = self.network(batch).parts
            return torch.stack([parts[name].expand_as(batch["values"]) for name in names], 3)

        return dict(zip(names, np.moveaxis(self.map(stacked, series), 3, 0), strict=True))

    def error_model(self) -> ErrorModel:
        if self.calibration.errors is None:
            raise InputError(
                "This checkpoint has no error bars, since only best.ckpt of a finished run is calibrated. Give the "
                f"run folder, after finishing the run with resume=RUN if it was interrupted; under your own "
                f"Trainer, call the module's calibrate before you save it. Or leave out {spelled('std')} and "
                f"{spelled('interval')}."
            )
        return self.calibration.errors


@dataclass(frozen=True)
class _NetworkFill:
    model: TrainedModel
    errors: ErrorModel | None
    draws: Draws | None
    context = Context.SERIES

    def fit(self, series: Series) -> _NetworkFill:
        warn_if_unfamiliar(self.model.profile, series)
        return self

    def predict(self, series: Series) -> Estimate:
        scaling = self.model.profile.normalization
        prepared = self.model.profile.prepare(series)
        estimate = Estimate(scaling.undo(self.model.reconstruct(prepared)))
        if self.errors is not None:
            estimate = replace(estimate, std=self.errors.std(prepared) * scaling.scale)
        if self.draws is not None:
            curves = np.moveaxis(self.model.sample(prepared, self.draws), 3, 0)
            estimate = replace(estimate, samples=tuple(map(scaling.undo, curves)))
        return estimate

    def explain(self) -> Explanation:
        network = self.model.network
        return Explanation(f"trained model, {type(network.encoder).__name__} with {type(network.head).__name__}")
