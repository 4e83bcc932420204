"""Predictive standard deviations for a smooth fit, calibrated on observations that the fit did not see.

The error is modelled as noise plus a random walk that is pinned at the observations and pulled weakly to zero. Its
variance is the solver's posterior variance, which grows into a gap and levels off. A local scale follows how rough
the series is nearby, and one factor for each channel makes ±1.96 deviations cover 95% of the held-out errors.

Checkpoints store the fields of `ErrorModel`, so their meaning must not change.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress, product

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.data.batching import map_series
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods.linear import neighbours
from hpfilter_train.methods.scoring import Z95
from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.solver import whittaker_posterior, whittaker_smooth

FITTING_CELLS = 300_000
# The choices of `alpha` and `reach`, and of the power of the walk's variance with which the errors grow.
ALPHAS, REACHES, POWERS = (0.03, 0.3, 3.0, 30.0), (10.0, 100.0), (0.5, 1.0, 1.5)
# The curve of the error over depth may bend at these quantiles of depth, if each piece keeps this many cells.
KNOT_QUANTILES, CELLS_PER_KNOT = (0.2, 0.4, 0.6, 0.75, 0.9), 150
# The depths of the outer knots, which no cell reaches; and the least and the final slope of that curve.
SHALLOWEST, DEEPEST = -1.0, 50.0
LEAST_SLOPE, WALK_SLOPE = 0.1, 0.5
# The local roughness is a running mean over some 20 observations, and never quite 0.
ROUGHNESS_ALPHA, LEAST_ROUGHNESS = 100, 0.05
# A channel with this many held-out cells gets half its factor from them, and half from all channels.
POOLING = 30
TINY = 1e-30


@dataclass(frozen=True)
class ErrorModel:
    alpha: float  # the noise variance over the walk's variance per step
    reach: float  # the steps after which the walk's variance levels off
    roughness: list[float]  # each channel's typical distance from the line through the neighbours
    # A smooth curve strays faster than a walk. These map log(1 + variance) to the log of the deviation.
    knots: list[float]
    levels: list[float]
    factors: list[float]

    @classmethod
    def fit(cls, holdout: Holdout, fit: np.ndarray) -> ErrorModel:
        """`fit` is the reconstruction of `holdout.series`."""
        errors = Holdout(holdout.series, np.abs(holdout.target - fit))
        sample = errors.thinned(FITTING_CELLS)
        roughness, is_flat = _typical_roughness(sample.series)
        # Beside a roughness of 0 any error is huge, so a flat channel must teach the others nothing.
        teaches = ~is_flat if sample.hidden[..., ~is_flat].any() else np.ones_like(is_flat)
        hidden = sample.hidden & teaches
        channel = np.nonzero(hidden)[2]
        ones = [1.0] * len(roughness)
        shapes = [cls(alpha, reach, roughness, [], [], ones) for alpha, reach in product(ALPHAS, REACHES)]
        scaled = (sample.target / map_series(shapes[0]._scale, sample.series))[hidden]
        depths = [map_series(shape._depth, sample.series)[hidden] for shape in shapes]

        def surprise(choice: tuple[int, float]) -> float:
            # The Laplace likelihood, with each channel's scale profiled out: a few outliers do not decide it.
            depth, power = depths[choice[0]], choice[1]
            counts = np.bincount(channel)
            totals = np.bincount(channel, scaled * np.exp(-power * depth))
            return float(power * depth.sum() + counts @ np.log(totals / np.maximum(counts, 1) + TINY))

        best, power = min(product(range(len(shapes)), POWERS), key=surprise)
        knots, levels = _curve(depths[best], scaled * np.exp(-power * depths[best]), power)
        model = replace(shapes[best], knots=knots, levels=levels)
        return replace(model, factors=_factors(errors.target / model.std(errors.series), teaches))

    def std(self, series: Series) -> np.ndarray:
        depth = map_series(self._depth, series)
        return np.exp(np.interp(depth, self.knots, self.levels)) * map_series(self._scale, series) * self.factors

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


def _typical_roughness(series: Series) -> tuple[list[float], np.ndarray]:
    """Of each channel; and whether that is mere rounding, as in a constant or a straight line."""
    counts = np.maximum(series.observed.sum((0, 1)), 1)
    typical = map_series(_roughness, series).sum((0, 1)) / counts
    rounding = 1e-7 * np.abs(np.nan_to_num(series.values)).max((0, 1))
    return np.maximum(typical, rounding + TINY).tolist(), typical <= rounding


def _roughness(batch: Batch) -> Tensor:
    values, observed = batch["values"], batch["observed"]
    has_neighbours = observed.sum(1, keepdim=True) > 1
    return (values - neighbours(values, observed, batch["times"]).line).abs().where(observed & has_neighbours, 0)


def _curve(depth: np.ndarray, ratios: np.ndarray, power: float) -> tuple[list[float], list[float]]:
    """The line of slope `power`, bent so that shallow and deep cells are each covered, and always rising."""
    cuts = [0]
    for quantile in KNOT_QUANTILES:
        cut = int(quantile * len(depth))
        if min(cut - cuts[-1], len(depth) - cut) >= CELLS_PER_KNOT:
            cuts.append(cut)
    bins = np.split(np.argsort(depth), cuts[1:])
    # The nudge keeps the knots apart where many cells are equally deep.
    middles = [np.median(depth[cells]) + 1e-6 * index for index, cells in enumerate(bins)]
    knots = np.array([SHALLOWEST, *middles, DEEPEST])
    # A level far below the others comes from a stretch of constant values, and would give a band of no width.
    floor = _quantile(ratios) / 10 + TINY
    shifts = np.pad(np.log([max(_quantile(ratios[cells]), floor) for cells in bins]), 1, "edge")
    slow_rise = LEAST_SLOPE * knots
    above = power * knots + shifts - slow_rise
    # Beyond the held-out cells, the error is taken to fall no further, and to grow like a walk's.
    above[0] = above[1]
    above[-1] = above[-2] + (WALK_SLOPE - LEAST_SLOPE) * (knots[-1] - knots[-2])
    return knots.tolist(), (np.maximum.accumulate(above) + slow_rise).tolist()


def _factors(ratios: np.ndarray, pooled: np.ndarray) -> list[float]:
    """A channel that is `pooled` leans on the others that are, as far as it lacks held-out cells of its own."""
    by_channel = [column[~np.isnan(column)] for column in ratios.reshape(-1, ratios.shape[-1]).T]
    overall = _quantile(np.concatenate(list(compress(by_channel, pooled))))
    own = np.array([_quantile(column) if len(column) else overall for column in by_channel])
    own_share = np.array([len(column) / (len(column) + POOLING) for column in by_channel])
    own_share[~pooled] = 1
    return (np.maximum(own_share * own + (1 - own_share) * overall, 1e-6) / Z95).tolist()


def _quantile(values: np.ndarray) -> float:
    # The rank that covers a new value with probability 0.95, as in conformal prediction.
    return float(np.quantile(values, min(1, 0.95 * (1 + 1 / len(values)))))
