"""Linear interpolation: the simplest method, what every other has to beat, and an input of the network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.batching import map_series
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series


class Linear:
    """Straight lines through the gaps, and the end values held beyond them."""

    context = Context.SERIES

    def fit(self, series: Series) -> Linear:
        return self

    def predict(self, series: Series) -> Estimate:
        has_observations = series.observed.any(axis=1, keepdims=True)
        return Estimate(np.where(has_observations, map_series(interpolate, series), np.nan))


class Neighbours(NamedTuple):
    """What the nearest other observations say about each cell, whether or not it is observed itself."""

    line: Tensor  # through the two; level with the only one; 0 without any
    before: Tensor  # the time back to one, or inf
    after: Tensor


def neighbours(values: Tensor, observed: Tensor, times: Tensor) -> Neighbours:
    last = values.shape[1] - 1
    # Time goes last, where the scans are contiguous.
    values = values.mT
    observed = observed.mT.contiguous()
    times = times[:, None].expand(-1, values.shape[1], -1)

    left = _previous_observation(observed)
    right_from_end = _previous_observation(observed.flip(2)).flip(2)
    has_left = left >= 0
    has_right = right_from_end >= 0
    left = left.clamp_min(0)
    right = last - right_from_end.clamp_min(0)

    before = (times - times.gather(2, left)).to(values.dtype).where(has_left, torch.inf)
    after = (times.gather(2, right) - times).to(values.dtype).where(has_right, torch.inf)
    share = (before / (before + after)).where(has_left, 1)
    line = torch.lerp(values.gather(2, left), values.gather(2, right), share).where(has_left | has_right, 0)
    return Neighbours(line.mT, before.mT, after.mT)


def _previous_observation(observed: Tensor) -> Tensor:
    """Along the last axis, the index of the nearest observation before each cell, or −1."""
    index = torch.arange(observed.shape[2], device=observed.device)
    return pad(index.where(observed, -1), (1, -1), value=-1).cummax(2).values


def interpolate(batch: Batch) -> Tensor:
    """Holds the end values, and gives 0 for an empty channel."""
    values, observed = batch["values"], batch["observed"]
    return values.where(observed, neighbours(values, observed, batch["times"]).line)
