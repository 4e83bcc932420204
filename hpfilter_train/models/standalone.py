"""A trained model as one module on tensors in the data's units: what an export holds."""

import copy
import re

import numpy as np
import torch
from torch import Tensor, nn

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.quantities import Kind, Quantity
from hpfilter_train.methods.bounds import not_below_zero
from hpfilter_train.methods.kinds import coding
from hpfilter_train.methods.kinds.estimates import days_per_step
from hpfilter_train.models.reconstructor import example_batch
from hpfilter_train.models.trained import TrainedModel

# Example times start in 2019, far enough from 1970 to show a loss of precision.
EXAMPLE_DAY = 18000


class Standalone(nn.Module):
    """`(values [B, T, C], times [B, T][, covariates [B, T, K]])` to the values without gaps, all in the data's units.

    NaN marks a gap. `times` is float64: days since 1970, or the time column's own numbers if it held no dates. It
    raises a RuntimeError at another time step or scale than the training data's.
    """

    def __init__(self, model: TrainedModel, dtype: torch.dtype, smooth: bool) -> None:
        super().__init__()
        self.network = copy.deepcopy(model.network).to(dtype)
        self.smooth = smooth
        self.profile = model.profile
        self.step = model.profile.step
        self.training_data = model.training_data
        self.quantities = model.quantities
        self.value_scaling = _Scaling(model.profile.normalization)
        self.covariate_scaling = _Scaling(model.profile.covariate_normalization) if model.covariates else None

    def forward(self, values: Tensor, times: Tensor, covariates: Tensor | None = None) -> Tensor:
        steps = self._in_steps(times)
        if self.quantities.are_ordinary:
            fit = self._fit(values, steps, times, covariates)
        else:
            elapsed = steps * days_per_step(self.step)
            encoded = coding.encode(values, elapsed, self.quantities)
            fit = coding.decode(self._fit(encoded, steps, times, covariates), values, elapsed, self.quantities)
        observed = ~values.isnan()
        fit = fit.where(observed.any(1, keepdim=True), torch.nan)
        return fit if self.smooth else values.where(observed, fit)

    def _in_steps(self, times: Tensor) -> Tensor:
        steps = (times - times[:, :1]) / days_per_step(self.step)
        if self.step.unit != "months":
            return steps
        whole_months = (steps * self.step.size).round()
        return whole_months / self.step.size

    def _fit(self, values: Tensor, steps: Tensor, times: Tensor, covariates: Tensor | None) -> Tensor:
        self._check(values if covariates is None else torch.cat([values, covariates], 2), steps)
        values = self._with_gaps_in_totals(values)
        batch = {
            "values": self.value_scaling.normalised(values),
            "observed": ~values.isnan(),
            "times": steps,
            "days": torch.zeros_like(times) if self.step.unit == "units" else times,
            "lengths": torch.full(values.shape[:1], values.shape[1], dtype=torch.int64),
        }
        if self.profile.has_baseline:
            batch["baseline"] = self._baseline(batch)
        if covariates is not None and self.covariate_scaling is not None:
            batch["covariates"] = self.covariate_scaling.normalised(covariates)
            batch["covariates_observed"] = ~covariates.isnan()
        return not_below_zero(self.value_scaling.undone(self.network(batch).values), values)

    def _with_gaps_in_totals(self, values: Tensor) -> Tensor:
        """As `Profile.prepare` does on arrays. The second pass reaches the totals of totals."""
        for one in self.profile.totals * 2:
            is_total = torch.arange(values.shape[2], device=values.device) == one.total
            lacks_a_part = values[..., list(one.parts)].isnan().any(2, keepdim=True)
            values = values.masked_fill(is_total & lacks_a_part, torch.nan)
        return values

    def _check(self, cells: Tensor, steps: Tensor) -> None:
        """These assertions stay in an exported graph, and in the code that is compiled from it."""
        training = self.training_data
        unit = "its time column's units" if self.step.unit == "units" else "days since 1970"
        message = f"The model was trained on a step of {self.step}. Give times at that step, in {unit}."
        torch._assert_async(~training.has_foreign_step(steps), message)
        for index, name in enumerate(training.names):
            # The compiler pastes a message into C++ as it is.
            name = re.sub(r"[^\w .-]", "_", name, flags=re.ASCII)
            message = f"The model was trained on {name} from {training.describe_range(index)}. Give it in those units."
            torch._assert_async(~training.has_foreign_scale(cells, index), message)

    def _baseline(self, batch: Batch) -> Tensor:
        values = batch["values"].where(batch["observed"], torch.nan)
        on_the_same_dates = (batch["days"] == batch["days"][:1]).all() & (batch["times"] == batch["times"][:1]).all()
        return self.profile.baseline_of(values, batch["days"], self.profile.stations, on_the_same_dates)


class _Scaling(nn.Module):
    """It computes in float64, or a small signal on a large level would be lost."""

    shift: Tensor
    scale: Tensor

    def __init__(self, normalization: Normalization) -> None:
        super().__init__()
        self.register_buffer("shift", torch.tensor(normalization.shift, dtype=torch.float64))
        self.register_buffer("scale", torch.tensor(normalization.scale, dtype=torch.float64))

    def normalised(self, cells: Tensor) -> Tensor:
        """With 0 in the gaps."""
        return ((cells - self.shift) / self.scale).to(cells.dtype).masked_fill(cells.isnan(), 0)

    def undone(self, cells: Tensor) -> Tensor:
        return (cells * self.scale + self.shift).to(cells.dtype)


def example_inputs(
    model: TrainedModel, series: int, steps: int, dtype: torch.dtype, seed: int = 0
) -> tuple[Tensor, ...]:
    """Random arguments for `Standalone`, with gaps and uneven times, on the scale of the training data."""
    profile = model.profile
    batch = example_batch(profile, series, steps, seed)
    whole_steps = batch["times"].floor() + torch.arange(steps)
    times = EXAMPLE_DAY + whole_steps * days_per_step(profile.step)

    training = model.training_data
    drawn = torch.cat([batch["values"], *([batch["covariates"]] if model.covariates else [])], 2).numpy()
    cells = np.fmin(np.fmax(drawn * training.std + training.mean, training.extent.lowest), training.extent.highest)
    encoded, covariates = torch.from_numpy(cells).tensor_split([len(profile.channels)], 2)
    channels = [_like(quantity, encoded[..., index], times) for index, quantity in enumerate(profile.quantities)]
    values = torch.stack(channels, 2).where(batch["observed"][..., : len(channels)], torch.nan)
    if not model.covariates:
        return values.to(dtype), times
    return values.to(dtype), times, covariates.where(batch["covariates_observed"], torch.nan).to(dtype)


def _like(quantity: Quantity, encoded: Tensor, times: Tensor) -> Tensor:
    """Values of this kind, from random ones of its encoded channel."""
    if quantity.kind is Kind.ANGLE:
        return (encoded * quantity.turn) % quantity.turn
    if quantity.kind is Kind.TOTAL:
        spans = torch.from_numpy(np.gradient(times.numpy(), axis=1))
        return (encoded.abs() * spans).cumsum(1)
    if quantity.kind is Kind.CODE:
        return encoded.round()
    if quantity.kind is Kind.AMOUNT:
        return encoded.clamp_min(0)
    return encoded
