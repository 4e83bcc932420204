"""A cube as a Source: maps a job over its blocks with Dask."""

import secrets
import tempfile
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from operator import getitem
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from hpfilter_train.data.estimate import Context
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, current_caller, spelled
from hpfilter_train.io.cubes import blocks, halos
from hpfilter_train.io.cubes.block_job import BlockJob, layer_dtype
from hpfilter_train.io.cubes.cube import Cube
from hpfilter_train.io.cubes.packing import Packing
from hpfilter_train.io.cubes.running import running
from hpfilter_train.io.cubes.stack import Result
from hpfilter_train.io.formats import cube_format
from hpfilter_train.io.layers import FLAG, Layers, Summary
from hpfilter_train.io.source import Job
from hpfilter_train.io.timeline import Timeline

MOST_GRID_DATES = 100_000


@dataclass(frozen=True)
class CubeSource:
    cube: Cube

    @property
    def channels(self) -> Sequence[Hashable]:
        return self.cube.channels

    @property
    def names(self) -> Collection[Hashable]:
        return self.cube.stack.pieces[0].variables

    @property
    def timeline(self) -> Timeline:
        return self.cube.timeline

    @property
    def is_image(self) -> bool:
        return len(self.cube.space) == 2

    def __len__(self) -> int:
        return len(self.cube)

    def longest_grid(self, layers: Layers) -> int:
        return MOST_GRID_DATES

    def sample(self, most: int | None, context: Context = Context.SERIES) -> Series:
        if context == Context.SERIES:
            return self.cube.sample(most)
        if self._by_halo(context):
            return halos.sample_patches(self.cube, context.halo)
        arrays = self.cube.inputs(blocks.chunked(self.cube.stack, self.cube.plan_together().shape))
        for index in np.ndindex(arrays[0].numblocks):
            stored = da.compute(*(array.blocks[index] for array in arrays), scheduler="synchronous")
            series, _ = self.cube.reader.read([cells.reshape(len(cells), -1) for cells in stored])
            if series.observed.any():
                return replace(series, positions=halos.pixel_positions(stored[0].shape[1:]))
        raise self.cube.nothing_observed()

    def map(self, job: Job) -> "FilledCube":
        cube = self.cube
        time = cube.stack.pieces[0][cube.stack.time]
        if job.grid is not None and "calendar" in time.encoding and time.dtype == object:
            raise InputError(
                f"{spelled('every')} cannot count in the {time.encoding['calendar']} calendar. Convert it with xarray "
                "first."
            )
        steps = len(cube.stamps if job.grid is None else job.grid)
        if job.context != Context.SERIES and not self._by_halo(job.context):
            return FilledCube(cube, job, cube.plan_together(), steps, halo=0)
        cells_written = steps * len(cube.channels) * (1 + len(job.layers.suffixes))
        return FilledCube(cube, job, cube.plan(cells_written), steps, job.context.halo)

    def _by_halo(self, context: Context) -> bool:
        return self.is_image and not context.all_series


@dataclass(frozen=True)
class FilledCube:
    cube: Cube
    job: Job
    plan: blocks.Plan
    steps: int  # that are written
    halo: int

    def lazy_dataset(self) -> xr.Dataset:
        return self._result(blocks.chunked(self.cube.stack, self.plan.shape), tally=None).dataset

    def write(self, path: Path, scheduler: str | None = None) -> Summary:
        stack = self.cube.stack
        with running(scheduler) as compute, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            tally = Path(scratch) / "tally"
            tally.mkdir()
            try:
                if self.plan.rereads > blocks.MOST_REREADS:
                    dataset = blocks.staged(stack, self.plan, self.cube.reader.inputs, Path(scratch) / "copy", compute)
                else:
                    dataset = blocks.chunked(stack, self.plan.shape)
                cube_format(path).write(self._result(dataset, tally), path, compute)
            except InputError:
                raise
            except (RuntimeError, ValueError, TypeError) as error:
                # A damaged chunk shows only now, as an error of whichever library reads it.
                raise InputError(
                    f"Cannot fill this cube: {error}. Check that the input is complete and the disk has space."
                ) from error
            filled, unfilled, empty = np.sum([np.load(counts) for counts in tally.iterdir()], axis=0).tolist()
        return Summary(len(self.cube), filled, unfilled, empty)

    def _result(self, dataset: xr.Dataset, tally: Path | None) -> Result:
        """The lazy result, from the cube in the plan's blocks."""
        cube, suffixes = self.cube, self.job.layers.suffixes
        originals = {name: dataset[name].variable.copy(deep=False) for name in cube.channels}
        packings = {name: self._packing(name, variable) for name, variable in originals.items()}
        inputs = cube.inputs(dataset)
        space_chunks = inputs[0].chunks[1:]
        spans = [halos.spans(sizes, self.halo) for sizes in space_chunks]
        work = BlockJob(cube.reader, self.job, packings, spans, tally, current_caller())
        # Each block of this is a dict with the block of every output variable.
        filled = da.map_blocks(
            work,
            *(halos.widened(array, self.halo) for array in inputs),
            meta=np.empty((0,) * inputs[0].ndim, object),
            name=f"fill-{secrets.token_hex(8)}",
        )

        def variable(name: Hashable, dtype: np.dtype | type, attrs: dict[str, object]) -> xr.Variable:
            meta = np.empty((0,) * filled.ndim, dtype)
            cells = filled.map_blocks(getitem, name, chunks=((self.steps,), *space_chunks), meta=meta)
            return xr.Variable((cube.stack.time, *cube.space), cells, attrs)

        result = self._on_grid(dataset.drop_vars(cube.stack.borrowed))
        for name, original in originals.items():
            channel = variable(name, original.dtype, original.attrs)
            channel.encoding = original.encoding
            result[name] = channel.transpose(*original.dims)
            for suffix in suffixes:
                shared = ("grid_mapping",) if suffix == FLAG else ("grid_mapping", "units")
                attrs = {key: value for key, value in original.attrs.items() if key in shared}
                layer = variable(f"{name}{suffix}", layer_dtype(suffix), attrs)
                result[f"{name}{suffix}"] = layer.transpose(*original.dims)
        return Result(result, cube.stack, cube.channels, suffixes, self.job.grid is not None, self.job.provenance)

    def _packing(self, name: Hashable, variable: xr.Variable) -> Packing:
        """The channel's own. On a grid an integer band without a nodata value gets one, in its attributes too."""
        packing = self.cube.reader.packings[name]
        if self.job.grid is None or packing.empty is not None:
            return packing
        # A new date may stay empty, and has no stored value to keep.
        mark = packing.dtype.type(packing.low if packing.dtype.kind == "i" else np.iinfo(packing.dtype).max)
        variable.attrs = variable.attrs | {"_FillValue": mark.view(packing.stored)}
        return replace(packing, nodata=(mark,))

    def _on_grid(self, dataset: xr.Dataset) -> xr.Dataset:
        """The dataset with the grid as its time, and without the variables that had the old one."""
        if self.job.grid is None:
            return dataset
        time = self.cube.stack.time
        along_time = [name for name, variable in dataset.variables.items() if time in variable.dims]
        attrs = {key: value for key, value in dataset[time].attrs.items() if key != "bounds"}
        return dataset.drop_vars(along_time).assign_coords({time: (time, self.job.grid, attrs)})
