"""The options `since` and `until`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.grid import make_grid, read_moment, shown
from hpfilter_train.filling.options import FillOptions, Moment
from hpfilter_train.io.tables.local_time import counts_whole_days, from_local
from hpfilter_train.io.timeline import Timeline
from hpfilter_train.io.window import TimeWindow

# A one-sided fill anchors its grid by this many of the first times, so that later ones cannot move it.
ANCHORING_TIMES = 3


def window_and_grid(options: FillOptions, timeline: Timeline, most: int) -> tuple[TimeWindow, np.ndarray | None]:
    """The times to return, and the grid of `every`, which begins with the data and has at `most` so many times."""
    window = TimeWindow(_on_clock("since", options.since, timeline), _on_clock("until", options.until, timeline))
    grid, written = None, timeline.clock
    if options.every is not None:
        anchoring = ANCHORING_TIMES if options.one_sided else None
        grid = make_grid(options.every, options.origin, timeline, most, window.until, anchoring)
        written = grid if window.is_whole else _from_local(grid, timeline, counts_whole_days(grid))
    if not window.holds(written).any():
        raise InputError(_why_nothing_is_left(options, window, timeline, written))
    return window, grid


def _on_clock(name: str, moment: Moment | None, timeline: Timeline) -> np.datetime64 | np.float64 | None:
    """A time without an offset is the data's local time."""
    if moment is None:
        return None
    local = read_moment(name, moment, timeline)
    if timeline.offsets is None:
        return local
    if (stamp := pd.Timestamp(str(moment))).tz is not None:
        return stamp.tz_convert(None).as_unit("us").to_datetime64()
    return _from_local(np.array([local]), timeline, whole_days=True)[0]


def _from_local(local: np.ndarray, timeline: Timeline, whole_days: bool) -> np.ndarray:
    """By the offsets of the series that goes on the longest."""
    number = int(timeline.first_and_last()[1].argmax())
    longest = replace(timeline, starts=timeline.starts[number : number + 2])
    return from_local(longest, local, np.array([0, len(local)]), whole_days)[0]


def _why_nothing_is_left(options: FillOptions, window: TimeWindow, timeline: Timeline, written: np.ndarray) -> str:
    since, until = spelled("since", str(options.since)), spelled("until", str(options.until))
    zone = "" if timeline.offsets is None else " UTC"
    if not TimeWindow(until=window.until).holds(written).any():
        return f"{until} lies before the data, which begin at {shown(written.min())}{zone}. Give a later time."
    if window.until is not None:
        return f"No time of the grid lies between {since} and {until}. Give an earlier start, or a later end."
    return (
        f"{since} lies after the data, which end at {shown(written.max())}{zone}. Give an earlier time, or extend the "
        f"series with {spelled('every')} and {spelled('until')}."
    )
