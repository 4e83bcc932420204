"""A job on one block of a cube: from the stored cells to the cells to store."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.errors import Caller, called_by
from hpfilter_train.io.cubes.halos import Span, pixel_positions
from hpfilter_train.io.cubes.lazy_cells import window_shape
from hpfilter_train.io.cubes.memory import release_freed_memory
from hpfilter_train.io.cubes.packing import OPEN, Packing
from hpfilter_train.io.cubes.reader import BlockReader
from hpfilter_train.io.cubes.stored import Window
from hpfilter_train.io.layers import FLAG, Written, count_empty
from hpfilter_train.io.source import Job
from hpfilter_train.threads import one_thread

# More blocks than a cube has along any axis, so that each block's index gives it a number of its own.
_MOST_BLOCKS = 1 << 15


def layer_dtype(suffix: str) -> np.dtype:
    return np.dtype(bool if suffix == FLAG else np.float32)


def total_counts(tally: Path) -> tuple[int, int, np.ndarray]:
    """Over all blocks: the cells that are filled, those that stay empty, and the series that `count_empty` counts."""
    filled, unfilled, *empty = np.sum([np.load(counts) for counts in tally.iterdir()], axis=0).tolist()
    return filled, unfilled, np.array(empty)


@dataclass(frozen=True)
class _Fitted:
    """A block without its halo."""

    series: Series
    estimate: Estimate
    values: np.ndarray  # [T, N, C] at the file's own dates


@dataclass(frozen=True)
class BlockJob:
    reader: BlockReader
    job: Job
    packings: dict[Hashable, Packing]
    spans: list[list[Span]]  # for each axis of space, those of its blocks
    # Each block leaves its counts in this folder. As a second Dask output they would have every block fitted twice.
    tally: Path | None
    caller: Caller

    def __call__(self, *stored: np.ndarray, block_id: tuple[int, ...]) -> dict[Hashable, np.ndarray]:
        """From the inputs' blocks `[T, ...]` with their halo, those of each output variable without it."""
        index = block_id[1:]
        inner = tuple(spans[at].inner for spans, at in zip(self.spans, index, strict=True))
        part = int(np.ravel_multi_index(index, (_MOST_BLOCKS,) * len(index))) if index else 0
        if self.job.context.halo:
            release_freed_memory()
        # Dask already runs a block on each core.
        with one_thread(), called_by(self.caller):
            written, values = self._written(self._fitted(stored, inner, part))
            variables = self._variables(written, values, [cells[(slice(None), *inner)] for cells in stored])
        return {name: cells.reshape(len(cells), *window_shape(inner)) for name, cells in variables.items()}

    def _fitted(self, stored: tuple[np.ndarray, ...], inner: Window, part: int) -> _Fitted:
        steps, *shape = stored[0].shape
        series, values = self.reader.read([cells.reshape(steps, -1) for cells in stored])
        series = replace(series, positions=pixel_positions(tuple(shape)), part=part)
        estimate = self.job.estimate(series)
        if window_shape(inner) == tuple(shape):
            return _Fitted(series, estimate, values)

        def inner_pixels(cells: np.ndarray) -> np.ndarray:
            return cells.reshape(*shape, *cells.shape[1:])[inner].reshape(-1, *cells.shape[1:])

        # Cut in the order in which the cells lie, which is several times faster than picking from the series.
        channels = values.shape[-1]
        values = values.reshape(steps, *shape, channels)[(slice(None), *inner)].reshape(steps, -1, channels)
        own = self.reader.timeline.combine(values).swapaxes(0, 1)
        positions = pixel_positions(window_shape(inner))
        series = replace(series, values=own, positions=positions, covariates=None, covariate_names=())
        return _Fitted(series, estimate.map(inner_pixels), values)

    def _written(self, fitted: _Fitted) -> tuple[Written, np.ndarray]:
        """What is written, and the observations at its dates, both as `[T, N, C]`."""
        timeline = self.reader.timeline
        placed = self.job.place(fitted.series, fitted.estimate, timeline.clock, self.job.grid)
        if self.job.grid is None:
            estimate = placed.estimate.map(lambda cells: _by_date(cells, timeline.slot))
            values = fitted.values
        else:
            estimate = placed.estimate.map(lambda cells: cells.swapaxes(0, 1))
            values = placed.values.swapaxes(0, 1)
        written = self.job.layers.merge(estimate, values)
        if self.tally is not None:
            unfilled = np.count_nonzero(np.isnan(written.values))
            counts = [np.count_nonzero(written.filled), unfilled, *count_empty(fitted.series.observed)]
            np.save(self.tally / f"block{fitted.series.part}", np.array(counts))
        return written, values

    def _variables(self, written: Written, values: np.ndarray, stored: list[np.ndarray]) -> dict[Hashable, np.ndarray]:
        variables: dict[Hashable, np.ndarray] = {}
        for index, name in enumerate(self.reader.channels):
            variables[name] = self._packed(name, written.values[..., index], values[..., index], stored[index])
            for suffix, cells in written.added.items():
                variables[f"{name}{suffix}"] = cells[..., index].astype(layer_dtype(suffix))
        return variables

    def _packed(self, name: Hashable, filled: np.ndarray, values: np.ndarray, stored: np.ndarray) -> np.ndarray:
        packing = self.packings[name]
        cells = packing.pack(filled)
        if self.job.grid is not None or packing.is_exact:
            return cells
        stored = stored.reshape(cells.shape)
        # Observed cells keep their stored bits.
        kept = np.zeros(values.shape, bool) if self.job.layers.smooth else ~np.isnan(values)
        if packing.empty is None:
            # So do the cells that have no way to be empty.
            kept |= np.isnan(filled)
        elif packing.valid != OPEN:
            # A code outside the valid range already reads as empty, and tells why.
            kept |= np.isnan(filled) & packing.is_invalid(stored)
        return np.where(kept, stored, cells)


def _by_date(cells: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """From `[N, slots, C]` to the file's `[T, N, C]`."""
    # torch transposes a matrix in tiles that stay in the cache.
    pixels_last = torch.from_numpy(cells).flatten(1).T.contiguous().numpy()
    turned = pixels_last.reshape(*cells.shape[1:], -1).swapaxes(1, 2)
    return turned if np.array_equal(slots, np.arange(len(turned))) else turned[slots]
