"""Numbers written as text, with either decimal mark and any thousands separator."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.data.categories import numbered
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import DECIMAL_MARKS, ReadOptions, is_number, match_names, per_channel
from hpfilter_train.io.quality import also_missing
from hpfilter_train.io.tables.sheet import Sheet, as_mask, is_text, matches, stripped

MISSING_WORDS = (
    *("", "na", "nan", "-nan", "n/a", "#n/a", "#na", "n.a.", "<na>", "null", "none"),
    *(".", "..", "...", ":", "-", "--", "–", "—"),
)
_SPACES = " '’\xa0\u202f\u2009"
# Accounts write a negative number in brackets, or with the minus behind it.
_ACCOUNTING = r"^(?:\((\d[^()]*)\)|(\d[^-]*)-)$"
# A laboratory writes a value beyond its limit of detection or range as <0.05 or >2000.
_BEYOND_A_LIMIT = r"^([<>≤≥]=?) *([-+.,]?\d[\d.,]*([eE][-+]?\d+)?)$"
# 1.234 may be a fraction or a thousand.
_AMBIGUOUS = r"^[+\-−]?[1-9]\d{0,2}[.,]\d{3}$"
# Digits that are no quantity: 007, or more than a float is sure to hold.
_LABEL = r"^(0\d+|\d{16,})$"
LEAST_LABEL = 1e15
_REFERENCE = r"^\(\d\)$"
SAMPLED_CELLS, MOST_WORDS = 2000, 12
_NO_TEXT = pa.scalar(None, pa.string())


def _pattern(mark: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+"
    indian = rf"[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    digits = rf"(\d+|{grouped}|{indian})([{mark}]\d*)?|[{mark}]\d+"
    return rf"^[+\-−]?(({digits})([eE][+-]?\d+)?|(?i:inf|infinity))$"


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # NaN in gaps and strays
    strays: np.ndarray  # cells that are neither a number nor a gap
    text: pa.Array | None = None  # the cells with decimal points, if the file has them otherwise
    censored: np.ndarray | None = None  # the cells that give only a limit, if there are any


@dataclass(frozen=True)
class _Survey:
    """What a column's distinct cells look like."""

    is_numeric: bool  # most cells that hold something hold a number
    mark: str | None = None  # the decimal mark, if some cells can be read with only one
    ambiguous: str | None = None  # a cell that the two marks read differently
    has_labels: bool = False
    floats: np.ndarray | None = None  # the values with a decimal point, if every cell is plain enough for Arrow


class NumberReader:
    """Reads a sheet's columns. One that does not show its decimal mark has that of the other columns.

    >>> sheet = Sheet(pd.DataFrame({"a": ["1.500", "NA"], "b": ["0,5", "2"]}), np.arange(2))
    >>> NumberReader(sheet, ReadOptions(), [])["a"].values.tolist()
    [1500.0, nan]
    """

    def __init__(self, sheet: Sheet, options: ReadOptions, notes: list[str]) -> None:
        self._sheet = sheet
        self._options = options
        self._notes = notes
        self._surveys: dict[Hashable, _Survey] = {}
        self._numbers: dict[Hashable, Numbers] = {}
        names = list(sheet.frame.columns)
        self._gap_words: dict[Hashable, list[str]] = {name: list(MISSING_WORDS) for name in names}
        for wanted, word in per_channel(options.missing):
            if not is_number(word) and not re.match(_BEYOND_A_LIMIT, word):
                for name in names if wanted is None else match_names([wanted], names, spelled("missing")):
                    self._gap_words[name].append(word.lower())

    def is_numeric(self, name: Hashable) -> bool:
        """Whether most of the column's cells that hold something hold a number."""
        return self._survey(name).is_numeric

    def is_quantity(self, name: Hashable) -> bool:
        """Whether the column holds numbers, and neither labels such as 007 nor lists such as 3,5 beside 0.5."""
        survey = self._survey(name)
        is_list = survey.mark == "comma" and self._sheet.delimiter == "," and self._file_mark == "point"
        return survey.is_numeric and not survey.has_labels and not is_list

    def shown_mark(self, names: Iterable[Hashable]) -> str | None:
        """The decimal mark that is given, or else the one that most of these columns show."""
        if self._options.decimal is not None:
            return DECIMAL_MARKS[self._options.decimal]
        votes = Counter(self._survey(name).mark for name in names if self.is_numeric(name))
        if not votes["point"] and not votes["comma"]:
            return None
        return "point" if votes["point"] >= votes["comma"] else "comma"

    def __getitem__(self, name: Hashable) -> Numbers:
        if name not in self._numbers:
            self._numbers[name] = self.parse(name, self._sheet.frame[name])
        return self._numbers[name]

    def strict(self, name: Hashable) -> np.ndarray:
        """The column's values, if every cell is a number or a gap."""
        numbers = self[name]
        strays = np.flatnonzero(numbers.strays & ~np.asarray(self._sheet.formulas.get(name, False)))
        if not len(strays):
            return numbers.values
        found = stripped(self._sheet.frame[name].iloc[strays]).unique().to_pylist()
        more = f" (and {len(strays) - 1} more like it)" if len(strays) > 1 else ""
        # An option's list would split a word at its comma, and a reading such as 'about 3.5' is no gap.
        can_be_listed = len(found) <= MOST_WORDS and not re.search(r"[,=]|[<>≤≥~≈] *\d|\d\.\d", " ".join(found))
        as_gap = f" treat it as a gap with {also_missing(self._options, *found)}," if can_be_listed else ""
        raise InputError(
            f"Column {name!r} holds {found[0]!r} {self._sheet.place(strays[0])}{more}, which is not a number. Correct "
            f"it,{as_gap} or leave the column out with {spelled('channels', 'NAMES')}."
        )

    def holds_words(self, name: Hashable) -> bool:
        column = self._sheet.frame[name]
        return is_text(column) and not self.is_numeric(name) and self.count_gaps(name, column) < len(column)

    def words(self, name: Hashable) -> tuple[np.ndarray, list[object]]:
        """A column of text as numbered classes."""
        cells = self._without_gaps(name, self._sheet.frame[name])
        return numbered(cells.to_numpy(zero_copy_only=False), as_mask(cells.is_null()))

    def count_gaps(self, name: Hashable, column: pd.Series) -> int:
        return self._without_gaps(name, column).null_count if is_text(column) else int(pd.isna(column).sum())

    def parse(self, name: Hashable, column: pd.Series) -> Numbers:
        """`column`, read as the sheet's column of that name is. It may have further rows."""
        numbers = self._parse(name, column)
        if not is_text(column) or not (censored := matches(stripped(column), _BEYOND_A_LIMIT) & ~numbers.strays).any():
            return numbers
        signs = pc.replace_substring_regex(stripped(column), _BEYOND_A_LIMIT, r"\1")
        # Half the limit is the usual substitute for a non-detect.
        is_halved = censored & matches(signs, "[<≤]") & (numbers.values > 0)
        if (text := numbers.text) is not None:
            text = pc.if_else(censored, pc.binary_join_element_wise(signs, text, ""), text)
        self._notes.append("cells such as <0.05 stay as they are, and count as half their limit")
        return replace(numbers, values=np.where(is_halved, 0.5, 1) * numbers.values, text=text, censored=censored)

    def _parse(self, name: Hashable, column: pd.Series) -> Numbers:
        if column.dtype.kind in "Mm":
            return Numbers(np.full(len(column), np.nan), column.notna().to_numpy())
        if not is_text(column):
            dtype = np.float32 if column.dtype.kind == "f" and column.dtype.itemsize <= 4 else np.float64
            return Numbers(column.to_numpy(dtype, na_value=np.nan), np.zeros(len(column), bool))
        floats = self._survey(name).floats
        if floats is not None and len(floats) == len(column) and self._mark_of(name) == "point":
            return Numbers(floats, np.zeros(len(column), bool))
        typed = _typed_numbers(column)
        if not typed.any():
            return self._parse_text(name, column)
        # A worksheet's column may mix numbers, which have no decimal mark, with text.
        written = self._parse_text(name, column.astype(object).mask(typed, None))
        values = written.values.copy()
        values[typed] = column[typed].to_numpy(np.float64, na_value=np.nan)
        text = None if written.text is None else pc.if_else(typed, stripped(column), written.text)
        return Numbers(values, written.strays, text)

    def _parse_text(self, name: Hashable, column: pd.Series) -> Numbers:
        cells = self._without_gaps(name, column)
        mark = self._mark_of(name)
        signed = _with_signs(cells)
        if not signed.equals(cells):
            self._notes.append("(5) and 5- are negative")
        valid = matches(signed, _WITH_POINT if mark == "point" else _WITH_COMMA)
        ungrouped = pc.replace_substring_regex(signed, f"[{',' if mark == 'point' else '.'}{_SPACES}]", "")
        plain = pc.replace_substring(pc.replace_substring(ungrouped, ",", "."), "−", "-")
        strays = ~valid & as_mask(cells.is_valid())
        return Numbers(_as_floats(pc.if_else(valid, plain, None)), strays, pc.if_else(valid, plain, stripped(column)))

    def _without_gaps(self, name: Hashable, column: pd.Series) -> pa.Array:
        cells = stripped(column)
        cells = pc.if_else(
            pc.is_in(pc.utf8_lower(cells), pa.array(self._gap_words[name], pa.string())), _NO_TEXT, cells
        )
        # Without any plain number they may be classes, such as <18 and >65.
        if matches(cells, _BEYOND_A_LIMIT).any() and matches(stripped(self._sheet.frame[name]), r"^[-+.,]?\d").any():
            return pc.replace_substring_regex(cells, _BEYOND_A_LIMIT, r"\2")
        return cells

    def _survey(self, name: Hashable) -> _Survey:
        if name not in self._surveys:
            self._surveys[name] = self._surveyed(name)
        return self._surveys[name]

    def _surveyed(self, name: Hashable) -> _Survey:
        column = self._sheet.frame[name]
        if column.dtype.kind in "iu":
            values = column.to_numpy(np.float64, na_value=0)
            return _Survey(True, has_labels=bool((np.abs(values) >= LEAST_LABEL).any()))
        if not is_text(column):
            return _Survey(column.dtype.kind == "f")
        typed = _typed_numbers(column)
        if typed.any():
            return _survey_text(self._without_gaps(name, column[~typed]).drop_null(), int(typed.sum()))
        cells = self._without_gaps(name, column)
        try:
            # A cast that fails is slow, so it fails on a few cells first.
            _as_floats(cells[:SAMPLED_CELLS])
            return _survey_plain(cells.drop_null(), _as_floats(cells))
        except pa.ArrowInvalid:
            return _survey_text(cells.drop_null(), 0)

    @cached_property
    def _file_mark(self) -> str | None:
        return self.shown_mark(self._sheet.frame.columns)

    def _mark_of(self, name: Hashable) -> str:
        if self._options.decimal is not None:
            return DECIMAL_MARKS[self._options.decimal]
        survey = self._survey(name)
        mark = survey.mark
        if mark is None and survey.ambiguous is not None:
            mark = self._file_mark
            is_open = mark is None and ("," in survey.ambiguous or self._sheet.delimiter == ";")
            # Where commas separate the columns, another column's "3,5" may as well be a list.
            if is_open or (mark == "comma" and self._sheet.delimiter == "," and "." in survey.ambiguous):
                raise self._unknown_mark(name, survey.ambiguous)
        if mark == "comma":
            self._notes.append("decimal commas")
        return mark or "point"

    def _unknown_mark(self, name: Hashable, cell: str) -> InputError:
        index = _with_signs(self._without_gaps(name, self._sheet.frame[name])).index(cell).as_py()
        return InputError(
            f"Column {name!r} holds {cell!r} {self._sheet.place(index)}, and nothing in the file tells whether that "
            f"mark separates decimals or thousands. Add {spelled('decimal', 'point')} or {spelled('decimal', 'comma')}."
        )


def are_whole(values: np.ndarray) -> bool:
    """Whether all are whole numbers, without a gap."""
    return bool((np.isfinite(values) & (values == np.floor(values))).all())


def _survey_plain(cells: pa.Array, floats: np.ndarray) -> _Survey:
    """The common case, which needs no search for the decimal comma."""
    if not len(cells):
        return _Survey(False)
    has_point = as_mask(pc.match_substring(cells, "."))
    has_labels = not has_point.all() and bool(matches(cells.filter(~has_point), _LABEL).any())
    if not has_point.any():
        return _Survey(True, has_labels=has_labels, floats=floats)
    fractions = cells if has_point.all() else cells.filter(has_point)
    if matches(fractions[:SAMPLED_CELLS], _AMBIGUOUS).all() and matches(fractions[SAMPLED_CELLS:], _AMBIGUOUS).all():
        return _Survey(True, None, fractions[0].as_py(), has_labels, floats)
    return _Survey(True, "point", None, has_labels, floats)


def _survey_text(cells: pa.Array, typed_numbers: int) -> _Survey:
    # Dates and names show in a sample, which spares the search through all of them.
    sample = _with_signs(cells.take(np.arange(0, len(cells), max(1, len(cells) // SAMPLED_CELLS))))
    if not typed_numbers and not (matches(sample, _WITH_POINT) | matches(sample, _WITH_COMMA)).any():
        return _Survey(False)
    counted = cells.value_counts()
    distinct = _with_signs(counted.field("values"))
    counts = counted.field("counts").to_numpy()
    point = matches(distinct, _WITH_POINT)
    comma = matches(distinct, _WITH_COMMA)
    numbers = typed_numbers + counts[point | comma].sum()
    if not numbers or 2 * numbers < typed_numbers + len(cells):
        return _Survey(False)
    only_point, only_comma = counts[point & ~comma].sum(), counts[comma & ~point].sum()
    either = distinct.filter(point & comma)
    refers_to_notes = not typed_numbers and matches(counted.field("values"), _REFERENCE).all()
    has_labels = bool(refers_to_notes or matches(either, _LABEL).any())
    if only_point or only_comma:
        return _Survey(True, "point" if only_point >= only_comma else "comma", has_labels=has_labels)
    ambiguous = either.filter(matches(either, _AMBIGUOUS))
    return _Survey(True, None, ambiguous[0].as_py() if len(ambiguous) else None, has_labels)


def _with_signs(cells: pa.Array) -> pa.Array:
    if not pc.any(pc.or_(pc.ends_with(cells, ")"), pc.ends_with(cells, "-"))).as_py():
        return cells
    return pc.replace_substring_regex(cells, _ACCOUNTING, r"-\1\2")


def _as_floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _typed_numbers(column: pd.Series) -> np.ndarray:
    """The cells of a column of objects that are numbers already."""
    if column.dtype != object and "decimal" not in str(column.dtype):
        return np.zeros(len(column), bool)
    is_number_type = [isinstance(cell, Real | Decimal) and not isinstance(cell, bool) for cell in column]
    return np.array(is_number_type, bool) & column.notna().to_numpy()
