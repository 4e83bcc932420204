"""Fills a table."""

from dataclasses import replace

import numpy as np
import pandas as pd
from tqdm import tqdm

from hpfilter_train.data.series import Series
from hpfilter_train.filling import grid as grids
from hpfilter_train.filling.filler import Filler, Layers
from hpfilter_train.filling.outcome import Summary, merge, require_free_names
from hpfilter_train.io.tables import output
from hpfilter_train.io.tables.dates import Stamps
from hpfilter_train.io.tables.sheet import as_text, text_column
from hpfilter_train.io.tables.table import Table


def fill_table(table: Table, filler: Filler, frame: pd.DataFrame, text: bool) -> tuple[pd.DataFrame, Summary]:
    """`frame` is the table's sheet as it is to be written; `text` says whether numbers are written as text."""
    options, line = filler.options, table.timeline
    require_free_names(table.channels, frame.columns, options)
    longest = grids.longest_gap(options.max_gap, line.clock)
    # The grid is made first, so that one that cannot fit is refused at once.
    grid = (
        None
        if options.every is None
        else _Grid(table, options.every, frame.shape[1] + len(table.channels) * len(options.layers))
    )
    size = len(line.clock) if grid is None else len(grid.rows)
    names = [*options.curves, *["_std"] * options.std]
    layers = {name: np.empty((size, len(table.channels))) for name in names}
    values, empty = table.values if grid is None else np.empty_like(layers[""]), 0
    with tqdm(total=len(table), desc="Filling", unit="series", delay=2, leave=False) as progress:
        for part, (series, slots) in enumerate(table.groups()):
            fit, real = filler(series, part), slots >= 0
            empty += int(np.any(series.observed.sum(1) == 0, 1).sum())
            if grid is None:
                clock = line.clock[np.maximum.accumulate(slots, 1)]
                for name, cells in grids.without_long_gaps(fit, series, clock, longest).items():
                    layers[name][slots[real]] = cells[real]
            else:
                grid.place(fit, series, slots, longest, layers, values)
            progress.update(len(series))
    if grid is None:
        layers, rows = {name: cells[line.slot] for name, cells in layers.items()}, table.rows
    else:
        frame, rows = grid.frame(frame, text), np.arange(size)
    layers = merge(layers, values, options)

    def spread(cells: np.ndarray) -> np.ndarray:
        if len(cells) == len(frame):
            return cells
        whole = np.full(len(frame), False if cells.dtype == bool else np.nan, cells.dtype)
        whole[rows] = cells
        return whole

    frame = frame.copy(deep=False)
    added: dict[str, np.ndarray] = {}
    for at, channel in enumerate(table.channels):
        changed = np.isnan(values[:, at]) | (options.smooth or grid is not None)
        frame[channel] = output.with_values(frame[channel], spread(changed), spread(layers[""][:, at]), text)
        added |= {f"{channel}{name}": spread(layers[name][:, at]) for name in options.layers}
    summary = Summary(len(table), int(layers["_filled"].sum()), int(np.isnan(layers[""]).sum()), empty)
    return output.with_layers(frame, added, text), summary


class _Grid:
    """The rows of a regular grid: for each series, the part of one common grid that it spans."""

    def __init__(self, table: Table, every: str, columns: int) -> None:
        line = table.timeline
        first, last = line.clock[line.starts[:-1]], line.clock[line.starts[1:] - 1]
        spans = ((last - first) / (last.max() - first.min())).sum() if last.max() > first.min() else len(first)
        self.table, self.grid = table, grids.make_grid(every, line.clock, grids.MOST_CELLS / columns / max(spans, 1))
        self.low = np.searchsorted(self.grid, first, "right") - 1
        counts = np.searchsorted(self.grid, last, "right") - self.low
        self.starts = np.r_[0, counts.cumsum()]
        self.series = np.arange(len(table)).repeat(counts)
        self.rows = np.arange(self.starts[-1]) - self.starts[self.series] + self.low[self.series]

    def place(
        self, fit: Layers, series: Series, slots: np.ndarray, longest: float, layers: Layers, values: np.ndarray
    ) -> None:
        line = self.table.timeline
        numbers = np.searchsorted(line.starts, slots[:, 0], "right") - 1
        for rows in [np.arange(len(series))] if series.times.ndim == 1 else np.arange(len(series))[:, None]:
            steps = slice(series.length_of_each()[rows[0]])
            times = series.times if series.times.ndim == 1 else series.times[rows[0], steps]
            part = replace(series, values=series.values[rows, steps], times=times)
            targets = self.starts[numbers[rows], None] + np.arange(np.diff(self.starts[numbers[rows[0]] :][:2])[0])
            own = {name: cells[rows, steps] for name, cells in fit.items()}
            clock, grid = line.clock[slots[rows[0], steps]], self.grid[self.rows[targets[0]]]
            found, values[targets] = grids.regrid(own, part, clock, grid, longest)
            for name, cells in found.items():
                layers[name][targets] = cells

    def frame(self, source: pd.DataFrame, text: bool) -> pd.DataFrame:
        """A column that is constant within each series is repeated. Any other is kept at the times that it has."""
        table, line, times = self.table, self.table.timeline, self.grid[self.rows]
        owner = np.arange(len(table)).repeat(np.diff(line.starts))
        slots = pd.MultiIndex.from_arrays([owner, line.clock]).get_indexer(
            pd.MultiIndex.from_arrays([self.series, times])
        )
        same, firsts = (
            np.where(slots < 0, -1, table.rows[line.first_row[slots]]),
            table.rows[line.first_row[line.starts[:-1]]],
        )
        columns = {}
        for name, column in source.items():
            if name in table.time[1:]:
                continue
            if name == table.time[0]:
                columns[name] = self._times(times, text)
                continue
            codes = as_text(column).dictionary_encode().indices.to_numpy()
            constant = name in table.ids or (codes[table.rows] == codes[firsts][owner[line.slot]]).all()
            columns[name] = pd.Series(column.array.take(firsts[self.series] if constant else same, allow_fill=True))
        return pd.DataFrame(columns)

    def _times(self, times: np.ndarray, text: bool) -> pd.Series:
        if times.dtype.kind != "M":
            return text_column(output.number_text(times)) if text else pd.Series(times)
        offset = self.table.stamps.offset
        shift = None if offset is None else np.full(len(times), offset[0])
        stamps = Stamps(times if shift is None else times + shift, shift)
        return text_column(stamps.iso()) if text else stamps.typed()
