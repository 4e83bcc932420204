"""A table's columns as they are written back.

A cell outside the time and the channels keeps its value, and from text to text its spelling. The one exception is the
decimal mark of a wholly numeric column, in a file that has decimal commas.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.data.rejections import Reason
from hpfilter_train.errors import InputError
from hpfilter_train.io.layers import REASON, REJECTED
from hpfilter_train.io.options import shorten
from hpfilter_train.io.problems import warn_of_loss
from hpfilter_train.io.tables.dates import Stamps, as_durations, from_typed
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.sheet import Sheet, as_mask, as_text, is_text, matches, stripped, text_column
from hpfilter_train.io.tables.table import Table
from hpfilter_train.io.tables.time_reading import TimeReader

DIGITS = 12
# A float is sure to give back this many digits, and holds every whole number up to the second.
EXACT_DIGITS, LARGEST_EXACT = 15, 2**53
_EMPTY = pa.array(["", "NA", "NaN", "nan", "NAN", "N/A", "#N/A", "null", "NULL"])
_WHOLE = r"^(0|-?[1-9]\d*)$"
_WITH_POINT = r"^-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d+)?|[eE][+-]\d+)?$"
_WITH_COMMA = r"^ *[+-]?\d+(,\d+)?([eE][+-]?\d+)? *$"
_ISO_DAY = r"^\d{4}-\d\d-\d\d([T ]\d.*)?$"


def for_output(table: Table, text: bool) -> pd.DataFrame:
    """The sheet with ISO dates and decimal points in the time and the channels, for a `text` format or a typed one."""
    channels = set(table.channels)
    commas = _has_decimal_commas(table)
    columns = {}
    for name, column in table.sheet.frame.items():
        if name in channels:
            columns[name] = _channel(table, name, text)
        elif name == table.time[0] and (times := _times(table, text)) is not None:
            columns[name] = times
        elif name in table.ids or table.sheet.delimiter is None:
            columns[name] = column
        else:
            columns[name] = _other_text(column, text, commas)
    return pd.DataFrame(columns, copy=False)


def wide_for_output(table: Table, text: bool) -> pd.DataFrame:
    """A wide table's own sheet, with the columns that are not filled made ready likewise."""
    assert table.wide is not None
    sheet = table.wide.sheet
    if sheet.delimiter is None:
        return sheet.frame
    commas = _has_decimal_commas(table)
    periods = set(table.wide.periods)
    columns = sheet.frame.items()
    return pd.DataFrame({name: one if name in periods else _other_text(one, text, commas) for name, one in columns})


def long_for_output(table: Table, text: bool) -> pd.DataFrame:
    """Likewise the own sheet of a table that is pivoted."""
    assert table.pivot is not None
    sheet = table.pivot.sheet
    if sheet.delimiter is None:
        return sheet.frame
    commas = _has_decimal_commas(table)
    own = (table.pivot.parameter, table.pivot.value)
    return pd.DataFrame(
        {name: one if name in own else _other_text(one, text, commas) for name, one in sheet.frame.items()}
    )


def _has_decimal_commas(table: Table) -> bool:
    """The channels and the time decide, since another column's 3,5 may be a list."""
    mark = table.numbers.shown_mark([*table.channels, *table.time])
    return mark == "comma" or (mark is None and table.sheet.delimiter == ";")


def _other_text(column: pd.Series, text: bool, commas: bool) -> pd.Series:
    """A text file's column that is not filled. For a typed format it becomes numbers, if those are exact."""
    if text and not commas:
        return column
    cells = as_text(column)
    empty = as_mask(pc.is_in(stripped(column), _EMPTY))
    if commas:
        if not (matches(cells, _WITH_COMMA) | empty).all():
            return column
        cells = pc.replace_substring(cells, ",", ".")
    if text:
        return text_column(cells)
    numbers = None if empty.all() else _exact_numbers(pc.if_else(empty, None, pc.utf8_trim_whitespace(cells)))
    return column if numbers is None else numbers


def _exact_numbers(cells: pa.Array) -> pd.Series | None:
    written = cells.drop_null()
    if matches(written, _WHOLE).all():
        with suppress(pa.ArrowInvalid):
            return pd.Series(pd.arrays.ArrowExtensionArray(cells.cast(pa.int64())))
    elif matches(written, _WITH_POINT).all():
        floats = written.cast(pa.float64())
        digits = _significant(written)
        is_short = pc.less_equal(pc.utf8_length(digits), EXACT_DIGITS)
        is_in_range = pc.and_(pc.is_finite(floats), pc.equal(pc.equal(floats, 0), pc.equal(digits, "")))
        comes_back = pc.equal(digits, _significant(floats.cast(pa.string())))
        if pc.all(pc.and_(is_in_range, pc.or_(is_short, comes_back))).as_py():
            return pd.Series(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    return None


def _significant(numbers: pa.Array) -> pa.Array:
    return pc.utf8_trim(pc.replace_substring_regex(numbers, r"[eE].*|[-.]", ""), "0")


def _channel(table: Table, name: Hashable, text: bool) -> pd.Series:
    column = table.sheet.frame[name]
    if not is_text(column):
        return column
    is_filtered = len(table.rows) < len(column)
    numbers = table.numbers.parse(name, column) if is_filtered else table.numbers[name]
    if text:
        return text_column(as_text(column) if numbers.text is None else numbers.text)
    # Rows outside the filter may hold words.
    words = numbers.strays if numbers.censored is None else numbers.strays | numbers.censored
    if words.any():
        return column.astype(object).where(words, numbers.values)
    return pd.Series(numbers.values)


def _times(table: Table, text: bool) -> pd.Series | None:
    """The first of the time's columns as dates, or None if it is written like any other column."""
    name = table.time[0]
    column = table.sheet.frame[name]
    stamps = _stamps_of_first_column(table)
    if stamps is None or not stamps.is_dated:
        return None
    if stamps.keep and (text or table.sheet.delimiter is None or not _spells_dates(stamps, column)):
        return None
    if text:
        return text_column(stamps.iso())
    if stamps.has_several_offsets:
        warn_of_loss(f"The times in {name!r} have several offsets, which name no zone, so they are written in UTC.")
    return stamps.typed()


def _spells_dates(stamps: Stamps, column: pd.Series) -> bool:
    """As opposed to years, counts of seconds or names, which a typed format keeps as they are."""
    return stamps.digits is not None or bool(matches(stripped(column), _ISO_DAY).all())


def _stamps_of_first_column(table: Table) -> Stamps | None:
    """For all rows; None if one outside the filter has no valid time."""
    sheet = table.sheet
    is_filtered = len(table.rows) < len(sheet.frame)
    if len(table.time) == 1 and not is_filtered:
        return table.stamps
    numbers = NumberReader(sheet, table.options, []) if is_filtered else table.numbers
    try:
        stamps = TimeReader(sheet, numbers, table.options, []).read_column(table.time[0])
    except InputError:
        return None
    return stamps if table.stamps.is_dated else replace(stamps, keep=True)


def warn_of_lost_types(sheet: Sheet, target: str) -> None:
    """Name what a Parquet file holds and the `target`, a text file or a worksheet, cannot."""
    schema = sheet.origin
    if not isinstance(schema, pa.Schema):
        return
    lost = []
    if set(schema.metadata or ()) - {b"pandas"} or any(_has_own_metadata(field) for field in schema):
        lost.append("the input's metadata")
    for field in schema:
        if pa.types.is_timestamp(field.type) and "/" in (field.type.tz or ""):
            lost.append(f"the zone {field.type.tz} of {field.name!r} (its offsets are written)")
        elif pa.types.is_nested(field.type) or "binary" in str(field.type):
            lost.append(f"the type of {field.name!r} (it is written as text)")
    if lost:
        warn_of_loss(f"{target} cannot keep {shorten(lost)}. Write .parquet to keep everything.")


def _has_own_metadata(field: pa.Field) -> bool:
    return any(not key.startswith((b"PARQUET:", b"ARROW:")) for key in field.metadata or ())


def with_values(column: pd.Series, cells: np.ndarray, values: np.ndarray, text: bool) -> pd.Series:
    """`column` with `values` in the `cells` that are True. Every other cell stays exactly as it is.

    >>> with_values(pd.Series(["1.50", ""]), np.array([False, True]), np.array([1.5, 0.1 + 0.2]), text=True).tolist()
    ['1.50', '0.3']
    """
    if not cells.any():
        return column
    if text:
        return text_column(pc.replace_with_mask(as_text(column), pa.array(cells), number_text(values[cells])))
    if is_text(column):
        return column.astype(object).where(~cells, values)
    own = column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind == "f":
        return pd.Series(np.where(cells, values, own)).astype(column.dtype)
    if (np.abs(own) > LARGEST_EXACT).any():
        warn_of_loss(f"{column.name!r} becomes floats to take its fills, and those round its largest numbers.")
    return pd.Series(np.where(cells, values, own))


def number_text(values: np.ndarray) -> pa.Array:
    """To `DIGITS` significant digits, so that 0.3 is not written as 0.30000000000000004."""
    with np.errstate(all="ignore"):
        places = DIGITS - 1 - np.floor(np.log10(np.abs(values)))
        # Higher powers of ten are not exact.
        scale = 10.0 ** np.where((places >= 0) & (places <= 22), places, np.nan)
        rounded = np.where(np.isnan(scale), values, np.rint(values * scale) / scale)
    cells = pa.array(rounded, from_pandas=True).cast(pa.string())
    return cells.fill_null("") if cells.null_count else cells


def duration_column(seconds: np.ndarray, text: bool) -> pd.Series:
    durations = pd.Series(as_durations(seconds))
    return text_column(as_text(durations)) if text else durations


def cell_text(column: pd.Series) -> pa.Array:
    """Any column as text, with ISO dates."""
    if column.dtype.kind == "b":
        return pc.utf8_capitalize(as_text(column))
    present = column.notna().to_numpy()
    if column.dtype.kind != "M" or not present.any():
        return as_text(column)
    texts = from_typed(column[present], exact=True).iso()
    return pc.replace_with_mask(pa.array([""] * len(column)), pa.array(present), texts)


def layer_columns(layers: Mapping[str, np.ndarray], text: bool) -> dict[Hashable, pd.Series]:
    return {name: _layer_column(name, values, text) for name, values in layers.items()}


def _layer_column(name: str, values: np.ndarray, text: bool) -> pd.Series:
    if name.endswith(REASON):
        names = np.array([reason.name.lower() if reason else None for reason in Reason], object)
        column = pd.Series(names[values], dtype="string")
        return text_column(as_text(column)) if text else column
    if not text or values.dtype == bool:
        return pd.Series(values)
    # A rejected reading keeps all of its digits.
    return text_column(as_text(pd.Series(values)) if name.endswith(REJECTED) else number_text(values))
