"""Puts series on one scale, by the statistics of the very cells that are filled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scaling:
    centre: np.ndarray  # the mean
    spread: np.ndarray  # the standard deviation; exactly 0 where nothing varies

    @classmethod
    def of(cls, values: np.ndarray, axis: int | tuple[int, ...]) -> Scaling:
        count = np.maximum((~np.isnan(values)).sum(axis, keepdims=True), 1)
        centre = np.nansum(values / count, axis, dtype=float, keepdims=True)
        # Squares of huge values would overflow.
        size = np.fmax(np.fmax.reduce(np.abs(values - centre), axis, keepdims=True), np.finfo(float).tiny)
        spread = size * np.sqrt(np.nansum(((values - centre) / size) ** 2, axis, keepdims=True) / count)
        lowest, highest = (extreme.reduce(values, axis, keepdims=True) for extreme in (np.fmin, np.fmax))
        # The mean of a constant is that constant, without the rounding of a sum.
        return cls(np.where(highest == lowest, lowest, centre), np.where(highest > lowest, spread, 0))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.centre) / np.where(self.spread > 0, self.spread, 1)).astype(np.float32)
