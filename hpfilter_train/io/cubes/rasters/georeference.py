"""Where a cube lies: as a raster's grid, and as CF coordinates."""

from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import pyproj
import rioxarray  # noqa: F401
import xarray as xr
from rasterio import Affine
from rasterio.crs import CRS

from hpfilter_train.io.cubes.rasters.alignment import TOLERANCE
from hpfilter_train.io.cubes.rasters.raster import Grid
from hpfilter_train.io.options import folded
from hpfilter_train.io.problems import warn_not_kept

GRID_MAPPING = "spatial_ref"
# The attributes in which programs name a coordinate system, the most exact first.
CRS_ATTRIBUTES = (
    *("crs_wkt", "spatial_ref", "esri_pe_string", "crs", "epsg_code", "epsg", "proj:code", "proj:epsg"),
    *("proj4", "proj4text", "proj4string", "proj4_params"),
)
_EASTWARD = {"x", "lon", "longitude", "easting", "rlon", "projection_x_coordinate", "degrees_east"}


def coordinates_of(grid: Grid) -> xr.Dataset:
    """The pixels' centres, and a variable that holds the coordinate system."""
    dataset = xr.Dataset(coords={GRID_MAPPING: 0})
    transform = grid.transform
    if transform.b == transform.d == 0:
        dataset["y"] = transform.f + transform.e * (np.arange(grid.height) + 0.5)
        dataset["x"] = transform.c + transform.a * (np.arange(grid.width) + 0.5)
    if grid.control_points:
        return dataset.rio.write_gcps(grid.control_points, grid.crs)
    if grid.crs:
        dataset = dataset.rio.write_crs(grid.crs)
        if "x" in dataset.coords:
            dataset = dataset.rio.write_coordinate_system()
    return dataset.rio.write_transform(transform)


def rows_and_columns(dataset: xr.Dataset, space: list[Hashable]) -> list[Hashable]:
    """An image's two dimensions, with the one that runs east last."""

    def runs_east(dim: Hashable) -> bool:
        hints = [dim, *(dataset[dim].attrs.get(key) for key in ("axis", "standard_name", "units"))]
        return bool(_EASTWARD & set(map(folded, hints)))

    return sorted(space, key=runs_east)


def mapping_variables(dataset: xr.Dataset, name: Hashable) -> list[Hashable]:
    """The variables that may hold a channel's coordinate system, with the one that it names first."""
    named = str(dataset[name].attrs.get("grid_mapping", "")).partition(":")[0]
    found: list[Hashable] = [named] if named in dataset.variables else []
    for other, variable in dataset.variables.items():
        if variable.size == 1 and {other, *variable.attrs} & {*CRS_ATTRIBUTES, "grid_mapping_name"}:
            found.append(other)
    return found


def grid_of(dataset: xr.Dataset, name: Hashable, rows: Hashable, columns: Hashable) -> Grid:
    """Of the variable `name`."""
    mappings = mapping_variables(dataset, name)
    height, width = dataset.sizes[rows], dataset.sizes[columns]
    crs = _crs(dataset, name, mappings)
    if mappings and "gcps" in dataset[mappings[0]].attrs:
        mapping = xr.Dataset(coords={GRID_MAPPING: dataset.variables[mappings[0]]})
        return Grid(height, width, crs, control_points=tuple(mapping.rio.get_gcps()))
    return Grid(height, width, crs, _transform(dataset, rows, columns, _stated_transform(dataset, name, mappings)))


def _crs(dataset: xr.Dataset, name: Hashable, mappings: list[Hashable]) -> CRS | None:
    descriptions = []
    for attrs in [*(dataset[mapping].attrs for mapping in mappings), dataset[name].attrs, dataset.attrs]:
        descriptions += [attrs[key] for key in CRS_ATTRIBUTES if key in attrs]
        if "grid_mapping_name" in attrs:
            descriptions.append(attrs)
    # stackstac has the code as the value of a coordinate.
    descriptions += [dataset[mapping].item() for mapping in mappings if "epsg" in str(mapping)]
    for description in descriptions:
        with suppress(pyproj.exceptions.CRSError, KeyError):
            if isinstance(description, dict) and "grid_mapping_name" in description:
                return CRS.from_wkt(pyproj.CRS.from_cf(description).to_wkt())
            return CRS.from_wkt(pyproj.CRS.from_user_input(description).to_wkt())
    if descriptions:
        warn_not_kept("the coordinate system, whose description is not understood", "Write to .nc or .zarr for that.")
    return None


def _stated_transform(dataset: xr.Dataset, name: Hashable, mappings: list[Hashable]) -> Affine | None:
    with suppress(ValueError, TypeError):
        for mapping in mappings:
            if "GeoTransform" in dataset[mapping].attrs:
                return Affine.from_gdal(*map(float, str(dataset[mapping].attrs["GeoTransform"]).split()))
        if "transform" in dataset[name].attrs:
            return Affine(*map(float, dataset[name].attrs["transform"][:6]))
    return None


def _transform(dataset: xr.Dataset, rows: Hashable, columns: Hashable, stated: Affine | None) -> Affine:
    """The coordinates have the last word, since a stated transform stays the same when a cube is cut."""
    fallback = stated or Affine.identity()
    has_coordinates = all(dim in dataset.coords and dataset[dim].dtype.kind in "iuf" for dim in (rows, columns))
    if not has_coordinates or fallback.b or fallback.d:
        return fallback
    left, across = _edge_and_step(dataset[columns], (stated.c, stated.a) if stated else None)
    top, down = _edge_and_step(dataset[rows], (stated.f, stated.e) if stated else None)
    return Affine(across, 0, left, 0, down, top)


def _edge_and_step(coordinate: xr.DataArray, stated: tuple[float, float] | None) -> tuple[float, float]:
    places = coordinate.values.astype(float)
    counts = np.arange(len(places))
    if stated is not None:
        edge, step = stated
        # stackstac's coordinates are the pixels' corners, and not their centres.
        for shift in (0.5, 0.0):
            if np.abs(edge + step * (counts + shift) - places).max() <= TOLERANCE * abs(step):
                return stated
    step = 1.0 if stated is None else stated[1]
    if len(places) > 1:
        step = (places[-1] - places[0]) / (len(places) - 1)
    if np.abs(places[0] + step * counts - places).max() > TOLERANCE * abs(step):
        warn_not_kept(f"the uneven steps of {coordinate.name!r}", "Write to .nc or .zarr for that.")
    return places[0] - step / 2, step
