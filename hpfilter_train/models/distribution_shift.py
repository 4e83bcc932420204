"""Distribution shift: how data differ from those that a network was trained on, in their step, scale and length."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.categories import with_classes_of
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series

# A step that differs by the first factor is noticeable. One that differs by the second is foreign to the network.
NOTICEABLE_STEP, FOREIGN_STEP = 1.25, 4
# Likewise for values that are all this many times smaller than the training data's. It takes some to tell.
NOTICEABLE_SHRINKING, FOREIGN_SHRINKING, FEWEST_SHRUNK = 30, 500, 24
# A channel is noticeable with this share outside the training range, and foreign with most of it a deviation outside.
NOTICEABLE_SHARE = 0.1
# If a checkpoint holds no range, it is this many deviations around the mean. By Chebyshev 1/16 at most lie outside.
ASSUMED_RANGE = 4


@dataclass(frozen=True)
class Extent:
    """Of the training data. The lists have the channels and then the covariates, in the data's units."""

    lowest: list[float]
    highest: list[float]
    steps: int | None = None  # of the median series

    @classmethod
    def of(cls, series: Series) -> Extent:
        cells = _with_covariates(series)
        lowest, highest = (extreme.reduce(cells, axis=(0, 1)).tolist() for extreme in (np.fmin, np.fmax))
        return cls(lowest, highest, int(np.median(series.length_of_each())))


class TrainingData:
    """The methods on tensors are part of an export. They take `cells [B, T, C + K]` with NaN in the gaps."""

    def __init__(self, profile: Profile, extent: Extent | None) -> None:
        self.names = (*profile.channels, *profile.covariate_names)
        self.step = profile.step
        self.mean = np.r_[profile.normalization.mean, profile.covariate_normalization.mean]
        self.std = np.r_[profile.normalization.std, profile.covariate_normalization.std]
        reach = ASSUMED_RANGE * self.std
        self.extent = extent or Extent((self.mean - reach).tolist(), (self.mean + reach).tolist())

    def has_foreign_step(self, steps: Tensor) -> Tensor:
        """For times `[B, T]` that are counted in the training step. A few long or short intervals do not count."""
        spans = steps.diff(dim=1)
        return ((spans >= FOREIGN_STEP) | (spans <= 1 / FOREIGN_STEP)).double().mean() > 0.75

    def has_foreign_scale(self, cells: Tensor, index: int) -> Tensor:
        own, std = cells[..., index], float(self.std[index])
        is_outside = self._share_outside(own, index, std) > 0.5
        # Where the training values spread wider than their mean, small ones are common.
        if abs(self.mean[index]) <= std:
            return is_outside
        return is_outside | self._has_shrunk(own, index, FOREIGN_SHRINKING)

    def foreign_traits(self, series: Series) -> Iterator[str]:
        """What rules the network out."""
        return self._traits(series, FOREIGN_STEP, self.has_foreign_scale)

    def noticeable_traits(self, series: Series) -> Iterator[str]:
        """What calls for a check of the network."""

        def is_noticeable(cells: Tensor, index: int) -> Tensor:
            is_outside = self._share_outside(cells[..., index], index, 0.0) > NOTICEABLE_SHARE
            return is_outside | self._has_shrunk(cells[..., index], index, NOTICEABLE_SHRINKING)

        return self._traits(series, NOTICEABLE_STEP, is_noticeable)

    def describe_range(self, index: int) -> str:
        return f"{self.extent.lowest[index]:.4g} to {self.extent.highest[index]:.4g}"

    def _traits(self, series: Series, step_ratio: float, differs: Callable[[Tensor, int], Tensor]) -> Iterator[str]:
        if series.values.shape[1] > 1 and not 1 / step_ratio < series.step / self.step < step_ratio:
            yield f"the step is {series.step}, against {self.step}"
        cells = _with_covariates(with_classes_of(self.names, series))
        for index, name in enumerate(self.names[: cells.shape[2]]):
            if differs(torch.from_numpy(cells), index):
                found = f"{np.nanmin(cells[..., index]):.4g} to {np.nanmax(cells[..., index]):.4g}"
                yield f"{name!r} runs from {found}, against {self.describe_range(index)}"

    def _share_outside(self, values: Tensor, index: int, margin: float) -> Tensor:
        outside = (values < self.extent.lowest[index] - margin) | (values > self.extent.highest[index] + margin)
        return outside.sum() / (~values.isnan()).sum().clamp_min(1)

    def _has_shrunk(self, values: Tensor, index: int, factor: float) -> Tensor:
        """As in other units. A night or a dry spell is small too, but mostly 0."""
        sizes = values.nan_to_num(0).abs()
        are_small = sizes.amax() < float(abs(self.mean[index]) + self.std[index]) / factor
        not_zero = (sizes > 0).sum()
        return are_small & (not_zero >= FEWEST_SHRUNK) & (2 * not_zero > (~values.isnan()).sum())


def _with_covariates(series: Series) -> np.ndarray:
    return np.concatenate([series.values, *([] if series.covariates is None else [series.covariates])], axis=2)
