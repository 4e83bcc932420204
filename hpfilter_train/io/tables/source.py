"""A table as a Source: runs a job on its series, and puts the result back into its rows."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.io.formats import table_format
from hpfilter_train.io.layers import Layers, Summary, Written, count_empty
from hpfilter_train.io.source import Job, Placed
from hpfilter_train.io.tables import output
from hpfilter_train.io.tables.grid_rows import GridRows
from hpfilter_train.io.tables.table import Table
from hpfilter_train.io.tables.wide import WideLayout
from hpfilter_train.io.timeline import Timeline

MOST_GRID_CELLS = 100_000_000


@dataclass(frozen=True)
class TableSource:
    table: Table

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

    def preview(self) -> Series:
        return self.sample(None, Context.ALL)

    def map(self, job: Job) -> "FilledTable":
        table, timeline = self.table, self.timeline
        grid_rows = None if job.grid is None else GridRows(table, job.grid)
        results = _Results(len(timeline.clock) if grid_rows is None else len(grid_rows), len(table.channels))
        empty = np.zeros(1 + len(table.channels), int)
        with tqdm(total=len(table), desc="Filling", unit="series", delay=2, leave=False) as progress:
            for part, (series, slots) in enumerate(table.groups(together=job.context != Context.SERIES)):
                series = replace(series, part=part)
                if grid_rows is None:
                    clock = timeline.clock[np.maximum.accumulate(slots, axis=1)]
                    results.store(job.place(series, job.estimate(series), clock, None), slots)
                else:
                    for placed, rows in grid_rows.place(job, series, slots):
                        results.store(placed, rows)
                empty += count_empty(series.observed)
                progress.update(len(series))
        if grid_rows is None:
            # Rows that share a slot share its fit, but each keeps its own observation.
            estimate, values = results.estimate().map(lambda cells: cells[timeline.slot]), table.values
        else:
            estimate, values = results.estimate(), results.values
        written = job.layers.merge(estimate, values)
        changed = np.isnan(values) | job.layers.smooth | (grid_rows is not None)
        unfilled = int(np.isnan(written.values).sum())
        summary = Summary.of(len(table), int(written.filled.sum()), unfilled, empty, table.channels)
        return FilledTable(table, grid_rows, written, changed, summary)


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

    def frame(self, original: pd.DataFrame, as_text: bool) -> pd.DataFrame:
        """`original`, which has the rows and columns that were read, with the fill in it.

        Numbers go in `as_text` for a text file.
        """
        if self.table.wide is None:
            return self._long_frame(original, as_text)
        return self._wide_frame(self.table.wide, self.table.sheet.frame, original, as_text)

    def write(self, path: Path, scheduler: str | None = None) -> Summary:
        table, target = self.table, table_format(path)
        cleaned = output.for_output(table, target.is_text)
        if table.wide is None:
            sheet = table.sheet
            frame = self._long_frame(cleaned, target.is_text)
        else:
            sheet = table.wide.sheet
            frame = self._wide_frame(table.wide, cleaned, output.wide_for_output(table, target.is_text), target.is_text)
        verbatim = frozenset() if sheet.delimiter is None else frozenset(sheet.frame.columns) - {table.file_column}
        target.write(replace(sheet, frame=frame, verbatim=verbatim, regridded=self.grid_rows is not None), path)
        return self.summary

    def _long_frame(self, original: pd.DataFrame, as_text: bool) -> pd.DataFrame:
        frame = original if self.grid_rows is None else self.grid_rows.frame(original, as_text)
        columns: dict[Hashable, pd.Series] = dict(frame.items())
        added = {}
        for index, channel in enumerate(self.table.channels):
            changed = self._in_all_rows(self.changed[:, index], len(frame))
            values = self._in_all_rows(self.written.values[:, index], len(frame))
            columns[channel] = output.with_values(columns[channel], changed, values, as_text)
            for suffix, cells in self.written.added.items():
                added[f"{channel}{suffix}"] = self._in_all_rows(cells[:, index], len(frame))
        return pd.DataFrame(columns | output.layer_columns(added, as_text))

    def _wide_frame(self, wide: WideLayout, long: pd.DataFrame, original: pd.DataFrame, as_text: bool) -> pd.DataFrame:
        changed = self._in_all_rows(self.changed[:, 0], len(long)) if self.grid_rows is None else None
        return wide.restore(self._long_frame(long, as_text), original, changed)

    def _in_all_rows(self, cells: np.ndarray, rows: int) -> np.ndarray:
        """Rows that a filter leaves out get False or NaN. On a grid, they come last."""
        if len(cells) == rows:
            return cells
        whole = np.full(rows, False if cells.dtype == bool else np.nan, cells.dtype)
        whole[self.table.rows if self.grid_rows is None else slice(len(cells))] = cells
        return whole
