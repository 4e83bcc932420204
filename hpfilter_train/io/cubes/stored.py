"""What cube formats read. Importing this needs no library of the geo extra."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr

    from hpfilter_train.io.cubes.rasters.scenes import Scenes

# Runs a Dask object, wherever the job runs.
Compute = Callable[[object], object]


@dataclass(frozen=True)
class StoredCube:
    """A cube as its files store it, before any variable has a role. No cell has been read or decoded yet."""

    dataset: xr.Dataset
    time: Hashable  # the dimension
    groups: Mapping[str, xr.Dataset] = field(default_factory=dict)  # below the root, by their paths
    zarr_version: int | None = None
    scenes: Scenes | None = None  # the raster files, if it comes from such
    borrowed: tuple[Hashable, ...] = ()  # variables from a file beside the input, which are not written back


def counts_from_a_date(variable: xr.Variable) -> bool:
    """Whether it holds numbers in a unit such as "days since 2000-01-01"."""
    return variable.dtype.kind in "iuf" and " since " in str(variable.attrs.get("units", ""))
