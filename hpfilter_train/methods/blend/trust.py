"""What the hidden cells teach: the members' weights, and how well those do on cells that they were not fitted to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.curves import LINEAR
from hpfilter_train.methods.blend.situations import GROUPS
from hpfilter_train.methods.blend.trials import Guesses, Trials
from hpfilter_train.methods.blend.weights import Weights, rows_by_label

# A gain over linear interpolation of this many standard errors is believed by half. Even none is believed a little.
CONVINCING, LEAST_BELIEF = 1.9, 0.25
# With fewer gaps or dates than this, a group is judged with all the others.
FEWEST_EVENTS = 8


@dataclass(frozen=True)
class Trust:
    """The members' weights, moved from linear interpolation only as far as the trials are convincing."""

    names: list[str]  # of the members
    weights: Weights

    @classmethod
    def learn(cls, trials: Trials, channels: int) -> tuple[Trust, np.ndarray]:
        """The trust; and the blend at each hidden cell, with weights from other stretches of time."""
        guesses = trials.guesses
        cross_validated = np.empty_like(trials.truth)
        for own in (guesses.situations.fold == 0, guesses.situations.fold == 1):
            others = Trials(guesses.take(~own), trials.truth[~own])
            cross_validated[own] = cls._fit(others, channels).blend(guesses.take(own))

        # A gain that may be luck, as it is with a few dates, moves the fill only a little away from the safe line.
        belief = _belief_by_group(trials, cross_validated)
        trust = cls._fit(trials, channels)
        safe = _only_linear(trust.names)
        table = safe + belief[:, None, None] * (trust.weights.table - safe)
        line = guesses.members[LINEAR]
        believed = line + belief[guesses.situations.group] * (cross_validated - line)
        return cls(trust.names, Weights(table)), believed

    @classmethod
    def _fit(cls, trials: Trials, channels: int) -> Trust:
        names = list(trials.guesses.members)
        errors = trials.guesses.table(names) - trials.truth[:, None]
        return cls(names, Weights.fit(errors, trials.guesses.situations, channels, _only_linear(names)))

    def blend(self, guesses: Guesses) -> np.ndarray:
        parts = [np.empty(0, np.float32)]
        for rows in guesses.pieces():
            piece = guesses.take(rows)
            parts.append(np.einsum("cm,cm->c", self.weights.at(piece.situations), piece.table(self.names)))
        return np.concatenate(parts)

    def shares(self, guesses: Guesses, importance: np.ndarray) -> dict[str, float]:
        """The mean weight of each kind of member, which its name begins with."""
        shares: dict[str, float] = {}
        for name, weight in zip(self.names, importance @ self.weights.at(guesses.situations), strict=True):
            kind = name.partition("/")[0]
            shares[kind] = shares.get(kind, 0) + float(weight)
        return shares


def _only_linear(names: list[str]) -> np.ndarray:
    return np.array([name == LINEAR for name in names], np.float32)


def _belief_by_group(trials: Trials, blended: np.ndarray) -> np.ndarray:
    situations = trials.guesses.situations
    linear_errors = np.abs(trials.guesses.members[LINEAR] - trials.truth)
    gains = linear_errors - np.abs(blended - trials.truth)

    def belief(rows: np.ndarray, otherwise: float) -> float:
        events, event = np.unique(situations.event[rows], return_inverse=True)
        if len(events) < FEWEST_EVENTS:
            return otherwise
        gain, error = np.bincount(event, gains[rows]), np.bincount(event, linear_errors[rows])
        scatter = gain - error * gain.sum() / (error.sum() + 1e-12)
        strength = (max(gain.sum(), 0) / (np.linalg.norm(scatter) + 1e-9) / CONVINCING) ** 4
        return float(LEAST_BELIEF + (1 - LEAST_BELIEF) * strength / (1 + strength))

    everything = np.arange(len(gains))
    overall = belief(everything, LEAST_BELIEF)
    return np.array([belief(rows, overall) for rows in rows_by_label(situations.group, GROUPS, everything)], np.float32)
