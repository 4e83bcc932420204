"""Predictive standard deviations for any fit, calibrated on observations that the fit did not see.

The error is modelled as noise plus a random walk that is pinned at the observations and pulled weakly to zero. Its
variance is the solver's posterior variance, which grows into a gap and levels off. A local scale follows how rough
the series is nearby, and one factor for each channel makes ±1.96 deviations cover 95% of the held-out errors.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.inference.batching import map_series
from hpfilter_train.models.plain import neighbours, row_spans
from hpfilter_train.solver import whittaker_posterior, whittaker_smooth

Z95 = 1.96
FITTING_CELLS = 300_000
# A channel with this many held-out cells gets half its factor from them, and half from all channels.
POOLING = 30


@dataclass(frozen=True)
class ErrorModel:
    alpha: float  # the noise variance over the walk's variance per step
    reach: float  # the steps after which the walk's variance levels off
    roughness: list[float]  # each channel's typical distance from the line through the neighbours
    factors: list[float]

    @classmethod
    def fit(cls, holdout: Holdout, fit: np.ndarray) -> ErrorModel:
        """`fit` is the reconstruction of `holdout.series`."""
        holdout = Holdout(holdout.series, holdout.target - fit)
        small = holdout.thinned(FITTING_CELLS)
        rough = map_series(_roughness, small.series)
        level = np.nan_to_num(np.nanmax(np.abs(np.nan_to_num(small.series.values)), (0, 1)))
        typical = rough.sum((0, 1)) / np.maximum(small.series.observed.sum((0, 1)), 1)
        roughness = np.maximum(typical, 1e-7 * level + 1e-30).tolist()

        def surprise(model: ErrorModel) -> float:
            # The Laplace likelihood, with each channel's scale profiled out: a few outliers do not decide it.
            std, hidden = model.std(small.series), small.hidden
            counts = hidden.sum((0, 1))
            scales = np.nansum(np.abs(small.target) / std, (0, 1)) / np.maximum(counts, 1)
            return float(np.log(std[hidden]).sum() + counts @ np.log(scales + 1e-30))

        shapes = product((0.03, 0.3, 3.0, 30.0), (10.0, 100.0))
        model = min((cls(alpha, reach, roughness, [1.0] * len(roughness)) for alpha, reach in shapes), key=surprise)
        return replace(model, factors=_factors(np.abs(holdout.target) / model.std(holdout.series)))

    def std(self, series: Series) -> np.ndarray:
        return map_series(self._std, series)

    def _std(self, batch: Batch) -> Tensor:
        observed, times = batch["observed"].double(), batch["times"]
        spans = row_spans(times, 1)
        around = torch.nn.functional.pad(spans, (0, 0, 1, 0), value=1.0) * real_steps(batch["lengths"], times)
        weights = observed + around.clamp_max(self.reach) * (self.alpha / self.reach**2)
        zeros = torch.zeros_like(observed)
        variance = whittaker_posterior(zeros, self.alpha * spans, weights=weights, times=times, order=1).variance
        # A running mean over some 20 observations, drawn toward the channel's own by a tenth.
        typical = torch.tensor(self.roughness, dtype=torch.float64)
        relative = _roughness(batch) / typical - 1
        local = 1 + whittaker_smooth(relative, 50 * spans, weights=observed, times=times, order=1).nan_to_num()
        return (1 + variance).sqrt() * (0.1 + local) * typical * torch.tensor(self.factors)

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)


def _roughness(batch: Batch) -> Tensor:
    values, observed = batch["values"], batch["observed"]
    others = observed.sum(1, keepdim=True) > 1
    return (values - neighbours(values, observed, batch["times"]).line).abs().where(observed & others, 0)


def _factors(ratios: np.ndarray) -> list[float]:
    cells = [column[~np.isnan(column)] for column in ratios.reshape(-1, ratios.shape[-1]).T]
    overall = _quantile(np.concatenate(cells))
    own = np.array([_quantile(column) if len(column) else overall for column in cells])
    trust = np.array([len(column) / (len(column) + POOLING) for column in cells])
    return (np.maximum(trust * own + (1 - trust) * overall, 1e-6) / Z95).tolist()


def _quantile(values: np.ndarray) -> float:
    # The rank that covers a new value with probability 0.95, as in conformal prediction.
    return float(np.quantile(values, min(1, 0.95 * (1 + 1 / len(values)))))


def coverage(holdout: Holdout, fit: np.ndarray, std: np.ndarray) -> float:
    return float((np.abs(fit - holdout.target) <= Z95 * std)[holdout.hidden].mean())
