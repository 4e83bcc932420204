"""The correction as the combiner of a stack."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.base_fill import BaseFill, Revision
from hpfilter_train.models.trained import TrainedModel
from hpfilter_train.stored.format2.network import CorrectionLayers

_LARGEST_HALF = float(np.finfo(np.float16).max)


class Correction:
    """`stored` is what the migration has set apart: `members`, `weights`, and after calibration `shrinkage`."""

    def __init__(self, stored: Mapping[str, Any], model: TrainedModel) -> None:
        self.model = model
        self.members: list[str] = stored["members"]
        channels = len(model.profile.channels)
        # For the cells that have other observations at their time, and for those that have none, by channel.
        self.shrinkage = np.array(stored.get("shrinkage") or np.ones((2, channels)))
        with torch.random.fork_rng(devices=[]):
            self.layers = CorrectionLayers(stored["weights"], model.config["head"], model.network.width, channels)
        self.layers.eval().requires_grad_(False).to(model.device)

    def describe(self) -> str:
        if self.shrinkage.any():
            return "The model then corrects that fill."
        return "The model leaves that fill as it is, since its validation showed no sure gain."

    def revise(self, base: BaseFill, series: Series, network: Estimate) -> Revision:
        if not self.shrinkage.any():
            return Revision(base.values)
        scaling = self.model.profile.normalization
        corrected = scaling.undo(self.model.map(self._correct, self._inputs(base, series)))[base.gaps]
        step = np.nan_to_num(corrected.clip(base.lowest, base.highest) - base.values)
        return Revision(base.values + step * self.shrinkage[base.strata.is_alone.astype(int), base.strata.channel])

    def _inputs(self, base: BaseFill, series: Series) -> Series:
        """The blend and its members travel as further covariates, which follow the series into batches and pieces."""
        profile = self.model.profile
        filled = series.values.astype(float)
        filled[base.gaps] = base.values
        departures = np.zeros((*filled.shape, len(self.members)), np.float16)
        members = base.members()
        if absent := [name for name in self.members if name not in members]:
            warnings.warn(
                f"The model has learned to correct a blend with {', '.join(absent)}, which these data do not allow. "
                "It takes those to agree with the blend. Check it with `hpfilter evaluate`.",
                stacklevel=1,
            )
        scale = profile.normalization.scale[base.strata.channel]
        for index, name in enumerate(self.members):
            if name in members:
                departure = (members[name] - base.values) / scale
                departures[..., index][base.gaps] = departure.clip(-_LARGEST_HALF, _LARGEST_HALF)
        prepared = profile.prepare(series)
        own = [] if prepared.covariates is None else [prepared.covariates]
        blend = profile.normalization.apply(filled)
        return replace(prepared, covariates=np.concatenate([*own, blend, departures.reshape(*filled.shape[:2], -1)], 2))

    def _correct(self, batch: Batch) -> Tensor:
        own, channels = len(self.model.covariates), batch["values"].shape[2]
        covariates, blend, departures = batch["covariates"].split([own, channels, channels * len(self.members)], 2)
        batch = batch | {"covariates": covariates, "covariates_observed": batch["covariates_observed"][..., :own]}
        batch |= {"blend": blend, "departures": departures.unflatten(2, (channels, -1))}
        return self.layers(self.model.network, batch)
