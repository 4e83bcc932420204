"""How low and how high a member may go."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.dates import FEWEST_CLEAR
from hpfilter_train.methods.blend.panel import Cells, Panel
from hpfilter_train.methods.blend.space import Image

# The lowest and the highest value.
Limits = tuple[np.ndarray, np.ndarray]
# A quantity ends at its highest value, as humidity does, if this share and number of its observations have it.
PILED_UP, FEWEST_PILED_UP = 0.01, 5


def own_range(values: np.ndarray) -> Limits:
    """`[N, 1, C]`, of each column's observations."""
    return np.fmin.reduce(values, axis=1, keepdims=True), np.fmax.reduce(values, axis=1, keepdims=True)


def hard_limits(values: np.ndarray, zero: np.ndarray | float, axis: int | tuple[int, ...]) -> Limits:
    """What no evidence carries a fill across: a value at which the observations pile up, and 0 if none is below."""
    enough = np.maximum(PILED_UP * (~np.isnan(values)).sum(axis, keepdims=True), FEWEST_PILED_UP)
    lowest, highest = (extreme.reduce(values, axis, keepdims=True) for extreme in (np.fmin, np.fmax))
    ends_low, ends_high = ((values == extreme).sum(axis, keepdims=True) >= enough for extreme in (lowest, highest))
    floor = np.where(ends_low, lowest, np.where(lowest >= zero, zero, -np.inf))
    return floor, np.where(ends_high, highest, np.inf)


def table_limits(panel: Panel, cells: Cells) -> Limits:
    series, _, channel = cells
    lowest, highest = own_range(panel.values)
    return lowest[series, 0, channel], highest[series, 0, channel]


@dataclass(frozen=True)
class PixelLimits:
    """The range of the pixels nearby, widened on each date as far as that date's clear pixels leave their own.

    The widening is learned once, from the sample, so it is the same in every block.
    """

    below: np.ndarray  # [T, C]
    above: np.ndarray
    floor: np.ndarray  # [C]
    ceiling: np.ndarray

    @classmethod
    def fit(cls, panel: Panel) -> PixelLimits:
        floor, ceiling = (limit.ravel().astype(np.float32) for limit in hard_limits(panel.values, panel.zero, (0, 1)))
        return cls(_furthest_record(-panel.values), _furthest_record(panel.values), floor, ceiling)

    def at(self, panel: Panel, cells: Cells, image: Image) -> Limits:
        series, step, channel = cells

        def upper(highest: np.ndarray, widening: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
            nearby = image.highest_nearby(highest[:, 0].T)[channel, series]
            return np.maximum(np.minimum(nearby + widening[step, channel], ceiling[channel]), nearby)

        lowest, highest = own_range(panel.values)
        return -upper(-lowest, self.below, -self.floor), upper(highest, self.above, self.ceiling)


def _furthest_record(values: np.ndarray) -> np.ndarray:
    """`[T, C]`: the most by which any pixel exceeds, on each date, what it shows on all other dates."""
    known = np.where(np.isnan(values), -np.inf, values)
    date = known.argmax(axis=1)[:, None]
    highest = np.take_along_axis(known, date, axis=1)
    np.put_along_axis(known, date, -np.inf, axis=1)
    second = known.max(axis=1, keepdims=True)
    pixel, _, channel = cells = np.nonzero(np.isfinite(second))
    records = np.zeros(values.shape[1:], np.float32)
    np.maximum.at(records, (date[pixel, 0, channel], channel), highest[cells] - second[cells])

    # An overcast date is filled from the dates around it, and so may go as far as they do.
    is_shown = (~np.isnan(values)).sum(axis=0) >= FEWEST_CLEAR
    for steps in (range(1, len(records)), range(len(records) - 2, -1, -1)):
        for step in steps:
            records[step] = np.where(
                is_shown[step], records[step], np.maximum(records[step], records[step - steps.step])
            )
    return records
