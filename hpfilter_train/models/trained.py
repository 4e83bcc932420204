"""A trained model in use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from hpfilter_train.methods.bounds import not_below_zero
from hpfilter_train.methods.error_model import DEFAULT_LEVEL, Margins
from hpfilter_train.methods.intervals import with_margins
from hpfilter_train.methods.method import Explanation, Method
from hpfilter_train.methods.scoring import tune_whittaker
from hpfilter_train.models.auto import AutoHead
from hpfilter_train.models.calibration import Calibration, fit_errors, stack_members, tune_fallback
from hpfilter_train.models.distribution_shift import Extent, TrainingData
from hpfilter_train.models.encoder_limit import MOST_STEPS, DeclaresLongest
from hpfilter_train.models.reconstructor import Reconstructor, example_batch

DRAWS_AT_ONCE = 16
# Calibration ranks each draw among at least this many.
FEWEST_DRAWS = 32
CALIBRATION_CELLS = 4_000_000
_NETWORK = "network."


@runtime_checkable
class SamplingHead(Protocol):
    def sample(self, encoded: Tensor, batch: Batch, count: int, noisy: bool, generator: torch.Generator) -> Tensor:
        """Curves `[B, T, C, count]`; if `noisy`, as they might have been observed."""


class Errors(Protocol):
    """What validation has shown of a network's errors, in normalised units."""

    def margins(self, series: Series, fit: np.ndarray, level: float) -> Margins: ...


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


def network_weights(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """The weights of the encoder and head, without those of the loss."""
    weights = checkpoint["state_dict"]
    return {name.removeprefix(_NETWORK): weight for name, weight in weights.items() if name.startswith(_NETWORK)}


class TrainedModel:
    """A network with its normalisation and calibration. `method` fills with it; the rest takes normalised series."""

    def __init__(self, checkpoint: Mapping[str, Any], device: torch.device) -> None:
        self.config = checkpoint["config"]
        self.profile = Profile.from_plain(checkpoint["profile"])
        self.quantities = self.profile.quantities.with_stored(checkpoint.get("calibration", {}))
        self.channels = self.quantities.names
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
        self.longest = encoder.longest if isinstance(encoder, DeclaresLongest) else MOST_STEPS
        self._adopt(Calibration.from_plain(checkpoint.get("calibration", {})))

    @property
    def can_sample(self) -> bool:
        return isinstance(self.network.head, SamplingHead)

    def method(self, *, std: bool = False, level: float | None = None, draws: Draws | None = None) -> Method:
        """The network as a way to fill series in their own units, with `std`, an interval or draws on request."""
        errors = self.error_model() if std or level is not None else None
        return _NetworkFill(self, errors, level, draws)

    def calibrate(self, validation: Holdout, extent: Extent) -> None:
        """Tune the baseline smoother, the automatic head's stacking weights and the intervals on held-out cells."""
        holdout = validation.thinned(CALIBRATION_CELLS)
        unit = self.profile.normalization.unit
        fallback = tune_fallback(holdout, unit)
        self._adopt(Calibration(tune_whittaker(holdout, unit).alpha, fallback.alphas, extent=extent))
        if isinstance(self.network.head, AutoHead):
            members = self.map(lambda batch: torch.stack(self.network(batch).candidates, 3), holdout.series)
            weights = stack_members(members, holdout, unit, anchor=AutoHead.MEMBERS.index("whittaker"))
            by_member = dict(zip(AutoHead.MEMBERS, weights.T.tolist(), strict=True))
            self._adopt(replace(self.calibration, head_weights=by_member))
        self._adopt(replace(self.calibration, intervals=fit_errors(self.reconstruct, fallback, holdout, unit)))

    def _adopt(self, calibration: Calibration) -> None:
        self.calibration = calibration
        self.errors: Errors | None = calibration.intervals
        self.training_data = TrainingData(self.profile, calibration.extent)
        if isinstance(head := self.network.head, AutoHead) and calibration.plain_alphas:
            head.calibrate(calibration.head_weights, calibration.plain_alphas)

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
            curves = torch.cat([head.sample(encoded, batch, size, draws.noisy, generator) for size in sizes], 3)
            return self.network.restore(curves.movedim(3, 0), batch).movedim(0, 3)

        return map_series(draw, series, self.device)

    @cached_property
    def part_names(self) -> tuple[str, ...]:
        """Those of the weights, each order's alpha and the prior that the head has."""
        result = self.network(to_device(example_batch(self.profile, 1, 8), self.device))
        return (*result.decisions, "prior") if "prior" in result.parts else tuple(result.decisions)

    def parts(self, series: Series, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Each is shaped like the values."""

        def stacked(batch: Batch) -> Tensor:
            parts = self.network(batch).parts
            return torch.stack([parts[name].expand_as(batch["values"]) for name in names], 3)

        return dict(zip(names, np.moveaxis(self.map(stacked, series), 3, 0), strict=True)) if names else {}

    def decisions(self, series: Series) -> dict[str, np.ndarray]:
        """The weights and alpha that the head chose, as far as it has them."""
        return self.parts(series, [name for name in self.part_names if name != "prior"])

    def encode(self, series: Series) -> np.ndarray:
        """The encoder's output `[N, T, H]`."""
        return self.map(lambda batch: self.network.encode(batch)[0], series)

    def error_model(self) -> Errors:
        if self.errors is None:
            raise InputError(
                "This checkpoint has no prediction intervals, since only best.ckpt of a finished run is calibrated. "
                "Give the run folder, after finishing the run with resume=RUN if it was interrupted; under your own "
                f"Trainer, call the module's calibrate before you save it. Or leave out {spelled('std')} and "
                f"{spelled('interval')}."
            )
        return self.errors


@dataclass(frozen=True)
class _NetworkFill:
    model: TrainedModel
    errors: Errors | None
    level: float | None
    draws: Draws | None

    @property
    def context(self) -> Context:
        return Context.ALL if self.model.profile.stations else Context.SERIES

    def fit(self, series: Series) -> _NetworkFill:
        return self

    def predict(self, series: Series) -> Estimate:
        scaling = self.model.profile.normalization
        prepared = self.model.profile.prepare(series)
        curve = scaling.undo(self.model.reconstruct(prepared))
        estimate = Estimate(not_below_zero(torch.from_numpy(curve), torch.from_numpy(series.values)).numpy())
        if self.errors is not None:
            margins = self.errors.margins(prepared, scaling.apply(estimate.mean), self.level or DEFAULT_LEVEL)
            estimate = with_margins(estimate, margins.times(scaling.scale), series, self.level)
        if self.draws is not None:
            curves = np.moveaxis(self._draw(prepared, scaling.apply(estimate.mean), self.draws), 3, 0)
            estimate = replace(estimate, samples=tuple(map(scaling.undo, curves)))
        return estimate

    def _draw(self, series: Series, fit: np.ndarray, draws: Draws) -> np.ndarray:
        intervals = self.model.calibration.intervals
        # No observation can calibrate a curve without noise.
        if intervals is None or not draws.noisy:
            return self.model.sample(series, draws)
        curves = self.model.sample(series, replace(draws, count=max(draws.count, FEWEST_DRAWS)))
        return intervals.calibrated(series, fit, curves)[..., : draws.count]

    def explain(self) -> Explanation:
        network = self.model.network
        return Explanation(f"trained model, {type(network.encoder).__name__} with {type(network.head).__name__}")
