"""All that a raster file holds besides its cells."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning

from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.packing import NODATA_ATTRIBUTES, RANGE_ATTRIBUTES, Packing
from hpfilter_train.io.options import is_number

Tags = Mapping[str, str]
# The groups of tags that GDAL works out by itself.
_DERIVED_TAGS = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "JPEG2000")
# Filters for warnings are global, so only one thread at a time may change them.
_OPENING = threading.Lock()


@dataclass(frozen=True)
class Grid:
    height: int
    width: int
    crs: CRS | None = None
    transform: rasterio.Affine = field(default_factory=rasterio.Affine.identity)
    control_points: tuple[GroundControlPoint, ...] = ()  # which place a raster that has no transform


@dataclass(frozen=True)
class Band:
    description: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    unit: str | None = None
    tags: Tags = field(default_factory=dict)
    colour: ColorInterp = ColorInterp.undefined
    palette: Mapping[int, tuple[int, ...]] | None = None


@dataclass(frozen=True)
class Storage:
    block: tuple[int, int] | None = None  # rows and columns; None leaves them to GDAL
    tiled: bool = False
    compression: str | None = "deflate"
    predictor: str | None = None
    interleave: str = "pixel"
    overviews: tuple[int, ...] = ()  # the factors by which they are smaller
    cloud_optimised: bool = False


@dataclass(frozen=True)
class Raster:
    name: Path  # below the folder that all files share
    grid: Grid
    dtype: np.dtype
    nodata: float | None
    bands: tuple[Band, ...]
    tags: Mapping[str, Tags]  # by their group; "" is the usual one
    storage: Storage

    @classmethod
    def of_file(cls, path: Path, name: Path) -> Raster:
        with opened(path) as file:
            if MaskFlags.per_dataset in file.mask_flag_enums[0]:
                raise InputError(
                    f"{path} marks its gaps with a mask band. Give them a nodata value, as gdalwarp -dstnodata does."
                )
            points, points_crs = file.gcps
            grid = Grid(file.height, file.width, file.crs or points_crs, file.transform, tuple(points))
            groups = [group for group in file.tag_namespaces() if group not in _DERIVED_TAGS and "xml:" not in group]
            tags = {group: file.tags(ns=group) for group in groups} | {"": file.tags()}
            return cls(name, grid, np.dtype(file.dtypes[0]), file.nodata, _bands(file), tags, _storage(file))

    def attributes(self, index: int, is_one_quantity: bool) -> dict[Hashable, object]:
        """A band's CF attributes. The file's own tags count too if all of its bands hold one quantity."""
        band = self.bands[index]
        tags = {**self.tags[""], **band.tags} if is_one_quantity else band.tags
        attrs: dict[Hashable, object] = {}
        for key in RANGE_ATTRIBUTES:
            if numbers := _numbers_in(tags.get(key, "")):
                attrs[key] = numbers if len(numbers) > 1 else numbers[0]
        marks = {mark for key in NODATA_ATTRIBUTES for mark in _numbers_in(tags.get(key, "")) if mark != self.nodata}
        if marks:
            attrs["missing_value"] = sorted(marks) if len(marks) > 1 else marks.pop()
        if self.nodata is not None and (self.dtype.kind == "f" or self.nodata % 1 == 0):
            attrs["_FillValue"] = self.dtype.type(self.nodata)
        if (band.scale, band.offset) != (1, 0):
            attrs |= {"scale_factor": band.scale, "add_offset": band.offset}
            attrs["scale_factor"] = Packing.of(self.dtype, attrs).scale
        if band.unit:
            attrs["units"] = band.unit
        return attrs


@contextmanager
def opened(path: Path, mode: str = "r", **settings: object) -> Iterator[rasterio.DatasetReader]:
    # GDAL would list the whole folder for each file, to find its companions.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        with _OPENING, warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            file = rasterio.open(path, mode, **settings)
        with file:
            yield file


def _bands(file: rasterio.DatasetReader) -> tuple[Band, ...]:
    bands = []
    properties = zip(file.descriptions, file.scales, file.offsets, file.units, file.colorinterp, strict=True)
    for number, (description, scale, offset, unit, colour) in enumerate(properties, 1):
        # Stored statistics describe the values before they are filled.
        tags = {key: value for key, value in file.tags(number).items() if not key.startswith("STATISTICS_")}
        palette = file.colormap(number) if colour == ColorInterp.palette else None
        bands.append(Band(description, scale, offset, unit, tags, colour, palette))
    return tuple(bands)


def _storage(file: rasterio.DatasetReader) -> Storage:
    rows, columns = file.block_shapes[0]
    structure = file.tags(ns="IMAGE_STRUCTURE")
    is_cloud_optimised = structure.get("LAYOUT") == "COG"
    tiled = columns != file.width or is_cloud_optimised
    if file.driver != "GTiff":
        return Storage((rows, columns), tiled)
    return Storage(
        block=(rows, columns),
        tiled=tiled,
        compression=file.profile.get("compress"),
        predictor=structure.get("PREDICTOR"),
        interleave=file.profile.get("interleave", "pixel"),
        overviews=tuple(file.overviews(1)),
        cloud_optimised=is_cloud_optimised,
    )


def _numbers_in(text: str) -> list[float]:
    """From a tag such as "-2000, 10000" or "{0,100}". Whole numbers stay integers, which marks them as packed."""
    items = re.findall(r"[^\s,;()\[\]{}]+", text)
    if not all(map(is_number, items)):
        return []
    return [int(item) if item.lstrip("+-").isdigit() else float(item) for item in items]
