"""Totals and means that were computed from other columns, as a spreadsheet does: by skipping the blanks.

Such a column gives its parts away wherever they are known, and says nothing of a part that is missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout

SERIES_AXIS, CHANNEL_AXIS = 0, 2
MOST_COLUMNS, MOST_ROWS, FEW_ROWS, FEWEST_ROWS = 200, 1000, 100, 10
# A total is the sum of its parts in this share of the complete rows. A few may have been typed over.
AGREEING = 0.95
# Only a column of whose variance the others leave less than this is searched for parts.
UNEXPLAINED = 0.02
# A part differs from its total by this many roundings, which sensors side by side do not.
DISTINCT = 5
MOST_DECIMALS, PRECISION = 6, 1e-6


@dataclass(frozen=True)
class Derived:
    """A channel that is the sum or the mean of other channels, or a series that is that of other series."""

    axis: int
    total: int
    parts: tuple[int, ...]

    def lacks_a_part(self, missing: np.ndarray) -> np.ndarray:
        """Like `missing [N, T, C]`: True at the total wherever one of its parts is missing."""
        result = np.zeros_like(missing)
        np.moveaxis(result, self.axis, 0)[self.total] = missing.take(self.parts, self.axis).any(axis=self.axis)
        return result


def find_derived(series: Series, across_series: bool = True) -> list[Derived]:
    """A total that is measured, and so counts a part that is missing, is not among them."""
    axes = [CHANNEL_AXIS]
    if across_series and series.shares_times and series.positions is None:
        axes.append(SERIES_AXIS)
    found = []
    for axis in axes:
        width = series.values.shape[axis]
        if 3 <= width <= MOST_COLUMNS:
            table = np.moveaxis(series.values, axis, -1).reshape(-1, width)
            found += [Derived(axis, total, parts) for total, parts in _totals(table)]
    return found


def with_totals(missing: np.ndarray, derived: Sequence[Derived]) -> np.ndarray:
    """The `missing` cells, and the totals of which they are parts, and the totals of those."""
    for one in [*derived, *derived]:
        missing = missing | one.lacks_a_part(missing)
    return missing


def without_false_totals(series: Series, across_series: bool) -> Series:
    """The series with a gap in each derived total that has skipped a part."""
    return with_gaps_in_totals(series, find_derived(series, across_series))


def with_gaps_in_totals(series: Series, derived: Sequence[Derived]) -> Series:
    """The series with a gap in each of these totals wherever one of its parts has one."""
    if not derived:
        return series
    return replace(series, values=np.where(with_totals(~series.observed, derived), np.nan, series.values))


def without_telling_totals(holdout: Holdout, derived: Sequence[Derived]) -> Holdout:
    """No total gives a hidden part away, and none that has skipped a missing part is a target."""
    if not derived:
        return holdout
    is_false = with_totals(~holdout.whole.observed, derived)
    return Holdout(with_gaps_in_totals(holdout.series, derived), np.where(is_false, np.nan, holdout.target))


def _totals(table: np.ndarray) -> list[tuple[int, tuple[int, ...]]]:
    missing = np.isnan(table)
    columns = np.flatnonzero(~missing.all(axis=0))
    blanks = missing[:, columns].sum(axis=1)
    complete, partial = (
        table[rows[:: len(rows) // MOST_ROWS + 1]][:, columns].astype(float)
        for rows in (np.flatnonzero(blanks == 0), np.flatnonzero((blanks > 0) & (blanks < len(columns))))
    )
    rows = np.concatenate([complete, partial])
    if len(columns) < 3 or len(rows) < FEWEST_ROWS:
        return []
    # The search is in multiples of the largest value, since squares of huge ones would overflow.
    scaled = complete / max(np.nanmax(np.abs(rows)), np.finfo(float).tiny)
    is_searchable = len(complete) >= len(columns) + FEWEST_ROWS
    if not is_searchable:
        # Each column is then tried as the total of all others, for which a few rows will do.
        rows = rows[:: len(rows) // FEW_ROWS + 1]
    found = []
    for total in _explained(scaled) if is_searchable else range(len(columns)):
        others = np.delete(np.arange(len(columns)), total)
        choices = [others, _likely_parts(scaled, total, others)] if is_searchable else [others]
        for parts in choices:
            if len(parts) > 1 and _is_computed(rows[:, total], rows[:, parts]):
                found.append((int(columns[total]), tuple(columns[parts].tolist())))
                break
    return found


def _explained(complete: np.ndarray) -> np.ndarray:
    """The columns that are close to a linear function of the others."""
    standard = (complete - complete.mean(axis=0)) / (complete.std(axis=0) + 1e-30)
    correlation = standard.T @ standard / len(standard) + 1e-8 * np.eye(standard.shape[1])
    return np.flatnonzero((1 / np.diag(np.linalg.inv(correlation)) < UNEXPLAINED) & standard.any(axis=0))


def _likely_parts(complete: np.ndarray, total: int, others: np.ndarray) -> np.ndarray:
    """Those of the `others` with the largest weights in a regression without negative ones."""
    rows = complete[: 2 * len(others) + FEW_ROWS]
    # A total beside a mean of the same parts is its multiple, and would take all the weight.
    with np.errstate(invalid="ignore", divide="ignore"):
        others = others[~(np.corrcoef(rows.T)[total, others] > 1 - 1e-5)]
    if not len(others):
        return others
    weights = nnls(rows[:, others], rows[:, total], maxiter=100 * len(others))[0]
    return others[weights > weights.max() / 2]


def _is_computed(total: np.ndarray, parts: np.ndarray) -> bool:
    """Whether `total [rows]` is the sum or the mean of those `parts [rows, P]` that are present."""
    counts = (~np.isnan(parts)).sum(axis=1)
    # Rows of zeros agree with any formula.
    telling = (counts > 0) & (np.nan_to_num(total) != 0)
    total, parts, counts = total[telling], parts[telling], counts[telling]
    if len(total) < FEWEST_ROWS:
        return False
    is_complete = counts == parts.shape[1]
    unit = _last_digit(total) + PRECISION * np.abs(total)
    distances = np.nan_to_num(np.abs(parts - total[:, None])).max(axis=1)
    if np.median(distances / unit) < DISTINCT:
        return False
    for divisor in (1, counts):
        agrees = np.abs(np.nansum(parts, axis=1) / divisor - total) <= unit * (1 + np.sqrt(counts) / divisor) / 2
        skips_blanks = 2 * agrees[~is_complete].sum() >= np.sum(~is_complete)
        if skips_blanks and agrees[is_complete].sum() >= AGREEING * is_complete.sum():
            return True
    return False


def _last_digit(values: np.ndarray) -> float:
    """The value of the last decimal that is written."""
    for decimals in range(MOST_DECIMALS + 1):
        if np.allclose(values, values.round(decimals), rtol=PRECISION / 5, atol=0):
            return 10.0**-decimals
    return 0.0
