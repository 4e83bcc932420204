"""Ways to hide observations. Each maps `observed [B, T, C]` and a generator to the `hidden` cells among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from hpfilter_train.checks import require_count, require_fraction
from hpfilter_train.data.gap_copies import OUTAGE_SHARE, GapCopies, random_runs
from hpfilter_train.data.own_gaps import like_own_gaps

Masking = Callable[[np.ndarray, np.random.Generator], np.ndarray]
# Copies of a few long gaps may hide this multiple of the rate before some are left out.
MOST_EXCESS = 1.2


@runtime_checkable
class FollowsGaps(Protocol):
    """A masking that takes its shapes from the whole data, since a training window shows too few of their gaps."""

    def for_data(self, observed: np.ndarray) -> Masking: ...


@dataclass(frozen=True)
class _Rate:
    rate: float

    def __post_init__(self) -> None:
        require_fraction("masking.rate", self.rate)


class CellMasking(_Rate):
    """Masking completely at random (MCAR): single cells, each on its own.

    >>> import numpy as np
    >>> from hpfilter_train.data import CellMasking
    >>> hidden = CellMasking(0.2)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> round(float(hidden.mean()), 1)
    0.2
    """

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return observed & (rng.random(observed.shape, dtype=np.float32) < self.rate)


class DateMasking(_Rate):
    """Masking of time steps: all channels of a series at a date, as a cloud takes them.

    >>> import numpy as np
    >>> from hpfilter_train.data import DateMasking
    >>> hidden = DateMasking(0.2)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> bool((hidden.any(axis=2) == hidden.all(axis=2)).all())
    True
    """

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return observed & (rng.random((*observed.shape[:2], 1)) < self.rate)


@dataclass(frozen=True)
class RunMasking(_Rate):
    """Block masking: runs of 2 to `max_length` steps, in one channel or, a quarter of the time, in all.

    >>> import numpy as np
    >>> from hpfilter_train.data import RunMasking
    >>> hidden = RunMasking(0.2, max_length=12)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> round(float(hidden.mean()), 1)
    0.2
    """

    max_length: int = 24

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("masking.max_length", self.max_length, 2)

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        alone = self._runs(observed.shape, (1 - OUTAGE_SHARE) * self._cover, rng)
        together = self._runs((*observed.shape[:2], 1), OUTAGE_SHARE * self._cover, rng)
        return observed & (alone | together)

    @property
    def _cover(self) -> float:
        """The runs over a cell, on average. They overlap, so it is spared with probability exp(−cover)."""
        return -np.log1p(-self.rate)

    def _runs(self, shape: tuple[int, ...], cover: float, rng: np.random.Generator) -> np.ndarray:
        longest = max(2, min(self.max_length, shape[1] // 4))
        return random_runs(shape, np.arange(2, longest + 1), cover, rng)


class DateRunMasking(RunMasking):
    """Block masking: runs of 2 to `max_length` dates in all channels, as a cloudy season takes them.

    >>> import numpy as np
    >>> from hpfilter_train.data import DateRunMasking
    >>> hidden = DateRunMasking(0.2)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> bool((hidden.any(axis=2) == hidden.all(axis=2)).all())
    True
    """

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return observed & self._runs((*observed.shape[:2], 1), self._cover, rng)


class MixedMasking(RunMasking):
    """Point and block masking: single cells and runs, half each.

    >>> import numpy as np
    >>> from hpfilter_train.data import MixedMasking
    >>> hidden = MixedMasking(0.2)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> round(float(hidden.mean()), 1)
    0.2
    """

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        half = 1 - (1 - self.rate) ** 0.5
        return CellMasking(half)(observed, rng) | RunMasking(half, self.max_length)(observed, rng)


@dataclass(frozen=True)
class OwnGapMasking(_Rate):
    """Masking with copies of the data's own gaps, moved in time. It assumes that gaps do not depend on the values.

    With a `max_length`, it hides single cells and runs up to that instead.

    >>> import numpy as np
    >>> from hpfilter_train.data import OwnGapMasking
    >>> observed = np.arange(400).reshape(1, 400, 1) % 100 >= 10
    >>> hidden = OwnGapMasking(0.2)(observed, np.random.default_rng(0))
    >>> bool(hidden.any() and observed[hidden].all())
    True
    """

    max_length: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_length is not None:
            require_count("masking.max_length", self.max_length, 2)

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.max_length is not None:
            return MixedMasking(self.rate, self.max_length)(observed, rng)
        return _thinned(like_own_gaps(observed, rng, self.rate), self.rate * observed.sum(), rng)

    def for_data(self, observed: np.ndarray) -> Masking:
        return self if self.max_length is not None else GapCopies.of(observed, self.rate)


def _thinned(hidden: np.ndarray, wanted: float, rng: np.random.Generator) -> np.ndarray:
    """About `wanted` of the cells, in whole runs. The more are hidden, the less the data look like those of a fill."""
    if hidden.sum() <= MOST_EXCESS * wanted:
        return hidden
    steps = np.arange(hidden.shape[1])[:, None]
    start = np.maximum.accumulate(np.where(hidden, 0, steps), axis=1)
    # Runs that start together stay or go together.
    kept = hidden & (rng.random(len(steps)) < wanted / hidden.sum())[start]
    return kept if kept.any() else hidden


class CloudMasking(DateMasking):
    """Cloud masking: whole dates, in training in spells as long as the data's own cloudy ones.

    >>> import numpy as np
    >>> from hpfilter_train.data import CloudMasking
    >>> CloudMasking(0.2)(np.ones((3, 50, 2), bool), np.random.default_rng(0)).shape
    (3, 50, 2)
    """

    def for_data(self, observed: np.ndarray) -> Masking:
        return partial(_by_date, GapCopies.of(observed.max(axis=2, keepdims=True), self.rate))


def _by_date(masking: Masking, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return observed & masking(observed.max(axis=2, keepdims=True), rng)
