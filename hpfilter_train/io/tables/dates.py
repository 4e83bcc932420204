"""Time stamps from text or typed dates."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timezone, tzinfo
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.data.clocks import in_their_century
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.tables.days import open_order, parse_day
from hpfilter_train.io.tables.sheet import as_mask, matches

ORDERS = ("dmy", "mdy", "ymd")
LONGEST_STAMP, YEAR_DIGITS = 60, 4
_ZONE_HOURS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2},
    **{"EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}
_UNIT_OF_DIGITS: dict[int, Literal["Y", "M", "D", "h", "m", "s"]] = {4: "Y", 6: "M", 8: "D", 10: "h", 12: "m", 14: "s"}
_STAMP = (
    r"^(?P<day>.*?)(?:(?:T|,? +(?:at +)?|_)"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    "[ \u202f]*(?P<half>[aApP]\\.?[mM]\\.?)? *"
    r"(?P<zone>(?:UTC|GMT)?[+-]\d\d?:?(?:\d\d)?|[A-Z]{1,4})?)?$"
)
# These bring other ways to write a time of day to the one that _STAMP knows.
_RESPELLINGS = (
    (r"^(\d{8})[T_ ]?(\d\d)(\d\d)(\d\d)", r"\1T\2:\3:\4"),
    (r"^(\d{8})[T_ ]?(\d\d)(\d\d)", r"\1T\2:\3"),
    (r"(\d\d[T ]+\d\d?)\.(\d\d)\.(\d\d)($|[^\d])", r"\1:\2:\3\4"),
    (r"(\d\d[T ]+\d\d?)[.h](\d\d)$", r"\1:\2"),
)
_ISO = r"^\d{4}-\d\d(-\d\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?)?$"
_PLAIN_NUMBER = re.compile(r"[-+]?[\d,]*\.?\d*|[\d.]*,\d*|\d{1,3}( \d{3})+")
_INSIDE = re.compile(
    r"(?<!\d)(?:((?:19|20)\d\d)([-_.]?)(0[1-9]|1[0-2])\2([0-3]\d)(?:[T_]?([0-2]\d)([0-5]\d)([0-5]\d))?"
    r"|(?:A|doy)((?:19|20)\d\d)([0-3]\d\d))(?!\d)"
)
Place = Callable[[int], str]


@dataclass(frozen=True)
class Stamps:
    """A time for each row.

    >>> Stamps(np.array(["2024-03-01T12:00"], "datetime64[us]"), as_durations(np.array([3600]))).iso().to_pylist()
    ['2024-03-01 12:00:00+01:00']
    """

    wall: np.ndarray  # datetime64[us] as written, or plain numbers
    offset: np.ndarray | None = None  # timedelta64 ahead of UTC
    keep: bool = False  # whether the cells are written back as they are
    zone: tzinfo | None = None  # of a typed column
    elapsed: bool = False  # whether the plain numbers are durations in seconds
    digits: int | None = None  # of each stamp, if it is written as one number such as 202403011430

    @property
    def is_dated(self) -> bool:
        return self.wall.dtype.kind == "M"

    @property
    def utc(self) -> np.ndarray:
        return self.wall if self.offset is None else self.wall - self.offset

    def iso(self) -> pa.Array:
        """With a space before the time, as RFC 3339 allows, since spreadsheets do not read the T."""
        units = ["D", "s", "ms", "us"] if self.offset is None else ["s", "ms", "us"]
        coarser = (self.wall.astype(f"datetime64[{unit}]") for unit in units)
        exact = next((wall for wall in coarser if (wall == self.wall).all()), self.wall)
        text = pa.array(exact).cast(pa.string())
        if self.offset is None:
            return text
        offsets, which = np.unique(self.offset // np.timedelta64(1, "m"), return_inverse=True)
        zones = pa.array([_offset_text(minutes) for minutes in offsets])
        return pc.binary_join_element_wise(text, zones.take(which), "")

    def text(self) -> pa.Array:
        """In the stamps' own number of digits where those can hold every time, and else as ISO dates."""
        unit = _UNIT_OF_DIGITS.get(self.digits or 0)
        if unit is None or (self.wall.astype(f"datetime64[{unit}]") != self.wall).any():
            return self.iso()
        return pc.replace_substring_regex(pa.array(np.datetime_as_string(self.wall, unit)), r"\D", "")

    def typed(self) -> pd.Series:
        """In the stamps' zone, or at their one offset. Several offsets name no zone, so those go in UTC."""
        if self.digits == YEAR_DIGITS and (self.wall.astype("datetime64[Y]") == self.wall).all():
            return pd.Series(self.wall).dt.year.astype(np.int64)
        if self.offset is None:
            return pd.Series(self.wall)
        zone = self.zone
        if zone is None and not self.has_several_offsets:
            zone = timezone(pd.Timedelta(self.offset[0]))
        return pd.Series(self.utc).dt.tz_localize("UTC").dt.tz_convert(zone or "UTC")

    @property
    def has_several_offsets(self) -> bool:
        return self.offset is not None and bool((self.offset != self.offset[0]).any())


def _offset_text(minutes: int) -> str:
    hours, rest = divmod(abs(minutes), 60)
    return f"{'-' if minutes < 0 else '+'}{hours:02}:{rest:02}"


def as_durations(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * 1e6).astype(np.int64) * np.timedelta64(1, "us")


def seconds_from_text(cells: pa.Array) -> np.ndarray:
    """Of durations such as `26:00` or `1 days 02:00:00`; NaN for other text."""
    with_seconds = pc.replace_substring_regex(cells, r"(^| )(\d+:\d\d)$", r"\1\2:00")
    return pd.to_timedelta(with_seconds.to_pylist(), errors="coerce").total_seconds().to_numpy()


def from_typed(column: pd.Series, exact: bool = False) -> Stamps:
    """To the microsecond, unless they are to be `exact`."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    index = pd.DatetimeIndex(pa.array(column).to_pandas(date_as_object=False))
    if not exact:
        index = index.as_unit("us")
    wall = index.tz_localize(None).to_numpy()
    if index.tz is None:
        return Stamps(wall, keep=True)
    return Stamps(wall, wall - index.tz_convert(None).to_numpy(), keep=True, zone=index.tz)


def looks_like_date(text: str) -> bool:
    if len(text) > LONGEST_STAMP or _PLAIN_NUMBER.fullmatch(text):
        return False
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    match = re.match(_STAMP, text)
    return match is not None and any(parse_day(match["day"], order) for order in ORDERS)


def date_inside(name: str) -> str | None:
    """The first date in a product or file name, as ISO text.

    >>> date_inside("S2A_20210105T101021_T32UQD")
    '2021-01-05T10:10:21'
    """
    if not (match := _INSIDE.search(name)):
        return None
    year, _, month, day, hour, minute, second, modis_year, modis_day = match.groups()
    if modis_year:
        return f"{modis_year}-{modis_day}"
    return f"{year}-{month}-{day}T{hour}:{minute}:{second}" if hour else f"{year}-{month}-{day}"


def from_text(cells: pa.Array, name: Hashable, spelling: str | None, place: Place, notes: list[str]) -> Stamps:
    """`spelling` is one of ORDERS or a strptime pattern, for the whole stamp or for its date."""
    pattern = spelling if spelling and "%" in spelling else None
    if pattern is None:
        with suppress(pa.ArrowInvalid):
            return Stamps(cells.cast(pa.timestamp("us")).to_numpy(), keep=True)
    elif re.search("%[HIf]", pattern) and "%z" not in pattern.lower():
        with suppress(ValueError):
            wall = pd.to_datetime(cells.to_pandas(), format=pattern).to_numpy("datetime64[us]")
            if not np.isnat(wall).any():
                return Stamps(in_their_century(wall) if "%y" in pattern else wall)
    text = _StampText(cells, name, place)
    days = text.days_by_pattern(pattern) if pattern else text.days_in_order(spelling, notes)
    keep = pattern is None and bool(matches(cells, _ISO).all())
    return Stamps(days + text.time_of_day(), text.offsets(), keep)


class _StampText:
    """Stamps split into their day, time of day and zone. Each distinct day and zone is parsed once."""

    def __init__(self, cells: pa.Array, name: Hashable, place: Place) -> None:
        self._cells = cells
        self._name = name
        self._place = place
        for pattern, replacement in _RESPELLINGS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        self._parts = pc.extract_regex(cells, _STAMP)
        self._require(as_mask(self._parts.is_valid()))

    def days_by_pattern(self, pattern: str) -> np.ndarray:
        texts, which = self._distinct("day")
        days = self._as_days([_by_pattern(text, pattern) for text in texts], which)
        return in_their_century(days) if "%y" in pattern else days

    def days_in_order(self, order: str | None, notes: list[str]) -> np.ndarray:
        texts, which = self._distinct("day")
        order = order or _guess_order(texts, self._name, notes)
        days = self._as_days([parse_day(text, order) for text in texts], which)
        is_short = np.array([not re.search(r"\d{4}", text) for text in texts])[which]
        if is_short.any():
            days[is_short] = in_their_century(days[is_short])
            notes.append(f"two-digit years run from {days.min().item().year} to {days.max().item().year}")
        return days

    def time_of_day(self) -> np.ndarray:
        hour, minute, second = map(self._number, ("hour", "minute", "second"))
        has_half = matches(self._parts.field("half"), ".")
        is_afternoon = matches(self._parts.field("half"), "[pP]")
        latest = np.where(has_half, 13, 24)
        self._require((hour + minute / 60 <= latest) & (minute < 60) & (second < 61), "is no time of day")
        hour = np.where(has_half, hour % 12 + 12 * is_afternoon, hour)
        return as_durations(hour * 3600 + minute * 60 + second)

    def offsets(self) -> np.ndarray | None:
        zones, which = self._distinct("zone")
        if zones == [""]:
            return None
        hours = np.array([_zone_hours(zone) for zone in zones])[which]
        self._require(~np.isnan(hours), "has no known time zone, unlike other rows; write one such as +01:00")
        return as_durations(hours * 3600)

    def _distinct(self, part: str) -> tuple[list[str], np.ndarray]:
        coded = self._parts.field(part).dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def _number(self, part: str) -> np.ndarray:
        text = pc.replace_substring(self._parts.field(part), ",", ".")
        return pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()).to_numpy()

    def _as_days(self, distinct: list[date | None], which: np.ndarray) -> np.ndarray:
        days = np.array(distinct, "datetime64[D]")[which]
        self._require(~np.isnat(days))
        return days

    def _require(self, good: np.ndarray, problem: str = "is not a date") -> None:
        if good.all():
            return
        index = int(good.argmin())
        text = self._cells[index].as_py()
        if not text:
            raise InputError(
                f"{self._name!r} is empty {self._place(index)}. Add the date, delete the row, or leave such rows out "
                f"with {spelled('where', f'{self._name}!=')}."
            )
        raise InputError(
            f"{self._name!r} holds {text!r} {self._place(index)}, which {problem}. Correct or delete it, or give its "
            f"spelling with {spelled('date_format', 'PATTERN')}."
        )


def _by_pattern(text: str, pattern: str) -> date | None:
    without_time = re.split("[ T]*%[HI]", pattern)[0]
    for attempt in (pattern, without_time):
        with suppress(ValueError, re.error):
            return datetime.strptime(text, attempt).date()
    return None


def _zone_hours(zone: str) -> float:
    if match := re.fullmatch(r"[A-Z]*([+-])(\d\d?):?(\d\d)?", zone):
        hours = int(match[2]) + int(match[3] or 0) / 60
        return -hours if match[1] == "-" else hours
    return _ZONE_HOURS.get(zone, np.nan)


def _guess_order(texts: list[str], name: Hashable, notes: list[str]) -> str:
    """The order of day, month and year that reads the most dates."""
    found = [match for text in sorted(texts) if (match := open_order(text))]
    if not found:
        return "dmy"
    separator = found[0][2]
    readings = {order: [parse_day(match[0], order) for match in found] for order in ORDERS}
    counts = {order: len(days) - days.count(None) for order, days in readings.items()}
    orders = [order for order in ORDERS if counts[order] == max(counts.values())]
    # The year comes first only where nothing else works, or with dashes, as in a shortened ISO date.
    if separator != "-" and orders != ["ymd"]:
        orders = [order for order in orders if order != "ymd"]
    best = orders[0]
    # Dates with dots put the day first wherever they are used.
    if separator != ".":
        for index, match in enumerate(found):
            if any(readings[order][index] != readings[best][index] for order in orders):
                choices = " or ".join(spelled("date_format", order) for order in orders)
                raise InputError(
                    f"{name!r} holds dates such as {match[0]!r}, and none tells whether the day or the month comes "
                    f"first. Add {choices}."
                )
    first = {"dmy": "day", "mdy": "month", "ymd": "year"}[best]
    notes.append(f"dates have the {first} first")
    return best
