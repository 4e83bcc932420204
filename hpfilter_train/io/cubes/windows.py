"""Reads windows of a variable, with all their dates, straight from where it is stored."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hpfilter_train.io.cubes import blocks
from hpfilter_train.io.cubes.lazy_cells import Window, window_shape, within
from hpfilter_train.io.problems import reading

# What is read at once of chunks that reach far in space.
SLAB_CELLS = 1 << 24


@dataclass(frozen=True)
class WindowReader:
    name: Hashable
    variable: xr.Variable
    sizes: blocks.Sizes  # of the cube, with time first. The variable is repeated along those that it lacks.

    def read(self, window: Window, dates: slice | None = None) -> np.ndarray:
        """`[T, ...]`, as stored."""
        whole = (dates or slice(0, self.steps), *window)
        part = self.variable.isel(dict(zip(self.sizes, whole, strict=True)), missing_dims="ignore")
        with reading(f"the cells of {self.name!r}"):
            loaded = part.to_base_variable().compute(scheduler="synchronous")
        return loaded.set_dims(dict(zip(self.sizes, window_shape(whole), strict=True))).values

    def read_several(self, wanted: Sequence[Window]) -> list[np.ndarray]:
        """Cuts windows out of the one around them all, which is read a few dates at a time."""
        if len(wanted) == 1:
            return [self.read(wanted[0])]
        around = tuple(
            slice(min(part.start for part in parts), max(part.stop for part in parts))
            for parts in zip(*wanted, strict=True)
        )
        found = [np.empty((self.steps, *window_shape(window)), self.variable.dtype) for window in wanted]
        stored_steps = blocks.stored_chunk(self.variable).get(next(iter(self.sizes)), self.steps)
        length = slab_length(int(np.prod(window_shape(around))), stored_steps)
        for start in range(0, self.steps, length):
            dates = slice(start, min(start + length, self.steps))
            slab = self.read(around, dates)
            for cells, window in zip(found, wanted, strict=True):
                cells[dates] = slab[(slice(None), *within(window, around))]
        return found

    @property
    def steps(self) -> int:
        return next(iter(self.sizes.values()))


def slab_length(pixels: int, stored_steps: int) -> int:
    """The dates in a slab of that many pixels: those of a whole number of stored chunks."""
    return stored_steps * max(1, SLAB_CELLS // (pixels * stored_steps))
