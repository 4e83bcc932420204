"""CSV and TSV, plain or gzipped."""

import codecs
import csv
import gzip
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.tables.layout import HEAD_ROWS, find_header, tidy
from hpfilter_train.io.tables.output import cell_text
from hpfilter_train.io.tables.sheet import Sheet, text_column

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".csv.gz", ".tsv.gz")
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_BATCH = 1 << 17


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    text = _decode(path, notes)
    declared = re.match(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', text)
    text = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else _find_delimiter(text)
    if delimiter != ("\t" if ".tsv" in path.name.lower() else ","):
        notes.append(f"{_DELIMITERS.get(delimiter, repr(delimiter))} separate the columns")
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +(?=\r?$)", "", text)
    csv.field_size_limit(1 << 30)
    stream = io.StringIO(text, newline="")
    head, ends = [], [0]
    for row in islice(_rows(stream, delimiter), HEAD_ROWS):
        head.append(row)
        ends.append(stream.tell())
    names, start = find_header(head, path, notes)
    columns = _columns(text[ends[start] :], delimiter, max(map(len, head[start:]), default=0), path, start)
    columns += [pa.array([""] * len(columns[0]))] * (len(names) - len(columns)) if columns else []
    frame, rows = tidy(names, list(map(text_column, columns)), start + 1, path, notes)
    return Sheet(frame, rows, delimiter=delimiter)


def _decode(path: Path, notes: list[str]) -> str:
    data = path.read_bytes()
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    zeros = data[:400:2].count(0), data[1:400:2].count(0)
    if encoding is None and max(zeros) > len(data[:400]) / 3 and min(zeros) < 5:
        encoding = "utf-16-be" if zeros[0] > zeros[1] else "utf-16-le"
    if encoding is None:
        # Loggers leave zero bytes at the end of a file, and DOS left a Ctrl-Z.
        data = data.rstrip(b"\0\x1a")
        if b"\0" in data or data.startswith((b"PK\3\4", b"\xd0\xcf")):
            raise InputError(f"{path} is not a text file. Give it the ending of its real format, or save it as CSV.")
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig").lstrip("\ufeff")
    notes.append(f"the encoding is {encoding or 'Windows-1252'}")
    return data.decode(encoding or "cp1252")


def _rows(stream: io.StringIO, delimiter: str, strict: bool = False) -> "csv.Reader":  # type: ignore[name-defined]
    return csv.reader(iter(stream.readline, ""), delimiter=delimiter, skipinitialspace=delimiter == " ", strict=strict)


def _find_delimiter(text: str) -> str:
    def regularity(delimiter: str) -> float:
        rows = [row for row in islice(_rows(io.StringIO(text[: 1 << 18], newline=""), delimiter), HEAD_ROWS) if row]
        widths = Counter(len(row) for row in rows[len(rows) // 3 :] if len(row) > 1)
        return sum(widths.values()) / max(1, len(rows) - len(rows) // 3)

    # In order of how seldom the character is part of a value: 1,5;2,5 has semicolons between its columns.
    scores = {delimiter: regularity(delimiter) for delimiter in _DELIMITERS}
    enough = 0.9 * max(list(scores.values())[:-1])
    return next((delimiter for delimiter, score in scores.items() if score >= enough and score > 0.3), ",")


def _columns(body: str, delimiter: str, width: int, path: Path, skipped: int) -> list[pa.Array]:
    names = list(map(str, range(width)))
    # Arrow is much faster, but takes only rows of one length, and does not notice a quote left open.
    if delimiter != " " and width and body.count('"') % 2 == 0 and f'{delimiter} "' not in body:
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(body.encode()),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values='"' in body, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            return [column.combine_chunks() for column in table.columns]
    rows: list[list[str]] = []
    spaced = delimiter == " " or f'{delimiter} "' in body
    try:
        rows.extend(
            csv.reader(io.StringIO(body, newline=""), delimiter=delimiter, skipinitialspace=spaced, strict=True)
        )
    except csv.Error as error:
        raise InputError(
            f"Row {skipped + len(rows) + 1} of {path} has a quote that is not closed properly ({error}). Close or "
            "remove it."
        ) from error
    return [pa.array(cells, pa.string()) for cells in zip_longest(*rows, fillvalue="")]


def _neutral(cells: pa.Array) -> pa.Array:
    """With an apostrophe before text that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(cells, r"^([\t\r]|\s*[=+@-])")
    number = pc.match_substring_regex(cells, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
    return pc.if_else(pc.and_not(risky, number), pc.binary_join_element_wise("'", cells, ""), cells)


def _quoted(cells: pa.Array, delimiter: str) -> pa.Array:
    needed = pc.match_substring_regex(cells, f'["\r\n{delimiter}]')
    if not pc.any(needed).as_py():
        return cells
    return pc.if_else(needed, pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', ""), cells)


def write(sheet: Sheet, path: Path) -> None:
    """Cells that came from a text file pass unchanged: `sheet.extra["verbatim"]` names their columns."""
    delimiter, frame = "\t" if ".tsv" in path.name.lower() else ",", sheet.frame
    verbatim = sheet.extra.get("verbatim", ())
    names = [str(name) if name in verbatim else _neutral(pa.array([str(name)]))[0].as_py() for name in frame.columns]
    columns = [
        _neutral(cell_text(column)) if name not in verbatim and column.dtype.kind not in "iufbM" else cell_text(column)
        for name, column in frame.items()
    ]
    with gzip.open(path, "wb", 6) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        file.write(f"{delimiter.join(_quoted(pa.array(names), delimiter).to_pylist())}\n".encode())
        for start in range(0, len(frame), _BATCH):
            lines = pc.binary_join_element_wise(
                *(_quoted(cells[start : start + _BATCH], delimiter) for cells in columns), delimiter
            )
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            file.write(b"\n")
