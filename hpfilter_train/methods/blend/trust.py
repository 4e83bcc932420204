"""What the hidden cells teach: the members' weights, and how well those do on cells that they were not fitted to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.trials import LINEAR, Guesses, Trials
from hpfilter_train.methods.blend.weights import Weights

FOLDS = 2


@dataclass(frozen=True)
class Trust:
    names: list[str]
    weights: Weights

    @classmethod
    def fit(cls, trials: Trials, channels: int) -> Trust:
        names = list(trials.guesses.members)
        errors = trials.guesses.table(names) - trials.truth[:, None]
        safe = np.array([name == LINEAR for name in names], float)
        return cls(names, Weights.fit(errors, trials.guesses.situations, channels, safe))

    def blend(self, guesses: Guesses) -> np.ndarray:
        return np.einsum("cm,cm->c", self.weights.at(guesses.situations), guesses.table(self.names))

    def shares(self, guesses: Guesses) -> dict[str, float]:
        """The mean weight of each kind of member, which its name begins with."""
        shares: dict[str, float] = {}
        for name, weight in zip(self.names, self.weights.at(guesses.situations).mean(axis=0), strict=True):
            kind = name.partition("/")[0]
            shares[kind] = shares.get(kind, 0) + float(weight)
        return shares


def cross_fitted(trials: Trials, channels: int) -> np.ndarray:
    """The blend at each hidden cell, with weights that have seen neither that cell nor its gap."""
    fold = np.unique(trials.guesses.situations.event, return_inverse=True)[1] % FOLDS
    blended = np.empty_like(trials.truth)
    for own in (fold == number for number in range(FOLDS)):
        others = Trials(trials.guesses.take(~own), trials.truth[~own])
        blended[own] = Trust.fit(others, channels).blend(trials.guesses.take(own))
    return blended
