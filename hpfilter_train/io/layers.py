"""From an estimate to the columns or variables that are written, and the count of what changed."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.errors import InputError
from hpfilter_train.io.options import shorten

FLAG = "_filled"
MOST_CHANNELS_NAMED = 5


@dataclass(frozen=True)
class Summary:
    series: int
    filled: int  # cells
    unfilled: int  # cells
    empty: int  # series with a channel that has no observation
    empty_by_channel: Mapping[Hashable, int]  # series without an observation of that channel

    @classmethod
    def of(cls, series: int, filled: int, unfilled: int, empty: np.ndarray, channels: Sequence[Hashable]) -> Summary:
        """`empty` is the sum of what `count_empty` gives."""
        in_any, *in_each = empty.tolist()
        return cls(series, filled, unfilled, in_any, dict(zip(channels, in_each, strict=True)))

    def __str__(self) -> str:
        left = f" ({self.unfilled:,} cells stay empty)" if self.unfilled else ""
        counts = f"{self.series:,} series, {self.filled:,} cells filled, {self.empty:,} series left empty{left}."
        unobserved = [f"{name!r} in {count:,} series" for name, count in self.empty_by_channel.items() if count]
        if not unobserved:
            return counts
        return f"{counts} There is no observation of {shorten(unobserved, MOST_CHANNELS_NAMED)}."


@dataclass(frozen=True)
class Written:
    """Arrays with the channels last."""

    values: np.ndarray
    filled: np.ndarray  # True where a gap got a value
    added: dict[str, np.ndarray]  # by the suffix of their names


@dataclass(frozen=True)
class Layers:
    """What is written for each channel."""

    smooth: bool = False  # whether the fit replaces the observations too
    flag: bool = False
    std: bool = False
    band: bool = False
    samples: int = 0

    @property
    def suffixes(self) -> list[str]:
        """Of the names that are added beside each channel."""
        suffixes = []
        if self.flag:
            suffixes.append(FLAG)
        if self.std:
            suffixes.append("_std")
        if self.band:
            suffixes += ["_lower", "_upper"]
        return suffixes + [f"_sample{number}" for number in range(1, self.samples + 1)]

    def require_free_names(self, channels: Sequence[Hashable], taken: Collection[Hashable]) -> None:
        for channel in channels:
            for suffix in self.suffixes:
                if f"{channel}{suffix}" in taken:
                    raise InputError(
                        f"The data already have '{channel}{suffix}', which would be overwritten. Rename or remove it "
                        "first."
                    )

    def merge(self, estimate: Estimate, values: np.ndarray) -> Written:
        """Put the observed `values` back into the estimate's curves, unless they are to be smoothed."""
        gaps = np.isnan(values)
        filled = gaps & ~np.isnan(estimate.mean)

        def through_observations(curve: np.ndarray) -> np.ndarray:
            # NumPy's `where` branches on each cell, which scattered gaps make several times slower.
            return torch.from_numpy(curve).where(torch.from_numpy(gaps), torch.from_numpy(values)).numpy()

        if not self.smooth:
            estimate = estimate.map_curves(through_observations, estimate.std)
        arrays = {FLAG: filled, "_std": estimate.std, "_lower": estimate.lower, "_upper": estimate.upper}
        arrays |= {f"_sample{number}": curve for number, curve in enumerate(estimate.samples, 1)}
        added = {suffix: array for suffix in self.suffixes if (array := arrays[suffix]) is not None}
        return Written(estimate.mean, filled, added)


def count_empty(observed: np.ndarray) -> np.ndarray:
    """`[1 + C]`: the series that lack some channel altogether, and then those that lack each one."""
    is_empty = observed.sum(axis=1) == 0
    return np.r_[is_empty.any(axis=1).sum(), is_empty.sum(axis=0)]
