"""How far off the blend may be at each cell, from how far off it was at hidden cells in like situations.

A regression gives the size of the error. The errors divided by it then give the band's two ends, each for itself,
which is how a band follows the skew.
"""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hpfilter_train.methods.blend.situations import GROUPS, KNOTS, Situations
from hpfilter_train.methods.blend.trials import Guesses
from hpfilter_train.methods.blend.weights import FEWEST_CELLS, classes, evidence_in
from hpfilter_train.methods.scoring import Z95

# The skew differs with where the fill lies in the observed range, which is cut at these shares.
HEIGHTS = (0.03, 0.15, 0.5, 0.85)
# A class of cells with this much evidence gets half its quantile from its own errors, and half from the wider class.
HALF_TRUST = 120.0
# Hidden cells flatter a little: with this much evidence, only half of the allowed misses are spent on them.
CAUTION = 50.0
ROUNDS, RIDGE = 8, 3.0
LEAST_SIZE = 1e-5


class Margins(NamedTuple):
    """For each cell, in the panel's units."""

    std: np.ndarray
    below: np.ndarray
    above: np.ndarray


@dataclass(frozen=True)
class _Size:
    """The expected absolute error: a gamma regression on the clues, times factors for the channel and the situation."""

    floors: np.ndarray  # added to each clue before its logarithm
    slopes: np.ndarray
    of_channel: np.ndarray
    of_situation: np.ndarray  # [GROUPS, KNOTS]

    @classmethod
    def fit(cls, sizes: np.ndarray, clues: np.ndarray, situations: Situations, channels: int) -> _Size:
        floors = 0.1 * clues.mean(axis=0) + LEAST_SIZE
        features = np.c_[np.log(clues + floors), situations.depth, np.ones(len(sizes))]
        sizes = sizes + 0.02 * sizes.mean() + LEAST_SIZE
        situation = situations.group * len(KNOTS) + situations.knot
        # Cells that share their luck must not count as independent.
        worth = evidence_in(situations.event) / len(sizes)
        centred = features - np.r_[features[:, :-1].mean(axis=0), 0]
        to_slopes = np.linalg.inv(
            centred.T @ centred + RIDGE / worth * np.diag(centred.std(axis=0) > 0) + 1e-6 * np.eye(centred.shape[1])
        )
        slopes = np.r_[np.zeros(features.shape[1] - 1), np.log(sizes.mean())]
        of_channel, of_situation = np.zeros(channels), np.zeros(GROUPS * len(KNOTS))

        def ratios() -> np.ndarray:
            expected = centred @ slopes + of_channel[situations.channel] + of_situation[situation]
            return np.minimum(sizes * np.exp(-expected), 10)

        for _ in range(ROUNDS):
            penalty = RIDGE / worth * np.r_[slopes[:-1], 0]
            slopes += to_slopes @ (centred.T @ (ratios() - 1) - penalty)
            for offsets, labels in ((of_channel, situations.channel), (of_situation, situation)):
                prior = RIDGE / worth
                totals = np.bincount(labels, ratios(), len(offsets)) * np.exp(offsets)
                offsets[:] = np.log((totals + prior) / (np.bincount(labels, minlength=len(offsets)) + prior))
        slopes[-1] -= features[:, :-1].mean(axis=0) @ slopes[:-1]
        return cls(floors, slopes, of_channel, of_situation.reshape(GROUPS, -1))

    def __call__(self, clues: np.ndarray, situations: Situations) -> np.ndarray:
        below = np.minimum(situations.depth.astype(int), len(KNOTS) - 2)
        near, far = (self.of_situation[situations.group, below + step] for step in (0, 1))
        logarithm = (
            np.log(clues + self.floors) @ self.slopes[:-2] + self.slopes[-2] * situations.depth + self.slopes[-1]
        )
        return np.exp(
            logarithm + self.of_channel[situations.channel] + near + (situations.depth - below) * (far - near)
        )


@dataclass(frozen=True)
class Bands:
    size: _Size
    # In multiples of the size, by channel and height.
    std: np.ndarray
    below: np.ndarray
    above: np.ndarray
    widening: np.ndarray  # by group
    at_observations: np.ndarray  # each channel's deviation where it is observed
    normal_reach: float  # the deviations that the band reaches there

    @classmethod
    def fit(cls, guesses: Guesses, blended: np.ndarray, truth: np.ndarray, channels: int, level: float) -> Bands:
        situations, clues = guesses.situations, _clues(guesses, blended)
        size = _Size.fit(np.abs(truth - blended), clues, situations, channels)
        sizes = size(clues, situations)
        ratios = (truth - blended) / sizes
        caution = 1 / (1 + CAUTION / evidence_in(situations.event))
        height = _height(guesses, blended)

        def quantiles(values: np.ndarray, missed: float) -> np.ndarray:
            table = np.empty((channels, len(HEIGHTS) + 1))
            everything = np.arange(len(values))
            overall = float(np.quantile(values, 1 - caution * missed))
            for index, at_height in enumerate(classes(height, table.shape[1], everything)):
                wider = _refined_quantile(values, situations, at_height, caution * missed, overall)
                for channel, rows in enumerate(classes(situations.channel, channels, at_height)):
                    table[channel, index] = _refined_quantile(values, situations, rows, caution * missed, wider)
            return np.maximum(table, 0.05)

        below, above = quantiles(-ratios, (1 - level) / 2), quantiles(ratios, (1 - level) / 2)
        std = quantiles(np.abs(ratios), 0.05) / Z95
        cell = (situations.channel, height)
        needed = np.where(ratios < 0, -ratios / below[cell], ratios / above[cell])
        overall = float(np.quantile(needed, 1 - caution * (1 - level)))
        widening = np.ones(GROUPS)
        for group, rows in enumerate(classes(situations.group, GROUPS, np.arange(len(needed)))):
            own_caution = 1 / (1 + CAUTION / max(evidence_in(situations.event[rows]), 1))
            own = _refined_quantile(needed, situations, rows, own_caution * (1 - level), overall)
            widening[group] = max(own, 1.0)
        deviations = sizes * std[cell]
        shallow = [
            deviations[rows] if len(rows) else deviations
            for rows in classes(situations.channel, channels, np.arange(len(sizes)))
        ]
        return cls(
            size,
            std,
            below,
            above,
            widening,
            np.array([np.quantile(one, 0.2) for one in shallow]),
            NormalDist().inv_cdf((1 + level) / 2),
        )

    def __call__(self, guesses: Guesses, blended: np.ndarray) -> Margins:
        ends = np.cumsum([len(piece.lowest) for piece in guesses.pieces()])
        parts = [self._of(*pair) for pair in zip(guesses.pieces(), np.split(blended, ends[:-1]), strict=True)]
        return Margins(*(np.concatenate(arrays, dtype=np.float32) for arrays in zip(*parts, strict=True)))

    def _of(self, guesses: Guesses, blended: np.ndarray) -> Margins:
        situations = guesses.situations
        size = self.size(_clues(guesses, blended), situations) * self.widening[situations.group]
        cell = (situations.channel, _height(guesses, blended))
        return Margins(size * self.std[cell], size * self.below[cell], size * self.above[cell])


def _clues(guesses: Guesses, blended: np.ndarray) -> np.ndarray:
    """`[cells, clues]`: how much the members disagree, how rough the series is nearby, and how high the fill lies."""
    assert guesses.roughness is not None
    distances = np.sort([np.abs(member - blended) for member in guesses.members.values()], axis=0)
    nearer = distances[: len(distances) // 2 + 1]
    clues = [distances.mean(axis=0), nearer.mean(axis=0), guesses.roughness, blended - guesses.lowest]
    return np.maximum(np.nan_to_num(np.stack(clues, axis=1)), 0)


def _height(guesses: Guesses, blended: np.ndarray) -> np.ndarray:
    return np.searchsorted(
        HEIGHTS, np.nan_to_num((blended - guesses.lowest) / (guesses.highest - guesses.lowest + 1e-9))
    ).clip(max=len(HEIGHTS))


def _refined_quantile(
    values: np.ndarray, situations: Situations, rows: np.ndarray, missed: float, wider: float
) -> float:
    if len(rows) < FEWEST_CELLS:
        return wider
    evidence = evidence_in(situations.event[rows])
    return wider + (float(np.quantile(values[rows], 1 - missed)) - wider) * evidence / (evidence + HALF_TRUST)
