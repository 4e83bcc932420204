"""Whether a column's labels tell series apart, judged by the times and values of their rows.

Series and labels are codes, one for each row and counted from 0. Apart from `runs_like_a_time`, no result depends on
the order of the rows.
"""

from functools import cached_property

import numpy as np
import pandas as pd

# Labels coincide if this many rows share their time with another label's, which one repeated stamp does not reach,
FEWEST_COINCIDING = 6
# and if those rows are this share of all that do not carry the commonest label.
LEAST_COINCIDING = 0.2
# Labels take turns if chance would have one follow itself this many times, and this many times more often.
FEWEST_BY_CHANCE = 4
# This share of a time's rows may be late or repeated. A cycle, such as the hour of the day, has far more.
MOST_DISORDER = 0.1
# Times in no order pass for a counter if this share of their steps are equal.
LEAST_REGULAR = 0.7


def joined(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """A code for each combination.

    >>> joined(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 0])).tolist()
    [0, 1, 2, 2]
    """
    for other in others:
        combined = first * (other.max() + 1) + other
        if combined.max() > 4 * len(combined):
            first = pd.factorize(combined)[0]
        else:
            # Counting is several times faster than hashing, where the range allows it.
            first = (np.bincount(combined) > 0).cumsum()[combined] - 1
    return first


def count(codes: np.ndarray) -> int:
    return int(codes.max()) + 1


def _of_each(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each group's code, where the rows of a group all have the same."""
    result = np.empty(count(groups), codes.dtype)
    result[groups] = codes
    return result


def runs_like_a_time(values: np.ndarray, series: np.ndarray) -> bool:
    """Whether in each series the numbers run one way, or are a counter's in any order. A measurement does neither.

    >>> runs_like_a_time(np.array([3.0, 1, 2, 4]), np.zeros(4)), runs_like_a_time(np.array([7.0, 9, 2, 7]), np.zeros(4))
    (True, False)
    """
    by_series = np.argsort(series, kind="stable")
    within = np.diff(series[by_series]) == 0
    # Labels that hardly come back would make any numbers look ordered.
    if within.sum() < len(values) // 2:
        return False
    steps = np.diff(values[by_series])[within]
    if not steps.any():
        return not len(steps)
    if min(_share_late(values, series), _share_late(-values, series)) <= MOST_DISORDER:
        return True
    steps = np.diff(values[np.lexsort((values, series))])[within]
    is_regular = np.isclose(steps, np.median(steps)).mean() >= LEAST_REGULAR
    # Measured whole numbers repeat, and the days of irregular visits do not.
    is_whole = (values % 1 == 0).all()
    return bool((steps == 0).mean() <= MOST_DISORDER and (is_regular or is_whole))


def _share_late(values: np.ndarray, series: np.ndarray) -> float:
    """The share of the rows that lie below an earlier one of their series."""
    return float((values < pd.Series(values).groupby(series).cummax()).mean())


class IdDetector:
    """The rows' times, and `values [rows, K]` of some of their channels."""

    def __init__(self, times: np.ndarray, values: np.ndarray) -> None:
        self._times = times
        self._values = values
        self.moments = np.unique(times, return_inverse=True)[1]

    def slots(self, series: np.ndarray) -> int:
        """The number of distinct times, summed over the series."""
        return count(joined(series, self.moments))

    def repeats(self, series: np.ndarray) -> int:
        """The rows that would be averaged into another."""
        return len(series) - self.slots(series)

    def occupancy(self, label: np.ndarray) -> float:
        """The share of the file's times, between each label's first and last, at which it has a row."""
        spans = pd.Series(self.moments).groupby(label).agg(["min", "max"])
        return self.slots(label) / float((spans["max"] - spans["min"] + 1).sum())

    def coincide(self, series: np.ndarray, label: np.ndarray) -> bool:
        """Whether the labels of one series often have rows at the same time."""
        slots = joined(series, self.moments)
        labels_in_slot = np.bincount(_of_each(joined(slots, label), slots))
        coinciding = int((labels_in_slot[slots] > 1).sum())
        if not coinciding or coinciding < min(FEWEST_COINCIDING, len(series) / 2):
            return False
        groups = joined(series, label)
        commonest = pd.Series(np.bincount(groups)).groupby(_of_each(groups, series)).max().sum()
        return coinciding >= LEAST_COINCIDING * (len(series) - commonest)

    def overlap(self, series: np.ndarray, label: np.ndarray) -> bool:
        """Whether two labels of one series span largely the same time. A logger's downloads may share a few rows."""
        spans = pd.Series(self._times).groupby([series, label]).agg(["min", "max"])
        owner = spans.index.get_level_values(0).to_numpy()
        first, last = spans["min"].to_numpy(), spans["max"].to_numpy()
        order = np.lexsort((last, first, owner))
        owner, first, last = owner[order], first[order], last[order]
        shared = np.minimum(last[:-1], last[1:]) - first[1:]
        shorter = np.minimum((last - first)[:-1], (last - first)[1:])
        return bool(((np.diff(owner) == 0) & (2 * shared > shorter)).any())

    def take_turns(self, series: np.ndarray, label: np.ndarray) -> bool:
        """Whether a label follows itself far less often than by chance, as when each has its own day of the week."""
        by_chance = np.square(np.bincount(label) / len(label)).sum()
        if by_chance * len(label) < FEWEST_BY_CHANCE:
            return False
        order = self._along(series)
        follows_itself = np.diff(label[order])[np.diff(series[order]) == 0] == 0
        return len(follows_itself) > 0 and follows_itself.mean() < by_chance / FEWEST_BY_CHANCE

    def jump(self, series: np.ndarray, label: np.ndarray, factor: float) -> bool:
        """Whether most channels jump, where the label changes, by `factor` times their steps under one label."""
        groups = joined(series, label)
        if count(groups) == count(series) or not self._values.shape[1]:
            return False
        along_series = self._along(series)
        along_groups = self._along(groups)
        votes = []
        for values in self._values.T:
            observed = np.isfinite(values)
            # The label's own column jumps with it by definition.
            if observed.all() and np.array_equal(values, _of_each(label, values)[label]):
                continue
            usual = _usual_steps(values, groups, along_groups[observed[along_groups]])
            # A label such as "offline" marks the gaps themselves.
            if 2 * np.isnan(usual[groups[~observed]]).sum() > (~observed).sum():
                return False
            rows = along_series[observed[along_series]]
            before, after = rows[:-1], rows[1:]
            limits = np.maximum(usual[groups[before]], usual[groups[after]])
            changes = (series[before] == series[after]) & (groups[before] != groups[after]) & ~np.isnan(limits)
            if changes.any():
                # One or two large steps may be chance.
                limits = limits[changes] * factor * (1 + 3 / changes.sum())
                votes.append((np.abs(values[after] - values[before])[changes] > limits).mean() > 0.5)
        return bool(votes) and 2 * sum(votes) >= len(votes)

    def _along(self, groups: np.ndarray) -> np.ndarray:
        """The rows by group, and then by time."""
        return self._in_time[np.argsort(groups[self._in_time], kind="stable")]

    @cached_property
    def _in_time(self) -> np.ndarray:
        return np.lexsort((*self._values.T[:2], self.moments))


def _usual_steps(values: np.ndarray, groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each group's mean step between the `rows`, which are sorted by group and time; NaN if it has no step."""
    within = groups[rows[:-1]] == groups[rows[1:]]
    owners = groups[rows[1:]][within]
    sums = np.bincount(owners, np.abs(np.diff(values[rows]))[within], count(groups))
    counts = np.bincount(owners, minlength=count(groups))
    return sums / np.where(counts > 0, counts, np.nan)
