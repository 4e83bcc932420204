"""One worksheet of an xlsx workbook."""

import zipfile
from contextlib import closing
from datetime import date, datetime, time, timedelta
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, match_names
from hpfilter_train.io.tables.layout import HEAD_ROWS, find_header, tidy
from hpfilter_train.io.tables.output import cell_text
from hpfilter_train.io.tables.sheet import Sheet

SUFFIXES = (".xlsx",)
MOST_ROWS, MOST_COLUMNS = 1_048_575, 16_384


def _cells(path: Path, name: Any, computed: bool) -> tuple[str, list[str], list[tuple[Any, ...]]]:
    """The title of the named worksheet or else of the fullest, the titles of all, and its rows."""
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=computed)) as book:
        titles = [page.title for page in book.worksheets]
        visible = [page.title for page in book.worksheets if page.sheet_state == "visible"]
        found = {}
        for title in visible if name is None else match_names(name, titles, "--sheet")[:1]:
            # Some programs store a wrong size, which would cut rows off.
            book[title].reset_dimensions()
            found[title] = list(book[title].iter_rows(values_only=True))
    title = max(found, key=lambda key: sum(cell is not None for row in found[key] for cell in row))
    return title, titles, found[title]


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    title, titles, rows = _cells(path, options.sheet, True)
    if len(titles) > 1:
        notes.append(f"only the worksheet {title!r} is read and written (--sheet picks another)")
    _require_computed(path, title, rows)
    names, start = find_header(
        [["" if cell is None else str(cell) for cell in row] for row in rows[:HEAD_ROWS]], path, notes
    )
    cells = zip_longest(*rows[start:], [None] * len(names))
    columns = [
        pd.Series([str(cell) if isinstance(cell, time) else cell for cell in column[:-1]], dtype=object)
        for column in cells
    ]
    frame, numbers = tidy(names, columns, start + 1, path, notes)
    return Sheet(frame.infer_objects(), numbers, extra={"xlsx": title})


def _require_computed(path: Path, title: str, rows: list[tuple[Any, ...]]) -> None:
    """A formula that no spreadsheet has calculated yet would read as a gap."""
    with zipfile.ZipFile(path) as archive:
        pages = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        if not any(b"</f><v/>" in page.replace(b" />", b"/>").replace(b"<v></v>", b"<v/>") for page in pages):
            return
    formulas = [
        (number, value)
        for number, (computed, written) in enumerate(zip(rows, _cells(path, title, False)[2], strict=True), 1)
        for value, formula in zip(computed, written, strict=True)
        if str(formula).startswith("=") and value != formula
    ]
    if formulas and all(value is None for _, value in formulas):
        raise InputError(
            f"Row {formulas[0][0]} of {path} has a formula without a result. Open the file in a spreadsheet and save "
            "it."
        )


def write(sheet: Sheet, path: Path) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    frame = sheet.frame
    if len(frame) > MOST_ROWS or frame.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"A worksheet cannot hold {len(frame)} rows of {frame.shape[1]} columns. Write .csv or .parquet."
        )
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet(sheet.extra.get("xlsx", "filled"))

    def cell(value: Any) -> Any:
        if value is None or pd.isna(value) is True or (isinstance(value, str) and not value):
            return None
        if isinstance(value, int | float | date | datetime | time | timedelta):
            return value
        if ILLEGAL_CHARACTERS_RE.search(text := str(value)) or len(text) > 32767:
            raise InputError(f"A worksheet cannot hold the text {text[:40]!r}. Write .csv or .parquet.")
        typed = WriteOnlyCell(page, text)
        # Otherwise text that starts with = would become a formula.
        typed.data_type = "s"
        return typed

    def cells(column: pd.Series) -> list[Any]:
        # A worksheet has no time zones, so those dates go as text.
        zoned = column.dtype.kind == "M" and getattr(column.iloc[int(column.notna().argmax())], "tzinfo", None)
        return list(map(cell, cell_text(column).to_pylist() if zoned else column.tolist()))

    columns = [[cell(str(name)), *cells(column)] for name, column in frame.items()]
    for row in zip(*columns, strict=True):
        page.append(row)
    book.save(path)
