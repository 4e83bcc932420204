"""Spikes: single readings whose leave-one-out residual is far beyond those around them."""

from collections.abc import Sequence

import numpy as np
import torch

from hpfilter_train.methods.screening.columns import Columns
from hpfilter_train.solver import whittaker_posterior

# A flexible curve, so that a residual tells of one reading and not of the cycle that it lies on.
ALPHA, ORDER = 1.0, 1
# The local scale is this quantile of the residuals' sizes within so many readings. It is a high one, since real
# residuals have heavy tails.
SHARE, REACH = 0.9, 24
# A spike's residual is this many local scales, and so is its distance from either neighbour.
THRESHOLD = 2.7
# Nor is a scale below this share of the column's own, or a calm spell would make a spike of its first ripple.
LEAST_SCALE = 0.15
# A spike stands out from the nearer of its neighbours by this share of what it does from the other. A step does not.
LEAST_SYMMETRY = 0.4
# A real peak has a shoulder: a neighbour that has risen toward it by this share of the rest, and by this many scales.
SHOULDER_SHARE, SHOULDER_SCALES = 0.25, 2.5
# A real peak may also come back: in so many of the two cycles on either side, at this share of its size.
FEWEST_ECHOES, ECHO_SHARE = 2, 0.4
# Rain has this share of zeros, and residuals of this share of its mean. Sunlight has the zeros, but is smooth.
LEAST_DRY, LEAST_ROUGHNESS = 0.1, 0.3
FEWEST_READINGS = 12


def find_spikes(values: np.ndarray, times: np.ndarray, cycles: Sequence[float] = ()) -> np.ndarray:
    """For columns `values [M, T]`, with NaN in the gaps. `times [T] or [M, T]` and `cycles` count in the usual step."""
    observed = np.isfinite(values)
    observed &= observed.sum(axis=1, keepdims=True) >= FEWEST_READINGS
    spikes = np.zeros(values.shape, bool)
    if not observed.any():
        return spikes
    columns = Columns.of(np.nonzero(observed)[0])
    readings = values[observed].astype(float)
    residuals = _studentised_residuals(values, observed, times)
    sizes = np.abs(residuals)

    before, after = columns.shifted(readings, -1), columns.shifted(readings, 1)
    sign = np.sign(readings - before)
    lesser, greater = np.sort([sign * (readings - before), sign * (readings - after)], axis=0)
    shoulder = np.maximum(
        sign * (before - columns.shifted(readings, -2)), sign * (after - columns.shifted(readings, 2))
    )
    least = np.maximum(LEAST_SCALE * columns.quantile(sizes, SHARE), _resolution(np.abs(readings - before), columns))
    stands_out = (lesser > LEAST_SYMMETRY * greater) & (sizes > THRESHOLD * least)
    at = np.flatnonzero(stands_out & ~_is_showery(readings, sizes, columns))

    # The residuals beside a spike are its own doing.
    scale = np.maximum(columns.local_quantile(sizes, at, SHARE, REACH, skip=2), least[at])
    is_peak = shoulder[at] > np.maximum(SHOULDER_SHARE * lesser[at], SHOULDER_SCALES * scale)
    at = at[(np.minimum(sizes, lesser)[at] > THRESHOLD * scale) & ~is_peak]
    # The times of all columns on one rising axis, too far apart for a cycle to reach across.
    axis = np.broadcast_to(times, values.shape)[observed] - times.min()
    axis += columns.column * (axis.max() + 3 * max(cycles, default=0) + 1)
    for cycle in cycles:
        at = at[_count_echoes(residuals, axis, at, cycle) < FEWEST_ECHOES]
    # A reading between two spikes only looks like one.
    at = at[~(np.isin(at - 1, at) & np.isin(at + 1, at))]
    spikes.flat[np.flatnonzero(observed)[at]] = True
    return spikes


def _studentised_residuals(values: np.ndarray, observed: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The leave-one-out residual `(y − z) / (1 − h)` over its deviation `1 / √(1 − h)`, which is larger by a gap."""
    cells = torch.from_numpy(np.where(observed, values, np.nan).astype(float))
    posterior = whittaker_posterior(cells, ALPHA, times=torch.tensor(times), order=ORDER, check=False)
    residuals = (cells - posterior.mean) / (1 - posterior.leverage).clamp_min(1e-12).sqrt()
    return residuals.numpy()[observed]


def _count_echoes(residuals: np.ndarray, axis: np.ndarray, at: np.ndarray, cycle: float) -> np.ndarray:
    wanted = axis[at, None] + cycle * np.array([-2, -1, 1, 2])
    found = np.searchsorted(axis, wanted - 0.5).clip(max=len(axis) - 1)
    is_echo = (np.abs(axis[found] - wanted) <= 0.5) & (residuals[found] / residuals[at, None] >= ECHO_SHARE)
    return is_echo.sum(axis=1)


def _resolution(steps: np.ndarray, columns: Columns) -> np.ndarray:
    """Half the smallest change, so that the last digit's flicker is no spike. A single change tells nothing."""
    changes = columns.mean(steps > 0) * (columns.stop - columns.start)
    return (
        np.where(changes > 2.5, columns.quantile(np.where(steps > 0, steps, np.inf), 0), 1e-9 * columns.mean(steps)) / 2
    )


def _is_showery(readings: np.ndarray, sizes: np.ndarray, columns: Columns) -> np.ndarray:
    """Whether the column is like rain, in which any reading may stand alone."""
    is_often_dry = (columns.mean(readings == 0) >= LEAST_DRY) & (columns.quantile(readings, 0.01) >= 0)
    # Clipped, or one wild reading would make any column rough.
    top = columns.quantile(readings, 0.99)
    roughness = columns.mean(np.minimum(sizes, top))
    return is_often_dry & (roughness >= LEAST_ROUGHNESS * columns.mean(np.minimum(readings, top)))
