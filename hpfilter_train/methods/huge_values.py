"""Keeps a gross outlier, such as a logger's 1.2e12, out of the fit. It stays in the output."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.quantities import Kind
from hpfilter_train.data.series import Series
from hpfilter_train.methods.kinds.wrapper import settled_quantities
from hpfilter_train.methods.method import Explanation, Wrapper, explain

# A value is huge if it lies this many times as far from its column's median as all others do. A flood rises and falls,
# and so has no such distance to the rest. Rain, which is mostly one value, and a pixel, whose event may be over within
# one date, need the larger factor.
FACTOR, LARGER_FACTOR = 20.0, 1000.0
# A column needs this many observations for each of its first huge values, and this many for each further one.
OBSERVATIONS_PER_FIRST, FIRST, OBSERVATIONS_PER_FURTHER = 6, 3, 200


def huge_cells(values: np.ndarray, are_pixels: bool = False) -> np.ndarray:
    """For `values [N, T, C]`. Each column is judged alone, so the parts of a cube do not matter."""
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True)
    allowed = np.minimum(counts // OBSERVATIONS_PER_FIRST, FIRST) + counts // OBSERVATIONS_PER_FURTHER
    if not allowed.any():
        return np.zeros(values.shape, bool)
    median = np.take_along_axis(np.sort(values, axis=1), counts // 2, axis=1)
    distances = np.abs(values - median)
    descending = -np.sort(-distances, axis=1)
    is_mostly_constant = np.take_along_axis(descending, counts // 2, axis=1) == 0
    factor = np.where(is_mostly_constant | are_pixels, LARGER_FACTOR, FACTOR)
    ranks = np.arange(allowed.max())
    largest, rest = descending[:, ranks], descending[:, ranks + 1]
    # Where the rest is constant, its size is the only scale.
    rest = np.where(rest > 0, rest, np.abs(median))
    stands_apart = (largest / factor > rest) & (rest > 0) & (ranks[:, None] < allowed)
    return distances >= largest.min(axis=1, keepdims=True, initial=np.inf, where=stands_apart)


def without_huge_values(series: Series, is_held: tuple[bool, ...] = (False,)) -> Series:
    def screened(values: np.ndarray, spared: tuple[bool, ...] = (False,)) -> np.ndarray:
        huge = huge_cells(values, series.positions is not None) & ~np.array(spared)
        return np.where(huge, np.nan, values) if huge.any() else values

    covariates = None if series.covariates is None else screened(series.covariates)
    return replace(series, values=screened(series.values, is_held), covariates=covariates)


@dataclass(frozen=True)
class WithoutHugeValues(Wrapper):
    """The method sees a gap in place of each huge value. A held value holds, however large."""

    notes: tuple[str, ...] = ()
    is_held: tuple[bool, ...] = (False,)  # for each channel, or for all

    def fit(self, series: Series) -> WithoutHugeValues:
        is_held = tuple(quantity.kind is Kind.HELD for quantity in settled_quantities(self.method, series))
        screened = without_huge_values(series, is_held)
        return WithoutHugeValues(self.method.fit(screened), _notes(series, screened), is_held)

    def predict(self, series: Series) -> Estimate:
        return self.method.predict(without_huge_values(series, self.is_held))

    def explain(self) -> Explanation:
        inner = explain(self.method)
        return replace(inner, lines=(*inner.lines, *self.notes))


def _notes(series: Series, screened: Series) -> tuple[str, ...]:
    huge = series.observed & ~screened.observed
    return tuple(
        f"{name} has {series.values[..., index][huge[..., index]][0]:g}, which is out of all proportion to its other "
        "values. Such values are kept, but have no effect on the fills."
        for index, name in enumerate(series.channels)
        if huge[..., index].any()
    )
