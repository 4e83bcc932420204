"""Which rows meet conditions such as `site=A,B and cloud<50`. Nothing is evaluated as code."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, is_number, match_names
from hpfilter_train.io.quality import ORDERINGS
from hpfilter_train.io.tables.names import time_rank
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.sheet import Sheet, stripped
from hpfilter_train.io.tables.time_columns import Holds
from hpfilter_train.io.tables.time_reading import TimeReader

_CONDITION = re.compile(r"\s*(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(.*?)\s*")


@dataclass(frozen=True)
class _Condition:
    text: str
    name: Hashable
    sign: str
    wanted: list[str]

    @property
    def wants_dates(self) -> bool:
        return all(re.match(r"\d{4}($|-\d\d)", item) for item in self.wanted)


def select_rows(sheet: Sheet, options: ReadOptions) -> np.ndarray:
    """The indices of the rows that meet `options.where`.

    >>> import pandas as pd
    >>> sheet = Sheet(pd.DataFrame({"site": ["A", "B", "A"], "cloud": [10, 20, 90]}), np.arange(3))
    >>> select_rows(sheet, ReadOptions(where="site=A and cloud<50")).tolist()
    [0]
    """
    where = options.where or ()
    texts = re.split(r"\s+and\s+|\s*&+\s*", where) if isinstance(where, str) else where
    conditions = [_parse(text, list(sheet.frame.columns)) for text in texts]
    rows = np.arange(len(sheet.frame))
    # Dates come last, since rows that the other conditions leave out need no valid one.
    for condition in sorted(conditions, key=lambda condition: condition.wants_dates):
        rows = rows[_meets(sheet.take(rows), condition, options)]
        if not len(rows):
            raise InputError(
                f"No row meets {where!r}. Check {spelled('where', 'CONDITION')} against the file, letter case included."
            )
    return rows


def _parse(text: str, names: list[Hashable]) -> _Condition:
    if not (match := _CONDITION.fullmatch(text)):
        raise InputError(
            f"Cannot read the condition {text!r}. Write it like {spelled('where', 'site=A,B and cloud<50')}."
        )
    name = match_names(match[1].strip("`'\""), names, spelled("where"))[0]
    return _Condition(text, name, match[2], [item.strip().strip("'\"") for item in match[3].split(",")])


def _meets(sheet: Sheet, condition: _Condition, options: ReadOptions) -> np.ndarray:
    try:
        cells, wanted = _comparable(sheet, condition, options)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"Cannot apply {condition.text!r}: {error}. Correct {spelled('where')}.") from error
    if condition.sign in ORDERINGS:
        return ORDERINGS[condition.sign](cells, wanted[0])
    return np.isin(cells, wanted, invert=condition.sign == "!=")


def _comparable(sheet: Sheet, condition: _Condition, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """The column and the wanted values, both as dates, as numbers or as text."""
    name = condition.name
    numbers = NumberReader(sheet, options, [])
    times = TimeReader(sheet, numbers, options, [])
    are_numbers = all(map(is_number, condition.wanted))
    if condition.wants_dates:
        may_be_dated = times.finder.holds(name) is Holds.DATES or time_rank(name) > 1
        if may_be_dated or (not are_numbers and condition.sign in ORDERINGS):
            stamps = times.read_column(name)
            if stamps.is_dated:
                return stamps.wall, np.array(condition.wanted, "datetime64[us]")
    if are_numbers and numbers.is_numeric(name) and (numbers.is_quantity(name) or condition.sign in ORDERINGS):
        values = numbers[name].values
        return values, np.array(condition.wanted, values.dtype)
    if condition.sign in ORDERINGS:
        raise ValueError("only numbers and ISO dates have an order")
    return stripped(sheet.frame[name]).to_numpy(zero_copy_only=False), np.array(condition.wanted, object)
