"""GeoTIFF: one file with a band for each date, or a folder with a file for each date."""

import tempfile
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.stack import Compute, Result, Stack, to_zarr
from hpfilter_train.io.options import ReadOptions, listed, shorten
from hpfilter_train.io.tables import dates

SUFFIXES = (".tif", ".tiff")
STACKED = "value"


def _open(path: Path) -> tuple[Any, dict[str, Any]]:
    import rasterio
    import rioxarray

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path) as file:
            if rasterio.enums.MaskFlags.per_dataset in file.mask_flag_enums[0]:
                raise InputError(
                    f"{path} marks its gaps with a mask band. Give them a nodata value, as gdalwarp -dstnodata does."
                )
            keys = ("profile", "descriptions", "scales", "offsets", "units")
            about = {key: getattr(file, key) for key in keys} | {
                "tags": [file.tags(band) for band in range(file.count + 1)]
            }
        raster: Any = rioxarray.open_rasterio(path, mask_and_scale=False, cache=False)
    return raster.drop_vars("band"), about | {"name": path.name}


def _variable(raster: Any, about: dict[str, Any], band: int) -> Any:
    raster.attrs = {"grid_mapping": "spatial_ref"}
    raster.encoding = {
        "preferred_chunks": {"y": about["profile"].get("blockysize", 1), "x": about["profile"]["blockxsize"]}
    }
    if about["profile"]["nodata"] is not None:
        raster.attrs["_FillValue"] = raster.dtype.type(about["profile"]["nodata"])
    if (about["scales"][band], about["offsets"][band]) != (1, 0):
        raster.attrs |= {"scale_factor": about["scales"][band], "add_offset": about["offsets"][band]}
    return raster


def read(paths: list[Path], options: ReadOptions, notes: list[str]) -> Stack:
    import xarray as xr

    rasters, files = zip(*map(_open, paths), strict=True)
    first = files[0]
    for about in files:
        for key in ("count", "dtype", "width", "height", "crs", "transform", "nodata", "scales", "offsets"):
            if len({str(one["profile"].get(key, one.get(key))) for one in (about, first)}) > 1:
                raise InputError(
                    f"{about['name']} and {first['name']} differ in their {key}. Bring all files to one grid and type."
                )
    if len(paths) == 1:
        if len({*zip(first["scales"], first["offsets"], strict=True)}) > 1:
            raise InputError(
                f"The bands of {paths[0]} have different scales, so they are no dates of one quantity. Rescale them."
            )
        stamps = _dates(first["descriptions"], "band", options, notes)
        variables = {STACKED: _variable(rasters[0], first, 0)}
        if str(options.quality).lower().endswith(SUFFIXES):
            variables[options.quality] = _variable(*_open(Path(options.quality)), 0)
        pieces = [xr.Dataset(variables).rename(band="time").assign_coords(time=stamps)]
        return Stack(pieces, "time", {"tif": files, "bands": [STACKED]}, borrowed=list(variables)[1:])
    stamps, names = _dates([path.stem for path in paths], "file", options, notes), list(first["descriptions"])
    if not all(names) or len(set(names)) < len(names):
        names = [f"band{number}" for number in range(1, len(names) + 1)]
    pieces = [
        xr.Dataset({name: _variable(raster.isel(band=[at]), first, at) for at, name in enumerate(names)})
        .rename(band="time")
        .assign_coords(time=[stamp])
        for raster, stamp in zip(rasters, stamps, strict=True)
    ]
    return Stack(pieces, "time", {"tif": files, "bands": names})


def _dates(labels: Any, what: str, options: ReadOptions, notes: list[str]) -> np.ndarray:
    texts: list[Any]
    if options.dates is None:
        texts = [label if dates.looks_like_date(label or "") else dates.date_inside(label or "") for label in labels]
        if not all(texts):
            raise InputError(
                f"The {what} names do not all hold a date. List the dates, one for each {what}, with --dates FILE."
            )
        notes.append(f"dates come from the {what} names")
    elif (isinstance(options.dates, str | Path) and not str(options.dates)[0].isdigit()) or Path(
        str(options.dates)[:200]
    ).is_file():
        if not Path(options.dates).is_file():
            raise InputError(f"{options.dates} does not exist. Give a file with a date on each line to --dates FILE.")
        lines = Path(options.dates).read_text("utf-8-sig", "replace").splitlines()
        texts = [line.strip().strip('"') for line in lines if line.strip()]
        # The first line may be a header.
        texts = texts[len(texts) == len(labels) + 1 and not any(map(str.isdigit, texts[0])) :]
    else:
        texts = listed(options.dates)
    if len(texts) != len(labels):
        raise InputError(
            f"There are {len(texts)} dates for {len(labels)} {what}s. Give one for each with --dates FILE."
        )
    stamps = dates.from_text(
        pa.array(texts), "dates", options.date_format, lambda index: f"for {what} {index + 1}", notes
    )
    return stamps.utc.astype("datetime64[ns]")


def sidecars(path: Path, layers: list[str]) -> list[Path]:
    """A stack's added layers have other types than its values, so each goes into a file of its own."""
    return (
        [path.with_name(f"{path.stem}{layer}{path.suffix}") for layer in layers]
        if path.suffix.lower() in SUFFIXES
        else []
    )


def write(result: Result, path: Path, compute: Compute) -> None:
    """To a .tif file, a band for each date. To a folder, a file for each date, with added layers in subfolders."""
    import rioxarray  # noqa: F401
    import xarray as xr

    dataset, time, files = result.dataset, result.stack.time, result.stack.extra.get("tif", ())
    bands = [name for name in result.stack.extra.get("bands", result.channels) if name in dataset]
    stacked, dims = path.suffix.lower() in SUFFIXES, [dim for dim in dataset[bands[0]].dims if dim != time]
    if len(dims) != 2 or (stacked and len(bands) > 1) or len({dataset[name].dtype for name in bands}) > 1:
        raise InputError(
            f"{shorten(bands)} do not fit this GeoTIFF output, which takes images of one type, and one variable if it "
            "is a single file. Write to a folder, or to .nc or .zarr."
        )
    dims.sort(key=lambda dim: str(dim).lower() in ("x", "lon", "longitude"))
    labels = [str(stamp).rstrip("0").rstrip(".") if "." in str(stamp) else str(stamp) for stamp in dataset[time].values]
    labels = [label.removesuffix("T00:00:00") for label in labels]
    place = dataset.set_coords([name for name in dataset if "crs_wkt" in dataset[name].attrs])
    place = place[bands[0]].rio.set_spatial_dims(*dims[::-1]).rio
    grid = {"driver": "GTiff", "compress": "deflate", "crs": place.crs, "transform": place.transform()}
    grid = dict(files[0]["profile"]) if files else grid
    groups = {"": bands} | {layer: [f"{name}{layer}" for name in result.channels] for layer in result.layers}
    # GDAL cannot write from several processes, so the workers write Zarr, which is then copied.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        compute(to_zarr(result.portable(())[[name for names in groups.values() for name in names]], Path(folder), 2))
        done = xr.open_zarr(folder, chunks=None, mask_and_scale=False, consolidated=False).transpose(time, *dims)
        for (layer, names), side in zip(
            groups.items(), [path, *sidecars(path, result.layers)] + [path] * len(groups), strict=False
        ):
            original = not layer and not result.regridded and bool(files) and (len(files) == 1) == stacked
            if stacked:
                about = files[0] if original else {"descriptions": labels}
                _write_file(side, [done[names[0]]], [dataset[names[0]].attrs] * len(labels), grid, about)
                continue
            (path / layer.lstrip("_")).mkdir(exist_ok=True)
            for at, label in enumerate(labels):
                name = files[at]["name"] if len(files) > 1 and not result.regridded else f"{label.replace(':', '')}.tif"
                images = [done[one].isel({time: [at]}) for one in names]
                about = files[at] if original else {"descriptions": names}
                if (target := path / layer.lstrip("_") / name).exists():
                    raise InputError(f"Two dates would both be written to {name}. Write to .nc or .zarr.")
                _write_file(target, images, [dataset[one].attrs for one in names], grid, about)


def _write_file(
    path: Path, images: list[Any], attrs: list[dict[str, Any]], grid: dict[str, Any], about: dict[str, Any]
) -> None:
    import rasterio

    first = images[0]
    unsigned = str(attrs[0].get("_Unsigned")).lower() == "true" or first.dtype == bool
    dtype = np.dtype(f"u{first.dtype.itemsize}") if unsigned else first.dtype
    nodata = None if "_FillValue" not in attrs[0] else np.array(attrs[0]["_FillValue"]).astype(dtype).item()
    _, height, width = first.shape
    profile = grid | {"count": len(attrs), "dtype": dtype, "nodata": nodata, "height": height, "width": width}
    # A lossy compression would change the observed values.
    if profile.get("compress") in ("jpeg", "webp", "lerc"):
        profile |= {"compress": "deflate", "photometric": "minisblack"}
    blocks = first.encoding["preferred_chunks"]
    rows, columns = (blocks[dim] for dim in first.dims[1:])
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=256):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path, "w", **profile, bigtiff="if_safer") as file:
            for top, left in product(range(0, height, rows), range(0, width, columns)):
                cells = np.concatenate([image[:, top : top + rows, left : left + columns].values for image in images])
                file.write(cells.astype(dtype), window=rasterio.windows.Window(left, top, *cells.shape[:0:-1]))
            file.descriptions, file.units = about["descriptions"], about.get("units", file.units)
            file.scales = [one.get("scale_factor", 1) for one in attrs]
            file.offsets = [one.get("add_offset", 0) for one in attrs]
            for band, tags in enumerate(about.get("tags", ())):
                # Stored statistics describe the values before they were filled.
                file.update_tags(
                    band, **{key: value for key, value in tags.items() if not key.startswith("STATISTICS_")}
                )
