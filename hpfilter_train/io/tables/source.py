"""A table as a Source: runs a job on its series, and puts the result back into its rows."""

from collections.abc import Collection, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.quantities import Quantity
from hpfilter_train.data.rejections import Screen
from hpfilter_train.data.series import Series
from hpfilter_train.io.formats import excel, table_format
from hpfilter_train.io.layers import MOST_NAMED, Layers, Summary, Written, count_empty
from hpfilter_train.io.options import shorten
from hpfilter_train.io.source import Job, Placed
from hpfilter_train.io.tables import output
from hpfilter_train.io.tables.channels import measured_columns
from hpfilter_train.io.tables.grid_rows import NO_ROW, GridRows
from hpfilter_train.io.tables.pivot import PivotLayout
from hpfilter_train.io.tables.sheet import Worksheet
from hpfilter_train.io.tables.table import Table
from hpfilter_train.io.tables.wide import WideLayout
from hpfilter_train.io.timeline import Timeline
from hpfilter_train.io.window import TimeWindow

MOST_GRID_CELLS = 100_000_000


@dataclass(frozen=True)
class TableSource:
    table: Table

    @property
    def interpolated_covariates(self) -> Sequence[Hashable]:
        return ()

    @property
    def is_image(self) -> bool:
        return self.table.positions is not None

    @property
    def channels(self) -> Sequence[Hashable]:
        return self.table.channels

    @property
    def names(self) -> Collection[Hashable]:
        return self.table.sheet.frame.columns

    @property
    def timeline(self) -> Timeline:
        return self.table.timeline

    @property
    def is_screened(self) -> bool:
        return self.table.rejected is not None

    def __len__(self) -> int:
        return len(self.table)

    def longest_grid(self, layers: Layers) -> int:
        first, last = self.timeline.first_and_last()
        whole_span = last.max() - first.min()
        # A series gets rows only for the part of the grid that it spans.
        full_series = ((last - first) / whole_span).sum() if last.max() > first.min() else len(first)
        columns = len(self.names) + len(self.channels) * len(layers.suffixes)
        return int(MOST_GRID_CELLS / columns / max(full_series, 1))

    def sample(self, most: int | None, context: Context = Context.SERIES) -> Series:
        if context == Context.SERIES:
            return self.table.sample(most)
        groups = (series for series, _ in self.table.groups(together=True))
        return max(groups, key=lambda series: series.observed.sum())

    def whole(self) -> Series:
        return self.table.whole()

    def preview(self) -> Series:
        series, slots = max(self.table.groups(together=True), key=lambda group: group[0].observed.sum())
        if self.table.rejected is None:
            return series
        readings = self.timeline.combine(self.table.rejected.readings)
        return replace(series, rejected=np.where(slots[..., None] < 0, np.nan, readings[slots]))

    def combining(self, quantities: Sequence[Quantity]) -> "TableSource":
        table = copy(self.table)
        table.slot_values = table.timeline.combine(table.values, quantities)
        return TableSource(table)

    def screened(self, screen: Screen) -> "TableSource":
        table = copy(self.table)
        reasons = np.zeros(table.slot_values.shape, np.uint8)
        for series, slots in table.groups():
            reasons[slots[slots >= 0]] = screen(series)[slots >= 0]
        table.reject(reasons[table.timeline.slot])
        table.slot_values = np.where(np.isnan(table.timeline.combine(table.values)), np.nan, table.slot_values)
        return TableSource(table)

    def map(self, job: Job) -> "FilledTable":
        table, timeline = self.table, self.timeline
        grid_rows = None if job.grid is None else GridRows(table, job.grid, job.window)
        results = _Results(len(timeline.clock) if grid_rows is None else len(grid_rows), len(table.channels))
        empty = np.zeros(1 + len(table.channels), int)
        cohort = job.context.cohort
        groups = table.cohorts(cohort) if cohort else table.groups(together=job.context != Context.SERIES)
        with tqdm(total=len(table), desc="Filling", unit="series", delay=2, leave=False, disable=None) as progress:
            for part, (series, slots) in enumerate(groups):
                series = replace(series, part=part)
                if grid_rows is None:
                    clock = timeline.clock[np.maximum.accumulate(slots, axis=1)]
                    pieces = [(job.place(series, job.estimate(series), clock, None), slots)]
                else:
                    pieces = list(grid_rows.place(job, series, slots))
                for placed, rows in pieces:
                    results.store(placed, rows)
                is_filled = np.concatenate([~np.isnan(placed.estimate.mean).all(axis=1) for placed, _ in pieces])
                empty += count_empty(series.observed, is_filled)
                progress.update(len(series))
        if grid_rows is None:
            # Rows that share a slot share its fit, but each keeps its own observation.
            estimate, values = results.estimate().map(lambda cells: cells[timeline.slot]), table.values
        else:
            estimate, values = results.estimate(), results.values
        rejected = table.rejected
        counts = None if rejected is None else rejected.counts(job.window.holds(timeline.clock[timeline.slot]))
        if rejected is not None and grid_rows is not None:
            rejected = job.gather(rejected, timeline, grid_rows.clock, grid_rows.series)
        written = job.layers.merge(estimate, values, rejected)
        kept = np.stack([table.kept(name) for name in table.channels], axis=1)
        changed = np.isnan(values) | job.layers.smooth
        if grid_rows is not None:
            # An observation on the grid keeps its own cell, with all of its digits.
            rows = grid_rows.rows_at_same_time()
            is_own = (rows != NO_ROW)[:, None] & (table.values[rows] == values)
            kept, changed = kept[rows] & is_own, changed | ~is_own
        written.filled[kept] = False
        numbers = timeline.series_of_slots()[timeline.slot] if grid_rows is None else grid_rows.series
        returned = job.window.holds(timeline.clock[timeline.slot] if grid_rows is None else grid_rows.clock)
        unfilled = self._still_empty(np.isnan(written.values) & ~kept & returned[:, None], numbers, job.window)
        if job.layers.summary:
            unfilled = dict(list(unfilled.items())[: len(table.channels)])
        summary = Summary(len(table), int(written.filled[returned].sum()), table.channels, empty, unfilled, counts)
        return FilledTable(
            table,
            grid_rows,
            written,
            changed & ~kept,
            summary,
            returned=None if job.window.is_whole else returned,
            is_of_periods=job.layers.summary is not None,
        )

    def _still_empty(self, cells: np.ndarray, numbers: np.ndarray, window: TimeWindow) -> dict[str, int]:
        """The channels' `cells`, whose series have these `numbers`, and the gaps that the fill has not looked at."""
        table, places = self.table, {}
        labels = table.labels(table.rows[self.timeline.first_row[self.timeline.starts[:-1]]])
        for name, own in zip(table.channels, cells.T, strict=True):
            series = (
                "" if labels is None else f" (series {shorten(labels[np.unique(numbers[own])].tolist(), MOST_NAMED)})"
            )
            places[f"{name!r}{series}"] = int(own.sum())
        left_out = np.setdiff1d(np.arange(len(table.sheet.frame)), table.rows)
        returned = table.rows[window.holds(self.timeline.clock[self.timeline.slot])]
        frame = table.sheet.frame if window.is_whole else table.sheet.frame.iloc[returned]
        for name in table.channels if table.pivot is None and len(left_out) and window.is_whole else ():
            places[f"{name!r} (rows left as they are)"] = table.numbers.count_gaps(
                name, table.sheet.frame[name].iloc[left_out]
            )
        taken = {*table.time, *table.ids, *table.channels, *table.sheet.formulas}
        others = [name for name in self.names if name not in taken and name != table.file_column]
        for name in measured_columns(table.sheet, table.numbers, others) if table.wide is None else ():
            places[f"{name!r} (no channel)"] = table.numbers.count_gaps(name, frame[name])
        return places


class _Results:
    """Gathers the groups' results into arrays `[rows, C]`."""

    def __init__(self, rows: int, channels: int) -> None:
        self.values = np.empty((rows, channels))
        self._estimate: Estimate | None = None

    def store(self, placed: Placed, rows: np.ndarray) -> None:
        """`rows [N, T]` says where each step goes, and is −1 in the padding."""
        if self._estimate is None:
            self._estimate = placed.estimate.map(lambda _: np.empty_like(self.values))
        real = rows >= 0
        self.values[rows[real]] = placed.values[real]
        for whole, part in zip(self._estimate.arrays(), placed.estimate.arrays(), strict=True):
            whole[rows[real]] = part[real]

    def estimate(self) -> Estimate:
        assert self._estimate is not None, "a table has at least one series"
        return self._estimate


@dataclass(frozen=True)
class FilledTable:
    table: Table
    grid_rows: GridRows | None
    written: Written  # a row for each of the table's rows in use, or for each of the grid's
    changed: np.ndarray  # the cells of the channels that get a new value
    summary: Summary
    returned: np.ndarray | None = field(default=None, kw_only=True)  # those of `written`'s rows, if not all rows are
    is_of_periods: bool = field(default=False, kw_only=True)

    @property
    def has_own_rows(self) -> bool:
        return self.grid_rows is None and self.returned is None

    @property
    def rows_returned(self) -> np.ndarray | slice:
        """Of the long table, or of the grid. A row that a filter leaves out has no time, and so is in no window."""
        if self.returned is None:
            return slice(None)
        return self.table.rows[self.returned] if self.grid_rows is None else np.flatnonzero(self.returned)

    def frame(self, original: pd.DataFrame, as_text: bool) -> pd.DataFrame:
        """`original`, which has the rows and columns that were read, with the fill in it.

        Numbers go in `as_text` for a text file.
        """
        if self.table.pivot is not None:
            return self._melted_frame(self.table.pivot, self.table.sheet.frame, original, as_text)
        if self.table.wide is None:
            return self._long_frame(original, as_text)
        return self._wide_frame(self.table.wide, self.table.sheet.frame, original, as_text)

    def write(self, path: Path, scheduler: str | None = None) -> Summary:
        table, target = self.table, table_format(path)
        sheet = (table.wide or table.pivot or table).sheet
        is_own_workbook = isinstance(sheet.origin, Worksheet) and sheet.files is None and target.write is excel.write
        if is_own_workbook and self.has_own_rows:
            frame = self.frame(sheet.frame, as_text=False)
        elif table.pivot is not None:
            cleaned = output.for_output(table, target.is_text)
            frame = self._melted_frame(
                table.pivot, cleaned, output.long_for_output(table, target.is_text), target.is_text
            )
        elif table.wide is None:
            frame = self._long_frame(output.for_output(table, target.is_text), target.is_text)
        else:
            cleaned = output.for_output(table, target.is_text)
            frame = self._wide_frame(table.wide, cleaned, output.wide_for_output(table, target.is_text), target.is_text)
        verbatim = frozenset() if sheet.delimiter is None else frozenset(sheet.frame.columns) - {table.file_column}
        has_new_rows = not self.has_own_rows or len(frame) != len(sheet.frame)
        target.write(replace(sheet, frame=frame, verbatim=verbatim, regridded=has_new_rows), path)
        return self.summary

    def _long_frame(self, original: pd.DataFrame, as_text: bool) -> pd.DataFrame:
        frame = original if self.grid_rows is None else self.grid_rows.frame(original, as_text, self.is_of_periods)
        columns: dict[Hashable, pd.Series] = dict(frame.items())
        added = {}
        for index, channel in enumerate(self.table.channels):
            changed = self._in_all_rows(self.changed[:, index], len(frame))
            values = self._in_all_rows(self.written.values[:, index], len(frame))
            columns[channel] = output.with_values(columns[channel], changed, values, as_text)
            for suffix, cells in self.written.added.items():
                added[f"{channel}{suffix}"] = self._in_all_rows(cells[:, index], len(frame))
        whole = pd.DataFrame(columns | output.layer_columns(added, as_text))
        return whole if self.returned is None else whole.iloc[self.rows_returned].reset_index(drop=True)

    def _wide_frame(self, wide: WideLayout, long: pd.DataFrame, original: pd.DataFrame, as_text: bool) -> pd.DataFrame:
        changed = self._in_all_rows(self.changed[:, 0], len(long)) if self.has_own_rows else None
        return wide.restore(self._long_frame(long, as_text), original, changed)

    def _melted_frame(
        self, pivot: PivotLayout, pivoted: pd.DataFrame, original: pd.DataFrame, as_text: bool
    ) -> pd.DataFrame:
        filled = self._long_frame(pivoted, as_text)
        return pivot.restore(filled, original, list(self.written.added), on_grid=self.grid_rows is not None)

    def _in_all_rows(self, cells: np.ndarray, rows: int) -> np.ndarray:
        """Rows that a filter leaves out get False or NaN. On a grid, they come last."""
        if len(cells) == rows:
            return cells
        whole = np.full(rows, np.nan if cells.dtype.kind == "f" else 0, cells.dtype)
        whole[self.table.rows if self.grid_rows is None else slice(len(cells))] = cells
        return whole
