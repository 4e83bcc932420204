"""What cube formats read and write. Importing this needs no library of the geo extra."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, match_names, shorten
from hpfilter_train.io.tables.names import time_rank

if TYPE_CHECKING:
    import xarray as xr

    from hpfilter_train.io.cubes.bands import Bands
    from hpfilter_train.io.cubes.rasters.scenes import Scenes

# Runs a Dask object, wherever the job runs.
Compute = Callable[[object], object]
# A slice for each dimension of space.
Window = tuple[slice, ...]


@dataclass(frozen=True)
class StoredCube:
    """A cube as its files store it, before any variable has a role. No cell has been read or decoded yet."""

    dataset: xr.Dataset
    time: Hashable  # the dimension
    groups: Mapping[str, xr.Dataset] = field(default_factory=dict)  # below the root, by their paths
    zarr_version: int | None = None
    scenes: Scenes | None = None  # the raster files, if it comes from such
    borrowed: tuple[Hashable, ...] = ()  # variables from a file beside the input, which are not written back


@dataclass(frozen=True)
class CubeOutput:
    """What a format's writer gets: the filled cube, still to be computed, and what it came from."""

    dataset: xr.Dataset  # with a variable for each band
    stored: StoredCube
    bands: Bands
    channels: Sequence[Hashable]
    suffixes: Sequence[str]  # of the variables that are added for each channel
    on_grid: bool  # whether it has new dates
    provenance: Mapping[str, str]  # attributes that say how the fill was made
    scratch: Path  # a temporary folder that the workers can reach


def warn_not_kept(what: str, remedy: str = "") -> None:
    warnings.warn(f"The output does not keep {what}. {remedy}".strip(), stacklevel=2)


def counts_from_a_date(variable: xr.Variable) -> bool:
    """Whether it holds numbers in a unit such as "days since 2000-01-01"."""
    return variable.dtype.kind in "iuf" and " since " in str(variable.attrs.get("units", ""))


def find_time(pieces: Sequence[xr.Dataset], options: ReadOptions, notes: list[str]) -> StoredCube:
    """The cube made of datasets that follow each other in time."""
    from hpfilter_train.io.cubes.joining import joined

    options.refuse("dates", because="this cube has its dates as a coordinate")
    time = _time_name(pieces[0], len(pieces) > 1, options, notes)
    along = pieces[0][time].dims
    if along and along != (time,):
        pieces = [piece.swap_dims({along[0]: time}) for piece in pieces]
    return StoredCube(pieces[0] if len(pieces) == 1 else joined(pieces, time, notes), time)


def _time_name(dataset: xr.Dataset, has_sequels: bool, options: ReadOptions, notes: list[str]) -> Hashable:
    # One of several files may hold a single time, which is then no dimension.
    ranks = (0, 1) if has_sequels else (1,)
    coordinates = [name for name, coordinate in dataset.coords.items() if coordinate.ndim in ranks]
    if options.time is not None:
        found = match_names(options.time, list(dict.fromkeys([*dataset.dims, *coordinates])), spelled("time"))
    else:
        dated = [name for name in coordinates if _holds_dates(dataset.variables[name])]
        dated_dimensions = [name for name in dated if name in dataset.dims]
        found = dated_dimensions or dated or [name for name in dataset.dims if time_rank(name)]
        notes += [f"time is {name!r}" for name in found]
    if len(found) != 1:
        raise InputError(
            f"It is not clear which of {shorten(list(dataset.dims))} is the time. Name it with "
            f"{spelled('time', 'NAME')}."
        )
    return found[0]


def _holds_dates(variable: xr.Variable) -> bool:
    return variable.dtype.kind == "M" or "calendar" in variable.encoding or counts_from_a_date(variable)
