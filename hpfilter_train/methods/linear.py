"""Linear interpolation: the simplest method, what every other has to beat, and an input of the network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.batching import map_series
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.gaps import nearest_observations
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
    """The nearest other observations of each cell, whether or not it is observed itself."""

    line: Tensor  # through the two; level with the only one; 0 without any
    before: Tensor  # the time back to one, or inf
    after: Tensor


def neighbours(values: Tensor, observed: Tensor, times: Tensor) -> Neighbours:
    # Time goes last, where the scans are contiguous.
    values = values.mT
    times = times[:, None].expand(-1, values.shape[1], -1)
    near = nearest_observations(observed.mT.contiguous(), skip_own=True)

    before = (times - times.gather(2, near.left)).to(values.dtype).where(near.has_left, torch.inf)
    after = (times.gather(2, near.right) - times).to(values.dtype).where(near.has_right, torch.inf)
    fraction = (before / (before + after)).where(near.has_left, 1)
    line = torch.lerp(values.gather(2, near.left), values.gather(2, near.right), fraction)
    return Neighbours(line.where(near.has_left | near.has_right, 0).mT, before.mT, after.mT)


def interpolate(batch: Batch) -> Tensor:
    """Holds the end values, and gives 0 for an empty channel."""
    values, observed = batch["values"], batch["observed"]
    return values.where(observed, neighbours(values, observed, batch["times"]).line)
