"""Regular grids, in the data's local time."""

import math
import re
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from hpfilter_train.data.series import SECONDS, Step
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.options import Duration, Moment
from hpfilter_train.io.tables.local_time import local_clock
from hpfilter_train.io.timeline import Timeline, as_numbers

SECONDS_IN_DAY = 86400
SHORTEST_SECONDS = 1e-6
# Times that differ by this share of a step differ only by rounding.
ROUNDING = 1e-9
# A calendar's steps are unequal, so the estimate of how many fit into a span may be off by this many.
SPARE_STEPS = 4
# A time is stray if it lies this many times the span of the others away from them, and adds this many rows.
STRAY_SPANS, STRAY_ROWS = 20, 50_000
STRAY_SHARE = 0.05


class Spacing(Protocol):
    @property
    def length(self) -> float:
        """Of the mean step, in seconds or plain numbers."""

    def times(self, anchor: np.generic, numbers: np.ndarray) -> np.ndarray:
        """The times that lie these numbers of steps after `anchor`."""


@dataclass(frozen=True)
class Fixed:
    length: float

    def times(self, anchor: np.generic, numbers: np.ndarray) -> np.ndarray:
        if isinstance(anchor, np.datetime64):
            return anchor + numbers * _as_timedelta(self.length)
        return anchor + numbers * self.length


@dataclass(frozen=True)
class Months:
    count: int

    @property
    def length(self) -> float:
        return self.count * SECONDS["months"]

    def times(self, anchor: np.generic, numbers: np.ndarray) -> np.ndarray:
        """On the anchor's day of the month, or on the last if that is the anchor's or the month is too short."""
        day, time_of_day = _day_and_time(anchor)
        month = day.astype("datetime64[M]")
        months = month + numbers * self.count
        last_days = (months + 1).astype("datetime64[D]") - 1
        if (day + 1).astype("datetime64[M]") != month:
            return last_days + time_of_day
        same_days = months.astype("datetime64[D]") + (day - month.astype("datetime64[D]"))
        return np.minimum(same_days, last_days) + time_of_day


@dataclass(frozen=True)
class BusinessDays:
    count: int

    @property
    def length(self) -> float:
        return self.count * SECONDS_IN_DAY * 7 / 5

    def times(self, anchor: np.generic, numbers: np.ndarray) -> np.ndarray:
        day, time_of_day = _day_and_time(anchor)
        return np.busday_offset(day, numbers * self.count, roll="forward") + time_of_day


@dataclass(frozen=True)
class Dekads:
    """The 1st, 11th and 21st of each month."""

    length = SECONDS["months"] / 3

    def times(self, anchor: np.generic, numbers: np.ndarray) -> np.ndarray:
        day, time_of_day = _day_and_time(anchor)
        months, thirds = np.divmod(numbers, 3)
        return (day.astype("datetime64[M]") + months).astype("datetime64[D]") + 10 * thirds + time_of_day


def make_grid(
    every: Duration,
    origin: Moment | None,
    timeline: Timeline,
    most: int,
    until: np.generic | None = None,
    anchoring: int | None = None,
) -> np.ndarray:
    """From the last time of the grid that is not after the data's first, or from a later `origin`, to the data's last.

    The grid is on the clock that `local_clock` gives for its step. It also reaches `until`, which is on the timeline's
    own clock. Only the first `anchoring` times decide whether it starts at a round time.
    """
    dated = timeline.clock.dtype.kind == "M"
    spacing = spacing_of(every, timeline, "every")
    whole_days = not isinstance(spacing, Fixed) or spacing.length % SECONDS_IN_DAY == 0
    clock = local_clock(timeline, whole_days)
    deciding = clock if anchoring is None else np.unique(clock)[:anchoring]
    anchor = _first_round_time(deciding, spacing) if origin is None else read_moment("origin", origin, timeline)
    if until is not None:
        # Local time may be an hour further ahead by then.
        ahead = until if timeline.offsets is None else until + timeline.offsets.max() + np.timedelta64(1, "h")
        clock = np.append(clock, ahead)
    first = np.maximum(clock.min(), anchor)
    last = clock.max()
    if anchor > last:
        raise InputError(
            f"{spelled('origin', str(origin))} lies after the data, which end at {shown(last)}. Give an earlier one."
        )

    _refuse_stray_times(clock[clock >= first], spacing, every)
    count = int(as_numbers(last, first) / spacing.length + ROUNDING) + 1
    if count > most:
        raise InputError(
            f"{spelled('every', every)} asks for {count:,} times, and the limit for these data is {most:,}. Choose a "
            "longer step, or fill a part of the data."
        )
    skipped = math.floor(as_numbers(first, anchor) / spacing.length)
    grid = spacing.times(anchor, np.arange(max(skipped - SPARE_STEPS, 0), skipped + count + SPARE_STEPS))
    play = 0 if dated else ROUNDING * spacing.length
    start = max(int(np.searchsorted(grid, first + play, "right")) - 1, 0)
    grid = grid[start : np.searchsorted(grid, last + play, "right")]
    if origin is not None:
        grid = grid[grid >= anchor]
    if not len(grid):
        raise InputError(f"No time of {spelled('every', every)} falls among the data. Choose a shorter step.")
    return grid


def spacing_of(every: Duration, timeline: Timeline, name: str) -> Spacing:
    """`name` is the option that gives it."""
    dated = timeline.clock.dtype.kind == "M"
    text = str(every).strip().lower()
    if dated and re.fullmatch(r"(1 *)?dekads?", text):
        return Dekads()
    if dated and (business := re.fullmatch(r"([1-9]\d*)? *b", text)):
        return BusinessDays(int(business[1] or 1))
    step = timeline.parse_length(every, spelled(name))
    if not _can_be_counted(step):
        raise InputError(f"Cannot count out {spelled(name, every)}. Give whole months, or a step of at least 1ms.")
    return Months(int(step.size)) if step.unit == "months" else Fixed(step.size)


def _can_be_counted(step: Step) -> bool:
    if step.unit == "months":
        return step.size % 1 == 0
    return step.unit == "units" or step.size >= SHORTEST_SECONDS


def _first_round_time(clock: np.ndarray, spacing: Spacing) -> np.generic:
    """The first time; but the round time before it if the data keep no fixed one, as a satellite's passes do not."""
    first = clock.min()
    if clock.dtype.kind != "M":
        return first
    tick = _as_timedelta(min(spacing.length, SECONDS_IN_DAY))
    elapsed = clock - first
    misses_ticks = np.median(elapsed % tick / tick) > 0
    misses_minutes = np.median(elapsed % np.timedelta64(1, "m") / tick) > 0
    day, time_of_day = _day_and_time(first)
    return day + (time_of_day // tick * tick if misses_ticks and misses_minutes else time_of_day)


def read_moment(name: str, moment: Moment, timeline: Timeline) -> np.datetime64 | np.float64:
    """The option `name` as a local time."""
    dated = timeline.clock.dtype.kind == "M"
    try:
        if not dated and math.isfinite(number := float(str(moment))):
            return np.float64(number)
        # Only the year first, since 01/02/2021 is two different days.
        if dated and re.match(r"\d{4}", str(moment)):
            return _on_local_clock(pd.Timestamp(str(moment)), timeline)
    except ValueError:
        pass
    example = "a date such as 2021-01-01 or '2021-01-01 06:00'" if dated else "a plain number, as the times are"
    raise InputError(f"Cannot use {spelled(name, str(moment))}. Give {example}.")


def _on_local_clock(moment: pd.Timestamp, timeline: Timeline) -> np.datetime64:
    wall = moment.tz_localize(None).as_unit("us").to_datetime64()
    offset = moment.utcoffset()
    if offset is None or timeline.offsets is None or (timeline.offsets == np.timedelta64(offset)).any():
        return wall
    return wall - np.timedelta64(offset) + timeline.offsets[timeline.clock.argmin()]


def _refuse_stray_times(clock: np.ndarray, spacing: Spacing, every: Duration) -> None:
    """A mistyped year would otherwise turn a few days into centuries of rows."""
    times = np.unique(clock)
    outer = math.ceil(STRAY_SHARE * len(times))
    core = times[outer:-outer]
    if len(core) < 2:
        return
    distances = np.maximum(as_numbers(core[0], times), as_numbers(times, core[-1]))
    farthest = distances.argmax()
    if distances[farthest] > max(STRAY_SPANS * as_numbers(core[-1], core[0]), STRAY_ROWS * spacing.length):
        raise InputError(
            f"The time {shown(times[farthest])} lies far from the others, most of which run from {shown(core[0])} to "
            f"{shown(core[-1])}, so {spelled('every', every)} would add {distances[farthest] / spacing.length:,.0f} "
            "times to reach it. Correct or remove it, or choose a longer step."
        )


def _day_and_time(moment: np.generic) -> tuple[np.datetime64, np.timedelta64]:
    day = moment.astype("datetime64[D]")
    return day, moment.astype("datetime64[us]") - day


def _as_timedelta(seconds: float) -> np.timedelta64:
    return np.timedelta64(round(seconds * 1e6), "us")


def shown(time: np.generic) -> str:
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, "auto")).replace("T", " ")
    return f"{time:.15g}"
