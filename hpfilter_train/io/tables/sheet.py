"""The rows and columns of a file, before any of them has a meaning."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.errors import InputError

BLANKS = " \t\r\n\xa0\u202f\u200b\ufeff"
_TEXT = pd.ArrowDtype(pa.string())


@dataclass(frozen=True)
class Worksheet:
    """What an xlsx file holds beside its cells."""

    path: Path
    title: str
    header: Mapping[str, object]  # each column's name as its cell holds it, which may be a number or a date
    header_row: int  # counted from 1; 0 if there is none
    columns: Mapping[Hashable, int]  # counted from 0
    frame: pd.DataFrame  # as it was read


@dataclass(frozen=True)
class Archive:
    """The arrays of an npz file."""

    arrays: Mapping[str, np.ndarray]
    channels: list[str]


@dataclass
class Sheet:
    """Named columns of cells, with what their format knows about them.

    >>> Sheet(pd.DataFrame({"a": [5, 6]}), rows=np.array([2, 4])).place(1)
    'in row 4'
    """

    frame: pd.DataFrame
    rows: np.ndarray  # each row's number in its file, for messages
    files: np.ndarray | None = None  # each row's file, if there are several
    delimiter: str | None = None  # of a text file, whose cells are all text
    defaults: dict[str, Any] = field(default_factory=dict)  # reader options that the format settles
    rejected: np.ndarray | None = None  # rows that the format itself marks as unobserved
    positions: np.ndarray | None = None  # [rows, 2] the row and column of each row's pixel
    index_columns: frozenset[Hashable] = frozenset()  # these label rows, so they are not guessed to be channels
    partition_columns: tuple[Hashable, ...] = ()  # these come from the names of folders
    origin: Worksheet | Archive | pa.Schema | None = None  # what the same format's writer restores
    headings: np.ndarray | None = None  # each row's column in a wide table, for messages
    formulas: Mapping[Hashable, np.ndarray] = field(default_factory=dict)  # the cells of each column that has any
    # For the writers:
    header_cells: Mapping[Hashable, list[str]] | None = None  # of each column, unless the header is one row
    verbatim: frozenset[Hashable] = frozenset()  # the columns whose text a text file already held
    regridded: bool = False

    def place(self, index: int) -> str:
        row = f"in row {self.rows[index]}"
        if self.headings is not None:
            row = f"under {self.headings[index]} {row}"
        return row if self.files is None else f"{row} of {self.files[index]}"

    def is_computed(self, name: Hashable) -> bool:
        """Whether a column of `formulas` holds nothing else."""
        return bool((self.formulas[name] | self.frame[name].isna()).all())

    def take(self, rows: np.ndarray) -> Sheet:
        """The sheet with only these rows, which are in their order."""
        if len(rows) == len(self.frame):
            return self

        def pick(cells: np.ndarray | None) -> np.ndarray | None:
            return None if cells is None else cells[rows]

        return replace(
            self,
            frame=self.frame.iloc[rows].reset_index(drop=True),
            rows=self.rows[rows],
            files=pick(self.files),
            rejected=pick(self.rejected),
            positions=pick(self.positions),
            headings=pick(self.headings),
            formulas={name: cells[rows] for name, cells in self.formulas.items()},
        )


def is_text(column: pd.Series) -> bool:
    """Whether the column holds text, or Python objects of any kind."""
    return column.dtype.kind in "OUS"


def as_text(column: pd.Series) -> pa.Array:
    """Each cell as text; an empty one as ""."""
    cells = _cast_to_text(column)
    if cells is None:
        cells = pa.array([None if pd.isna(cell) is True else str(cell) for cell in column], pa.string())
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells.fill_null("") if cells.null_count else cells


def _cast_to_text(column: pd.Series) -> pa.Array | pa.ChunkedArray | None:
    if column.dtype == _TEXT:
        return column.array.__arrow_array__()
    # Arrow would write a duration or a period as a bare count, and bring mixed objects to one type.
    if column.dtype.kind == "m" or isinstance(column.dtype, pd.PeriodDtype):
        return None
    try:
        return pa.array(column, pa.string() if column.dtype == object else None, from_pandas=True).cast(pa.string())
    except (pa.ArrowException, OverflowError):
        return None


def stripped(column: pd.Series) -> pa.Array:
    return pc.utf8_trim(as_text(column), BLANKS)


def text_column(cells: pa.Array) -> pd.Series:
    return pd.Series(pd.arrays.ArrowExtensionArray(cells), copy=False)


def as_mask(cells: pa.Array) -> np.ndarray:
    return (cells.fill_null(False) if cells.null_count else cells).to_numpy(zero_copy_only=False)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    # Compiling the pattern takes longer than searching a short column.
    return as_mask(pc.match_substring_regex(cells, pattern)) if len(cells) else np.zeros(0, bool)


def require_rows(frame: pd.DataFrame, source: object) -> None:
    if frame.empty:
        raise InputError(f"{source} has no rows of data. Give a table with a header, a time column and values.")


def free_name(name: str, taken: pd.Index) -> str:
    while name in taken:
        name += "_"
    return name
