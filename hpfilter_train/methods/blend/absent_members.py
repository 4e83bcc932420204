"""The members for a channel that a series never shows: from its other channels, and from the series that show it.

Values are `[N, T, C]` on one time axis, standardised for each channel over all series, with NaN in gaps.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial import KDTree

from hpfilter_train.methods.blend import curves
from hpfilter_train.methods.blend.records import gaussian_fills
from hpfilter_train.methods.scaling import Scaling

# Pixels up to this far away serve as neighbours, and the scene's mean counts as one of this weight.
REACH, SCENE_WEIGHT = 4, 0.02
# Classes of how well a pixel is surrounded, by the sum of 1 / distance² over the neighbours that show the channel.
SUPPORTS = (1e-9, 1.0, 5.0)
# A regression learns from at most so many rows, with this ridge penalty as a share of each predictor's variance.
MOST_ROWS, RIDGE = 20_000, 0.01


class AbsentFills(NamedTuple):
    """For each of K columns. The first member is the mean of all series."""

    members: np.ndarray  # [K, T, members]
    support: np.ndarray  # [K], an index between the SUPPORTS; 0 for series that are no pixels


class AbsentMembers(Protocol):
    def fill(self, values: np.ndarray, positions: np.ndarray | None, columns: np.ndarray) -> AbsentFills:
        """For the `columns [N, C]`, in C order."""


class OfRecords:
    """The Gaussians over the whole record, conditioned on its other channels."""

    def fill(self, values: np.ndarray, positions: np.ndarray | None, columns: np.ndarray) -> AbsentFills:
        wanted = columns.any(axis=1)
        row, channel = np.nonzero(columns[wanted])
        mean = _mean_series(values).T[channel]
        gaussians = [own[row, :, channel] for own in gaussian_fills(values, values[wanted])]
        members = [mean, *(np.where(np.isnan(own), mean, own) for own in gaussians)]
        return AbsentFills(np.stack(members, axis=2, dtype=np.float32), np.zeros(len(row), int))


@dataclass(frozen=True)
class OfNeighbours:
    """Inverse distance weighting of other series, and ridge regressions on the series' own channels."""

    reach: int  # in pixels
    mean: np.ndarray  # [T, C]
    grams: np.ndarray  # [regressions, C, C + 1, C + 1], over the rows that show each channel; a constant comes last

    @classmethod
    def fit(cls, values: np.ndarray, positions: np.ndarray | None, halo: int) -> OfNeighbours:
        mean, reach = _mean_series(values), min(halo, REACH)
        own, nearby, _ = _own_and_nearby(values, positions, mean, reach)
        count, steps, width = values.shape
        row, step = np.divmod(np.random.default_rng(0).permutation(count * steps)[:MOST_ROWS], steps)
        observed = ~np.isnan(values[row, step])
        shown = ~np.isnan(values).all(axis=1)[row]
        grams = np.empty((3, width, width + 1, width + 1))
        for gram, table in zip(grams, (own, own - nearby, _centred(own)), strict=True):
            design = np.c_[table[row, step] * shown, np.ones(len(row))]
            gram[:] = [design[rows].T @ design[rows] for rows in observed.T]
        return cls(reach, mean, grams)

    def fill(self, values: np.ndarray, positions: np.ndarray | None, columns: np.ndarray) -> AbsentFills:
        own, nearby, support = _own_and_nearby(values, positions, self.mean, self.reach)
        shown = ~np.isnan(values).all(axis=1)
        row, channel = np.nonzero(columns)
        base = nearby[row, :, channel]
        members = np.stack([self.mean.T[channel], base, np.zeros_like(base), base, base], axis=2)
        kinds, kind = np.unique(np.c_[channel, shown[row]], axis=0, return_inverse=True)
        for number, (target, *has) in enumerate(kinds):
            alike = np.flatnonzero(kind.ravel() == number)
            departure = own[row[alike]] - nearby[row[alike]]
            # The last regression leaves the levels out, since a few series say little about those.
            for index, table in enumerate((own[row[alike]], departure, _centred(departure))):
                slopes = _ridge(self.grams[index, target], np.flatnonzero([*has, True]), target)
                members[alike, :, 2 + index] += table @ slopes[:-1] + slopes[-1]
        return AbsentFills(members, support[row, channel])


def _mean_series(values: np.ndarray) -> np.ndarray:
    """`[T, C]`. Each series' level is taken out, so that the mean does not jump where one drops out."""
    mean = Scaling.of(values, axis=0).centre
    levels = Scaling.of(values - mean, axis=1).centre
    mean = np.where(np.isnan(values).all(axis=0), np.nan, Scaling.of(values - levels, axis=0).centre)
    return _interpolated(mean)[0]


def _interpolated(values: np.ndarray) -> np.ndarray:
    return curves.linear(values.astype(np.float32), np.arange(values.shape[1], dtype=float)[None])


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=1, keepdims=True)


def _own_and_nearby(
    values: np.ndarray, positions: np.ndarray | None, mean: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values without gaps; the weighted mean of each series' neighbours; and each column's support."""
    shown = ~np.isnan(values).all(axis=1)
    anomalies = _interpolated(values - mean)
    if positions is None:
        weights = _likeness(anomalies, shown)
        total, support = np.maximum(weights @ shown, 1e-30), np.zeros(shown.shape, int)
    else:
        tree = KDTree(positions)
        weights = tree.sparse_distance_matrix(tree, reach, output_type="coo_matrix").tocsr()
        weights.eliminate_zeros()
        weights = weights.power(-2).astype(np.float32)
        total, support = weights @ shown + SCENE_WEIGHT, np.searchsorted(SUPPORTS, weights @ shown)
    nearby = (weights @ anomalies.reshape(len(values), -1)).reshape(values.shape) / total[:, None]
    return mean + anomalies, (mean + nearby).astype(np.float32), support


def _likeness(anomalies: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """`[N, N]`: the inverse fourth power of the distance between two series, over the channels that both show."""
    flat, shown = anomalies.reshape(len(anomalies), -1), shown.astype(float)
    squares = np.square(anomalies).sum(axis=1) @ shown.T
    common = anomalies.shape[1] * shown @ shown.T
    # Without a common channel, two series are as far apart as two independent ones.
    squared = np.where(common > 0, (squares + squares.T - 2 * flat @ flat.T) / np.maximum(common, 1), 2)
    return ((1 - np.eye(len(flat))) / np.maximum(squared, 1e-4) ** 2).astype(np.float32)


def _ridge(gram: np.ndarray, predictors: np.ndarray, target: int) -> np.ndarray:
    """The slopes of all columns of `gram`, which are 0 but for the `predictors`."""
    own = gram[np.ix_(predictors, predictors)]
    slopes = np.zeros(len(gram))
    slopes[predictors] = np.linalg.solve(own + np.diag(RIDGE * own.diagonal() + 1e-6), gram[predictors, target])
    return slopes
