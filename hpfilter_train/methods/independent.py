"""Keeps series apart."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.error_bars import with_error_bars
from hpfilter_train.methods.method import Explanation, Method, explain

# Error bars are measured by hiding one observation between two others.
FEWEST_FOR_ERROR_BARS = 3


@dataclass(frozen=True)
class Independent:
    """Fits `method` to each series on its own, so that nothing passes from one to another."""

    method: Method
    error_bars: bool = False
    level: float | None = None
    context = Context.SERIES

    def with_error_bars(self, level: float | None) -> Independent:
        return Independent(self.method, True, level)

    def fit(self, series: Series) -> Independent:
        return self

    def predict(self, series: Series) -> Estimate:
        blank = np.full(series.values.shape, np.nan)
        band = None if self.level is None else blank
        result = Estimate(blank, blank if self.error_bars else None, band, band).map(np.copy)
        counts = series.observed.sum(axis=1).max(axis=1)
        for row in tqdm(np.flatnonzero(counts), desc="Filling each series", unit="series", delay=2, leave=False):
            alone = series.alone(row)
            method = self.method
            if self.error_bars and counts[row] >= FEWEST_FOR_ERROR_BARS:
                method = with_error_bars(method, self.level)
            # Without error bars the estimate has only its first array, and the others stay NaN.
            for whole, own in zip(result.arrays(), method.fit(alone).predict(alone).arrays(), strict=False):
                whole[row, : own.shape[1]] = own[0]
        return result

    def explain(self) -> Explanation:
        name = f"{explain(self.method).name}, each series alone"
        return Explanation(name, ("Each series is filled from its own observations alone.",))
