"""The rows and columns of a file, before any of them has a meaning."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.errors import InputError


@dataclass
class Sheet:
    frame: pd.DataFrame
    rows: np.ndarray  # each row's number in its file, for messages
    files: np.ndarray | None = None  # each row's file, if there are several
    delimiter: str | None = None  # of a text file, whose cells are all text
    defaults: dict[str, Any] = field(default_factory=dict)  # reader options that the format settles
    rejected: np.ndarray | None = None  # rows that the format itself marks as unobserved
    extra: dict[str, Any] = field(default_factory=dict)  # what the same format's writer needs, under its name

    def place(self, index: int) -> str:
        return f"in row {self.rows[index]}" + ("" if self.files is None else f" of {self.files[index]}")


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind in "OUS"


def as_text(column: pd.Series) -> pa.Array:
    """Each cell as text; an empty one as ""."""
    try:
        cells = pa.array(column, from_pandas=True).cast(pa.string())
    except (pa.ArrowException, OverflowError):
        cells = pa.array([None if pd.isna(cell) is True else str(cell) for cell in column], pa.string())
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return cells.fill_null("")


def stripped(column: pd.Series) -> pa.Array:
    return pc.utf8_trim(as_text(column), " \t\r\n\xa0\u202f\u200b\ufeff")


def text_column(cells: Any) -> pd.Series:
    return pd.Series(pd.arrays.ArrowExtensionArray(cells))


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def require_rows(frame: pd.DataFrame, source: Any) -> None:
    if frame.empty:
        raise InputError(f"{source} has no rows of data. Give a table with a header, a time column and values.")
