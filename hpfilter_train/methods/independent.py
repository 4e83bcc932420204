"""Keeps series apart."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.intervals import TooFewObservationsError, with_intervals
from hpfilter_train.methods.method import Explanation, Method, explain


@dataclass(frozen=True)
class Independent:
    """Fits `method` to each series on its own, so that nothing passes from one to another.

    The estimate has every array that `method` gives for some series, such as its own intervals or samples.
    """

    method: Method
    has_intervals: bool = False
    level: float | None = None
    context = Context.SERIES

    def with_intervals(self, level: float | None) -> Independent:
        return Independent(self.method, True, level)

    def fit(self, series: Series) -> Independent:
        return self

    def predict(self, series: Series) -> Estimate:
        def blank() -> np.ndarray:
            return np.full(series.values.shape, np.nan)

        asked = ["mean", *["std"] * self.has_intervals, *["lower", "upper"] * (self.level is not None)]
        arrays = defaultdict(blank, {name: blank() for name in asked})
        samples: defaultdict[int, np.ndarray] = defaultdict(blank)
        has_observations = series.observed.sum(axis=(1, 2)) > 0
        # If all series are empty, the first still shows which arrays the method gives.
        rows = np.flatnonzero(has_observations) if has_observations.any() else range(len(series))[:1]
        for row in tqdm(rows, desc="Filling each series", unit="series", delay=2, leave=False, disable=None):
            alone = series.alone(row)
            own = self._fitted_to(alone).predict(alone)
            steps = own.mean.shape[1] if has_observations[row] else 0
            for name in ("mean", "std", "lower", "upper"):
                if (cells := getattr(own, name)) is not None:
                    arrays[name][row, :steps] = cells[0, :steps]
            for number, cells in enumerate(own.samples):
                samples[number][row, :steps] = cells[0, :steps]
        return Estimate(**arrays, samples=tuple(samples.values()), parts={})

    def _fitted_to(self, alone: Series) -> Method:
        if self.has_intervals:
            # A series that is too short for intervals is still filled.
            with suppress(TooFewObservationsError):
                return with_intervals(self.method, self.level).fit(alone)
        return self.method.fit(alone)

    def explain(self) -> Explanation:
        name = f"{explain(self.method).name}, each series alone"
        return Explanation(name, ("Each series is filled from its own observations alone.",))
