"""A sheet whose columns have roles, and the series in it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.io import quality
from hpfilter_train.io.options import ReadOptions, match_names, shorten
from hpfilter_train.io.tables.names import is_bookkeeping
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.selection import find_series, select_rows
from hpfilter_train.io.tables.sheet import Sheet, stripped
from hpfilter_train.io.tables.time_columns import TimeReader
from hpfilter_train.io.timeline import Timeline

GROUP_CELLS, TOGETHER_CELLS = 1 << 22, 1 << 24
# The cells of a padded group, as a multiple of its real ones.
MOST_PADDING = 4


class Table:
    """`rows` are the rows in use; `values` and the timeline's rows follow them."""

    def __init__(self, sheet: Sheet, options: ReadOptions, notes: list[str]) -> None:
        options = ReadOptions(**(sheet.defaults | options.given()))
        self.sheet, self.options, self.numbers = sheet, options, NumberReader(sheet, options, notes)
        names = list(sheet.frame.columns)
        times = TimeReader(sheet, self.numbers, options, notes)
        self.time = times.columns()
        self.stamps = times.read(self.time)
        self.rows = rows = select_rows(sheet, self.numbers, options.where, self.time[0], self.stamps.wall)
        if len(rows) < len(sheet.frame):
            notes.append(f"{len(sheet.frame) - len(rows)} rows outside the filter stay as they are")
        layer = quality.quality_layers(options, names)
        self.covariates = match_names(options.covariates, names, "--covariates")
        taken, utc = [*self.time, *layer, *self.covariates], self.stamps.utc[rows]
        self.ids, series = find_series(
            sheet, options, rows, utc, taken + match_names(options.channels, names, "--channels"), notes
        )
        self.channels = self._find_channels(names, [*taken, *self.ids], notes)
        offsets = None if self.stamps.offset is None else self.stamps.offset[rows]
        self.timeline = Timeline.build(utc, series, options.merge_within, notes, offsets, self.stamps.zone)

        bad = np.zeros(len(rows), bool) if sheet.rejected is None else sheet.rejected[rows]
        self.rules = quality.GapRules(options, names, self.channels, self.covariates)
        self.values = self._read(self.channels, bad)
        if np.isnan(self.values).all():
            cause = (
                " once the quality layer is applied. Check --clear and --bad-bits" if layer else ". Check --channels"
            )
            raise InputError(f"{shorten(self.channels)} hold no observation{cause}.")
        self._slots = self.timeline.combine(self.values), self.timeline.combine(self._read(self.covariates, None))

    def _find_channels(self, names: list[Any], taken: list[Any], notes: list[str]) -> list[Any]:
        if self.options.channels is not None:
            channels = [name for name in match_names(self.options.channels, names, "--channels") if name not in taken]
        else:
            free = [name for name in names if name not in taken and not is_bookkeeping(name)]
            quality.note_unused_quality(free, self.options, notes)
            free = [name for name in free if not quality.looks_like_quality(name)]
            channels = [name for name in free if self.numbers.is_numeric(name) and not self.numbers[name].labels]
            notes.append(f"channels are {shorten(channels)}")
            if others := [name for name in free if name not in channels]:
                notes.append(f"not numeric: {shorten(others, 5)}")
        if not channels:
            raise InputError(
                f"No column of numbers is left to fill among {shorten(names, 40)}. Name them with --channels NAMES; "
                "they must hold numbers without units, and cannot also be the time, id, quality layer or a covariate."
            )
        return channels

    def _layer(self, name: Any) -> np.ndarray:
        column = self.sheet.frame[name]
        if column.dtype.kind == "b":
            return column.to_numpy(bool, na_value=False)
        if self.numbers.is_numeric(name) and (self.options.bad_bits is not None or not self.numbers[name].strays.any()):
            return self.numbers.strict(name)
        return stripped(column).to_numpy(zero_copy_only=False)

    def _read(self, names: list[Any], bad: np.ndarray | None) -> np.ndarray:
        result = np.empty((len(self.rows), len(names)))
        for name, values in zip(names, result.T, strict=True):
            values[:] = stored = self.numbers.strict(name, self.rows)
            self.rules.remove_missing(name, values, stored)
            for layer in self.rules.layers_of(name):
                values[self.rules.rejected(layer, self._layer(layer)[self.rows])] = np.nan
            if bad is not None:
                values[bad] = np.nan
            self.rules.require_plausible(name, values, lambda index: self.sheet.place(self.rows[index]))
        return result

    def __len__(self) -> int:
        return len(self.timeline.starts) - 1

    def groups(self, together: bool = False) -> Iterator[tuple[Series, np.ndarray]]:
        """All series, in groups of like length so that padding stays small, each with its slots `[N, T]`.

        With `together` the groups are as few as memory allows, for a method that looks across series.
        """
        starts, lengths = self.timeline.starts[:-1], np.diff(self.timeline.starts)
        powers = np.ceil(np.log2(lengths)).astype(int)
        if together:
            powers = _merged_while_padding_is_small(powers, lengths)
        room = TOGETHER_CELLS if together else GROUP_CELLS
        for power in np.unique(powers):
            members = np.flatnonzero(powers == power)
            cells = len(members) * len(self.channels) * 2 ** int(power)
            for part in np.array_split(members, min(len(members), math.ceil(cells / room))):
                yield self.pieces(starts[part], lengths[part])

    def sample(self, most: int | None) -> Series:
        """A fixed choice of at most `most` series."""
        chosen = np.sort(np.random.default_rng(0).permutation(len(self))[:most])
        starts, lengths = self.timeline.starts[chosen], np.diff(self.timeline.starts)[chosen]
        # One very long series among short ones goes in pieces, or all would be padded to its length.
        longest = max(4096, 4 * int(lengths.mean()))
        counts = -(-lengths // longest)
        skipped = longest * (np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts))
        return self.pieces(starts.repeat(counts) + skipped, np.minimum(lengths.repeat(counts) - skipped, longest))[0]

    def pieces(self, starts: np.ndarray, lengths: np.ndarray) -> tuple[Series, np.ndarray]:
        """Series of consecutive slots, and those slots, which are −1 in the padding."""
        line, steps = self.timeline, np.arange(lengths.max())
        beyond = np.maximum(steps - lengths[:, None] + 1, 0)
        slots = starts[:, None] + steps - beyond
        values, covariates = (np.where(beyond[..., None] > 0, np.nan, cells[slots]) for cells in self._slots)
        times, dates = line.times[slots] + beyond, line.clock[slots] if line.clock.dtype.kind == "M" else None
        first = self.rows[line.first_row[starts]]
        labels = [stripped(self.sheet.frame[name].iloc[first]).to_pylist() for name in self.ids]
        ids = np.array([" ".join(parts) for parts in zip(*labels, strict=True)]) if labels else None
        series = Series(values, times, line.step, tuple(map(str, self.channels)), dates, lengths, ids)
        if self.covariates:
            series = replace(series, covariates=covariates, covariate_names=tuple(map(str, self.covariates)))
        if not beyond.any() and (line.clock[slots] == line.clock[slots[0]]).all():
            series = replace(series, times=times[0], dates=None if dates is None else dates[0], lengths=None)
        return series, np.where(beyond > 0, -1, slots)


def _merged_while_padding_is_small(powers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Series join the group of the next longer ones, unless that would make it mostly padding."""
    merged = powers.copy()
    current = powers.max()
    for power in np.unique(powers)[::-1]:
        joint = lengths[(merged == current) | (merged == power)]
        if len(joint) * joint.max() <= MOST_PADDING * joint.sum():
            merged[powers == power] = current
        else:
            current = power
    return merged
