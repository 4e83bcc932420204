"""Training batches: random windows, freshly masked."""

import numpy as np
import torch

from hpfilter_train.building import require_count
from hpfilter_train.data.batch import Batch, to_batch
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError

ATTEMPTS = 200


class WindowSampler:
    def __init__(self, series: Series, masking: Masking, window: int, batch_size: int) -> None:
        require_count("data.batch_size", batch_size)
        self.series, self.masking, self.batch_size = series, masking, batch_size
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
