"""Verifies that a written cube reads back as it was computed. A library may lose a chunk without a word."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from hpfilter_train.io.cubes.graph import chunked, unique_name
from hpfilter_train.io.cubes.stored import Compute
from hpfilter_train.io.problems import incomplete


def checksum(cells: np.ndarray) -> int:
    """The sum of the cells' bits, in any order. All NaNs count alike, since a store need not keep their bits."""
    if cells.dtype.kind == "f":
        cells = np.fmax(cells, np.finfo(cells.dtype).min)
    native = cells.astype(cells.dtype.newbyteorder("="), copy=False)
    return int(native.view(f"u{cells.itemsize}").sum(dtype=np.uint64))


@dataclass(frozen=True)
class _Checksums:
    """Leaves each block's checksum in a file. As a second Dask output it would have every block fitted twice."""

    prefix: Path

    def record(self, cells: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
        self._path(block_id).write_text(str(checksum(cells)))
        return cells

    def check(self, cells: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
        return np.full((1,) * cells.ndim, self._path(block_id).read_text() == str(checksum(cells)))

    def _path(self, block_id: tuple[int, ...]) -> Path:
        return self.prefix.with_name("-".join(map(str, (self.prefix.name, *block_id))))


class Verification:
    """Write `recording`, and then call `require_in` with what reads back."""

    def __init__(self, dataset: xr.Dataset, folder: Path) -> None:
        folder.mkdir()
        self.recording = dataset.copy()
        self._checksums: dict[Hashable, _Checksums] = {}
        for number, (name, variable) in enumerate(self.recording.variables.items()):
            if isinstance(variable.data, da.Array) and variable.dtype.kind in "iufb":
                checksums = self._checksums[name] = _Checksums(folder / str(number))
                meta = np.empty((0,) * variable.ndim, variable.dtype)
                variable.data = variable.data.map_blocks(checksums.record, meta=meta, name=unique_name("record"))

    def require_in(self, written: xr.Dataset, compute: Compute) -> None:
        matching = []
        for name, expected in self.recording.variables.items():
            variable = written.variables.get(name)
            if variable is None or variable.shape != expected.shape:
                raise incomplete()
            if name in self._checksums:
                cells = chunked(variable, expected.chunksizes).data
                meta = np.empty((0,) * cells.ndim, bool)
                check = self._checksums[name].check
                matching.append(cells.map_blocks(check, chunks=(1,) * cells.ndim, meta=meta, name=unique_name("check")))
            elif expected.dtype.kind in "iuf" and checksum(variable.values) != checksum(expected.values):
                raise incomplete()
        if matching and not compute(da.stack([blocks.all() for blocks in matching]).all()):
            raise incomplete()
