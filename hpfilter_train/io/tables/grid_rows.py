"""A table's rows on a regular grid: for each series, the part of one common grid that it spans."""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import pandas as pd

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.io.source import Job, Placed
from hpfilter_train.io.tables import output
from hpfilter_train.io.tables.dates import Stamps
from hpfilter_train.io.tables.sheet import as_text, text_column
from hpfilter_train.io.tables.table import Table


class GridRows:
    def __init__(self, table: Table, grid: np.ndarray) -> None:
        self.table = table
        first, last = table.timeline.first_and_last()
        lowest = np.searchsorted(grid, first, "right") - 1
        counts = np.searchsorted(grid, last, "right") - lowest
        self.starts = np.r_[0, counts.cumsum()]  # the first row of each series
        self.series = np.arange(len(table)).repeat(counts)  # of each row
        step_in_series = np.arange(self.starts[-1]) - self.starts[self.series]
        self.clock = grid[lowest[self.series] + step_in_series]

    def __len__(self) -> int:
        return len(self.clock)

    def place(
        self, job: Job, series: Series, estimate: Estimate, slots: np.ndarray
    ) -> Iterator[tuple[Placed, np.ndarray]]:
        """A group's estimate on the grid, with the rows `[N, T]` that it belongs in."""
        if series.times.ndim == 1:
            yield self._place_together(job, series, estimate, slots)
            return
        for row, length in enumerate(series.length_of_each()):
            own = itemgetter((slice(row, row + 1), slice(length)))
            yield self._place_together(job, series.alone(row), estimate.map(own), own(slots))

    def _place_together(
        self, job: Job, series: Series, estimate: Estimate, slots: np.ndarray
    ) -> tuple[Placed, np.ndarray]:
        timeline = self.table.timeline
        numbers = np.searchsorted(timeline.starts, slots[:, 0], "right") - 1
        count = self.starts[numbers[0] + 1] - self.starts[numbers[0]]
        rows = self.starts[numbers, None] + np.arange(count)
        return job.place(series, estimate, timeline.clock[slots[0]], self.clock[rows[0]]), rows

    def frame(self, original: pd.DataFrame, text: bool) -> pd.DataFrame:
        """A column that is constant within each series is repeated. Any other is kept at the times that it has."""
        table, timeline = self.table, self.table.timeline
        series_of_slot = np.arange(len(table)).repeat(np.diff(timeline.starts))
        own_times = pd.MultiIndex.from_arrays([series_of_slot, timeline.clock])
        slots = own_times.get_indexer(pd.MultiIndex.from_arrays([self.series, self.clock]))
        row_at_same_time = np.where(slots < 0, -1, table.rows[timeline.first_row[slots]])
        first_rows = table.rows[timeline.first_row[timeline.starts[:-1]]]
        columns = {}
        for name, column in original.items():
            if name == table.time[0]:
                columns[name] = self._time_column(text)
            elif name not in table.time:
                codes = as_text(column).dictionary_encode().indices.to_numpy()
                first_codes = codes[first_rows][series_of_slot[timeline.slot]]
                constant = name in table.ids or (codes[table.rows] == first_codes).all()
                rows = first_rows[self.series] if constant else row_at_same_time
                columns[name] = pd.Series(column.array.take(rows, allow_fill=True))
        return pd.DataFrame(columns)

    def _time_column(self, text: bool) -> pd.Series:
        if self.clock.dtype.kind != "M":
            return text_column(output.number_text(self.clock)) if text else pd.Series(self.clock)
        stamps = Stamps(self.clock)
        if (offsets := self.table.stamps.offset) is not None:
            stamps = Stamps(self.clock + offsets[0], np.full(len(self), offsets[0]))
        return text_column(stamps.iso()) if text else stamps.typed()
