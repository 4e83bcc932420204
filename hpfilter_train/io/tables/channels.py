"""Which columns are measurements, when the options do not say."""

from collections.abc import Hashable, Sequence

import numpy as np

from hpfilter_train.io.options import shorten
from hpfilter_train.io.quality import auxiliary_layers, looks_like_quality
from hpfilter_train.io.tables import names as naming
from hpfilter_train.io.tables.numbers import NumberReader, are_whole
from hpfilter_train.io.tables.sheet import Sheet
from hpfilter_train.io.tables.time_reading import is_packed_date
from hpfilter_train.io.timeline import Timeline

MOST_SHOWN = 5
# 20240301, and the Unix time of 1980. A duration or a measurement is seldom as large.
LEAST_PACKED_DAY, LEAST_UNIX_TIME = 1e7, 3e8


def measured_columns(sheet: Sheet, numbers: NumberReader, names: Sequence[Hashable]) -> list[Hashable]:
    """The columns that hold quantities, unless their name or their format marks them as something else."""
    unmarked = [name for name in names if not naming.is_bookkeeping(name) and not looks_like_quality(name)]
    left_alone = {*sheet.index_columns, *auxiliary_layers(names), *filter(sheet.is_computed, sheet.formulas)}
    return [name for name in unmarked if name not in left_alone and numbers.is_quantity(name)]


def guess_channels(
    measured: Sequence[Hashable], free: Sequence[Hashable], numbers: NumberReader, timeline: Timeline, notes: list[str]
) -> list[Hashable]:
    """The `measured` columns without further times, record numbers and flags. `free` are all that have no role."""
    channels = [name for name in measured if not _is_no_measurement(name, numbers[name].values, timeline)]
    notes.append(f"channels are {shorten(channels)}")
    chosen = set(channels)
    others = [name for name in free if name not in chosen and not looks_like_quality(name)]
    if texts := [name for name in others if not numbers.is_numeric(name) and not naming.is_bookkeeping(name)]:
        notes.append(f"not numeric: {shorten(texts, MOST_SHOWN)}")
    if left_alone := [name for name in others if numbers.is_numeric(name) and name != ""]:
        notes.append(f"left alone: {shorten(left_alone, MOST_SHOWN)}")
    return channels


def _is_no_measurement(name: Hashable, values: np.ndarray, timeline: Timeline) -> bool:
    """It takes both a telling name and telling values, since `travel_time` and `sample` may be measurements."""
    observed = values[np.isfinite(values)]
    if not len(observed):
        return False
    if naming.may_be_a_switch(name) and np.isin(observed, (0, 1)).all():
        return True
    if observed.min() >= LEAST_PACKED_DAY and is_packed_date(observed):
        return True
    if naming.may_tell_time(name):
        stamps = observed[observed > 0]
        if len(stamps) and stamps.min() >= LEAST_PACKED_DAY and is_packed_date(stamps):
            return True
        if naming.time_rank(name) and len(stamps) and stamps.min() >= LEAST_UNIX_TIME:
            return True
        if len(observed) == len(values) and _rises_with_time(values, timeline):
            return True
    if naming.may_count_rows(name) and are_whole(values):
        return _rises_with_time(values, timeline) or bool((np.diff(np.sort(values)) == 1).all())
    return False


def _rises_with_time(values: np.ndarray, timeline: Timeline) -> bool:
    rises = np.diff(timeline.combine(values)) > 0
    rises[timeline.starts[1:-1] - 1] = True
    return bool(rises.all())
