"""Which series each row belongs to.

Averaging different series as if they were repeats would be a silent misreading. So a column of labels is an id if its
name says so, if its labels share their times, or if the values jump between them. A column of numbers that does
so might also be a channel, so that gets a stop.
"""

import re
import unicodedata
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, as_item, listed, match_names, shorten
from hpfilter_train.io.tables.id_detection import IdDetector, count, joined
from hpfilter_train.io.tables.names import is_id, may_tell_time, names_a_condition, names_a_thing
from hpfilter_train.io.tables.numbers import NumberReader, are_whole
from hpfilter_train.io.tables.sheet import Sheet, as_text, stripped

# In the option `id`: the name of each row's file, and the word that says that no further column is one.
FILE, NONE = "file", "none"
# How many usual steps the values must jump between labels, by how likely the column is to be an id.
JUMP_IF_NAMED, JUMP, JUMP_IF_NUMBERS = 2, 3, 10
# Columns of numbers tell series apart if they separate this share of the rows that share a time.
LEAST_SEPARATED = 0.9
MOST_CANDIDATES, MOST_PAIRED = 16, 4


@dataclass(frozen=True)
class Ids:
    columns: list[Hashable]
    by_file: bool  # whether the file's name tells series apart too
    series: np.ndarray  # each row's, numbered from 0 in the order of their labels


class IdFinder:
    """`free` are the columns that have no other role.

    >>> frame = pd.DataFrame({"kind": ["b", "a"] * 3, "t": [1, 1, 2, 2, 3, 3]})
    >>> sheet, detector = Sheet(frame, np.arange(6)), IdDetector(frame["t"].to_numpy(), np.empty((6, 0)))
    >>> finder = IdFinder(sheet, NumberReader(sheet, ReadOptions(), []), detector, ["kind"])
    >>> finder.find(ReadOptions(), []).series.tolist()
    [1, 0, 1, 0, 1, 0]
    """

    def __init__(self, sheet: Sheet, numbers: NumberReader, detector: IdDetector, free: Sequence[Hashable]) -> None:
        self._sheet = sheet
        self._numbers = numbers
        self._detector = detector
        self._free = free
        self._codes: dict[Hashable, np.ndarray] = {}
        self._files = None if sheet.files is None else _ranked(pa.array(sheet.files, pa.string()))

    def find(self, options: ReadOptions, notes: list[str]) -> Ids:
        items = self._items(options)
        if items is None:
            columns = self._guess()
            by_file = self._files_differ(self._series(columns))
            self._note(columns, by_file, notes)
        else:
            by_file = FILE in items and self._files is not None and FILE not in self._sheet.frame.columns
            wanted = [item for item in items if item.lower() != NONE and not (by_file and item == FILE)]
            columns = match_names(wanted, list(self._sheet.frame.columns), spelled("id"))
        if items is None or (items and NONE not in map(str.lower, items)):
            self._require_no_further_id(columns, by_file, is_given=items is not None)
        for name in columns:
            self._require_one_spelling(name, columns, is_settled=NONE in map(str.lower, items or ()))
        codes = [_ranked(stripped(self._sheet.frame[name])) for name in columns]
        if by_file:
            assert self._files is not None
            codes.insert(0, self._files)
        series = np.zeros(len(self._sheet.frame), np.int64)
        for ranks in codes:
            series = np.unique(series * count(ranks) + ranks, return_inverse=True)[1]
        return Ids(columns, by_file, series)

    def _items(self, options: ReadOptions) -> list[str] | None:
        if options.id is None:
            return None
        # A name may itself hold a comma, as Eurostat's do.
        is_one_name = isinstance(options.id, str) and options.id in self._sheet.frame.columns
        return [str(options.id)] if is_one_name else listed(options.id)

    def _guess(self) -> list[Hashable]:
        columns = [name for name in self._sheet.partition_columns if name in self._free]
        labels = [name for name in self._free if name not in columns and self._is_label(name)]
        named = [name for name in labels if _is_named(name) and self._leaves_series(columns, [name])]
        if named:
            # The finest, since a station's country adds nothing.
            best = max(named, key=lambda name: (self._detector.slots(self._of(name)), count(self._of(name))))
            if count(self._series([*columns, best])) > count(self._series(columns)):
                columns.append(best)
        columns += self._coinciding(columns, labels)
        while found := self._jumping(columns, labels):
            columns += found
        return [name for name in self._free if name in columns]

    def _is_label(self, name: Hashable) -> bool:
        """Whether the column holds names rather than measurements, and more than one."""
        if self._numbers.is_quantity(name) and not is_id(name) and not self._numbers_things(name):
            return False
        return count(self._of(name)) > 1

    def _numbers_things(self, name: Hashable) -> bool:
        """Whether a column such as `well` holds a few whole numbers, each with rows all along, and not readings."""
        if not names_a_thing(name) or not self._has_few_whole_numbers(name):
            return False
        return self._detector.overlap(self._series([]), self._of(name))

    def _has_few_whole_numbers(self, name: Hashable) -> bool:
        values = self._numbers[name].values
        return are_whole(values) and count(self._of(name)) ** 2 <= len(values)

    def _leaves_series(self, columns: list[Hashable], further: Sequence[Hashable]) -> bool:
        """Whether a few times remain for each series. Labels that hardly come back number rows or scenes."""
        series = self._series([*columns, *further])
        slots = self._detector.slots(series)
        separates = slots > self._detector.slots(self._series(columns))
        return slots >= (2 if separates else 3) * count(series)

    def _coinciding(self, columns: list[Hashable], candidates: list[Hashable]) -> list[Hashable]:
        """The fewest of the candidates that separate the rows which share a time."""
        detector = self._detector
        series = self._series(columns)
        if not detector.repeats(series):
            return []
        found = [name for name in candidates if self._leaves_series(columns, [name])]
        found = [name for name in found if detector.coincide(series, self._of(name))]
        # The least like an id are the first to go: an id has a row at most times.
        found.sort(key=lambda name: (_is_named(name), detector.occupancy(self._of(name)), -self._free.index(name)))
        found = found[-MOST_CANDIDATES:]
        fewest = detector.repeats(self._series([*columns, *found]))
        for name in found.copy():
            others = [other for other in found if other != name]
            if detector.repeats(self._series([*columns, *others])) == fewest:
                found = others
        for name in found.copy():
            others = [other for other in found if other != name]
            if not detector.coincide(self._series([*columns, *others]), self._of(name)):
                found = others
        return [name for name in candidates if name in found]

    def _jumping(self, columns: list[Hashable], labels: list[Hashable]) -> list[Hashable]:
        """A column, or else a pair of them, at whose changes the values jump."""
        series = self._series(columns)
        candidates = [name for name in labels if self._may_jump(name) and self._leaves_series(columns, [name])]
        candidates = [name for name in candidates if count(joined(series, self._of(name))) > count(series)]
        candidates.sort(key=lambda name: (not _is_named(name), count(self._of(name))))
        for names in [*combinations(candidates, 1), *combinations(candidates[:MOST_PAIRED], 2)]:
            factor = JUMP_IF_NAMED if all(map(_is_named, names)) else JUMP
            if self._leaves_series(columns, names) and self._detector.jump(series, self._series(names), factor):
                return list(names)
        return []

    def _may_jump(self, name: Hashable) -> bool:
        column = self._sheet.frame[name]
        if _is_named(name):
            return True
        # Remarks on a few rows leave the others empty.
        return not names_a_condition(name) and column.dtype.kind != "b" and stripped(column).index("").as_py() < 0

    def _files_differ(self, series: np.ndarray) -> bool:
        if self._files is None:
            return False
        return self._detector.overlap(series, self._files) or self._detector.jump(series, self._files, JUMP)

    def _note(self, columns: list[Hashable], by_file: bool, notes: list[str]) -> None:
        if columns:
            hint = "" if all(map(is_id, columns)) else f" ({spelled('id')} chooses otherwise)"
            notes.append(f"id is {' + '.join(map(repr, columns))}{hint}")
        if by_file:
            notes.append("each file has its own series" if columns else "each file is a series")
        elif self._files is not None and not columns:
            notes.append(f"the files continue one series ({spelled('id', FILE)} if not)")

    def _require_no_further_id(self, columns: list[Hashable], by_file: bool, is_given: bool) -> None:
        series = self._series(columns)
        known = list(map(as_item, columns))
        if self._files is not None and by_file:
            series = joined(series, self._files)
            known.append(FILE)
        if self._files is not None and self._detector.overlap(series, self._files):
            further, labels = [FILE], self._files
        else:
            found = self._separating(columns, series)
            if not found and not is_given:
                found = self._taking_turns(columns, series)
            if not found:
                return
            further, labels = list(map(as_item, found)), self._series(found)
        message = (
            f"{shorten(further)} seems to tell apart rows that would be one series. Use "
            f"{spelled('id', ','.join(known + further))}, or {spelled('id', ','.join([*known, NONE]))} to combine "
            f"them. If it is a part of the time, add it to {spelled('time')}."
        )
        # Whoever names the id may well mean rows with like values to be repeats.
        if not is_given or self._detector.jump(series, labels, JUMP_IF_NAMED):
            raise InputError(message)
        warnings.warn(message, stacklevel=1)

    def _separating(self, columns: list[Hashable], series: np.ndarray) -> list[Hashable]:
        """Further labels, or columns of a few numbers, that separate the rows which share a time."""
        detector = self._detector
        if not detector.repeats(series):
            return []
        others = [name for name in self._free if name not in columns and count(self._of(name)) > 1]
        others = [name for name in others if detector.coincide(series, self._of(name))]
        if labels := self._coinciding(columns, [name for name in others if self._is_label(name)]):
            return labels
        most_at_once = np.bincount(joined(series, detector.moments)).max()

        def has_few_values(name: Hashable) -> bool:
            return count(self._of(name)) <= 2 * most_at_once or detector.occupancy(self._of(name)) >= 0.5

        found = self._coinciding(columns, list(filter(has_few_values, others)))
        left = detector.repeats(joined(series, *map(self._of, found)))
        return found if left <= (1 - LEAST_SEPARATED) * detector.repeats(series) else []

    def _taking_turns(self, columns: list[Hashable], series: np.ndarray) -> list[Hashable]:
        """A column of a few whole numbers that take turns, and between which the values jump."""
        for name in self._free:
            if name in columns or not self._numbers.is_quantity(name) or names_a_condition(name) or may_tell_time(name):
                continue
            if not self._has_few_whole_numbers(name):
                continue
            label = self._of(name)
            if self._detector.take_turns(series, label) and self._detector.jump(series, label, JUMP_IF_NUMBERS):
                return [name]
        return []

    def _require_one_spelling(self, name: Hashable, columns: list[Hashable], is_settled: bool) -> None:
        spellings: dict[str, str] = {}
        for label in [] if is_settled else sorted(as_text(self._sheet.frame[name]).unique().to_pylist()):
            first = spellings.setdefault("".join(unicodedata.normalize("NFKC", label).casefold().split()), label)
            if first != label and first.strip():
                show = ascii if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", label) else repr
                raise InputError(
                    f"The ids {show(first)} and {show(label)} in {name!r} differ only in letter case, spaces or "
                    "Unicode form. Spell them alike, or use "
                    f"{spelled('id', ','.join([*map(as_item, columns), NONE]))} to take them as they are."
                )

    def _of(self, name: Hashable) -> np.ndarray:
        if name not in self._codes:
            column = self._sheet.frame[name]
            if column.dtype.kind in "iuf":
                self._codes[name] = pd.factorize(column, use_na_sentinel=False)[0].astype(np.int64)
            else:
                self._codes[name] = stripped(column).dictionary_encode().indices.to_numpy().astype(np.int64)
        return self._codes[name]

    def _series(self, columns: Sequence[Hashable]) -> np.ndarray:
        return joined(np.zeros(len(self._sheet.frame), np.int64), *map(self._of, columns))


def _is_named(name: Hashable) -> bool:
    return is_id(name) or names_a_thing(name)


def _ranked(labels: pa.Array) -> np.ndarray:
    """Each label's rank, with 2 before 10, so that the order of the series does not depend on that of the rows."""
    coded = labels.dictionary_encode()
    padded = [
        (re.sub(r"\d+", lambda digits: digits[0].zfill(20), label), label) for label in coded.dictionary.to_pylist()
    ]
    order = sorted(range(len(padded)), key=padded.__getitem__)
    return np.argsort(order)[coded.indices.to_numpy()]
