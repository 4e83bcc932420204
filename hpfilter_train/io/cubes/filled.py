"""A cube after a job: a lazy dataset, which is computed block by block as it is written."""

import tempfile
from collections.abc import Hashable
from dataclasses import dataclass
from operator import getitem
from pathlib import Path

import dask.array as da
import numpy as np
import torch
import xarray as xr

from hpfilter_train.data.rejections import Reason
from hpfilter_train.errors import InputError, current_caller, spelled
from hpfilter_train.io.cubes import graph, halos, staging
from hpfilter_train.io.cubes.block_job import BlockJob, layer_dtype, returned_dates, total_counts
from hpfilter_train.io.cubes.blocks import Blocking
from hpfilter_train.io.cubes.cube import Cube
from hpfilter_train.io.cubes.output import CubeOutput
from hpfilter_train.io.cubes.packing import NODATA_ATTRIBUTES, PACKING_ATTRIBUTES, Packing
from hpfilter_train.io.cubes.running import compute_here, running
from hpfilter_train.io.formats import cube_format, netcdf
from hpfilter_train.io.layers import REASON, WITHOUT_UNITS, Summary
from hpfilter_train.io.options import shorten
from hpfilter_train.io.problems import warn_not_kept
from hpfilter_train.io.quality import looks_like_quality
from hpfilter_train.io.source import Job
from hpfilter_train.io.tables.dates import as_durations

# The attributes that tell where a channel lies, which its added layers share.
_PLACE_ATTRIBUTES = ("grid_mapping", "crs", "transform")
# Those of the time coordinate that hold only for the stored dates.
_OLD_TIME_ATTRIBUTES = ("bounds", "climatology", "actual_range", *PACKING_ATTRIBUTES)
# Those of a channel, and of its encoding, that do not hold for a sum or a mean.
_OF_SINGLE_VALUES = ("actual_range", "dtype", *PACKING_ATTRIBUTES)
# As CF describes a flag.
_REASON_ATTRIBUTES = {
    "flag_values": np.array(list(Reason), np.uint8),
    "flag_meanings": " ".join(reason.name.lower() for reason in Reason),
}


@dataclass(frozen=True)
class FilledCube:
    cube: Cube
    job: Job
    blocking: Blocking
    halo: int

    def lazy_dataset(self) -> xr.Dataset:
        """In the layout of the input."""
        filled = self._filled(self.cube.dataset, tally=None)
        return self.cube.bands.together(filled, self.cube.stored.dataset, self.job.layers.suffixes)

    def write(self, path: Path, scheduler: str | None = None) -> Summary:
        cube = self.cube
        if self.job.grid is not None and (dropped := self._left_behind()):
            option = spelled(self.job.layers.summary or "every")
            warn_not_kept(f"{shorten(dropped)}, since {option} gives new dates only to the channels")
        with running(scheduler) as compute, tempfile.TemporaryDirectory(dir=path.parent) as folder:
            scratch = Path(folder).absolute()
            tally = scratch / "tally"
            tally.mkdir()
            try:
                dataset = cube.dataset
                if staging.is_worth_copying(cube, self.blocking, self.halo, scratch):
                    dataset = staging.copied_in_blocks(cube, self.blocking, scratch / "input", compute)
                dataset = self._filled(dataset, tally)
                if scheduler is not None and cube_format(path).write is netcdf.write:
                    # HDF5 cannot write from several processes, so the workers write a copy.
                    dataset = staging.computed(dataset, self._outputs, scratch / "filled", compute)
                    compute = compute_here
                output = CubeOutput(
                    dataset=dataset,
                    stored=cube.stored,
                    bands=cube.bands,
                    channels=cube.channels,
                    suffixes=self.job.layers.suffixes,
                    on_grid=self.job.grid is not None or not self.job.window.is_whole,
                    provenance=self.job.provenance,
                    scratch=scratch,
                )
                cube_format(path).write(output, path, compute)
            except (InputError, torch.OutOfMemoryError):
                raise
            except (RuntimeError, ValueError, TypeError) as error:
                # Each library has its own errors for a damaged chunk and for a full disk.
                raise InputError(
                    f"Cannot fill this cube: {error}. Check that the input is complete and the disk has space."
                ) from error
            [filled], unfilled, empty, rejected = total_counts(tally, len(cube.channels))
        places = dict(zip(map(repr, cube.channels), unfilled.tolist(), strict=True))
        counts = rejected if self.job.layers.rejected else None
        return Summary(len(cube), int(filled), cube.channels, empty, places | self._other_gaps(), counts)

    @property
    def _outputs(self) -> list[Hashable]:
        channels = self.cube.channels
        return [*channels, *(f"{name}{suffix}" for name in channels for suffix in self.job.layers.suffixes)]

    def _other_gaps(self) -> dict[str, int]:
        """Those of the measurements that are copied, and not filled."""
        cube = self.cube
        copied = {f"{name!r} (no channel)": cube.dataset[name] for name in self._left_behind() if self.job.grid is None}
        for path, group in cube.stored.groups.items():
            copied |= {f"{name!r} (group {path})": variable for name, variable in group.data_vars.items()}
        counts = {}
        for place, array in copied.items():
            if array.size and array.ndim and array.dtype.kind in "iuf" and not looks_like_quality(array.name):
                cells = graph.in_own_chunks(array.variable).data
                values = cells.map_blocks(Packing.of_variable(array.variable).unpack, dtype=float, meta=np.empty(0))
                counts[place] = int(da.isnan(values).sum().compute(scheduler="synchronous"))
        return counts

    def _filled(self, dataset: xr.Dataset, tally: Path | None) -> xr.Dataset:
        """With a variable for each band. Without a `tally` it goes to the caller, and not to a file."""
        cube, summary = self.cube, self.job.layers.summary
        packings = {name: self._packing(name) for name in cube.channels}
        outputs = self._map_job(dataset, packings, tally)
        result = self._on_grid(self._others_in_chunks(dataset, like_channels=tally is None))
        for name in cube.channels:
            original = dataset.variables[name]
            result[name] = self._variable(outputs, name, packings[name].stored, original.dims)
            result[name].attrs = self._channel_attributes(original, packings[name])
            result[name].encoding = {
                key: value for key, value in original.encoding.items() if not (summary and key in _OF_SINGLE_VALUES)
            }
            for suffix in self.job.layers.suffixes:
                layer = f"{name}{suffix}"
                shared = _PLACE_ATTRIBUTES if suffix.startswith(WITHOUT_UNITS) else (*_PLACE_ATTRIBUTES, "units")
                dtype = layer_dtype(suffix, packings[name], self.job.layers)
                result[layer] = self._variable(outputs, layer, dtype, original.dims)
                result[layer].attrs = {key: value for key, value in original.attrs.items() if key in shared}
                if suffix == REASON:
                    result[layer].attrs |= _REASON_ATTRIBUTES
        return result.isel({cube.time: returned_dates(self.job, cube.timeline)})

    def _map_job(self, dataset: xr.Dataset, packings: dict[Hashable, Packing], tally: Path | None) -> da.Array:
        """Each of its blocks is a dict with that block of every output variable."""
        inputs = [graph.with_halos(reader, self.blocking, self.halo) for reader in self.cube.window_readers(dataset)]
        spans = [halos.spans(sizes, self.halo) for sizes in self.blocking.chunks]
        work = BlockJob(self.cube.reader, self.job, packings, spans, tally, current_caller())
        return da.map_blocks(
            work, *inputs, meta=np.empty((0,) * inputs[0].ndim, object), name=graph.unique_name("fill")
        )

    def _variable(self, outputs: da.Array, name: Hashable, dtype: np.dtype, dims: tuple[Hashable, ...]) -> xr.Variable:
        steps = len(self.cube.stamps if self.job.grid is None else self.job.grid)
        meta = np.empty((0,) * outputs.ndim, dtype)
        cells = outputs.map_blocks(getitem, name, chunks=((steps,), *self.blocking.chunks), meta=meta)
        return xr.Variable((self.cube.time, *self.cube.space), cells).transpose(*dims)

    def _others_in_chunks(self, dataset: xr.Dataset, like_channels: bool) -> xr.Dataset:
        """So that what is only copied need not fit in memory either."""
        result = dataset.drop_vars(self.cube.stored.borrowed)
        for name, variable in list(result.variables.items()):
            if name in result.indexes or name in self.cube.channels:
                continue
            if name in self.cube.bands.all_names or (like_channels and variable.chunks is not None):
                result[name] = graph.in_blocks(variable, self.cube.time, self.blocking)
            elif not like_channels and graph.is_large(variable):
                result[name] = graph.in_own_chunks(variable)
        return result

    def _packing(self, name: Hashable) -> Packing:
        packing = self.cube.reader.packings[name]
        if self.job.layers.summary:
            # A sum need not fit the packing or the valid range of its terms.
            return Packing.of(packing.unpack(np.empty(0, packing.stored)).dtype, {})
        # A new date may stay empty, and has no stored value to keep.
        return packing.with_nodata() if self.job.grid is not None and packing.empty is None else packing

    def _channel_attributes(self, original: xr.Variable, packing: Packing) -> dict[Hashable, object]:
        attrs = dict(original.attrs)
        if summary := self.job.layers.summary:
            attrs["cell_methods"] = f"{attrs.get('cell_methods', '')} {self.cube.time}: {summary}".strip()
            return {key: value for key, value in attrs.items() if key not in _OF_SINGLE_VALUES}
        is_marked = any(key in attrs or original.encoding.get(key) is not None for key in NODATA_ATTRIBUTES)
        if self.job.grid is not None and packing.nodata and not is_marked:
            attrs["_FillValue"] = packing.nodata[0].view(packing.stored)
        return attrs

    def _along_time(self, dataset: xr.Dataset) -> list[Hashable]:
        return [name for name, variable in dataset.variables.items() if self.cube.time in variable.dims]

    def _left_behind(self) -> list[Hashable]:
        """The variables that a new grid cannot hold, other than the quality layers that have done their work."""
        used = {self.cube.time, *self.cube.channels, *self.cube.reader.rules.layers}
        return [name for name in self._along_time(self.cube.dataset) if name not in used]

    def _on_grid(self, dataset: xr.Dataset) -> xr.Dataset:
        """The dataset with the grid as its time, and without the variables that had the old one."""
        grid, time = self.job.grid, self.cube.time
        if grid is None:
            return dataset
        if self.cube.timeline.elapsed:
            grid = as_durations(grid)
        outdated = (*_OLD_TIME_ATTRIBUTES, "units", "calendar") if grid.dtype.kind in "Mm" else _OLD_TIME_ATTRIBUTES
        attrs = {key: value for key, value in dataset[time].attrs.items() if key not in outdated}
        return dataset.drop_vars(self._along_time(dataset)).assign_coords({time: (time, grid, attrs)})
