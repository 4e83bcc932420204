"""Whether the series of a table serve as each other's predictors, or share one set of coefficients."""

import numpy as np

from hpfilter_train.methods.blend.dates import MOST_FACTORS, PIXELS_PER_FACTOR
from hpfilter_train.methods.blend.panel import Panel

# Series are linked without a test if there is a step for each of them, within these limits.
AMPLE_STEPS, ENOUGH_STEPS = 100, 1000
# Shorter ones are tested from this many steps. Several channels need so many for each column, or AMPLE_STEPS.
FEWEST_STEPS, STEPS_PER_COLUMN = 30, 3
# The series whose likest partner is sought, and those from which the common factors are estimated.
PROBES, MOST_FACTOR_SERIES = 200, 2000
# The usual correlation with that partner must pass this by two standard errors.
LEAST_CORRELATION = 0.3


def links_series(panel: Panel) -> bool:
    count, steps, width = panel.values.shape
    if count == 1 or not panel.shares_times:
        return False
    if steps >= np.clip(count, AMPLE_STEPS, ENOUGH_STEPS):
        return True
    if steps < FEWEST_STEPS or (width > 1 and steps < min(AMPLE_STEPS, STEPS_PER_COLUMN * count * width)):
        return False
    found = np.concatenate([_partner_correlations(panel.values[..., channel]) for channel in range(width)])
    return len(found) > 0 and bool(np.median(found) > LEAST_CORRELATION + 2 / np.sqrt(len(found) * steps / 2))


def _partner_correlations(values: np.ndarray) -> np.ndarray:
    """For some of `values [N, T]`: how well the series that is likest in the first half follows it in the second."""
    changes = np.nan_to_num(np.diff(values))
    changes = changes[changes.any(axis=1)]
    count, steps = changes.shape
    if count < 2:
        return np.empty(0)
    # What a few common factors explain needs no link, since the regression for each date has it.
    factors = min(MOST_FACTORS, count // PIXELS_PER_FACTOR, steps // 10) if count > AMPLE_STEPS else 0
    if factors:
        sample = changes[:: count // MOST_FACTOR_SERIES + 1]
        common = np.linalg.eigh(sample.T @ sample)[1][:, -factors:]
        changes = changes - changes @ common @ common.T
    halves = np.array_split(changes, 2, axis=1)
    early, late = (half / (np.linalg.norm(half, axis=1, keepdims=True) + 1e-9) for half in halves)
    probes = np.arange(0, count, count // PROBES + 1)
    likeness = early[probes] @ early.T
    likeness[np.arange(len(probes)), probes] = -1
    return (late[probes] * late[likeness.argmax(axis=1)]).sum(axis=1)
