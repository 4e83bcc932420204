"""What the user should know about the rows that a fill writes."""

import numpy as np

from hpfilter_train.data.absent_steps import count_absent
from hpfilter_train.data.series import Step
from hpfilter_train.errors import spelled
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.source import Source
from hpfilter_train.io.tables.local_time import counts_whole_days, local_clock
from hpfilter_train.io.tables.source import TableSource
from hpfilter_train.io.timeline import Timeline

_SECONDS_IN = {"D": 86400, "h": 3600, "min": 60}


def notes_on_rows(source: Source, options: FillOptions, grid: np.ndarray | None) -> tuple[str, ...]:
    if grid is None:
        return _absent_rows(source.timeline, "row" if isinstance(source, TableSource) else "date")
    is_own_time = np.isin(grid, local_clock(source.timeline, counts_whole_days(grid)))
    if options.smooth or is_own_time.all() or not is_own_time.any():
        return ()
    return (
        "An observation that falls on the new grid is kept as it is, and among the fitted values it may stand out as a "
        f"spike. {spelled('smooth', True)} writes the fit there too.",
    )


def _absent_rows(timeline: Timeline, noun: str) -> tuple[str, ...]:
    times, every = timeline.times, _as_option(timeline.step)
    if every == "1D":
        days = local_clock(timeline, whole_days=True).astype("datetime64[D]")
        if np.is_busday(days).all() and np.ptp(days) >= np.timedelta64(7, "D"):
            times, every = np.busday_count(days.min(), days), "1B"
    within_series = np.delete(np.diff(times), timeline.starts[1:-1] - 1)
    absent = int(count_absent(within_series).sum())
    if not absent:
        return ()
    counted = f"1 {noun} is" if absent == 1 else f"{absent:,} {noun}s are"
    return (f"{counted} absent from the regular times. {spelled('every', every)} adds and fills what is absent.",)


def _as_option(step: Step) -> str | float:
    if step.unit == "units":
        return float(f"{step.size:.12g}")
    if step.unit == "months":
        return f"{step.size:g}M"
    for unit, seconds in _SECONDS_IN.items():
        if step.size % seconds == 0:
            return f"{step.size / seconds:.12g}{unit}"
    return f"{step.size:.12g}s"
