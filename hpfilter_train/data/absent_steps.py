"""The steps that a regular series skips, as a logger does that writes no row while it is down."""

import numpy as np

from hpfilter_train.data.added_steps import spread_over
from hpfilter_train.data.series import Series

# A distance this near a whole number of steps counts as one. A day with a clock change is a 24th off.
PLAY = 0.05
# A series is regular if this share of its distances are whole.
REGULAR_SHARE = 0.9
# The cells that series may grow to. Beyond it they keep their own steps.
MOST_CELLS = 1 << 25


def count_absent(distances: np.ndarray) -> np.ndarray:
    """How many steps are absent within each of the `distances` between times; none if those are not regular.

    >>> count_absent(np.array([1.0, 3.0, 1.0])).tolist(), count_absent(np.array([1.0, 3.0, 0.6])).tolist()
    ([0, 2, 0], [0, 0, 0])
    """
    steps = np.rint(distances)
    is_whole = (np.abs(distances - steps) <= PLAY) & (steps >= 1)
    if is_whole.sum() < REGULAR_SHARE * len(distances):
        return np.zeros(len(distances), int)
    return np.where(is_whole, steps - 1, 0).astype(int)


def with_absent_steps(series: Series, clock: np.ndarray) -> tuple[Series, np.ndarray] | None:
    """The series with an empty step for each absent one, and its `clock`; None if nothing is absent.

    `clock` is shaped like the series' times.
    """
    shared = series.times.ndim == 1
    lengths = [len(series.times)] if shared else series.length_of_each()
    own_times = [times[:length] for times, length in zip(np.atleast_2d(series.times), lengths, strict=True)]
    # For each series, the new number of each of its steps.
    places = [np.r_[0, np.cumsum(count_absent(np.diff(times)) + 1)] for times in own_times]
    new_lengths = np.array([own[-1] + 1 for own in places])
    steps = int(new_lengths.max())
    if np.array_equal(new_lengths, lengths) or steps * series.values[:, 0].size > MOST_CELLS:
        return None

    def with_new_times(axis: np.ndarray) -> np.ndarray:
        rows = [_with_times_between(row, own, steps) for row, own in zip(np.atleast_2d(axis), places, strict=True)]
        return rows[0] if shared else np.stack(rows)

    dates = None if series.dates is None else with_new_times(series.dates)
    return spread_over(series, places, with_new_times(series.times), dates, new_lengths), with_new_times(clock)


def _with_times_between(times: np.ndarray, places: np.ndarray, steps: int) -> np.ndarray:
    """`times` exactly at their `places`, evenly spaced ones between them, and the last one repeated after them."""
    times = times[: len(places)]
    every = np.arange(steps)
    left = np.searchsorted(places, every, "right") - 1
    right = np.minimum(left + 1, len(places) - 1)
    count = np.maximum(places[right] - places[left], 1)
    return times[left] + (times[right] - times[left]) / count * (every - places[left])
