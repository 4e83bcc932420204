"""What cube formats read and write. Importing this needs no library of the geo extra."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, match_names, shorten
from hpfilter_train.io.tables.names import time_rank

# Runs a Dask object that writes, wherever the job runs.
Compute = Callable[[object], object]
# The encoding that says what the stored numbers mean. The rest describes one format's storage.
_MEANING = (
    "units",
    "calendar",
    "_FillValue",
    "missing_value",
    "scale_factor",
    "add_offset",
    "char_dim_name",
    "coordinates",
)


@dataclass
class Stack:
    pieces: list[Any]  # lazy xarray Datasets that follow each other along `time`
    time: Any  # the dimension
    extra: dict[str, Any] = field(default_factory=dict)  # what the same format's writer needs, under its name
    borrowed: list[Any] = field(default_factory=list)  # variables from another file, which are not written back


@dataclass
class Result:
    dataset: Any
    stack: Stack
    channels: list[Any]
    layers: list[str]  # the suffixes of the variables added for each channel
    regridded: bool
    provenance: Mapping[str, str] = field(default_factory=dict)  # attributes that say how the fill was made

    def portable(self, storage: Sequence[str]) -> Any:
        """The dataset with no storage settings but those named, and with no nodata value that it did not have."""
        dataset = self.dataset.copy()
        for name, variable in dataset.variables.items():
            kept = (*_MEANING, *storage, *(["dtype"] if variable.dtype.kind in "MO" else []))
            variable.encoding = {key: value for key, value in variable.encoding.items() if key in kept}
            if "_FillValue" not in variable.attrs:
                variable.encoding.setdefault("_FillValue", None)
            if name == self.stack.time and (self.regridded or len(self.stack.pieces) > 1):
                # The first file's unit may be too coarse for the other dates.
                variable.encoding = {key: value for key, value in variable.encoding.items() if key == "calendar"}
        return dataset


def to_zarr(dataset: Any, path: Path, version: int) -> Any:
    with warnings.catch_warnings():
        # Zarr warns of every feature that its version 3 has yet to standardise.
        warnings.filterwarnings("ignore", ".*(Zarr V3|Zarr format 3)")
        return dataset.to_zarr(path, mode="w", compute=False, zarr_format=version)


def find_time(pieces: list[Any], options: ReadOptions, notes: list[str]) -> Stack:
    first = pieces[0]
    coordinates = [name for name, one in first.coords.items() if one.ndim == 1 or (one.ndim == 0 and len(pieces) > 1)]
    if options.time is not None:
        found = match_names(options.time, [*dict.fromkeys([*first.dims, *coordinates])], "--time")
    else:
        dated = [name for name in coordinates if first[name].dtype.kind == "M" or "calendar" in first[name].encoding]
        found = (
            [name for name in dated if name in first.dims] or dated or [name for name in first.dims if time_rank(name)]
        )
        notes += [f"time is {name!r}" for name in found]
    if len(found) != 1:
        raise InputError(f"It is not clear which of {shorten([*first.dims])} is the time. Name it with --time NAME.")
    time = found[0]
    if time not in first.dims:
        pieces = [
            one.swap_dims({one[time].dims[0]: time}) if one[time].ndim else one.expand_dims(time) for one in pieces
        ]
    return Stack(pieces, time)
