"""One time axis for several series. Each of their steps gets a slot on it.

`times` is `[1 or N, T]`, counted in the usual step, and `real` is False in the padding.
"""

import numpy as np

from hpfilter_train.data.series import Series, Step
from hpfilter_train.data.splits import acquisitions

# Series share an axis only if their own steps take up this share of it.
LEAST_OCCUPANCY = 0.2
# A small panel may be emptier, as when short records lie beside one long reference.
LEAST_OCCUPANCY_IF_SMALL, SMALL = 0.02, 500_000  # steps of all series
# A series is regular if this share of its steps is a whole number of the usual step, to within PLAY of one.
REGULAR_SHARE, PLAY = 0.9, 0.25
# How far a regular series may drift off its first phase, in steps; and the share of steps that may share a slot.
DRIFT, MOST_COLLISIONS = 0.4, 0.02


def common_axis(times: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Each step's slot, and the slots' times. None if the series have too few times in common."""
    for slots, axis in (_on_lattice(times, real), _on_acquisitions(times, real)):
        if axis is None:
            continue
        collisions = ((np.diff(slots) == 0) & real[:, 1:]).sum() / real.sum()
        size = len(times) * len(axis)
        # On an axis much longer than the longest series, they would only take turns.
        is_nested = size <= SMALL and len(axis) <= 2 * times.shape[1]
        occupancy = LEAST_OCCUPANCY_IF_SMALL if is_nested else LEAST_OCCUPANCY
        if real.sum() >= occupancy * size and collisions <= MOST_COLLISIONS:
            return slots, axis
    return np.arange(times.shape[1])[None], None


def _on_lattice(times: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Regular series go on equal steps, their absent rows included, even if each logs at a minute of its own."""
    steps = np.diff(times)[real[:, 1:]]
    # The series start at different phases of the step; the widest hole between those is where to cut.
    phases = np.sort(times[:, 0] % 1)
    holes = np.diff(phases, append=phases[0] + 1)
    centre = phases[holes.argmax()] + holes.max() / 2 + 0.5
    shifted = times - (times[:, :1] - np.rint(times[:, :1] - centre))
    slots = np.rint(shifted - shifted[:, 0].min()).astype(int)
    slots = np.maximum.accumulate(np.where(real, slots, 0), axis=1)
    on_step = np.abs(shifted - np.rint(shifted))[real] <= DRIFT
    whole = np.abs(steps - np.rint(steps)) <= PLAY
    is_regular = steps.size > 0 and min(whole.mean(), on_step.mean()) >= REGULAR_SHARE
    if not is_regular or slots.max() > real.size / LEAST_OCCUPANCY:
        return slots, None
    return slots, np.arange(slots.max() + 1.0)


def _on_acquisitions(times: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Irregular series get a slot for each time that any of them has."""
    if len(times) == 1:
        return np.arange(times.shape[1])[None], times[0]
    clock = Series(np.empty((*times.shape, 0)), times, Step(1, "units"), (), lengths=real.sum(axis=1))
    slots = np.maximum.accumulate(acquisitions(clock), axis=1)
    axis = np.full(slots.max() + 1, np.inf)
    np.minimum.at(axis, slots[real], times[real])
    return slots, axis
