"""Writes one GeoTIFF, and verifies it: GDAL can fail while it closes a file, and raise nothing."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window as RasterWindow

from hpfilter_train.io.cubes.lazy_cells import Window
from hpfilter_train.io.cubes.rasters.raster import Raster, opened
from hpfilter_train.io.cubes.verification import checksum
from hpfilter_train.io.problems import incomplete

WINDOW_CELLS = 1 << 24
CACHE_MEGABYTES = 256
# These may change the observed values.
_LOSSY = ("jpeg", "webp", "lerc", "jxl")
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_PREDICTORS_OF_COG = {"2": "standard", "3": "floating_point"}
_TILE_MULTIPLE = 16


def write_geotiff(path: Path, raster: Raster, cells: Callable[[Window], np.ndarray], may_average: bool) -> None:
    """`cells` gives all bands in a window. Overviews take means only if the bands hold no classes."""
    plain = path.with_name(f"{path.name}.plain") if raster.storage.cloud_optimised else path
    resampling = _resampling(raster, may_average)
    try:
        with rasterio.Env(GDAL_CACHEMAX=CACHE_MEGABYTES << 20):
            with opened(plain, "w", **_profile(raster)) as file:
                _describe(file, raster)
                windows = _windows(raster, file.block_shapes[0])
                checksums = []
                for window in windows:
                    block = cells(window).astype(raster.dtype, copy=False)
                    file.write(block, window=RasterWindow.from_slices(*window))
                    checksums.append(checksum(block))
                if raster.storage.overviews:
                    file.build_overviews(raster.storage.overviews, resampling)
            if plain != path:
                _require_overviews(plain, raster)
                _copy_cloud_optimised(plain, path, raster)
                plain.unlink()
            _require_complete(path, raster, windows, checksums)
    except (RasterioError, CPLE_BaseError) as error:
        raise incomplete() from error


def _compression(raster: Raster) -> str:
    compression = raster.storage.compression or "none"
    return "deflate" if compression.startswith(_LOSSY) else compression


def _profile(raster: Raster) -> dict[str, object]:
    grid, storage = raster.grid, raster.storage
    colours = tuple(band.colour for band in raster.bands)
    profile: dict[str, object] = {
        "driver": "GTiff",
        "height": grid.height,
        "width": grid.width,
        "count": len(raster.bands),
        "dtype": raster.dtype,
        "nodata": raster.nodata,
        "crs": grid.crs,
        "compress": _compression(raster),
        "interleave": storage.interleave,
        "bigtiff": "if_safer",
        # Left to itself, GDAL takes four bands of bytes for colours and their transparency.
        "photometric": "rgb" if colours[:3] == _RGB else "minisblack",
    }
    if grid.control_points:
        profile |= {"gcps": list(grid.control_points), "crs": grid.crs or rasterio.CRS()}
    elif not grid.transform.is_identity:
        profile["transform"] = grid.transform
    if storage.predictor:
        profile["predictor"] = storage.predictor
    if storage.block is not None:
        rows, columns = storage.block
        if not storage.tiled:
            profile["blockysize"] = rows
        elif rows % _TILE_MULTIPLE == columns % _TILE_MULTIPLE == 0:
            profile |= {"tiled": True, "blockysize": rows, "blockxsize": columns}
    return profile


def _describe(file: rasterio.io.DatasetWriter, raster: Raster) -> None:
    bands = raster.bands
    file.descriptions = [band.description for band in bands]
    file.scales = [band.scale for band in bands]
    file.offsets = [band.offset for band in bands]
    file.units = [band.unit or "" for band in bands]
    if {band.colour for band in bands} - {ColorInterp.gray, ColorInterp.undefined, ColorInterp.palette}:
        file.colorinterp = [band.colour for band in bands]
    for group, tags in raster.tags.items():
        file.update_tags(ns=group or None, **tags)
    for number, band in enumerate(bands, 1):
        file.update_tags(number, **band.tags)
        if band.palette is not None:
            file.write_colormap(number, band.palette)


def _resampling(raster: Raster, may_average: bool) -> Resampling:
    # Overviews that rasterio has built say how.
    stated = raster.tags.get("rio_overview", {}).get("resampling", "")
    if stated in Resampling.__members__:
        return Resampling[stated]
    return Resampling.average if may_average else Resampling.nearest


def _windows(raster: Raster, block: tuple[int, int]) -> list[Window]:
    """Each holds whole blocks of the file, so that none is compressed twice."""
    height, width = raster.grid.height, raster.grid.width
    rows, columns = block
    blocks = max(1, WINDOW_CELLS // (len(raster.bands) * rows * columns))
    across = min(blocks, -(-width // columns))
    rows *= blocks // across
    columns *= across
    return [
        (slice(top, min(top + rows, height)), slice(left, min(left + columns, width)))
        for top in range(0, height, rows)
        for left in range(0, width, columns)
    ]


def _copy_cloud_optimised(plain: Path, path: Path, raster: Raster) -> None:
    storage = raster.storage
    settings: dict[str, object] = {
        "compress": _compression(raster),
        "predictor": _PREDICTORS_OF_COG.get(storage.predictor or "", "no"),
        "overviews": "force_use_existing" if storage.overviews else "none",
        "copy_src_mdd": "yes",
        "bigtiff": "if_safer",
    }
    if storage.block is not None:
        settings["blocksize"] = storage.block[0]
    with opened(plain) as file:
        rasterio.shutil.copy(file, path, driver="COG", **settings)


def _require_complete(path: Path, raster: Raster, windows: list[Window], checksums: list[int]) -> None:
    with opened(path) as file:
        # GDAL drops empty tags and renames some others, so only the last one stands for the metadata.
        if not all(key in file.tags() for key in list(raster.tags[""])[-1:]):
            raise incomplete()
        for window, expected in zip(windows, checksums, strict=True):
            if checksum(file.read(window=RasterWindow.from_slices(*window))) != expected:
                raise incomplete()
    _require_overviews(path, raster)


def _require_overviews(path: Path, raster: Raster) -> None:
    for level in range(len(raster.storage.overviews)):
        with opened(path, overview_level=level) as file:
            for (row, column), window in file.block_windows():
                file.read(window=window)
                # A block that was never written reads as empty, but has no size.
                file.block_size(file.count, row, column)
