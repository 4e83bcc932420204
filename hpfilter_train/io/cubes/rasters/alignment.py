"""Scenes that cover different extents of one grid, placed on the grid that covers them all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rasterio import Affine

from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.lazy_cells import Window
from hpfilter_train.io.cubes.rasters.raster import Grid, Raster

# Corners that are closer than this share of a pixel differ only by rounding.
TOLERANCE = 0.01
# Scenes that cover less of their common grid show different places.
LEAST_COVER = 1 / 16


def aligned(rasters: Sequence[Raster]) -> tuple[Grid, list[Window]]:
    """The common grid, and each raster's place on it."""
    corners = [_corner(raster, rasters[0]) for raster in rasters]
    top = min(row for row, _ in corners)
    left = min(column for _, column in corners)
    windows: list[Window] = []
    for raster, (row, column) in zip(rasters, corners, strict=True):
        rows = slice(row - top, row - top + raster.grid.height)
        columns = slice(column - left, column - left + raster.grid.width)
        windows.append((rows, columns))
    height = max(rows.stop for rows, _ in windows)
    width = max(columns.stop for _, columns in windows)
    extents = {(corner, one.grid.height, one.grid.width) for corner, one in zip(corners, rasters, strict=True)}
    if sum(rows * columns for _, rows, columns in extents) < LEAST_COVER * height * width:
        raise InputError(
            f"The files lie far apart, on a grid of {height:,} by {width:,} pixels that is nearly empty. Fill each "
            "place apart, with a pattern in quotes such as 'scenes/*T33UVP*'."
        )
    first = rasters[0].grid
    matrix = _matrix(first)
    matrix[:, 2] = matrix @ (left, top, 1)
    return replace(first, height=height, width=width, transform=Affine(*matrix[:2].ravel().tolist())), windows


def _matrix(grid: Grid) -> np.ndarray:
    """From a column, a row and 1 to x, y and 1."""
    return np.array(tuple(grid.transform), float).reshape(3, 3)


def _corner(raster: Raster, first: Raster) -> tuple[int, int]:
    """The row and column at which a raster starts on the grid of the `first`."""
    grid = raster.grid
    if grid.crs != first.grid.crs:
        raise _different(raster, first, f"their coordinate systems are {grid.crs} and {first.grid.crs}")
    if _points(grid) != _points(first.grid):
        raise _different(raster, first, "their ground control points differ")
    if grid.transform.is_identity and (grid.height, grid.width) != (first.grid.height, first.grid.width):
        raise _different(raster, first, "their sizes differ, and they have no coordinates")
    in_pixels = np.linalg.solve(_matrix(first.grid), _matrix(grid))
    drift = in_pixels[:2, :2] - np.eye(2)
    if np.abs(drift).max() * max(grid.height, grid.width) > TOLERANCE:
        sizes = [f"{one.transform.a:g} by {abs(one.transform.e):g}" for one in (grid, first.grid)]
        raise _different(raster, first, f"their pixels measure {sizes[0]} and {sizes[1]}")
    column, row = in_pixels[:2, 2].tolist()
    if max(abs(row - round(row)), abs(column - round(column))) > TOLERANCE:
        raise _different(raster, first, "they are shifted by part of a pixel")
    return round(row), round(column)


def _points(grid: Grid) -> list[tuple[float, ...]]:
    return [(point.row, point.col, point.x, point.y) for point in grid.control_points]


def _different(raster: Raster, first: Raster, reason: str) -> InputError:
    return InputError(
        f"{raster.name} and {first.name} are on different grids: {reason}. Resample all files to one grid, as "
        "`gdalwarp -t_srs CRS -tr SIZE SIZE -tap` does, or choose those of one grid with a pattern in quotes such as "
        "'scenes/**/T*_20m.jp2'."
    )
