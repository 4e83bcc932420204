"""Prediction intervals at any level from a fill's errors on hidden cells, as in normalised conformal prediction.

A gamma regression predicts the absolute error. Each end of an interval is a quantile of the errors divided by that
prediction, so the intervals are as skewed and as heavy-tailed as the errors are.

Checkpoints store the fields of `ErrorModel`, so their meaning must not change.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from hpfilter_train.methods.scoring import Z95, normal_quantile
from hpfilter_train.methods.stacking import FEWEST_CELLS, effective_cells, rows_by_label
from hpfilter_train.methods.strata import KNOTS, Strata

# The quantiles are kept for these levels. Between and beyond them they are linear in the levels' normal scores.
LEVELS = np.array([0.25, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99, 0.998])
SCORES = ndtri((1 + LEVELS) / 2)
# `std` is set so that ±Z95 of it cover this share of the errors, whatever their distribution.
DEFAULT_LEVEL = 0.95
# The skew differs with where the fill lies in the observed range, which is cut at these shares.
HEIGHTS = (0.03, 0.15, 0.5, 0.85)
# A stratum with this many effective cells is shrunk halfway toward its parent's quantile.
HALFWAY_CELLS = 120.0
# Validation errors are a little optimistic, so the default level's miss rate is lowered: by half at this many cells.
HALVING_CELLS = 50.0
# Of the regression for the size.
ITERATIONS, RIDGE = 8, 3.0
# An error counts as at least this much, and this share of the mean; and as at most this many times what is expected.
LEAST_SIZE, LEAST_SHARE, LARGEST_RATIO = 1e-5, 0.02, 10
# A feature counts as at least this share of its mean, and a margin as at least this multiple of the size, at 95%.
LEAST_FEATURE, LEAST_MARGIN = 0.1, 0.05


class Margins(NamedTuple):
    """For each cell: the deviation, and the distances from the fill to the ends of its interval."""

    std: np.ndarray
    below: np.ndarray
    above: np.ndarray

    def times(self, scale: np.ndarray) -> Margins:
        return Margins(*(cells * scale for cells in self))


@dataclass(frozen=True)
class ErrorFeatures:
    """What is known of each cell's error before its value is."""

    sizes: np.ndarray  # [cells, features], not negative: what the absolute error may grow with
    height: np.ndarray  # as an index between the HEIGHTS
    strata: Strata

    @classmethod
    def of(
        cls, sizes: list[np.ndarray], fill: np.ndarray, lowest: np.ndarray, highest: np.ndarray, strata: Strata
    ) -> ErrorFeatures:
        """`lowest` and `highest` are the range of each cell's column. The fill's height in it is one more feature."""
        table = np.maximum(np.nan_to_num(np.stack([*sizes, fill - lowest], axis=1)), 0)
        return cls(table, np.searchsorted(HEIGHTS, (fill - lowest) / (highest - lowest + 1e-9)), strata)


@dataclass(frozen=True)
class _ErrorSize:
    """The expected absolute error: a gamma regression, times factors for the channel and the stratum."""

    floors: np.ndarray  # added to each feature before its logarithm
    slopes: np.ndarray  # of each feature and of the depth, and then the intercept
    of_channel: np.ndarray
    of_stratum: np.ndarray  # [groups, KNOTS]

    @classmethod
    def fit(cls, sizes: np.ndarray, features: np.ndarray, strata: Strata, channels: int, groups: int) -> _ErrorSize:
        floors = LEAST_FEATURE * features.mean(axis=0) + LEAST_SIZE
        design = np.c_[np.log(features + floors), strata.depth]
        means = design.mean(axis=0)
        design = np.c_[design - means, np.ones(len(sizes))]
        sizes = sizes + LEAST_SHARE * sizes.mean() + LEAST_SIZE
        stratum = strata.group_and_knot
        # The prior is worth RIDGE independent cells, and correlated cells are worth less than one each.
        prior = RIDGE * len(sizes) / effective_cells(strata.event)
        ridge = np.r_[np.full(len(means), prior), 0]
        step_matrix = np.linalg.inv(design.T @ design + np.diag(ridge))
        slopes = np.r_[np.zeros(len(means)), np.log(sizes.mean())]
        of_channel = np.zeros(channels)
        of_stratum = np.zeros(groups * len(KNOTS))

        def ratios() -> np.ndarray:
            expected = design @ slopes + of_channel[strata.channel] + of_stratum[stratum]
            return np.minimum(sizes * np.exp(-expected), LARGEST_RATIO)

        # A step of Fisher scoring for the slopes, then each table of factors in turn.
        for _ in range(ITERATIONS):
            slopes += step_matrix @ (design.T @ (ratios() - 1) - ridge * slopes)
            for offsets, labels in ((of_channel, strata.channel), (of_stratum, stratum)):
                totals = np.bincount(labels, ratios(), len(offsets)) * np.exp(offsets)
                counts = np.bincount(labels, minlength=len(offsets))
                offsets[:] = np.log((totals + prior) / (counts + prior))
        slopes[-1] -= means @ slopes[:-1]
        return cls(floors, slopes, of_channel, of_stratum.reshape(groups, -1))

    def __call__(self, features: np.ndarray, strata: Strata) -> np.ndarray:
        feature_slopes, depth_slope, intercept = self.slopes[:-2], self.slopes[-2], self.slopes[-1]
        regression = np.log(features + self.floors) @ feature_slopes + depth_slope * strata.depth + intercept
        below = strata.knot_below
        at_knot = self.of_stratum[strata.group, below]
        rise = (strata.depth - below) * (self.of_stratum[strata.group, below + 1] - at_knot)
        return np.exp(regression + self.of_channel[strata.channel] + at_knot + rise)


@dataclass(frozen=True)
class ErrorModel:
    size: _ErrorSize
    # In multiples of the size, by channel and height. The first axis has one entry, or one for each of the LEVELS.
    std: np.ndarray
    below: np.ndarray
    above: np.ndarray
    # Factors of those, by group.
    std_widening: np.ndarray
    widening: np.ndarray

    @classmethod
    def fit(cls, errors: np.ndarray, features: ErrorFeatures, *, channels: int, groups: int) -> ErrorModel:
        """`errors` are the hidden values less their fills, on a scale that all channels share."""
        strata = features.strata
        size = _ErrorSize.fit(np.abs(errors), features.sizes, strata, channels, groups)
        ratios = errors / size(features.sizes, strata)
        default = np.array([DEFAULT_LEVEL])

        def quantiles(values: np.ndarray, shares: np.ndarray, least: np.ndarray | float) -> np.ndarray:
            table = np.empty((len(shares), channels, len(HEIGHTS) + 1))
            overall = np.quantile(values, shares)
            for index, at_height in enumerate(rows_by_label(features.height, table.shape[2], np.arange(len(values)))):
                parent = _shrunk_quantiles(values, strata, at_height, shares, overall)
                for channel, rows in enumerate(rows_by_label(strata.channel, channels, at_height)):
                    table[:, channel, index] = _shrunk_quantiles(values, strata, rows, shares, parent)
            return np.maximum(table, least)

        one_sided, least = (1 + _raised(LEVELS, strata.event)) / 2, LEAST_MARGIN * SCORES[:, None, None] / Z95
        below, above = quantiles(-ratios, one_sided, least), quantiles(ratios, one_sided, least)
        std = quantiles(np.abs(ratios), _raised(default, strata.event), LEAST_MARGIN) / Z95
        cell = (slice(None), strata.channel, features.height)
        widening = _widening(np.maximum(-ratios / below[cell], ratios / above[cell]), strata, LEVELS, groups)
        std_widening = _widening(np.abs(ratios) / (Z95 * std[cell]), strata, default, groups)
        return cls(size, std, below, above, std_widening, widening)

    def margins(self, features: ErrorFeatures, level: float) -> Margins:
        size = self.size(features.sizes, features.strata)
        group, cell = features.strata.group, (features.strata.channel, features.height)
        step, fraction = _among_the_levels(normal_quantile(level))
        below, above = (((1 - fraction) * table[step] + fraction * table[step + 1]) for table in self._tables())
        std = self.std_widening[0][group] * self.std[0][cell]
        return Margins(size * std, size * below[(group, *cell)], size * above[(group, *cell)])

    def quantiles(self, features: ErrorFeatures, scores: np.ndarray) -> np.ndarray:
        """The errors `[cells, K]` that are as likely as the standard normal `scores [cells, K]`."""
        strata = features.strata
        step, fraction = _among_the_levels(np.abs(scores))
        side, cell = (
            (scores > 0).astype(int),
            (strata.group[:, None], strata.channel[:, None], features.height[:, None]),
        )
        inner, outer = (self._tables()[(side, step + offset, *cell)] for offset in (0, 1))
        return np.sign(scores) * self.size(features.sizes, strata)[:, None] * (inner + fraction * (outer - inner))

    def _tables(self) -> np.ndarray:
        """`[below and above, 1 + LEVELS, groups, channels, heights]`, starting from the level 0."""
        tables = np.stack([self.below, self.above])[:, :, None] * self.widening[..., None, None]
        # Few hidden cells do not show the far tail, so it is taken to be no lighter than a Gaussian's.
        tail = LEVELS >= DEFAULT_LEVEL
        scores = SCORES[tail, None, None, None]
        tables[:, tail] = np.maximum.accumulate(tables[:, tail] / scores, axis=1) * scores
        # The intervals are nested.
        tables = np.minimum.accumulate(tables[:, ::-1], axis=1)[:, ::-1]
        return np.concatenate([np.zeros_like(tables[:, :1]), tables], axis=1)

    def to_plain(self) -> dict[str, object]:
        arrays = {name: array for name, array in vars(self).items() if name != "size"}
        plain = {name: array.tolist() for name, array in arrays.items()}
        return plain | {"size": {name: array.tolist() for name, array in vars(self.size).items()}}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> ErrorModel:
        size = _ErrorSize(**{name: np.array(cells) for name, cells in plain["size"].items()})
        return cls(size, **{name: np.array(cells) for name, cells in plain.items() if name != "size"})


def _among_the_levels(scores: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The entry of the tables before each score, and how far it lies toward the next."""
    known = np.r_[0, SCORES]
    step = np.searchsorted(SCORES[:-1], scores)
    return step, (scores - known[step]) / (known[step + 1] - known[step])


def _widening(needed: np.ndarray, strata: Strata, levels: np.ndarray, groups: int) -> np.ndarray:
    """`[levels, groups]`: the factor, at least 1, by which an interval must grow. `needed` is `[levels, cells]`."""
    factors = np.empty((len(levels), groups))
    overall = np.array(list(map(np.quantile, needed, _raised(levels, strata.event))))
    for group, rows in enumerate(rows_by_label(strata.group, groups, np.arange(len(strata)))):
        factors[:, group] = _shrunk_quantiles(needed, strata, rows, _raised(levels, strata.event[rows]), overall)
    return np.maximum(factors, 1)


def _raised(levels: np.ndarray, events: np.ndarray) -> np.ndarray:
    """The more, the fewer the events. Under Gaussian errors this would widen all intervals by one factor."""
    missed = (1 - DEFAULT_LEVEL) / (1 + HALVING_CELLS / max(effective_cells(events), 1))
    factor = normal_quantile(1 - missed) / normal_quantile(DEFAULT_LEVEL)
    return 2 * ndtr(factor * ndtri((1 + levels) / 2)) - 1


def _shrunk_quantiles(
    values: np.ndarray, strata: Strata, rows: np.ndarray, shares: np.ndarray, parent: np.ndarray
) -> np.ndarray:
    """At each of the `shares`, of `values [cells]` or of its own row of `values [shares, cells]`."""
    if len(rows) < FEWEST_CELLS:
        return parent
    own = np.quantile(values[rows], shares) if values.ndim == 1 else list(map(np.quantile, values[:, rows], shares))
    size = effective_cells(strata.event[rows])
    return parent + (own - parent) * size / (size + HALFWAY_CELLS)
