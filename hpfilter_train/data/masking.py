"""Ways to hide observations. Each maps `observed [B, T, C]` and a generator to the `hidden` cells among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpfilter_train.building import require_count, require_fraction
from hpfilter_train.data.own_gaps import like_own_clouds, like_own_gaps
from hpfilter_train.data.series import Series

Masking = Callable[[np.ndarray, np.random.Generator], np.ndarray]
# Copies of a few long gaps may hide this multiple of the rate before some are left out.
MOST_EXCESS = 1.2
# Of the runs, this share hides all channels at once, as an outage does.
OUTAGE_SHARE = 0.25


@dataclass(frozen=True)
class _Rate:
    rate: float

    def __post_init__(self) -> None:
        require_fraction("masking.rate", self.rate)


class CellMasking(_Rate):
    """Single cells, each on its own.

    >>> hidden = CellMasking(0.2)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> round(float(hidden.mean()), 1)
    0.2
    """

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return observed & (rng.random(observed.shape, dtype=np.float32) < self.rate)


class DateMasking(_Rate):
    """All channels of a series at a date, as a cloud takes them.

    >>> hidden = DateMasking(0.2)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> bool((hidden.any(axis=2) == hidden.all(axis=2)).all())
    True
    """

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return observed & (rng.random((*observed.shape[:2], 1)) < self.rate)


@dataclass(frozen=True)
class RunMasking(_Rate):
    """Runs of 2 to `max_length` steps, in one channel or, a quarter of the time, in all.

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
        series, steps, channels = shape
        longest = max(2, min(self.max_length, steps // 4))
        sizes = np.arange(2, longest + 1)
        # Runs of each size then hide as many cells.
        odds = (1 / sizes) / (1 / sizes).sum()
        # Runs may start before the series does, so that its first cells are hidden as often as the rest.
        count = rng.poisson(cover * series * channels * (steps + longest) / (sizes @ odds))
        lengths = rng.choice(sizes, count, p=odds)
        starts = rng.integers(-longest, steps, count)
        series_of_run = rng.integers(series, size=count)
        channel_of_run = rng.integers(channels, size=count)

        # From here on, an entry for each cell of each run.
        run = np.repeat(np.arange(count), lengths)
        within_run = np.arange(len(run)) - (lengths.cumsum() - lengths)[run]
        step = starts[run] + within_run
        inside = (step >= 0) & (step < steps)
        run, step = run[inside], step[inside]
        hidden = np.zeros(shape, bool)
        hidden[series_of_run[run], step, channel_of_run[run]] = True
        return hidden


class DateRunMasking(RunMasking):
    """Runs of 2 to `max_length` dates in all channels, as a cloudy season takes them.

    >>> hidden = DateRunMasking(0.2)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> bool((hidden.any(axis=2) == hidden.all(axis=2)).all())
    True
    """

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return observed & self._runs((*observed.shape[:2], 1), self._cover, rng)


class MixedMasking(RunMasking):
    """Single cells and runs, half each.

    >>> hidden = MixedMasking(0.2)(np.ones((50, 200, 3), bool), np.random.default_rng(0))
    >>> round(float(hidden.mean()), 1)
    0.2
    """

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        half = 1 - (1 - self.rate) ** 0.5
        return CellMasking(half)(observed, rng) | RunMasking(half, self.max_length)(observed, rng)


@dataclass(frozen=True)
class OwnGapMasking(_Rate):
    """Copies of the data's own gaps, moved in time. With a `max_length`, single cells and runs up to that instead.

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
    """In a whole image, some dates and the clouds of other dates. In lone pixels, the share `rate` of the dates.

    >>> CloudMasking(0.2)(np.ones((3, 50, 2), bool), np.random.default_rng(0)).shape
    (3, 50, 2)
    """


def hide_in_whole(masking: Masking, series: Series, turn: int, rng: np.random.Generator) -> np.ndarray:
    """The cells to hide in series that belong together. Each `turn` hides other dates of an image."""
    if isinstance(masking, CloudMasking) and series.shares_times:
        return like_own_clouds(series.observed, series.positions, turn, rng)
    return series.jointly(masking(series.observed, rng)) & series.observed
