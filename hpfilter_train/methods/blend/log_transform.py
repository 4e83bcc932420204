"""A shifted log transform for skewed quantities, such as flows, whose errors grow with their level."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.scaling import Scaling

# The offsets to try in log(x − lowest + offset), in standard deviations. The last is as good as no logarithm.
OFFSETS = (0.1, 0.3, 1.0, 3.0, 1000.0)
MOST_STEPS = 2000


@dataclass(frozen=True)
class LogTransform:
    """Arrays are `[N, 1, C]`."""

    lowest: np.ndarray
    highest: np.ndarray
    offset: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, panel: Panel) -> LogTransform:
        """For each column, the offset that leaves it least skewed."""
        lowest = np.nan_to_num(np.fmin.reduce(panel.values, axis=1, keepdims=True))
        highest = np.nan_to_num(np.fmax.reduce(panel.values, axis=1, keepdims=True))
        steps = np.random.default_rng(0).permutation(panel.values.shape[1])[:MOST_STEPS]
        above = panel.values[:, steps] - lowest
        curves = [np.log1p(above / offset) for offset in OFFSETS]
        scalings = [Scaling.of(curve, axis=1) for curve in curves]
        standard = [scaling.apply(curve) for scaling, curve in zip(scalings, curves, strict=True)]
        skews = [np.nansum(z * z * z, axis=1, keepdims=True) for z in standard]
        best = np.argmin(np.abs(skews), axis=0)
        centre = np.choose(best, [scaling.centre for scaling in scalings])
        spread = np.choose(best, [scaling.spread for scaling in scalings])
        offset = np.array(OFFSETS)[best]
        spread = np.where(spread > 0, spread, 1 / offset)
        return cls(lowest, highest, *(array.astype(np.float32) for array in (offset, centre, spread)))

    def select(self, take: Callable[[np.ndarray], np.ndarray]) -> LogTransform:
        return LogTransform(*map(take, (self.lowest, self.highest, self.offset, self.centre, self.spread)))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (np.log1p((values - self.lowest) / self.offset) - self.centre) / self.spread

    def invert(self, logged: np.ndarray) -> np.ndarray:
        # Limited first, since the exponential of an extreme value would overflow.
        largest = np.log1p((self.highest - self.lowest) / self.offset)
        logarithm = np.minimum(logged * self.spread + self.centre, largest)
        return np.expm1(logarithm) * self.offset + self.lowest
