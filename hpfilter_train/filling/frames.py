"""Fills a DataFrame or an xarray object in memory."""

import logging
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from hpfilter_train.building import require_choice
from hpfilter_train.errors import InputError
from hpfilter_train.filling.files import SAMPLED_SERIES
from hpfilter_train.filling.filler import Filler
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.sources import interpret
from hpfilter_train.filling.tables import fill_table
from hpfilter_train.io.cubes.stack import find_time
from hpfilter_train.io.formats import describe_guesses
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.tables.sheet import Sheet, require_rows


def fill_data(data: Any, model: Any, **options: Any) -> Any:
    reading, filling = ([entry.name for entry in fields(kind)] for kind in (ReadOptions, FillOptions))
    for name in options:
        require_choice("An option of fill", name, [*filling, *reading])
    read = ReadOptions(**{name: value for name, value in options.items() if name in reading})
    filler = Filler(
        FillOptions(**{name: value for name, value in options.items() if name in filling}), model, model.device
    )
    if isinstance(data, pd.DataFrame):
        return _fill_frame(data, read, filler)
    if hasattr(data, "data_vars"):
        return _fill_dataset(data, read, filler)
    raise InputError(f"Cannot fill a {type(data).__name__}. Pass a pandas DataFrame or an xarray Dataset.")


def _open(content: Any, options: ReadOptions, filler: Filler, notes: list[str]) -> Any:
    source = interpret(content, options, filler.model, notes)
    logging.getLogger("hpfilter_train").info(describe_guesses(notes))
    filler.study(source.sample(SAMPLED_SERIES))
    return source


def _fill_frame(data: pd.DataFrame, options: ReadOptions, filler: Filler) -> pd.DataFrame:
    require_rows(data, "The DataFrame")
    if not data.columns.is_unique:
        raise InputError("The DataFrame has columns of the same name. Give each its own.")
    # The index may hold the time or the id, so its levels take part as columns.
    levels = {}
    for at, name in enumerate(data.index.names):
        level = data.index.get_level_values(at)
        level = level.to_timestamp() if isinstance(level, pd.PeriodIndex) else level
        if name not in data.columns and (name is not None or level.dtype.kind == "M"):
            levels[name or "time" + "_" * ("time" in data.columns)] = level
    frame = pd.concat([pd.DataFrame(levels, index=range(len(data))), data.reset_index(drop=True)], axis=1)
    periods = {name: one.dt.to_timestamp() for name, one in frame.items() if isinstance(one.dtype, pd.PeriodDtype)}
    readable = frame.copy(deep=False)
    for name, column in periods.items():
        readable[name] = column
    table = _open(Sheet(readable, np.arange(len(frame))), options, filler, [])
    result = fill_table(table, filler, frame, False)[0]
    if filler.options.every is None:
        return result.drop(columns=list(levels)).set_axis(data.index)
    kept = [name for name in levels if name in result]
    result = result.set_index(kept) if kept else result
    return result.rename_axis(data.index.names) if len(kept) == data.index.nlevels else result


def _fill_dataset(data: Any, options: ReadOptions, filler: Filler) -> Any:
    from hpfilter_train.filling.cubes import CubeJob, running
    from hpfilter_train.io.cubes.blocks import chunked

    notes: list[str] = []
    cube = _open(find_time([data], options, notes), options, filler, notes)
    job = CubeJob(cube, filler)
    result = job.build(chunked(cube.stack, job.plan.shape)).dataset
    # A lazy dataset stays lazy.
    if any(variable.chunks for variable in data.data_vars.values()):
        return result
    with running(None) as compute:
        return compute(result)
