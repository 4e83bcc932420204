"""Training batches: random windows, freshly masked and augmented."""

from dataclasses import dataclass

import numpy as np
import torch

from hpfilter_train.building import require_count
from hpfilter_train.data.batch import Batch, to_batch
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError

ATTEMPTS = 200


@dataclass(frozen=True)
class Augmentation:
    """Standard deviations of random changes to each series, which keep a network from memorising a site's dates."""

    gain: float = 0.0  # of the log of a factor on all channels
    offset: float = 0.0  # of a level added to each channel, in normalised units
    days: float = 0.0  # of a shift of the calendar
    jitter: float = 0.0  # of the log of a factor on each interval

    def __call__(self, batch: Batch, rng: np.random.Generator) -> None:
        series, steps, channels = batch["values"].shape

        def draw(deviation: float, *shape: int) -> torch.Tensor:
            return torch.from_numpy(deviation * rng.standard_normal((series, *shape), dtype=np.float32))

        if self.gain or self.offset:
            batch["values"] = batch["values"] * draw(self.gain, 1, 1).exp() + draw(self.offset, 1, channels)
        if self.days:
            batch["days"] += draw(self.days, 1)
        if self.jitter:
            batch["times"][:, 1:] = (batch["times"].diff() * draw(self.jitter, steps - 1).exp()).cumsum(1)


class WindowSampler:
    def __init__(self, series: Series, masking: Masking, augment: Augmentation, window: int, batch_size: int) -> None:
        require_count("data.batch_size", batch_size)
        self.series, self.masking, self.augment, self.batch_size = series, masking, augment, batch_size
        self.window = min(window, series.values.shape[1])
        self.last_start = np.maximum(series.length_of_each() - self.window, 0)
        # Series are drawn in proportion to their observations, so that an empty one costs no time.
        counts = series.observed.sum((1, 2)).cumsum()
        self.cumulative = counts / counts[-1]

    def __call__(self, rng: np.random.Generator) -> Batch:
        for _ in range(ATTEMPTS):
            rows = np.searchsorted(self.cumulative, rng.random(self.batch_size), side="right")
            # Windows that would overhang are pushed back, so that the ends of a series are seen often enough.
            last, overhang = self.last_start[rows], self.window // 4
            starts = rng.integers(-overhang, last + overhang + 1).clip(0, last)
            batch = to_batch(self.series.cut(rows, starts[:, None] + np.arange(self.window)), rows=rows)
            observed = batch["observed"].numpy()
            hidden = self.masking(observed, rng) & observed
            if hidden.any():
                self.augment(batch, rng)
                values, visible = batch["values"].numpy(), observed & ~hidden
                arrays = {
                    "values": np.where(visible, values, 0),
                    "observed": visible,
                    "target": values,
                    "hidden": hidden,
                }
                return batch | {name: torch.from_numpy(array) for name, array in arrays.items()}
        raise InputError(
            f"No observation was hidden in {ATTEMPTS} attempts at a batch, so there is nothing to learn from. "
            "Raise masking.rate, data.window or data.batch_size."
        )
