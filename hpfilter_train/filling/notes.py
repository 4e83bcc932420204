"""What the user should know about the rows that a fill writes."""

import math

import numpy as np

from hpfilter_train.data.absent_steps import count_absent
from hpfilter_train.data.derived import CHANNEL_AXIS, Derived
from hpfilter_train.data.series import Series
from hpfilter_train.errors import spelled
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.layers import REJECTED, REJECTIONS
from hpfilter_train.io.options import shorten
from hpfilter_train.io.source import Source
from hpfilter_train.io.tables.local_time import counts_whole_days, local_clock
from hpfilter_train.io.tables.source import TableSource
from hpfilter_train.io.timeline import Timeline

_SECONDS_IN = {"D": 86400, "h": 3600, "min": 60}
# A satellite's passes come a few seconds early or late.
_JITTER = 1e-3
# In a grid at half the data's step, at most two of three times are their own.
_MOSTLY_OWN = 0.7


def notes_on_rows(source: Source, options: FillOptions, grid: np.ndarray | None) -> tuple[str, ...]:
    if grid is None:
        return _absent_rows(source.timeline, _what_a_time_is(source))
    is_own_time = np.isin(grid, local_clock(source.timeline, counts_whole_days(grid)))
    # A grid that only restores a few absent rows holds mostly observations, and none of them stands out.
    if options.smooth or is_own_time.mean() > _MOSTLY_OWN or not is_own_time.any():
        return ()
    return (
        "An observation that falls on the new grid is kept as it is, and among the fitted values it may stand out as a "
        f"spike. {spelled('smooth', True)} writes the fit there too.",
    )


def notes_on_derived(series: Series, derived: list[Derived]) -> tuple[str, ...]:
    missing = ~series.observed
    derived = [one for one in derived if (one.lacks_a_part(missing) & ~missing).any()]
    if not derived:
        return ()
    names = [series.channels[one.total] if one.axis == CHANNEL_AXIS else series.label(one.total) for one in derived]
    return (f"Computed by skipping the gaps of other columns, and so not used to fill those: {shorten(names)}.",)


def notes_on_rejected(options: FillOptions) -> tuple[str, ...]:
    span = "step" if options.summary is None else "period"
    return (
        f"<channel>{REJECTIONS} counts the rejected readings in each {span}, and <channel>{REJECTED} holds the one "
        f"nearest to its time. Without {spelled(options.summary or 'every')}, each keeps its own row.",
    )


def _what_a_time_is(source: Source) -> str:
    if not isinstance(source, TableSource):
        return "date"
    return "row" if source.table.wide is None else "cell"


def _absent_rows(timeline: Timeline, noun: str) -> tuple[str, ...]:
    times = timeline.times
    every = step_as_option(timeline)
    if every == "1D":
        days = local_clock(timeline, whole_days=True).astype("datetime64[D]")
        if np.is_busday(days).all() and np.ptp(days) >= np.timedelta64(7, "D"):
            times = np.busday_count(days.min(), days)
            every = "1B"
    within_series = np.delete(np.diff(times), timeline.starts[1:-1] - 1)
    absent = int(count_absent(within_series).sum())
    if not absent:
        return ()
    counted = f"1 {noun} is" if absent == 1 else f"{absent:,} {noun}s are"
    return (f"{counted} absent from the regular times. {spelled('every', every)} adds and fills what is absent.",)


def step_as_option(timeline: Timeline) -> str | float:
    """The timeline's step, as a user would type it."""
    step = timeline.step
    if step.unit == "units" and not timeline.elapsed:
        return float(f"{step.size:.12g}")
    if step.unit == "months":
        return f"{step.size:g}M"
    for unit, seconds in _SECONDS_IN.items():
        count = round(step.size / seconds)
        if math.isclose(count * seconds, step.size, rel_tol=_JITTER):
            return f"{count}{unit}"
    return f"{step.size:.12g}s"
