"""One item of a user's Dataset: a series, and further keys that go into the training batch as they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import BATCH_KEYS, Batch
from hpfilter_train.data.series import Series, Step
from hpfilter_train.errors import InputError
from hpfilter_train.io.loaders import load_object

# The keys that make up the series.
SERIES_KEYS = ("values", "times", "mask", "covariates")


@dataclass(frozen=True)
class Item:
    series: Series
    further: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def steps(self) -> int:
        return self.series.values.shape[1]

    @property
    def cells(self) -> int:
        return self.series.values.size + sum(array.size for array in self.further.values())


def read_item(item: object, options: Mapping[str, object]) -> Item:
    """`item` is an array `[T]` or `[T, C]`, a pandas object, or a mapping that has such `values`."""
    # A TensorDataset gives tuples.
    if isinstance(item, tuple):
        if len(item) != 1:
            raise InputError(f"It is a tuple of {len(item)}. Give the values alone, or a dict with the key values.")
        item = item[0]
    if not isinstance(item, Mapping):
        return Item(_as_series(_as_numpy(item), options))
    if "values" not in item:
        raise InputError(f"It has the keys {', '.join(map(str, item))}. Give the series under the key values.")
    given = {key: _as_numpy(value) for key, value in item.items()}
    further = {key: _further(key, value) for key, value in given.items() if key not in SERIES_KEYS}
    if "times" in given:
        options = {**options, "times": given["times"]}
    has_arrays = "mask" in given or "covariates" in given
    result = Item(_from_arrays(given, options) if has_arrays else _as_series(given["values"], options), further)
    _require_steps_in_order(given, result)
    return result


def _as_numpy(value: object) -> object:
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else value


def _further(key: str, value: object) -> np.ndarray:
    if key in BATCH_KEYS or f"{key}s" in SERIES_KEYS:
        raise InputError(
            f"Its key {key!r} is, or is too like, one of the batch's own. The series is given as "
            f"{', '.join(SERIES_KEYS)}; give anything else another name, such as label."
        )
    return _numbers(key, value)


def _numbers(key: str, value: object) -> np.ndarray:
    array = np.asanyarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"Its {key!r} holds no numbers, and a batch holds only tensors. Give numbers, or leave it out."
        )
    # As torch does, so that a plain number suits a loss's float32 parameters.
    return array.astype(np.float32) if isinstance(value, float) else array


def _from_arrays(given: Mapping[str, object], options: Mapping[str, object]) -> Series:
    if not isinstance(given["values"], np.ndarray | list):
        raise InputError(
            "A mask and covariates go with values in an array. Give a pandas object NaN in its gaps, and name its "
            "columns with the option covariates."
        )
    values = _columns(given, "values")
    steps, channels = values.shape
    if "mask" in given:
        mask = _columns(given, "mask", steps)
        if mask.shape[1] not in (1, channels) or not np.isin(mask, (0, 1)).all():
            raise InputError(f"Its mask must be [{steps}] or [{steps}, {channels}], and True or 1 where observed.")
        values = np.where(mask, values, np.nan)
    if "covariates" not in given:
        return _as_series(values, options)
    covariates = _columns(given, "covariates", steps)
    # They are read together, since the reader sorts the steps by time.
    both = _as_series(np.concatenate([values, covariates], 1), options)
    return replace(
        both,
        values=both.values[..., :channels],
        channels=both.channels[:channels],
        covariates=both.values[..., channels:],
        covariate_names=tuple(f"covariate{index}" for index in range(covariates.shape[1])),
    )


def _columns(given: Mapping[str, object], key: str, steps: int | None = None) -> np.ndarray:
    """As floats `[T, columns]`."""
    array = _numbers(key, given[key])
    if array.ndim not in (1, 2) or not array.size or steps not in (None, len(array)):
        rows = steps or "T"
        raise InputError(f"Its {key} has shape {list(array.shape)}. Give [{rows}] or [{rows}, columns].")
    return np.ma.filled(array.astype(np.result_type(array, np.float32)), np.nan).reshape(len(array), -1)


def _as_series(values: object, options: Mapping[str, object]) -> Series:
    if isinstance(values, np.ndarray) and not options and _needs_no_reader(values):
        cells = values.reshape(1, len(values), -1)
        channels = tuple(f"channel{index}" for index in range(cells.shape[2]))
        return Series(cells, np.arange(len(values), dtype=float), Step(1.0, "units"), channels)
    series = load_object(values, options, quiet=True)
    if len(series) != 1:
        raise InputError(f"It holds {len(series)} series. Give one in each item.")
    return series


def _needs_no_reader(array: np.ndarray) -> bool:
    """The reader takes milliseconds for each series, which would be most of a training step."""
    plain = not isinstance(array, np.ma.MaskedArray) and array.dtype in (np.float32, np.float64)
    return plain and array.ndim in (1, 2) and array.size > 0 and not np.isinf(array).any()


def _require_steps_in_order(given: Mapping[str, object], item: Item) -> None:
    """The reader sorts and merges the steps of the series, but not those of a further key."""
    values = given["values"]
    rows = len(values) if isinstance(values, Sized) else item.steps
    keys = [key for key, array in item.further.items() if array.shape[:1] == (rows,)]
    if not keys:
        return
    times = np.asarray(given.get("times", ()))
    if not isinstance(values, np.ndarray | list) or rows != item.steps or (times[1:] <= times[:-1]).any():
        raise InputError(f"Its {keys[0]!r} has a row for each step. For that, give values as an array at rising times.")


@dataclass(frozen=True)
class FurtherKeys:
    """A key that has a row for each step in all items is cut to the window with them. Any other comes whole."""

    shapes: Mapping[str, tuple[int, ...]]  # of a step's row, or of the whole
    by_step: frozenset[str]

    @classmethod
    def of(cls, items: Sequence[Item]) -> FurtherKeys:
        first = items[0].further
        by_step = frozenset(
            key for key in first if all(np.shape(item.further.get(key, 0))[:1] == (item.steps,) for item in items)
        )
        keys = cls({key: array.shape[key in by_step :] for key, array in first.items()}, by_step)
        for item in items:
            keys._require_like(item)
        return keys

    def collate(self, items: Sequence[Item], steps: np.ndarray) -> Batch:
        """For the windows `steps [B, T]`. Beyond the end of a series the rows are 0."""
        for item in items:
            self._require_like(item)
        batch = {}
        for key in self.shapes:
            arrays = [item.further[key] for item in items]
            if key in self.by_step:
                arrays = [_window(array, own) for array, own in zip(arrays, steps, strict=True)]
            batch[key] = torch.from_numpy(np.stack(arrays))
        return batch

    def _require_like(self, item: Item) -> None:
        wanted = {key: [item.steps] * (key in self.by_step) + list(shape) for key, shape in self.shapes.items()}
        found = {key: list(array.shape) for key, array in item.further.items()}
        if found != wanted:
            raise InputError(
                f"The Dataset's items differ in their further keys: one has the shapes {found}, where {wanted} would "
                "be like the others. Make them alike."
            )


def _window(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    window = np.zeros((len(steps), *rows.shape[1:]), rows.dtype)
    inside = steps < len(rows)
    window[inside] = rows[steps[inside]]
    return window
