"""Fills a cube block by block with Dask."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from operator import getitem
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import torch
from dask.callbacks import Callback
from tqdm import tqdm

from hpfilter_train.errors import InputError
from hpfilter_train.filling import grid as grids
from hpfilter_train.filling.filler import Filler
from hpfilter_train.filling.outcome import Summary, merge, require_free_names
from hpfilter_train.io.cubes.cube import BlockReader, Cube
from hpfilter_train.io.cubes.packing import Packing
from hpfilter_train.io.cubes.stack import Result

TIMEOUT = 20


@dataclass(frozen=True)
class _BlockFiller:
    reader: BlockReader
    filler: Filler
    packings: dict[Any, Packing]
    grid: np.ndarray | None
    longest: float
    # Each block leaves its counts here. As a second Dask output they would have every block fitted twice.
    tally: Path | None

    def __call__(self, *stored: np.ndarray, block_id: tuple[int, ...]) -> dict[Any, np.ndarray]:
        """From blocks `[T, ...]`, those of each output variable."""
        # Dask already runs a block on each core.
        torch.set_num_threads(1)
        options, line, space = self.filler.options, self.reader.timeline, stored[0].shape[1:]
        flat = [cells.reshape(len(cells), -1) for cells in stored]
        series, values = self.reader.read(flat)
        layers = self.filler(series, int(np.ravel_multi_index(block_id[1:], (1 << 15,) * len(space))) if space else 0)
        empty = np.isnan(layers[""][:, 0]).any(1).sum()
        if self.grid is None:
            layers = grids.without_long_gaps(layers, series, line.clock, self.longest)
            layers = {name: _by_date(cells, line.slot) for name, cells in layers.items()}
        else:
            layers, values = grids.regrid(layers, series, line.clock, self.grid, self.longest)
            layers, values = {name: cells.swapaxes(0, 1) for name, cells in layers.items()}, values.swapaxes(0, 1)
        layers = merge(layers, values, options)
        unfilled = np.isnan(layers[""])
        result = {}
        for at, name in enumerate(self.reader.channels):
            packing = self.packings[name]
            cells = packing.pack(layers[""][..., at])
            if self.grid is None and (packing.lossy or packing.empty is None):
                # Observed cells keep their stored bits, and so do those that have no way to be empty.
                kept = ~np.isnan(values[..., at]) & (not options.smooth) | unfilled[..., at] & (packing.empty is None)
                cells = np.where(kept, flat[at], cells)
            result[name] = cells
            result |= {f"{name}{layer}": layers[layer][..., at].astype(_dtype(layer)) for layer in options.layers}
        if self.tally is not None:
            counts = [np.count_nonzero(layers["_filled"]), np.count_nonzero(unfilled), empty]
            np.save(self.tally / "-".join(map(str, block_id)), counts)
        return {name: cells.reshape(-1, *space) for name, cells in result.items()}


def _by_date(cells: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """From `[N, slots, C]` to the file's `[T, N, C]`."""
    # torch transposes a matrix in tiles that stay in the cache.
    turned = torch.from_numpy(cells).flatten(1).T.contiguous().numpy().reshape(*cells.shape[1:], -1).swapaxes(1, 2)
    return turned if np.array_equal(slots, np.arange(len(turned))) else turned[slots]


def _dtype(layer: str) -> type:
    return bool if layer == "_filled" else np.float32


class CubeJob:
    def __init__(self, cube: Cube, filler: Filler) -> None:
        self.cube, self.filler, options, clock = cube, filler, filler.options, cube.timeline.clock
        require_free_names(cube.channels, cube.stack.pieces[0].variables, options)
        self.longest = grids.longest_gap(options.max_gap, clock)
        self.grid = None if options.every is None else grids.make_grid(options.every, clock, grids.MOST_DATES)
        if (
            self.grid is not None
            and "calendar" in (time := cube.stack.pieces[0][cube.stack.time]).encoding
            and time.dtype == object
        ):
            raise InputError(
                f"--every cannot count in the {time.encoding['calendar']} calendar. Convert it with xarray first."
            )
        self.steps = len(cube.stamps if self.grid is None else self.grid)
        self.plan = cube.plan(self.steps * len(cube.channels) * (1 + len(options.layers)))

    def build(self, dataset: Any, tally: Path | None = None) -> Result:
        """The lazy result, from the cube in the plan's blocks. `tally` is an empty folder, for `summary`."""
        cube, options, time = self.cube, self.filler.options, self.cube.stack.time
        packings = dict(cube.reader.packings)
        sources = {name: dataset[name].variable.copy(deep=False) for name in cube.channels}
        for name, variable in sources.items():
            if self.grid is not None and (packing := packings[name]).empty is None:
                # A new date may stay empty, and has no stored value to keep.
                mark = packing.dtype.type(packing.low if packing.dtype.kind == "i" else np.iinfo(packing.dtype).max)
                packings[name] = replace(packing, nodata=(mark,))
                variable.attrs = variable.attrs | {"_FillValue": mark.view(packing.stored)}
        inputs = cube.inputs(dataset)
        work = _BlockFiller(cube.reader, self.filler, packings, self.grid, self.longest, tally)
        filled = da.map_blocks(
            work, *inputs, meta=np.empty((0,) * inputs[0].ndim, object), name=f"fill-{os.urandom(8).hex()}"
        )
        result = dataset.drop_vars(cube.stack.borrowed)
        if self.grid is not None:
            others = [name for name, one in result.variables.items() if time in one.dims]
            attrs = {key: value for key, value in result[time].attrs.items() if key != "bounds"}
            result = result.drop_vars(others).assign_coords({time: (time, self.grid, attrs)})
        for name, source in sources.items():
            for layer in ["", *options.layers]:
                dtype, key = _dtype(layer) if layer else source.dtype, f"{name}{layer}" if layer else name
                chunks = ((self.steps,), *filled.chunks[1:])
                cells = filled.map_blocks(getitem, key, chunks=chunks, meta=np.empty((0,) * filled.ndim, dtype))
                shared = ("grid_mapping", *(() if layer == "_filled" else ("units",)))
                attrs = {key: value for key, value in source.attrs.items() if not layer or key in shared}
                variable = type(source)((time, *cube.space), cells, attrs, {} if layer else source.encoding)
                result[key] = variable.transpose(*source.dims)
        return Result(result, cube.stack, cube.channels, options.layers, self.grid is not None)

    def summary(self, tally: Path) -> Summary:
        return Summary(len(self.cube), *map(int, np.sum([np.load(path) for path in tally.iterdir()], 0)))


class _Progress(Callback):
    def _start_state(self, graph: Any, state: Any) -> None:
        total = sum(len(state[key]) for key in ("ready", "waiting", "running"))
        self.bar = tqdm(total=total, desc="Filling", unit="task", delay=2, leave=False)

    def _posttask(self, *_: Any) -> None:
        self.bar.update()

    def _finish(self, *_: Any) -> None:
        self.bar.close()


@contextmanager
def running(scheduler: str | None) -> Iterator[Any]:
    """Yields a function that computes a lazy object, on local threads or on a cluster."""
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, threads)
        if scheduler is None:
            stack.enter_context(_Progress())
            yield lambda lazy: dask.compute(lazy, scheduler="threads", num_workers=threads)[0]
            return
        from distributed import Client, progress

        try:
            client = stack.enter_context(Client(scheduler, timeout=TIMEOUT))
            client.wait_for_workers(1, timeout=TIMEOUT)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask cluster with workers answers at {scheduler}: {error}. Check the address, or leave out "
                "--scheduler."
            ) from error

        def compute(lazy: Any) -> Any:
            future = client.compute(lazy)
            progress(future)
            return future.result()

        yield compute
