"""The observations of many columns in one flat array, and the neighbours of each within its own column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# So many windows are gathered at once, which bounds the memory.
WINDOWS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Columns:
    column: np.ndarray  # of each item, in rising order
    start: np.ndarray  # for each item, the first of its column
    stop: np.ndarray  # and the one after the last

    @classmethod
    def of(cls, column: np.ndarray) -> Columns:
        counts = np.bincount(column)
        stop = counts.cumsum()
        return cls(column, (stop - counts)[column], stop[column])

    def shifted(self, items: np.ndarray, by: int) -> np.ndarray:
        """The item `by` places later, or the column's first or last."""
        return items[np.clip(np.arange(len(items)) + by, self.start, self.stop - 1)]

    def mean(self, items: np.ndarray) -> np.ndarray:
        """For each item, that of its column."""
        return np.bincount(self.column, items)[self.column] / (self.stop - self.start)

    def quantile(self, items: np.ndarray, share: float) -> np.ndarray:
        """For each item, that of its column."""
        ordered = items[np.lexsort((items, self.column))]
        return ordered[self.start + (share * (self.stop - self.start - 1)).astype(int)]

    def local_quantile(self, items: np.ndarray, at: np.ndarray, share: float, reach: int, skip: int = 0) -> np.ndarray:
        """Of the items within `reach` of those `at`, without the nearest `skip` and itself; NaN if there are none.

        Near an end the window moves inward, so that it keeps its size.
        """
        found = []
        for centres in np.array_split(at, len(at) // WINDOWS_AT_ONCE + 1):
            start, stop = self.start[centres], self.stop[centres]
            first = np.maximum(np.minimum(centres - reach, stop - 2 * reach - 1), start)
            places = first[:, None] + np.arange(2 * reach + 1)
            counted = (places < stop[:, None]) & (np.abs(places - centres[:, None]) > skip)
            ordered = np.sort(np.where(counted, items.take(places, mode="clip"), np.nan), axis=1)
            rank = (share * np.maximum(counted.sum(axis=1) - 1, 0)).astype(int)
            found.append(ordered[np.arange(len(centres)), rank])
        return np.concatenate(found)
