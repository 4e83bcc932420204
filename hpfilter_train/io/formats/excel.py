"""One worksheet of an xlsx workbook, which comes back whole."""

import math
import re
import zipfile
from collections.abc import Hashable, Mapping
from contextlib import closing
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, match_names, shorten
from hpfilter_train.io.problems import is_sound_archive, require_complete, warn_of_loss
from hpfilter_train.io.tables.dates import from_typed
from hpfilter_train.io.tables.layout import HEAD_ROWS, column_name, find_header, require_compact, tidy
from hpfilter_train.io.tables.names import time_rank
from hpfilter_train.io.tables.output import EXACT_DIGITS, cell_text, warn_of_lost_types
from hpfilter_train.io.tables.sheet import Sheet, Worksheet
from hpfilter_train.io.text import require_unpackable

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell import Cell
    from openpyxl.worksheet.worksheet import Worksheet as Page

SUFFIXES = (".xlsx",)
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_575, 16_384, 32_767
# Spreadsheets disagree on the days before this one, and show none before 1900.
FIRST_DAY = np.datetime64("1900-03-01")
# The cells that hold something, by the number of their row and then by their column.
Cells = dict[int, dict[int, object]]


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    with zipfile.ZipFile(path) as archive:
        require_unpackable(path, sum(member.file_size for member in archive.infolist()))
    title, titles, cells = _load(path, options.sheet, computed=True)
    if len(titles) > 1:
        notes.append(f"only the worksheet {title!r} is read ({spelled('sheet')} picks another)")
    written = _load(path, title, computed=False)[2] if _has_formulas(path) else cells
    numbers, rows = list(cells), list(cells.values())
    head = [[str(row.get(position, "")) for position in range(max(row) + 1)] for row in rows[:HEAD_ROWS]]
    header = find_header(head, numbers, path, options.header, notes)

    body = rows[header.first_data :]
    positions = sorted({at for at, name in enumerate(header.names) if name}.union(*body))
    require_compact(len(body), len(positions), sum(map(len, body)), path)
    columns = {position: pd.Series([row.get(position) for row in body], dtype=object) for position in positions}
    frame, kept = tidy(header, columns, np.array(numbers[header.first_data :]), path, notes)
    # A repeated header or a footnote is gone now, which may leave cells of one type.
    frame = pd.DataFrame({name: _with_type(column) for name, column in frame.items()})
    typed_names = {str(name): name for name in rows[header.row].values() if not isinstance(name, str)}
    places: dict[Hashable, int] = {column_name(header, position): position for position in positions}
    formulas = {}
    for name in frame.columns if written is not cells else ():
        # A formula is read as its result, which differs from what is written.
        own = np.array([written[row].get(places[name]) != cells[row].get(places[name]) for row in kept])
        if own.any():
            formulas[name] = own
    if formulas:
        notes.append(f"the formulas in {shorten(list(formulas))} stay, and are no observations")
    if any(time_rank(name) > 1 and frame[name][own].isna().all() for name, own in formulas.items()):
        raise InputError(f"{path} has formulas without a result. Open the file in a spreadsheet and save it.")
    origin = Worksheet(path, title, typed_names, 0 if options.header == 0 else numbers[header.row], places, frame)
    return Sheet(frame, kept, origin=origin, formulas=formulas, header_cells=header.cells)


def _load(path: Path, wanted: str | None, computed: bool) -> tuple[str, list[str], Cells]:
    """The title of the wanted worksheet or else of the fullest, the titles of all, and its cells."""
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=computed)) as book:
        titles = [page.title for page in book.worksheets]
        visible = [page.title for page in book.worksheets if page.sheet_state == "visible"]
        pages: dict[str, Cells] = {}
        for title in visible if wanted is None else match_names(wanted, titles, spelled("sheet"))[:1]:
            # Some programs store a wrong size, which would cut rows off.
            book[title].reset_dimensions()
            rows = enumerate(book[title].iter_rows(values_only=True), 1)
            pages[title] = {number: cells for number, row in rows if row and (cells := _used(row))}
    title = max(pages, key=lambda title: sum(map(len, pages[title].values())))
    return title, titles, pages[title]


def _used(row: tuple[object, ...]) -> dict[int, object]:
    cells = {position: cell for position, cell in enumerate(row) if cell is not None}
    return cells if any(str(cell).strip() for cell in cells.values()) else {}


def _with_type(column: pd.Series) -> pd.Series:
    """Cells of mixed types stay objects."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind == "integer" and column.dropna().abs().max() < 2**63:
        return column.astype("Int64" if column.isna().any() else "int64")
    if kind == "floating" or (kind == "mixed-integer-float" and column.dropna().abs().max() < 10**EXACT_DIGITS):
        return column.astype(float)
    return column.astype("datetime64[us]") if kind == "datetime" else column


def _has_formulas(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        pages = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        return any(re.search(rb"<(\w+:)?f[ >]", page) for page in pages)


def require_room(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise InputError(
            f"A worksheet holds {MOST_ROWS:,} rows of {MOST_COLUMNS:,} columns, and the output has {rows:,} of "
            f"{columns:,}. Write .csv or .parquet."
        )


def write(sheet: Sheet, path: Path) -> None:
    """Into the workbook that it came from, or else a new one. New rows go into a new first worksheet."""
    import openpyxl

    require_room(*sheet.frame.shape)
    origin = sheet.origin if isinstance(sheet.origin, Worksheet) else None
    if origin is None or sheet.files is not None:
        book = openpyxl.Workbook(write_only=True)
        _add_page(book, sheet, {} if origin is None else origin.header)
    else:
        book = openpyxl.load_workbook(origin.path, rich_text=True)
        if sheet.regridded:
            book.active.sheet_view.tabSelected = False
            book.active = _add_page(book, sheet, origin.header)
        else:
            _put_back(book[origin.title], sheet, origin)
        if _has_formulas(origin.path):
            warn_of_loss("The formulas are kept, and get their results when a spreadsheet opens the output.")
    book.save(path)
    require_complete(path, lambda written: is_sound_archive(written) and _has_whole_pages(written))


def _put_back(page: "Page", sheet: Sheet, origin: Worksheet) -> None:
    """Only the cells that have changed, and the added columns."""
    free = count(max(origin.columns.values()) + 1)
    for name, column in sheet.frame.items():
        before = origin.frame.get(name, pd.Series(None, column.index, object))
        position = 1 + (origin.columns[name] if name in origin.frame else next(free))
        if name not in origin.frame and origin.header_row:
            _set(page.cell(origin.header_row, position), str(name))
        for row, old, new in zip(sheet.rows.tolist(), before.tolist(), column.tolist(), strict=True):
            if pd.isna(old) != pd.isna(new) or (not pd.isna(new) and old != new):
                _set(page.cell(row, position), new)


def _add_page(book: "Workbook", sheet: Sheet, header: Mapping[str, object]) -> "Page":
    """What a worksheet's numbers and dates cannot hold exactly goes in as text."""
    from openpyxl.cell import WriteOnlyCell

    warn_of_lost_types(sheet, "A worksheet")
    page = book.create_sheet("filled", 0)
    columns = []
    as_text: list[Hashable] = []
    for name, column in sheet.frame.items():
        values = _values(column)
        if column.dtype.kind in "iuM" and any(isinstance(value, str) and value for value in values):
            as_text.append(name)
        columns.append([header.get(str(name), str(name)), *values])
    if as_text:
        warn_of_loss(
            f"The cells of {shorten(as_text)} are written as text, since a worksheet has no numbers of over "
            f"{EXACT_DIGITS} digits, and no dates with a zone, before March 1900 or finer than a millisecond."
        )
    for row in zip(*columns, strict=True):
        page.append([_set(WriteOnlyCell(page), value) for value in row])
    return page


def _values(column: pd.Series) -> list[object]:
    if column.dtype.kind == "M" and column.notna().any():
        stamps = from_typed(column.dropna(), exact=True)
        in_milliseconds = stamps.wall.astype("datetime64[ms]")
        if stamps.offset is not None or in_milliseconds.min() < FIRST_DAY or (in_milliseconds != stamps.wall).any():
            return cell_text(column).to_pylist()
    if column.dtype.kind in "iu" and column.notna().any() and max(-int(column.min()), column.max()) >= 10**EXACT_DIGITS:
        return cell_text(column).to_pylist()
    return column.tolist()


def _set(cell: "Cell", value: object) -> "Cell":
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, MergedCell

    if isinstance(cell, MergedCell):
        raise InputError(f"The cell {cell.coordinate} is merged with another. Split them, or write .csv.")
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        value = float(value)
    if value is None or pd.isna(value) is True or (isinstance(value, str) and not value):
        cell.value = None
    elif isinstance(value, float) and math.isfinite(value):
        # openpyxl writes 16 digits, and some floats need 17.
        cell.value, cell.data_type = repr(float(value)), "n"
    elif isinstance(value, date | time | timedelta) or (isinstance(value, int) and abs(value) < 10**EXACT_DIGITS):
        cell.value = value
    elif ILLEGAL_CHARACTERS_RE.search(text := str(value)) or len(text) > LONGEST_TEXT:
        raise InputError(f"A worksheet cannot hold the text {text[:40]!r}. Write .csv or .parquet.")
    else:
        # Otherwise text that starts with = would become a formula.
        cell.value, cell.data_type = text, "s"
    return cell


def _has_whole_pages(path: Path) -> bool:
    """A worksheet breaks off if the temporary file behind it was cut short."""
    with zipfile.ZipFile(path) as archive:
        pages = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet"))
        return all(page.rstrip().endswith(b"</worksheet>") for page in pages)
