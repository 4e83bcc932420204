"""Series as the blend's members take them: standardised, and side by side on one time axis where that is possible."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpfilter_train.data.series import Series, Step
from hpfilter_train.data.splits import acquisitions

# Series share an axis only if their own steps take up this share of it.
LEAST_OCCUPANCY = 0.2
# A small panel may be emptier, as when short records lie beside one long reference.
LEAST_OCCUPANCY_IF_SMALL, SMALL = 0.02, 500_000  # steps of all series
# A series is regular if this share of its steps is a whole number of the usual step, to within PLAY of one.
REGULAR_SHARE, PLAY = 0.9, 0.25
# How far a regular series may drift off its first phase, in steps; and the share of steps that may share a slot.
DRIFT, MOST_COLLISIONS = 0.4, 0.02


@dataclass(frozen=True)
class Panel:
    values: np.ndarray  # [N, T, C] float32, NaN in gaps; the covariates follow the channels
    channels: int  # how many of the C are filled
    times: np.ndarray  # [1 or N, T], in the usual step
    days: np.ndarray | None  # like `times`, since 1970
    zero: np.ndarray  # [N or 1, 1, C], what 0 in the data's units has become
    positions: np.ndarray | None = None

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def shares_times(self) -> bool:
        return len(self.times) == 1

    @cached_property
    def is_regular(self) -> bool:
        steps = np.diff(self.times)
        return bool(steps.size) and np.mean(np.abs(steps - 1) <= PLAY) >= REGULAR_SHARE

    def without(self, hidden: np.ndarray) -> Panel:
        return replace(self, values=np.where(hidden, np.float32(np.nan), self.values))

    def part(self, rows: np.ndarray | slice, steps: slice) -> Panel:
        def of_rows(array: np.ndarray) -> np.ndarray:
            return array if len(array) == 1 else array[rows]

        days = None if self.days is None else of_rows(self.days)[:, steps]
        positions = None if self.positions is None else self.positions[rows] - self.positions[rows].min(axis=0)
        times = of_rows(self.times)[:, steps]
        return Panel(self.values[rows, steps], self.channels, times, days, of_rows(self.zero), positions)


@dataclass(frozen=True)
class Scaling:
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, axis: int | tuple[int, ...]) -> Scaling:
        count = np.maximum((~np.isnan(values)).sum(axis, keepdims=True), 1)
        centre = np.nansum(values / count, axis, dtype=float, keepdims=True)
        # Squares of huge values would overflow.
        size = np.fmax(np.fmax.reduce(np.abs(values - centre), axis, keepdims=True), np.finfo(float).tiny)
        spread = size * np.sqrt(np.nansum(((values - centre) / size) ** 2, axis, keepdims=True) / count)
        varies = np.fmax.reduce(values, axis, keepdims=True) > np.fmin.reduce(values, axis, keepdims=True)
        return cls(centre, np.where(varies, spread, 0))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.centre) / np.where(self.spread > 0, self.spread, 1)).astype(np.float32)


@dataclass(frozen=True)
class Placement:
    """Where the cells of series lie in their panel."""

    rows: np.ndarray  # [N]
    slots: np.ndarray  # [1 or N, T]
    scaling: Scaling  # in the series' order

    def within_series(self, panel: Panel) -> np.ndarray:
        """`[N, slots, 1]`, True from each series' first step to its last."""
        slots = np.broadcast_to(self.slots, (len(self.rows), self.slots.shape[1]))[np.argsort(self.rows)]
        index = np.arange(panel.values.shape[1])
        return ((index >= slots[:, :1]) & (index <= slots[:, -1:]))[..., None]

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
        return cells if self.slots.shape[1] == cells.shape[1] else cells[:, self.slots[0]]


def with_covariates(series: Series) -> np.ndarray:
    return series.values if series.covariates is None else np.concatenate([series.values, series.covariates], axis=2)


def pixel_panel(series: Series, scaling: Scaling) -> tuple[Panel, Placement]:
    """Pixels keep their order and their dates, and share the `scaling`."""
    values = scaling.apply(with_covariates(series))
    times, days = _clocks(series)
    panel = Panel(values, len(series.channels), times, days, scaling.apply(np.zeros(1)), series.positions)
    return panel, Placement(np.arange(len(series)), np.arange(values.shape[1])[None], scaling)


def table_panel(series: Series) -> tuple[Panel, Placement]:
    """Each series and channel gets its own scale. The series are sorted by their content, so their order is moot."""
    original = with_covariates(series)
    scaling = Scaling.of(original, axis=1)
    times, days = _clocks(series)
    keys = np.concatenate([scaling.centre[:, 0], scaling.spread[:, 0]], axis=1)
    # To seven digits, so that the rounding of a sum cannot change the order.
    mantissa, exponent = np.frexp(keys)
    keys = np.ldexp(mantissa.round(7), exponent)
    order = np.lexsort([np.broadcast_to(times[:, 0], len(series)), *keys.T[::-1]])
    real = np.arange(times.shape[1]) < series.length_of_each()[:, None]
    values, zero = scaling.apply(original), scaling.apply(np.zeros(1))[order]
    rows = np.argsort(order)

    slots, axis = _common_axis(times, real[: len(times)])
    if axis is None:
        slots = np.minimum(slots, series.length_of_each()[:, None] - 1)
        days = None if days is None else days[order]
        return Panel(values[order], len(series.channels), times[order], days, zero), Placement(rows, slots, scaling)
    aligned = np.full((len(series), len(axis), values.shape[2]), np.nan, np.float32)
    # Only the observed cells, since an empty row may share its slot with a full one.
    row, step, channel = np.nonzero(~np.isnan(values))
    aligned[rows[row], np.broadcast_to(slots, real.shape)[row, step], channel] = values[row, step, channel]
    if days is not None:
        known, first = np.unique(times[real[: len(times)]], return_index=True)
        days = np.interp(axis, known, days[real[: len(times)]][first])[None]
    return Panel(aligned, len(series.channels), axis[None], days, zero), Placement(rows, slots, scaling)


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


def _common_axis(times: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Each step's slot, and the slots' times. None if the series have too few times in common."""
    for slots, axis in (_on_lattice(times, real), _on_acquisitions(times, real)):
        if axis is None:
            continue
        collisions = ((np.diff(slots) == 0) & real[:, 1:]).sum() / real.sum()
        size = len(times) * len(axis)
        # On an axis much longer than the longest series, they would only take turns.
        is_nested = size <= SMALL and len(axis) <= 2 * times.shape[1]
        occupancy = LEAST_OCCUPANCY_IF_SMALL if is_nested else LEAST_OCCUPANCY
        if real.sum() >= occupancy * size and collisions <= MOST_COLLISIONS:
            return slots, axis
    return np.arange(times.shape[1])[None], None


def _on_lattice(times: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Regular series go on equal steps, their absent rows included, even if each logs at a minute of its own."""
    steps = np.diff(times)[real[:, 1:]]
    # The series start at different phases of the step; the widest hole between those is where to cut.
    phases = np.sort(times[:, 0] % 1)
    holes = np.diff(phases, append=phases[0] + 1)
    centre = phases[holes.argmax()] + holes.max() / 2 + 0.5
    shifted = times - (times[:, :1] - np.rint(times[:, :1] - centre))
    slots = np.rint(shifted - shifted[:, 0].min()).astype(int)
    slots = np.maximum.accumulate(np.where(real, slots, 0), axis=1)
    on_step = np.abs(shifted - np.rint(shifted))[real] <= DRIFT
    whole = np.abs(steps - np.rint(steps)) <= PLAY
    if not steps.size or min(whole.mean(), on_step.mean()) < REGULAR_SHARE or slots.max() > real.size / LEAST_OCCUPANCY:
        return slots, None
    return slots, np.arange(slots.max() + 1.0)


def _on_acquisitions(times: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    if len(times) == 1:
        return np.arange(times.shape[1])[None], times[0]
    clock = Series(np.empty((*times.shape, 0)), times, Step(1, "units"), (), lengths=real.sum(axis=1))
    slots = np.maximum.accumulate(acquisitions(clock), axis=1)
    axis = np.full(slots.max() + 1, np.inf)
    np.minimum.at(axis, slots[real], times[real])
    return slots, axis
