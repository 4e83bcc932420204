"""Variables whose cells are read only when a window of them is asked for."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

# A slice for each dimension of space.
Window = tuple[slice, ...]


class LazyCells(BackendArray):
    """A subclass sets `shape` and `dtype`, and reads windows. It is sent to the workers, so it holds no open file."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, window: Window) -> np.ndarray:
        """The window has a slice for every axis, with a start and a stop inside the array, and no step."""
        raise NotImplementedError

    def as_variable(
        self, dims: Sequence[Hashable], attrs: Mapping[Hashable, object], chunks: Mapping[Hashable, int]
    ) -> xr.Variable:
        """`chunks` are the pieces in which the files store it."""
        return xr.Variable(dims, indexing.LazilyIndexedArray(self), attrs, {"preferred_chunks": dict(chunks)})

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read_basic)

    def _read_basic(self, key: tuple[int | slice, ...]) -> np.ndarray:
        window = []
        picks: list[int | slice] = []
        for index, size in zip(key, self.shape, strict=True):
            if isinstance(index, slice):
                start, stop, step = index.indices(size)
                window.append(slice(start, max(start, stop)))
                picks.append(slice(None, None, step))
            else:
                window.append(slice(index % size, index % size + 1))
                picks.append(0)
        return self.read(tuple(window))[tuple(picks)]


def window_shape(window: Window) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in window)


def overlap(first: Window, second: Window) -> Window | None:
    """The cells that two windows share, if any."""
    shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return shared if all(size > 0 for size in window_shape(shared)) else None


def within(window: Window, outer: Window) -> Window:
    """The same cells, counted from the corner of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(window, outer, strict=True))
