"""A part of large data whose series belong together."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.series import Series


@dataclass(frozen=True)
class Block:
    """Neighbouring pixels, or some series, over a stretch of time."""

    rows: np.ndarray
    steps: slice

    @classmethod
    def draw(cls, series: Series, cells: int, fewest_steps: int, rng: np.random.Generator) -> Block:
        """Around a random observation. Series are left out only where cutting them to `fewest_steps` is not enough."""
        count, steps, channels = series.values.shape
        if series.values.size <= cells:
            return cls(np.arange(count), slice(0, steps))
        seen = np.flatnonzero(series.observed.any(axis=2))
        row, step = divmod(int(rng.choice(seen)), steps)
        kept_steps = min(steps, max(fewest_steps, cells // (count * channels)))
        first = int(np.clip(step - kept_steps // 2, 0, steps - kept_steps))
        distance: np.ndarray
        if series.positions is None:
            distance = rng.uniform(size=(count,))
            distance[row] = 0
        else:
            distance = np.abs(series.positions - series.positions[row]).max(axis=1).astype(float)
        distance[series.length_of_each() <= first] = np.inf
        nearest = np.argsort(distance, kind="stable")[: max(1, cells // (kept_steps * channels))]
        return cls(np.sort(nearest[np.isfinite(distance[nearest])]), slice(first, first + kept_steps))

    def of(self, series: Series) -> Series:
        part = series.take(self.rows)
        lengths = None if part.lengths is None else np.minimum(part.lengths, self.steps.stop) - self.steps.start
        return replace(
            part,
            values=part.values[:, self.steps],
            times=part.times[..., self.steps],
            dates=None if part.dates is None else part.dates[..., self.steps],
            lengths=lengths,
            ids=self.rows if series.ids is None else part.ids,
            covariates=None if part.covariates is None else part.covariates[:, self.steps],
            positions=None if part.positions is None else part.positions - part.positions.min(axis=0),
        )
