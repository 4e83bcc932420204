"""Zarr cubes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hpfilter_train.io.cubes.stack import Compute, Result, Stack, find_time, to_zarr
from hpfilter_train.io.options import ReadOptions

SUFFIXES = (".zarr",)


def read(paths: list[Path], options: ReadOptions, notes: list[str]) -> Stack:
    import xarray as xr

    settings: dict[str, Any] = {
        "chunks": None,
        "mask_and_scale": False,
        "decode_timedelta": False,
        "consolidated": False,
    }
    stack = find_time([xr.open_zarr(path, **settings) for path in paths], options, notes)
    return replace(stack, extra={"zarr": 3 if (paths[0] / "zarr.json").exists() else 2})


def write(result: Result, path: Path, compute: Compute) -> None:
    version = result.stack.extra.get("zarr")
    dataset = result.portable(("compressor", "compressors", "filters") if version else ())
    compute(to_zarr(dataset, path, version or 2))
