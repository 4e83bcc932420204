"""Reads the time of each row from the columns that hold it."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, shorten
from hpfilter_train.io.tables import dates
from hpfilter_train.io.tables.dates import Stamps, as_durations
from hpfilter_train.io.tables.names import words
from hpfilter_train.io.tables.numbers import NumberReader, are_whole
from hpfilter_train.io.tables.sheet import Sheet, is_text, matches, stripped
from hpfilter_train.io.tables.time_columns import Holds, TimeFinder
from hpfilter_train.io.tables.time_parts import PARTS, PARTS_OF_DAY, days_from_parts, seconds_from_hours

# Of each way to count time in a number: the origin, and the microseconds in a unit.
_EPOCHS = {"unix": ("1970-01-01", 1e6), "unix_ms": ("1970-01-01", 1e3), "excel": ("1899-12-30", 864e8)}
# The numbers that are taken for such a count: about 1980 to 2100, and 1955 to 2065 in a spreadsheet.
_USUAL_COUNTS = {"unix": (3e8, 4e9), "unix_ms": (3e11, 4e12), "excel": (2e4, 6e4)}
MOST_MICROSECONDS = 2e17
_ZERO = np.datetime64(0, "us")
_PACKED_DATE = r"^(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])([0-3]\d([0-2]\d([0-5]\d([0-5]\d)?)?)?)?$"


def is_packed_date(values: np.ndarray) -> bool:
    """Whether all are dates written as one number, from 202403 to 20240301143000."""
    if not len(values) or not are_whole(values) or np.abs(values).max() >= 1e15:
        return False
    return bool(matches(_digits(values), _PACKED_DATE).all())


def _digits(values: np.ndarray) -> pa.Array:
    return pa.array(values.astype(np.int64)).cast(pa.string())


class TimeReader:
    """Turns columns into stamps, or says which row has no valid time.

    >>> sheet = Sheet(pd.DataFrame({"Year": [2024], "DoY": [32], "Hour": [0.5]}), np.arange(1))
    >>> reader = TimeReader(sheet, NumberReader(sheet, ReadOptions(), []), ReadOptions(), [])
    >>> reader.read(["Year", "DoY", "Hour"]).iso().to_pylist()
    ['2024-02-01 00:30:00']
    """

    def __init__(self, sheet: Sheet, numbers: NumberReader, options: ReadOptions, notes: list[str]) -> None:
        self.finder = TimeFinder(sheet, numbers, options)
        self._sheet = sheet
        self._numbers = numbers
        self._notes = notes
        self._spelling = spelling = options.date_format
        self._has_pattern = spelling is not None and "%" in spelling
        if spelling and not self._has_pattern and spelling not in (*dates.ORDERS, *_EPOCHS, "number"):
            raise InputError(
                f"The date format {spelling!r} is unknown. Use {spelled('date_format')} with dmy, mdy, ymd, unix, "
                "unix_ms, excel, number, or a pattern such as %d/%m/%Y."
            )

    def read(self, names: list[Hashable]) -> Stamps:
        if len(names) == 1:
            return self.read_column(names[0])
        parts = self.finder.parts(names)
        if "year" in parts:
            date_parts = {part: name for part, name in parts.items() if part not in PARTS_OF_DAY}
            stamps = self._from_parts(date_parts)
            rest = [name for name in names if name not in date_parts.values()]
        else:
            parts = self.finder.parts(names, after=names[0])
            stamps = self.read_column(names[0])
            rest = names[1:]
            if not stamps.is_dated and not stamps.elapsed:
                # Numbered days, without a year.
                stamps = Stamps(_ZERO + as_durations(stamps.wall * 86_400), keep=True, elapsed=True)
        part_of = {name: part for part, name in parts.items() if part in PARTS_OF_DAY}
        for name in rest:
            stamps = self._with_time_of_day(stamps, name, part_of.get(name), names)
        if stamps.elapsed:
            return Stamps((stamps.wall - _ZERO) / np.timedelta64(1, "s"), keep=True, elapsed=True)
        return stamps

    def read_column(self, name: Hashable) -> Stamps:
        column = self._sheet.frame[name]
        holds = self.finder.holds(name)
        if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
            self._require(column.notna().to_numpy(), name, "is empty")
            return dates.from_typed(column)
        if self._has_pattern and column.dtype.kind != "m":
            stamps = self._from_text(stripped(column), name, self._spelling)
        elif holds in (Holds.CLOCK, Holds.DURATIONS):
            return Stamps(self._seconds(name), keep=True, elapsed=True)
        elif holds is Holds.NUMBERS:
            return self._from_numbers(name)
        elif holds is Holds.NAMES_WITH_DATES:
            inside = [dates.date_inside(cell) or cell for cell in stripped(column).to_pylist()]
            return replace(self._from_text(pa.array(inside), name), keep=True)
        else:
            stamps = self._from_text(stripped(column), name, self._spelling if self._spelling in dates.ORDERS else None)
        return stamps if is_text(column) and holds is not Holds.NUMBERS else replace(stamps, keep=True)

    def _with_time_of_day(self, stamps: Stamps, name: Hashable, part: str | None, names: list[Hashable]) -> Stamps:
        holds = self.finder.holds(name)
        if stamps.is_dated and holds in (Holds.CLOCK, Holds.DATES) and is_text(self._sheet.frame[name]):
            days = Stamps(stamps.wall.astype("datetime64[D]")).iso()
            joined = self._from_text(pc.binary_join_element_wise(days, stripped(self._sheet.frame[name]), " "), name)
            return replace(joined, keep=stamps.keep, elapsed=stamps.elapsed)
        if not stamps.is_dated or holds not in (Holds.NUMBERS, Holds.DURATIONS):
            raise InputError(
                f"Cannot put a time together from {shorten(names)}. Give {spelled('time')} a date and a time such as "
                f"14:30, or columns named {', '.join(PARTS)}."
            )
        if holds is Holds.DURATIONS:
            seconds = self._seconds(name)
        elif part in ("minute", "second"):
            seconds = self._values(name) * (60 if part == "minute" else 1)
        else:
            seconds = seconds_from_hours(self._hours(name, part))
            self._require(~np.isnan(seconds), name, "is no time of day")
        return replace(stamps, wall=stamps.wall + as_durations(seconds), digits=None)

    def _hours(self, name: Hashable, part: str | None) -> np.ndarray:
        values = self._values(name)
        # A spreadsheet counts the time in days.
        if part is None and values.max() < 1:
            return np.round(values * 86_400, 3) / 3600
        # 18.30 is half past six, where every cell could be a clock's and some could not be a quarter of an hour.
        as_clock = matches(stripped(self._sheet.frame[name]), r"^\d\d?[.,][0-5]\d$").all()
        return np.rint(values * 100) if as_clock and values.max() >= 1 and (values * 4 % 1).any() else values

    def _from_parts(self, names: dict[str, Hashable]) -> Stamps:
        days = days_from_parts({part: self._part(part, name) for part, name in names.items()})
        self._require(~np.isnat(days), " + ".join(map(str, names.values())), "is not a date")
        return Stamps(days, keep=True)

    def _part(self, part: str, name: Hashable) -> np.ndarray:
        if part not in ("month", "quarter") or self._numbers.is_numeric(name):
            return self._values(name)
        # March and Q2 are read as dates of any one year.
        in_a_year = pc.binary_join_element_wise(stripped(self._sheet.frame[name]), "2000", " ")
        month = pd.DatetimeIndex(self._from_text(in_a_year, name).wall).month.to_numpy()
        return month if part == "month" else (month + 2) // 3

    def _from_numbers(self, name: Hashable) -> Stamps:
        values = self._values(name)
        count = self._spelling
        if count is None or count in dates.ORDERS:
            if words(name) == ["year"] and np.isin(values, np.arange(1000, 3000)).all():
                return Stamps(days_from_parts({"year": values}), keep=True, digits=dates.YEAR_DIGITS)
            count = self._guess_count(name, values)
            # 2024030114 is also a Unix time, in 2034.
            if is_packed_date(values) and (count != "unix" or len(np.unique(values)) > 2):
                return self._from_packed(name, values)
            if count != "number":
                self._notes.append(f"{name!r} counts {count} time ({spelled('date_format', 'number')} if not)")
        if count == "number":
            return Stamps(values, keep=True)
        origin, unit = _EPOCHS[count]
        self._require(np.abs(values * unit) < MOST_MICROSECONDS, name, f"is too large for {count} time")
        # A fraction of a day in a spreadsheet is exact to the millisecond at best.
        ticks = np.round(values * unit, -3 if count == "excel" else 0).astype(np.int64)
        return Stamps(np.datetime64(origin, "us") + ticks * np.timedelta64(1, "us"), keep=count != "excel")

    def _from_packed(self, name: Hashable, values: np.ndarray) -> Stamps:
        text = pc.replace_substring_regex(_digits(values), r"^(\d{4})(\d\d)$", r"\1-\2")
        stamps = self._from_text(pc.replace_substring_regex(text, r"^(\d{10})$", r"\100"), name)
        return replace(stamps, keep=True, digits=len(str(int(values.max()))))

    @staticmethod
    def _guess_count(name: Hashable, values: np.ndarray) -> str:
        for count, (low, high) in _USUAL_COUNTS.items():
            is_named = count != "excel" or {"date", "datetime", "datum", "timestamp"} & set(words(name))
            if is_named and low < values.min() and values.max() < high:
                return count
        return "number"

    def _seconds(self, name: Hashable) -> np.ndarray:
        """Durations, or times of day as the time since midnight."""
        column = self._sheet.frame[name]
        if column.dtype.kind == "m":
            self._require(column.notna().to_numpy(), name, "is empty")
            return pa.array(column).to_pandas().dt.total_seconds().to_numpy(float)
        cells = stripped(column)
        if self.finder.holds(name) is Holds.CLOCK and not matches(cells, r"^\d+:\d\d(:[\d.]+)?$").all():
            stamps = self._from_text(pc.binary_join_element_wise("1970-01-01", cells, " "), name)
            return (stamps.wall - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        seconds = dates.seconds_from_text(cells)
        self._require(~np.isnan(seconds), name, "is empty or not a duration")
        return seconds

    def _from_text(self, cells: pa.Array, name: Hashable, spelling: str | None = None) -> Stamps:
        return dates.from_text(cells, name, spelling, self._sheet.place, self._notes)

    def _values(self, name: Hashable) -> np.ndarray:
        values = self._numbers[name].values.astype(float)
        self._require(np.isfinite(values), name, "is empty or not a number")
        return values

    def _require(self, good: np.ndarray, name: Hashable, problem: str) -> None:
        if not good.all():
            raise InputError(
                f"{name!r} {problem} {self._sheet.place(int(good.argmin()))}. Correct it, delete the row, or leave it "
                f"out with {spelled('where', 'CONDITION')}."
            )
