"""Series of different lengths as one, with the shorter ones padded at their end."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hpfilter_train.data.series import Series


def concatenated(parts: Sequence[Series]) -> Series:
    """The series of all `parts`, which have the same channels and step. A field that one of them lacks is dropped."""
    steps = np.arange(max(part.values.shape[1] for part in parts))

    def padded(clock: np.ndarray, part: Series) -> np.ndarray:
        return np.broadcast_to(clock, part.values.shape[:2])[:, np.minimum(steps, part.values.shape[1] - 1)]

    def of_all(arrays: list[np.ndarray | None], join: Callable[[list[np.ndarray]], np.ndarray]) -> np.ndarray | None:
        present = [array for array in arrays if array is not None]
        return join(present) if len(present) == len(parts) else None

    def widest(ranges: list[np.ndarray]) -> np.ndarray:
        return np.c_[np.min(ranges, axis=0)[:, 0], np.max(ranges, axis=0)[:, 1]]

    # Times must keep rising through the padding.
    times = [padded(part.times, part) + np.maximum(steps + 1 - part.values.shape[1], 0) for part in parts]
    return replace(
        parts[0],
        values=concatenated_cells([part.values for part in parts]),
        times=np.concatenate(times),
        dates=of_all([None if part.dates is None else padded(part.dates, part) for part in parts], np.concatenate),
        lengths=np.concatenate([part.length_of_each() for part in parts]),
        ids=of_all([part.ids for part in parts], np.concatenate),
        covariates=of_all([part.covariates for part in parts], concatenated_cells),
        positions=of_all([part.positions for part in parts], np.concatenate),
        valid_range=of_all([part.valid_range for part in parts], widest),
    )


def concatenated_cells(parts: Sequence[np.ndarray], steps: int | None = None) -> np.ndarray:
    """Arrays `[N, T, C]` below each other, padded with NaN to `steps` or to the longest."""
    ends = np.cumsum([len(part) for part in parts])
    shape = (ends[-1], steps or max(part.shape[1] for part in parts), parts[0].shape[2])
    cells = np.full(shape, np.nan, np.result_type(*{part.dtype for part in parts}))
    for part, end in zip(parts, ends, strict=True):
        cells[end - len(part) : end, : part.shape[1]] = part
    return cells
