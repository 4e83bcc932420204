"""The Dask arrays from which a cube's blocks are filled."""

import secrets
from collections.abc import Hashable, Mapping

import dask.array as da
import numpy as np
import xarray as xr

from hpfilter_train.io.cubes import blocks, halos
from hpfilter_train.io.cubes.blocks import Blocking
from hpfilter_train.io.cubes.windows import WindowReader

# For each axis, the sizes of its blocks.
Chunks = tuple[tuple[int, ...], ...]


class _BlockWithHalo:
    """This is no dataclass, since Dask would look inside one, and compute the whole variable that it finds there."""

    def __init__(self, reader: WindowReader, spans: list[list[halos.Span]]) -> None:
        self.reader = reader
        self.spans = spans

    def __call__(self, block_id: tuple[int, ...]) -> np.ndarray:
        return self.reader.read(tuple(spans[at].outer for spans, at in zip(self.spans, block_id[1:], strict=True)))


def unique_name(step: str) -> str:
    """For a Dask layer. Without one, Dask would hash all that its tasks hold."""
    return f"{step}-{secrets.token_hex(8)}"


def with_halos(reader: WindowReader, blocking: Blocking, halo: int) -> da.Array:
    """`[T, ...]`, where each block has its halo.

    A block reads its own halo. If it were cut from the neighbours, those would wait in memory for a row of blocks.
    """
    if reader.variable.chunks is not None and not (halo and _is_cheap_to_read_again(reader.variable, blocking)):
        # The caller's own Dask array may be too costly to compute more than once.
        array = reader.variable.set_dims(dict(reader.sizes)).data
        return _widened(array.rechunk((-1, *blocking.chunks)), halo)
    spans = [halos.spans(sizes, halo) for sizes in blocking.chunks]
    steps = next(iter(reader.sizes.values()))
    meta = np.empty((0,) * len(reader.sizes), reader.variable.dtype)
    read = _BlockWithHalo(reader, spans)
    chunks = ((steps,), *map(_widths, spans))
    return da.map_blocks(read, chunks=chunks, dtype=meta.dtype, meta=meta, name=unique_name("read"))


def _is_cheap_to_read_again(variable: xr.Variable, blocking: Blocking) -> bool:
    """Whether its Dask array is just as xarray has opened it, with chunks no wider than a few blocks."""
    return variable.data.name.startswith("open_dataset-") and blocking.rereads(halo=0) <= blocks.MOST_REREADS


def _widened(array: da.Array, halo: int) -> da.Array:
    """An image `[T, rows, columns]`, with each block joined to the edges of its neighbours."""
    for axis in (1, 2) if halo else ():
        cuts = [(slice(None),) * axis + (span.outer,) for span in halos.spans(array.chunks[axis], halo)]
        array = da.concatenate([array[cut].rechunk({axis: -1}) for cut in cuts], axis)
    return array


def _widths(spans: list[halos.Span]) -> tuple[int, ...]:
    return tuple(span.outer.stop - span.outer.start for span in spans)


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
