"""One worksheet of an xlsx workbook."""

import math
import zipfile
from collections.abc import Hashable
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, match_names, shorten
from hpfilter_train.io.tables.dates import from_typed
from hpfilter_train.io.tables.layout import HEAD_ROWS, find_header, require_compact, tidy
from hpfilter_train.io.tables.output import EXACT_DIGITS, cell_text, warn_of_loss, warn_of_lost_types
from hpfilter_train.io.tables.proof import is_sound_archive, require_complete
from hpfilter_train.io.tables.sheet import Sheet, Worksheet

if TYPE_CHECKING:
    from openpyxl.worksheet._write_only import WriteOnlyWorksheet

SUFFIXES = (".xlsx",)
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_575, 16_384, 32_767
# Spreadsheets disagree on the days before this one, and show none before 1900.
FIRST_DAY = np.datetime64("1900-03-01")
# The cells that hold something, by the number of their row and then by their column.
Cells = dict[int, dict[int, object]]


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    title, titles, cells = _load(path, options.sheet, computed=True)
    if len(titles) > 1:
        notes.append(f"only the worksheet {title!r} is read and written ({spelled('sheet')} picks another)")
    _require_computed(path, title, cells)
    numbers, rows = list(cells), list(cells.values())
    head = [[str(row.get(position, "")) for position in range(max(row) + 1)] for row in rows[:HEAD_ROWS]]
    header = find_header(head, numbers, path, notes)

    body = rows[header.first_data :]
    positions = sorted(set(rows[header.row]).union(*body))
    require_compact(len(body), len(positions), sum(map(len, body)), path)
    columns = {position: pd.Series([row.get(position) for row in body], dtype=object) for position in positions}
    frame, kept = tidy(header, columns, np.array(numbers[header.first_data :]), path, notes)
    # A repeated header or a footnote is gone now, which may leave cells of one type.
    frame = pd.DataFrame({name: _with_type(column) for name, column in frame.items()})
    typed_names = {str(name): name for name in rows[header.row].values() if not isinstance(name, str)}
    return Sheet(frame, kept, origin=Worksheet(title, typed_names))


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


def _require_computed(path: Path, title: str, cells: Cells) -> None:
    """A formula that no spreadsheet has calculated yet would read as a gap."""
    with zipfile.ZipFile(path) as archive:
        pages = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        if not any(b"</f><v/>" in page.replace(b" />", b"/>").replace(b"<v></v>", b"<v/>") for page in pages):
            return
    results = {}
    for number, row in _load(path, title, computed=False)[2].items():
        for position, written in row.items():
            result = cells.get(number, {}).get(position)
            if str(written).startswith("=") and result != written:
                results[number, position] = result
    if results and all(result is None for result in results.values()):
        raise InputError(
            f"Row {min(results)[0]} of {path} has a formula without a result. Open the file in a spreadsheet and save "
            "it."
        )


def write(sheet: Sheet, path: Path) -> None:
    """What a worksheet's numbers and dates cannot hold exactly goes in as text."""
    import openpyxl

    frame = sheet.frame
    if len(frame) > MOST_ROWS or frame.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"A worksheet cannot hold {len(frame)} rows of {frame.shape[1]} columns. Write .csv or .parquet."
        )
    warn_of_lost_types(sheet, "A worksheet")
    origin = sheet.origin if isinstance(sheet.origin, Worksheet) else Worksheet("filled", {})
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet(origin.title)
    columns = []
    as_text: list[Hashable] = []
    for name, column in frame.items():
        values = _values(column)
        if column.dtype.kind in "iuM" and any(isinstance(value, str) and value for value in values):
            as_text.append(name)
        columns.append([_cell(page, value) for value in [origin.header.get(str(name), str(name)), *values]])
    if as_text:
        warn_of_loss(
            f"The cells of {shorten(as_text)} are written as text, since a worksheet has no numbers of over "
            f"{EXACT_DIGITS} digits, and no dates with a zone, before March 1900 or finer than a millisecond."
        )
    for row in zip(*columns, strict=True):
        page.append(row)
    book.save(path)
    require_complete(path, lambda written: is_sound_archive(written) and _count_rows(written) == len(frame) + 1)


def _values(column: pd.Series) -> list[object]:
    if column.dtype.kind == "M" and column.notna().any():
        stamps = from_typed(column.dropna(), exact=True)
        in_milliseconds = stamps.wall.astype("datetime64[ms]")
        if stamps.offset is not None or in_milliseconds.min() < FIRST_DAY or (in_milliseconds != stamps.wall).any():
            return cell_text(column).to_pylist()
    if column.dtype.kind in "iu" and column.notna().any() and max(-int(column.min()), column.max()) >= 10**EXACT_DIGITS:
        return cell_text(column).to_pylist()
    return column.tolist()


def _cell(page: "WriteOnlyWorksheet", value: object) -> object:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if value is None or pd.isna(value) is True or (isinstance(value, str) and not value):
        return None
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        value = float(value)
    if isinstance(value, float) and math.isfinite(value):
        # openpyxl writes 16 digits, and some floats need 17.
        return value if float(f"{value:.16g}") == value else _typed_cell(page, repr(float(value)), "n")
    if isinstance(value, int) and abs(value) < 10**EXACT_DIGITS:
        return value
    if isinstance(value, date | datetime | time | timedelta):
        return value
    text = str(value)
    if ILLEGAL_CHARACTERS_RE.search(text) or len(text) > LONGEST_TEXT:
        raise InputError(f"A worksheet cannot hold the text {text[:40]!r}. Write .csv or .parquet.")
    # Otherwise text that starts with = would become a formula.
    return _typed_cell(page, text, "s")


def _typed_cell(page: "WriteOnlyWorksheet", text: str, data_type: str) -> object:
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(page, text)
    cell.data_type = data_type
    return cell


def _count_rows(path: Path) -> int:
    """0 if the worksheet breaks off, as it would if the temporary file behind it was cut short."""
    with zipfile.ZipFile(path) as archive:
        page = archive.read("xl/worksheets/sheet1.xml")
    return page.count(b"<row ") if page.rstrip().endswith(b"</worksheet>") else 0
