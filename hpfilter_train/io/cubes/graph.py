"""The Dask arrays from which a cube's blocks are filled."""

import math
import secrets
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import xarray as xr

from hpfilter_train.io.cubes import blocks, halos
from hpfilter_train.io.cubes.blocks import Blocking
from hpfilter_train.io.cubes.cube import Cube
from hpfilter_train.io.cubes.stored import Compute
from hpfilter_train.io.cubes.windows import WindowReader, slab_length


@dataclass(frozen=True)
class _BlockWithHalo:
    reader: WindowReader
    spans: list[list[halos.Span]]

    def __call__(self, block_id: tuple[int, ...]) -> np.ndarray:
        return self.reader.read(tuple(spans[at].outer for spans, at in zip(self.spans, block_id[1:], strict=True)))


def unique_name(step: str) -> str:
    """For a Dask layer. Without one, Dask would hash all that its tasks hold."""
    return f"{step}-{secrets.token_hex(8)}"


def with_halos(reader: WindowReader, blocking: Blocking, halo: int) -> da.Array:
    """`[T, ...]`, where each block has its halo.

    A block reads its own halo. If it were cut from the neighbours, those would wait in memory for a row of blocks.
    """
    if reader.variable.chunks is not None:
        # The caller's own Dask array may be too costly to compute more than once.
        array = reader.variable.set_dims(dict(reader.sizes)).data
        return halos.widened(array.rechunk((-1, *blocking.chunks)), halo)
    spans = [halos.spans(sizes, halo) for sizes in blocking.chunks]
    steps = next(iter(reader.sizes.values()))
    widths = [tuple(span.outer.stop - span.outer.start for span in axis) for axis in spans]
    meta = np.empty((0,) * len(reader.sizes), reader.variable.dtype)
    read = _BlockWithHalo(reader, spans)
    return da.map_blocks(read, chunks=((steps,), *widths), dtype=meta.dtype, meta=meta, name=unique_name("read"))


def in_blocks(variable: xr.Variable, time: Hashable, blocking: Blocking) -> xr.Variable:
    sizes = {time: -1, **blocking.block}
    return chunked(variable, {dim: sizes.get(dim, -1) for dim in variable.dims})


def is_large(variable: xr.Variable) -> bool:
    """Whether it may be too large for memory. Text is left out, since its width is known only once it is read."""
    return variable.ndim > 1 and variable.size > 0 and variable.dtype.kind in "iufb"


def in_own_chunks(variable: xr.Variable) -> xr.Variable:
    """For a variable that is only copied."""
    return chunked(variable, blocks.along_chunks(variable.sizes, blocks.stored_chunk(variable), blocks.BLOCK_CELLS))


def chunked(variable: xr.Variable, sizes: Mapping[Hashable, int | tuple[int, ...]]) -> xr.Variable:
    return variable.chunk(dict(sizes), from_array_kwargs={"name": unique_name("copy")})


def copied_in_blocks(cube: Cube, blocking: Blocking, folder: Path, compute: Compute) -> xr.Dataset:
    """The cube's dataset, with its inputs copied to `folder` in chunks that each belong to one block."""
    whole = {dim: math.ceil(blocking.stored[dim] / size) * size for dim, size in blocking.block.items()}
    steps = min(len(cube.stamps), slab_length(math.prod(whole.values()), blocking.stored[cube.time]))
    dims = cube.dataset[cube.channels[0]].dims
    inputs = [name for name in cube.reader.inputs if cube.dataset[name].dims == dims]
    # Their own names may be no text, or not allowed in a store.
    stand_ins = {name: f"input{number}" for number, name in enumerate(inputs)}
    copy = xr.Dataset()
    for name, stand_in in stand_ins.items():
        slabs = chunked(cube.dataset.variables[name], {cube.time: steps, **whole})
        encoding = {"chunks": [blocking.block.get(dim, steps) for dim in dims], "_FillValue": None}
        copy[stand_in] = xr.Variable(dims, slabs.data, encoding=encoding)
    # Dask would cut a larger slab anew, across the chunks.
    with dask.config.set({"array.chunk-size": "1GiB"}):
        compute(copy.to_zarr(folder, mode="w", compute=False, zarr_format=2, write_empty_chunks=True))
    copy = xr.open_zarr(folder, chunks=None, mask_and_scale=False, consolidated=False)
    variables = {}
    for name, stand_in in stand_ins.items():
        variables[name] = copy.variables[stand_in]
        variables[name].attrs = cube.dataset[name].attrs
        variables[name].encoding = cube.dataset[name].encoding | {
            "preferred_chunks": {cube.time: steps, **blocking.block}
        }
    return cube.dataset.assign(variables)
