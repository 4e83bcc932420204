"""Each member's weight in each situation, learned from their errors on hidden cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from hpfilter_train.methods.blend.situations import GROUPS, KNOTS, Situations

# A class of cells with this much evidence gets half its weights from its own errors, and half from the wider class.
HALFWAY_EVIDENCE = 12.0
# The cells of one event count as the root of their number, and as no more than this.
MOST_EVIDENCE_PER_EVENT = 2.0
# Spreads the weight over members that the evidence cannot tell apart.
HEDGE = 10.0
# A channel with fewer hidden cells in a group takes the weights of all channels.
FEWEST_CELLS = 25
MOST_CELLS, ITERATIONS = 12_000, 6


@dataclass(frozen=True)
class Weights:
    table: np.ndarray  # [channels, GROUPS, KNOTS, members], not negative, and summing to 1 over the members

    @classmethod
    def fit(cls, errors: np.ndarray, situations: Situations, channels: int, safe: np.ndarray) -> Weights:
        """From `errors [cells, members]`. With little evidence the weights stay near the `safe` ones."""
        table = np.empty((channels, GROUPS, len(KNOTS), len(safe)), np.float32)
        knot = situations.knot

        def refined(rows: np.ndarray, wider: np.ndarray) -> np.ndarray:
            evidence = evidence_in(situations.event[rows])
            if evidence < 2:
                return wider
            own = _least_absolute_error(errors[rows[:: len(rows) // MOST_CELLS + 1]], wider, HEDGE / evidence)
            return wider + (own - wider) * evidence / (evidence + HALFWAY_EVIDENCE)

        overall = refined(np.arange(len(errors)), safe)
        for group, in_group in enumerate(rows_by_label(situations.group, GROUPS, np.arange(len(errors)))):
            of_group = refined(in_group, overall)
            by_knot = [refined(rows, of_group) for rows in rows_by_label(knot, len(KNOTS), in_group)]
            # Deeper than anything seen, the deepest weights are a better guess than the group's.
            for deeper in range(knot[in_group].max(initial=0) + 1, len(KNOTS)):
                by_knot[deeper] = by_knot[deeper - 1]
            table[:, group] = by_knot
            if channels == 1 or len(in_group) < FEWEST_CELLS:
                continue
            for channel, in_channel in enumerate(rows_by_label(situations.channel, channels, in_group)):
                if len(in_channel) < FEWEST_CELLS:
                    continue
                shift = refined(in_channel, of_group) - of_group
                for index, rows in enumerate(rows_by_label(knot, len(KNOTS), in_channel)):
                    wider = np.maximum(by_knot[index] + shift, 0)
                    table[channel, group, index] = refined(rows, wider / wider.sum())
        return cls(table)

    def at(self, situations: Situations) -> np.ndarray:
        """`[cells, members]`"""
        below = situations.knot_below
        share = (situations.depth - below).astype(np.float32)[:, None]
        rows = self.table.reshape(-1, self.table.shape[-1])
        index = (situations.channel * GROUPS + situations.group) * len(KNOTS) + below
        weights = rows.take(index, axis=0)
        return weights + share * (rows.take(index + 1, axis=0) - weights)


def evidence_in(events: np.ndarray) -> float:
    """Roughly how many independent cells these are worth."""
    counts = np.unique(events, return_counts=True)[1]
    return float(np.minimum(np.sqrt(counts), MOST_EVIDENCE_PER_EVENT).sum())


def rows_by_label(labels: np.ndarray, count: int, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Those of `rows` that have each label below `count`."""
    ordered = rows[np.argsort(labels[rows], kind="stable")]
    yield from np.split(ordered, np.searchsorted(labels[ordered], np.arange(1, count)))


def _least_absolute_error(errors: np.ndarray, start: np.ndarray, hedge: float) -> np.ndarray:
    """The mixture with the lowest mean absolute error, by reweighted least squares."""
    errors = errors.astype(float)
    weights, ones = start.astype(float), np.ones(len(start))
    for _ in range(ITERATIONS):
        size = np.abs(errors @ weights)
        floor = 0.05 * size.mean() + 1e-9
        gram = (errors / np.maximum(size, floor)[:, None]).T @ errors / (len(errors) * floor)
        gram += np.diag(np.diag(gram) * (hedge / len(start) + 1e-9) + 1e-9)
        # The point of the simplex nearest to 0 is the non-negative solution of this system, rescaled.
        root = np.linalg.cholesky(gram + 1)
        weights = nnls(root.T, np.linalg.solve(root, ones), maxiter=50 * len(start))[0]
        weights /= weights.sum()
    return weights
