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
from hpfilter_train.data.batching import map_series
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods.plain import neighbours, row_spans
from hpfilter_train.solver import whittaker_posterior, whittaker_smooth

Z95 = 1.96
FITTING_CELLS = 300_000
# A channel with this many held-out cells gets half its factor from them, and half from all channels.
POOLING = 30
POWERS, PER_KNOT = (0.5, 1.0, 1.5), 150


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
        holdout = Holdout(holdout.series, np.abs(holdout.target - fit))
        small = holdout.thinned(FITTING_CELLS)
        level = np.abs(np.nan_to_num(small.series.values)).max((0, 1))
        typical = map_series(_roughness, small.series).sum((0, 1)) / np.maximum(small.series.observed.sum((0, 1)), 1)
        roughness = np.maximum(typical, 1e-7 * level + 1e-30).tolist()
        hidden, ones = small.hidden, [1.0] * len(roughness)
        channel = np.nonzero(hidden)[2]
        shapes = [cls(*shape, roughness, [], [], ones) for shape in product((0.03, 0.3, 3.0, 30.0), (10.0, 100.0))]
        errors = (small.target / map_series(shapes[0]._scale, small.series))[hidden]

        def surprise(depth: np.ndarray, power: float) -> float:
            # The Laplace likelihood, with each channel's scale profiled out: a few outliers do not decide it.
            counts, totals = np.bincount(channel), np.bincount(channel, errors * np.exp(-power * depth))
            return float(power * depth.sum() + counts @ np.log(totals / np.maximum(counts, 1) + 1e-30))

        depths = [map_series(shape._depth, small.series)[hidden] for shape in shapes]
        best, power = min(product(range(len(shapes)), POWERS), key=lambda pair: surprise(depths[pair[0]], pair[1]))
        knots, levels = _curve(depths[best], errors * np.exp(-power * depths[best]), power)
        model = replace(shapes[best], knots=knots, levels=levels)
        return replace(model, factors=_factors(holdout.target / model.std(holdout.series)))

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
        """The geometric mean of the channel's roughness and its running mean over some 20 observations."""
        typical, times = torch.tensor(self.roughness, dtype=torch.float64), batch["times"]
        settings: dict[str, Any] = {"weights": batch["observed"].double(), "times": times, "order": 1}
        local = whittaker_smooth(_roughness(batch) / typical, 100 * row_spans(times, 1), **settings).nan_to_num(1)
        return (0.05 + local).sqrt() * typical

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)


def _curve(depth: np.ndarray, ratios: np.ndarray, power: float) -> tuple[list[float], list[float]]:
    """The line of slope `power`, bent so that shallow and deep cells are each covered, and always rising."""
    order = np.argsort(depth)
    cuts = [0]
    for cut in (int(share * len(depth)) for share in (0.2, 0.4, 0.6, 0.75, 0.9)):
        cuts += [cut] * (min(cut - cuts[-1], len(depth) - cut) >= PER_KNOT)
    bins = np.split(order, cuts[1:])
    knots = np.array([-1.0, *(np.median(depth[cells]) + 1e-6 * at for at, cells in enumerate(bins)), 50.0])
    # A level far below the others comes from a stretch of constant values, and would give a band of no width.
    floor = _quantile(ratios) / 10 + 1e-30
    shifts = np.pad(np.log([max(_quantile(ratios[cells]), floor) for cells in bins]), 1, "edge")
    slow = 0.1 * knots
    above = power * knots + shifts - slow
    # Beyond the held-out cells, the error is taken to fall no further, and to grow like a walk's.
    above[0], above[-1] = above[1], above[-2] + 0.4 * (knots[-1] - knots[-2])
    return knots.tolist(), (np.maximum.accumulate(above) + slow).tolist()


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
