"""A column's trend beyond its last observation, as far as a rolling-origin backtest on that column supports it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend import curves

FEWEST_OBSERVATIONS = 12
# The record is averaged in this many blocks, which removes noise. A slope is taken over up to WINDOW of them, and is
# tested HORIZON blocks ahead, from at least FEWEST_ORIGINS.
BLOCKS, WINDOW, HORIZON, FEWEST_ORIGINS = 24, 8, 4, 4
# The trend's backtest error, as a share of that of the last value: a random walk rarely gets below the first by
# chance, and from the second on the trend is carried in full.
CHANCE_ERROR, SURE_ERROR = 0.6, 0.35
# It is carried for at most this share of the record's length.
FURTHEST = 0.5
# For the level at the last observation.
LEVEL_ALPHA = 2.0


@dataclass(frozen=True)
class Trend:
    end: float  # the time of the last observation
    level: float  # there
    slope: float
    furthest: float
    trust: float  # from 0 to 1
    error_rate: float  # the backtest's root mean square error, divided by its horizon
    noise: float  # the deviation of an observation from the level

    @classmethod
    def of(cls, values: np.ndarray, times: np.ndarray) -> Trend | None:
        """From a column's observations, without their cycles, at rising `times`. None if they are too few."""
        if len(values) < FEWEST_OBSERVATIONS:
            return None
        span = times[-1] - times[0]
        block = np.minimum((times - times[0]) / span * BLOCKS, BLOCKS - 1).astype(int)
        counts = np.bincount(block)
        means, centres = (np.bincount(block, array)[counts > 0] / counts[counts > 0] for array in (values, times))
        window, horizon = (max(round(blocks * len(means) / BLOCKS), 1) for blocks in (WINDOW, HORIZON))
        now = np.arange(horizon, len(means))
        then = np.maximum(now - window, 0)
        slopes = (means[now] - means[then]) / (centres[now] - centres[then])
        origins = now[:-horizon]
        if len(origins) < FEWEST_ORIGINS:
            return None

        change, ahead = (array[origins + horizon] - array[origins] for array in (means, centres))
        errors = change - slopes[:-horizon] * ahead
        # The last origins are judged by themselves too, since a rise may have come to an end.
        parts = (slice(None), slice(-horizon, None))
        ratio = max(np.abs(errors[part]).sum() / (np.abs(change[part]).sum() + 1e-12) for part in parts)
        trust = float(np.interp(ratio, [SURE_ERROR, CHANCE_ERROR], [1, 0]))

        slope = slopes[-1]
        rest = values - slope * (times - times[-1])
        level = curves.smooth(rest[None, :, None], times[None], LEVEL_ALPHA).ravel()
        error_rate = np.sqrt(np.mean((errors / ahead) ** 2))
        return cls(times[-1], level[-1], slope, FURTHEST * span, trust, error_rate, np.std(rest - level))

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The forecast; its weight against a fill that knows no trend; and the deviation that the trend adds."""
        distance = times - self.end
        rise = self.slope * np.minimum(distance, self.furthest)
        # A rise that is lost in the noise is not worth giving up the other members for.
        weight = self.trust * rise**2 / (rise**2 + self.noise**2 + 1e-12)
        not_carried = self.slope * distance - weight * rise
        own_error = weight * np.hypot(self.error_rate * distance, self.noise)
        return self.level + rise, weight, np.hypot(own_error, self.trust * not_carried / 2)
