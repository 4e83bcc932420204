"""Cuts a cube into blocks that hold whole series and fit in memory, however the file is chunked."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hpfilter_train.io.cubes.lazy_cells import Window

BLOCK_CELLS = 1 << 22
# Of a block whose method needs all series, or as many as possible.
TOGETHER_CELLS = 1 << 22
# Reading each stored chunk more often than this costs more than copying the cube once.
MOST_REREADS = 4
Sizes = Mapping[Hashable, int]


@dataclass(frozen=True)
class Blocking:
    """How a cube is cut. Every block has all dates."""

    space: Sizes  # of the cube
    block: Sizes  # the last block along a dimension may be smaller
    stored: Sizes  # of a chunk in the file, with time

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """For each dimension of space, the sizes of its blocks."""
        return tuple(
            tuple(min(self.block[dim], size - start) for start in range(0, size, self.block[dim]))
            for dim, size in self.space.items()
        )

    @property
    def count(self) -> int:
        return math.prod(map(len, self.chunks))

    def rereads(self, halo: int) -> float:
        """About how often a stored chunk is read, if each block reads all those that it touches."""
        factor = 1.0
        for dim, size in self.block.items():
            chunks = math.ceil(size / self.stored[dim]) + 2 * math.ceil(halo / self.stored[dim])
            factor *= min(self.space[dim], chunks * self.stored[dim]) / size
        return factor

    def window(self, number: int) -> Window:
        """Of a block, counted row by row."""
        index = np.unravel_index(number, tuple(map(len, self.chunks)))
        starts = [int(at) * self.block[dim] for at, dim in zip(index, self.space, strict=True)]
        return tuple(
            slice(start, min(start + self.block[dim], size))
            for start, (dim, size) in zip(starts, self.space.items(), strict=True)
        )


def stored_chunk(variable: xr.Variable) -> dict[Hashable, int]:
    """A file without chunks gives any cell as cheaply as its neighbours."""
    sizes = variable.chunksizes or variable.encoding.get("preferred_chunks", {})
    return {dim: min(size, int(np.max(sizes.get(dim, 1)))) for dim, size in variable.sizes.items()}


def along_chunks(sizes: Sizes, stored: Sizes, most: int) -> dict[Hashable, int]:
    """A block of about `most` cells: the stored chunk, split along its first axes or repeated along its last."""
    block = {dim: stored[dim] for dim in sizes}
    for dim in sizes:
        parts = min(block[dim], math.ceil(math.prod(block.values()) / most))
        block[dim] = math.ceil(block[dim] / parts)
    for dim in reversed(list(sizes)):
        repeats = max(1, most // math.prod(block.values()))
        block[dim] = min(sizes[dim], block[dim] * repeats)
    return block


def near_square(space: Sizes, stored: Sizes, pixels: int, halo: int) -> dict[Hashable, int]:
    """A block of an image, with as short an edge as its chunks allow: each pixel of its halo is fitted once more."""
    block = {}
    side = math.isqrt(pixels)
    for dim in sorted(space, key=lambda dim: space[dim]):
        side = max(side, 2 * halo)
        block[dim] = min(space[dim], side)
        if side < space[dim]:
            block[dim] = along_chunks({dim: space[dim]}, stored, side)[dim]
        else:
            # A narrow image leaves room for the other side.
            side = pixels // space[dim]
    return {dim: block[dim] for dim in space}


def whole_rows(space: Sizes, pixels: int) -> dict[Hashable, int]:
    """A block that depends on the cube's size alone, not on how it is stored."""
    block = {}
    for dim in reversed(list(space)):
        block[dim] = min(space[dim], pixels)
        pixels = max(1, pixels // space[dim])
    return {dim: block[dim] for dim in space}
