"""Tables with a row for each series and a column for each date or year, as statistical offices publish them."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, folded, is_number, listed, match_names
from hpfilter_train.io.tables import dates
from hpfilter_train.io.tables.sheet import Sheet, as_text, free_name, is_text, matches, stripped, text_column

FEWEST_PERIODS = 3
CHANNEL = "value"
# 2000, as it is or as a spreadsheet, R, the FAO or the World Bank spells it.
_YEAR = re.compile(r"(?:[XYF]|YR)?(1\d\d\d|2[01]\d\d)(?:\.0)?(?: \[YR\d{4}\])?")
# Eurostat marks a value as provisional or estimated with letters behind it: "12 p", ": c".
_FLAGGED = r"^([-+\d.,]+|:) +[a-z@]{1,4}$"


def period_of(name: Hashable) -> str | None:
    """The date that a column's name stands for, as text.

    >>> period_of("2000 [YR2000]"), period_of("2020-Q1"), period_of("Country")
    ('2000-01-01', '2020-Q1', None)
    """
    text = str(name).strip()
    if year := _YEAR.fullmatch(text):
        return f"{year[1]}-01-01"
    return text if dates.looks_like_date(text) else None


def period_columns(names: Iterable[Hashable]) -> list[Hashable]:
    """The columns that are named by a time. There are none if they are few, or among others that are numbered."""
    periods = []
    for name in names:
        if period_of(name) is not None:
            periods.append(name)
        elif is_number(str(name)):
            return []
    return periods if len(periods) >= FEWEST_PERIODS else []


class WideLayout:
    """A wide sheet as a `long` one, with a row for each of its cells, and the way back.

    >>> frame = pd.DataFrame({"country": ["A"], "2000": [1.0], "2001": [None], "2002": [3.0]})
    >>> WideLayout(Sheet(frame, np.arange(1)), ReadOptions(), []).long.frame["value"].tolist()
    [1.0, nan, 3.0]
    """

    def __init__(self, sheet: Sheet, options: ReadOptions, notes: list[str]) -> None:
        unused = ("id", "covariates", "categories", *(["quality"] if options.quality_layers else []))
        options.refuse(*unused, because="each row of a wide table is a series of one channel")
        self.sheet = sheet
        periods = period_columns(sheet.frame.columns)
        self.labels = list(sheet.frame.columns.difference(periods, sort=False))
        if options.channels is not None and list(map(folded, listed(options.channels))) != [CHANNEL]:
            chosen = set(match_names(options.channels, periods, spelled("channels")))
            periods = [name for name in periods if name in chosen]
        self.periods = periods
        self.stamps = self._read_periods(options, notes)
        notes.append(f"each row is a series, with the times {periods[0]} to {periods[-1]} across the columns")

        height = len(sheet.frame)
        source_rows = np.tile(np.arange(height), len(periods))
        frame = sheet.frame[self.labels].iloc[source_rows].reset_index(drop=True)
        if CHANNEL in frame.columns:
            raise InputError(f"The values of a wide table are called {CHANNEL!r}. Rename the column of that name.")
        self.row_column = free_name("row", frame.columns)
        self.time_column = free_name("time", frame.columns)
        frame[self.row_column] = source_rows
        frame[self.time_column] = self.stamps.typed().repeat(height).reset_index(drop=True)
        frame[CHANNEL] = self._stacked_cells()
        files = None if sheet.files is None else sheet.files[source_rows]
        headings = np.array(list(map(str, periods)), object).repeat(height)
        self.long = Sheet(frame, sheet.rows[source_rows], files, sheet.delimiter, headings=headings)
        if sheet.formulas.keys() & set(periods):
            self.long.formulas = {
                CHANNEL: np.concatenate([sheet.formulas.get(one, [False] * height) for one in periods])
            }
        self.options = replace(
            options, time=[self.time_column], id=[self.row_column, "none"], channels=[CHANNEL], date_format=None
        )

    def _read_periods(self, options: ReadOptions, notes: list[str]) -> dates.Stamps:
        texts = pa.array([period_of(name) for name in self.periods])
        stamps = dates.from_text(texts, "The header", options.date_format, lambda _: "as a column's name", notes)
        if len(np.unique(stamps.utc)) < len(self.periods):
            raise InputError(
                "Some columns of this wide table stand for the same time, as a year and its first quarter do. Choose "
                f"those of one kind with {spelled('channels', 'NAMES')}, such as '*Q*'."
            )
        return stamps

    def _stacked_cells(self) -> pd.Series:
        columns = [self.sheet.frame[name] for name in self.periods]
        if all(column.dtype.kind in "iuf" or column.isna().all() for column in columns):
            return pd.Series(np.concatenate([column.to_numpy(np.float64, na_value=np.nan) for column in columns]))
        if self.sheet.delimiter is not None:
            return text_column(_without_flags(pa.concat_arrays([stripped(column) for column in columns])))
        cells = pd.concat([column.astype(object) for column in columns], ignore_index=True)
        texts = stripped(cells)
        return cells.mask(matches(texts, _FLAGGED), pd.Series(_without_flags(texts).to_pylist(), dtype=object))

    def restore(self, long: pd.DataFrame, original: pd.DataFrame, changed: np.ndarray | None) -> pd.DataFrame:
        """`original` with the cells of `long`. `changed` marks its new cells, and is None if it is on a new grid."""
        times, which = np.unique(self._times_in(long), return_inverse=True)
        # For each time and series, its row in `long`.
        places = np.full((len(times), len(original)), -1)
        places[which, long[self.row_column].to_numpy(int)] = np.arange(len(long))
        names = self._names_of(times)
        in_order = np.argsort(np.argsort(self.stamps.utc)) if changed is not None else range(len(times))

        def spread(column: Hashable, index: int) -> pd.Series:
            return pd.Series(long[column].array.take(places[index], allow_fill=True))

        new = {}
        for index in in_order:
            cells = spread(CHANNEL, index)
            name = names[index]
            new[name] = cells if changed is None else _merged(original[name], cells, changed[places[index]])
        if changed is None:
            columns = dict(original.drop(columns=self.periods).items()) | new
        else:
            columns = {name: new.get(name, column) for name, column in original.items()}
        for layer in long.columns.difference(self.long.frame.columns, sort=False):
            suffix = str(layer).removeprefix(CHANNEL)
            columns |= {f"{names[index]}{suffix}": spread(layer, index) for index in in_order}
        return pd.DataFrame(columns)

    def _times_in(self, long: pd.DataFrame) -> np.ndarray:
        column = long[self.time_column]
        if is_text(column):
            return dates.from_text(stripped(column), self.time_column, None, str, []).utc
        return dates.from_typed(column).utc

    def _names_of(self, times: np.ndarray) -> list[Hashable]:
        """The table's own names, and for other times names like them."""
        own = dict(zip(self.stamps.utc.tolist(), self.periods, strict=True))
        is_yearly = (times == times.astype("datetime64[Y]")).all()
        names: list[Hashable] = []
        for time, text in zip(times.tolist(), dates.Stamps(times).iso().to_pylist(), strict=True):
            if time in own:
                names.append(own[time])
            elif is_yearly:
                names.append(str(time.year) if isinstance(self.periods[0], str) else time.year)
            else:
                names.append(pd.Timestamp(time) if isinstance(self.periods[0], pd.Timestamp) else text)
        return names


def _without_flags(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, _FLAGGED, r"\1")


def _merged(original: pd.Series, cells: pd.Series, changed: np.ndarray) -> pd.Series:
    """The new `cells` in the column's own type, and with the flags of those that have not changed."""
    if not is_text(original):
        if is_text(cells) and cells.dtype != object:
            return cells
        if not changed.any():
            return original
        return cells.astype(original.dtype if original.dtype.kind == "f" else np.float64)
    flagged = matches(stripped(original), _FLAGGED) & ~changed
    if not flagged.any():
        return cells
    if is_text(cells) and cells.dtype != object:
        return text_column(pc.if_else(flagged, as_text(original), as_text(cells)))
    return cells.astype(object).mask(flagged, original.astype(object))
