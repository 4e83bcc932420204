"""Several files as one cube. Nothing is read but coordinates."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import xarray as xr

from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.lazy_cells import LazyCells, Window, overlap, window_shape, within
from hpfilter_train.io.cubes.packing import PACKING_ATTRIBUTES, Packing
from hpfilter_train.io.cubes.stored import counts_from_a_date

# What netCDF leaves in a float cell that was never written.
_NEVER_WRITTEN = 9.969209968386869e36


@dataclass(frozen=True)
class _Part:
    """One file's share of a variable, and how to bring it into the form that all files share."""

    variable: xr.Variable
    packing: Packing | None = None  # None if the cells are passed on as they are stored
    factor: float = 1.0
    shift: float = 0.0

    def read(self, window: dict[Hashable, slice]) -> np.ndarray:
        cells = self.variable.isel(window, missing_dims="ignore").values
        if self.packing is None:
            return cells
        values = self.packing.unpack(cells).astype(np.float64)
        return np.where(values == _NEVER_WRITTEN, np.nan, values * self.factor + self.shift)


class _Joined(LazyCells):
    def __init__(self, parts: list[_Part], time: Hashable) -> None:
        first = parts[0].variable
        self.parts = parts
        self.dims = first.dims if time in first.dims else (time, *first.dims)
        self.axis = self.dims.index(time)
        self.starts = [0, *accumulate(part.variable.sizes.get(time, 1) for part in parts)]
        self.shape = tuple(self.starts[-1] if dim == time else first.sizes[dim] for dim in self.dims)
        if parts[0].packing is None:
            self.dtype = np.result_type(*(part.variable.dtype for part in parts))
        else:
            self.dtype = np.dtype(np.float64)

    def read(self, window: Window) -> np.ndarray:
        cells = np.empty(window_shape(window), self.dtype)
        for part, start, stop in zip(self.parts, self.starts, self.starts[1:], strict=False):
            own = tuple(slice(start, stop) if at == self.axis else slice(0, size) for at, size in enumerate(self.shape))
            if shared := overlap(window, own):
                cells[within(shared, window)] = part.read(dict(zip(self.dims, within(shared, own), strict=True)))
        return cells


def joined(pieces: Sequence[xr.Dataset], time: Hashable, notes: list[str]) -> xr.Dataset:
    """What does not change with time comes from the first file."""
    first = pieces[0]
    for piece in pieces[1:]:
        _require_one_grid(first, piece, time)
    variables = dict(first.variables)
    for name in first.variables:
        if _changes_with_time(first, name, time):
            variables[name] = _joined_variable(pieces, name, time, notes)
    dataset = xr.Dataset(variables, attrs=first.attrs).set_coords(list(first.coords))
    dataset.encoding = first.encoding
    return dataset


def _changes_with_time(piece: xr.Dataset, name: Hashable, time: Hashable) -> bool:
    if time in piece.dims:
        return time in piece[name].dims
    return name == time or (name in piece.data_vars and piece[name].ndim > 0)


def _require_one_grid(first: xr.Dataset, piece: xr.Dataset, time: Hashable) -> None:
    changing = [{name for name in one.variables if _changes_with_time(one, name, time)} for one in (first, piece)]
    if lone := changing[0] ^ changing[1]:
        raise InputError(
            f"Only some of the files hold {min(map(str, lone))!r}. Give files with the same variables, or fill them "
            "apart."
        )
    different = [dim for dim in first.dims if dim != time and piece.sizes.get(dim) != first.sizes[dim]]
    different += [name for name in changing[0] if first[name].dims != piece[name].dims]
    for name, coordinate in first.coords.items():
        is_place = coordinate.ndim > 0 and time not in coordinate.dims
        if is_place and (name not in piece.variables or not coordinate.variable.equals(piece.variables[name])):
            different.append(name)
    if different:
        raise InputError(
            f"The files do not share one grid: they differ in {different[0]!r}. Bring them to one grid, or fill them "
            "apart."
        )


def _joined_variable(pieces: Sequence[xr.Dataset], name: Hashable, time: Hashable, notes: list[str]) -> xr.Variable:
    variables = [piece.variables[name] for piece in pieces]
    first = variables[0]
    # The time's bounds count in the time's unit.
    is_bounds = time in pieces[0].variables and pieces[0][time].attrs.get("bounds") == name
    clocks = [piece.variables[time] for piece in pieces] if is_bounds else variables
    units = list(dict.fromkeys(str(clock.attrs["units"]) for clock in clocks if "units" in clock.attrs))
    unpacked = {key: value for key, value in first.attrs.items() if key not in PACKING_ATTRIBUTES}
    if len(units) > 1:
        if not all(map(counts_from_a_date, clocks)):
            raise InputError(f"The files give {name!r} in {units[0]!r} and in {units[1]!r}. Bring them to one unit.")
        seconds = "seconds since " + units[0].partition(" since ")[2]
        parts = [_counted_in(seconds, variable, clock) for variable, clock in zip(variables, clocks, strict=True)]
        attrs = unpacked | {"units": seconds}
    elif len(set(map(_how_stored, variables))) > 1:
        notes.append(f"the files pack {name!r} differently, so it is unpacked")
        parts = [_Part(variable, Packing.of(variable.dtype, variable.attrs)) for variable in variables]
        attrs = unpacked
    else:
        parts = [_Part(variable) for variable in variables]
        attrs = first.attrs
    cells = _Joined(parts, time)
    variable = cells.as_variable(cells.dims, attrs, first.encoding.get("preferred_chunks", {}))
    variable.encoding = first.encoding | variable.encoding
    return variable


def _how_stored(variable: xr.Variable) -> str:
    # As text, since a nodata value of NaN equals nothing.
    return repr(Packing.of(variable.dtype, variable.attrs)) if variable.dtype.kind in "iuf" else ""


def _counted_in(units: str, variable: xr.Variable, clock: xr.Variable) -> _Part:
    import cftime

    calendar = clock.attrs.get("calendar", "standard")
    try:
        zero, one = cftime.date2num(cftime.num2date([0, 1], clock.attrs["units"], calendar), units, calendar)
    except ValueError as error:
        raise InputError(
            f"The files count time in different units, and {clock.attrs['units']!r} cannot be converted. Give them one "
            "unit."
        ) from error
    return _Part(variable, Packing.of(variable.dtype, variable.attrs), float(one - zero), float(zero))
