"""Spikes: one or two readings whose leave-one-out residuals are far beyond those around them."""

from collections.abc import Sequence
from functools import cached_property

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
# Two readings in a row may be a real peak, and a series' first or last ones a step. So these must lie further out, and
# this many times as far as this quantile of the column's steps, which a running median understates.
WILD_THRESHOLD, BEYOND_STEPS, STEP_SHARE = 4.0, 1.25, 0.998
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
    spikes = np.zeros(values.shape, bool)
    # A spike may hide a lesser one beside it, so the wild ones are sought among the readings that are left.
    for find in (_Readings.lone_spikes, _Readings.wild_ones):
        observed = np.isfinite(values) & ~spikes
        observed &= observed.sum(axis=1, keepdims=True) >= FEWEST_READINGS
        if observed.any():
            spikes[observed] = find(_Readings(values, observed, times, cycles))
    return spikes


class _Readings:
    """The `observed` values in one flat array."""

    def __init__(self, values: np.ndarray, observed: np.ndarray, times: np.ndarray, cycles: Sequence[float]) -> None:
        self.columns = columns = Columns.of(np.nonzero(observed)[0])
        self.values, self.cycles = values[observed].astype(float), cycles
        self.residuals = _studentised_residuals(values, observed, times)
        self.sizes = np.abs(self.residuals)
        resolution = _resolution(np.abs(self.values - columns.shifted(self.values, -1)), columns)
        self.least_scale = np.maximum(LEAST_SCALE * columns.quantile(self.sizes, SHARE), resolution)
        # Any shower may stand alone, but none is negative.
        self.may_spike = ~_is_showery(self.values, self.sizes, columns) | (self.values < 0)
        # The times of all columns on one rising axis, too far apart for a cycle to reach across.
        self.axis = np.broadcast_to(times, values.shape)[observed] - times.min()
        self.axis += columns.column * (self.axis.max() + 3 * max(cycles, default=0) + 1)

    def lone_spikes(self) -> np.ndarray:
        place = np.arange(len(self.values))
        is_inside = (place > self.columns.start) & (place < self.columns.stop - 1)
        # An end is not rejected here, but may show that its neighbour only lies between two spikes.
        return self._marked({1: self._standing_out(place, 1, THRESHOLD)}) & is_inside

    def wild_ones(self) -> np.ndarray:
        """Single readings and pairs, also at the ends."""
        place, found = np.arange(len(self.values)), {}
        for width in (1, 2):
            first = place[place + width <= self.columns.stop]
            found[width] = self._standing_out(first, width, WILD_THRESHOLD, BEYOND_STEPS * self._large_step)
        return self._marked(found)

    @cached_property
    def _large_step(self) -> np.ndarray:
        """Of the running median of five, in which a step lasts and a spike does not."""
        level = np.median([self.columns.shifted(self.values, by) for by in range(-2, 3)], axis=0)
        place = np.arange(len(level))
        is_inside = (place > self.columns.start + 2) & (place < self.columns.stop - 2)
        return self.columns.quantile(np.abs(level - self.columns.shifted(level, -1)) * is_inside, STEP_SHARE)

    def _standing_out(
        self, first: np.ndarray, width: int, threshold: float, least_distance: np.ndarray | None = None
    ) -> np.ndarray:
        """Those of the stretches of `width` readings from `first` that are spikes."""
        own = first + np.arange(width)[:, None]
        near, far = (self.values[self._beside(first, width, by)] for by in (1, 2))
        sign = np.sign(self.values[own] - near[0])
        lesser, greater = np.sort(sign * (self.values[own] - near[:, None]), axis=0)
        shoulder = (sign * (near - far)[:, None]).max(axis=(0, 1))
        distance = lesser.min(axis=0)
        size = np.minimum(self.sizes[own].max(axis=0), distance)
        stands_out = ((lesser > LEAST_SYMMETRY * greater) & self.may_spike[own]).all(axis=0)
        stands_out &= size > threshold * self.least_scale[first]
        if least_distance is not None:
            stands_out &= distance > least_distance[first]
        first, size, distance, shoulder = (each[stands_out] for each in (first, size, distance, shoulder))

        # The residuals beside a spike are its own doing.
        local = self.columns.local_quantile(self.sizes, first, SHARE, REACH, skip=width + 1)
        scale = np.maximum(local, self.least_scale[first])
        is_peak = shoulder > np.maximum(SHOULDER_SHARE * distance, SHOULDER_SCALES * scale)
        first = first[(size > threshold * scale) & ~is_peak]
        for cycle in self.cycles:
            first = first[_count_echoes(self.residuals, self.axis, first, cycle) < FEWEST_ECHOES]
        return first

    def _beside(self, first: np.ndarray, width: int, by: int) -> np.ndarray:
        """`[2, Q]`: the places so many before and after each stretch. At an end, one side serves for both."""
        start, stop = self.columns.start[first], self.columns.stop[first]
        before, after = np.maximum(first - by, start), np.minimum(first + width - 1 + by, stop - 1)
        return np.stack([np.where(first == start, after, before), np.where(first + width == stop, before, after)])

    def _marked(self, firsts: dict[int, np.ndarray]) -> np.ndarray:
        """From the first place of the stretches of each width. One that lies between spikes only looks like one."""
        is_found, is_spike = np.zeros((2, len(self.values)), bool)
        for width, first in firsts.items():
            is_found[first + np.arange(width)[:, None]] = True
        for width, first in firsts.items():
            is_between = is_found[self._beside(first, width, 1)].all(axis=0)
            is_spike[first[~is_between] + np.arange(width)[:, None]] = True
        return is_spike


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
