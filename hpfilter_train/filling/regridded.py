"""Rejected readings in the rows of a grid or of periods, which stand for more times than their own."""

import numpy as np

from hpfilter_train.data.rejections import Rejected
from hpfilter_train.io.timeline import SAME_TIME, Timeline, as_numbers, length_of
from hpfilter_train.io.window import TimeWindow


def rejected_in_rows(
    rejected: Rejected, timeline: Timeline, clock: np.ndarray, series: np.ndarray, window: TimeWindow, one_sided: bool
) -> Rejected:
    """For the rows that have these times and series, in rising order.

    A reading belongs to the row at or before it. A one-sided row must not show it early, so there it joins the next.
    """
    own_clock, own_series = timeline.clock[timeline.slot], timeline.series_of_slots()[timeline.slot]
    own, wanted = (as_numbers(times, clock[0]) / length_of(timeline.step) for times in (own_clock, clock))
    # NumPy orders complex numbers by their real part first.
    keys = series + 1j * wanted
    if one_sided:
        rows = np.searchsorted(keys, own_series + 1j * (own - SAME_TIME)).clip(max=len(keys) - 1)
        has_row = (series[rows] == own_series) & (wanted[rows] >= own - SAME_TIME)
    else:
        first_rows = np.searchsorted(series, own_series)
        rows = np.maximum(np.searchsorted(keys, own_series + 1j * (own + SAME_TIME)) - 1, first_rows)
        has_row = TimeWindow(until=window.until).holds(own_clock)
    return rejected.gathered(np.where(has_row, rows, -1), np.abs(own - wanted[rows]), len(clock))
