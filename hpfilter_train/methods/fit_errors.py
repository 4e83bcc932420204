"""The error model of any fit, from features that need only the series and the fit.

Checkpoints store a `FitErrors`, so the features must not change.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.batching import map_series, series_per_batch
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods.error_model import ErrorFeatures, ErrorModel, Margins
from hpfilter_train.methods.linear import neighbours
from hpfilter_train.methods.strata import Strata, as_knots
from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.solver import whittaker_smooth

# A group is the sum of two flags: 1 if other channels are observed, and 2 in a gap at an end of its series.
GROUPS = 4
# The roughness is a running mean over some 20 observations.
ROUGHNESS_ALPHA = 100
# In steps: an observed cell counts as a gap of one step at most, and nothing is deeper than in an empty column.
OBSERVED_DEPTH, DEEPEST = 0.5, 1e6
TINY = 1e-30


@dataclass(frozen=True)
class FitErrors:
    """For standardised series. `fit` is always shaped like their values."""

    model: ErrorModel
    unit: np.ndarray  # of each channel's errors, so that smooth and rough channels can be pooled

    @classmethod
    def fit(cls, holdout: Holdout, fit: np.ndarray, copies: int = 1) -> FitErrors:
        """The hold-out may consist of several `copies` of the same series, each with other cells hidden."""
        cells = holdout.hidden & np.isfinite(fit)
        errors, channel = (holdout.target - fit)[cells], np.nonzero(cells)[2]
        around = map_series(_surroundings, holdout.series)
        channels = fit.shape[2]
        counts = np.maximum(np.bincount(channel, minlength=channels), 1)
        unit = around[..., 1].mean(axis=(0, 1)) + np.bincount(channel, np.abs(errors), channels) / counts + TINY
        features = _features(holdout.series, fit, around, cells, unit, copies)
        return cls(ErrorModel.fit(errors / unit[channel], features, channels=channels, groups=GROUPS), unit)

    def margins(self, series: Series, fit: np.ndarray, level: float) -> Margins:
        """NaN where there is no fit."""
        margins = np.full((len(Margins._fields), *fit.shape), np.nan, fit.dtype)
        for rows, cells, features in self._pieces(series, fit):
            margins[:, rows][:, cells] = self.model.margins(features, level).times(self.unit[features.strata.channel])
        return Margins(*margins)

    def calibrated(self, series: Series, fit: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """`draws [N, T, C, K]` with the errors' distribution around the fit. Their ranks, and so their shapes, stay."""
        result = np.full_like(draws, np.nan)
        for rows, cells, features in self._pieces(series, fit):
            own = draws[rows][cells]
            scores = (own - own.mean(axis=1, keepdims=True)) / (own.std(axis=1, keepdims=True) + TINY)
            errors = self.model.quantiles(features, scores) * self.unit[features.strata.channel, None]
            result[rows][cells] = fit[rows][cells][:, None] + errors
        return result

    def _pieces(self, series: Series, fit: np.ndarray) -> Iterator[tuple[slice, np.ndarray, ErrorFeatures]]:
        """A few series at a time, their cells that have a fit, and the features of those."""
        size = series_per_batch(fit.shape[1], fit.shape[2])
        for start in range(0, len(series), size):
            rows = slice(start, start + size)
            piece, cells = series.take(rows), np.isfinite(fit[rows])
            yield rows, cells, _features(piece, fit[rows], map_series(_surroundings, piece), cells, self.unit)

    def to_plain(self) -> dict[str, object]:
        return {"model": self.model.to_plain(), "unit": self.unit.tolist()}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> FitErrors:
        return cls(ErrorModel.from_plain(plain["model"]), np.array(plain["unit"]))


def _surroundings(batch: Batch) -> Tensor:
    """`[B, T, C, 4]`: the line through the neighbours, the roughness nearby, and the times back and forth to those."""
    values, observed, times = batch["values"].double(), batch["observed"], batch["times"]
    line, before, after = neighbours(values, observed, times)
    distance = (values - line).abs().where(observed & (observed.sum(1, keepdim=True) > 1), 0)
    alpha = ROUGHNESS_ALPHA * row_spans(times, 1)
    roughness = whittaker_smooth(distance, alpha, weights=observed.double(), times=times, order=1)
    return torch.stack([line, roughness.nan_to_num(0), before, after], 3)


def _features(
    series: Series, fit: np.ndarray, around: np.ndarray, cells: np.ndarray, unit: np.ndarray, copies: int = 1
) -> ErrorFeatures:
    row, step, channel = np.nonzero(cells)
    line, roughness, before, after = around[cells].T
    observed, fill = series.observed, fit[cells]
    in_gap = ~observed[cells]
    # The variance of a random walk that is pinned at both neighbours.
    depth = 1 / np.maximum(1 / before + 1 / after, 1 / np.where(in_gap, DEEPEST, OBSERVED_DEPTH))
    has_channels = observed.sum(axis=2)[row, step] > ~in_gap
    group = has_channels + 2 * (np.isinf(before + after) & in_gap)
    # Errors are correlated within a gap, among the pixels of a date, and among the copies of a series.
    steps = observed.shape[1]
    last_seen = np.maximum.accumulate(observed * np.arange(steps)[:, None], axis=1)[cells]
    event = step if series.positions is not None else row % (len(series) // copies) * steps + last_seen
    unused = np.zeros(len(row), bool)
    strata = Strata(channel, group, as_knots(depth), unused, event, unused, has_channels, unused)
    sizes = [roughness / unit[channel], (roughness + np.abs(fill - line) * in_gap) / unit[channel]]
    lowest, highest = (extreme.reduce(series.values, axis=1)[row, channel] for extreme in (np.fmin, np.fmax))
    return ErrorFeatures.of(sizes, fill, lowest, highest, strata)
