"""From an estimate to the columns or variables that are written, and the count of what changed."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.rejections import Rejected, describe_counts
from hpfilter_train.errors import InputError
from hpfilter_train.io.options import shorten

FLAG, COVERED, REJECTED, REASON, REJECTIONS = "_filled", "_covered", "_rejected", "_reason", "_rejections"
# The part of a period's estimate that counts its filled cells. It is not written.
COUNT = "_count"
# The starts of the suffixes of the layers that are not in their channel's units.
WITHOUT_UNITS = (FLAG, COVERED, REASON, REJECTIONS, "_weight", "_alpha")
MOST_NAMED, MOST_PLACES = 5, 40


@dataclass(frozen=True)
class Summary:
    series: int
    filled: int  # cells
    channels: Sequence[Hashable]
    empty: np.ndarray  # the sum of what `count_empty` gives
    unfilled: Mapping[str, int]  # the cells that stay empty, by a description of their place
    rejected: np.ndarray | None = None  # the readings that each rule took, if any was asked for

    def __str__(self) -> str:
        in_any, *in_each = self.empty.tolist()
        places = [f"{count:,} in {place}" for place, count in self.unfilled.items() if count]
        text = f"{self.series:,} series, {self.filled:,} cells filled"
        if in_any or not places:
            text += f", {in_any:,} series left empty"
        if places:
            text = f"Still empty: {shorten(places, MOST_PLACES)}.\n{text}"
            text += f" ({sum(self.unfilled.values()):,} cells stay empty)"
        if self.rejected is not None:
            text = f"{describe_counts(self.rejected)}\n{text}"
        unobserved = [
            f"{name!r} in {count:,} series" for name, count in zip(self.channels, in_each, strict=True) if count
        ]
        return f"{text}. There is no observation of {shorten(unobserved, MOST_NAMED)}." if unobserved else f"{text}."


@dataclass(frozen=True)
class Written:
    """Arrays with the channels last."""

    values: np.ndarray
    filled: np.ndarray  # True where a gap got a value; for periods, the number of such cells in each
    added: dict[str, np.ndarray]  # by the suffix of their names


@dataclass(frozen=True)
class Layers:
    """What is written for each channel."""

    smooth: bool = False  # whether the fit replaces the observations too
    flag: bool = False
    std: bool = False
    interval: bool = False  # the prediction interval
    samples: int = 0
    parts: tuple[str, ...] = ()  # the suffixes of a trained head's
    rejected: bool = False  # the readings that screening took, and why
    summary: str | None = None  # "sum" or "mean" for periods, whose flag is a share and which hold no single reading
    regridded: bool = False  # whether the rows are a grid's or periods, and so may gather several rejected readings

    @property
    def suffixes(self) -> list[str]:
        """Of the names that are added beside each channel."""
        suffixes = [FLAG, COVERED] if self.summary else [FLAG] * self.flag
        if self.rejected:
            suffixes += [REJECTED, REASON, REJECTIONS] if self.regridded else [REJECTED, REASON]
        if self.std:
            suffixes.append("_std")
        if self.interval:
            suffixes += ["_lower", "_upper"]
        return [*suffixes, *(f"_sample{number}" for number in range(1, self.samples + 1)), *self.parts]

    def require_free_names(self, channels: Sequence[Hashable], taken: Collection[Hashable]) -> None:
        for channel in channels:
            for suffix in self.suffixes:
                if f"{channel}{suffix}" in taken:
                    raise InputError(
                        f"The data already have '{channel}{suffix}', which would be overwritten. Rename or remove it "
                        "first."
                    )

    def merge(self, estimate: Estimate, values: np.ndarray, rejected: Rejected | None = None) -> Written:
        """Put the observed `values` back into the estimate's curves, unless they are to be smoothed."""
        gaps = np.isnan(values)
        filled = estimate.parts[COUNT].astype(int) if self.summary else gaps & ~np.isnan(estimate.mean)

        def through_observations(curve: np.ndarray) -> np.ndarray:
            # NumPy's `where` branches on each cell, which scattered gaps make several times slower.
            return torch.from_numpy(curve).where(torch.from_numpy(gaps), torch.from_numpy(values)).numpy()

        if not self.smooth:
            estimate = estimate.map_curves(through_observations, estimate.std)
        arrays = {FLAG: filled, "_std": estimate.std, "_lower": estimate.lower, "_upper": estimate.upper}
        arrays |= {f"_sample{number}": curve for number, curve in enumerate(estimate.samples, 1)}
        arrays |= estimate.parts
        if rejected is not None:
            arrays |= {REJECTED: rejected.readings, REASON: rejected.reasons, REJECTIONS: rejected.in_each}
        added = {suffix: array for suffix in self.suffixes if (array := arrays[suffix]) is not None}
        return Written(estimate.mean, filled, added)


def count_empty(observed: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
    """`[1 + C]`: the series that lack some channel altogether, and then those that lack each one.

    `is_filled [N, C]` tells which columns got a fill.
    """
    is_empty = (observed.sum(axis=1) == 0) & ~is_filled
    return np.r_[is_empty.any(axis=1).sum(), is_empty.sum(axis=0)]
