"""What a column's name suggests."""

import re
from typing import Any

_TIMES = {"time", "date", "datetime", "timestamp", "datum", "zeit", "zeitstempel", "uhrzeit", "fecha", "hora", "heure"}
_STEPS = {"t", "ds", "step", "period", "year", "quarter", "month", "week", "day", "doy", "hour", "minute", "second"}
_IDS = {
    *("id", "series", "station", "site", "pixel", "sensor", "device", "patient", "subject", "stay", "plot"),
    *("country", "region", "location", "ticker", "symbol", "point", "recordid", "patientid", "stationid", "siteid"),
}
_BOOKKEEPING = {
    *("record", "index", "no", "row", "col", "lat", "lon", "lng", "latitude", "longitude", "unnamed", "fid"),
    *("year", "quarter", "month", "week", "day", "doy", "hour", "minute", "second"),
}
PARTS = ("year", "quarter", "month", "day", "doy", "hour", "minute", "second")


def words(name: Any) -> list[str]:
    # Units in brackets say nothing about the role.
    text = re.sub(r"[(\[].*?[)\]]", "", re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name)))
    return re.findall(r"[^\W_]+", text.casefold())


def time_rank(name: Any) -> int:
    """3 for `date`, 2 for `sensing_time`, 1 for `year` or `t`, and 0 for a name that does not suggest a time."""
    found = words(name)
    if found and set(found) <= _TIMES | {"utc", "stamp", "local"}:
        return 3
    return 2 if _TIMES & set(found) else int(len(found) == 1 and found[0].removesuffix("s") in _STEPS | {"d"})


def is_id(name: Any) -> bool:
    found = words(name)
    labelled = len(found) == 2 and found[0] in _IDS and found[1] in ("name", "code", "no", "number")
    return bool(found) and ("".join(found) in _IDS or found[-1] == "id" or labelled)


def is_bookkeeping(name: Any) -> bool:
    found = words(name)
    # NO is nitric oxide.
    return not found or is_id(name) or found[0] == "unnamed" or (" ".join(found) in _BOOKKEEPING and name != "NO")
