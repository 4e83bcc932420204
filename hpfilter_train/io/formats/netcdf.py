"""NetCDF cubes."""

from pathlib import Path

from hpfilter_train.io.cubes.stack import Compute, Result, Stack, find_time
from hpfilter_train.io.options import ReadOptions

SUFFIXES = (".nc", ".nc4", ".cdf")


def read(paths: list[Path], options: ReadOptions, notes: list[str]) -> Stack:
    import netCDF4
    import xarray as xr

    with netCDF4.Dataset(paths[0]) as root:
        if root.groups:
            notes.append(f"the groups {', '.join(root.groups)} are neither read nor written")
    settings = {"engine": "netcdf4", "mask_and_scale": False, "decode_timedelta": False, "cache": False}
    return find_time([xr.open_dataset(path, **settings) for path in paths], options, notes)  # type: ignore[arg-type]


def write(result: Result, path: Path, compute: Compute) -> None:
    dataset = result.portable(("zlib", "complevel", "shuffle", "compression"))
    for variable in dataset.data_vars.values():
        # Writing a block then touches no other block's chunks.
        if variable.chunks and variable.ndim and variable.dtype.kind in "iuf":
            variable.encoding["chunksizes"] = tuple(sizes[0] for sizes in variable.chunks)
    compute(dataset.to_netcdf(path, engine="netcdf4", compute=False))
