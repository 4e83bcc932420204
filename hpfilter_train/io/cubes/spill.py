"""Arrays copied to disk without compression, so that any window of them is cheap to read."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Mapping
from itertools import accumulate, product
from pathlib import Path

import dask.array as da
import numpy as np

from hpfilter_train.io.cubes.graph import Chunks, unique_name
from hpfilter_train.io.cubes.lazy_cells import LazyCells, Window, overlap, window_shape, within
from hpfilter_train.io.cubes.stored import Compute


class Spill(LazyCells):
    """An array as a NumPy file for each tile. The tiles are the array's blocks, cut again along `chunks`."""

    def __init__(self, array: da.Array, prefix: Path, chunks: Chunks | None = None) -> None:
        self.prefix = prefix
        self.shape = array.shape
        self.dtype = array.dtype
        self.block_edges = [[0, *accumulate(sizes)] for sizes in array.chunks]
        self.tile_edges = [
            sorted({*edges, *accumulate(sizes)})
            for edges, sizes in zip(self.block_edges, chunks or array.chunks, strict=True)
        ]

    def save(self, cells: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
        block = _window(self.block_edges, block_id)
        for path, tile in self._tiles(block):
            np.save(path, np.ascontiguousarray(cells[within(tile, block)]))
        return np.ones((1,) * cells.ndim, bool)

    def read(self, window: Window) -> np.ndarray:
        cells = np.empty(window_shape(window), self.dtype)
        for path, tile in self._tiles(window):
            if shared := overlap(tile, window):
                cells[within(shared, window)] = np.load(path, mmap_mode="r")[within(shared, tile)]
        return cells

    def _tiles(self, window: Window) -> Iterator[tuple[Path, Window]]:
        touched = [
            range(bisect_right(edges, part.start) - 1, bisect_left(edges, part.stop))
            for edges, part in zip(self.tile_edges, window, strict=True)
        ]
        for index in product(*touched):
            name = "-".join(map(str, (self.prefix.name, *index)))
            yield self.prefix.with_name(f"{name}.npy"), _window(self.tile_edges, index)


def spilled(
    arrays: Mapping[Hashable, da.Array], folder: Path, compute: Compute, chunks: Chunks | None = None
) -> dict[Hashable, Spill]:
    """Computes the arrays, all at once."""
    folder.mkdir()
    spills: dict[Hashable, Spill] = {}
    saved = []
    for number, (name, array) in enumerate(arrays.items()):
        spills[name] = Spill(array, folder / str(number), chunks)
        meta = np.empty((0,) * array.ndim, bool)
        blocks = array.map_blocks(spills[name].save, chunks=(1,) * array.ndim, meta=meta, name=unique_name("save"))
        saved.append(blocks.all())
    compute(da.stack(saved))
    return spills


def _window(edges: list[list[int]], index: tuple[int, ...]) -> Window:
    return tuple(slice(axis[at], axis[at + 1]) for axis, at in zip(edges, index, strict=True))
