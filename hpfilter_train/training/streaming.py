"""A torch Dataset whose items are series.

A sample of bounded size stays in memory. It gives the normalisation, and the split holds out its validation and test
cells. All other series are read a batch at a time, and only train.
"""

import copy
import hashlib
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from hpfilter_train.data.padding import concatenated
from hpfilter_train.data.rejections import Screen
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Periods
from hpfilter_train.errors import InputError
from hpfilter_train.filling.screening import screened_series
from hpfilter_train.training.items import FurtherKeys, Item, read_item

# The sample ends at this many cells, once it has enough series to split.
SAMPLE_CELLS = 1_000_000
FEWEST_SAMPLED = 16


@dataclass
class SeriesStream:
    """Each item is one series, as `read_item` takes it."""

    dataset: Dataset
    options: Mapping[str, object]  # of the reader

    def __post_init__(self) -> None:
        self._size: int | None = None
        if not isinstance(self.dataset, IterableDataset):
            if not isinstance(self.dataset, Sized):
                raise InputError("The Dataset has no length. Give it a __len__, or make it an IterableDataset.")
            self._size = len(self.dataset)
        self._unsampled: Iterator[tuple[int, Item]] | None = None
        self._held_out: Periods | None = None
        self._screen: Screen | None = None
        self.sampled, self.has_more = self._read_sample()
        singles = [item.series for item in self.sampled.values()]
        # An iterable may shuffle itself, so its series are known by their content.
        self._sampled_contents = set(map(_fingerprint, singles))
        self.sample = replace(stacked(singles), ids=np.array(list(self.sampled)))
        self.further_keys = FurtherKeys.of(list(self.sampled.values()))

    @property
    def sampled_share(self) -> float:
        """Of all series; 0 if their number is unknown."""
        return 0.0 if self._size is None else len(self.sample) / self._size

    def collate(self, items: Sequence[object]) -> Series:
        """For a DataLoader over the Dataset."""
        return stacked([self._read(item, "An item").series for item in items])

    def without(self, periods: Periods) -> "SeriesStream":
        """The stream whose draws show nothing of these periods."""
        stream = copy.copy(self)
        stream._held_out = periods
        return stream

    def screened(self, screen: Screen) -> "SeriesStream":
        """The stream whose draws lack the readings that the screen rejects."""
        stream = copy.copy(self)
        stream._screen = screen
        return stream

    def draw(self, count: int, rng: np.random.Generator) -> list[tuple[int, Item]]:
        """Series from outside the sample, with their indices: at random, or an iterable's next ones."""
        drawn = self._draw_whole(count, rng)
        if (screen := self._screen) is not None:
            drawn = [(index, replace(item, series=screened_series(item.series, screen)[0])) for index, item in drawn]
        if self._held_out is None:
            return drawn
        return [(index, replace(item, series=self._held_out.hidden_in(item.series))) for index, item in drawn]

    def _draw_whole(self, count: int, rng: np.random.Generator) -> list[tuple[int, Item]]:
        if self._size is None:
            self._unsampled = self._unsampled or self._cycle_unsampled()
            return list(islice(self._unsampled, count))
        indices: list[int] = []
        while len(indices) < count:
            drawn = rng.integers(self._size, size=count).tolist()
            indices += [index for index in drawn if index not in self.sampled]
        return list(self._numbered(indices[:count]))

    def _numbered(self, indices: Sequence[int] | np.ndarray | None = None) -> Iterator[tuple[int, Item]]:
        """The series at these indices, or all of an iterable's."""
        items = enumerate(iter(self.dataset)) if indices is None else ((int(i), self.dataset[int(i)]) for i in indices)
        return ((index, self._read(item, f"Item {index}")) for index, item in items)

    def _cycle_unsampled(self) -> Iterator[tuple[int, Item]]:
        """Workers take the items in turn. The turns move on with each pass, in case the iterable shards itself."""
        worker = get_worker_info()
        turn, workers = (0, 1) if worker is None else (worker.id, worker.num_workers)
        empty_passes = 0
        while empty_passes < workers:
            empty_passes += 1
            for index, given in islice(enumerate(iter(self.dataset)), turn, None, workers):
                item = self._read(given, f"Item {index}")
                if _fingerprint(item.series) not in self._sampled_contents:
                    empty_passes = 0
                    yield index, item
            turn = (turn + 1) % workers
        raise InputError("The IterableDataset has no new series left. Make its __iter__ start again each time.")

    def _read_sample(self) -> tuple[dict[int, Item], bool]:
        """The sampled series by index, and whether there are others."""
        order = None
        if self._size is not None:
            # No series has fewer than two cells, so this many are more than the sample can take.
            order = np.random.default_rng(0).choice(self._size, min(self._size, SAMPLE_CELLS), replace=False)
        sampled: dict[int, Item] = {}
        longest = 0
        for index, item in self._numbered(order):
            longest = max(longest, item.cells)
            if len(sampled) >= FEWEST_SAMPLED and (len(sampled) + 1) * longest > SAMPLE_CELLS:
                return dict(sorted(sampled.items())), True
            sampled[index] = item
        if not sampled:
            raise InputError("The Dataset is empty. Give one with a series in each item.")
        return dict(sorted(sampled.items())), False

    def _read(self, item: object, name: str) -> Item:
        try:
            return read_item(item, self.options)
        except InputError as error:
            raise InputError(f"{name} of the Dataset cannot be used. {error}") from error


def _fingerprint(series: Series) -> bytes:
    return hashlib.blake2b(series.values.tobytes(), digest_size=8).digest()


def stacked(singles: Sequence[Series]) -> Series:
    """Single series as one Series, padded to the longest and counted in the first one's step."""
    first = singles[0]
    for single in singles:
        if _layout(single) != _layout(first):
            raise InputError(
                f"The Dataset's series differ: one has {_layout(first)}, and another {_layout(single)}. "
                "Make them alike."
            )
    series = replace(concatenated([single.counted_in(first.step) for single in singles]), ids=None, positions=None)
    if series.dates is None:
        return series
    # The reader counts from each series' own start, but a split knows a date by its time.
    unit = "M" if first.step.unit == "months" else "s"
    starts = series.dates[:, :1].astype(f"datetime64[{unit}]")
    shifts = (starts - starts.min()).astype(float) / first.step.size - series.times[:, :1]
    return replace(series, times=series.times + shifts)


def _layout(series: Series) -> str:
    columns = ", ".join(map(str, (*series.channels, *series.covariate_names)))
    return f"{columns} at {'numbered times' if series.dates is None else 'dates'}"
