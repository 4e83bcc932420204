"""Cuts a cube into blocks that hold whole series and fit in memory, however the file is chunked."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.stack import Compute, Result, Stack, to_zarr

BLOCK_CELLS, STAGING_CELLS = 1 << 22, 1 << 24
# Reading each stored chunk more often than this costs more than copying the cube once.
MOST_REREADS = 4


@dataclass(frozen=True)
class Plan:
    shape: dict[Any, int]  # of a block, without time
    stored: dict[Any, int]  # of a chunk in the file, with time

    @property
    def rereads(self) -> int:
        return math.prod(-(-self.stored[dim] // size) for dim, size in self.shape.items())


def plan(stack: Stack, name: Any, space: dict[Any, int], cells_per_pixel: int) -> Plan:
    variable = stack.pieces[0][name]
    preferred = variable.chunksizes or variable.encoding.get("preferred_chunks", {})
    stored = {dim: preferred.get(dim, 1) for dim in variable.dims}
    stored = {
        dim: min(variable.sizes[dim], max(size) if isinstance(size, tuple) else size) for dim, size in stored.items()
    }
    pixels, shape = max(1, BLOCK_CELLS // cells_per_pixel), {dim: stored[dim] for dim in space}
    # From the stored chunk: split it along its first axes, or join neighbours along its last.
    for dim in space:
        shape[dim] = -(-shape[dim] // min(shape[dim], -(-math.prod(shape.values()) // pixels)))
    for dim in reversed(space):
        shape[dim] = min(space[dim], shape[dim] * max(1, pixels // math.prod(shape.values())))
    return Plan(shape, stored)


def chunked(stack: Stack, shape: dict[Any, int], steps: int = -1) -> Any:
    """One Dask-backed dataset, with `steps` dates in a chunk."""
    import xarray as xr

    pieces = [piece.chunk(shape | {stack.time: steps}) for piece in stack.pieces]
    if len(pieces) == 1:
        return pieces[0]
    try:
        joined = xr.concat(pieces, stack.time, data_vars="minimal", coords="minimal", compat="override", join="exact")
    except ValueError as error:
        raise InputError(f"The files do not share one grid: {str(error).splitlines()[0]}. Fill them apart.") from error
    return joined.chunk({stack.time: steps})


def staged(stack: Stack, layout: Plan, names: list[Any], folder: Path, compute: Compute) -> Any:
    """Like `chunked`, but `names` are first copied to `folder`, in chunks that each belong to one block."""
    import dask
    import xarray as xr

    dataset = chunked(stack, layout.shape)
    whole = {dim: -(-layout.stored[dim] // size) * size for dim, size in layout.shape.items()}
    steps = layout.stored[stack.time] * max(1, STAGING_CELLS // math.prod(whole.values()) // layout.stored[stack.time])
    source = chunked(stack, whole, steps)
    names = [name for name in names if source[name].dims == source[names[0]].dims]
    copy = xr.Dataset({f"v{at}": (source[name].dims, source[name].data) for at, name in enumerate(names)})
    copy = Result(copy, stack, [], [], False).portable(())
    for variable in copy.data_vars.values():
        variable.encoding["chunks"] = [layout.shape.get(dim, variable.chunksizes[dim][0]) for dim in variable.dims]
    with dask.config.set({"array.chunk-size": "1GiB"}):
        compute(to_zarr(copy, folder, 2))
    copy = xr.open_zarr(folder, chunks=None, mask_and_scale=False, consolidated=False).chunk(
        layout.shape | {stack.time: -1}
    )
    return dataset.assign({name: dataset[name].copy(data=copy[f"v{at}"].data) for at, name in enumerate(names)})
