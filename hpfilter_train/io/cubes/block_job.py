"""A job on one block of a cube: from the stored cells to the cells to store."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from hpfilter_train.errors import Caller, called_by
from hpfilter_train.io.cubes.halos import Span, pixel_positions
from hpfilter_train.io.cubes.packing import OPEN, Packing
from hpfilter_train.io.cubes.reader import BlockReader
from hpfilter_train.io.layers import FLAG, Written, count_empty
from hpfilter_train.io.source import Job
from hpfilter_train.threads import one_thread

# More blocks than a cube has along any axis, so that each block's index gives it a number of its own.
_MOST_BLOCKS = 1 << 15


def layer_dtype(suffix: str) -> np.dtype:
    return np.dtype(bool if suffix == FLAG else np.float32)


def total_counts(tally: Path) -> list[int]:
    """Over all blocks: the cells that are filled, those that stay empty, and the series with an empty channel."""
    return np.sum([np.load(counts) for counts in tally.iterdir()], axis=0).tolist()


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
        # Dask already runs a block on each core.
        with one_thread(), called_by(self.caller):
            return self._run(stored, block_id[1:])

    def _run(self, stored: tuple[np.ndarray, ...], index: tuple[int, ...]) -> dict[Hashable, np.ndarray]:
        timeline = self.reader.timeline
        shape = stored[0].shape[1:]
        flat = [cells.reshape(len(cells), -1) for cells in stored]
        series, values = self.reader.read(flat)
        part = int(np.ravel_multi_index(index, (_MOST_BLOCKS,) * len(index))) if index else 0
        estimate = self.job.estimate(replace(series, positions=pixel_positions(shape), part=part))

        inner = tuple(spans[at].inner for spans, at in zip(self.spans, index, strict=True))
        own = np.arange(len(series)).reshape(shape)[inner]
        if own.size < len(series):
            pixels = own.ravel()
            series = series.take(pixels)
            estimate = estimate.map(lambda cells: cells[pixels])
            values = values[:, pixels]
            flat = [cells[:, pixels] for cells in flat]

        placed = self.job.place(series, estimate, timeline.clock, self.job.grid)
        if self.job.grid is None:
            estimate = placed.estimate.map(lambda cells: _by_date(cells, timeline.slot))
        else:
            estimate = placed.estimate.map(lambda cells: cells.swapaxes(0, 1))
            values = placed.values.swapaxes(0, 1)
        written = self.job.layers.merge(estimate, values)
        if self.tally is not None:
            unfilled = np.count_nonzero(np.isnan(written.values))
            counts = [np.count_nonzero(written.filled), unfilled, count_empty(series.observed)]
            np.save(self.tally / f"block{part}", np.array(counts))
        variables = self._variables(written, values, flat)
        return {name: cells.reshape(-1, *own.shape) for name, cells in variables.items()}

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
