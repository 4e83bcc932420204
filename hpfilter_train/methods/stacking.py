"""Stacking: the convex mixture of several fills with the least absolute error on hidden cells, for each stratum."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from hpfilter_train.methods.strata import GROUPS, KNOTS, Strata

# A stratum with this many effective cells is shrunk halfway toward its parent's weights.
HALFWAY_CELLS = 12.0
# The cells of one event count as the root of their number, and as no more than this.
MOST_CELLS_PER_EVENT = 2.0
# A ridge penalty, which spreads the weight over members that the data cannot tell apart.
RIDGE = 10.0
# A channel with fewer hidden cells in a group takes the weights of all channels.
FEWEST_CELLS = 25
# Of one fit by reweighted least squares.
MOST_CELLS, ITERATIONS = 12_000, 6
# The weights keep at least this share of their distance from the anchor. A gain over the anchor of HALFWAY_Z standard
# errors keeps half of the rest.
LEAST_KEPT, HALFWAY_Z = 0.25, 1.9
# A group with fewer events than this is judged like all groups together.
FEWEST_EVENTS = 8


@dataclass(frozen=True)
class StackingWeights:
    table: np.ndarray  # [channels, groups, knots, members], not negative, and summing to 1 over the members

    @classmethod
    def fit(
        cls,
        fills: np.ndarray,
        truth: np.ndarray,
        strata: Strata,
        *,
        channels: int,
        anchor: int | np.ndarray,
        groups: int = GROUPS,
    ) -> tuple[StackingWeights, np.ndarray]:
        """The weights; and the cross-validated mixture at each cell, whose weights come from the other fold.

        `fills [cells, members]` and `truth [cells]` are finite and standardised, since channels are pooled. Both
        results are shrunk toward the `anchor`, as far as the gain may be chance. That is a member's number, or a
        mixture for each group.
        """
        errors = fills - truth[:, None]
        anchors = (
            anchor if isinstance(anchor, np.ndarray) else np.eye(fills.shape[1], dtype=np.float32)[[anchor] * groups]
        )
        anchor_fill = np.einsum("cm,cm->c", anchors[strata.group], fills)
        prior = np.average(anchors, axis=0, weights=np.bincount(strata.group, minlength=groups) + 1)
        cross_validated = np.empty(len(truth), errors.dtype)
        for own in (strata.fold == 0, strata.fold == 1):
            of_other_fold = cls(_fit_table(errors[~own], strata.take(~own), channels, groups, prior))
            cross_validated[own] = of_other_fold.mix(fills[own], strata.take(own))

        kept = _kept_by_group(np.abs(anchor_fill - truth), np.abs(cross_validated - truth), strata, groups)
        table = _fit_table(errors, strata, channels, groups, prior)
        weights = cls(anchors[:, None] + kept[:, None, None] * (table - anchors[:, None]))
        return weights, anchor_fill + kept[strata.group] * (cross_validated - anchor_fill)

    def restricted(self, allowed: np.ndarray, anchor: int) -> StackingWeights:
        """With all weight that is not `allowed [groups, members]` moved to the anchor."""
        table = self.table * allowed[:, None]
        table[..., anchor] += (self.table - table).sum(axis=-1)
        return StackingWeights(table)

    def at(self, strata: Strata) -> np.ndarray:
        """`[cells, members]`, interpolated between the knots."""
        _, groups, knots, members = self.table.shape
        below = strata.knot_below
        fraction = (strata.depth - below).astype(np.float32)[:, None]
        rows = self.table.reshape(-1, members)
        index = (strata.channel * groups + strata.group) * knots + below
        weights = rows.take(index, axis=0)
        return weights + fraction * (rows.take(index + 1, axis=0) - weights)

    def mix(self, fills: np.ndarray, strata: Strata) -> np.ndarray:
        """The mixture `[cells]` of `fills [cells, members]`."""
        return np.einsum("cm,cm->c", self.at(strata), fills)


def effective_cells(events: np.ndarray) -> float:
    """The effective sample size of cells with these events: roughly how many independent cells they are worth."""
    counts = np.unique(events, return_counts=True)[1]
    return float(np.minimum(np.sqrt(counts), MOST_CELLS_PER_EVENT).sum())


def rows_by_label(labels: np.ndarray, count: int, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Those of `rows` that have each label below `count`."""
    ordered = rows[np.argsort(labels[rows], kind="stable")]
    yield from np.split(ordered, np.searchsorted(labels[ordered], np.arange(1, count)))


def _fit_table(errors: np.ndarray, strata: Strata, channels: int, groups: int, prior: np.ndarray) -> np.ndarray:
    """Fits all cells, then each group, knot and channel. Each is shrunk toward its parent, and the first to `prior`."""
    table = np.empty((channels, groups, len(KNOTS), len(prior)), np.float32)
    knot = strata.knot

    def shrunk(rows: np.ndarray, parent: np.ndarray) -> np.ndarray:
        size = effective_cells(strata.event[rows])
        if size < 2:
            return parent
        own = _least_absolute_error(errors[rows[:: len(rows) // MOST_CELLS + 1]], parent, RIDGE / size)
        return parent + (own - parent) * size / (size + HALFWAY_CELLS)

    everything = np.arange(len(errors))
    # Extrapolation says little about the gaps between observations.
    overall = shrunk(everything if strata.is_at_an_end.all() else everything[~strata.is_at_an_end], prior)
    for group, in_group in enumerate(rows_by_label(strata.group, groups, everything)):
        of_group = shrunk(in_group, overall)
        by_knot = [shrunk(rows, of_group) for rows in rows_by_label(knot, len(KNOTS), in_group)]
        # Beyond the deepest hidden cell, the deepest weights suit better than the group's.
        for deeper in range(knot[in_group].max(initial=0) + 1, len(KNOTS)):
            by_knot[deeper] = by_knot[deeper - 1]
        table[:, group] = by_knot
        if channels == 1 or len(in_group) < FEWEST_CELLS:
            continue
        for channel, in_channel in enumerate(rows_by_label(strata.channel, channels, in_group)):
            if len(in_channel) < FEWEST_CELLS:
                continue
            shift = shrunk(in_channel, of_group) - of_group
            for index, rows in enumerate(rows_by_label(knot, len(KNOTS), in_channel)):
                parent = np.maximum(by_knot[index] + shift, 0)
                table[channel, group, index] = shrunk(rows, parent / parent.sum())
    return table


def _kept_by_group(anchor_errors: np.ndarray, mixture_errors: np.ndarray, strata: Strata, groups: int) -> np.ndarray:
    """The share of its distance from the anchor that each group keeps, by the z-score of its gain over the events."""

    def kept(rows: np.ndarray) -> float:
        certainty = certainty_of_gain(anchor_errors[rows], mixture_errors[rows], strata.event[rows])
        return LEAST_KEPT + (1 - LEAST_KEPT) * certainty

    overall = kept(np.arange(len(strata))) if len(np.unique(strata.event)) >= FEWEST_EVENTS else LEAST_KEPT
    return in_each_group(kept, strata, groups, overall)


def in_each_group(judge: Callable[[np.ndarray], float], strata: Strata, groups: int, otherwise: float) -> np.ndarray:
    """What `judge` makes of each group's rows, or `otherwise` for a group with too few events."""
    found = [
        judge(rows) if len(np.unique(strata.event[rows])) >= FEWEST_EVENTS else otherwise
        for rows in rows_by_label(strata.group, groups, np.arange(len(strata)))
    ]
    return np.array(found, np.float32)


def certainty_of_gain(before: np.ndarray, after: np.ndarray, events: np.ndarray) -> float:
    """From 0 to 1, by the z-score over the events of the fall in these absolute errors."""
    event = np.unique(events, return_inverse=True)[1]
    gain, error = np.bincount(event, before - after), np.bincount(event, before)
    residuals = gain - error * gain.sum() / (error.sum() + 1e-12)
    odds = (max(gain.sum(), 0) / (np.linalg.norm(residuals) + 1e-9) / HALFWAY_Z) ** 4
    return float(odds / (1 + odds))


def _least_absolute_error(errors: np.ndarray, start: np.ndarray, ridge: float) -> np.ndarray:
    """The mixture with the lowest mean absolute error, by reweighted least squares."""
    errors = errors.astype(float)
    weights, ones = start.astype(float), np.ones(len(start))
    for _ in range(ITERATIONS):
        size = np.abs(errors @ weights)
        floor = 0.05 * size.mean() + 1e-9
        gram = (errors / np.maximum(size, floor)[:, None]).T @ errors / (len(errors) * floor)
        gram += np.diag(np.diag(gram) * (ridge / len(start) + 1e-9) + 1e-9)
        # The point of the simplex nearest to 0 is the non-negative solution of this system, rescaled.
        root = np.linalg.cholesky(gram + 1)
        weights = nnls(root.T, np.linalg.solve(root, ones), maxiter=50 * len(start))[0]
        weights /= weights.sum()
    return weights
