"""The distribution of each cell's error: the quantiles of the errors on hidden cells like it.

Unlike those of a prediction interval they have no margin of safety, which would roughen a draw and move its mean.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.methods.draws.cells import PROPORTIONAL, GapCells
from hpfilter_train.methods.error_model import HEIGHTS
from hpfilter_train.methods.stacking import rows_by_label

# The quantiles are kept at these normal scores, each of which stands for this share of the errors.
SCORES = np.linspace(-3.5, 3.5, 57)
SHARES = np.diff(ndtr(np.r_[-np.inf, (SCORES[1:] + SCORES[:-1]) / 2, np.inf]))
# The strata of depth end at these times to the nearest observation, in steps.
DEPTHS = (1.5, 6.5)
STRATA = (len(DEPTHS) + 1, len(HEIGHTS) + 2)
# A stratum with this many effective gaps is shrunk halfway toward its parent.
HALFWAY_GAPS = 20.0
# Errors that are often exactly 0 would lose that by shrinkage. From this many gaps they stand alone.
FEWEST_GAPS = 8.0
# A fill aims at the median, so the median error counts by half only with this many gaps.
HALFWAY_FOR_MEDIAN = 200.0


@dataclass(frozen=True)
class Marginals:
    quantiles: np.ndarray  # [C, depths, heights, SCORES], in multiples of a cell's scale

    @classmethod
    def fit(cls, cells: GapCells, errors: np.ndarray, events: np.ndarray, quantities: Quantities) -> Marginals:
        """`errors` are NaN in the cells that were not hidden. Those of one of the `events` count as one gap."""
        hidden = _Hidden(errors, cells.weight, events)
        depth, known = _depth(cells), np.flatnonzero(np.isfinite(errors) & (cells.weight > 0))
        is_plain = np.array([quantity.kind is Kind.PLAIN for quantity in quantities])[cells.channel]
        pooled = known[is_plain[known] & (cells.height[known] > 0)]
        of_all = [hidden.shrunk(rows, SCORES) for rows in rows_by_label(depth, STRATA[0], pooled)]
        quantiles = np.empty((len(quantities), *STRATA, len(SCORES)))
        by_channel = rows_by_label(cells.channel, len(quantities), known)
        for table, quantity, in_channel in zip(quantiles, quantities, by_channel, strict=True):
            is_lowest = cells.height[in_channel] == 0
            has_ties = quantity.kind in (*PROPORTIONAL, Kind.CODE)
            estimated = hidden.own if has_ties else hidden.shrunk
            # Without evidence, an amount is exponential with the fill as its mean, and 0 where the fill is.
            is_proportional = quantity.kind in PROPORTIONAL
            above = hidden.own(in_channel[~is_lowest], -np.log(ndtr(-SCORES)) - 1 if is_proportional else SCORES)
            lowest = hidden.own(in_channel[is_lowest], 0 * SCORES if is_proportional else SCORES)
            for level, at_depth in enumerate(rows_by_label(depth, STRATA[0], in_channel)):
                parent = estimated(at_depth[cells.height[at_depth] > 0], above if has_ties else of_all[level])
                at_lowest, *higher = rows_by_label(cells.height, STRATA[1], at_depth)
                table[level] = [hidden.own(at_lowest, lowest), *(estimated(rows, parent) for rows in higher)]
            if quantity.kind is Kind.AMOUNT and len(in_channel):
                _keep_the_sum(table, cells, in_channel, depth)
        return cls(quantiles)

    def strata(self, cells: GapCells) -> np.ndarray:
        return np.ravel_multi_index((cells.channel, _depth(cells), cells.height), self.quantiles.shape[:-1])

    def errors(self, strata: np.ndarray, scores: np.ndarray | float) -> np.ndarray:
        """Those that are as likely as the standard normal `scores`."""
        place = np.clip((scores - SCORES[0]) / (SCORES[1] - SCORES[0]), 0, len(SCORES) - 1.000001)
        below = place.astype(int)
        index = strata * len(SCORES) + below
        lower = self.quantiles.take(index)
        return lower + (place - below) * (self.quantiles.take(index + 1) - lower)

    def scores(self, strata: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The inverse of `errors`. Tied errors get the mean of their scores."""
        scores = np.full(len(errors), np.nan)
        tables = self.quantiles.reshape(-1, len(SCORES))
        known = np.flatnonzero(np.isfinite(errors))
        for table, rows in zip(tables, rows_by_label(strata, len(tables), known), strict=True):
            distinct, tie = np.unique(table, return_inverse=True)
            means = np.bincount(tie, SHARES * SCORES) / np.bincount(tie, SHARES)
            scores[rows] = np.interp(errors[rows], distinct, means)
        return scores


def effective_gaps(gap: np.ndarray, weights: np.ndarray) -> float:
    """Kish's effective sample size, with each gap as one draw."""
    totals = np.bincount(np.unique(gap, return_inverse=True)[1], weights)
    return float(totals.sum() ** 2 / (totals @ totals)) if totals.any() else 0.0


def _depth(cells: GapCells) -> np.ndarray:
    return np.searchsorted(DEPTHS, np.minimum(cells.before, cells.after))


@dataclass(frozen=True)
class _Hidden:
    errors: np.ndarray
    weights: np.ndarray
    gap: np.ndarray

    def own(self, rows: np.ndarray, parent: np.ndarray) -> np.ndarray:
        return self._quantiles(rows) if self._count(rows) >= FEWEST_GAPS else parent

    def shrunk(self, rows: np.ndarray, parent: np.ndarray) -> np.ndarray:
        if not len(rows):
            return parent
        count, own = self._count(rows), self._quantiles(rows)
        own = own - own[len(own) // 2] * HALFWAY_FOR_MEDIAN / (count + HALFWAY_FOR_MEDIAN)
        return parent + (own - parent) * count / (count + HALFWAY_GAPS)

    def _count(self, rows: np.ndarray) -> float:
        return effective_gaps(self.gap[rows], self.weights[rows]) if len(rows) else 0.0

    def _quantiles(self, rows: np.ndarray) -> np.ndarray:
        """Weighted by the scale, so that the errors that they give add up to the true ones."""
        rows = rows[np.argsort(self.errors[rows])]
        weights = self.weights[rows]
        return np.interp(ndtr(SCORES), (weights.cumsum() - weights / 2) / weights.sum(), self.errors[rows])


def _keep_the_sum(table: np.ndarray, cells: GapCells, rows: np.ndarray, depth: np.ndarray) -> None:
    """Scales an amount's draws to the sum of its fill, which is calibrated so that one storm does not move it."""
    is_wet = np.arange(STRATA[1])[:, None] > 0
    amounts = table + is_wet
    expected = cells.weight[rows] @ (amounts @ SHARES)[depth[rows], cells.height[rows]]
    filled = cells.weight[rows] @ (cells.height[rows] > 0)
    if expected > 0 and filled > 0:
        table[:] = amounts * (filled / expected) - is_wet
