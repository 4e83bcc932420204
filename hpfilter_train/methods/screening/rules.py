"""The rules in their order, on the channels whose kind they suit."""

from dataclasses import dataclass

import numpy as np
import torch

from hpfilter_train.data.gaps import nearest_observations
from hpfilter_train.data.quantities import Kind
from hpfilter_train.data.rejections import Reason
from hpfilter_train.data.series import SECONDS, Series
from hpfilter_train.methods.screening.spikes import find_spikes
from hpfilter_train.methods.screening.stuck import find_stuck

# Codes and held values jump and rest by nature. An angle jumps at north, and a total rests while nothing flows.
MAY_SPIKE = (Kind.PLAIN, Kind.AMOUNT, Kind.TOTAL)
MAY_STICK = (Kind.PLAIN, Kind.AMOUNT, Kind.ANGLE)
# A day, a week and a year in seconds. Each counts as a cycle if it has this many steps.
CYCLES, FEWEST_STEPS = (86400, 7 * 86400, 12 * SECONDS["months"]), 4


@dataclass(frozen=True)
class Rules:
    """A `Screen`. It holds no data, so it can be sent to a cluster's workers."""

    kinds: tuple[Kind, ...]  # of each channel
    spikes: bool = False
    stuck: bool = False
    margin: int = 0

    def __call__(self, series: Series) -> np.ndarray:
        reasons = np.zeros(series.values.shape, np.uint8)
        is_real = series.real_steps()
        for index, kind in enumerate(self.kinds):
            values, own = series.values[..., index], reasons[..., index]
            if self.stuck and kind in MAY_STICK:
                own[find_stuck(values)] = Reason.STUCK
            if self.spikes and kind in MAY_SPIKE:
                own[find_spikes(np.where(own > 0, np.nan, values), series.times, _cycles(series))] = Reason.SPIKE
            if self.margin:
                gaps = (_missing(values) | (own > 0)) & is_real
                own[_near(gaps, self.margin) & ~gaps & is_real] = Reason.MARGIN
        return reasons


def _cycles(series: Series) -> list[float]:
    if series.dates is None:
        return []
    steps = (seconds / series.step.size / SECONDS[series.step.unit] for seconds in CYCLES)
    return [cycle for cycle in steps if cycle >= FEWEST_STEPS]


def _missing(values: np.ndarray) -> np.ndarray:
    """The empty cells of `values [N, T]`, but for those between the readings of a channel that is read less often."""
    seen, length = ~np.isnan(values), values.shape[1]
    near = nearest_observations(torch.from_numpy(seen))
    before, after = near.left.where(near.has_left, -1).numpy(), near.right.where(near.has_right, length).numpy()
    has_earlier = seen[:, 1:] & (before[:, :-1] >= 0)
    spacing = np.min(np.arange(1, length) - before[:, :-1], axis=1, where=has_earlier, initial=length, keepdims=True)
    return after - before > spacing


def _near(cells: np.ndarray, steps: int) -> np.ndarray:
    """Whether one of `cells [N, T]` lies within so many steps."""
    summed = np.pad(cells.cumsum(axis=1), ((0, 0), (1, 0)))
    step, length = np.arange(cells.shape[1]), cells.shape[1]
    steps = min(steps, length)
    return summed[:, np.minimum(step + steps + 1, length)] > summed[:, np.maximum(step - steps, 0)]
