"""Stuck readings: runs of one value that are far longer than those that the column otherwise shows."""

import numpy as np

from hpfilter_train.methods.screening.columns import Columns

SHORTEST_RUN = 6
# A stuck run is so many times as long as this quantile of the runs around it, which are long where a slow quantity is
# read coarsely.
LONGER, SHARE, REACH = 4, 0.9, 30
# A value on which the column rests so often, for this share of the run's length, is a natural plateau.
FEWEST_RESTS, REST_SHARE = 3, 0.5


def find_stuck(values: np.ndarray) -> np.ndarray:
    """For columns `values [M, T]`, with NaN in the gaps. A run goes on across a gap."""
    observed = ~np.isnan(values)
    stuck = np.zeros(values.shape, bool)
    if not observed.any():
        return stuck
    column, readings = np.nonzero(observed)[0], values[observed]
    starts = np.flatnonzero(np.r_[True, (readings[1:] != readings[:-1]) | (column[1:] != column[:-1])])
    lengths, levels, runs = np.diff(starts, append=len(readings)), readings[starts], Columns.of(column[starts])

    # Nights and saturation lie at an end of the range.
    lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    is_inside = (levels > lowest[runs.column]) & (levels < highest[runs.column])
    at = np.flatnonzero(is_inside & (lengths >= SHORTEST_RUN))
    at = at[lengths[at] >= LONGER * runs.local_quantile(lengths, at, SHARE, REACH)]

    is_stuck = np.zeros(len(starts), bool)
    for run in at:
        own = slice(runs.start[run], runs.stop[run])
        rests = (levels[own] == levels[run]) & (lengths[own] >= min(REST_SHARE * lengths[run], SHORTEST_RUN))
        is_stuck[run] = rests.sum() <= FEWEST_RESTS
    stuck[observed] = is_stuck.repeat(lengths)
    return stuck
