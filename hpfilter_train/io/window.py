"""The stretch of time that a fill returns."""

from dataclasses import dataclass

import numpy as np

# Plain numbers on a grid differ from those that were typed by this share at most.
ROUNDING = 1e-12


@dataclass(frozen=True)
class TimeWindow:
    """Its ends belong to it. They are on the timeline's clock, and None where it is open."""

    since: np.datetime64 | np.float64 | None = None
    until: np.datetime64 | np.float64 | None = None

    @property
    def is_whole(self) -> bool:
        return self.since is None and self.until is None

    def holds(self, clock: np.ndarray) -> np.ndarray:
        play = np.timedelta64(0, "s") if clock.dtype.kind == "M" else ROUNDING * np.abs(clock)
        inside = np.ones(clock.shape, bool)
        if self.since is not None:
            inside &= clock + play >= self.since
        if self.until is not None:
            inside &= clock - play <= self.until
        return inside
