"""Finds a table's header and data among the titles, unit rows and notes of a text file or worksheet."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import folded
from hpfilter_train.io.tables.dates import looks_like_date
from hpfilter_train.io.tables.names import time_rank
from hpfilter_train.io.tables.numbers import MISSING_WORDS
from hpfilter_train.io.tables.sheet import require_rows, stripped

HEAD_ROWS = 300
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d\s.,'’:]*([eE][-+]?\d+)?")


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or looks_like_date(cell)


def find_header(head: Sequence[Sequence[str]], source: Any, notes: list[str]) -> tuple[list[str], int]:
    """The column names, and the index of the first row of data, from a file's first rows."""
    rows = {index: [cell.strip() for cell in row] for index, row in enumerate(head) if any(map(str.strip, row))}
    values = {index: {at for at, cell in enumerate(row) if _is_value(cell)} for index, row in rows.items()}
    body = [index for index in rows if values[index]]
    if not body:
        raise InputError(f"{source} has no rows with dates or numbers. Give a table with a header, times and values.")
    body = body[len(body) // 2 :]
    width = max(max(at for at, cell in enumerate(rows[index]) if cell) + 1 for index in body)
    # The column that says best whether a row is data: the dates, or else the fullest numbers.
    counts = Counter(at for index in body for at in values[index] for _ in range(1 + looks_like_date(rows[index][at])))
    anchor = max(sorted(counts), key=counts.__getitem__)

    def score(index: int) -> float:
        row = rows[index]
        names = {cell for at, cell in enumerate(row[:width]) if cell and at not in values[index]}
        timely = len(row) > max(anchor, 1) and any(row[1:]) and time_rank(row[anchor]) > 0
        return len(names) - 0.5 * sum(map(bool, row[width:])) + width * timely - 0.5 * row[0].startswith("#")

    data = [index for index in rows if anchor in values[index]]
    # Below a run of data, a row of words is a fault or a footer, never the header.
    run = next((a for a, b, c in zip(data, data[1:], data[2:], strict=False) if c - a == 2), data[-1])
    candidates = [index for index in rows if index < run and anchor not in values[index]]
    if not candidates:
        raise InputError(f"{source} has no header: its first row already holds data. Add a row of column names.")
    header = max(candidates, key=score)

    def is_units(index: int) -> bool:
        return anchor not in values[index] and 2 * len(values[index]) < max(2, sum(map(bool, rows[index])))

    start = next((index for index in rows if index > header and not is_units(index)), len(head))
    titles, units = sum(index < header for index in rows), sum(header < index < start for index in rows)
    if titles or units:
        notes.append(f"the header is row {header + 1}, and {titles} title and {units} unit rows are left out")
    return [cell.strip("\ufeff \t\xa0") for cell in head[header]], start


def tidy(
    names: list[str], columns: list[pd.Series], first_row: int, source: Any, notes: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The frame without empty rows, nameless empty columns, repeated headers and footnotes; and its row numbers."""
    names = names + [""] * (len(columns) - len(names))
    cells = [stripped(column) for column in columns]
    used = [pc.not_equal(one, "").to_numpy(zero_copy_only=False) for one in cells]
    kept = [at for at in range(len(columns)) if names[at] or used[at].any()]
    if not kept or not len(columns[0]):
        require_rows(pd.DataFrame(), source)
    for at in kept:
        # Values right of the header are, as a rule, a row that an unquoted separator has shifted.
        if not any(names[at:]) and not used[at].all():
            index = int(used[at].argmax())
            raise InputError(
                f"Row {first_row + index} of {source} has {cells[at][index].as_py()!r} in column {at + 1}, which has "
                "no name. Put quotes around cells that hold the separator, or name the column."
            )
    labels = [names[at] or ("" if at == 0 else f"Unnamed: {at}") for at in kept]
    if repeated := [name for name, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{source} has more than one column named {repeated[0]!r}. Give each column its own name.")
    filled = np.sum(used, 0)
    headers = np.all([pc.equal(cells[at], names[at]).to_numpy(zero_copy_only=False) for at in kept], 0)
    keep = (filled > 0) & ~headers
    if headers.any():
        notes.append(f"{headers.sum()} repeats of the header are left out")
    for index in np.flatnonzero(keep)[:-20:-1]:
        text = cells[0][index].as_py()
        if filled[index] > 1 or len(kept) < 2 or folded(text) in MISSING_WORDS or _is_value(text):
            break
        keep[index] = False
        notes.append(f"row {first_row + index} ({text[:30]!r}) is a footnote and left out")
    frame = pd.DataFrame({label: columns[at] for label, at in zip(labels, kept, strict=True)})
    frame = frame if keep.all() else frame[keep].reset_index(drop=True)
    require_rows(frame, source)
    return frame, first_row + np.flatnonzero(keep)
