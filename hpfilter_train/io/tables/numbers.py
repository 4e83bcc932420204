"""Numbers written as text, with either decimal mark and any thousands separator."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import DECIMAL_MARKS, ReadOptions, is_number, per_channel
from hpfilter_train.io.tables.sheet import Sheet, is_text, matches, stripped

MISSING_WORDS = (
    "",
    "na",
    "nan",
    "-nan",
    "n/a",
    "#n/a",
    "#na",
    "n.a.",
    "<na>",
    "null",
    "none",
    ".",
    "..",
    "-",
    "--",
    "–",
    "—",
)
_SPACES = " '’\xa0\u202f\u2009"


def _pattern(mark: str, group: str) -> str:
    # The second form of grouping is the Indian one.
    grouped = rf"[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    return rf"^[+\-−]?(((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"


_STYLES = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # NaN in gaps and strays
    strays: np.ndarray  # cells that are neither a number nor a gap
    text: pa.Array | None = None  # the cells with decimal points, if the file has them otherwise
    labels: bool = False  # digits that are no quantity, such as 007


class NumberReader:
    """Reads a sheet's columns, and settles the decimal mark from all of them."""

    def __init__(self, sheet: Sheet, options: ReadOptions, notes: list[str]) -> None:
        self.sheet, self.notes = sheet, notes
        self.style = DECIMAL_MARKS.get(options.decimal or "")
        self.gaps = pa.array(
            [*MISSING_WORDS, *(word.lower() for _, word in per_channel(options.missing) if not is_number(word))]
        )
        self._read: dict[Any, Numbers] = {}

    def is_numeric(self, name: Any) -> bool:
        """Whether most of the column's cells that hold something hold a number."""
        column = self.sheet.frame[name]
        if not _is_written(column):
            return column.dtype.kind in "iuf" or (column.dtype.kind == "O" and bool(column.notna().any()))
        cells = self._cells(name).drop_null()
        cells = _with_signs(cells.take(np.arange(0, len(cells), max(1, len(cells) // 2000))))
        return len(cells) > 0 and (matches(cells, _STYLES["point"]) | matches(cells, _STYLES["comma"])).mean() >= 0.5

    def __getitem__(self, name: Any) -> Numbers:
        if name not in self._read:
            self._read[name] = self._parse(name)
        return self._read[name]

    def strict(self, name: Any, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        numbers = self[name]
        if len(strays := np.arange(len(numbers.strays))[rows][numbers.strays[rows]]):
            word = str(self.sheet.frame[name].iloc[strays[0]]).strip()
            more = f" (and {len(strays) - 1} more like it)" if len(strays) > 1 else ""
            raise InputError(
                f"Column {name!r} holds {word!r} {self.sheet.place(strays[0])}{more}, which is not a number. Correct "
                f"it, treat it as a gap with --missing={word!r}, or leave the column out with --channels NAMES."
            )
        return numbers.values[rows]

    def _cells(self, name: Any) -> pa.Array:
        cells = stripped(self.sheet.frame[name])
        return pc.if_else(pc.is_in(pc.ascii_lower(cells), self.gaps), None, cells)

    def _parse(self, name: Any) -> Numbers:
        column = self.sheet.frame[name]
        if not _is_written(column):
            if column.dtype.kind in "Mm":
                return Numbers(np.full(len(column), np.nan), column.notna().to_numpy())
            dtype = np.float32 if column.dtype.kind == "f" and column.dtype.itemsize <= 4 else np.float64
            return Numbers(column.to_numpy(dtype, na_value=np.nan), np.zeros(len(column), bool))
        cells = self._cells(name)
        labels = bool(pc.any(pc.match_substring_regex(cells, r"^(0\d+|\d{17,})$")).as_py())
        if self.style != "comma" and (self.style or self.sheet.delimiter != ";"):
            try:
                values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
                if self.style or not self._file_uses_commas(name, cells):
                    return Numbers(values, np.zeros(len(column), bool), None, labels)
            except pa.ArrowInvalid:
                pass
        if not (signed := _with_signs(cells)).equals(cells):
            self.notes.append("(5) and 5- are negative")
        cells = signed
        style = self.style or self._style_of(name, cells.fill_null(""))
        valid = matches(cells.fill_null(""), _STYLES[style])
        plain = pc.replace_substring_regex(cells, f"[{',' if style == 'point' else '.'}{_SPACES}]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        values = pc.if_else(valid, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
        strays = ~valid & cells.is_valid().to_numpy(zero_copy_only=False)
        return Numbers(values, strays, pc.if_else(valid, plain, stripped(column)), labels)

    def _file_uses_commas(self, name: Any, cells: pa.Array) -> bool:
        """Whether 1.234 may be a thousand, because the other columns have decimal commas."""
        head = cells.drop_null()[:2000]
        unsure = len(head) and matches(head, _STYLES["comma"]).all() and matches(head, r"\.").any()
        return bool(unsure) and self._evidence(self._others(name)) == {"comma"}

    def _others(self, name: Any) -> list[pa.Array]:
        frame = self.sheet.frame
        names = [other for other in frame.columns if other != name and _is_written(frame[other])]
        return [stripped(frame[other].iloc[:20000]) for other in names if self.is_numeric(other)]

    @staticmethod
    def _evidence(columns: Sequence[pa.Array]) -> set[str]:
        """The style with the most cells that only it can read."""
        point = comma = 0
        for cells in columns:
            first, second = (matches(cells, pattern) for pattern in _STYLES.values())
            point, comma = point + (first & ~second).sum(), comma + (second & ~first).sum()
        return {"point" if point >= comma else "comma"} if point or comma else set()

    def _style_of(self, name: Any, cells: pa.Array) -> str:
        unsure = matches(cells, r"^[+\-−]?[1-9]\d{0,2}[.,]\d{3}$")
        styles = self._evidence([cells]) or (self._evidence(self._others(name)) if unsure.any() else {"point"})
        if not styles:
            index = int(unsure.argmax())
            if "." in cells[index].as_py() and self.sheet.delimiter != ";":
                return "point"
            raise InputError(
                f"Column {name!r} holds {cells[index].as_py()!r} {self.sheet.place(index)}, and nothing in the file "
                "tells whether that mark separates decimals or thousands. Add --decimal point or --decimal comma."
            )
        if styles == {"comma"} and "decimal commas" not in self.notes:
            self.notes.append("decimal commas")
        return styles.pop()


def _with_signs(cells: pa.Array) -> pa.Array:
    """Accounts write a negative number in brackets, or with the minus behind it."""
    return pc.replace_substring_regex(cells, r"^(?:\((\d[^()]*)\)|(\d[^-]*)-)$", r"-\1\2")


def _is_written(column: pd.Series) -> bool:
    """Whether the cells are text, and not typed numbers, which need no decimal mark."""
    if column.dtype == object or "decimal" in str(column.dtype):
        present = column.dropna()
        return not all(isinstance(cell, int | float | Decimal) and not isinstance(cell, bool) for cell in present)
    return is_text(column)
