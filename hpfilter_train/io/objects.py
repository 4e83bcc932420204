"""pandas, xarray and NumPy objects as content for a Source, and the filled Source as the same kind of object."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hpfilter_train.errors import InputError
from hpfilter_train.io.files import Content, interpret
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.source import Filled, Source
from hpfilter_train.io.tables.sheet import Sheet, free_name, require_rows
from hpfilter_train.io.tables.source import FilledTable
from hpfilter_train.io.tables.time_columns import has_time

if TYPE_CHECKING:
    import xarray as xr

# The channel's name in an object that gives it none.
UNNAMED = "value"


@dataclass(frozen=True)
class Adapted:
    content: Content
    restore: Callable[[Filled], object]


def open_object(data: object, options: ReadOptions, notes: list[str], times: ArrayLike | None = None) -> Source:
    return interpret(adapt(data, options, notes, times).content, options, notes)


def adapt(
    data: object, options: ReadOptions, notes: list[str], times: ArrayLike | None = None, names: Sequence[str] = ()
) -> Adapted:
    """`times` and `names` label the steps and columns of an array. Other objects have their own labels."""
    if isinstance(data, np.ndarray | list | tuple):
        return _array(data, times, names)
    if times is not None:
        raise InputError(f"times is for arrays. A {type(data).__name__} has its own, which time='NAME' chooses.")
    if isinstance(data, pd.DataFrame):
        return _frame(data, options, notes)
    if isinstance(data, pd.Series):
        return _column(data, options, notes)
    # An xarray object cannot exist before xarray is imported, and the extra may be absent.
    if "xarray" in sys.modules:
        import xarray as xr

        if isinstance(data, xr.Dataset):
            return _dataset(data, options, notes)
        if isinstance(data, xr.DataArray):
            return _data_array(data, options, notes)
    raise InputError(
        f"Cannot fill a {type(data).__name__}. Pass a pandas Series or DataFrame, an xarray DataArray or Dataset, or a "
        "NumPy array. For a file, use `hpfilter fill`."
    )


def _frame(data: pd.DataFrame, options: ReadOptions, notes: list[str], channels: Sequence[str] = ()) -> Adapted:
    """Columns that are known to be `channels` are never taken for the time, whatever they are called."""
    require_rows(data, "The DataFrame")
    if not data.columns.is_unique:
        raise InputError("The DataFrame has columns of the same name. Give each its own.")
    # The index may hold the time or the id, so its levels take part as columns.
    levels = _index_levels(data)
    frame = pd.concat([pd.DataFrame(levels, index=range(len(data))), data.reset_index(drop=True)], axis=1)
    sheet = Sheet(frame.copy(deep=False), np.arange(len(frame)), index_columns=frozenset(levels))
    if channels:
        sheet.defaults["channels"] = list(channels)
        if len(levels) == 1 and data.index.dtype.kind in "iufMm":
            sheet.defaults["time"] = list(levels)
    others = replace(sheet, frame=sheet.frame.drop(columns=list(channels)))
    if (
        options.time is None
        and options.pivot is None
        and "time" not in sheet.defaults
        and not has_time(others, options)
    ):
        name = free_name("step", frame.columns)
        counts_time = data.index.dtype.kind in "iuf" and data.index.is_unique
        is_own_index = counts_time and not isinstance(data.index, pd.RangeIndex)
        notes.append("time is the index" if is_own_index else "time is the order of the rows")
        levels[name] = data.index if counts_time else pd.RangeIndex(len(data))
        frame[name] = sheet.frame[name] = levels[name].to_numpy()
        sheet.defaults |= {"time": [name], "date_format": "number"}

    def restore(filled: Filled) -> pd.DataFrame:
        assert isinstance(filled, FilledTable)
        result = filled.frame(frame, as_text=False)
        has_new_rows = filled.table.pivot is not None and not (filled.has_own_rows and len(result) == len(data))
        if filled.grid_rows is None and not has_new_rows:
            index = data.index if filled.table.wide is not None else data.index[filled.rows_returned]
            result = result.drop(columns=list(levels)).set_axis(index)
            return result.set_axis(data.columns, axis=1) if list(result) == list(data) else result
        kept = [name for name in levels if name in result]
        if kept:
            result = result.set_index(kept)
        return result.rename_axis(data.index.names) if len(kept) == data.index.nlevels else result

    return Adapted(sheet, restore)


def _index_levels(data: pd.DataFrame) -> dict[Hashable, pd.Index]:
    """The levels that have a name or hold times, and the unnamed ids beside those."""
    levels: dict[Hashable, pd.Index] = {}
    for position, name in enumerate(data.index.names):
        level = data.index.get_level_values(position)
        if isinstance(level, pd.PeriodIndex):
            level = level.to_timestamp()
        if name is None and level.dtype.kind in "Mm":
            name = free_name("time", data.columns.append(pd.Index(list(levels))))
        elif name is None and data.index.nlevels > 1:
            name = free_name(f"level{position}_id", data.columns)
        if name is not None and name not in data.columns:
            levels[name] = level
    return levels


def _column(data: pd.Series, options: ReadOptions, notes: list[str]) -> Adapted:
    name = free_name(UNNAMED if data.name is None else str(data.name), pd.Index(data.index.names))
    adapted = _frame(data.to_frame(name), options, notes, channels=[name])

    def restore(filled: Filled) -> pd.Series | pd.DataFrame:
        result = adapted.restore(filled)
        assert isinstance(result, pd.DataFrame)
        return result.iloc[:, 0].rename(data.name) if result.shape[1] == 1 else result

    return Adapted(adapted.content, restore)


def _array(data: ArrayLike, times: ArrayLike | None, names: Sequence[str]) -> Adapted:
    """As a long table, with a row for each series and step."""
    array = _as_floats(data)
    if not 1 <= array.ndim <= 3 or not array.size:
        raise InputError(f"The array has shape {list(array.shape)}. Give [T], [T, C] or [N, T, C], and no empty axis.")
    cube = array if array.ndim == 3 else array.reshape(1, len(array), -1)
    count, steps, width = cube.shape
    if names and len(names) != width:
        raise InputError(
            f"The array has {width} channels, but the model takes {', '.join(names)}. Give those in order."
        )
    channels = list(names) or [f"channel{index}" for index in range(width)]
    frame = pd.DataFrame(cube.reshape(-1, width), columns=channels)
    series_name, time_name = free_name("series", frame.columns), free_name("times", frame.columns)
    frame[series_name] = np.arange(count).repeat(steps)
    frame[time_name] = _times_of_rows(times, count, steps)
    defaults = {"time": [time_name], "id": [series_name], "channels": channels, "date_format": "number"}

    def restore(filled: Filled) -> np.ndarray | dict[str, np.ndarray]:
        assert isinstance(filled, FilledTable)
        if filled.grid_rows is not None:
            raise InputError("An array cannot carry new times. Pass a pandas object, or leave out every, sum and mean.")
        result = filled.frame(frame, as_text=False)
        counts = np.bincount(result[series_name], minlength=count)
        if np.ptp(counts):
            raise InputError(
                "These series have unequal numbers of steps since then. Pass a DataFrame, or leave out since."
            )
        outer = (count, -1) if array.ndim == 3 else (-1,)
        values = result[channels].to_numpy(array.dtype, copy=True).reshape(*outer, *([width] if array.ndim > 1 else []))
        if isinstance(data, np.ma.MaskedArray):
            values = np.ma.masked_invalid(values)
        if not filled.written.added:
            return values
        layers = {"values": values}
        for suffix, cells in filled.written.added.items():
            shape = values.shape if array.ndim == 1 else (*values.shape[:-1], -1)
            layers[suffix.removeprefix("_")] = cells[filled.rows_returned].reshape(shape)
        return layers

    return Adapted(Sheet(frame, np.tile(np.arange(steps), count), defaults=defaults), restore)


def _as_floats(data: ArrayLike) -> np.ndarray:
    """With NaN for None and for masked cells."""
    try:
        array: np.ma.MaskedArray = np.ma.asarray(data)
        if array.dtype.kind not in "iufbO":
            raise TypeError(f"its dtype is {array.dtype}")
        dtype = np.float32 if array.dtype in (np.float16, np.float32) else np.float64
        return np.ma.filled(array.astype(dtype), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot fill this array: {error}. Give real numbers, with NaN in the gaps.") from error


def _times_of_rows(times: ArrayLike | None, count: int, steps: int) -> ArrayLike:
    if times is None:
        return np.tile(np.arange(steps), count)
    if np.shape(times) not in ((steps,), (count, steps)):
        raise InputError(f"times has shape {list(np.shape(times))}. Give [{steps}] or [{count}, {steps}].")
    if np.ndim(times) == 2:
        return np.ravel(times)
    index = times.to_timestamp() if isinstance(times, pd.PeriodIndex) else pd.Index(times)
    return index[np.tile(np.arange(steps), count)]


def _dataset(data: "xr.Dataset", options: ReadOptions, notes: list[str]) -> Adapted:
    from hpfilter_train.io.cubes.filled import FilledCube
    from hpfilter_train.io.cubes.running import running
    from hpfilter_train.io.cubes.times import find_time

    def restore(filled: Filled) -> object:
        assert isinstance(filled, FilledCube)
        result = filled.lazy_dataset()
        if any(variable.chunks for variable in data.data_vars.values()):
            return result
        with running(None) as compute:
            return compute(result)

    return Adapted(find_time([data], options, notes), restore)


def _data_array(data: "xr.DataArray", options: ReadOptions, notes: list[str]) -> Adapted:
    import xarray as xr

    name = UNNAMED if data.name is None else data.name
    adapted = _dataset(data.to_dataset(name=name), options, notes)

    def restore(filled: Filled) -> xr.DataArray | xr.Dataset:
        result = adapted.restore(filled)
        assert isinstance(result, xr.Dataset)
        return result[name].rename(data.name) if len(result.data_vars) == 1 else result

    return replace(adapted, restore=restore)
