"""A grid counts in local time, while a timeline whose stamps have a zone counts in UTC."""

from dataclasses import replace
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from hpfilter_train.data.clocks import find_clock_change, zone_offsets
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.tables.dates import Place, Stamps
from hpfilter_train.io.timeline import Timeline

_DAY = np.timedelta64(1, "D")


def in_time_zone(stamps: Stamps, series: np.ndarray, options: ReadOptions, place: Place) -> Stamps:
    """With the offsets of the zone that is given. Without one, the repeated hour of a clock change is refused."""
    if not stamps.is_dated or stamps.offset is not None:
        options.refuse("timezone", because="the times are not local dates")
        return stamps
    if options.timezone is None:
        if options.merge_within is None and (change := find_clock_change(stamps.wall, series)):
            raise InputError(
                f"The time {place(change[0])} falls in the hour that a clock change repeats. Name the zone, such as "
                f"{spelled('timezone', change[1])}, or use {spelled('merge_within', 0)} to combine the two hours."
            )
        return stamps
    if options.timezone not in available_timezones():
        raise InputError(f"The zone {options.timezone!r} is unknown. Use one such as Europe/Berlin.")
    offsets = zone_offsets(stamps.wall, series, options.timezone)
    if (skipped := np.isnat(offsets)).any():
        raise InputError(f"{options.timezone} skips the time {place(int(skipped.argmax()))}. Check the zone.")
    return replace(stamps, offset=offsets, zone=ZoneInfo(options.timezone))


def local_clock(timeline: Timeline, whole_days: bool) -> np.ndarray:
    """The clock on which a grid is laid out.

    Steps of `whole_days` follow the wall clock through a clock change. Other steps are equally long, so they keep to
    the offset of the first time.
    """
    if timeline.offsets is None:
        return timeline.clock
    return timeline.clock + (timeline.offsets if whole_days else _first_offset(timeline))


def counts_whole_days(grid: np.ndarray) -> bool:
    return grid.dtype.kind == "M" and not (np.diff(grid) % _DAY).any()


def from_local(
    timeline: Timeline, local: np.ndarray, starts: np.ndarray, whole_days: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Times of a grid on the timeline's own clock, and their offsets. Each series' times begin at its `starts`."""
    if timeline.offsets is None:
        return local, None
    if whole_days:
        if timeline.zone is None:
            offsets = _last_offsets(timeline, timeline.clock + timeline.offsets, local, starts)
            return local - offsets, offsets
        # Of an hour that occurs twice this takes the first, and for one that is skipped the time after it.
        first_of_two = np.ones(len(local), bool)
        zoned = pd.DatetimeIndex(local).tz_localize(timeline.zone, ambiguous=first_of_two, nonexistent="shift_forward")
        clock = zoned.tz_convert(None).to_numpy()
    else:
        clock = local - _first_offset(timeline)
    if timeline.zone is None:
        return clock, _last_offsets(timeline, timeline.clock, clock, starts)
    wall = pd.DatetimeIndex(clock).tz_localize("UTC").tz_convert(timeline.zone).tz_localize(None)
    return clock, wall.to_numpy() - clock


def _first_offset(timeline: Timeline) -> np.timedelta64:
    assert timeline.offsets is not None
    return timeline.offsets[timeline.clock == timeline.clock.min()].min()


def _last_offsets(timeline: Timeline, own: np.ndarray, wanted: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Text gives offsets but no zone, so each `wanted` time takes that of the last `own` time of its series."""
    assert timeline.offsets is not None
    offsets = np.full(len(wanted), timeline.offsets[0])
    if (timeline.offsets == timeline.offsets[0]).all():
        return offsets
    for series in range(len(starts) - 1):
        slots = slice(*timeline.starts[series : series + 2])
        rows = slice(*starts[series : series + 2])
        last = np.searchsorted(own[slots], wanted[rows], "right") - 1
        offsets[rows] = timeline.offsets[slots][np.maximum(last, 0)]
    return offsets
