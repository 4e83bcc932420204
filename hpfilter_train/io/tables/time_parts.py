"""Times that are spread over columns such as `Year, DoY, Hour` or `#YY MM DD hh mm`."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from hpfilter_train.data.clocks import in_their_century
from hpfilter_train.io.tables.names import words

PARTS = ("year", "quarter", "month", "day", "doy", "hour", "minute", "second")
PARTS_OF_DAY = ("hour", "minute", "second")
_NAMES = {part: part for part in PARTS} | {
    **dict.fromkeys(("yyyy", "yy", "yr", "jahr"), "year"),
    **dict.fromkeys(("dayofyear", "julianday", "jday", "yday"), "doy"),
    "hhmm": "hour",
}
# Elsewhere `mm` is rain and `min` a minimum, so an abbreviation counts only right after the part before it.
_ABBREVIATIONS = {
    "year": {**dict.fromkeys(("mm", "mo", "mon", "mn", "mth", "mnth", "m", "monat"), "month"), "ddd": "doy"},
    "month": dict.fromkeys(("dd", "dy", "da", "d", "tag"), "day"),
    "day": dict.fromkeys(("hh", "hr", "h", "stunde"), "hour"),
    "doy": dict.fromkeys(("hh", "hr", "h"), "hour"),
    "hour": dict.fromkeys(("mm", "min", "mn", "mi"), "minute"),
    "minute": dict.fromkeys(("ss", "sec"), "second"),
}
_RANGES = {"month": (1, 12), "day": (1, 31), "doy": (1, 366), "hour": (0, 24), "minute": (0, 59), "second": (0, 60)}


def find_parts(
    names: Sequence[Hashable], values_of: Callable[[Hashable], np.ndarray | None], after: Hashable | None = None
) -> dict[str, Hashable]:
    """The columns that hold a part of the time, by that part. `after` is a column of dates, which a time may follow.

    >>> find_parts(["#YY", "MM", "DD", "hh", "mm", "WSPD"], lambda name: np.ones(1))
    {'year': '#YY', 'month': 'MM', 'day': 'DD', 'hour': 'hh', 'minute': 'mm'}
    """
    parts: dict[str, Hashable] = {}
    previous = None
    for name in names:
        key = "".join(words(name))
        part = _NAMES.get(key)
        if part is None and (short_for := _ABBREVIATIONS.get(previous or "", {}).get(key)):
            part = short_for if _in_range(values_of(name), short_for) else None
        if part is not None:
            parts.setdefault(part, name)
        previous = "day" if after is not None and name == after else part
    return {part: parts[part] for part in PARTS if part in parts}


def _in_range(values: np.ndarray | None, part: str) -> bool:
    if values is None:
        return False
    low, high = _RANGES[part]
    values = values[~np.isnan(values)]
    return bool(((values >= low) & (values <= high) & (values % 1 == 0)).all())


def days_from_parts(parts: dict[str, np.ndarray]) -> np.ndarray:
    """As datetime64[us], from the year and whichever of quarter, month, day and doy there are; NaT for no date."""
    year = parts["year"]
    if (is_short := (year >= 0) & (year < 100)).any():
        short = (year[is_short].astype(int) + 30).astype("datetime64[Y]")
        year = year.copy()
        year[is_short] = in_their_century(short).astype("datetime64[Y]").astype(int) + 1970
    good = (year % 1 == 0) & (year >= 1000) & (year <= 9999)
    if "month" in parts or "quarter" in parts:
        month = parts["month"] if "month" in parts else 3 * parts["quarter"] - 2
    else:
        month = None
    if "doy" in parts and not (month is not None and "day" in parts):
        month, day = None, parts["doy"]
    else:
        day = parts.get("day", np.ones(len(year)))

    if month is None:
        start = np.where(good, year - 1970, 0).astype(np.int64).astype("datetime64[Y]")
    else:
        good &= np.isin(month, np.arange(1, 13))
        start = np.where(good, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    length = ((start + 1).astype("datetime64[D]") - start.astype("datetime64[D]")).astype(int)
    # Flux towers write the midnight that ends a year as the day after its last.
    good &= (day >= 1) & (day < length + (2 if month is None else 1))
    since_start = np.rint(np.where(good, day - 1, 0) * 864e8).astype("timedelta64[us]")
    return np.where(good, start.astype("datetime64[us]") + since_start, np.datetime64("NaT"))


def seconds_from_hours(values: np.ndarray) -> np.ndarray:
    """A time of day that is a number: 14.5, or 1430 and 143000 as loggers write it. NaN for any other number."""
    if values.max() <= 24:
        return np.where(values >= 0, values * 3600, np.nan)
    if values.max() <= 2400:
        values = values * 100
    hour, minute, second = values // 10_000, values // 100 % 100, values % 100
    good = (values >= 0) & (hour <= 24) & (minute < 60) & (second < 60)
    return np.where(good, hour * 3600 + minute * 60 + second, np.nan)
