"""Long tables with a row for each reading, whose parameter stands in one column and whose value in another."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, listed, match_names, per_channel, shorten
from hpfilter_train.io.quality import looks_like_quality
from hpfilter_train.io.tables.channels import measured_columns
from hpfilter_train.io.tables.id_detection import IdDetector
from hpfilter_train.io.tables.ids import FILE, NONE, IdFinder
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.sheet import Sheet, as_text, free_name, stripped
from hpfilter_train.io.tables.time_reading import TimeReader
from hpfilter_train.io.tables.where import select_rows

MOST_PARAMETERS = 1000
NO_ROW = -1


def pivot_columns(pivot: object, names: Sequence[Hashable]) -> tuple[Hashable, Hashable]:
    """The column of the parameters, and that of their values."""
    pairs = per_channel(pivot)
    if len(pairs) == 1 and pairs[0][0] is not None:
        found = match_names(list(pairs[0]), names, spelled("pivot"))
        if len(found) == 2:
            return found[0], found[1]
    raise InputError(
        f"Cannot use {spelled('pivot', pivot)}. Name the column of the parameters and that of their values, as in "
        f"{spelled('pivot', 'Parameter=Value')}."
    )


def parameters_in(sheet: Sheet, pivot: object) -> list[str]:
    parameter, _ = pivot_columns(pivot, list(sheet.frame.columns))
    return stripped(sheet.frame[parameter]).unique().to_pylist()


class PivotLayout:
    """A long sheet as a `pivoted` one, with a row for each series and time and a column for each parameter, and back.

    >>> frame = pd.DataFrame({"t": [1, 1, 2, 3], "name": ["HR", "pH", "HR", "pH"], "value": [70, 7.4, 72, 7.3]})
    >>> PivotLayout(Sheet(frame, np.arange(4)), ReadOptions(pivot="name=value"), []).pivoted.frame["pH"].tolist()
    [7.4, nan, 7.3]
    """

    def __init__(self, sheet: Sheet, options: ReadOptions, notes: list[str]) -> None:
        self.sheet = sheet
        self.parameter, self.value = pivot_columns(options.pivot, list(sheet.frame.columns))
        self._codes, labels = pd.factorize(stripped(sheet.frame[self.parameter]).to_numpy(zero_copy_only=False))
        self._labels: list[str] = labels.tolist()
        others = [name for name in sheet.frame.columns if name not in (self.parameter, self.value)]
        self._require_usable_labels(others)

        selected = np.zeros(len(sheet.frame), bool)
        selected[select_rows(sheet, options)] = True
        if not selected.all():
            notes.append(f"{(~selected).sum()} rows outside the filter stay as they are")
        layers = match_names(options.quality_layers, list(sheet.frame.columns), spelled("quality"))
        inputs = options.covariates_among([*others, *self._labels])[0]
        self._time, ids, by_file = self._find_roles(
            sheet.take(np.flatnonzero(selected)), options, layers + inputs, notes
        )
        self._series = _numbered(
            [*(_text(sheet.frame[name]) for name in ids), sheet.files if by_file else None], selected
        )
        moments = _numbered([self._series, *(_text(sheet.frame[name]) for name in self._time)], selected)

        # A parameter's second reading at one time gets a row of its own, so that the fit combines them by kind.
        repeat = pd.Series(moments).groupby([moments, self._codes]).cumcount().to_numpy()
        cells = pd.DataFrame({"row": _numbered([moments, repeat], selected), "parameter": self._codes}).reset_index()
        places = cells.pivot(index="row", columns="parameter", values="index")
        self._places = places.to_numpy(float, na_value=NO_ROW).astype(int)  # [rows, parameters] in the long sheet
        first = places.min(axis=1).to_numpy(int)
        self.rows = np.flatnonzero(selected[first])
        self._is_repeat = repeat[first] > 0

        columns = dict(sheet.frame[others].iloc[first].reset_index(drop=True).items())
        columns |= self._spread(sheet.frame[self.value], self._labels)
        self._number = free_name("row", pd.Index(list(columns)))
        columns[self._number] = pd.Series(np.arange(len(first)))
        formulas = {}
        if self.value in sheet.formulas:
            formulas = dict(zip(self._labels, np.r_[sheet.formulas[self.value], False][self._places].T, strict=True))
        files = None if sheet.files is None else sheet.files[first]
        self.pivoted = Sheet(pd.DataFrame(columns), sheet.rows[first], files, sheet.delimiter, formulas=formulas)
        self._channels = self._choose_channels(options, inputs, notes)
        self.options = replace(
            options,
            time=self._time,
            id=[*([FILE] if by_file else []), *ids, NONE],
            channels=self._channels,
            quality=self._add_layers(layers, options) if layers else options.quality,
        )
        self.pivoted.index_columns = frozenset(self.pivoted.frame.columns) - set(self._labels)

    def _require_usable_labels(self, others: list[Hashable]) -> None:
        if len(self._labels) > MOST_PARAMETERS:
            raise InputError(
                f"{self.parameter!r} names {len(self._labels):,} parameters, and the limit is {MOST_PARAMETERS:,}. In "
                f"{spelled('pivot')}, the parameters' column comes first and the values' second."
            )
        if twice := [label for label in self._labels if label in others]:
            raise InputError(f"{shorten(twice)} is both a parameter and a column. Rename the column.")

    def _find_roles(
        self, used: Sheet, options: ReadOptions, taken: list[Hashable], notes: list[str]
    ) -> tuple[list[Hashable], list[Hashable], bool]:
        """The time, the ids, and whether files are series: as in a table in which each parameter is a series."""
        used = replace(used, partition_columns=(*used.partition_columns, self.parameter))
        given = None
        if options.id is not None:
            given = [*([options.id] if options.id in list(used.frame.columns) else listed(options.id)), self.parameter]
        missing = [item for channel, item in per_channel(options.missing) if channel is None] or None
        own = replace(options, id=given, channels=[self.value], missing=missing, covariates=None, categories=None)
        numbers = NumberReader(used, own, [])
        times = TimeReader(used, numbers, own, [])
        time = times.finder.columns(notes)
        values = numbers[self.value].values
        detector = IdDetector(
            times.read(time).utc, np.where(np.isin(values, own.missing_numbers), np.nan, values)[:, None]
        )
        free = [name for name in used.frame.columns if name not in (*time, *taken, self.value)]
        free = [name for name in free if name == self.parameter or not looks_like_quality(name)]
        found = IdFinder(used, numbers, detector, free).find(own, [])
        ids = [name for name in found.columns if name != self.parameter]
        if options.id is None and (ids or found.by_file):
            notes.append(f"series are told apart by {shorten([*ids, *([FILE] if found.by_file else [])])}")
        return time, ids, found.by_file

    def _spread(self, column: pd.Series, names: Sequence[Hashable]) -> dict[Hashable, pd.Series]:
        return {name: _at(column, rows) for name, rows in zip(names, self._places.T, strict=True)}

    def _choose_channels(self, options: ReadOptions, inputs: list[Hashable], notes: list[str]) -> list[Hashable]:
        free: list[Hashable] = [label for label in self._labels if label and label not in inputs]
        if options.channels is not None:
            return match_names(options.channels, free, spelled("channels"))
        used = self.pivoted.take(self.rows)
        channels = measured_columns(used, NumberReader(used, options, []), free)
        if not channels:
            raise InputError(f"{self.value!r} holds no parameter's numbers. Check {spelled('pivot')}.")
        notes.append(f"channels are {shorten(channels)}")
        return channels

    def _add_layers(self, layers: list[Hashable], options: ReadOptions) -> dict[Hashable, list[str]]:
        """A quality column speaks of its own row, so each channel gets its part of it as a layer."""
        if len(layers) > 1 or per_channel(options.quality)[0][0] is not None:
            raise InputError(f"A long table has one quality column. Give {spelled('quality', layers[0])} alone.")
        frame = self.pivoted.frame
        names = [free_name(f"{layers[0]}{number}", frame.columns) for number in range(len(self._labels))]
        self.pivoted.frame = pd.DataFrame(dict(frame.items()) | self._spread(self.sheet.frame[layers[0]], names))
        return {label: [name] for label, name in zip(self._labels, names, strict=True) if label in self._channels}

    def needs_no_fill(self, channel: Hashable) -> np.ndarray:
        """The pivoted rows that are there only for another parameter's second reading."""
        return self._is_repeat & (self._places[:, self._labels.index(str(channel))] == NO_ROW)

    def restore(
        self, filled: pd.DataFrame, original: pd.DataFrame, suffixes: Sequence[str], on_grid: bool
    ) -> pd.DataFrame:
        """`original` with the values of the pivoted table `filled`, and a new row for each fill that has none."""
        places = self._places_of(filled)
        wanted = places != NO_ROW
        for channel in self._channels:
            wanted[:, self._labels.index(str(channel))] |= _text(filled[channel]) != ""
        rows, parameters = np.nonzero(wanted)
        sources = places[rows, parameters]
        if not on_grid:
            # A new row follows the last one of its series and time.
            order = np.lexsort((sources == NO_ROW, np.where(sources == NO_ROW, places.max(axis=1)[rows], sources)))
            rows, parameters, sources = rows[order], parameters[order], sources[order]

        def melted(suffix: str, labels: Sequence[Hashable]) -> pd.Series:
            stacked = pd.concat([filled[f"{label}{suffix}"] for label in labels], ignore_index=True)
            position = pd.Index(labels).get_indexer(pd.Index(self._labels))[parameters]
            cells = _at(stacked, np.where(position == NO_ROW, NO_ROW, position * len(filled) + rows))
            return cells.isin([True]) if stacked.dtype == bool else cells

        columns: dict[Hashable, pd.Series] = {}
        layers = {f"{channel}{suffix}" for channel in self._channels for suffix in suffixes}
        # What the reader has added, such as the file's name.
        for name in filled.columns.difference([*self.pivoted.frame.columns, *layers], sort=False):
            columns[name] = _at(filled[name], rows)
        first_rows = np.unique(self._codes, return_index=True)[1]
        for name, column in original.items():
            if name == self.value:
                columns[name] = melted("", [label for label in self._labels if label in filled])
            elif name != self.parameter and (name in self._time or _is_constant(self.sheet.frame[name], self._series)):
                # On a grid the first of the time's columns holds all of it.
                if name in filled:
                    columns[name] = _at(filled[name], rows)
            elif name == self.parameter or _is_constant(self.sheet.frame[name], self._codes):
                columns[name] = _at(column, np.where(sources == NO_ROW, first_rows[parameters], sources))
            elif self._number in filled:
                columns[name] = _at(column, sources)
        return pd.DataFrame(columns | {f"{self.value}{suffix}": melted(suffix, self._channels) for suffix in suffixes})

    def _places_of(self, filled: pd.DataFrame) -> np.ndarray:
        """For each of its rows and each parameter, the long sheet's row. New times and periods have none."""
        if self._number not in filled:
            return np.full((len(filled), len(self._labels)), NO_ROW)
        number = pd.to_numeric(pd.Series(_text(filled[self._number]))).fillna(NO_ROW).to_numpy(int)
        return np.where(number[:, None] == NO_ROW, NO_ROW, self._places[number])


def _text(column: pd.Series) -> np.ndarray:
    return stripped(column).to_numpy(zero_copy_only=False)


def _numbered(keys: Sequence[np.ndarray | None], selected: np.ndarray) -> np.ndarray:
    """The same number for rows with the same keys, in the order in which they appear. Those left out stay apart."""
    groups = pd.Series(selected).groupby([selected, *(key for key in keys if key is not None)], sort=False)
    return groups.ngroup().to_numpy()


def _at(column: pd.Series, rows: np.ndarray) -> pd.Series:
    return pd.Series(column.array.take(rows, allow_fill=True))


def _is_constant(column: pd.Series, groups: np.ndarray) -> bool:
    codes = pd.Series(as_text(column).dictionary_encode().indices.to_numpy())
    return bool(codes.groupby(groups).nunique().max() == 1)
