"""CSV and TSV, plain or compressed."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, shorten
from hpfilter_train.io.problems import require_complete, warn_of_loss
from hpfilter_train.io.tables.layout import HEAD_ROWS, find_header, require_compact, tidy
from hpfilter_train.io.tables.output import cell_text, warn_of_lost_types
from hpfilter_train.io.tables.sheet import Sheet, matches, text_column
from hpfilter_train.io.text import COMPRESSED, read_bytes, read_text, write_bytes

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *(kind + ending for kind in (".csv", ".tsv") for ending in COMPRESSED))
# In order of how seldom the character is part of a value: 1,5;2,5 has semicolons between its columns.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
# Excel's first line, as in "sep=;".
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])')
# A spreadsheet runs these. Digits behind a sign, as in a number or a phone number, can call nothing.
_FORMULA = r"^([\t\r]|\s*([=@]|[+-].*[\pL(|]))"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
HEAD_CHARACTERS = 1 << 18
# Few enough that the rows' lists are freed before Python's garbage collector looks through them.
ROWS_READ_AT_ONCE = 256
ROWS_WRITTEN_AT_ONCE = 1024


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    text = read_text(path, notes)
    if declared := _DECLARED_DELIMITER.match(text):
        text, delimiter = text[declared.end() :], declared[1]
    else:
        delimiter = _find_delimiter(text[:HEAD_CHARACTERS])
    if delimiter != _delimiter_of(path):
        notes.append(f"{_DELIMITERS.get(delimiter, repr(delimiter))} separate the columns")
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +(?=\r?$)", "", text)
    csv.field_size_limit(1 << 30)
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    # A title may have quotes of any kind, so only the rows of data are parsed strictly.
    head = list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), HEAD_ROWS))
    header = find_header(head, range(1, len(head) + 1), path, options.header, notes)
    lines.seek(0)
    for _ in islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), header.first_data):
        pass
    is_spaced = delimiter == " " or f'{delimiter} "' in text
    body = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    rows = _gathered(body, header.first_data + 1, path)
    columns = _columns(rows, len(header.names), path)
    frame, numbers = tidy(header, columns, header.first_data + 1 + np.arange(len(rows)), path, notes)
    return Sheet(frame, numbers, delimiter=delimiter, header_cells=header.cells)


def _delimiter_of(path: Path) -> str:
    return "\t" if path.name.lower().endswith((".tsv", *(".tsv" + ending for ending in COMPRESSED))) else ","


def _find_delimiter(head: str) -> str:
    def share_split(delimiter: str) -> float:
        """Of the first rows, less a third that may be titles."""
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=delimiter == " ")
        rows = [row for row in islice(reader, HEAD_ROWS) if row]
        body = rows[len(rows) // 3 :]
        return sum(len(row) > 1 for row in body) / max(1, len(body))

    shares = {delimiter: share_split(delimiter) for delimiter in _DELIMITERS}
    # Spaces split any time stamp, so they do not set the standard.
    enough = 0.9 * max(share for delimiter, share in shares.items() if delimiter != " ")
    return next((delimiter for delimiter, share in shares.items() if share >= enough and share > 0.3), ",")


def _gathered(rows: Iterator[list[str]], first_number: int, path: Path) -> pa.LargeListArray:
    """In Arrow, where they take a fraction of the memory."""
    batches: list[pa.LargeListArray] = []
    while True:
        batch: list[list[str]] = []
        try:
            batch.extend(islice(rows, ROWS_READ_AT_ONCE))
        except csv.Error as error:
            number = first_number + ROWS_READ_AT_ONCE * len(batches) + len(batch)
            raise InputError(
                f"Row {number} of {path} has a quote that is not closed properly ({error}). Close or remove it."
            ) from error
        batches.append(pa.array(batch, pa.large_list(pa.large_string())))
        if len(batch) < ROWS_READ_AT_ONCE:
            return pa.concat_arrays(batches)


def _columns(rows: pa.LargeListArray, named: int, path: Path) -> dict[int, pd.Series]:
    """By position: the first `named` ones, and any other that holds something. Short rows get empty cells."""
    cells, offsets = rows.values, rows.offsets.to_numpy()
    starts, lengths = offsets[:-1], np.diff(offsets)
    positions = set(range(named))
    if (lengths > named).any():
        own = np.arange(len(cells)) - starts.repeat(lengths)
        positions.update(np.unique(own[pc.binary_length(cells).to_numpy() > 0]).tolist())
    require_compact(len(rows), len(positions), len(cells), path)
    columns = {}
    for position in positions:
        column = cells.take(pa.array(starts + position, mask=lengths <= position))
        columns[position] = text_column(column.fill_null("").cast(pa.string()))
    return columns


def write(sheet: Sheet, path: Path) -> None:
    """As UTF-8. Text that a text file already held passes unchanged; other text is kept from becoming a formula."""
    warn_of_lost_types(sheet, "A text file")
    columns, neutralised = [], []
    headers = sheet.header_cells or {}
    height = max(len(headers.get(name, [name])) for name in sheet.frame)
    for name, column in sheet.frame.items():
        label = pa.array([*(headers.get(name) or [str(name)]), *[""] * height][:height], pa.string())
        cells = cell_text(column)
        if name not in sheet.verbatim:
            label = _neutral(label)
            if column.dtype.kind not in "iufbMm" and not (neutral := _neutral(cells)).equals(cells):
                neutralised.append(name)
                cells = neutral
        columns.append(pa.concat_arrays([label, cells]))
    if neutralised:
        warn_of_loss(f"Text in {shorten(neutralised)} that a spreadsheet would run as a formula gets an apostrophe.")

    content = _as_csv(columns, _delimiter_of(path))
    write_bytes(path, content)
    require_complete(path, lambda written: read_bytes(written) == content)


def _as_csv(columns: list[pa.Array], delimiter: str) -> bytes:
    # Before Python 3.11.9, a cell with a carriage return gets its quotes only if the lines end in one.
    has_return = any(pc.any(pc.match_substring(cells, "\r")).as_py() for cells in columns)
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8", newline="")
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\r\n" if has_return else "\n")
    for start in range(0, len(columns[0]), ROWS_WRITTEN_AT_ONCE):
        batch = (cells[start : start + ROWS_WRITTEN_AT_ONCE].to_pylist() for cells in columns)
        writer.writerows(zip(*batch, strict=True))
    text.detach()
    return content.getvalue()


def _neutral(cells: pa.Array) -> pa.Array:
    risky = matches(cells, _FORMULA)
    if not risky.any():
        return cells
    return pc.if_else(risky & ~matches(cells, _NUMBER), pc.binary_join_element_wise("'", cells, ""), cells)
