"""What a column's name suggests."""

import re
from collections.abc import Hashable

_TIMES = {"time", "date", "datetime", "timestamp", "datum", "zeit", "zeitstempel", "uhrzeit", "fecha", "hora", "heure"}
_CALENDAR = {"year", "quarter", "month", "week", "day", "doy", "hour", "minute", "second"}
_STEPS = {"t", "d", "ds", "step", "period", *_CALENDAR}
_ELAPSED = {"elapsed", "epoch", "unix", "julian", "jd", "mjd", "jday", "yday", "start", "end", "utc", "ts"}
# Beside `time`, these say how long something took.
_TAKEN = {
    *("on", "spent", "per", "duration", "total", "avg", "average", "mean", "median", "travel", "trip", "response"),
    *("reaction", "wait", "waiting", "dwell", "lap", "lead", "load", "sleep", "asleep", "screen", "processing"),
}
_IDS = {
    *("id", "series", "station", "site", "pixel", "sensor", "device", "patient", "subject", "stay", "plot"),
    *("country", "region", "location", "ticker", "symbol", "point", "recordid", "patientid", "stationid", "siteid"),
}
# A column of numbers may have one of these names too, so they mark an id only over text or a few whole numbers.
_THINGS = {
    *("well", "borehole", "gauge", "meter", "buoy", "logger", "entity", "city", "store", "shop", "firm", "company"),
    *("tree", "animal", "participant", "user", "machine", "variable", "parameter", "pollutant", "indicator"),
}
# These describe a moment, and the values may well differ with them.
_CONDITIONS = {
    *("weekday", "weekend", "day", "daytype", "dow", "holiday", "month", "season", "shift", "tariff", "period"),
    *("status", "mode", "weather", "condition", "event", "note", "notes", "comment", "comments", "remark"),
}
_BOOKKEEPING = {
    *("record", "index", "no", "row", "col", "lat", "lon", "lng", "latitude", "longitude", "unnamed", "fid"),
    *_CALENDAR,
}
_COUNTERS = {
    *("record", "rec", "recno", "recnbr", "row", "rownum", "index", "idx", "number", "num", "nr", "no", "n"),
    *("seq", "sequence", "serial", "obs", "observation", "sample", "scan", "line", "frame", "entry", "counter"),
}
_SWITCHES = {"cloud", "clouds", "shadow", "clear", "valid", "invalid", "good", "bad", "outlier", "filled", "imputed"}


def words(name: Hashable) -> list[str]:
    """In lower case, and without units in brackets, which say nothing about the role.

    >>> words("sensingTime_UTC (s)")
    ['sensing', 'time', 'utc']
    """
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name))
    return re.findall(r"[^\W_]+", re.sub(r"[(\[].*?[)\]]", "", spaced).casefold())


def time_rank(name: Hashable) -> int:
    """3 for `date`, 2 for `sensing_time`, 1 for `year` or `t`, and 0 for a name that does not suggest a time."""
    found = words(name)
    if found and set(found) <= _TIMES | {"utc", "stamp", "local"}:
        return 3
    if _TIMES & set(found):
        return 2
    joined = "".join(found)
    return int(joined in _STEPS or joined.removesuffix("s") in _STEPS)


def names_only_a_time(name: Hashable) -> bool:
    """`T` may be a temperature, `steps` a pedometer's count and `hour` the hours worked, but these mean one thing."""
    return time_rank(name) == 3 or name == "t" or words(name) in (["step"], ["year"], ["ds"])


def names_a_duration(name: Hashable) -> bool:
    """Such as `time_on_site` or `travel_time`."""
    return bool(_TAKEN & set(words(name)))


def names_a_day(name: Hashable) -> bool:
    return "".join(words(name)) in ("date", "datum", "fecha")


def is_id(name: Hashable) -> bool:
    found = words(name)
    return "".join(found) in _IDS or found[-1:] == ["id"] or _is_label_of(found, _IDS)


def names_a_thing(name: Hashable) -> bool:
    """Whether the name is that of something measured, such as `well` or `variable`."""
    found = words(name)
    return "".join(found) in _THINGS or _is_label_of(found, _THINGS)


def _is_label_of(found: list[str], nouns: set[str]) -> bool:
    return len(found) == 2 and found[0] in nouns and found[1] in ("name", "code", "no", "number")


def names_a_condition(name: Hashable) -> bool:
    return bool(_CONDITIONS & set(words(name)))


def is_bookkeeping(name: Hashable) -> bool:
    """Whether the name alone shows that a column is no measurement."""
    found = words(name)
    if not found or is_id(name) or found[0] == "unnamed":
        return True
    # NO is nitric oxide.
    return "".join(found) in _BOOKKEEPING and name != "NO"


def may_count_rows(name: Hashable) -> bool:
    return bool(_COUNTERS & set(words(name)))


def may_tell_time(name: Hashable) -> bool:
    found = {word.removesuffix("s") for word in words(name)} | set(words(name))
    return bool(found & ((_TIMES | _STEPS | _ELAPSED) - {"t", "d"}))


def may_be_a_switch(name: Hashable) -> bool:
    """Whether a column of 0 and 1 by this name would be a flag."""
    return bool(_SWITCHES & set(words(name)))
