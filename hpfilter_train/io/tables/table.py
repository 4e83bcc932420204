"""A sheet whose columns have roles, and the series in it."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io import quality
from hpfilter_train.io.options import MOST_NAMES_SHOWN, ReadOptions, match_names, shorten
from hpfilter_train.io.tables.channels import guess_channels, measured_columns
from hpfilter_train.io.tables.evidence import Evidence
from hpfilter_train.io.tables.ids import FILE, IdFinder
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.sheet import Sheet, Worksheet, free_name, is_text, stripped
from hpfilter_train.io.tables.time_columns import is_wide
from hpfilter_train.io.tables.time_reading import TimeReader
from hpfilter_train.io.tables.where import select_rows
from hpfilter_train.io.tables.wide import WideLayout
from hpfilter_train.io.timeline import Timeline

GROUP_CELLS, TOGETHER_CELLS = 1 << 22, 1 << 24
# The cells of a padded group, as a multiple of its real ones.
MOST_PADDING = 4
# Up to this many steps in a group, padding costs less than keeping series from each other.
HARMLESS_PADDING = 100_000
# A sample is one group, so it may have more padding; a small one may have any.
MOST_SAMPLE_PADDING, SMALL_SAMPLE = 8, 1 << 16
# The channels by which series are told apart.
MOST_WITNESSES = 8


class Table:
    """`rows` are the sheet's rows in use. `stamps`, `values` and the timeline's rows follow them.

    >>> import pandas as pd
    >>> frame = pd.DataFrame({"site": list("AAABBB"), "t": [1, 2, 3] * 2, "level": [1, None, 3, 7, 8, 9]})
    >>> table = Table(Sheet(frame, np.arange(6)), ReadOptions(), [])
    >>> table.time, table.ids, table.channels, table.sample(None).values.shape
    (['t'], ['site'], ['level'], (2, 3, 1))
    """

    def __init__(self, sheet: Sheet, options: ReadOptions, notes: list[str]) -> None:
        _refuse_unused_options(sheet, options)
        self.positions = sheet.positions if options.id is None else None
        options = ReadOptions(**(sheet.defaults | options.given()))
        self.wide = WideLayout(sheet, options, notes) if is_wide(sheet, options) else None
        if self.wide is not None:
            sheet, options = self.wide.long, self.wide.options
        self.sheet = sheet
        self.options = options
        self.rows = select_rows(sheet, options)
        if len(self.rows) < len(sheet.frame):
            left_out = (len(sheet.frame) - len(self.rows)) // (1 if self.wide is None else len(self.wide.periods))
            notes.append(f"{left_out} rows outside the filter stay as they are")
        self._used = sheet.take(self.rows)
        self.numbers = NumberReader(self._used, options, notes)

        times = TimeReader(self._used, self.numbers, options, notes)
        self.time = times.finder.columns(notes)
        self.stamps = times.read(self.time)
        self._assign_roles(notes)
        self.values = self._read_channels()
        self._slot_values = self.timeline.combine(self.values)
        self._slot_covariates = self.timeline.combine(self._read(self.covariates))

    def _assign_roles(self, notes: list[str]) -> None:
        """Find the ids, the timeline and the channels. Each of these needs the one before."""
        options = self.options
        names = list(self._used.frame.columns)
        self.covariates = match_names(options.covariates, names, spelled("covariates"))
        taken = {*self.time, *self.covariates, *quality.quality_layers(options, names)}
        free = [name for name in names if name not in taken]
        if options.channels is None:
            quality.note_unused_quality(free, options, notes)
            measured = measured_columns(self._used, self.numbers, free)
        else:
            measured = [name for name in match_names(options.channels, names, spelled("channels")) if name not in taken]
            taken.update(measured)

        possible_ids = [name for name in free if name not in taken and not quality.looks_like_quality(name)]
        evidence = Evidence(self.stamps.utc, self._witnesses(measured))
        ids = IdFinder(self._used, self.numbers, evidence, possible_ids).find(options, notes)
        self.ids = ids.columns
        self.file_column = self._add_file_column() if ids.by_file else None
        stamps = self.stamps
        self.timeline = Timeline.build(
            stamps.utc, ids.series, options.merge_within, notes, stamps.offset, stamps.zone, stamps.elapsed
        )

        self.channels = [name for name in measured if name not in self.ids]
        if options.channels is None:
            free = [name for name in free if name not in self.ids]
            self.channels = guess_channels(self.channels, free, self.numbers, self.timeline, notes)
        if not self.channels:
            raise InputError(
                f"No column of numbers is left to fill among {shorten(names, MOST_NAMES_SHOWN)}. Name them with "
                f"{spelled('channels', 'NAMES')}; they must hold numbers without units, and cannot also be the time, "
                "id, quality layer or a covariate."
            )
        self._rules = quality.GapRules(options, names, self.channels, self.covariates)

    def _witnesses(self, measured: list[Hashable]) -> np.ndarray:
        """The first channels, without their declared stand-ins, which would pass for jumps."""
        names = measured[:MOST_WITNESSES]
        values = np.empty((len(self.rows), len(names)))
        for name, column in zip(names, values.T, strict=True):
            column[:] = self.numbers[name].values
        return np.where(np.isin(values, self.options.missing_numbers), np.nan, values)

    def _add_file_column(self) -> str:
        name = free_name(FILE, self.sheet.frame)
        frame = self.sheet.frame.copy(deep=False)
        frame.insert(0, name, self.sheet.files)
        self.sheet = replace(self.sheet, frame=frame)
        self.ids = [name, *self.ids]
        return name

    def _read_channels(self) -> np.ndarray:
        values = self._read(self.channels, self._used.rejected)
        if np.isnan(values).all():
            if self._rules.layers:
                cause = f" once the quality layer is applied. Check {spelled('clear')} and {spelled('bad_bits')}"
            else:
                cause = f". Check {spelled('channels')}"
            raise InputError(f"{shorten(self.channels)} hold no observation{cause}.")
        return values

    def _read(self, names: list[Hashable], unobserved: np.ndarray | None = None) -> np.ndarray:
        result = np.empty((len(self.rows), len(names)))
        rejected: dict[Hashable, np.ndarray] = {}
        for name, values in zip(names, result.T, strict=True):
            stored = self.numbers.strict(name)
            values[:] = stored
            self._rules.remove_missing(name, values, stored)
            for layer in self._rules.layers_of(name):
                if layer not in rejected:
                    rejected[layer] = self._rules.rejected(layer, self._layer(layer))
                values[rejected[layer]] = np.nan
            if unobserved is not None:
                values[unobserved] = np.nan
            self._rules.require_plausible(name, values, self._used.place)
        return result

    def _layer(self, name: Hashable) -> np.ndarray:
        column = self._used.frame[name]
        if column.dtype.kind == "b":
            return column.to_numpy(bool, na_value=False)
        must_be_numbers = self.options.bad_bits is not None
        if self.numbers.is_numeric(name) and (must_be_numbers or not self.numbers[name].strays.any()):
            return self.numbers.strict(name)
        return stripped(column).to_numpy(zero_copy_only=False)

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
        order = np.arange(len(self)) if together else self._in_order_of_appearance()
        for power in np.unique(powers):
            members = order[powers[order] == power]
            cells = len(members) * len(self.channels) * 2 ** int(power)
            for part in np.array_split(members, min(len(members), math.ceil(cells / room))):
                yield self.pieces(starts[part], lengths[part])

    def sample(self, most: int | None) -> Series:
        """A fixed choice of at most `most` series. A very long one among short ones comes in pieces."""
        chosen = self._in_order_of_appearance()[np.sort(np.random.default_rng(0).permutation(len(self))[:most])]
        starts, lengths = self.timeline.starts[chosen], np.diff(self.timeline.starts)[chosen]
        longest = _longest_piece(lengths)
        counts = -(-lengths // longest)
        number_in_series = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        skipped = longest * number_in_series
        return self.pieces(starts.repeat(counts) + skipped, np.minimum(lengths.repeat(counts) - skipped, longest))[0]

    def _in_order_of_appearance(self) -> np.ndarray:
        """The series as the file first names them. A stored run's split and a seed's draws depend on that order."""
        series_of_slot = np.arange(len(self)).repeat(np.diff(self.timeline.starts))
        return np.argsort(np.unique(series_of_slot[self.timeline.slot], return_index=True)[1])

    def pieces(self, starts: np.ndarray, lengths: np.ndarray) -> tuple[Series, np.ndarray]:
        """Series of consecutive slots, and those slots, which are −1 in the padding."""
        timeline = self.timeline
        steps = np.arange(lengths.max())
        beyond_end = np.maximum(steps - lengths[:, None] + 1, 0)
        padding = beyond_end > 0
        slots = starts[:, None] + steps - beyond_end
        clock = timeline.clock[slots]
        times = timeline.times[slots] + beyond_end
        share_times = not padding.any() and (clock == clock[0]).all()
        if share_times:
            clock, times = clock[0], times[0]

        def padded(cells: np.ndarray) -> np.ndarray:
            return np.where(padding[..., None], np.nan, cells[slots])

        first_rows = self.rows[timeline.first_row[starts]]
        series = Series(
            values=padded(self._slot_values),
            times=times,
            step=timeline.step,
            channels=tuple(map(str, self.channels)),
            dates=clock if clock.dtype.kind == "M" else None,
            lengths=None if share_times else lengths,
            ids=self._labels(first_rows),
            covariates=padded(self._slot_covariates) if self.covariates else None,
            covariate_names=tuple(map(str, self.covariates)),
            positions=None if self.positions is None else self.positions[first_rows],
        )
        return series, np.where(padding, -1, slots)

    def _labels(self, rows: np.ndarray) -> np.ndarray | None:
        names = self.ids if self.wide is None else self.wide.labels[:1] or self.ids
        labels = [stripped(self.sheet.frame[name].iloc[rows]).to_pylist() for name in names]
        return np.array([" ".join(parts) for parts in zip(*labels, strict=True)]) if labels else None


def _refuse_unused_options(sheet: Sheet, options: ReadOptions) -> None:
    options.refuse("dates", because="a table holds its own dates")
    if not isinstance(sheet.origin, Worksheet):
        options.refuse("sheet", because="the data are not an xlsx workbook")
    dtypes = sheet.frame.dtypes
    if options.decimal is not None and not any(is_text(column) for _, column in sheet.frame.items()):
        options.refuse("decimal", because="no number is written as text")
    named_times = match_names(options.time, list(dtypes.index), spelled("time"))
    times = dtypes[named_times] if named_times else [dtype for dtype in dtypes if dtype.kind == "M"]
    if len(times) and all(dtype.kind == "M" for dtype in times):
        options.refuse("date_format", because="the times are stored as dates, and not as text or numbers")


def _longest_piece(lengths: np.ndarray) -> int:
    """The length to which a sample's series are cut, or all would be padded to that of the longest."""
    longest = min(int(lengths.max()), max(4096, 4 * int(lengths.mean())))
    room = max(SMALL_SAMPLE, MOST_SAMPLE_PADDING * int(lengths.sum()))
    while longest * np.ceil(lengths / longest).sum() > room:
        longest //= 2
    return longest


def _merged_while_padding_is_small(powers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Series join the group of the next longer ones, unless that would make it mostly padding."""
    merged = powers.copy()
    current = powers.max()
    for power in np.unique(powers)[::-1]:
        joint = lengths[(merged == current) | (merged == power)]
        if len(joint) * joint.max() <= max(MOST_PADDING * joint.sum(), HARMLESS_PADDING):
            merged[powers == power] = current
        else:
            current = power
    return merged
