"""GeoTIFF, and JPEG 2000 as input: a file with a band for each date, or a folder of scenes."""

import os
from collections.abc import Sequence
from pathlib import Path

from hpfilter_train.io.cubes.stored import Compute, CubeOutput, StoredCube
from hpfilter_train.io.options import ReadOptions

SUFFIXES = (".tif", ".tiff")
JPEG_2000 = ".jp2"
READ_SUFFIXES = (*SUFFIXES, JPEG_2000)
_COMPANION_ENDINGS = (".ovr", ".OVR", ".ovr.aux.xml", ".aux.xml", ".msk", ".msk.ovr")


def read(paths: list[Path], options: ReadOptions, notes: list[str]) -> StoredCube:
    from hpfilter_train.io.cubes.rasters.reading import read_rasters

    return read_rasters(paths, options, notes)


def write(output: CubeOutput, path: Path, compute: Compute) -> None:
    from hpfilter_train.io.cubes.rasters.writing import write_rasters

    write_rasters(output, path, compute)


def layer_files(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """A stack's added layers have other types than its values, so each goes into a file of its own."""
    if path.suffix.lower() not in SUFFIXES:
        return []
    return [path.with_name(f"{path.stem}{suffix}{path.suffix}") for suffix in suffixes]


def companions(path: Path) -> list[Path]:
    """The files that GDAL reads along with a GeoTIFF."""
    if path.suffix.lower() not in SUFFIXES:
        return []
    return [path.with_name(path.name + ending) for ending in _COMPANION_ENDINGS]


def common_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([os.path.abspath(path.parent) for path in paths]))
