"""From the time stamps of a file's rows to strictly increasing times for each series."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from hpfilter_train.data.quantities import Kind, Quantity
from hpfilter_train.data.series import SECONDS, Step
from hpfilter_train.errors import spelled
from hpfilter_train.io.options import is_number, parse_duration

# Stamps closer than their series' usual step divided by this are near repeats.
NEAR = 100
# With fewer steps than this, a series has no usual one.
FEWEST_STEPS = 3
# Monthly dates may wander by this many days, as the middle of the month and its last working day do.
TOLERANCE_IN_DAYS = 3
# Times that differ by this share of a step differ only by rounding.
SAME_TIME = 1e-9


def as_numbers(clock: np.ndarray, origin: np.ndarray | np.generic) -> np.ndarray:
    """Seconds since `origin` for dates; plain numbers stay in their own unit."""
    return (clock - origin) / np.timedelta64(1, "s") if clock.dtype.kind == "M" else clock - origin


def length_of(step: Step) -> float:
    """In the unit of `as_numbers`."""
    return step.size * SECONDS.get(step.unit, 1)


class _ElapsedStep(Step):
    """A step between durations. Models and exports count it as a plain number, but people read it as a time."""

    def __str__(self) -> str:
        return str(Step(self.size, "seconds"))


@dataclass(frozen=True)
class Timeline:
    """Rows with one series and (nearly) one time share a slot. Slots are sorted by series, then by time.

    >>> timeline = Timeline.build(np.array([4.0, 0.0, 2.0, 2.0]), np.zeros(4, int), None, [])
    >>> timeline.slot.tolist(), timeline.times.tolist(), str(timeline.step)
    ([2, 0, 1, 1], [0.0, 1.0, 2.0], '2 units')
    """

    slot: np.ndarray  # [rows]
    first_row: np.ndarray  # [slots]
    starts: np.ndarray  # [series + 1], the first slot of each
    clock: np.ndarray  # [slots] datetime64, or plain numbers; in UTC if there are offsets
    times: np.ndarray  # [slots], counted in `step`
    step: Step
    offsets: np.ndarray | None = None  # [slots] timedelta64, how far local time is ahead of the clock
    zone: tzinfo | None = None  # of a typed column, which also knows the offsets between its stamps
    elapsed: bool = False  # whether the plain numbers are durations in seconds

    @classmethod
    def build(
        cls,
        stamps: np.ndarray,
        series: np.ndarray,
        merge_within: object,
        notes: list[str],
        offsets: np.ndarray | None = None,
        zone: tzinfo | None = None,
        elapsed: bool = False,
    ) -> Timeline:
        """`series` numbers each row's series from 0. With `offsets` to local time, the `stamps` are in UTC."""
        order = np.lexsort((stamps, series))
        near = None
        if merge_within is not None:
            step = _parse_length(merge_within, spelled("merge_within"), stamps.dtype.kind == "M", elapsed, zero=True)
            near = length_of(step)
        opens_slot = _opens_slot(stamps[order], series[order], near)
        if repeats := int((~opens_slot).sum()):
            notes.append(f"{repeats} repeated or nearly repeated time stamps are combined for the fit")
        slot = np.empty(len(order), np.intp)
        slot[order] = opens_slot.cumsum() - 1
        first_row = order[opens_slot]
        clock = stamps[first_row]
        offsets = None if offsets is None else offsets[first_row]
        same_series = np.diff(series[first_row]) == 0
        starts = np.r_[0, np.flatnonzero(~same_series) + 1, len(first_row)]
        times, step = _counted_in_steps(clock, offsets, same_series)
        if elapsed:
            step = _ElapsedStep(step.size, step.unit)
        return cls(slot, first_row, starts, clock, times, step, offsets, zone, elapsed)

    def parse_length(self, value: object, flag: str) -> Step:
        """An option such as `5D` in this clock's terms. `flag` is that option, spelled."""
        return _parse_length(value, flag, self.clock.dtype.kind == "M", self.elapsed)

    def series_of_slots(self) -> np.ndarray:
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))

    def first_and_last(self) -> tuple[np.ndarray, np.ndarray]:
        """Each series' first and last time, on the clock."""
        return self.clock[self.starts[:-1]], self.clock[self.starts[1:] - 1]

    @property
    def has_repeats(self) -> bool:
        return len(self.first_row) < len(self.slot)

    def combine(self, values: np.ndarray, quantities: Iterable[Quantity] = ()) -> np.ndarray:
        """The observed `values [rows, ..., C]` of each slot: an angle's circular mean, the latest code or total, and
        otherwise the mean."""
        if not self.has_repeats:
            in_order = (np.diff(self.slot) == 1).all()
            return values if in_order else values[self.first_row]
        is_newest_first = 2 * (np.diff(self.first_row) < 0).sum() > len(self.first_row)
        order = np.lexsort((np.arange(len(self.slot)) * (-1 if is_newest_first else 1), self.slot))
        cuts = np.searchsorted(self.slot[order], np.arange(len(self.first_row)))
        values = values[order]
        combined = _means(values, cuts)
        for index, quantity in enumerate(quantities):
            if quantity.kind in (Kind.PLAIN, Kind.AMOUNT):
                continue
            own = values[..., index]
            rows = np.arange(len(own)).reshape(-1, *[1] * (own.ndim - 1))
            last_rows = np.maximum.reduceat(np.where(np.isnan(own), 0, rows), cuts)
            latest = np.where(np.isnan(combined[..., index]), np.nan, np.take_along_axis(own, last_rows, axis=0))
            if quantity.kind is Kind.ANGLE:
                half = quantity.turn / 2
                turned = _means((own - latest[self.slot[order]] + half) % quantity.turn - half, cuts)
                start = -half * quantity.signed
                mean = (latest + turned - start) % quantity.turn + start
                latest = np.where(np.abs(turned) > 1e-6 * half, mean, latest)
            combined[..., index] = latest
        return combined


def _means(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    observed = ~np.isnan(values)
    counts = np.add.reduceat(observed, cuts, dtype=values.dtype)
    return np.add.reduceat(np.where(observed, values, 0), cuts) / np.where(counts > 0, counts, np.nan)


def _parse_length(value: object, flag: str, dated: bool, elapsed: bool, zero: bool = False) -> Step:
    if elapsed and not is_number(str(value)):
        return Step(length_of(parse_duration(value, flag, dated=True, zero=zero)), "units")
    return parse_duration(value, flag, dated, zero=zero)


def _opens_slot(stamps: np.ndarray, series: np.ndarray, merge_within: float | None) -> np.ndarray:
    """For rows sorted by series and time: whether each is more than a repeat of the one before."""
    times = as_numbers(stamps, stamps.min())
    gaps = np.diff(times)
    same_series = np.diff(series) == 0
    if merge_within is None:
        is_step = same_series & (gaps > 0)
        near = _usual_steps(gaps[is_step], series[1:][is_step], int(series[-1]) + 1)[series] / NEAR
    else:
        near = np.full(len(times), merge_within)
    opens = np.r_[True, ~same_series | (gaps > near[1:])]
    if not opens.all():
        # A long dense stretch must not chain into one slot.
        since_opening = times - times[opens][opens.cumsum() - 1]
        window = since_opening // np.where(near > 0, near * (1 + 1e-9), np.inf)
        opens[1:] |= np.diff(window) > 0
    return opens


def _usual_steps(steps: np.ndarray, series: np.ndarray, count: int) -> np.ndarray:
    """The upper quartile of each series' own steps, since half of them may be near repeats; 0 if it has too few."""
    steps = steps[np.lexsort((steps, series))]
    counts = np.bincount(series, minlength=count)
    enough = counts >= FEWEST_STEPS
    position = (counts.cumsum() - counts + 0.75 * (counts - 1))[enough]
    usual = np.zeros(count)
    if enough.any():
        # The lower neighbour, or one long pause in a short series would pass for its step.
        usual[enough] = steps[np.floor(position).astype(int)]
    return usual


def _counted_in_steps(
    clock: np.ndarray, offsets: np.ndarray | None, same_series: np.ndarray
) -> tuple[np.ndarray, Step]:
    if clock.dtype.kind != "M":
        size = _median_step(clock, same_series)
        return clock / size, Step(size, "units")
    months = _as_months(clock if offsets is None else clock + offsets, same_series)
    if months is not None:
        size = _median_step(months, same_series)
        return months / size, Step(size, "months")
    seconds = as_numbers(clock, clock.min())
    size = _median_step(seconds, same_series)
    return seconds / size, Step(size, "seconds")


def _median_step(times: np.ndarray, same_series: np.ndarray) -> float:
    steps = np.diff(times)[same_series]
    return float(np.median(steps)) if len(steps) else 1.0


def _as_months(dates: np.ndarray, same_series: np.ndarray) -> np.ndarray | None:
    """The month numbers, if the dates are monthly, quarterly or yearly."""
    months = dates.astype("datetime64[M]")
    days = dates.astype("datetime64[D]")
    if not same_series.any() or (np.diff(months.astype(int))[same_series] < 1).any():
        return None
    since_start = (days - months.astype("datetime64[D]")).astype(int)
    before_end = ((months + 1).astype("datetime64[D]") - days).astype(int)
    spread = min(np.ptp(since_start), np.ptp(before_end))
    steps = np.diff(days).astype(int)[same_series]
    # Every 28th or 30th day also stays near one day of the month for a while.
    counts_days = (steps % 30 == 0).all() or (steps % 28 == 0).all()
    roughly_monthly = spread <= TOLERANCE_IN_DAYS and len(steps) >= FEWEST_STEPS and not counts_days
    return (months - months.min()).astype(float) if spread == 0 or roughly_monthly else None
