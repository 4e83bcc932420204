"""The reader options, which have one name on the command line, in a config and in Python."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

from hpfilter_train.checks import require_count
from hpfilter_train.data.series import Step
from hpfilter_train.errors import InputError, spelled

# One item, several, or text with commas between them.
Listed = str | float | Iterable[object]
Name = TypeVar("Name", bound=Hashable)

MOST_NAMES_SHOWN = 40
# The config keys that name a run's files: those to train on, and those that are held out whole.
PATH_KEYS = ("path", "validation_path", "test_path")
DECIMAL_MARKS = {"point": "point", ".": "point", "comma": "comma", ",": "comma"}


def option(text: str, kind: type = str) -> Any:
    """A dataclass field that also becomes a flag."""
    return field(default=False if kind is bool else None, metadata={"help": text, "type": kind})


@dataclass(frozen=True)
class ReadOptions:
    """Each is None to have it guessed or unused. `missing` and `quality` may also map channels to their own."""

    time: Listed | None = option("the time column or dimension; or several columns, such as date,hour")
    id: Listed | None = option("the column or columns that tell series apart; none for a single series")
    pivot: str | Mapping[str, str] | None = option(
        "a long table's column of parameters, which become channels, and that of their values: Parameter=Value"
    )
    channels: Listed | None = option("what to fill, such as B3,B4 or 'B*'; by default everything numeric")
    covariates: Listed | None = option("what helps to fill the channels, and is not filled itself")
    categories: Listed | None = option("covariates whose numbers are classes, such as a land cover; text always is")
    missing: Listed | None = option(
        "numbers or words that mean missing, such as -9999, or wave=99 for one channel; none if such numbers are real"
    )
    valid: Listed | None = option("count readings outside these limits as missing, such as co=0:50,t=-40:60")
    quality: Listed | None = option(
        "the quality layer, with --clear or --bad-bits; or one for each: NEE=NEE_QC,LE=LE_QC"
    )
    clear: Listed | None = option("its good classes, such as 4,5,6,7; or its good grades, such as '>0.6'")
    bad_bits: Listed | None = option("its bits that reject a cell, counted from 0, such as 3,5")
    where: str | Sequence[str] | None = option(
        "use and fill only these rows, such as 'SATELLITE=LANDSAT_8 and CLOUD_COVER<50'"
    )
    dates: Listed | Path | None = option(
        "the dates of a raster's bands or files: a list, or a file with one on each line"
    )
    date_format: str | None = option("dmy, mdy, ymd, unix, unix_ms, excel, number, or a pattern such as %d/%m/%Y")
    merge_within: str | float | timedelta | None = option(
        "combine time stamps this close for the fit, such as 10min; 0 for equal ones only"
    )
    decimal: str | None = option("the decimal mark: point or comma")
    sheet: str | None = option("the worksheet of an xlsx file")
    header: int | None = option("the header's row, counted from 1; 0 for none", int)
    timezone: str | None = option("the zone of local times that repeat an hour in autumn, such as Europe/Berlin")
    harmonised: bool | None = option("Sentinel-2 scenes from before and after baseline 04.00 share one offset", bool)

    def __post_init__(self) -> None:
        object.__setattr__(self, "harmonised", self.harmonised or None)
        if self.header is not None:
            require_count(spelled("header"), self.header, 0)
        if self.quality is None and (self.clear is not None or self.bad_bits is not None):
            raise InputError(
                "Classes or bits are given, but not the layer that holds them. Name it with "
                f"{spelled('quality', 'NAME')}."
            )
        if self.decimal is not None and self.decimal not in DECIMAL_MARKS:
            raise InputError(
                f"The decimal mark {self.decimal!r} is unknown. Use {spelled('decimal', 'point')} or "
                f"{spelled('decimal', 'comma')}."
            )

    def given(self) -> dict[str, Any]:
        """The options that are set, as keywords."""
        return {entry.name: value for entry in fields(self) if (value := getattr(self, entry.name)) is not None}

    def refuse(self, *names: str, because: str) -> None:
        """Stop if one of these options is given, since it would be ignored."""
        for name in names:
            if name in self.given():
                raise InputError(f"{spelled(name)} does not apply, since {because}. Leave it out.")

    def covariates_among(self, names: Sequence[Name]) -> tuple[list[Name], list[Name]]:
        """All covariates, and those that are named as categories."""
        categories = [] if is_none(self.categories) else match_names(self.categories, names, spelled("categories"))
        covariates = match_names(self.covariates, names, spelled("covariates"))
        return list(dict.fromkeys([*covariates, *categories])), categories

    @property
    def quality_layers(self) -> list[str]:
        """The layers as `quality` names them, without their channels."""
        return [] if is_none(self.quality) else [layer for _, layer in per_channel(self.quality)]

    @property
    def missing_numbers(self) -> list[float]:
        """The missing-value codes that hold for every channel."""
        return [float(item) for channel, item in per_channel(self.missing) if channel is None and is_number(item)]


def listed(value: object) -> list[str]:
    """The items of an option as text. A mapping's are `KEY=ITEM`.

    >>> listed("a, b"), listed(-9999), listed({"wave": [99, 999]})
    (['a', 'b'], ['-9999'], ['wave=99', 'wave=999'])
    """
    if value is None:
        return []
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, items in value.items() for item in listed(items)]
    if isinstance(value, Iterable):
        return [str(item).strip() for item in value]
    return [str(value)]


def per_channel(value: object) -> list[tuple[str | None, str]]:
    """The items of an option, each with the channel that it is for, or with None if it names none.

    >>> per_channel("-9999,wave=99")
    [(None, '-9999'), ('wave', '99')]
    """
    pairs: list[tuple[str | None, str]] = []
    for item in listed(value):
        channel, _, own = item.rpartition("=")
        # A word for a gap may be <=0.1, which names no channel.
        if re.search(r"[\w*]", channel):
            pairs.append((channel.strip(), own.strip()))
        else:
            pairs.append((None, item))
    return pairs


def as_item(name: object) -> str:
    """A name for a list in an option, where a comma would split it."""
    return re.sub(r"[,\[\]]", "?", str(name)) if "," in str(name) else str(name)


def is_number(text: str) -> bool:
    return re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) is not None


def is_none(value: object) -> bool:
    """Whether an option is given as `none` or as an empty list, which differs from leaving it to be guessed."""
    return value is not None and [item.lower() for item in listed(value)] in ([], ["none"])


def folded(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def match_names(wanted: object, names: Sequence[Name], flag: str) -> list[Name]:
    """The `names` that an option picks, whatever their letter case, with wildcards. `flag` is the option, spelled.

    >>> match_names("ndvi,B*", ["B3", "B4", "NDVI"], "channels")
    ['NDVI', 'B3', 'B4']
    """
    if wanted is None:
        return []
    exact: dict[str, list[Name]] = {}
    loose: dict[str, list[Name]] = {}
    for name in names:
        exact.setdefault(str(name), []).append(name)
        loose.setdefault(folded(name), []).append(name)
    # A name may itself hold a comma.
    items = [wanted] if isinstance(wanted, str) and folded(wanted) in loose else listed(wanted)
    found: list[Name] = []
    for item in items:
        matches = exact.get(item) or loose.get(folded(item))
        matches = matches or [name for name in names if fnmatch.fnmatchcase(folded(name), folded(item))]
        if not matches:
            raise InputError(
                f"The data have no {item!r}, which {flag} names. They have: {shorten(names, MOST_NAMES_SHOWN)}."
            )
        found += matches
    return list(dict.fromkeys(found))


def shorten(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(str, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


_SECONDS_IN = {
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
    **dict.fromkeys(("w", "week"), 7 * 86400),
}
_MONTHS_IN = {
    **dict.fromkeys(("M", "MS", "ME", "month"), 1),
    **dict.fromkeys(("q", "qs", "quarter"), 3),
    **dict.fromkeys(("y", "ys", "year"), 12),
}
_DURATION = re.compile(r"(?P<size>\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)? *(?P<unit>[A-Za-z]*)")


def parse_duration(value: object, flag: str, dated: bool, *, zero: bool = False) -> Step:
    """A length of time if the times are `dated`, and else a plain number. `zero` allows that length.

    >>> print(parse_duration("90min", "every", dated=True))
    1.5 hours
    """
    text = f"{value.total_seconds()}s" if isinstance(value, timedelta) else str(value).strip()
    if text and (match := _DURATION.fullmatch(text)):
        size = float(match["size"] or 1)
        if size == 0 and zero:
            return Step(0, "seconds" if dated else "units")
        if size > 0 and not dated and not match["unit"]:
            return Step(size, "units")
        if size > 0 and dated and (unit := _unit(match["unit"])):
            return Step(size * unit[0], unit[1])
    example = "a length such as 30s, 10min, 6h, 5D, 2W, 1M (month) or 1Y"
    raise InputError(
        f"Cannot use {flag} {text}. Give {example if dated else 'a plain number, as the times are'}, above 0."
    )


def _unit(name: str) -> tuple[float, Literal["seconds", "months"]] | None:
    # The exact spelling comes first, since MS is a month and ms a millisecond.
    for spelling in (name, name.lower(), name.lower().removesuffix("s")):
        if spelling in _SECONDS_IN:
            return _SECONDS_IN[spelling], "seconds"
        if spelling in _MONTHS_IN:
            return _MONTHS_IN[spelling], "months"
    return None
