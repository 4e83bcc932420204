"""Time stamps from text, typed dates or numbers."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpfilter_train.errors import InputError
from hpfilter_train.io.tables.days import PIVOT, open_order, parse_day
from hpfilter_train.io.tables.sheet import matches

ORDERS = ("dmy", "mdy", "ymd")
_ZONES = {
    "": np.nan,
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
}
_ZONES |= {"EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_STAMP = (
    r"^(?P<day>.*?)(?:(?:T|,? +(?:at +)?|_)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    "[ \u202f]*(?P<half>[aApP]\\.?[mM]\\.?)? *"
    r"(?P<zone>(?:UTC|GMT)?[+-]\d\d?:?(?:\d\d)?|[A-Z]{1,4})?)?$"
)
_COMPACT = r"^(\d{8})[T_ ]?(\d\d)(\d\d)(\d\d)?", r"\1T\2:\3:\4"
_INSIDE = re.compile(
    r"(?<!\d)(?:((?:19|20)\d\d)([-_.]?)(0[1-9]|1[0-2])\2([0-3]\d)(?:[T_]?([0-2]\d)([0-5]\d)([0-5]\d))?"
    r"|(?:A|doy)((?:19|20)\d\d)([0-3]\d\d))(?!\d)"
)
_MICROSECOND = np.timedelta64(1, "us")
Place = Callable[[int], str]


@dataclass(frozen=True)
class Stamps:
    wall: np.ndarray  # datetime64[us] as written, or plain numbers
    offset: np.ndarray | None = None  # timedelta64 ahead of UTC
    keep: bool = False  # whether the cells are written back as they are
    zone: tzinfo | None = None  # of a typed column

    @property
    def utc(self) -> np.ndarray:
        return self.wall if self.offset is None else self.wall - self.offset

    def iso(self) -> pa.Array:
        """With a space before the time, as RFC 3339 allows, since spreadsheets do not read the T."""
        exact = (unit for unit in ("D", "s", "ms") if (self.wall == self.wall.astype(f"datetime64[{unit}]")).all())
        unit = next(exact, "us")
        unit = "s" if unit == "D" and self.offset is not None else unit
        text = pa.array(self.wall.astype(f"datetime64[{unit}]")).cast(pa.string())
        if self.offset is None:
            return text
        minutes, which = np.unique(self.offset // np.timedelta64(1, "m"), return_inverse=True)
        zones = pa.array([f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes])
        return pc.binary_join_element_wise(text, zones.take(which), "")

    def typed(self) -> pd.Series:
        if self.offset is None:
            return pd.Series(self.wall)
        return pd.Series(self.utc).dt.tz_localize("UTC").dt.tz_convert(self.zone or "UTC")


def from_typed(column: pd.Series) -> Stamps:
    index = pd.DatetimeIndex(pa.array(column).to_pandas(date_as_object=False)).as_unit("us")
    wall = index.tz_localize(None).to_numpy()
    return Stamps(
        wall, None if index.tz is None else wall - index.tz_convert(None).to_numpy(), keep=True, zone=index.tz
    )


def looks_like_date(text: str) -> bool:
    if len(text) > 60 or re.fullmatch(r"[-+]?[\d,]*\.?\d*|[\d.]*,\d*|\d{1,3}( \d{3})+", text):
        return False
    match = re.match(_STAMP, re.sub(_COMPACT[0], _COMPACT[1], text).rstrip(":"))
    return match is not None and any(parse_day(match["day"], order) for order in ORDERS)


def date_inside(name: str) -> str | None:
    """The first date in a product or file name, as ISO text."""
    if not (match := _INSIDE.search(name)):
        return None
    year, _, month, day, hour, minute, second, modis_year, modis_day = match.groups()
    if modis_year:
        return f"{modis_year}-{modis_day}"
    return f"{year}-{month}-{day}" + (f"T{hour}:{minute}:{second}" if hour else "")


def from_text(cells: pa.Array, name: Any, spelling: str | None, place: Place, notes: list[str]) -> Stamps:
    """`spelling` is one of ORDERS or a strptime pattern, for the whole stamp or for its date."""

    def require(good: np.ndarray, problem: str = "is not a date") -> None:
        if not good.all():
            index = int(good.argmin())
            text = cells[index].as_py()
            remedy = (
                "Correct or delete it, or give its spelling with --date-format PATTERN."
                if text
                else "Add it or delete the row."
            )
            raise InputError(
                f"{name!r} {f'holds {text!r}' if text else 'is empty'} {place(index)}, which {problem}. {remedy}"
            )

    pattern = spelling if spelling and "%" in spelling else None
    if pattern is None:
        with suppress(pa.ArrowInvalid):
            return Stamps(cells.cast(pa.timestamp("us")).to_numpy(), keep=True)
    elif re.search("%[HIzf]", pattern) and "%z" not in pattern.lower():
        with suppress(ValueError):
            return Stamps(pd.to_datetime(cells.to_pandas(), format=pattern).to_numpy("datetime64[us]"))
    spaced = pc.utf8_rtrim(pc.replace_substring_regex(cells, *_COMPACT), ":")
    parts = pc.extract_regex(pc.replace_substring_regex(spaced, r":([Z+-])", r"\1"), _STAMP)
    require(parts.is_valid().to_numpy(zero_copy_only=False))
    coded = parts.field("day").dictionary_encode()
    texts, which = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    if pattern:
        days = [_by_pattern(text, pattern) for text in texts]
    else:
        order = spelling or _order(texts, name, notes)
        days = [parse_day(text, order) for text in texts]
        if any(re.search(r"[-/. ]\d\d$", text) and not re.search(r"\d{4}", text) for text in texts):
            notes.append(f"two-digit years are 19{PIVOT} to 20{PIVOT - 1}")
    wall = np.array(days, "datetime64[D]")[which]
    require(~np.isnat(wall))

    def number(field: str) -> np.ndarray:
        text = pc.replace_substring(parts.field(field), ",", ".")
        return pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()).to_numpy()

    hour, minute, second = map(number, ("hour", "minute", "second"))
    halves = matches(parts.field("half"), ".")
    require((hour + minute / 60 <= np.where(halves, 13, 24)) & (minute < 60) & (second < 61), "is no time of day")
    hour = np.where(halves, hour % 12 + 12 * matches(parts.field("half"), "[pP]"), hour)
    wall = wall + np.rint((hour * 3600 + minute * 60 + second) * 1e6).astype(np.int64) * _MICROSECOND
    keep = bool(matches(cells, r"^\d{4}-\d\d(-\d\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?)?$").all()) and not pattern
    coded = parts.field("zone").dictionary_encode()
    zones, which = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    if zones == [""]:
        return Stamps(wall, None, keep)
    hours = np.array([_zone_hours(zone) for zone in zones])[which]
    require(~np.isnan(hours), "has no known time zone, unlike other rows; write one such as +01:00")
    return Stamps(wall, np.rint(hours * 3.6e9).astype(np.int64) * _MICROSECOND, keep)


def _by_pattern(text: str, pattern: str) -> date | None:
    for attempt in (pattern, re.split("[ T]*%[HI]", pattern)[0]):
        with suppress(ValueError, re.error):
            return datetime.strptime(text, attempt).date()
    return None


def _zone_hours(zone: str) -> float:
    if match := re.fullmatch(r"[A-Z]*([+-])(\d\d?):?(\d\d)?", zone):
        return float(f"{match[1]}1") * (int(match[2]) + int(match[3] or 0) / 60)
    return _ZONES.get(zone, np.nan)


def _order(texts: list[str], name: Any, notes: list[str]) -> str:
    found = [match for text in texts if (match := open_order(text))]
    if not found:
        return "dmy"
    read = {order: [parse_day(match[0], order) for match in found] for order in ORDERS}
    counts = {order: sum(day is not None for day in days) for order, days in read.items()}
    # The year comes first only where nothing else works, or with dashes, as in a shortened ISO date.
    orders = [order for order in ORDERS if counts[order] == max(counts.values())]
    orders = [order for order in orders if order != "ymd" or found[0][2] == "-"] or orders
    # Dates with dots put the day first wherever they are used.
    if len(orders) > 1 and found[0][2] != "." and any(read[order] != read[orders[0]] for order in orders):
        example = next(
            (m[0] for m, a, b in zip(found, read[orders[0]], read[orders[1]], strict=True) if a != b), found[0][0]
        )
        raise InputError(
            f"{name!r} holds dates such as {example!r}, and none tells whether the day or the month comes first. Add "
            f"{' or '.join(f'--date-format {order}' for order in orders)}."
        )
    notes.append(f"dates have the {({'d': 'day', 'm': 'month', 'y': 'year'})[orders[0][0]]} first")
    return orders[0]
