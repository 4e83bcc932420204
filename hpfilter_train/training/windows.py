"""Training batches: random windows, freshly masked."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch.utils.data import Dataset, DistributedSampler

from hpfilter_train.data.batch import Batch, to_batch
from hpfilter_train.data.derived import with_totals
from hpfilter_train.data.masking import FollowsGaps, Masking
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.training.step import mask_batch
from hpfilter_train.training.streaming import SeriesStream, stacked
from hpfilter_train.training.transfer import as_input

ATTEMPTS = 200


class Windows:
    """Draws from the normalised training `series` and, in proportion, from the further series of a `stream`."""

    def __init__(
        self, series: Series, stream: SeriesStream | None, profile: Profile, masking: Masking, window: int, count: int
    ) -> None:
        self.series = series
        self._stream = stream
        self._profile = profile
        self._masking = masking.for_data(series.observed) if isinstance(masking, FollowsGaps) else masking
        self.window = window
        self._count = count
        self._lengths = series.length_of_each()
        # Series are drawn in proportion to their observations, so that an empty one costs no time.
        observations = series.observed.sum((1, 2)).cumsum()
        self._cumulative_share = observations / observations[-1]

    def draw(self, rng: np.random.Generator) -> Batch:
        """The first batch in which the masking hides an observation. Its `series` are numbers for `label`."""
        for _ in range(ATTEMPTS):
            streamed = self._stream is not None and self._stream.has_more and rng.random() >= self._stream.sampled_share
            batch = mask_batch(self._from_stream(rng) if streamed else self._from_memory(rng), self._hide, rng)
            if batch["hidden"].any():
                return batch
        raise InputError(
            f"No observation was hidden in {ATTEMPTS} attempts at a batch, so there is nothing to learn from. "
            f"Raise the masking's rate, {spelled('window')} or {spelled('batch_size')}."
        )

    def label(self, row: int) -> str:
        """Rows beyond those in memory stand for the stream's indices."""
        return self.series.label(row) if row < len(self.series) else str(row - len(self.series))

    def _hide(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        hidden = self.series.jointly(self._masking(observed, rng))
        return with_totals(hidden & observed, self._profile.totals)

    def _from_memory(self, rng: np.random.Generator) -> Batch:
        rows = np.searchsorted(self._cumulative_share, rng.random(self._count), side="right")
        steps = _window_steps(self._lengths[rows], min(self.window, self.series.values.shape[1]), rng)
        batch = to_batch(self.series.cut(rows, steps), rows=rows)
        if self._stream is None or not self._stream.further_keys.shapes:
            return batch
        assert self.series.ids is not None, "a sample's ids are its items' indices"
        items = [self._stream.sampled[index] for index in self.series.ids[rows]]
        return batch | self._stream.further_keys.collate(items, steps)

    def _from_stream(self, rng: np.random.Generator) -> Batch:
        assert self._stream is not None
        indices, items = zip(*self._stream.draw(self._count, rng), strict=True)
        # Whole, since a baseline comes from all steps of a series.
        series = as_input(self._profile, stacked([item.series for item in items]))
        steps = _window_steps(series.length_of_each(), min(self.window, series.values.shape[1]), rng)
        batch = to_batch(series.cut(np.arange(len(series)), steps), rows=len(self.series) + np.array(indices))
        return batch | self._stream.further_keys.collate(items, steps)


def _window_steps(lengths: np.ndarray, window: int, rng: np.random.Generator) -> np.ndarray:
    """The steps `[B, window]` of a random window in each of the series with these `lengths`."""
    last_start = np.maximum(lengths - window, 0)
    # Windows that would overhang are pushed back, so that the ends of a series are seen often enough.
    overhang = window // 4
    starts = rng.integers(-overhang, last_start + overhang + 1).clip(0, last_start)
    return starts[:, None] + np.arange(window)


@dataclass
class TrainingBatches(Dataset[Batch]):
    """A batch depends only on the seed and its number, so a resumed run, or one with workers, sees the same ones."""

    windows: Windows
    seed: int
    per_epoch: int  # of all ranks together

    def __len__(self) -> int:
        return self.per_epoch

    def __getitem__(self, number: int) -> Batch:
        return self.windows.draw(np.random.default_rng([self.seed, number]))


class NewNumbersEachEpoch(DistributedSampler[int]):
    """Deals the batches' numbers to the ranks, and counts on from epoch to epoch."""

    def __iter__(self) -> Iterator[int]:
        for index in super().__iter__():
            yield self.epoch * self.total_size + index
