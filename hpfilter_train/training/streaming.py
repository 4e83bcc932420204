"""A torch Dataset of series, read as training needs it.

A sample of bounded size stays in memory. It gives the normalisation, and the split holds out its validation and test
cells. All other series are read a batch at a time, and only train.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import islice

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from hpfilter_train.data.batch import Batch, to_batch
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.sampling import WindowSampler, masked_batch, window_steps
from hpfilter_train.data.series import Series, Step
from hpfilter_train.errors import InputError
from hpfilter_train.io.loaders import load_object
from hpfilter_train.training.transfer import as_input

# The sample ends at this many cells, once it has enough series to split.
SAMPLE_CELLS = 1_000_000
FEWEST_SAMPLED = 16


class SeriesStream:
    """Each item is one series: an array `[T]` or `[T, C]`, a mapping of `values` and `times`, or a pandas object."""

    def __init__(self, dataset: Dataset, options: Mapping[str, object]) -> None:
        self._dataset = dataset
        self._options = options
        self._size: int | None = None
        if not isinstance(dataset, IterableDataset):
            if not isinstance(dataset, Sized):
                raise InputError("The Dataset has no length. Give it a __len__, or make it an IterableDataset.")
            self._size = len(dataset)
        self._endless: Iterator[tuple[int, Series]] | None = None
        sampled, self.has_more = self._read_sample()
        self._sampled_indices = set(sampled)
        # An iterable may shuffle itself, so its series are known by their content.
        self._sampled_contents = {_fingerprint(series) for series in sampled.values()}
        self.sample = replace(stacked(list(sampled.values())), ids=np.array(list(sampled)))

    def __iter__(self) -> Iterator[Series]:
        """All series, in order."""
        if self._size is None:
            return (self._as_series(item, index) for index, item in enumerate(self._dataset))  # type: ignore[arg-type, var-annotated]
        return map(self._read, range(self._size))

    @property
    def sampled_share(self) -> float:
        """Of all series; 0 if their number is unknown."""
        return 0.0 if self._size is None else len(self.sample) / self._size

    def draw(self, count: int, rng: np.random.Generator) -> list[tuple[int, Series]]:
        """Series from outside the sample, with their indices: at random, or an iterable's next ones."""
        if self._size is None:
            self._endless = self._endless or self._cycle()
            return list(islice(self._endless, count))
        drawn: list[tuple[int, Series]] = []
        while len(drawn) < count:
            index = int(rng.integers(self._size))
            if index not in self._sampled_indices:
                drawn.append((index, self._read(index)))
        return drawn

    def _cycle(self) -> Iterator[tuple[int, Series]]:
        while True:
            found = False
            for index, series in enumerate(self):
                if _fingerprint(series) not in self._sampled_contents:
                    found = True
                    yield index, series
            if not found:
                raise InputError("The IterableDataset has no new series left. Make its __iter__ start again each time.")

    def _read_sample(self) -> tuple[dict[int, Series], bool]:
        """The sampled series by index, and whether there are others."""
        sampled: dict[int, Series] = {}
        longest = 0
        for index, series in self._candidates():
            longest = max(longest, series.values.size)
            if len(sampled) >= FEWEST_SAMPLED and (len(sampled) + 1) * longest > SAMPLE_CELLS:
                return dict(sorted(sampled.items())), True
            sampled[index] = series
        if not sampled:
            raise InputError("The Dataset is empty. Give one with a series in each item.")
        return dict(sorted(sampled.items())), False

    def _candidates(self) -> Iterator[tuple[int, Series]]:
        if self._size is None:
            return enumerate(self)
        # No series has fewer than two cells, so this many are more than the sample can take.
        order = np.random.default_rng(0).choice(self._size, min(self._size, SAMPLE_CELLS), replace=False)
        return ((int(index), self._read(int(index))) for index in order)

    def _read(self, index: int) -> Series:
        return self._as_series(self._dataset[index], index)

    def _as_series(self, item: object, index: int) -> Series:
        try:
            series = _item_as_series(item, self._options)
        except InputError as error:
            raise InputError(f"Item {index} of the Dataset cannot be used. {error}") from error
        if len(series) != 1:
            raise InputError(f"Item {index} of the Dataset holds {len(series)} series. Give one in each item.")
        return series


def _item_as_series(item: object, options: Mapping[str, object]) -> Series:
    # A TensorDataset gives tuples.
    if isinstance(item, tuple):
        if len(item) != 1:
            raise InputError(f"It is a tuple of {len(item)}. Give the values alone, or a dict of values and times.")
        item = item[0]
    if isinstance(item, Mapping):
        if "values" not in item or not item.keys() <= {"values", "times"}:
            raise InputError(f"It has the keys {', '.join(map(str, item))}. Give values and, if you like, times.")
        if "times" in item:
            options = {**options, "times": _as_numpy(item["times"])}
        item = item["values"]
    item = _as_numpy(item)
    if isinstance(item, np.ndarray) and not options and _needs_no_reader(item):
        values = item.reshape(1, len(item), -1)
        channels = tuple(f"channel{index}" for index in range(values.shape[2]))
        return Series(values, np.arange(len(item), dtype=float), Step(1.0, "units"), channels)
    return load_object(item, options, quiet=True)


def _as_numpy(value: object) -> object:
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else value


def _needs_no_reader(array: np.ndarray) -> bool:
    """The reader takes milliseconds for each series, which would be most of a training step."""
    plain = not isinstance(array, np.ma.MaskedArray) and array.dtype in (np.float32, np.float64)
    return plain and array.ndim in (1, 2) and array.size > 0 and not np.isinf(array).any()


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
    lengths = np.array([single.values.shape[1] for single in singles])
    shape = (len(singles), lengths.max())
    values = np.full((*shape, len(first.channels)), np.nan, first.values.dtype)
    covariates = np.full((*shape, len(first.covariate_names)), np.nan, first.values.dtype)
    times = np.empty(shape)
    dates = np.empty(shape, "datetime64[ms]")
    for row, (single, length) in enumerate(zip(singles, lengths, strict=True)):
        values[row, :length] = single.values[0]
        times[row, :length] = single.times.ravel() * (single.step / first.step)
        times[row, length:] = times[row, length - 1] + np.arange(1, shape[1] - length + 1)
        if single.covariates is not None:
            covariates[row, :length] = single.covariates[0]
        if single.dates is not None:
            dates[row, :length] = single.dates.ravel()
            dates[row, length:] = dates[row, length - 1]
    return Series(
        values,
        times,
        first.step,
        first.channels,
        dates=None if first.dates is None else dates,
        lengths=lengths,
        covariates=covariates if first.covariate_names else None,
        covariate_names=first.covariate_names,
    )


def _layout(series: Series) -> str:
    columns = ", ".join(map(str, (*series.channels, *series.covariate_names)))
    return f"{columns} at {'numbered times' if series.dates is None else 'dates'}"


class StreamSampler:
    """Draws each batch either from the sample's training cells or from the other series, in proportion."""

    def __init__(self, stream: SeriesStream, in_memory: WindowSampler, profile: Profile, window: int) -> None:
        self.series = in_memory.series
        self._stream = stream
        self._in_memory = in_memory
        self._profile = profile
        self._window = window

    def __call__(self, rng: np.random.Generator) -> Batch:
        if rng.random() < self._stream.sampled_share:
            return self._in_memory(rng)
        return masked_batch(self._draw, self._in_memory.hide, rng)

    def label(self, row: int) -> str:
        """Rows beyond the sample stand for the Dataset's indices."""
        return self._in_memory.label(row) if row < len(self.series) else str(row - len(self.series))

    def _draw(self, rng: np.random.Generator) -> Batch:
        rows, windows = [], []
        for index, series in self._stream.draw(self._in_memory.batch_size, rng):
            length = series.length_of_each()
            steps = window_steps(length, min(self._window, int(length[0])), rng)
            windows.append(series.cut(np.zeros(1, int), steps))
            rows.append(len(self.series) + index)
        return to_batch(as_input(self._profile, stacked(windows)), rows=np.array(rows))
