"""A table's columns as they are written back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.io.tables.dates import Stamps, from_typed
from hpfilter_train.io.tables.sheet import as_text, is_text, matches, text_column
from hpfilter_train.io.tables.table import Table

DIGITS = 12


def cleaned(table: Table, text: bool) -> pd.DataFrame:
    """The sheet with ISO dates and decimal points. For a typed format, a text file's numbers and dates get types."""
    frame, untyped = table.sheet.frame.copy(deep=False), table.sheet.delimiter is not None
    first, stamps = table.time[0], table.stamps
    if stamps.wall.dtype.kind == "M":
        alone = stamps if len(table.time) == 1 else Stamps(stamps.wall.astype("datetime64[D]").astype("datetime64[us]"))
        if not stamps.keep:
            frame[first] = text_column(alone.iso()) if text else alone.typed()
        elif untyped and not text and matches(as_text(frame[first]), r"^\s*\d{4}-\d\d-\d\d([T ]\d.*)?\s*$").all():
            frame[first] = alone.typed()
    # A typed format may hold numbers as text too. Only a channel's become numbers there.
    for name in [
        name for name in frame.columns if is_text(frame[name]) and (untyped or text or name in table.channels)
    ]:
        if name in table.ids or (name == first and stamps.wall.dtype.kind == "M" and not stamps.keep):
            continue
        if name not in table.channels and not table.numbers.is_numeric(name):
            continue
        numbers = table.numbers[name]
        if name not in table.channels and numbers.labels:
            continue
        if text and numbers.text is not None:
            frame[name] = text_column(numbers.text)
        elif not text and not numbers.strays.any():
            whole = name not in table.channels and matches(as_text(frame[name]), r"^\s*(-?\d{1,15})?\s*$").all()
            frame[name] = pd.Series(numbers.values).astype("Int64" if whole else float)
    return frame


def with_values(column: pd.Series, cells: np.ndarray, values: np.ndarray, text: bool) -> pd.Series:
    """`column` with `values` in the `cells` that are True. Every other cell stays exactly as it is."""
    if not cells.any():
        return column
    if text:
        return text_column(pc.replace_with_mask(as_text(column), pa.array(cells), number_text(values[cells])))
    if is_text(column):
        return column.astype(object).where(~cells, values)
    # Filled values are fractions, so whole numbers become floats.
    dtype = column.dtype if column.dtype.kind == "f" else np.float64
    return pd.Series(np.where(cells, values, column.to_numpy(np.float64, na_value=np.nan))).astype(dtype)


def number_text(values: np.ndarray) -> pa.Array:
    """To `DIGITS` significant digits, so that 0.3 is not written as 0.30000000000000004."""
    with np.errstate(all="ignore"):
        places = DIGITS - 1 - np.floor(np.log10(np.abs(values)))
        scale = 10.0 ** np.where((places >= 0) & (places <= 22), places, np.nan)
        rounded = np.where(np.isnan(scale), values, np.rint(values * scale) / scale)
    return pa.array(rounded, from_pandas=True).cast(pa.string()).fill_null("")


def cell_text(column: pd.Series) -> pa.Array:
    """Any column as text, with ISO dates."""
    if column.dtype.kind == "b":
        return pc.utf8_capitalize(as_text(column))
    if column.dtype.kind != "M":
        return as_text(column)
    present = column.notna().to_numpy()
    if not present.any():
        return as_text(column)
    return pc.replace_with_mask(pa.array([""] * len(column)), pa.array(present), from_typed(column[present]).iso())


def with_layers(frame: pd.DataFrame, layers: Mapping[Any, np.ndarray], text: bool) -> pd.DataFrame:
    added = {
        name: text_column(number_text(values)) if text and values.dtype != bool else pd.Series(values)
        for name, values in layers.items()
    }
    return pd.concat([frame, pd.DataFrame(added)], axis=1) if added else frame
