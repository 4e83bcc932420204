"""`hpfilter fill` on large files, beside what people write instead: `python -m benchmarks.fill_scale`.

It needs 15 GB in the temporary folder. Cubes are timed as whole processes, start-up included.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.timing import header, machine, row, seconds
from hpfilter_train.cli.main import main as hpfilter

DATES, WIDTH, ROWS = 200, 2048, 2450
COMMAND = [sys.executable, "-c", "from hpfilter_train.cli.main import main; raise SystemExit(main())", "fill"]
# The same fill, with the same chunks and threads, by SciPy.
PEER = """
import sys, numpy as np, xarray as xr
from scipy.linalg import solveh_banded
cube = xr.open_zarr(sys.argv[1])
D = np.diff(np.eye(cube.sizes["time"]), 2, axis=0)
band = np.array([np.pad(np.diag(10 * D.T @ D, k), (k, 0)) for k in (2, 1, 0)])
def fill(y):
    seen, A = ~np.isnan(y), band.copy()
    A[2] += seen
    return np.where(seen, y, solveh_banded(A, np.where(seen, y, 0), check_finite=False))
dims = {"input_core_dims": [["time"]], "output_core_dims": [["time"]]}
filled = xr.apply_ufunc(fill, cube, **dims, vectorize=True, dask="parallelized", output_dtypes=[np.float32])
filled.transpose("time", "y", "x").to_zarr(sys.argv[2], zarr_format=2)
"""


def _in_squares(block: np.ndarray, size: int) -> np.ndarray:
    return block[:, ::size, ::size].repeat(size, 1).repeat(size, 2)[:, : block.shape[1], : block.shape[2]]


def write_cube(path: Path, rows: int, chunks: tuple[int, int, int], cloud_size: int = 1) -> None:
    """Four cells in ten are missing: each on its own, or in square clouds, with some dates overcast and some clear."""
    rng, shape = da.random.default_rng(0), (DATES, rows, WIDTH)
    season = np.sin(np.arange(DATES, dtype=np.float32) / 12)[:, None, None]
    values = season + 0.2 * rng.random(shape, np.float32, chunks=chunks)
    luck = rng.random(shape, np.float32, chunks=chunks)
    cover: float | np.ndarray = 0.4
    if cloud_size > 1:
        luck = luck.map_blocks(_in_squares, cloud_size)
        cover = np.random.default_rng(0).uniform(-0.4, 1.15, (DATES, 1, 1))
    values = da.where(luck < cover, np.float32("nan"), values)
    dates = pd.date_range("2020-01-01", periods=DATES, freq="5D")
    xr.Dataset({"ndvi": (("time", "y", "x"), values)}, {"time": dates}).to_zarr(path, zarr_format=2)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory: float  # the peak, in GB


def measure(command: list[str | Path]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command[-3:]} failed")
    memory = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, memory)


def cubes(folder: Path) -> None:
    header("Zarr cube, `--alpha 10`", "Seconds", "Peak memory, GB", "`apply_ufunc`, seconds", "Speed-up")
    source, ours, theirs = (folder / f"{name}.zarr" for name in ("in", "ours", "theirs"))
    for rows, by_date in ((ROWS // 10, False), (ROWS, False), (ROWS, True)):
        write_cube(source, rows, (1, rows, WIDTH) if by_date else (DATES, 128, 128))
        elapsed, _, memory = measure([*COMMAND, source, ours, "--alpha", "10"])
        compared: list[object] = ["–", "–"]
        if not by_date:
            peer = measure([sys.executable, "-c", PEER, source, theirs]).seconds
            corners = (xr.open_zarr(path)["ndvi"][:, :50, :50].values for path in (ours, theirs))
            np.testing.assert_allclose(*corners, atol=1e-4)
            compared = [peer, peer / elapsed]
        row(f"{DATES * rows * WIDTH * 4 / 1e9:.1f} GB{', a chunk per date' * by_date}", elapsed, memory, *compared)
        for path in (source, ours, theirs):
            shutil.rmtree(path, ignore_errors=True)


def blend(folder: Path) -> None:
    """The default fill beside `--order 2`, on cubes with clouds."""
    header("Zarr cube with clouds", "Default, CPU seconds", "Peak memory, GB", "`--order 2`, CPU seconds", "Ratio")
    source, output = folder / "in.zarr", folder / "out.zarr"
    for height in (ROWS // 10, ROWS):
        write_cube(source, height, (DATES, 128, 128), cloud_size=32)
        _, spent, memory = measure([*COMMAND, source, output])
        shutil.rmtree(output)
        plain = measure([*COMMAND, source, output, "--order", "2"]).cpu_seconds
        row(f"{DATES * height * WIDTH * 4 / 1e9:.1f} GB", f"{spent:.0f}", memory, f"{plain:.0f}", spent / plain)
        for path in (source, output):
            shutil.rmtree(path)


def growth(folder: Path) -> None:
    """The default fill on a table of hourly stations, and on ten times as much along each axis."""
    header("Series × steps × channels", "CPU seconds", "Peak memory, GB")
    source, output = folder / "in.parquet", folder / "out.parquet"
    for count, steps, channels in ((1, 40, 1), (4, 8760, 5), (40, 8760, 5), (4, 87600, 5), (4, 8760, 50)):
        rng = np.random.default_rng(0)
        weather = rng.normal(size=(steps, 3)).cumsum(0) / 20 + np.sin(2 * np.pi * np.arange(steps) / 24)[:, None]
        values = weather @ rng.normal(size=(count, 3, channels)) + rng.normal(0, 0.2, (count, steps, channels))
        values[rng.random(values.shape) < 0.15] = np.nan
        table = pd.DataFrame(values.reshape(-1, channels)).add_prefix("v")
        times = np.tile(pd.date_range("2010-01-01", periods=steps, freq="h"), count)
        table.assign(id=np.arange(count).repeat(steps), time=times).to_parquet(source)
        row(f"{count} × {steps:,} × {channels}", *measure([*COMMAND, source, output, "--overwrite"])[1:])


def tables(folder: Path) -> None:
    rng, rows, results = np.random.default_rng(0), 1_000_000, []
    source, output = str(folder / "in.csv"), str(folder / "out.csv")
    for series in (1, 5000):
        values = (np.sin(np.arange(rows) / 30)[:, None] + rng.normal(0, 0.1, (rows, 3))).round(3)
        table = pd.DataFrame(np.where(rng.random((rows, 3)) < 0.2, np.nan, values), columns=list("abc"))
        table.insert(0, "time", np.tile(pd.date_range("2020-01-01", periods=rows // series, freq="min"), series))
        table.assign(id=np.arange(series).repeat(rows // series)).to_csv(source, index=False)
        ours = seconds(lambda: hpfilter(["fill", source, output, "--order", "2", "--overwrite"]), least=2)
        reference = seconds(lambda: pd.read_csv(source).to_csv(output, index=False), least=2)
        results.append((f"{series} series", ours, reference, ours / reference))
    header("CSV of a million rows, 3 channels", "`--order 2`, seconds", "pandas reads and writes, seconds", "Ratio")
    for result in results:
        row(*result)


if __name__ == "__main__":
    parts = {"blend": blend, "growth": growth, "cubes": cubes, "tables": tables}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    print(machine())
    for part in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
