"""A job on one block of a cube: from the stored cells to the cells to store."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.rejections import Reason, Rejected
from hpfilter_train.data.series import Series
from hpfilter_train.errors import Caller, called_by
from hpfilter_train.io.cubes.halos import Span, pixel_positions
from hpfilter_train.io.cubes.lazy_cells import Window, window_shape
from hpfilter_train.io.cubes.packing import OPEN, Packing
from hpfilter_train.io.cubes.reader import BlockReader
from hpfilter_train.io.cubes.running import release_freed_memory
from hpfilter_train.io.layers import FLAG, REASON, REJECTED, REJECTIONS, Layers, Written, count_empty
from hpfilter_train.io.source import Job
from hpfilter_train.io.timeline import Timeline
from hpfilter_train.threads import one_thread

# More blocks than a cube has along any axis, so that each block's index gives it a number of its own.
_MOST_BLOCKS = 1 << 15


def layer_dtype(suffix: str, packing: Packing, layers: Layers) -> np.dtype:
    if suffix in (REASON, REJECTIONS):
        return np.dtype(np.uint8 if suffix == REASON else np.int32)
    if suffix == REJECTED or layers.summary:
        # The type that the readings come in, so that none is rounded.
        return packing.unpack(np.empty(0, packing.stored)).dtype
    return np.dtype(bool if suffix == FLAG else np.float32)


def returned_dates(job: Job, timeline: Timeline) -> np.ndarray | slice:
    """Of the file's own dates, or of the grid's."""
    if job.window.is_whole:
        return slice(None)
    return np.flatnonzero(job.window.holds(timeline.clock[timeline.slot] if job.grid is None else job.grid))


def total_counts(tally: Path, channels: int) -> list[np.ndarray]:
    """Over all blocks: the filled cells, each channel's empty ones, `count_empty`'s series, and the rejections."""
    total = np.sum([np.load(counts) for counts in tally.iterdir()], axis=0)
    return np.split(total, [1, 1 + channels, 2 + 2 * channels])


@dataclass(frozen=True)
class _Fitted:
    """A block without its halo."""

    series: Series
    estimate: Estimate
    values: np.ndarray  # [T, N, C] at the file's own dates
    rejected: Rejected | None  # likewise
    clock: np.ndarray  # of the series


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
        series, values, rejected = self.reader.read([cells.reshape(len(cells), -1) for cells in stored])
        series = replace(series, positions=pixel_positions(tuple(shape)), part=part)
        clock = self.reader.timeline.clock
        if self.job.grid is not None:
            series, clock = self.job.extended(series, clock, [self.job.grid])
        wanted = np.zeros(shape, bool)
        wanted[inner] = True
        estimate = self.job.estimate(replace(series, wanted=wanted.ravel()))
        if window_shape(inner) == tuple(shape):
            return _Fitted(series, estimate, values, rejected, clock)

        def inner_pixels(cells: np.ndarray) -> np.ndarray:
            return cells.reshape(*shape, *cells.shape[1:])[inner].reshape(-1, *cells.shape[1:])

        def inner_by_date(cells: np.ndarray) -> np.ndarray:
            channels = cells.shape[-1]
            return cells.reshape(steps, *shape, channels)[(slice(None), *inner)].reshape(steps, -1, channels)

        # Cut in the order in which the cells lie, which is several times faster than picking from the series.
        values = inner_by_date(values)
        own = self.reader.timeline.combine(values, self.reader.quantities).swapaxes(0, 1)
        if len(clock) > own.shape[1]:
            own = inner_pixels(series.values)
        positions = pixel_positions(window_shape(inner))
        series = replace(series, values=own, positions=positions, covariates=None, covariate_names=())
        return _Fitted(series, estimate.map(inner_pixels), values, rejected and rejected.map(inner_by_date), clock)

    def _written(self, fitted: _Fitted) -> tuple[Written, np.ndarray]:
        """What is written, and the observations at its dates, both as `[T, N, C]`."""
        timeline = self.reader.timeline
        placed = self.job.place(fitted.series, fitted.estimate, fitted.clock, self.job.grid)
        if self.job.grid is None:
            estimate = placed.estimate.map(lambda cells: _by_date(cells, timeline.slot))
            values = fitted.values
        else:
            estimate = placed.estimate.map(lambda cells: cells.swapaxes(0, 1))
            values = placed.values.swapaxes(0, 1)
        rejected = fitted.rejected
        if rejected is not None and self.job.grid is not None:
            rejected = self.job.gather(rejected, timeline, self.job.grid, np.zeros(len(values), int))
        written = self.job.layers.merge(estimate, values, rejected)
        if self.tally is not None:
            dates = returned_dates(self.job, timeline)
            unfilled = [np.count_nonzero(np.isnan(cells[dates])) for cells in np.moveaxis(written.values, 2, 0)]
            empty = count_empty(fitted.series.observed, np.logical_or.reduce(written.filled))
            own_dates = self.job.window.holds(timeline.clock[timeline.slot])
            taken = np.zeros(len(Reason) - 1, int) if fitted.rejected is None else fitted.rejected.counts(own_dates)
            counts = [written.filled[dates].sum(), *unfilled, *empty, *taken]
            np.save(self.tally / f"block{fitted.series.part}", np.array(counts))
        return written, values

    def _variables(self, written: Written, values: np.ndarray, stored: list[np.ndarray]) -> dict[Hashable, np.ndarray]:
        variables: dict[Hashable, np.ndarray] = {}
        for index, name in enumerate(self.reader.channels):
            variables[name] = self._packed(name, written.values[..., index], values[..., index], stored[index])
            for suffix, cells in written.added.items():
                dtype = layer_dtype(suffix, self.packings[name], self.job.layers)
                variables[f"{name}{suffix}"] = cells[..., index].astype(dtype)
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
