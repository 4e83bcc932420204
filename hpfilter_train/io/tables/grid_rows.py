"""A table's rows on a regular grid: for each series, the part of one common grid that it spans."""

from collections.abc import Hashable, Iterator
from operator import itemgetter

import numpy as np
import pandas as pd

from hpfilter_train.data.absent_steps import with_absent_steps
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.source import Job, Placed
from hpfilter_train.io.tables import output
from hpfilter_train.io.tables.dates import Stamps
from hpfilter_train.io.tables.local_time import counts_whole_days, from_local, local_clock
from hpfilter_train.io.tables.sheet import as_text, text_column
from hpfilter_train.io.tables.table import Table
from hpfilter_train.io.window import TimeWindow

# Plain numbers on a grid differ from the file's own by this share of a step at most.
ROUNDING = 1e-9
NO_ROW = -1


class GridRows:
    def __init__(self, table: Table, grid: np.ndarray, window: TimeWindow) -> None:
        """`grid` is in local time."""
        self.table = table
        timeline = table.timeline
        whole_days = counts_whole_days(grid)
        local = local_clock(timeline, whole_days)
        if grid.dtype.kind != "M" and len(grid) > 1:
            local = local + ROUNDING * (grid[1] - grid[0])
        lowest = np.maximum(np.searchsorted(grid, local[timeline.starts[:-1]], "right") - 1, 0)
        counts = np.searchsorted(grid, local[timeline.starts[1:] - 1], "right") - lowest
        if window.until is not None:
            counts = len(grid) - lowest
        if not counts.all():
            raise InputError(
                f"{np.count_nonzero(counts == 0)} of the series end before the grid starts, and would be lost. Give an "
                f"earlier {spelled('origin')}."
            )
        self.starts = np.r_[0, counts.cumsum()]  # the first row of each series
        self.series = np.arange(len(table)).repeat(counts)  # of each row
        step_in_series = np.arange(self.starts[-1]) - self.starts[self.series]
        wanted = grid[lowest[self.series] + step_in_series]
        self.clock, self.offsets = from_local(timeline, wanted, self.starts, whole_days)

    def __len__(self) -> int:
        return len(self.clock)

    def place(self, job: Job, series: Series, slots: np.ndarray) -> Iterator[tuple[Placed, np.ndarray]]:
        """A group's estimate on the grid, with the rows `[N, T]` that it belongs in."""
        timeline = self.table.timeline
        numbers = np.searchsorted(timeline.starts, slots[:, 0], "right") - 1
        shared = series.times.ndim == 1
        clock = timeline.clock[slots[0] if shared else slots]
        grids = [self.clock[self._rows_of(number)] for number in numbers]
        series, clock = job.extended(series, clock, [np.unique(np.concatenate(grids))] if shared else grids)
        if job.predicts_absent_steps and series.positions is None and (widened := with_absent_steps(series, clock)):
            series, clock = widened
        estimate = job.estimate(series)

        # Series in different zones may share their times and yet have different midnights.
        if shared and self._share_their_grid(numbers):
            rows = self.starts[numbers, None] + np.arange(len(self._rows_of(numbers[0])))
            yield job.place(series, estimate, clock, self.clock[rows[0]]), rows
            return
        for row, length in enumerate(series.length_of_each()):
            own = itemgetter((slice(row, row + 1), slice(length)))
            own_clock = clock if shared else clock[row, :length]
            rows = self._rows_of(numbers[row])
            yield job.place(series.alone(row), estimate.map(own), own_clock, self.clock[rows]), rows[None]

    def _rows_of(self, number: int) -> np.ndarray:
        return np.arange(self.starts[number], self.starts[number + 1])

    def _share_their_grid(self, numbers: np.ndarray) -> bool:
        if self.offsets is None:
            return True
        first = self.clock[self._rows_of(numbers[0])]
        return all(np.array_equal(self.clock[self._rows_of(number)], first) for number in numbers)

    def frame(self, original: pd.DataFrame, text: bool, is_of_periods: bool) -> pd.DataFrame:
        """The grid's rows, and after them those that a filter leaves out, as they are.

        A column that is constant within each series is repeated. Any other is kept at the times that it has.
        Periods have neither those columns nor those rows, which would pass for a period's own.
        """
        table = self.table
        left_out = np.setdiff1d(np.arange(0 if is_of_periods else len(original)), table.rows)
        first_rows = table.rows[table.timeline.first_row[table.timeline.starts[:-1]]]
        at_same_time = np.r_[table.rows, NO_ROW][self.rows_at_same_time()]
        columns: dict[Hashable, pd.Series] = {}
        for name, column in original.items():
            if name == table.time[0]:
                columns[name] = self._time_column(column.iloc[left_out], text)
                continue
            if name in table.time and not len(left_out):
                # The first part now holds the whole time. Only rows that are left out still need the others.
                continue
            if name in table.time:
                rows = np.full(len(self), NO_ROW)
            elif name in table.ids or self._is_constant(column, first_rows):
                rows = first_rows[self.series]
            elif is_of_periods and name not in table.channels:
                continue
            else:
                rows = at_same_time
            columns[name] = pd.Series(column.array.take(np.r_[rows, left_out], allow_fill=True))
        return pd.DataFrame(columns)

    def rows_at_same_time(self) -> np.ndarray:
        """For each row of the grid, the table's row of that series and time."""
        timeline = self.table.timeline
        own, wanted = timeline.clock, self.clock
        if own.dtype.kind != "M":
            own, wanted = (np.rint(clock / timeline.step.size / ROUNDING) for clock in (own, wanted))
        own_times = pd.MultiIndex.from_arrays([timeline.series_of_slots(), own])
        slots = own_times.get_indexer(pd.MultiIndex.from_arrays([self.series, wanted]))
        return np.where(slots < 0, NO_ROW, timeline.first_row[slots])

    def _is_constant(self, column: pd.Series, first_rows: np.ndarray) -> bool:
        codes = as_text(column).dictionary_encode().indices.to_numpy()
        first_of_own_series = first_rows[self.table.timeline.series_of_slots()[self.table.timeline.slot]]
        return bool((codes[self.table.rows] == codes[first_of_own_series]).all())

    def _time_column(self, left_out: pd.Series, text: bool) -> pd.Series:
        times = self._times(text)
        if left_out.empty:
            return times
        if times.dtype.kind != left_out.dtype.kind and not {times.dtype.kind, left_out.dtype.kind} <= set("iuf"):
            # A column has one type, and only text can hold whatever those rows have for a time.
            times = self._times(text=True)
            left_out = text_column(output.cell_text(left_out))
        return pd.concat([times, left_out], ignore_index=True)

    def _times(self, text: bool) -> pd.Series:
        if self.table.timeline.elapsed:
            return output.duration_column(self.clock, text)
        if self.clock.dtype.kind != "M":
            return text_column(output.number_text(self.clock)) if text else pd.Series(self.clock)
        wall = self.clock if self.offsets is None else self.clock + self.offsets
        stamps = Stamps(wall, self.offsets, zone=self.table.timeline.zone, digits=self.table.stamps.digits)
        return text_column(stamps.text()) if text else stamps.typed()
