"""Training batches: random windows, freshly masked."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch

from hpfilter_train.data.batch import Batch, to_batch
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled

ATTEMPTS = 200


class Sampler(Protocol):
    @property
    def series(self) -> Series:
        """The normalised training series that are in memory."""

    def __call__(self, rng: np.random.Generator) -> Batch:
        """A batch with `target`, `hidden` and the rows `series`."""

    def label(self, row: int) -> str:
        """The name of one of those rows, for messages."""


class WindowSampler:
    """Draws from series in memory."""

    def __init__(self, series: Series, masking: Masking, window: int, batch_size: int) -> None:
        self.series = series
        self.masking = masking
        self.batch_size = batch_size
        self.window = min(window, series.values.shape[1])
        self._lengths = series.length_of_each()
        # Series are drawn in proportion to their observations, so that an empty one costs no time.
        counts = series.observed.sum((1, 2)).cumsum()
        self._cumulative_share = counts / counts[-1]

    def __call__(self, rng: np.random.Generator) -> Batch:
        return masked_batch(self._draw, self.hide, rng)

    def hide(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.series.jointly(self.masking(observed, rng))

    def label(self, row: int) -> str:
        return self.series.label(row)

    def _draw(self, rng: np.random.Generator) -> Batch:
        rows = np.searchsorted(self._cumulative_share, rng.random(self.batch_size), side="right")
        steps = window_steps(self._lengths[rows], self.window, rng)
        return to_batch(self.series.cut(rows, steps), rows=rows)


def window_steps(lengths: np.ndarray, window: int, rng: np.random.Generator) -> np.ndarray:
    """The steps `[B, window]` of a random window in each of the series with these `lengths`."""
    last_start = np.maximum(lengths - window, 0)
    # Windows that would overhang are pushed back, so that the ends of a series are seen often enough.
    overhang = window // 4
    starts = rng.integers(-overhang, last_start + overhang + 1).clip(0, last_start)
    return starts[:, None] + np.arange(window)


def masked_batch(draw: Callable[[np.random.Generator], Batch], masking: Masking, rng: np.random.Generator) -> Batch:
    """The first batch from `draw` in which `masking` hides an observation."""
    for _ in range(ATTEMPTS):
        batch = draw(rng)
        observed = batch["observed"].numpy()
        hidden = masking(observed, rng) & observed
        if hidden.any():
            visible = torch.from_numpy(observed & ~hidden)
            return batch | {
                "values": batch["values"].where(visible, 0),
                "observed": visible,
                "target": batch["values"],
                "hidden": torch.from_numpy(hidden),
            }
    raise InputError(
        f"No observation was hidden in {ATTEMPTS} attempts at a batch, so there is nothing to learn from. "
        f"Raise the masking's rate, {spelled('window')} or {spelled('batch_size')}."
    )
