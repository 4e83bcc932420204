"""A sheet whose columns have roles, and the series in it."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from hpfilter_train.data.categories import indicator_names, indicators, numbered
from hpfilter_train.data.clocks import describe_stray, stray_pause
from hpfilter_train.data.rejections import Rejected
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io import quality
from hpfilter_train.io.options import MOST_NAMES_SHOWN, ReadOptions, match_names, shorten
from hpfilter_train.io.tables.channels import guess_channels, measured_columns
from hpfilter_train.io.tables.id_detection import IdDetector
from hpfilter_train.io.tables.ids import FILE, IdFinder
from hpfilter_train.io.tables.local_time import in_time_zone
from hpfilter_train.io.tables.numbers import NumberReader
from hpfilter_train.io.tables.padding import longest_piece, merged_while_padding_is_small
from hpfilter_train.io.tables.pivot import PivotLayout
from hpfilter_train.io.tables.sheet import Sheet, Worksheet, free_name, is_text, matches, stripped
from hpfilter_train.io.tables.time_columns import is_wide
from hpfilter_train.io.tables.time_reading import TimeReader
from hpfilter_train.io.tables.where import select_rows
from hpfilter_train.io.tables.wide import WideLayout
from hpfilter_train.io.timeline import Timeline

GROUP_CELLS, TOGETHER_CELLS = 1 << 22, 1 << 24
# The channels by which series are told apart.
MOST_COMPARED_CHANNELS = 8
# With a larger share of rows without an id, it stands only in the first row of each series.
MOST_UNLABELLED = 0.3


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
        self.pivot = None if options.pivot is None else PivotLayout(sheet, options, notes)
        self.wide = WideLayout(sheet, options, notes) if self.pivot is None and is_wide(sheet, options) else None
        if self.pivot is not None:
            sheet, options = self.pivot.pivoted, self.pivot.options
        if self.wide is not None:
            sheet, options = self.wide.long, self.wide.options
        self.sheet = sheet
        self.options = options
        self.rows = select_rows(sheet, options) if self.pivot is None else self.pivot.rows
        if self.pivot is None and len(self.rows) < len(sheet.frame):
            left_out = (len(sheet.frame) - len(self.rows)) // (1 if self.wide is None else len(self.wide.periods))
            notes.append(f"{left_out} rows outside the filter stay as they are")
        self._assign_roles(notes)
        self.values = self._read_channels()
        self.rejected: Rejected | None = None
        if (invalid := self._rules.invalid(self.values)) is not None:
            self.reject(invalid.reasons)
        self.slot_values = self.timeline.combine(self.values)
        self._slot_covariates = self.timeline.combine(self._read_covariates(notes))

    def _assign_roles(self, notes: list[str]) -> None:
        """Find the time, the ids, the timeline and the channels. Each of these needs the one before."""
        self._used = self.sheet.take(self.rows)
        self.numbers = NumberReader(self._used, self.options, notes)
        times = TimeReader(self._used, self.numbers, self.options, notes)
        self.time = times.finder.columns(notes)
        self.stamps = times.read(self.time)
        options = self.options
        names = list(self._used.frame.columns)
        self.covariates, self._categories = options.covariates_among(names)
        taken = {*self.time, *self.covariates, *quality.quality_layers(options, names)}
        free = [name for name in names if name not in taken]
        if options.channels is None:
            quality.note_unused_quality(free, options, notes)
            measured = measured_columns(self._used, self.numbers, free)
        else:
            measured = [name for name in match_names(options.channels, names, spelled("channels")) if name not in taken]
            taken.update(measured)

        possible_ids = [name for name in free if name not in taken and not quality.looks_like_quality(name)]
        detector = IdDetector(self.stamps.utc, self._compared_channels(measured))
        ids = IdFinder(self._used, self.numbers, detector, possible_ids).find(options, notes)
        if (unlabelled := self._rows_without_id(ids.columns)).any():
            notes.append(f"rows without an id stay as they are: row {shorten(self._used.rows[unlabelled].tolist())}")
            self.rows = self.rows[~unlabelled]
            return self._assign_roles(notes)
        self.ids = ids.columns
        self.file_column = self._add_file_column() if ids.by_file else None
        self.stamps = stamps = in_time_zone(self.stamps, ids.series, options, self._used.place)
        self.timeline = Timeline.build(
            stamps.utc, ids.series, options.merge_within, notes, stamps.offset, stamps.zone, stamps.elapsed
        )
        self._refuse_stray_time()

        self.channels = [name for name in measured if name not in self.ids]
        if options.channels is None:
            free = [name for name in free if name not in self.ids]
            self.channels = guess_channels(self.channels, free, self.numbers, self.timeline, notes)
        if not self.channels:
            raise InputError(
                f"No column of numbers is left to fill among {shorten(names, MOST_NAMES_SHOWN)}. Name them with "
                f"{spelled('channels', 'NAMES')}; they must hold numbers without units or formulas, and cannot also be "
                "the time, id, quality layer or a covariate."
            )
        self._rules = quality.GapRules(options, names, self.channels, self.covariates)

    def _rows_without_id(self, ids: list[Hashable]) -> np.ndarray:
        unlabelled = np.zeros(len(self.rows), bool)
        for name in ids:
            unlabelled |= matches(stripped(self._used.frame[name]), "^$")
            if unlabelled.mean() > MOST_UNLABELLED:
                raise InputError(
                    f"The id {name!r} is empty {self._used.place(int(unlabelled.argmax()))}, and in "
                    f"{unlabelled.mean():.0%} of the rows. Repeat the id in every row of its series."
                )
        return unlabelled

    def _refuse_stray_time(self) -> None:
        clock, starts = self.timeline.clock, self.timeline.starts
        if pause := stray_pause(clock, starts):
            stray, nearest = np.array(pause)
            middle = stray + (nearest - stray) / 2
            limit = f"{middle.item():%Y-%m-%d}" if clock.dtype.kind == "M" else f"{middle:.0f}"
            conditions = [self.options.where] if isinstance(self.options.where, str) else self.options.where or []
            where = " and ".join([*conditions, f"{self.time[0]}{'>' if stray < nearest else '<'}{limit}"])
            raise InputError(
                f"{describe_stray(*pause)} Correct it, or leave its row as it is with {spelled('where', where)}."
            )

    def _compared_channels(self, measured: list[Hashable]) -> np.ndarray:
        """The first channels, without their missing-value codes, which would pass for jumps."""
        names = measured[:MOST_COMPARED_CHANNELS]
        values = np.empty((len(self.rows), len(names)))
        for name, column in zip(names, values.T, strict=True):
            column[:] = self.numbers[name].values
        return np.where(np.isin(values, self.options.missing_numbers), np.nan, values)

    def _add_file_column(self) -> str:
        name = free_name(FILE, self.sheet.frame.columns)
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
                cause = f"{', and a formula is none' if self._used.formulas else ''}. Check {spelled('channels')}"
            raise InputError(f"{shorten(self.channels)} hold no observation{cause}.")
        return values

    def _read_covariates(self, notes: list[str]) -> np.ndarray:
        """A category gives a column for each class. Unless the options name those, pandas' type for them tells."""
        frame, categories = self._used.frame, self._categories
        if self.options.categories is None:
            categories = [name for name in self.covariates if frame[name].dtype.name == "category"]
        columns: dict[str, np.ndarray] = {}
        for name in self.covariates:
            if self.numbers.holds_words(name):
                codes, classes = self.numbers.words(name)
            elif name in categories:
                codes, classes = numbered(self._read([name])[:, 0])
            else:
                columns[str(name)] = self._read([name])[:, 0]
                continue
            columns |= zip(indicator_names(name, classes), indicators(codes, range(len(classes))).T, strict=True)
            notes.append(f"{name!r} has {len(classes)} classes")
        self._covariate_names = tuple(columns)
        return np.array(list(columns.values()), float).reshape(len(columns), len(self.rows)).T

    def _read(self, names: list[Hashable], unobserved: np.ndarray | None = None) -> np.ndarray:
        result = np.empty((len(self.rows), len(names)))
        rejected: dict[Hashable, np.ndarray] = {}
        readings = {}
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
            if name in self._used.formulas and name in self.channels:
                values[self._used.formulas[name]] = np.nan
            readings[name] = np.where(self.kept(name), np.nan, values).astype(stored.dtype)
        self._rules.require_plausible(readings, self.timeline.series_of_slots()[self.timeline.slot], self._used.place)
        return result

    def kept(self, name: Hashable) -> np.ndarray:
        """The cells of a channel that no fit replaces: formulas and non-detects."""
        censored = self.numbers[name].censored
        kept = self._used.formulas.get(name, False) | (np.zeros(len(self.rows), bool) if censored is None else censored)
        return kept | self.pivot.needs_no_fill(name)[self.rows] if self.pivot and name in self.channels else kept

    def reject(self, reasons: np.ndarray) -> None:
        """Take the readings that have `reasons [rows, C]` out of `values`. A non-detect is no reading."""
        kept = np.stack([self.kept(name) for name in self.channels], axis=1)
        rejected = Rejected.among(self.values, reasons * ~kept)
        self.values = rejected.removed_from(self.values)
        self.rejected = rejected if self.rejected is None else self.rejected | rejected
        if np.isnan(self.values).all():
            raise InputError(
                f"Screening rejects every reading of {shorten(self.channels)}. Check {spelled('valid')}, which is in "
                f"the data's units, and {spelled('margin')}."
            )

    def _layer(self, name: Hashable) -> np.ndarray:
        column = self._used.frame[name]
        if column.dtype.kind == "b":
            return column.to_numpy(bool, na_value=False)
        must_be_numbers = self.options.bad_bits is not None or self._rules.is_graded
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
            powers = merged_while_padding_is_small(powers, lengths)
        room = TOGETHER_CELLS if together else GROUP_CELLS
        order = np.arange(len(self)) if together else self._in_order_of_appearance()
        for power in np.unique(powers):
            members = order[powers[order] == power]
            cells = len(members) * len(self.channels) * 2 ** int(power)
            for part in np.array_split(members, min(len(members), math.ceil(cells / room))):
                yield self.pieces(starts[part], lengths[part])

    def cohorts(self, size: int) -> Iterator[tuple[Series, np.ndarray]]:
        """As `groups`, but in the order of their first times, so that later rows move no series to another group."""
        starts, lengths = self.timeline.starts[:-1], np.diff(self.timeline.starts)
        order = np.argsort(self.timeline.clock[starts], kind="stable")
        for part in np.split(order, range(size, len(order), size)):
            yield self.pieces(starts[part], lengths[part])

    def sample(self, most: int | None) -> Series:
        """A fixed choice of at most `most` series. A very long one among short ones comes in pieces."""
        chosen = self._in_order_of_appearance()[np.sort(np.random.default_rng(0).permutation(len(self))[:most])]
        starts, lengths = self.timeline.starts[chosen], np.diff(self.timeline.starts)[chosen]
        longest = longest_piece(lengths)
        counts = -(-lengths // longest)
        number_in_series = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        skipped = longest * number_in_series
        return self.pieces(starts.repeat(counts) + skipped, np.minimum(lengths.repeat(counts) - skipped, longest))[0]

    def whole(self) -> Series:
        order = self._in_order_of_appearance()
        return self.pieces(self.timeline.starts[order], np.diff(self.timeline.starts)[order])[0]

    def _in_order_of_appearance(self) -> np.ndarray:
        """The series as the file first names them. A stored run's split and a seed's draws depend on that order."""
        return np.argsort(np.unique(self.timeline.series_of_slots()[self.timeline.slot], return_index=True)[1])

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
            values=padded(self.slot_values),
            times=times,
            step=timeline.step,
            channels=tuple(map(str, self.channels)),
            dates=clock if clock.dtype.kind == "M" else None,
            lengths=None if share_times else lengths,
            ids=self.labels(first_rows),
            covariates=padded(self._slot_covariates) if self.covariates else None,
            covariate_names=self._covariate_names,
            positions=None if self.positions is None else self.positions[first_rows],
            valid_range=self._rules.valid_range,
        )
        return series, np.where(padding, -1, slots)

    def labels(self, rows: np.ndarray) -> np.ndarray | None:
        names = self.ids if self.wide is None else self.wide.labels[:1] or self.ids
        labels = [stripped(self.sheet.frame[name].iloc[rows]).to_pylist() for name in names]
        return np.array([" ".join(parts) for parts in zip(*labels, strict=True)]) if labels else None


def _refuse_unused_options(sheet: Sheet, options: ReadOptions) -> None:
    options.refuse("dates", because="a table holds its own dates")
    options.refuse("harmonised", because="the data are no scenes")
    if sheet.delimiter is None and not isinstance(sheet.origin, Worksheet):
        options.refuse("header", because="the columns have their own names")
    if not isinstance(sheet.origin, Worksheet):
        options.refuse("sheet", because="the data are not an xlsx workbook")
    dtypes = sheet.frame.dtypes
    if options.decimal is not None and not any(is_text(column) for _, column in sheet.frame.items()):
        options.refuse("decimal", because="no number is written as text")
    named_times = match_names(options.time, list(dtypes.index), spelled("time"))
    times = dtypes[named_times] if named_times else [dtype for dtype in dtypes if dtype.kind == "M"]
    if len(times) and all(dtype.kind == "M" for dtype in times):
        options.refuse("date_format", because="the times are stored as dates, and not as text or numbers")
