"""The calendar day that a piece of text names, in the common spellings."""

import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache

_MONTHS = (
    "january januar janvier enero jän",
    "february februar février febrero",
    "march märz mars marzo mrz",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
_IGNORED = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b\.?,? *|(?<=\d)(st|nd|rd|th)\b|\b(of|de)\b")


def _month(word: str) -> int:
    found = _months_starting_with(word)
    if len(word) < 3 or len(found) != 1:
        raise ValueError(word)
    return found[0]


@lru_cache(maxsize=1024)
def _months_starting_with(word: str) -> tuple[int, ...]:
    return tuple(
        index for index, names in enumerate(_MONTHS, 1) if any(name.startswith(word) for name in names.split())
    )


def _year(digits: str) -> int:
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    # The century is settled later, by all dates together.
    return int(digits) + 2000 * (len(digits) == 2)


def open_order(text: str) -> re.Match[str] | None:
    """Matches a date such as 01/02/2024, whose text does not say which number is the day."""
    return re.fullmatch(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d\d|\d{4})\.?", _IGNORED.sub("", text.lower()))


def parse_day(text: str, order: str) -> date | None:
    """`order` is dmy, mdy or ymd, for dates that leave it open. A month, quarter or week gives its first day.

    >>> print(parse_day("3rd March 2024", "dmy"), parse_day("2024-Q2", "dmy"), parse_day("01/02/24", "mdy"))
    2024-03-03 2024-04-01 2024-01-02
    """
    try:
        if match := open_order(text):
            parts = dict(zip(order, match.group(1, 3, 4), strict=True))
            return date(_year(parts["y"]), int(parts["m"]), int(parts["d"]))
        text = _IGNORED.sub("", text.lower())
        if re.search(r"[^\w\s,./:-]", text):
            return None
        return _from_tokens(re.findall(r"\d+|[^\W\d_年月日]+", text))
    except (ValueError, OverflowError):
        return None


def _symbol(token: str) -> str:
    """Y for four digits, C for eight, J for three and n for fewer; q, m, s or w as they are; M for any other word."""
    if not token.isdigit():
        return token if token in ("q", "m", "w", "s") else "M"
    return {1: "n", 2: "n", 3: "J", 4: "Y", 8: "C"}.get(len(token), "?")


def _from_tokens(tokens: Sequence[str]) -> date | None:
    shape = "".join(map(_symbol, tokens))
    match shape, *tokens:
        case "Ynn", year, month, day:
            return date(int(year), int(month), int(day))
        case "C", digits:
            return date(int(digits[:4]), int(digits[4:6]), int(digits[6:]))
        case ("nMY" | "nMn", day, month, year) | ("MnY" | "Mnn", month, day, year) | ("YMn", year, month, day):
            return date(_year(year), _month(month), int(day))
        case ("MY" | "Mn", month, year) | ("YM", year, month):
            return date(_year(year), _month(month), 1)
        case ("Yn", year, month) | ("nY", month, year) | ("Ymn", year, _, month):
            return date(int(year), int(month), 1)
        case "Ysn", year, _, half if half in ("1", "2"):
            return date(int(year), 6 * int(half) - 5, 1)
        case ("Yqn", year, _, quarter) | ("qnY", _, quarter, year) | ("nqY", quarter, _, year):
            return date(int(year), 3 * int(quarter) - 2, 1)
        case "Ywn" | "Ywnn", year, _, week, *weekday:
            return date.fromisocalendar(int(year), int(week), int(weekday[0]) if weekday else 1)
        case "YJ", year, day if 1 <= int(day) <= 366:
            return date.fromordinal(date(int(year), 1, 1).toordinal() + int(day) - 1)
    return None
