"""The reader options, which have one name on the command line, in a config and in Python."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from hpfilter_train.data.series import Step
from hpfilter_train.errors import InputError


def option(text: str, kind: type = str) -> Any:
    """A dataclass field that also becomes a flag."""
    return field(default=False if kind is bool else None, metadata={"help": text, "type": kind})


@dataclass(frozen=True)
class ReadOptions:
    """Each is None to have it guessed or unused. A list may also be given as text with commas."""

    time: Any = option("the time column or dimension; or several columns, such as date,hour")
    id: Any = option("the column or columns that tell series apart; none for a single series")
    channels: Any = option("what to fill, such as B3,B4 or 'B*'; by default everything numeric")
    covariates: Any = option("inputs of a model that are not filled")
    missing: Any = option("numbers or words that mean missing, such as -9999; none if such numbers are real")
    quality: Any = option("the quality layer, with --clear or --bad-bits")
    clear: Any = option("its good classes, such as 4,5,6,7")
    bad_bits: Any = option("its bits that reject a cell, counted from 0, such as 3,5")
    where: Any = option("use and fill only these rows, such as 'SATELLITE=LANDSAT_8 and CLOUD_COVER<50'")
    dates: Any = option("the dates of a raster's bands or files: a list, or a file with one on each line")
    date_format: Any = option("dmy, mdy, ymd, unix, unix_ms, excel, number, or a pattern such as %d/%m/%Y")
    merge_within: Any = option("combine time stamps this close for the fit, such as 10min; 0 for equal ones only")
    decimal: Any = option("the decimal mark: point or comma")
    sheet: Any = option("the worksheet of an xlsx file")

    def __post_init__(self) -> None:
        if self.quality is None and (self.clear is not None or self.bad_bits is not None):
            raise InputError(
                "Classes or bits are given, but not the layer that holds them. Name it with --quality NAME."
            )
        if self.decimal not in (None, "point", "comma", ".", ","):
            raise InputError(f"The decimal mark {self.decimal!r} is unknown. Use --decimal point or --decimal comma.")

    def given(self) -> dict[str, Any]:
        return {entry.name: value for entry in fields(self) if (value := getattr(self, entry.name)) is not None}

    @property
    def missing_numbers(self) -> list[float]:
        return [float(item) for item in listed(self.missing) if is_number(item)]

    @property
    def missing_words(self) -> list[str]:
        return [item.lower() for item in listed(self.missing) if not is_number(item)]


def listed(value: Any) -> list[str]:
    if value is None:
        return []
    items = value.split(",") if isinstance(value, str) else value if hasattr(value, "__iter__") else [value]
    return [str(item).strip() for item in items]


def is_number(text: str) -> bool:
    return re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) is not None


def is_none(value: Any) -> bool:
    return value is not None and [item.lower() for item in listed(value)] in ([], ["none"])


def folded(name: Any) -> str:
    return " ".join(str(name).split()).casefold()


def match_names(wanted: Any, names: Sequence[Any], flag: str) -> list[Any]:
    """The `names` that an option picks, whatever their letter case, with wildcards."""
    found: list[Any] = []
    whole = isinstance(wanted, str) and folded(wanted) in map(folded, names)
    for item in [wanted] if whole else listed(wanted):
        matches = (
            [name for name in names if str(name) == item]
            or [name for name in names if folded(name) == folded(item)]
            or [name for name in names if fnmatch.fnmatchcase(folded(name), folded(item))]
        )
        if not matches:
            raise InputError(f"The data have no {item!r}, which {flag} names. They have: {shorten(names, 40)}.")
        found += [name for name in matches if name not in found]
    return found


def shorten(names: Sequence[Any], most: int = 12) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


_UNITS = {
    **dict.fromkeys(("ms",), (1e-3, "seconds")),
    **dict.fromkeys(("s", "sec", "second"), (1, "seconds")),
    **dict.fromkeys(("min", "minute"), (60, "seconds")),
    **dict.fromkeys(("h", "hour"), (3600, "seconds")),
    **dict.fromkeys(("d", "day"), (86400, "seconds")),
    **dict.fromkeys(("w", "week"), (7 * 86400, "seconds")),
    **dict.fromkeys(("M", "MS", "ME", "month"), (1, "months")),
    **dict.fromkeys(("q", "qs", "quarter"), (3, "months")),
    **dict.fromkeys(("y", "ys", "year"), (12, "months")),
}


def parse_duration(value: Any, flag: str, dated: bool, *, zero: bool = False) -> Step:
    text = f"{value.total_seconds()}s" if hasattr(value, "total_seconds") else str(value).strip()
    match = re.fullmatch(r"(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)? *([A-Za-z]*)", text)
    size, name = (float(match[1] or 1), match[2]) if match and text else (-1.0, "")
    unit: Any = _UNITS.get(name) or _UNITS.get(name.lower()) or _UNITS.get(name.lower().removesuffix("s"))
    if zero and size == 0:
        return Step(0, "seconds" if dated else "units")
    if not dated and size > 0 and not name:
        return Step(size, "units")
    if dated and size > 0 and unit:
        return Step(size * unit[0], unit[1])
    example = (
        "a length such as 30s, 10min, 6h, 5D, 2W, 1M (month) or 1Y" if dated else "a plain number, as the times are"
    )
    raise InputError(f"Cannot use {flag} {text}. Give {example}, above 0.")
