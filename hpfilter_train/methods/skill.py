"""The one figure of skill: a fill's absolute error as a multiple of linear interpolation's, for a file's real gaps.

It is measured on hidden cells, and each counts as often as cells like it occur among the real gaps.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.data.series import Series
from hpfilter_train.methods.strata import Strata

# Time is cut into this many stretches, since gaps may crowd where a fill is harder.
STRETCHES = 6
# The real gaps tell where they crowd half as much as they seem to, if they are this many.
HALFWAY_GAPS = 30
# A class with fewer hidden gaps than this counts for less, so that a handful cannot decide the figure.
FEWEST_GAPS = 8
RAKING_ROUNDS, MOST_COUNTED = 3, 100_000
# An error below this many standard deviations is rounding.
EXACT = 1e-6
# As a share of all gaps.
MANY_GAPS = 0.25


class Classes(NamedTuple):
    """Labels for each cell."""

    stretch: np.ndarray  # of time; the ends are one more
    channel: np.ndarray
    stratum: np.ndarray  # its group and depth
    event: np.ndarray

    @classmethod
    def of(cls, strata: Strata, step: np.ndarray, steps: int) -> Classes:
        stretch = np.where(strata.is_at_an_end, STRETCHES, step.astype(np.int64) * STRETCHES // steps)
        return cls(stretch, strata.channel, strata.group_and_knot, strata.event)


def weights_like(real: Classes, hidden: Classes) -> np.ndarray:
    """Weights that sum to 1, and give the `hidden` cells the classes of the `real` ones, by raking."""
    gaps = len(np.unique(real.event[:: len(real.event) // MOST_COUNTED + 1]))
    event = np.unique(hidden.event, return_inverse=True)[1]
    targets = []
    for real_labels, labels, trust in zip(real[:3], hidden[:3], (gaps / (gaps + HALFWAY_GAPS), 1, 1), strict=True):
        own = np.bincount(labels) / len(labels)
        wanted = np.bincount(real_labels, minlength=len(own))[: len(own)] / max(len(real_labels), 1)
        events = np.bincount(np.unique(event * len(own) + labels) % len(own))
        wanted *= trust * np.minimum(events / FEWEST_GAPS, 1)
        # What has too few examples is taken to be like all hidden cells.
        targets.append((labels, wanted + max(1 - wanted.sum(), 1e-6) * own))
    weights = np.ones(len(event))
    for labels, wanted in targets * RAKING_ROUNDS:
        weights *= wanted[labels] / np.bincount(labels, weights)[labels]
    return weights / weights.sum()


def skill(errors: np.ndarray, linear_errors: np.ndarray, weights: np.ndarray) -> float:
    """NaN if linear interpolation is exact. The errors are in standard deviations."""
    linear_error = weights @ np.abs(linear_errors)
    return float(weights @ np.abs(errors) / linear_error) if linear_error > EXACT else np.nan


def needs_the_written_fill(series: Series, quantities: Quantities | None) -> bool:
    """Whether many gaps are of a kind whose fills are changed after the blend, so that its own errors do not tell.

    The `series` are encoded.
    """
    changed = [index for index, one in enumerate(quantities or ()) if one.kind is not Kind.PLAIN]
    gaps = (series.length_of_each().sum() - series.observed.sum(axis=(0, 1)))[: len(quantities or ())]
    return bool(gaps[changed].sum() > MANY_GAPS * gaps.sum())


def skill_in_words(ratio: float, cells: int) -> str:
    outcome = f"its error is {ratio:.2f} times that of linear interpolation"
    if np.isnan(ratio):
        outcome = "linear interpolation is exact"
    return f"On {cells:,} cells hidden in gaps like the file's own, {outcome}."
