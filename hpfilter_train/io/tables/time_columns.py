"""Finds the column or columns that hold a table's time."""

import re
from collections.abc import Hashable, Iterator
from enum import Enum, auto

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import MOST_NAMES_SHOWN, ReadOptions, is_none, listed, match_names, shorten
from hpfilter_train.io.tables import dates
from hpfilter_train.io.tables.id_detection import count, joined, runs_like_a_time
from hpfilter_train.io.tables.names import (
    is_id,
    may_tell_time,
    names_a_day,
    names_a_duration,
    names_only_a_time,
    time_rank,
)
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.sheet import Sheet, stripped
from hpfilter_train.io.tables.time_parts import PARTS_OF_DAY, find_parts, seconds_from_hours
from hpfilter_train.io.tables.wide import period_columns

SAMPLED_CELLS = 40
# The columns that are tried as ids, to see whether a time runs one way in each series.
MOST_LABELS = 8
# A column may label series if each of its values has this many rows on average.
FEWEST_ROWS_PER_LABEL = 2
# Numbers from 10000101 on are stamps or Unix times, in whatever order they come.
LEAST_STAMP = 1e7
_CLOCK = re.compile(r"\d\d?(:\d\d.*|\.[0-5]\d\.[0-5]\d|h[0-5]\d)")
_DURATION = re.compile(r"-?\d+ days?,?( \+?\d+:\d\d.*)?|\d{3,}:\d\d(:[\d.]+)?|P(\d+D|(\d+D)?T[\d.HMS]+)")


class Holds(Enum):
    """What a column holds, as far as it could be a time."""

    DATES = auto()
    NAMES_WITH_DATES = auto()  # such as a satellite product's
    CLOCK = auto()  # times of day
    DURATIONS = auto()
    NUMBERS = auto()
    OTHER = auto()


class NoTimeColumn(InputError):
    pass


def has_time(sheet: Sheet, options: ReadOptions) -> bool:
    """Whether the time is in a column, or across the columns."""
    return bool(period_columns(sheet.frame.columns)) or _has_time_column(sheet, options)


def is_wide(sheet: Sheet, options: ReadOptions) -> bool:
    """Whether dates or years run across the columns. Beside a time column, such names are those of channels."""
    if options.time is not None or not period_columns(sheet.frame.columns):
        return False
    return not _has_time_column(sheet, options, varying=True)


def _has_time_column(sheet: Sheet, options: ReadOptions, varying: bool = False) -> bool:
    try:
        names = TimeFinder(sheet, NumberReader(sheet, options, []), options).columns([])
    except NoTimeColumn:
        return False
    # A wide table may have a column with the date of its last update.
    return not varying or (time_rank(names[0]) > 0 and len(stripped(sheet.frame[names[0]]).unique()) > 1)


class TimeFinder:
    """Judges columns by their names and by a sample of their cells.

    >>> frame = pd.DataFrame({"Date": ["2004-03-10"], "Time": ["18.00.00"], "CO": ["2.6"]})
    >>> sheet, options = Sheet(frame, np.arange(1)), ReadOptions()
    >>> TimeFinder(sheet, NumberReader(sheet, options, []), options).columns([])
    ['Date', 'Time']
    """

    def __init__(self, sheet: Sheet, numbers: NumberReader, options: ReadOptions) -> None:
        self._sheet = sheet
        self._numbers = numbers
        self._options = options
        self._holds: dict[Hashable, Holds] = {}

    def columns(self, notes: list[str]) -> list[Hashable]:
        """Those that the options name or else the likeliest, with any that complete them."""
        names = list(self._sheet.frame.columns)
        given = match_names(self._options.time, names, spelled("time"))
        roles = (self._options.id, self._options.covariates, self._options.categories, self._options.channels)
        taken = {item.casefold() for role in roles if not is_none(role) for item in listed(role)}
        free = [name for name in names if name in given or str(name).casefold() not in taken]
        chosen = given or self._guess(free)
        if len(chosen) == 1 and "time" not in self._sheet.defaults:
            chosen = self._completed(chosen[0], free)
        if chosen != given:
            notes.append(f"time is {' + '.join(map(repr, chosen))}")
        return chosen

    def parts(self, names: list[Hashable], after: Hashable | None = None) -> dict[str, Hashable]:
        def values_of(name: Hashable) -> np.ndarray | None:
            return self._numbers[name].values if self._numbers.is_numeric(name) else None

        return find_parts(names, values_of, after)

    def holds(self, name: Hashable) -> Holds:
        if name not in self._holds:
            self._holds[name] = self._judge(name)
        return self._holds[name]

    def _judge(self, name: Hashable) -> Holds:
        dtype = self._sheet.frame[name].dtype
        if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
            return Holds.DATES
        if dtype.kind == "m":
            return Holds.DURATIONS
        if self._numbers.is_numeric(name):
            return Holds.NUMBERS
        sample = self._sample(name)
        dated = sum(map(dates.looks_like_date, sample))
        clocks = sum(_CLOCK.fullmatch(cell) is not None for cell in sample)
        durations = sum(_DURATION.fullmatch(cell) is not None for cell in sample)
        if durations and 2 * (durations + clocks) > len(sample):
            return Holds.DURATIONS
        # 18.10.00 is a time if other cells are only times, and else a date.
        if 2 * max(dated, clocks) > len(sample):
            return Holds.DATES if dated >= clocks else Holds.CLOCK
        return Holds.NAMES_WITH_DATES if sample and all(map(dates.date_inside, sample)) else Holds.OTHER

    def _sample(self, name: Hashable) -> list[str]:
        """Spread over the sorted distinct cells, so that the order of the rows does not matter."""
        distinct = stripped(self._sheet.frame[name]).unique().sort()
        spread = np.linspace(0, len(distinct) - 1, min(len(distinct), SAMPLED_CELLS)).astype(int)
        return [cell for cell in distinct.take(spread).to_pylist() if any(map(str.isdigit, cell))]

    def _guess(self, names: list[Hashable]) -> list[Hashable]:
        def holding(*kinds: Holds) -> list[Hashable]:
            return [name for name in names if self.holds(name) in kinds]

        dated = holding(Holds.DATES)
        if not dated and (parts := self._date_parts(names)):
            return parts
        named = [] if dated else [name for name in holding(Holds.NUMBERS, Holds.DURATIONS) if time_rank(name)]
        counting = [name for name in named if self._may_be_time(name)]
        counting = [name for name in counting if not names_a_duration(name)] or counting
        oddly_spelled = [name for name in names if time_rank(name) == 3 and self._options.date_format]
        clocks = [] if dated else [name for name in holding(Holds.CLOCK, Holds.DURATIONS) if self._may_be_time(name)]
        others = [*holding(Holds.NAMES_WITH_DATES), *clocks]
        for candidates in (dated, counting, oddly_spelled, others):
            highest = max(map(time_rank, candidates), default=0)
            best = [name for name in candidates if time_rank(name) == highest]
            days = list(filter(names_a_day, best))
            if candidates is counting and len(days) == 1:
                best = days
            if len(best) > 1:
                raise InputError(
                    f"More than one column could be the time: {shorten(best)}. Choose with {spelled('time', 'NAME')}."
                )
            if best:
                return best
        hint = f" The values of {shorten(named)} look measured, not counted." if named else ""
        raise NoTimeColumn(
            f"No column looks like a time; the columns are {shorten(names, MOST_NAMES_SHOWN)}.{hint} Name the time "
            f"with {spelled('time', 'NAME')}, and give an unusual spelling with {spelled('date_format', 'PATTERN')}."
        )

    def _may_be_time(self, name: Hashable) -> bool:
        """Whether a column of numbers or durations counts the time, and is not what is measured."""
        if names_only_a_time(name) or name in self._sheet.index_columns:
            return True
        values = self._magnitudes(name)
        known = np.isfinite(values)
        if not known.any():
            # A clock such as 6:00 PM is no duration.
            return self.holds(name) is Holds.CLOCK
        if names_a_duration(name) and not known.all():
            return False
        if values[known].min() >= LEAST_STAMP:
            return True
        return any(runs_like_a_time(values[known], series[known]) for series in self._possible_series(name))

    def _magnitudes(self, name: Hashable) -> np.ndarray:
        if self.holds(name) is Holds.NUMBERS:
            return self._numbers[name].values
        return dates.seconds_from_text(stripped(self._sheet.frame[name]))

    def _possible_series(self, time: Hashable) -> Iterator[np.ndarray]:
        """The ids are not known before the time is, so this gives each way in which the rows may form series."""
        frame = self._sheet.frame
        yield np.zeros(len(frame), int)

        given = {item.casefold() for item in listed(self._options.id)}
        others = frame.columns.drop(time)
        is_label = {
            name: str(name).casefold() in given or is_id(name) or not self._numbers.is_numeric(name) for name in others
        }
        labels = [self._codes(name) for name in others if is_label[name]]
        if self._sheet.files is not None:
            labels.append(pd.factorize(self._sheet.files)[0])
        labels = [codes for codes in labels if FEWEST_ROWS_PER_LABEL * count(codes) <= len(frame)]
        yield from labels[:MOST_LABELS]
        if labels:
            yield joined(*labels)

        # A few numbers, such as the depth of each reading, may tell series apart too.
        numeric = [name for name in others if not is_label[name] and not may_tell_time(name)]
        for codes in map(self._codes, numeric[:MOST_LABELS]):
            if count(codes) ** 2 <= len(frame):
                yield joined(codes, *labels)

    def _codes(self, name: Hashable) -> np.ndarray:
        return stripped(self._sheet.frame[name]).dictionary_encode().indices.to_numpy().astype(int)

    def _date_parts(self, names: list[Hashable]) -> list[Hashable]:
        """The year with the further parts of the date and the time of day, or nothing."""
        parts = self.parts(names)
        if "year" not in parts or not parts.keys() & {"quarter", "month", "day", "doy"}:
            return []
        # A day without a month is that of the year, if it goes beyond any month's.
        if (
            "day" in parts
            and not parts.keys() & {"month", "doy"}
            and not (self._numbers[parts["day"]].values > 31).any()
        ):
            return []
        days = [name for part, name in parts.items() if part not in PARTS_OF_DAY]
        columns = [*days, *self._parts_of_day(parts, days)]
        if "hour" not in parts and parts.keys() & {"day", "doy"}:
            columns += self._clock([name for name in names if name not in columns], repeats=self._repeats(columns))
        return columns

    def _completed(self, first: Hashable, names: list[Hashable]) -> list[Hashable]:
        """A year or a date alone is of no use if its rows differ by what another column holds."""
        if (parts := self._date_parts(names))[:1] == [first]:
            return parts
        if self.holds(first) not in (Holds.DATES, Holds.NUMBERS) or self._has_time_of_day(first):
            return [first]
        repeats = self._repeats([first])
        is_named = (
            time_rank(first) > 1 or self._options.time or (repeats and self.parts([first]).keys() & {"day", "doy"})
        )
        if self.holds(first) is Holds.NUMBERS and not is_named:
            return [first]
        others = [name for name in names if name != first]
        parts_of_day = self._parts_of_day(self.parts(names, after=first), [first])
        return [first, *(self._clock(others, repeats) or [name for name in parts_of_day if name != first])]

    def _parts_of_day(self, parts: dict[str, Hashable], days: list[Hashable]) -> list[Hashable]:
        """Where the `days` need no time of day to differ, an `hour` that cannot be one is something measured."""
        names = [name for part, name in parts.items() if part in PARTS_OF_DAY]
        if "hour" in parts and self.holds(parts["hour"]) is Holds.NUMBERS and not self._repeats(days):
            return names if self._counts_hours(parts["hour"]) else []
        return names

    def _clock(self, names: list[Hashable], repeats: bool) -> list[Hashable]:
        """The column with the time of day. Without a telling name it counts only if the dates repeat."""
        for name in sorted(names, key=time_rank, reverse=True):
            if not time_rank(name) and not repeats:
                break
            if self.holds(name) is Holds.CLOCK and not names_a_duration(name):
                return [name]
            if time_rank(name) == 3 and repeats and (self.holds(name) is Holds.DURATIONS or self._counts_hours(name)):
                return [name]
        return []

    def _counts_hours(self, name: Hashable) -> bool:
        """Whether every cell could be a time of day, since `time` may also be what is measured."""
        if self.holds(name) is not Holds.NUMBERS:
            return False
        return bool(np.isfinite(seconds_from_hours(self._numbers[name].values)).all())

    def _has_time_of_day(self, name: Hashable) -> bool:
        column = self._sheet.frame[name]
        if column.dtype.kind == "M":
            wall = dates.from_typed(column.dropna()).wall
            return bool((wall != wall.astype("datetime64[D]")).any())
        if self.holds(name) is Holds.NUMBERS:
            values = self._numbers[name].values
            # Only 20240301 and a spreadsheet's 45352 are whole days.
            return bool(np.nanmax(values, initial=0) > 1e8 or (values % 1 > 0).any())
        clocks = (re.search(r"[T_ ](\d\d?[:.h]\d\d[\d:.]*|\d{6})", cell) for cell in self._sample(name))
        return any(clock[1].strip("0:.h") for clock in clocks if clock)

    def _repeats(self, names: list[Hashable]) -> bool:
        return bool(self._sheet.frame[names].duplicated().any())
