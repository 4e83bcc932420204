"""A trained model as a self-contained torch.export program, checked before it is kept."""

import copy
import json
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpfilter_train.atomic import atomic_write
from hpfilter_train.data.profile import DAY
from hpfilter_train.errors import InputError
from hpfilter_train.methods.bounds import not_below_zero
from hpfilter_train.models.reconstructor import example_batch
from hpfilter_train.models.trained import TrainedModel

CALLS, FEWEST_STEPS = 20, 4
# In training standard deviations.
TOLERANCES = {torch.float32: 1e-3, torch.float64: 1e-9}
ABOUT = "hpfilter.json"


class Standalone(nn.Module):
    """`(values [B, T, C], times [B, T][, covariates [B, T, K]])` to the values without gaps, all in the data's units.

    NaN marks a gap. `times` is float64: days since 1970, or the time column's own numbers if it held no dates.
    """

    def __init__(self, model: TrainedModel, dtype: torch.dtype, smooth: bool) -> None:
        super().__init__()
        self.network, self.smooth, self.step = copy.deepcopy(model.network).to(dtype), smooth, model.profile.step
        for name, scaling in (
            ("values", model.profile.normalization),
            ("covariates", model.profile.covariate_normalization),
        ):
            if len(scaling.mean):
                self.register_buffer(f"{name}_scaling", torch.tensor(np.stack([scaling.shift, scaling.scale])))

    def _normalised(self, name: str, cells: Tensor) -> tuple[Tensor, Tensor]:
        scaling, observed = getattr(self, f"{name}_scaling"), ~cells.isnan()
        return ((cells - scaling[0]) / scaling[1]).to(cells.dtype).where(observed, 0), observed

    def forward(self, values: Tensor, times: Tensor, covariates: Tensor | None = None) -> Tensor:
        size = self.step.size if self.step.unit == "units" else self.step / DAY
        steps = (times - times[:, :1]) / size
        if self.step.unit == "months":
            steps = (steps * self.step.size).round() / self.step.size
        lengths = torch.full(values.shape[:1], values.shape[1], dtype=torch.int64)
        batch = {"times": steps, "days": times * (self.step.unit != "units"), "lengths": lengths}
        batch["values"], batch["observed"] = self._normalised("values", values)
        if covariates is not None:
            batch["covariates"], batch["covariates_observed"] = self._normalised("covariates", covariates)
        scaling = self.get_buffer("values_scaling")
        fit = (self.network(batch).values * scaling[1] + scaling[0]).to(values.dtype)
        fit = not_below_zero(fit, values)
        fit = fit.where(batch["observed"].any(1, keepdim=True), torch.nan)
        return fit if self.smooth else values.where(batch["observed"], fit)


def example_inputs(
    model: TrainedModel, series: int, steps: int, dtype: torch.dtype, seed: int = 0
) -> tuple[Tensor, ...]:
    profile, batch = model.profile, example_batch(model.profile, series, steps, seed)
    scalings = {"values": profile.normalization, "covariates": profile.covariate_normalization}
    masks = {"values": batch["observed"], "covariates": batch["covariates_observed"]}
    values, covariates = (
        torch.from_numpy(scalings[name].undo(batch[name].numpy())).to(dtype).where(mask, torch.nan)
        for name, mask in masks.items()
    )
    whole = (2 * batch["times"]).ceil() + torch.arange(steps)
    times = 18000 + whole * (profile.step.size if profile.step.unit == "units" else profile.step / DAY)
    return (values, times, covariates) if model.covariates else (values, times)


def export_model(
    model: TrainedModel, path: Path, dtype: torch.dtype, *, smooth: bool = False, compiled: bool = False
) -> float:
    """Write the program, or an AOTInductor package. Returns its largest difference from the eager model."""
    for part in (model.network.encoder, model.network.head):
        if not getattr(part, "exportable", True):
            raise InputError(
                f"A model with {type(part).__name__} cannot be exported: its steps depend on the data. Train with "
                "encoder=conv or transformer and a banded head, or use load_model from Python."
            )
    eager = Standalone(model, dtype, smooth).eval()
    example = example_inputs(model, 3, 37, dtype)
    axes = {0: torch.export.Dim("series", min=1), 1: torch.export.Dim("steps", min=FEWEST_STEPS)}
    about = {
        "format_version": "1",
        "torch": torch.__version__,
        "hpfilter_train": next((found.version for found in metadata.distributions(name="hpfilter-train")), "unknown"),
        "dtype": str(dtype).removeprefix("torch."),
        "channels": json.dumps(model.channels),
        "channel_count": str(len(model.channels)),
        "covariate_count": str(len(model.covariates)),
        "covariates": json.dumps(model.covariates),
    }
    with atomic_write(path) as staged, torch.no_grad(), warnings.catch_warnings():
        # torch warns of its own deprecations here.
        warnings.simplefilter("ignore")
        try:
            program = torch.export.export(eager, example, dynamic_shapes=[axes] * len(example))
            if compiled:
                settings = {"aot_inductor.metadata": about}
                torch._inductor.aoti_compile_and_package(program, package_path=str(staged), inductor_configs=settings)
                reloaded: Any = torch._inductor.aoti_load_package(str(staged))
            else:
                torch.export.save(program, staged, extra_files={ABOUT: json.dumps(about)})
                reloaded = torch.export.load(staged).module()
            worst = max(_difference(model, eager, reloaded, dtype, call) for call in range(CALLS))
        except OSError:
            raise
        except Exception as error:
            raise InputError(
                f"This model cannot be exported: {(str(error).strip() or repr(error)).splitlines()[0]} Its encoder and "
                "head "
                "must not branch on values or sizes" + (", and --compile needs a C++ compiler." if compiled else ".")
            ) from error
        if not worst <= TOLERANCES[dtype]:
            raise InputError(
                f"The exported model differs from the original by {worst:.3g} standard deviations (allowed: "
                f"{TOLERANCES[dtype]:g}), so it is not kept. Try --dtype float64, and check a custom class for hidden "
                "state."
            )
    return worst


def _difference(model: TrainedModel, eager: nn.Module, reloaded: Any, dtype: torch.dtype, call: int) -> float:
    rng = np.random.default_rng(call)
    series, steps = (1, FEWEST_STEPS) if call == 0 else (int(rng.integers(1, 9)), int(rng.integers(FEWEST_STEPS, 400)))
    inputs = example_inputs(model, series, steps, dtype, call)
    expected, found = eager(*inputs), reloaded(*inputs)
    # Rounding to the output's own precision is no difference.
    excess = ((found - expected).abs() - 2 * torch.finfo(dtype).eps * expected.abs()).clamp_min(0)
    relative = (excess / torch.from_numpy(model.profile.normalization.std)).where(
        ~(expected.isnan() & found.isnan()), 0
    )
    return float(relative.nan_to_num(torch.inf).max())
