"""Zarr cubes."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hpfilter_train.io.cubes.output import CubeOutput
from hpfilter_train.io.cubes.stored import Compute, StoredCube
from hpfilter_train.io.options import ReadOptions

if TYPE_CHECKING:
    import xarray as xr

SUFFIXES = (".zarr",)
# More programs read it than version 3.
DEFAULT_VERSION = 2
_COMPRESSION = ("compressor", "compressors", "filters")


def read(paths: list[Path], options: ReadOptions, notes: list[str]) -> StoredCube:
    from hpfilter_train.io.cubes.containers import read_cube

    version = 3 if (paths[0] / "zarr.json").exists() else 2
    return replace(read_cube(paths, "zarr", options, notes), zarr_version=version)


def write(output: CubeOutput, path: Path, compute: Compute) -> None:
    from hpfilter_train.io.cubes.containers import write_cube

    version = output.stored.zarr_version

    def write_group(dataset: xr.Dataset, group: str | None) -> object:
        mode: Literal["w", "a"] = "w" if group is None else "a"
        return dataset.to_zarr(path, mode=mode, group=group, compute=False, zarr_format=version or DEFAULT_VERSION)

    with warnings.catch_warnings():
        # Zarr warns of every feature that its version 3 has yet to standardise.
        warnings.filterwarnings("ignore", ".*(Zarr V3|Zarr format 3)")
        write_cube(output, path, "zarr", write_group, _COMPRESSION if version else (), compute)
