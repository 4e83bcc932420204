"""A computed cube on disk, from which any window is cheap to read. GDAL cannot write from several processes."""

from collections.abc import Hashable, Mapping
from itertools import product
from pathlib import Path

import dask.array as da
import numpy as np

from hpfilter_train.io.cubes.graph import unique_name
from hpfilter_train.io.cubes.halos import spans
from hpfilter_train.io.cubes.lazy_cells import overlap, window_shape, within
from hpfilter_train.io.cubes.stored import Compute, Window


class Spill:
    """An array as a NumPy file for each of its blocks."""

    def __init__(self, array: da.Array, prefix: Path) -> None:
        self.prefix = prefix
        self.dtype = array.dtype
        self.edges = [[span.outer for span in spans(sizes, halo=0)] for sizes in array.chunks]

    def save(self, cells: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
        np.save(self._path(block_id), np.ascontiguousarray(cells))
        return np.ones((1,) * cells.ndim, bool)

    def read(self, window: Window) -> np.ndarray:
        cells = np.empty(window_shape(window), self.dtype)
        touched = [
            [at for at, edge in enumerate(edges) if overlap((edge,), (part,))]
            for edges, part in zip(self.edges, window, strict=True)
        ]
        for index in product(*touched):
            block = tuple(edges[at] for edges, at in zip(self.edges, index, strict=True))
            if shared := overlap(block, window):
                cells[within(shared, window)] = np.load(self._path(index), mmap_mode="r")[within(shared, block)]
        return cells

    def _path(self, index: tuple[int, ...]) -> Path:
        return self.prefix.with_name("-".join(map(str, (self.prefix.name, *index))) + ".npy")


def spilled(arrays: Mapping[Hashable, da.Array], folder: Path, compute: Compute) -> dict[Hashable, Spill]:
    folder.mkdir()
    spills = {name: Spill(array, folder / str(number)) for number, (name, array) in enumerate(arrays.items())}
    saved = []
    for name, array in arrays.items():
        meta = np.empty((0,) * array.ndim, bool)
        saved.append(array.map_blocks(spills[name].save, chunks=(1,) * array.ndim, meta=meta, name=unique_name("save")))
    compute(da.stack([blocks.all() for blocks in saved]))
    return spills
