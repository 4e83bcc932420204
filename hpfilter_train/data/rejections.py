"""Readings that screening takes out of the fit, and why."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hpfilter_train.data.series import Series


class Reason(IntEnum):
    """Cubes store these numbers, and tables the names."""

    NONE = 0
    INVALID = 1
    SPIKE = 2
    STUCK = 3
    MARGIN = 4


# From series to the `Reason` of each cell.
Screen = Callable[[Series], np.ndarray]


@dataclass(frozen=True)
class Rejected:
    """The arrays are shaped like the values that the readings were taken from."""

    readings: np.ndarray  # NaN where nothing is rejected
    reasons: np.ndarray
    in_each: np.ndarray | None = None  # how many readings a cell stands for, once they are gathered

    @classmethod
    def among(cls, values: np.ndarray, reasons: np.ndarray) -> Rejected:
        """A gap is no reading, whatever its reason."""
        reasons = np.where(np.isnan(values), 0, reasons).astype(np.uint8)
        return cls(np.where(reasons > 0, values, np.nan), reasons)

    def __or__(self, other: Rejected) -> Rejected:
        return Rejected(np.fmax(self.readings, other.readings), np.maximum(self.reasons, other.reasons))

    def removed_from(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.reasons > 0, np.nan, values)

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Rejected:
        return Rejected(function(self.readings), function(self.reasons))

    def gathered(self, rows: np.ndarray, distances: np.ndarray, size: int) -> Rejected:
        """The entries of the first axis in these of `size` rows, or in none for −1. Each cell keeps its nearest."""
        entries = np.flatnonzero(rows >= 0)
        entries = entries[np.argsort(distances[entries], kind="stable")]
        place, *others = np.nonzero(self.reasons[entries])
        shape = (size, *self.reasons.shape[1:])
        targets = np.ravel_multi_index((rows[entries[place]], *others), shape)
        cells, nearest, counts = np.unique(targets, return_index=True, return_counts=True)
        sources = tuple(index[nearest] for index in (entries[place], *others))
        readings = np.full(shape, np.nan, self.readings.dtype)
        reasons, in_each = np.zeros(shape, np.uint8), np.zeros(shape, np.int32)
        readings.flat[cells], reasons.flat[cells] = self.readings[sources], self.reasons[sources]
        in_each.flat[cells] = counts
        return Rejected(readings, reasons, in_each)

    def counts(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For each `Reason` but the first, in these entries of the first axis."""
        return np.bincount(self.reasons[rows].ravel(), minlength=len(Reason))[1:]


def describe_counts(counts: np.ndarray) -> str:
    """
    >>> describe_counts(np.array([0, 3, 1200, 0]))
    'Rejected 1,203 readings: 3 spike, 1,200 stuck.'
    """
    total = int(counts.sum())
    each = [f"{count:,} {Reason(number).name.lower()}" for number, count in enumerate(counts.tolist(), 1) if count]
    return f"Rejected {total:,} reading{'s' * (total > 1)}: {', '.join(each)}." if total else "Rejected no reading."
