"""The file formats, by the endings of their names. Each has a module, which imports heavy libraries only on use."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.output import CubeOutput
from hpfilter_train.io.cubes.rasters.paths import JPEG_2000, READ_SUFFIXES
from hpfilter_train.io.cubes.stored import Compute, StoredCube
from hpfilter_train.io.formats import delimited, excel, geotiff, netcdf, npz, parquet, zarr_store
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.tables.sheet import Sheet


@dataclass(frozen=True)
class TableFormat:
    suffixes: tuple[str, ...]
    read: Callable[[Path, ReadOptions, list[str]], Sheet]
    write: Callable[[Sheet, Path], None]
    is_text: bool = False  # whether it stores numbers as text
    only_from_itself: bool = False  # whether it can hold only what was read from it


@dataclass(frozen=True)
class CubeFormat:
    suffixes: tuple[str, ...]
    read: Callable[[list[Path], ReadOptions, list[str]], StoredCube]
    write: Callable[[CubeOutput, Path, Compute], None]
    needs: tuple[str, ...]  # libraries of the geo extra


FORMATS: tuple[TableFormat | CubeFormat, ...] = (
    TableFormat(delimited.SUFFIXES, delimited.read, delimited.write, is_text=True),
    TableFormat(excel.SUFFIXES, excel.read, excel.write),
    TableFormat(parquet.SUFFIXES, parquet.read, parquet.write),
    TableFormat(npz.SUFFIXES, npz.read, npz.write, only_from_itself=True),
    CubeFormat(READ_SUFFIXES, geotiff.read, geotiff.write, needs=("xarray", "dask", "rioxarray", "zarr")),
    CubeFormat(netcdf.SUFFIXES, netcdf.read, netcdf.write, needs=("xarray", "dask", "netCDF4", "zarr")),
    CubeFormat(zarr_store.SUFFIXES, zarr_store.read, zarr_store.write, needs=("xarray", "dask", "zarr")),
)
SUFFIXES = tuple(suffix for known in FORMATS for suffix in known.suffixes)


def format_of(path: Path) -> TableFormat | CubeFormat:
    name = "folder.parquet" if parquet.is_dataset(path) else path.name.lower()
    found = next((known for known in FORMATS if name.endswith(known.suffixes)), None)
    if found is None:
        raise InputError(f"The format of {path} is unknown. Use a name that ends in one of: {', '.join(SUFFIXES)}.")
    if isinstance(found, CubeFormat):
        for library in found.needs:
            if importlib.util.find_spec(library) is None:
                raise InputError(
                    f"{path} needs {library}, from the geo extra. In the checkout, run `pip install '.[geo]'`."
                )
    return found


def table_format(path: Path) -> TableFormat:
    found = format_of(path)
    if not isinstance(found, TableFormat):
        raise InputError(f"A table cannot be written as {path.name}. Give the output the input's ending.")
    return found


def cube_format(path: Path) -> CubeFormat:
    """A path without an ending is a folder of GeoTIFFs."""
    found = format_of(path if path.suffix else Path("folder.tif"))
    if not isinstance(found, CubeFormat) or path.suffix.lower() == JPEG_2000:
        raise InputError(
            f"A cube cannot be written as {path.name}. Use .nc, .zarr or .tif, or no ending for a folder of GeoTIFFs."
        )
    return found
