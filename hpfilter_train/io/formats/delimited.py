"""CSV and TSV, plain or gzipped."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, shorten
from hpfilter_train.io.tables.layout import HEAD_ROWS, find_header, require_compact, tidy
from hpfilter_train.io.tables.output import cell_text, warn_of_loss, warn_of_lost_types
from hpfilter_train.io.tables.proof import require_complete
from hpfilter_train.io.tables.sheet import Sheet, matches, text_column

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".csv.gz", ".tsv.gz")
# In order of how seldom the character is part of a value: 1,5;2,5 has semicolons between its columns.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_GZIP, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PK\3\4", b"\xd0\xcf"
# Excel's first line, as in "sep=;".
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])')
# A spreadsheet runs these. Digits behind a sign, as in a number or a phone number, can call nothing.
_FORMULA = r"^([\t\r]|\s*([=@]|[+-].*[\pL(|]))"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
HEAD_CHARACTERS = 1 << 18
ROWS_AT_ONCE = 1 << 17


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    text = _decode(path, notes)
    if declared := _DECLARED_DELIMITER.match(text):
        text, delimiter = text[declared.end() :], declared[1]
    else:
        delimiter = _find_delimiter(text)
    if delimiter != _delimiter_of(path):
        notes.append(f"{_DELIMITERS.get(delimiter, repr(delimiter))} separate the columns")
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +(?=\r?$)", "", text)

    csv.field_size_limit(1 << 30)
    stream = io.StringIO(text, newline="")
    head, starts = [], [0]
    for row in islice(_rows(stream, delimiter), HEAD_ROWS):
        head.append(row)
        starts.append(stream.tell())
    header = find_header(head, range(1, len(head) + 1), path, notes)

    skipped = header.first_data
    body = text[starts[skipped] :]
    cells = _even_columns(body, delimiter, max(map(len, head[skipped:]), default=0))
    if cells is None:
        cells = _uneven_columns(body, delimiter, path, skipped)
    height = len(cells[0]) if cells else 0
    cells += [pa.repeat("", height)] * (len(header.names) - len(cells))
    columns = dict(enumerate(map(text_column, cells)))
    frame, rows = tidy(header, columns, skipped + 1 + np.arange(height), path, notes)
    return Sheet(frame, rows, delimiter=delimiter)


def _delimiter_of(path: Path) -> str:
    return "\t" if path.name.lower().endswith((".tsv", ".tsv.gz")) else ","


def _decode(path: Path, notes: list[str]) -> str:
    data = path.read_bytes()
    if data.startswith(_GZIP):
        data = gzip.decompress(data)
    encoding = _wide_encoding(data)
    if encoding is None:
        # Loggers leave zero bytes at the end of a file, and DOS left a Ctrl-Z.
        data = data.rstrip(b"\0\x1a")
        if data.startswith((_ZIP, _OLD_EXCEL)):
            raise InputError(f"{path} is not a text file. Give it the ending of its real format, or save it as CSV.")
        if b"\0" in data:
            line = data.count(b"\n", 0, data.index(b"\0")) + 1
            raise InputError(
                f"{path} has a zero byte in line {line}, so it is damaged there or is not a text file. Mend that line, "
                "or give the file the ending of its real format."
            )
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig").lstrip("\ufeff")
    notes.append(f"the encoding is {encoding or 'Windows-1252'}")
    return data.decode(encoding or "cp1252")


def _wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, by its byte order mark or by a zero in every other byte."""
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    start = data[:400]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 3 and min(even, odd) < 5:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _rows(stream: io.StringIO, delimiter: str) -> Iterator[list[str]]:
    # Line by line, so that the stream can tell where a row ends.
    return csv.reader(iter(stream.readline, ""), delimiter=delimiter, skipinitialspace=delimiter == " ")


def _find_delimiter(text: str) -> str:
    def share_split(delimiter: str) -> float:
        """Of the first rows, less a third that may be titles."""
        rows = [
            row for row in islice(_rows(io.StringIO(text[:HEAD_CHARACTERS], newline=""), delimiter), HEAD_ROWS) if row
        ]
        body = rows[len(rows) // 3 :]
        return sum(len(row) > 1 for row in body) / max(1, len(body))

    shares = {delimiter: share_split(delimiter) for delimiter in _DELIMITERS}
    # Spaces split any time stamp, so they do not set the standard.
    enough = 0.9 * max(share for delimiter, share in shares.items() if delimiter != " ")
    return next((delimiter for delimiter, share in shares.items() if share >= enough and share > 0.3), ",")


def _even_columns(body: str, delimiter: str, width: int) -> list[pa.Array] | None:
    """With Arrow, which is much faster, but takes only rows of one length and does not notice a quote left open."""
    if delimiter == " " or not width or body.count('"') % 2 or f'{delimiter} "' in body:
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values='"' in body, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


def _uneven_columns(body: str, delimiter: str, path: Path, skipped: int) -> list[pa.Array]:
    spaced = delimiter == " " or f'{delimiter} "' in body
    rows: list[list[str]] = []
    try:
        for row in csv.reader(io.StringIO(body, newline=""), delimiter=delimiter, skipinitialspace=spaced, strict=True):
            while row and not row[-1]:
                row.pop()
            rows.append(row)
    except csv.Error as error:
        raise InputError(
            f"Row {skipped + len(rows) + 1} of {path} has a quote that is not closed properly ({error}). Close or "
            "remove it."
        ) from error
    require_compact(len(rows), max(map(len, rows), default=0), sum(map(len, rows)), path)
    return [pa.array(cells, pa.string()) for cells in zip_longest(*rows, fillvalue="")]


def write(sheet: Sheet, path: Path) -> None:
    """As UTF-8. Text that a text file already held passes unchanged; other text is kept from becoming a formula."""
    warn_of_lost_types(sheet, "A text file")
    names, columns, neutralised = [], [], []
    for name, column in sheet.frame.items():
        label, cells = pa.array([str(name)]), cell_text(column)
        if name not in sheet.verbatim:
            label = _neutral(label)
            if column.dtype.kind not in "iufbMm" and not (neutral := _neutral(cells)).equals(cells):
                neutralised.append(name)
                cells = neutral
        names.append(label)
        columns.append(cells)
    if neutralised:
        warn_of_loss(f"Text in {shorten(neutralised)} that a spreadsheet would run as a formula gets an apostrophe.")

    delimiter = _delimiter_of(path)
    with _open(path, "wb") as file:
        size = _write_rows(file, names, delimiter)
        for start in range(0, len(sheet.frame), ROWS_AT_ONCE):
            size += _write_rows(file, [cells[start : start + ROWS_AT_ONCE] for cells in columns], delimiter)
    require_complete(path, lambda written: _size_of_text(written) == size)


def _open(path: Path, mode: str) -> IO[bytes]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, mode, compresslevel=6)  # type: ignore[return-value]
    return path.open(mode)


def _size_of_text(path: Path) -> int:
    with _open(path, "rb") as file:
        return file.seek(0, io.SEEK_END)


def _write_rows(file: IO[bytes], columns: list[pa.Array], delimiter: str) -> int:
    """Return the number of bytes."""
    lines = pc.binary_join_element_wise(*(_quoted(cells, delimiter) for cells in columns), delimiter)
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
    file.write(text)
    file.write(b"\n")
    return text.size + 1


def _neutral(cells: pa.Array) -> pa.Array:
    risky = matches(cells, _FORMULA)
    if not risky.any():
        return cells
    return pc.if_else(risky & ~matches(cells, _NUMBER), pc.binary_join_element_wise("'", cells, ""), cells)


def _quoted(cells: pa.Array, delimiter: str) -> pa.Array:
    needed = matches(cells, f'["\r\n{delimiter}]')
    if not needed.any():
        return cells
    return pc.if_else(needed, pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', ""), cells)
