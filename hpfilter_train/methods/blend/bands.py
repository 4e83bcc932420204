"""How far off the blend may be at each cell, from how far off it was at hidden cells in like situations.

A regression gives the size of the error. The errors divided by it then give the band's two ends, each for itself,
which is how a band follows the skew.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpfilter_train.methods.blend.situations import GROUPS, KNOTS, Situations
from hpfilter_train.methods.blend.trials import Guesses
from hpfilter_train.methods.blend.weights import FEWEST_CELLS, evidence_in, rows_by_label
from hpfilter_train.methods.scoring import Z95, normal_quantile

# The skew differs with where the fill lies in the observed range, which is cut at these shares.
HEIGHTS = (0.03, 0.15, 0.5, 0.85)
# A class of cells with this much evidence gets half its quantile from its own errors, and half from the wider class.
HALFWAY_EVIDENCE = 120.0
# Hidden cells flatter a little: with this much evidence, only half of the allowed misses are spent on them.
CAUTION = 50.0
# Of the regression for the size.
ROUNDS, RIDGE = 8, 3.0
# An error counts as at least this much, and this share of the mean; and as at most this many times what is expected.
LEAST_SIZE, LEAST_SHARE, LARGEST_RATIO = 1e-5, 0.02, 10
# A clue counts as at least this share of its mean, and a margin as at least this multiple of the size.
LEAST_CLUE, LEAST_MARGIN = 0.1, 0.05
# `std` is set so that ±Z95 of it miss this share of the errors, whatever their distribution.
MISSED_BY_STD = 0.05
# The deviations of the easiest hidden cells stand for that of a new observation.
NOISE_QUANTILE = 0.2


class Margins(NamedTuple):
    """For each cell, in the panel's units."""

    std: np.ndarray
    below: np.ndarray
    above: np.ndarray


@dataclass(frozen=True)
class _ErrorSize:
    """The expected absolute error: a gamma regression on the clues, times factors for the channel and the situation."""

    floors: np.ndarray  # added to each clue before its logarithm
    slopes: np.ndarray  # of each clue and of the depth, and then the intercept
    of_channel: np.ndarray
    of_situation: np.ndarray  # [GROUPS, KNOTS]

    @classmethod
    def fit(cls, sizes: np.ndarray, clues: np.ndarray, situations: Situations, channels: int) -> _ErrorSize:
        floors = LEAST_CLUE * clues.mean(axis=0) + LEAST_SIZE
        features = np.c_[np.log(clues + floors), situations.depth]
        means = features.mean(axis=0)
        features = np.c_[features - means, np.ones(len(sizes))]
        sizes = sizes + LEAST_SHARE * sizes.mean() + LEAST_SIZE
        situation = situations.group_and_knot
        # The prior is worth RIDGE independent cells, and cells that share their luck are worth less than one each.
        prior = RIDGE * len(sizes) / evidence_in(situations.event)
        ridge = np.r_[np.full(len(means), prior), 0]
        step_matrix = np.linalg.inv(features.T @ features + np.diag(ridge))
        slopes = np.r_[np.zeros(len(means)), np.log(sizes.mean())]
        of_channel = np.zeros(channels)
        of_situation = np.zeros(GROUPS * len(KNOTS))

        def ratios() -> np.ndarray:
            expected = features @ slopes + of_channel[situations.channel] + of_situation[situation]
            return np.minimum(sizes * np.exp(-expected), LARGEST_RATIO)

        # A step of Fisher scoring for the slopes, then each table of factors in turn.
        for _ in range(ROUNDS):
            slopes += step_matrix @ (features.T @ (ratios() - 1) - ridge * slopes)
            for offsets, labels in ((of_channel, situations.channel), (of_situation, situation)):
                totals = np.bincount(labels, ratios(), len(offsets)) * np.exp(offsets)
                counts = np.bincount(labels, minlength=len(offsets))
                offsets[:] = np.log((totals + prior) / (counts + prior))
        slopes[-1] -= means @ slopes[:-1]
        return cls(floors, slopes, of_channel, of_situation.reshape(GROUPS, -1))

    def __call__(self, clues: np.ndarray, situations: Situations) -> np.ndarray:
        clue_slopes, depth_slope, intercept = self.slopes[:-2], self.slopes[-2], self.slopes[-1]
        regression = np.log(clues + self.floors) @ clue_slopes + depth_slope * situations.depth + intercept
        below = situations.knot_below
        at_knot = self.of_situation[situations.group, below]
        rise = (situations.depth - below) * (self.of_situation[situations.group, below + 1] - at_knot)
        return np.exp(regression + self.of_channel[situations.channel] + at_knot + rise)


@dataclass(frozen=True)
class Bands:
    size: _ErrorSize
    # In multiples of the size, by channel and height.
    std: np.ndarray
    below: np.ndarray
    above: np.ndarray
    # By group.
    widening: np.ndarray
    std_widening: np.ndarray
    at_observations: np.ndarray  # each channel's deviation where it is observed
    normal_quantile: float  # the deviations from an observation to an end of its band

    @classmethod
    def fit(cls, guesses: Guesses, blended: np.ndarray, truth: np.ndarray, channels: int, level: float) -> Bands:
        situations = guesses.situations
        clues = _clues(guesses, blended)
        size = _ErrorSize.fit(np.abs(truth - blended), clues, situations, channels)
        sizes = size(clues, situations)
        ratios = (truth - blended) / sizes
        height = _height(guesses, blended)

        def quantiles(values: np.ndarray, missed: float) -> np.ndarray:
            missed = _cautiously(missed, situations.event)
            table = np.empty((channels, len(HEIGHTS) + 1))
            everything = np.arange(len(values))
            overall = float(np.quantile(values, 1 - missed))
            for index, at_height in enumerate(rows_by_label(height, table.shape[1], everything)):
                wider = _refined_quantile(values, situations, at_height, missed, overall)
                for channel, rows in enumerate(rows_by_label(situations.channel, channels, at_height)):
                    table[channel, index] = _refined_quantile(values, situations, rows, missed, wider)
            return np.maximum(table, LEAST_MARGIN)

        below = quantiles(-ratios, (1 - level) / 2)
        above = quantiles(ratios, (1 - level) / 2)
        std = quantiles(np.abs(ratios), MISSED_BY_STD) / Z95
        cell = (situations.channel, height)
        widening = _widening(np.where(ratios < 0, -ratios / below[cell], ratios / above[cell]), situations, 1 - level)
        std_widening = _widening(np.abs(ratios) / (Z95 * std[cell]), situations, MISSED_BY_STD)
        deviations = sizes * std[cell]
        by_channel = rows_by_label(situations.channel, channels, np.arange(len(sizes)))
        noise = [np.quantile(deviations[rows] if len(rows) else deviations, NOISE_QUANTILE) for rows in by_channel]
        return cls(size, std, below, above, widening, std_widening, np.array(noise), normal_quantile(level))

    def __call__(self, guesses: Guesses, blended: np.ndarray) -> Margins:
        parts = [self._of(guesses.take(rows), blended[rows]) for rows in guesses.pieces()]
        return Margins(*(np.concatenate(arrays, dtype=np.float32) for arrays in zip(*parts, strict=True)))

    def _of(self, guesses: Guesses, blended: np.ndarray) -> Margins:
        situations = guesses.situations
        size = self.size(_clues(guesses, blended), situations)
        cell = (situations.channel, _height(guesses, blended))
        widened = size * self.widening[situations.group]
        std = size * self.std_widening[situations.group] * self.std[cell]
        return Margins(std, widened * self.below[cell], widened * self.above[cell])


def _widening(needed: np.ndarray, situations: Situations, missed: float) -> np.ndarray:
    """For each group, the factor of at least 1 by which its band must grow. `needed` is that of each hidden cell."""
    overall = float(np.quantile(needed, 1 - _cautiously(missed, situations.event)))
    factors = [
        _refined_quantile(needed, situations, rows, _cautiously(missed, situations.event[rows]), overall)
        for rows in rows_by_label(situations.group, GROUPS, np.arange(len(needed)))
    ]
    return np.maximum(factors, 1)


def _cautiously(missed: float, events: np.ndarray) -> float:
    return missed / (1 + CAUTION / max(evidence_in(events), 1))


def _clues(guesses: Guesses, blended: np.ndarray) -> np.ndarray:
    """`[cells, clues]`: how much the members disagree, how rough the series is nearby, and how high the fill lies."""
    assert guesses.roughness is not None
    distances = np.sort([np.abs(member - blended) for member in guesses.members.values()], axis=0)
    nearer = distances[: len(distances) // 2 + 1]
    clues = [distances.mean(axis=0), nearer.mean(axis=0), guesses.roughness, blended - guesses.lowest]
    return np.maximum(np.nan_to_num(np.stack(clues, axis=1)), 0)


def _height(guesses: Guesses, blended: np.ndarray) -> np.ndarray:
    share = (blended - guesses.lowest) / (guesses.highest - guesses.lowest + 1e-9)
    return np.searchsorted(HEIGHTS, share)


def _refined_quantile(
    values: np.ndarray, situations: Situations, rows: np.ndarray, missed: float, wider: float
) -> float:
    if len(rows) < FEWEST_CELLS:
        return wider
    evidence = evidence_in(situations.event[rows])
    return wider + (float(np.quantile(values[rows], 1 - missed)) - wider) * evidence / (evidence + HALFWAY_EVIDENCE)
