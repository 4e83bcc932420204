"""Series as the blend's members take them: standardised, and side by side on one time axis where that is possible."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.records import Records, record_scaling
from hpfilter_train.methods.blend.time_axis import PLAY, REGULAR_SHARE, common_axis
from hpfilter_train.methods.scaling import Scaling

# Indices of series, step and channel.
Cells = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Panel:
    values: np.ndarray  # [N, T, C] float32, NaN in gaps; the covariates follow the channels
    channel_count: int  # how many of the C are filled
    times: np.ndarray  # [1 or N, T], in the usual step
    days: np.ndarray | None  # like `times`, since 1970
    zero: np.ndarray  # [N or 1, 1, C], what 0 in the data's units has become
    positions: np.ndarray | None = None
    links_series: bool = False  # whether a table's series are each other's predictors
    records: Records | None = None

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def of_channels(self) -> Panel:
        """Without the covariates."""
        count = self.channel_count
        if count == self.values.shape[2]:
            return self
        return replace(self, values=np.ascontiguousarray(self.values[..., :count]), zero=self.zero[..., :count])

    @property
    def shares_times(self) -> bool:
        return len(self.times) == 1

    @cached_property
    def is_regular(self) -> bool:
        steps = np.diff(self.times)
        return bool(steps.size) and np.mean(np.abs(steps - 1) <= PLAY) >= REGULAR_SHARE

    def without(self, hidden: np.ndarray) -> Panel:
        return replace(self, values=np.where(hidden, np.float32(np.nan), self.values))

    def marked(self, cells: Cells) -> np.ndarray:
        mask = np.zeros(self.values.shape, bool)
        mask[cells] = True
        return mask

    def part(self, rows: np.ndarray | slice, steps: np.ndarray | slice) -> Panel:
        def of_rows(array: np.ndarray) -> np.ndarray:
            return array if len(array) == 1 else array[rows]

        days = None if self.days is None else of_rows(self.days)[:, steps]
        positions = None if self.positions is None else self.positions[rows] - self.positions[rows].min(axis=0)
        times = of_rows(self.times)[:, steps]
        values = self.values[:, steps][rows]
        zero, records = of_rows(self.zero), None if self.records is None else self.records.part(rows, steps)
        return replace(self, values=values, times=times, days=days, zero=zero, positions=positions, records=records)


@dataclass(frozen=True)
class Placement:
    """Where the cells of series lie in their panel."""

    rows: np.ndarray  # [N], each series' row
    slots: np.ndarray  # [1 or N, T], each step's place on the panel's time axis
    scaling: Scaling  # in the series' order
    wanted: np.ndarray | None = None  # [N], the panel's rows that are to be filled, if not all

    def within_series(self, panel: Panel) -> np.ndarray:
        """`[N, slots, 1]`, True from each series' first step to its last."""
        slots = np.broadcast_to(self.slots, (len(self.rows), self.slots.shape[1]))[np.argsort(self.rows)]
        index = np.arange(panel.values.shape[1])
        return ((index >= slots[:, :1]) & (index <= slots[:, -1:]))[..., None]

    def gap_cells(self, panel: Panel) -> Cells:
        """Those that can be filled and are asked for."""
        gaps = ~panel.observed & panel.observed.any(axis=1, keepdims=True) & self.within_series(panel)
        gaps[..., panel.channel_count :] = False
        if self.wanted is not None:
            gaps[~self.wanted] = False
        return tuple(index.astype(np.int32) for index in np.nonzero(gaps))

    def entries_of(self, cells: Cells, panel: Panel, series: Series) -> np.ndarray:
        """`[N, T, C]`: for each real, unobserved cell of the series its index among the panel's `cells`; else −1."""
        entries = np.full((*panel.values.shape[:2], panel.channel_count), -1, np.int32)
        entries[cells] = np.arange(len(cells[0]))
        return np.where(series.real_steps()[..., None] & ~series.observed, self.back(entries), -1)

    def values_back(self, cells: np.ndarray, channels: int) -> np.ndarray:
        """The panel's `cells` in the series' places and units."""
        return self.sizes_back(cells, channels) + self.scaling.centre[..., :channels]

    def sizes_back(self, cells: np.ndarray, channels: int) -> np.ndarray:
        """Likewise for deviations and distances."""
        return self.back(cells[..., :channels]) * self.scaling.spread[..., :channels]

    def back(self, cells: np.ndarray) -> np.ndarray:
        """From the panel's `[N, slots, C]` to the series' `[N, T, C]`."""
        if len(self.slots) > 1:
            return cells[self.rows[:, None], self.slots]
        if not np.array_equal(self.rows, np.arange(len(cells))):
            cells = cells[self.rows]
        if not np.array_equal(self.slots[0], np.arange(cells.shape[1])):
            cells = cells[:, self.slots[0]]
        return cells


def with_covariates(series: Series) -> np.ndarray:
    return series.values if series.covariates is None else np.concatenate([series.values, series.covariates], axis=2)


def pixel_panel(series: Series, scaling: Scaling) -> tuple[Panel, Placement]:
    """Pixels keep their order and their dates, and share the `scaling`."""
    values = scaling.apply(with_covariates(series))
    times, days = _clocks(series)
    panel = Panel(values, len(series.channels), times, days, scaling.apply(np.zeros(1)), series.positions)
    return panel, Placement(np.arange(len(series)), np.arange(values.shape[1])[None], scaling, series.wanted)


def table_panel(series: Series, scaling: Scaling | None = None) -> tuple[Panel, Placement]:
    """Each series and channel gets its own scale. The series are sorted by their content, so their order is moot."""
    original = with_covariates(series)
    scaling = scaling or Scaling.of(original, axis=1)
    times, days = _clocks(series)
    order = _order_by_content(scaling, times)
    rows = np.argsort(order)
    values = scaling.apply(original)
    zero = scaling.apply(np.zeros(1))[order]

    real = np.arange(times.shape[1]) < series.length_of_each()[: len(times), None]
    slots, axis = common_axis(times, real)
    if axis is None:
        slots = np.minimum(slots, series.length_of_each()[:, None] - 1)
        days = None if days is None else days[order]
        return Panel(values[order], len(series.channels), times[order], days, zero), Placement(rows, slots, scaling)
    aligned = np.full((len(series), len(axis), values.shape[2]), np.nan, np.float32)
    # Only the observed cells, since an empty row may share its slot with a full one.
    row, step, channel = np.nonzero(~np.isnan(values))
    aligned[rows[row], np.broadcast_to(slots, values.shape[:2])[row, step], channel] = values[row, step, channel]
    if days is not None:
        known, first = np.unique(times[real], return_index=True)
        days = np.interp(axis, known, days[real][first])[None]
    return Panel(aligned, len(series.channels), axis[None], days, zero), Placement(rows, slots, scaling)


def record_panel(series: Series) -> tuple[Panel, Placement]:
    """A table's panel, with the records in their own units beside it."""
    panel, placement = table_panel(series, record_scaling(with_covariates(series)))
    order = np.argsort(placement.rows)
    scaling = Scaling(placement.scaling.centre[order], placement.scaling.spread[order])
    within = placement.within_series(panel)[..., 0]
    places = np.arange(panel.values.shape[1])
    if not panel.shares_times:
        # Regular records with dates of their own are aligned across their absent rows.
        elapsed = np.rint(panel.times - panel.times[:, :1]).astype(int)
        if (np.diff(elapsed)[within[:, 1:]] > 0).all() and elapsed[within].max() < 2 * len(places):
            places = elapsed
    return replace(panel, records=Records.of(panel.values, scaling, places, within)), placement


def _order_by_content(scaling: Scaling, times: np.ndarray) -> np.ndarray:
    """The series by their means, then by their deviations, and then by their first time."""
    keys = np.concatenate([scaling.centre[:, 0], scaling.spread[:, 0]], axis=1)
    # To seven digits, so that the rounding of a sum cannot change the order.
    mantissa, exponent = np.frexp(keys)
    keys = np.ldexp(mantissa.round(7), exponent)
    return np.lexsort([np.broadcast_to(times[:, 0], len(keys)), *keys.T[::-1]])


def _clocks(series: Series) -> tuple[np.ndarray, np.ndarray | None]:
    """The times in these series' own usual step, from 0; and the days since 1970."""
    times = np.atleast_2d(series.times)
    real = np.arange(1, times.shape[1]) < series.length_of_each()[: len(times), None]
    steps = np.diff(times)[real]
    # Rounded, so that the step in which a file happens to be counted leaves no trace.
    times = ((times - times.min()) / (np.median(steps) if steps.size else 1)).round(7)
    if series.dates is None:
        return times, None
    return times, (np.atleast_2d(series.dates) - np.datetime64(0, "s")) / np.timedelta64(1, "D")
