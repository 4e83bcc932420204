"""The calendar day that a piece of text names, in the common spellings."""

import re
from collections.abc import Sequence
from datetime import date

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
# A two-digit year from this one on is in the twentieth century, as in POSIX.
PIVOT = 69


def _month(word: str) -> int:
    found = [index for index, names in enumerate(_MONTHS, 1) if any(name.startswith(word) for name in names.split())]
    if len(word) < 3 or len(found) != 1:
        raise ValueError(word)
    return found[0]


def _year(digits: str) -> int:
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    return int(digits) + (0 if len(digits) == 4 else 1900 if int(digits) >= PIVOT else 2000)


def open_order(text: str) -> re.Match[str] | None:
    """Matches a date such as 01/02/2024, whose text does not say which number is the day."""
    return re.fullmatch(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d\d|\d{4})\.?", _IGNORED.sub("", text.lower()))


def parse_day(text: str, order: str) -> date | None:
    """`order` is dmy, mdy or ymd, for dates that leave it open. A month, quarter or week gives its first day."""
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


def _from_tokens(tokens: Sequence[str]) -> date | None:
    shape = "".join(
        {4: "Y", 8: "C", 3: "J"}.get(len(token), "n" if len(token) < 3 else "?")
        if token.isdigit()
        else token
        if token in ("q", "m", "w")
        else "M"
        for token in tokens
    )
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
        case ("Yqn", year, _, quarter) | ("qnY", _, quarter, year) | ("nqY", quarter, _, year):
            return date(int(year), 3 * int(quarter) - 2, 1)
        case "Ywn" | "Ywnn", year, _, week, *weekday:
            return date.fromisocalendar(int(year), int(week), int(weekday[0]) if weekday else 1)
        case "YJ", year, day if 1 <= int(day) <= 366:
            return date.fromordinal(date(int(year), 1, 1).toordinal() + int(day) - 1)
    return None
