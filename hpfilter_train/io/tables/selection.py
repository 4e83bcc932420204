"""Which rows are used, and which series each belongs to."""

import operator
import re
from typing import Any

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, is_none, is_number, match_names, shorten
from hpfilter_train.io.tables.names import is_id, words
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.sheet import Sheet, stripped

FILE = "file"
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def select_rows(sheet: Sheet, numbers: NumberReader, where: Any, time: Any, wall: np.ndarray) -> np.ndarray:
    """The rows that meet conditions such as `a=x,y and b<5`. Nothing is evaluated as code."""
    keep = np.ones(len(sheet.frame), bool)
    for condition in re.split(r"\s+and\s+|\s*&+\s*", where) if isinstance(where, str) else where or ():
        if not (match := re.fullmatch(r"\s*(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(.*?)\s*", condition)):
            raise InputError(f"Cannot read the condition {condition!r}. Write it like --where 'site=A,B and cloud<50'.")
        name, sign = match_names(match[1].strip("`'\""), list(sheet.frame.columns), "--where")[0], match[2]
        wanted: Any = [item.strip().strip("'\"") for item in match[3].split(",")]
        try:
            if name == time and wall.dtype.kind == "M":
                cells, wanted = wall, np.array(wanted, "datetime64[us]")
            elif all(map(is_number, wanted)) and numbers.is_numeric(name) and not numbers[name].labels:
                cells, wanted = numbers[name].values, np.array(wanted, numbers[name].values.dtype)
            elif sign in _ORDERINGS:
                raise ValueError("only numbers and ISO dates have an order")
            else:
                cells = stripped(sheet.frame[name]).to_numpy(zero_copy_only=False)
        except ValueError as error:
            raise InputError(f"Cannot apply {condition!r}: {error}. Correct --where CONDITION.") from error
        keep &= _ORDERINGS[sign](cells, wanted[0]) if sign in _ORDERINGS else np.isin(cells, wanted) != (sign == "!=")
    if not keep.any():
        raise InputError(f"No row meets {where!r}. Check --where CONDITION against the file, letter case included.")
    return np.flatnonzero(keep)


def _codes(sheet: Sheet, name: Any, rows: np.ndarray) -> np.ndarray:
    return stripped(sheet.frame[name]).take(rows).dictionary_encode().indices.to_numpy().astype(np.int64)


def _joined(*codes: np.ndarray) -> np.ndarray:
    result = codes[0]
    for more in codes[1:]:
        result = pd.factorize(result * (more.max() + 1) + more)[0]
    return result


def find_series(
    sheet: Sheet, options: ReadOptions, rows: np.ndarray, stamps: np.ndarray, taken: list[Any], notes: list[str]
) -> tuple[list[Any], np.ndarray]:
    """The id columns, and each row's series, numbered from 0. `taken` are the columns that have another role."""
    names, moments = list(sheet.frame.columns), pd.factorize(stamps)[0]
    if options.id is not None:
        by_file = sheet.files is not None and options.id == FILE and FILE not in names
        ids = [FILE] if by_file else [] if is_none(options.id) else match_names(options.id, names, "--id")
    else:
        ids = _guess(sheet, [name for name in names if name not in taken], rows, moments)
        by_file = not ids and sheet.files is not None and _files_overlap(sheet.files[rows], stamps)
        if by_file:
            ids = [FILE]
        elif not ids:
            _require_one_series(sheet, [name for name in names if name not in taken], rows, moments)
        if ids:
            notes.append("each file is a series" if by_file else f"id is {ids[0]!r}")
        elif sheet.files is not None:
            notes.append(f"the files continue one series (--id {FILE} if not)")
    if by_file:
        ids = [FILE + "_" * (FILE in names)]
        sheet.frame.insert(0, ids[0], sheet.files)
        sheet.extra["added"] = ids
    for name in ids:
        if "" in (cells := stripped(sheet.frame[name]).take(rows)).unique().to_pylist():
            place = sheet.place(rows[cells.index("").as_py()])
            raise InputError(
                f"The id {name!r} is empty {place}. Give each row its id, or use --id none for one series."
            )
    return ids, _joined(*(_codes(sheet, name, rows) for name in ids)) if ids else np.zeros(len(rows), np.int64)


def _guess(sheet: Sheet, names: list[Any], rows: np.ndarray, moments: np.ndarray) -> list[Any]:
    codes = {name: _codes(sheet, name, rows) for name in names if is_id(name)}
    # An id with next to no repeats numbers rows or scenes, not series.
    distinct = {name: _joined(one, moments).max() for name, one in codes.items() if one.max() > 0}
    distinct = {
        name: count
        for name, count in distinct.items()
        if len(rows) >= (2 if count > moments.max() else 3) * (codes[name].max() + 1)
    }
    best = [name for name, count in distinct.items() if count == max(distinct.values())]
    if any(not np.array_equal(codes[name], codes[best[0]]) for name in best) or (
        len(distinct) > 1 and _joined(moments, *(codes[name] for name in distinct)).max() > 1.2 * distinct[best[0]]
    ):
        raise InputError(
            f"More than one column could tell the series apart: {shorten(list(distinct))}. Name one or several with "
            "--id NAMES, or use --id none."
        )
    return best[:1]


def _files_overlap(files: np.ndarray, stamps: np.ndarray) -> bool:
    spans = pd.Series(stamps).groupby(files).agg(["min", "max"]).sort_values("min").to_numpy()
    # Consecutive downloads of a logger may share a few rows.
    shared = np.minimum(spans[:-1, 1], spans[1:, 1]) - spans[1:, 0]
    return bool((2 * shared > np.minimum(*(part[:, 1] - part[:, 0] for part in (spans[:-1], spans[1:])))).any())


def _require_one_series(sheet: Sheet, names: list[Any], rows: np.ndarray, moments: np.ndarray) -> None:
    """Averaging different series as if they were repeats would be a silent misreading."""
    counts = np.bincount(moments)
    if len(counts) > 0.7 * len(rows):
        return
    codes = {name: _codes(sheet, name, rows) for name in names}
    place = [name for name in names if words(name) in (["x"], ["y"], ["lat"], ["lon"], ["latitude"], ["longitude"])]
    for group in [*([name] for name in names), *([place] if len(place) > 1 else [])]:
        joined = _joined(*(codes[name] for name in group))
        if joined.max() < 2 * counts.max() and _joined(joined, moments).max() + 1 > 0.95 * len(rows):
            raise InputError(
                f"Most times appear more than once, and {shorten(group)} seems to tell several series apart. Add "
                f"--id {','.join(map(str, group))}, or --id none to combine them into one."
            )
