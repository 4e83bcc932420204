"""NetCDF cubes."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from hpfilter_train.io.cubes import classic_netcdf
from hpfilter_train.io.cubes.output import CubeOutput
from hpfilter_train.io.cubes.stored import Compute, StoredCube
from hpfilter_train.io.options import ReadOptions

if TYPE_CHECKING:
    import xarray as xr

SUFFIXES = (".nc", ".nc4", ".cdf")
_COMPRESSION = ("zlib", "complevel", "shuffle", "compression")
_NOT_IN_A_NAME = re.compile(r"^\W|[/\x00-\x1f]|\s$")


def read(paths: list[Path], options: ReadOptions, notes: list[str]) -> StoredCube:
    from hpfilter_train.io.cubes.containers import read_cube

    for path in paths:
        classic_netcdf.require_complete(path)
    return read_cube(paths, "netcdf4", options, notes)


def write(output: CubeOutput, path: Path, compute: Compute) -> None:
    from hpfilter_train.io.cubes.containers import write_cube

    def write_group(dataset: xr.Dataset, group: str | None) -> object:
        dataset = dataset.copy()
        dataset.attrs = _storable(dataset.attrs)
        for variable in dataset.variables.values():
            variable.attrs = _storable(variable.attrs)
            if variable.chunks and variable.dtype.kind in "iufb":
                # Writing a block then touches no other block's chunks.
                variable.encoding["chunksizes"] = tuple(sizes[0] for sizes in variable.chunks)
        unlimited = set(dataset.encoding.get("unlimited_dims", ())) & set(dataset.dims)
        mode: Literal["w", "a"] = "w" if group is None else "a"
        return dataset.to_netcdf(path, mode, group=group, engine="netcdf4", unlimited_dims=unlimited, compute=False)

    with warnings.catch_warnings():
        # The library takes a type that names this machine's byte order for another.
        warnings.filterwarnings("ignore", "endian-ness of dtype")
        write_cube(output, path, "netcdf4", write_group, _COMPRESSION, compute)


def _storable(attrs: Mapping[Hashable, object]) -> dict[Hashable, object]:
    """Other formats allow any name, and Zarr any JSON. What NetCDF has no type for is kept as JSON text."""
    storable: dict[Hashable, object] = {}
    for key, value in attrs.items():
        storable[_NOT_IN_A_NAME.sub("_", str(key))] = value if _has_a_type(value) else json.dumps(value, default=str)
    return storable


def _has_a_type(value: object) -> bool:
    if isinstance(value, list | tuple):
        are_numbers = all(isinstance(item, int | float | np.number) and not isinstance(item, bool) for item in value)
        return are_numbers or all(isinstance(item, str) for item in value)
    return isinstance(value, str | bytes | int | float | np.number | np.ndarray) and not isinstance(value, bool)
