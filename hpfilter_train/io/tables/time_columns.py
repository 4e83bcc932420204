"""Finds a table's time column or columns, and reads them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, match_names, shorten
from hpfilter_train.io.tables import dates
from hpfilter_train.io.tables.dates import Stamps
from hpfilter_train.io.tables.names import PARTS, time_rank, words
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.sheet import Sheet, is_text, matches, stripped

# Of each way to count time in a number: the origin and the microseconds in a unit.
_EPOCHS = {"unix": ("1970-01-01", 1e6), "unix_ms": ("1970-01-01", 1e3), "excel": ("1899-12-30", 864e8)}
_CLOCK = r"^\d\d?:\d\d"


class NoTimeColumn(InputError):
    pass


def has_time(sheet: Sheet, options: ReadOptions) -> bool:
    try:
        TimeReader(sheet, NumberReader(sheet, options, []), options, []).columns()
    except NoTimeColumn:
        return False
    return True


@dataclass
class TimeReader:
    sheet: Sheet
    numbers: NumberReader
    options: ReadOptions
    notes: list[str]

    def _sample(self, name: Any) -> list[str]:
        column = self.sheet.frame[name]
        return [cell for cell in stripped(column.iloc[:: max(1, len(column) // 40)]).to_pylist() if cell]

    def _kind(self, name: Any) -> str | None:
        if self.sheet.frame[name].dtype.kind == "M":
            return "dates"
        sample = self._sample(name)
        tests = {"dates": dates.looks_like_date, "clock": lambda cell: matches(pa.array([cell]), _CLOCK)[0]}
        for kind, test in tests.items():
            if 2 * sum(map(test, sample)) > len(sample):
                return kind
        if self.numbers.is_numeric(name):
            return "numbers"
        return "inside" if sample and all(map(dates.date_inside, sample)) else None

    def columns(self) -> list[Any]:
        names = list(self.sheet.frame.columns)
        chosen = match_names(self.options.time, names, "--time") if self.options.time else self._guess(names)
        if len(chosen) == 1 and self._kind(chosen[0]) in ("dates", "numbers"):
            # A date alone is of no use if its rows differ by a time of day in another column.
            clocks = [
                name for name in names if (time_rank(name) or self._repeats(chosen[0])) and self._kind(name) == "clock"
            ]
            hours = [name for name in names if words(name) in (["hour"], ["minute"]) and name != chosen[0]]
            if not any(":" in cell and "00:00:00" not in cell for cell in self._sample(chosen[0])):
                chosen += clocks[:1] or (hours if self._kind(chosen[0]) == "dates" else [])
        if chosen != match_names(self.options.time, names, "--time") and "time" not in self.sheet.defaults:
            self.notes.append(f"time is {' + '.join(map(repr, chosen))}")
        return chosen

    def _repeats(self, name: Any) -> bool:
        return bool(self.sheet.frame[name].iloc[:1000].duplicated().any())

    def _guess(self, names: list[Any]) -> list[Any]:
        kinds = {name: self._kind(name) for name in names}
        parts = {words(name)[0]: name for name in names if len(words(name)) == 1 and words(name)[0] in PARTS}
        dated = [name for name in names if kinds[name] == "dates"]
        if not dated and "year" in parts and parts.keys() & {"month", "quarter", "doy"}:
            return [parts[part] for part in PARTS if part in parts]
        counted = [name for name in names if kinds[name] == "numbers" and time_rank(name)]
        named = [name for name in names if time_rank(name) == 3 and self.options.date_format]
        for candidates in (dated, counted, named, [name for name in names if kinds[name] in ("inside", "clock")]):
            best = [name for name in candidates if time_rank(name) == max(map(time_rank, candidates))]
            if len(best) > 1:
                raise InputError(f"More than one column could be the time: {shorten(best)}. Choose with --time NAME.")
            if best:
                return best
        raise NoTimeColumn(
            f"No column looks like a time; the columns are {shorten(names, 40)}. Name it with --time NAME, and give an "
            "unusual spelling with --date-format PATTERN."
        )

    def read(self, names: list[Any]) -> Stamps:
        spelling = self.options.date_format
        if spelling and "%" not in spelling and spelling not in (*dates.ORDERS, *_EPOCHS, "number"):
            raise InputError(
                f"The date format {spelling!r} is unknown. Use --date-format with dmy, mdy, ymd, unix, unix_ms, excel, "
                "number, or a pattern such as %d/%m/%Y."
            )
        first, *rest = names
        if rest and words(first) == ["year"]:
            return self._from_parts(names)
        stamps = self._one(first)
        for name in rest:
            if self._kind(name) == "clock" and stamps.wall.dtype.kind == "M":
                day = Stamps(stamps.wall.astype("datetime64[D]")).iso()
                joined = pc.binary_join_element_wise(day, stripped(self.sheet.frame[name]), " ")
                stamps = replace(self._text(joined, name, None), keep=stamps.keep)
            elif words(name) in (["hour"], ["minute"], ["second"]) and stamps.wall.dtype.kind == "M":
                stamps = replace(stamps, wall=stamps.wall + self._duration(name))
            else:
                raise InputError(
                    f"Cannot add {name!r} to the dates in {first!r}. Use --time DATE,TIME with times like 14:30."
                )
        return stamps

    def _text(self, cells: pa.Array, name: Any, spelling: str | None) -> Stamps:
        return dates.from_text(cells, name, spelling, self.sheet.place, self.notes)

    def _one(self, name: Any) -> Stamps:
        column, kind, spelling = self.sheet.frame[name], self._kind(name), self.options.date_format
        if column.dtype.kind == "M":
            self._require(column.notna().to_numpy(), name, "is empty")
            return dates.from_typed(column)
        if column.dtype.kind == "m":
            self._require(column.notna().to_numpy(), name, "is empty")
            return Stamps(column.dt.total_seconds().to_numpy(float), keep=True)
        if kind == "numbers" and "%" not in (spelling or ""):
            return self._from_numbers(name, spelling)
        cells = stripped(column)
        if kind == "inside" and "%" not in (spelling or ""):
            inside = pa.array([dates.date_inside(cell) or cell for cell in cells.to_pylist()])
            return replace(self._text(inside, name, None), keep=True)
        if kind == "clock":
            stamps = self._text(pc.binary_join_element_wise("1970-01-01", cells, " "), name, None)
            return Stamps((stamps.wall - np.datetime64(0, "s")) / np.timedelta64(1, "s"), keep=True)
        stamps = self._text(cells, name, spelling if spelling not in (*_EPOCHS, "number") else None)
        return stamps if is_text(column) else replace(stamps, keep=True)

    def _require(self, good: np.ndarray, name: Any, problem: str) -> None:
        if not good.all():
            raise InputError(
                f"{name!r} {problem} {self.sheet.place(int(good.argmin()))}. Correct it or delete the row."
            )

    def _numbers(self, name: Any) -> np.ndarray:
        values = self.numbers[name].values.astype(float)
        self._require(np.isfinite(values), name, "is empty or not a number")
        return values

    def _duration(self, name: Any) -> np.ndarray:
        values, unit = self._numbers(name), words(name)[0]
        if unit == "hour" and values.max() > 24:
            # Loggers write 14:30 as 1430.
            values = values // 100 + values % 100 / 60
        seconds = values * {"hour": 3600, "minute": 60, "second": 1}[unit]
        return np.rint(seconds * 1e6).astype(np.int64) * np.timedelta64(1, "us")

    def _from_numbers(self, name: Any, spelling: str | None) -> Stamps:
        values = self._numbers(name)
        low, high, whole, found = values.min(), values.max(), (values % 1 == 0).all(), words(name)
        if spelling is None or spelling in dates.ORDERS:
            if whole and found == ["year"] and low >= 1000 and high <= 2999:
                return Stamps(
                    (values - 1970).astype(np.int64).astype("datetime64[Y]").astype("datetime64[us]"), keep=True
                )
            text = pa.array(values.astype(np.int64) if whole and high < 1e15 else []).cast(pa.string())
            if (
                len(text)
                and matches(text, r"^(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])([0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?)?$").all()
            ):
                return self._text(pc.replace_substring_regex(text, r"^(\d{4})(\d\d)$", r"\1-\2"), name, None)
            ranges = {"unix": (3e8, 4e9), "unix_ms": (3e11, 4e12), "excel": (2e4, 6e4)}
            spelling = next((key for key, (start, end) in ranges.items() if start < low and high < end), "number")
            if spelling == "excel" and not {"date", "datetime", "datum", "timestamp"} & set(found):
                spelling = "number"
            if spelling != "number":
                self.notes.append(f"{name!r} counts {spelling} time (--date-format number if not)")
        if spelling == "number":
            return Stamps(values, keep=True)
        origin, unit = _EPOCHS[spelling]
        self._require(np.abs(values * unit) < 2e17, name, f"is too large for {spelling} time")
        # A fraction of a day in a spreadsheet is exact to the millisecond at best.
        ticks = np.round(values * unit, -3 if spelling == "excel" else 0).astype(np.int64)
        return Stamps(np.datetime64(origin, "us") + ticks * np.timedelta64(1, "us"), keep=spelling != "excel")

    def _from_parts(self, names: list[Any]) -> Stamps:
        named = {"".join(words(name)): name for name in names}
        if unknown := [name for part, name in named.items() if part not in PARTS]:
            raise InputError(f"{unknown[0]!r} is not a part of a date. Give --time columns named {', '.join(PARTS)}.")

        def part(key: str) -> Any:
            if key in named and key in ("month", "quarter") and not self.numbers.is_numeric(named[key]):
                spelled = pc.binary_join_element_wise(stripped(self.sheet.frame[named[key]]), "2000", " ")
                month = pd.DatetimeIndex(self._text(spelled, named[key], None).wall).month.to_numpy()
                return month if key == "month" else (month + 2) // 3
            return self._numbers(named[key]) if key in named else 1

        month = part("month") if "month" in named else 3 * part("quarter") - 2
        days = pd.to_datetime(pd.DataFrame({"year": part("year"), "month": month, "day": part("day")}), errors="coerce")
        self._require(days.notna().to_numpy(), " + ".join(map(str, names)), "is not a date")
        wall = days.to_numpy("datetime64[us]")
        if "doy" in named and "day" not in named:
            wall = wall.astype("datetime64[Y]") + np.rint((part("doy") - 1) * 864e8).astype("timedelta64[us]")
        for key in named.keys() & {"hour", "minute", "second"}:
            wall = wall + self._duration(named[key])
        return Stamps(wall, keep=True)
