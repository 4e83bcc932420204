"""Fits series in their own units, with a trained model or a plain smoother."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from hpfilter_train.data.masking import MixedMasking
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, hold_out
from hpfilter_train.errors import InputError
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.options import shorten
from hpfilter_train.methods.plain import limit_softly
from hpfilter_train.methods.uncertainty import FITTING_CELLS, ErrorModel
from hpfilter_train.solver import select_alpha, whittaker_smooth

# Each `[N, T, C]`, by the suffix of its columns: "" is the fit.
Layers = dict[str, np.ndarray]
# A short file is masked again and again until this many cells have been held out.
CALIBRATION_CELLS, MOST_ROUNDS = 2000, 200


class Filler:
    def __init__(self, options: FillOptions, model: Any, device: torch.device) -> None:
        if model is not None and (options.alpha is not None or options.order is not None):
            raise InputError("A model chooses its own smoothing. Leave out --alpha and --order, or leave out --model.")
        if options.samples and not hasattr(getattr(getattr(model, "network", None), "head", None), "sample"):
            raise InputError(
                "--samples needs a variational model. Train one with experiment=variational, and pass it as --model."
            )
        self.options, self.model, self.device = options, model, device
        self.errors = model.error_model() if model is not None and options.std else None

    @property
    def needs_sample(self) -> bool:
        return self.model is not None or self.options.std

    def study(self, sample: Series) -> None:
        """Look at some of the series before filling any."""
        if self.model is not None:
            warn_if_unfamiliar(self.model.profile, sample)
        elif self.options.std:
            self.errors = self._calibrate(_standardised(sample)[0])

    def __call__(self, series: Series, part: int = 0) -> Layers:
        """A channel without observations stays NaN. `part` keeps the random draws of different parts apart."""
        if self.model is None:
            layers = {"": self._smooth(series)}
            if self.errors is not None:
                standard, scale = _standardised(series)
                layers["_std"] = np.where(np.isnan(layers[""]), np.nan, self.errors.std(standard) * scale)
            return layers
        scaling, prepared = self.model.profile.normalization, self.model.profile.prepare(series)
        layers = {"": _not_below_zero(scaling.undo(self.model.reconstruct(prepared)), series.values)}
        if self.errors is not None:
            layers["_std"] = self.errors.std(prepared) * scaling.scale
        if self.options.samples:
            draws = self.model.sample(
                prepared, self.options.samples, not self.options.smooth, [self.options.seed or 0, part]
            )
            layers |= {name: scaling.undo(draws[..., at]) for at, name in enumerate(self.options.curves[1:])}
        empty = ~series.observed.any(1, keepdims=True)
        return {name: np.where(empty, np.nan, cells) for name, cells in layers.items()}

    def _smooth(self, series: Series) -> np.ndarray:
        # Apple's GPUs have no kernels, so their tensors would only come back to the CPU.
        device = self.device if self.device.type == "cuda" else "cpu"
        y, times = (torch.from_numpy(cells).to(device) for cells in (series.values, series.times))
        order = self.options.order or 2
        if self.options.alpha is not None:
            return whittaker_smooth(y, self.options.alpha, times=times, order=order).cpu().numpy()
        y = y.contiguous()
        fit = whittaker_smooth(y, select_alpha(y, times=times, order=order), times=times, order=order)
        return _not_below_zero(limit_softly(fit, y, ~y.isnan()).cpu().numpy(), series.values)

    def _calibrate(self, sample: Series) -> ErrorModel:
        sample = Holdout(sample, sample.values).thinned(FITTING_CELLS).series
        rounds = min(MOST_ROUNDS, -(-10 * CALIBRATION_CELLS // max(1, int(sample.observed.sum()))))
        sample = sample.take(np.tile(np.arange(len(sample)), rounds))
        hidden = MixedMasking(0.1)(sample.observed, np.random.default_rng(0))
        holdout = hold_out(sample, hidden & ((sample.observed & ~hidden).sum(1, keepdims=True) >= 2))
        if not holdout.hidden.any():
            raise InputError("Error bars need a series with at least 3 observations. Leave out --std.")
        return ErrorModel.fit(holdout, self._smooth(holdout.series))


def _not_below_zero(fit: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A series that comes down to 0 but never crosses it is, as a rule, a count, rain, light or a concentration."""
    lowest, highest = (extreme.reduce(values, 1, keepdims=True) for extreme in (np.fmin, np.fmax))
    return np.where((lowest >= 0) & (lowest <= 0.02 * highest) & (fit < 0), 0, fit)


def _standardised(series: Series) -> tuple[Series, np.ndarray]:
    """Each series and channel on its own scale, so that one error model fits them all; and those scales."""
    observed = series.observed
    count = np.maximum(observed.sum(1, keepdims=True), 1)
    centred = series.values - np.nansum(series.values, 1, float, keepdims=True) / count
    scale = np.sqrt(np.nansum(centred**2, 1, keepdims=True) / count)
    return replace(series, values=centred / np.where(scale > 0, scale, 1)), scale


def warn_if_unfamiliar(profile: Any, sample: Series) -> None:
    strange = []
    for names, scaling, cells in (
        (profile.channels, profile.normalization, sample.values),
        (profile.covariate_names, profile.covariate_normalization, sample.covariates),
    ):
        for at, name in enumerate(names):
            assert cells is not None
            values, mean, std = (
                cells[..., at][~np.isnan(cells[..., at])].astype(float),
                scaling.mean[at],
                scaling.std[at],
            )
            if not values.size:
                continue
            # A calm stretch is narrow too, but it does not also collapse toward zero.
            narrow = 0 < values.std() < std / 30 and np.abs(values).max() < (abs(mean) + std) / 30
            if abs(values.mean() - mean) > 5 * std or values.std() > 10 * std or (narrow and np.median(values) != 0):
                strange.append(
                    f"{name!r} has mean {values.mean():.4g} and deviation {values.std():.4g}, against {mean:.4g} and "
                    f"{std:.4g}"
                )
    if strange:
        warnings.warn(
            f"The data's scale is far from what the model saw in training: {shorten(strange, 2)}. Convert the data to "
            "the training units, or train on data like these.",
            stacklevel=2,
        )
    if not 0.1 < sample.step / profile.step < 10:
        warnings.warn(
            f"The data's step is {sample.step}, but the model was trained on {profile.step}. Check it with `hpfilter "
            "evaluate`.",
            stacklevel=2,
        )
