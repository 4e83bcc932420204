"""The names of raster files, and of those that go with them. Importing this needs no library of the geo extra."""

import os
from collections.abc import Sequence
from pathlib import Path

SUFFIXES = (".tif", ".tiff")
JPEG_2000 = ".jp2"
READ_SUFFIXES = (*SUFFIXES, JPEG_2000)
_COMPANION_ENDINGS = (".ovr", ".OVR", ".ovr.aux.xml", ".aux.xml", ".msk", ".msk.ovr")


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
