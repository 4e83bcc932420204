"""Copies a cube's inputs to a temporary folder, where its blocks would otherwise unpack each chunk many times."""

import math
import shutil
from collections.abc import Hashable
from pathlib import Path

import xarray as xr

from hpfilter_train.io.cubes.blocks import MOST_REREADS, Blocking
from hpfilter_train.io.cubes.cube import Cube
from hpfilter_train.io.cubes.graph import chunked
from hpfilter_train.io.cubes.spill import spilled
from hpfilter_train.io.cubes.stored import Compute
from hpfilter_train.io.cubes.windows import slab_length

# A copy that only saves some time may take this share of the free disk space.
SPARE_SPACE = 0.2


def is_worth_copying(cube: Cube, blocking: Blocking, halo: int, folder: Path) -> bool:
    if blocking.rereads(halo=0) > MOST_REREADS:
        return True
    size = sum(cube.dataset[name].nbytes for name in _copied(cube))
    return blocking.rereads(halo) > MOST_REREADS and size < SPARE_SPACE * shutil.disk_usage(folder).free


def copied_in_blocks(cube: Cube, blocking: Blocking, folder: Path, compute: Compute) -> xr.Dataset:
    """The cube's dataset, with its inputs read from the copy."""
    # A slab holds whole chunks, so that each is read once.
    slab = {dim: blocking.stored[dim] * max(1, size // blocking.stored[dim]) for dim, size in blocking.block.items()}
    steps = min(len(cube.stamps), slab_length(math.prod(slab.values()), blocking.stored[cube.time]))
    dims = (cube.time, *cube.space)
    originals = {name: cube.dataset.variables[name] for name in _copied(cube)}
    slabs = {name: chunked(one, {cube.time: steps, **slab}).transpose(*dims).data for name, one in originals.items()}
    spills = spilled(slabs, folder, compute, chunks=((len(cube.stamps),), *blocking.chunks))
    copies = {}
    for name, original in originals.items():
        copy = spills[name].as_variable(dims, original.attrs, {cube.time: steps, **blocking.block})
        copy.encoding = original.encoding | copy.encoding
        copies[name] = copy.transpose(*original.dims)
    return cube.dataset.assign(copies)


def computed(dataset: xr.Dataset, names: list[Hashable], folder: Path, compute: Compute) -> xr.Dataset:
    """The dataset with these variables read from a copy."""
    spills = spilled({name: dataset[name].data for name in names}, folder, compute)
    copies = {
        name: chunked(spills[name].as_variable(dataset[name].dims, {}, {}), dataset[name].chunksizes) for name in names
    }
    return dataset.assign({name: dataset.variables[name].copy(data=copies[name].data) for name in names})


def _copied(cube: Cube) -> list[Hashable]:
    """The inputs that have a number for every date and pixel."""
    whole = [name for name in cube.reader.inputs if set(cube.dataset[name].dims) == {cube.time, *cube.space}]
    return [name for name in whole if cube.dataset[name].dtype.kind in "iufb"]
