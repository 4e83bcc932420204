"""Finds a table's header and data among the titles, unit rows and notes of a text file or worksheet."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import folded, shorten
from hpfilter_train.io.tables.dates import date_inside, looks_like_date
from hpfilter_train.io.tables.names import time_rank
from hpfilter_train.io.tables.numbers import MISSING_WORDS
from hpfilter_train.io.tables.sheet import BLANKS, as_mask, require_rows, stripped
from hpfilter_train.io.tables.wide import FEWEST_PERIODS, period_of

HEAD_ROWS = 300
MOST_FOOTNOTES = 20
# A table that is mostly padding, because of a stray cell far to its right, may have this many cells.
MOST_PADDED_CELLS = 5_000_000
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d\s.,'’:]*([eE][-+]?\d+)?")
_PLAIN_NUMBER = re.compile(r"-?\d*\.?\d+")


@dataclass(frozen=True)
class Header:
    names: list[str]
    row: int  # its index among the first rows
    first_data: int  # likewise
    is_wide: bool  # whether most names are dates or years
    cells: dict[Hashable, list[str]] | None = None  # of each name, unless the header is one row


@dataclass(frozen=True)
class _Row:
    index: int
    cells: dict[int, str]  # those that are not empty, by their column
    values: set[int]  # the columns with a number or a date


def _is_value(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or _is_dated(cell)


@lru_cache(maxsize=4096)
def _is_dated(cell: str) -> bool:
    if _PLAIN_NUMBER.fullmatch(cell) or not any(map(str.isdigit, cell)):
        return False
    return looks_like_date(cell) or (" " not in cell and date_inside(cell) is not None)


def _shape(cell: str) -> str:
    """What `S2A_0105` and `S2A_0110` have in common."""
    return re.sub(r"\d+", "0", cell)


def find_header(
    head: Sequence[Sequence[str]], numbers: Sequence[int], source: object, given: int | None, notes: list[str]
) -> Header:
    """From a file's first rows, and their `numbers` in it. `given` is the number of the header's, or 0 for none.

    >>> head = [["Report"], ["date", "level"], ["", "m"], ["2024-01-01", "1.5"]]
    >>> find_header(head, [1, 2, 3, 4], "a file", None, [])
    Header(names=['date', 'level'], row=1, first_data=3, is_wide=False, cells=None)
    """
    rows = []
    for index, texts in enumerate(head):
        if cells := {column: cell for column, text in enumerate(texts) if (cell := text.strip(BLANKS))}:
            rows.append(_Row(index, cells, {column for column, cell in cells.items() if _is_value(cell)}))
    if not any(row.values for row in rows):
        raise InputError(f"{source} has no rows with dates or numbers. Give a table with a header, times and values.")
    if given == 0:
        names = [f"column{number + 1}" for number in range(1 + max(max(row.cells) for row in rows))]
        return Header(names, rows[0].index, rows[0].index, False, {name: [] for name in names})
    below = [row for row in rows if numbers[row.index] >= (given or 0)]
    if given and (not any(row.values for row in below[1:]) or numbers[below[0].index] != given):
        raise InputError(f"Row {given} of {source} is empty, or no data follow it. Correct {spelled('header')}.")
    body, wide = _Body(below[bool(given) :]), _wide_header(below)
    header = below[0] if given else wide or body.header(source)
    data = (row for row in rows if row.index > header.index and (header is wide or not body.is_units(row)))
    first_data = next((row.index for row in data), len(head))
    names = [cell.strip(BLANKS) for cell in head[header.index]]
    above = [row for row in rows if row.index < first_data]
    # Above the header, only a row of words that reaches as far can be a part of it, and no title.
    upper = [row for row in above if row.index < header.index and not row.values and len(row.cells) > 1]
    upper = [row for row in upper if 0 <= max(header.cells) - max(row.cells) < len(header.cells) / 2]
    levels = [*upper, *(row for row in above if row.index >= header.index)]
    repeats = any(len(set(row.cells.values())) < len(row.cells) for row in (header, *([] if given else upper)))
    if repeats and header is not wide and (stacked := _stacked(levels)):
        notes.append(f"rows {shorten([numbers[row.index] for row in levels])} together name the columns")
        return Header(list(stacked), levels[-1].index, first_data, False, dict(stacked.items()))
    if left_out := [numbers[row.index] for row in above if row is not header]:
        notes.append(f"the header is row {numbers[header.index]} (titles or units left out: row {shorten(left_out)})")
    return Header(names, header.index, first_data, header is wide)


def _stacked(levels: list[_Row]) -> dict[str, list[str]] | None:
    """The name and the cells of each column under several header rows; None if those do not tell them apart."""
    cells = pd.DataFrame([row.cells for row in levels]).reindex(
        columns=range(1 + max(max(row.cells) for row in levels))
    )
    # A merged cell spans the empty ones to its right.
    for words in (cells, pd.concat([cells[:1].ffill(axis=1), cells[1:]])):
        names = [" ".join(words[column].dropna()) for column in cells]
        # pandas writes the names of the levels above that of the index.
        names[0] = levels[-1].cells.get(0, names[0])
        if len(set(names)) == len(names):
            return {name: cells[column].fillna("").tolist() for column, name in enumerate(names)}
    return None


def _wide_header(rows: list[_Row]) -> _Row | None:
    """The first of the fullest rows, if it holds distinct dates or years and otherwise only words."""
    # A title may be as long as the header only by a cell or so, and the first cell of a header may be empty.
    fullest = max(len(row.cells) for row in rows)
    row = next(row for row in rows if len(row.cells) >= fullest - 1)
    periods = [column for column, cell in row.cells.items() if period_of(cell) is not None]
    distinct = {row.cells[column] for column in periods}
    if len(distinct) < max(FEWEST_PERIODS, len(periods)) or not row.values <= set(periods):
        return None
    # A row of data might be a date and then numbers that look like years.
    has_labels = len(periods) < len(row.cells) or min(periods) > 0
    starts_with_date = min(periods) == 0 and _shape(row.cells[0]) != _shape(row.cells[periods[1]])
    return row if has_labels and not starts_with_date else None


class _Body:
    """What the data look like, judged by the later half of the rows that have values."""

    def __init__(self, rows: list[_Row]) -> None:
        self._rows = rows
        with_values = [row for row in rows if row.values]
        later = with_values[len(with_values) // 2 :]
        self._width = max(max(row.cells) for row in later) + 1
        weights: Counter[int] = Counter()
        for row in later:
            weights.update({column: 2 if _is_dated(row.cells[column]) else 1 for column in row.values})
        self._value_columns = set(weights)
        # The column that says best whether a row is data: the dates, or else the fullest numbers.
        self._anchor = max(sorted(weights), key=weights.__getitem__)
        self._label_shapes: dict[int, set[str]] = defaultdict(set)
        for row in with_values:
            if self._anchor in row.values:
                for column, cell in row.cells.items():
                    is_label = _is_dated(cell) if column in row.values else cell.lower() not in MISSING_WORDS
                    if is_label:
                        self._label_shapes[column].add(_shape(cell))

    def header(self, source: object) -> _Row:
        data = [row.index for row in self._rows if self._anchor in row.values]
        # Below three rows of data, a row of words is a fault or a footer, never the header.
        runs = (first for first, third in zip(data, data[2:], strict=False) if third - first == 2)
        run = next(runs, data[-1])
        candidates = [row for row in self._rows if row.index < run and self._anchor not in row.values]
        if not candidates:
            raise InputError(f"{source} has no header: its first row already holds data. Add {spelled('header', 0)}.")
        return max(candidates, key=self._header_score)

    def _header_score(self, row: _Row) -> tuple[bool, float, int]:
        """A header calls the anchor a time, names the columns that hold data, and as a rule names no others."""
        names = {cell for column, cell in row.cells.items() if column < self._width and column not in row.values}
        names_time = len(row.cells) > 1 and time_rank(row.cells.get(self._anchor, "")) > 0
        score = float(len(names))
        if max(row.cells) >= self._width:
            score -= 0.5
        if row.cells.get(0, "").startswith("#"):
            score -= 0.5
        return names_time, score, -len(row.values)

    def is_units(self, row: _Row) -> bool:
        """Whether a row below the header has words over the values, and nothing that the data have."""
        if self._anchor in row.values or 2 * len(row.values) >= max(2, len(row.cells)):
            return False
        if row.values and self._anchor not in row.cells:
            return False
        if any(_shape(cell) in self._label_shapes[column] for column, cell in row.cells.items()):
            return False
        return bool((row.cells.keys() - row.values) & self._value_columns) or self._is_remark(row)

    @staticmethod
    def _is_remark(row: _Row) -> bool:
        return row.cells.keys() == {0} and not row.values


def require_compact(rows: int, columns: int, cells: int, source: object) -> None:
    """Refuse a table whose `cells` would be lost in the padding of its rows and columns."""
    if rows * columns > max(MOST_PADDED_CELLS, 50 * cells):
        raise InputError(
            f"{source} has only {cells:,} cells in {rows:,} rows and {columns:,} columns. Delete the stray cells to "
            "the right of the table."
        )


def column_name(header: Header, position: int) -> str:
    name = header.names[position] if position < len(header.names) else ""
    return name or (f"Unnamed: {position}" if position else "")


def tidy(
    header: Header, columns: Mapping[int, pd.Series], rows: np.ndarray, source: object, notes: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The frame without empty rows, nameless empty columns, repeated headers and footnotes; and its row numbers.

    `columns` are by their position, and include each that the header names. `rows` are the numbers of their cells.
    """
    if not len(rows):
        require_rows(pd.DataFrame(), source)
    named = {position: name for position, name in enumerate(header.names) if name}
    last_named = max(named, default=-1)
    kept: dict[str, pd.Series] = {}
    filled = np.zeros(len(rows), int)
    repeats_header = np.ones(len(rows), bool)
    for position, column in sorted(columns.items()):
        cells = stripped(column)
        used = pc.binary_length(cells).to_numpy() > 0
        if position not in named and not used.any():
            continue
        # Values right of the header are, as a rule, a row that an unquoted separator has shifted.
        if position > last_named and not used.all():
            index = int(used.argmax())
            raise InputError(
                f"Row {rows[index]} of {source} has {cells[index].as_py()!r} in column {position + 1}, which has no "
                "name. Put quotes around cells that hold the separator, or name the column."
            )
        name = column_name(header, position)
        if name in kept:
            raise InputError(f"{source} has more than one column named {name!r}. Give each column its own name.")
        kept[name] = column
        filled += used
        if repeats_header.any():
            repeats_header &= as_mask(pc.equal(cells, named.get(position, "")))
    frame = pd.DataFrame(kept, copy=False)
    require_rows(frame, source)
    keep = (filled > 0) & ~repeats_header
    if repeats_header.any():
        notes.append(f"{repeats_header.sum()} repeats of the header are left out")
    # In a wide table, a row with only its label is a series without observations.
    if len(kept) > 1 and not header.is_wide:
        for index, text in _footnotes(frame.iloc[:, 0], np.flatnonzero(keep), filled):
            keep[index] = False
            notes.append(f"row {rows[index]} ({text[:30]!r}) is a footnote and left out")
    if not keep.all():
        frame = frame[keep].reset_index(drop=True)
    require_rows(frame, source)
    return frame, rows[keep]


def _footnotes(first_column: pd.Series, rows: np.ndarray, filled: np.ndarray) -> list[tuple[int, str]]:
    """The last `rows`, while they have only a first cell, and one unlike those of the data."""
    rows = rows[-HEAD_ROWS:]
    texts = dict(zip(rows.tolist(), stripped(first_column.iloc[rows]).to_pylist(), strict=True))
    shapes = {_shape(text) for index, text in texts.items() if filled[index] > 1}
    found = []
    for index in reversed(rows[-MOST_FOOTNOTES:].tolist()):
        text = texts[index]
        if filled[index] > 1 or folded(text) in MISSING_WORDS or _is_value(text) or _shape(text) in shapes:
            break
        found.append((index, text))
    return found
