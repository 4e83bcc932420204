"""The periods of a calendar, and the weight that each row has in them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hpfilter_train.data.absent_steps import PLAY
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.grid import ROUNDING, SECONDS_IN_DAY, Fixed, Months, Spacing, read_moment, spacing_of
from hpfilter_train.filling.options import Duration, FillOptions, Moment
from hpfilter_train.io.tables.local_time import from_local, local_clock
from hpfilter_train.io.timeline import Timeline, as_numbers, length_of
from hpfilter_train.io.window import TimeWindow

# Dekads count from the start of a month, and a calendar's periods are unequal.
SPARE_PERIODS = 5
# Long spans are cut into at most about this many steps for each row of the data. Beyond that the steps grow.
MOST_STEPS_PER_ROW = 8
A_MONDAY = np.datetime64("1970-01-05")


def periods_of(options: FillOptions, timeline: Timeline, most: int, window: TimeWindow) -> CalendarPeriods | None:
    if options.summary is None:
        return None
    periods = CalendarPeriods.of(options.summary, getattr(options, options.summary), options.origin, timeline, most)
    if not window.holds(periods.edges[:-1]).any():
        raise InputError(f"No period starts at {spelled('since', str(options.since))} or later. Give an earlier time.")
    return periods


@dataclass(frozen=True)
class CalendarPeriods:
    starts: np.ndarray  # in local time, as a grid is
    edges: np.ndarray  # on the data's clock, with the end of the last
    offset: np.timedelta64  # added to a stamp, it gives a time in its local day
    skips_weekends: bool

    @classmethod
    def of(cls, name: str, length: Duration, origin: Moment | None, timeline: Timeline, most: int) -> CalendarPeriods:
        """`name` is the option that gives the `length`. An `origin` is the start of any one period."""
        spacing = spacing_of(length, timeline, name)
        if spacing.length < length_of(timeline.step) * (1 - PLAY):
            raise InputError(
                f"{spelled(name, length)} is shorter than the data's step of {timeline.step}. Give a longer period, or "
                f"ask for a finer grid with {spelled('every')}."
            )
        whole_days = not isinstance(spacing, Fixed) or spacing.length % SECONDS_IN_DAY == 0
        clock = local_clock(timeline, whole_days)
        is_dated = clock.dtype.kind == "M"
        first, last = (end if is_dated else end + ROUNDING * spacing.length for end in (clock.min(), clock.max()))
        anchor = _round_start(first, spacing) if origin is None else read_moment("origin", origin, timeline)
        low, high = (int(as_numbers(end, anchor) // spacing.length) for end in (first, last))
        if high - low > most:
            raise InputError(
                f"{spelled(name, length)} asks for {high - low:,} periods, and the limit for these data is {most:,}. "
                "Choose a longer period, or correct any time that lies far from the others."
            )
        local = spacing.times(anchor, np.arange(low - SPARE_PERIODS, high + SPARE_PERIODS))
        local = local[np.searchsorted(local, first, "right") - 1 : np.searchsorted(local, last, "right") + 1]
        edges, _ = from_local(timeline, local, np.array([0, len(local)]), whole_days)
        offset = np.timedelta64(0, "s") if timeline.offsets is None else timeline.offsets.max()
        return cls(local[:-1], edges, offset, _has_only_business_days(timeline))

    def weights(self, series: Series, clock: np.ndarray, starts: np.ndarray, longest_gap: float) -> Weights:
        """For series that share `clock [T]`, and the periods with these `starts` on it. The gap is in its unit."""
        last = np.abs(self.edges[:-1] - starts[-1]).argmin()
        edges = np.r_[starts, starts[-1:] + (self.edges[last + 1] - self.edges[last])]
        own, wanted = (as_numbers(times, clock[0]) / length_of(series.step) for times in (clock, edges))
        if (np.abs(np.diff(series.times) - 1) > PLAY).any():
            return Weights.by_time(own, wanted, longest_gap / length_of(series.step))

        # The row at which each period begins, if the rows went on beyond both ends.
        rows = np.searchsorted(own, wanted - (0 if clock.dtype.kind == "M" else ROUNDING * np.diff(wanted).max()))
        before, after = np.ceil(wanted - PLAY), np.ceil(wanted - own[-1] - PLAY) + len(own) - 1
        if series.step.unit == "months":
            months = (np.r_[clock[:1], edges] + self.offset).astype("datetime64[M]").astype(int)
            before = after = np.ceil((months[1:] - months[0]) / series.step.size)
        rows = np.select([wanted < 0, rows == len(own)], [np.minimum(before, 0), np.maximum(after, len(own))], rows)
        rows = rows.astype(int)
        counts, lengths = np.ones(len(own)), np.diff(rows)
        if self.skips_weekends:
            day = (clock[0] + self.offset).astype("datetime64[D]")
            counts = np.is_busday(day + np.arange(len(own))).astype(float)
            lengths = np.busday_count(day + rows[:-1], day + rows[1:])
        return Weights.by_stamp(rows, counts, lengths)


@dataclass(frozen=True)
class Weights:
    """Each matrix is `[periods, rows]`. Time counts in the data's usual step."""

    held: csr_array  # integrates values that hold until the next row
    linear: csr_array  # integrates the line through them
    shared: csr_array  # shares each row's amount out among the periods
    stamped: csr_array  # counts the rows whose stamps lie in the period
    lengths: np.ndarray  # [periods]
    # `[periods, steps]`: of a record that has the steps which these rows skip, what the line through the rows misses.
    missed: csr_array

    @property
    def has_rows(self) -> np.ndarray:
        return np.diff(self.stamped.indptr) > 0

    @classmethod
    def by_stamp(cls, first_rows: np.ndarray, counts: np.ndarray, lengths: np.ndarray) -> Weights:
        """Each row belongs wholly to one period."""
        matrix = _whole_rows(first_rows, counts)
        return cls(matrix, matrix, matrix, matrix, lengths, csr_array(matrix.shape))

    @classmethod
    def by_time(cls, times: np.ndarray, edges: np.ndarray, longest_gap: float) -> Weights:
        """Each row lasts until the next, and the last as long as the one before it, up to a usual step."""
        last = times[-1] + np.diff(times[-2:]).min(initial=1)
        # No period follows to take a share of the last row.
        ends = np.r_[times, min(last, edges[-1]) if edges[-1] > times[-1] else last]
        held, linear, shared = _integrals(ends, edges, longest_gap)
        stamped = _whole_rows(np.searchsorted(times, edges), np.ones(len(times)))

        spans = np.where(np.diff(times) > longest_gap, 0, np.diff(times))
        step = max(1, spans.sum() / (MOST_STEPS_PER_ROW * len(times)))
        places = np.r_[0, np.rint(spans / step).clip(1).cumsum()].astype(int)
        every_step = np.interp(np.arange(places[-1] + 1), places, times)
        _, whole, _ = _integrals(np.r_[every_step, ends[-1]], edges, longest_gap)
        missed = whole - csr_array((linear.data, places[linear.indices], linear.indptr), whole.shape)
        return cls(held, linear, shared, stamped, np.diff(edges), missed)


def _integrals(ends: np.ndarray, edges: np.ndarray, longest_gap: float) -> tuple[csr_array, csr_array, csr_array]:
    """The weights `held`, `linear` and `shared`, of rows that each last from one of the `ends` to the next."""
    cuts = np.union1d(ends, edges)
    cuts = cuts[(cuts >= max(ends[0], edges[0])) & (cuts <= min(ends[-1], edges[-1]))]
    middle, length = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
    period, row = (np.searchsorted(bounds, cuts[:-1], "right") - 1 for bounds in (edges, ends))
    span = np.diff(ends)[row]
    length = np.where(span > longest_gap, 0, length)
    toward_next = (middle - ends[row]) / span

    def matrix(weights: np.ndarray, rows: np.ndarray) -> csr_array:
        return csr_array((weights, (period, rows)), (len(edges) - 1, len(ends) - 1))

    following = np.minimum(row + 1, len(ends) - 2)
    linear = matrix(length * (1 - toward_next), row) + matrix(length * toward_next, following)
    return matrix(length, row), linear, matrix(length / span, row)


def _whole_rows(first_rows: np.ndarray, counts: np.ndarray) -> csr_array:
    bounds = first_rows.clip(0, len(counts))
    rows = np.arange(bounds[0], bounds[-1])
    return csr_array((counts[rows], rows, bounds - bounds[0]), (len(bounds) - 1, len(counts)))


def _round_start(first: np.generic, spacing: Spacing) -> np.generic:
    """From which periods are counted: New Year for months, a Monday for weeks, else the first midnight, or 0."""
    if not isinstance(first, np.datetime64):
        return np.float64(0)
    if isinstance(spacing, Months):
        return first.astype("datetime64[Y]").astype("datetime64[us]")
    is_weeks = isinstance(spacing, Fixed) and spacing.length % (7 * SECONDS_IN_DAY) == 0
    return (A_MONDAY if is_weeks else first.astype("datetime64[D]")).astype("datetime64[us]")


def _has_only_business_days(timeline: Timeline) -> bool:
    if timeline.clock.dtype.kind != "M" or abs(length_of(timeline.step) / SECONDS_IN_DAY - 1) > PLAY:
        return False
    days = local_clock(timeline, whole_days=True).astype("datetime64[D]")
    return bool(np.is_busday(days).all() and np.ptp(days) >= np.timedelta64(7, "D"))
