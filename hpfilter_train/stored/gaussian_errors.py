"""The prediction intervals of checkpoints of formats 1 and 2: Gaussian, and calibrated at 95% alone.

The error is modelled as noise plus a random walk that is pinned at the observations and pulled weakly to zero. Its
variance is the solver's posterior variance, scaled by how rough the series is nearby and by a factor for each channel.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.data.batching import map_series
from hpfilter_train.data.series import Series
from hpfilter_train.methods.error_model import Margins
from hpfilter_train.methods.linear import neighbours
from hpfilter_train.methods.scoring import normal_quantile
from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.solver import whittaker_posterior, whittaker_smooth

# The local roughness is a running mean over some 20 observations, and never quite 0.
ROUGHNESS_ALPHA, LEAST_ROUGHNESS = 100, 0.05


@dataclass(frozen=True)
class GaussianErrors:
    alpha: float  # the noise variance over the walk's variance per step
    reach: float  # the steps after which the walk's variance levels off
    roughness: list[float]  # each channel's typical distance from the line through the neighbours
    # A smooth curve's error grows faster than a walk's. These map log(1 + variance) to the log of the deviation.
    knots: list[float]
    levels: list[float]
    factors: list[float]

    def margins(self, series: Series, fit: np.ndarray, level: float) -> Margins:
        depth = map_series(self._depth, series)
        std = np.exp(np.interp(depth, self.knots, self.levels)) * map_series(self._scale, series) * self.factors
        return Margins(std, normal_quantile(level) * std, normal_quantile(level) * std)

    def _depth(self, batch: Batch) -> Tensor:
        """log(1 + variance), which says how deep in a gap a cell is."""
        observed, times = batch["observed"].double(), batch["times"]
        spans = row_spans(times, 1)
        around = torch.nn.functional.pad(spans, (0, 0, 1, 0), value=1.0) * real_steps(batch["lengths"], times)
        weights = observed + around.clamp_max(self.reach) * (self.alpha / self.reach**2)
        zeros = torch.zeros_like(observed)
        return whittaker_posterior(zeros, self.alpha * spans, weights=weights, times=times, order=1).variance.log1p()

    def _scale(self, batch: Batch) -> Tensor:
        """The geometric mean of the channel's typical and its local roughness."""
        typical = torch.tensor(self.roughness, dtype=torch.float64)
        times, weights = batch["times"], batch["observed"].double()
        alpha = ROUGHNESS_ALPHA * row_spans(times, 1)
        local = whittaker_smooth(_roughness(batch) / typical, alpha, weights=weights, times=times, order=1)
        return (LEAST_ROUGHNESS + local.nan_to_num(1)).sqrt() * typical


def _roughness(batch: Batch) -> Tensor:
    values, observed = batch["values"], batch["observed"]
    has_neighbours = observed.sum(1, keepdim=True) > 1
    return (values - neighbours(values, observed, batch["times"]).line).abs().where(observed & has_neighbours, 0)
