"""A masking for training windows that draws its gaps from those of the whole file."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpfilter_train.data.own_gaps import LONGEST_MADE_UP, MADE_UP_SHARE, enumerate_groups, inner_gaps

# The gaps are collected from about this many cells.
MOST_CELLS = 4_000_000
# A gap is shortened to this share of the window, which leaves observations to fill it from.
LONGEST_SHARE = 0.5
# Of the made-up gaps, this share hides all channels at once, as an outage does.
OUTAGE_SHARE = 0.25


@dataclass(frozen=True)
class GapCopies:
    """Hides about the share `rate` of the cells, in copies of known gaps and in a few made-up ones of any length.

    Gaps that begin together in one series are one event, and are copied together.
    """

    rate: float
    channel: np.ndarray  # of each run, ordered by event
    length: np.ndarray
    first_run: np.ndarray  # of each event, and then the number of runs

    @classmethod
    def of(cls, observed: np.ndarray, rate: float) -> GapCopies:
        """From the gaps of `observed [N, T, C]`."""
        observed = observed[:: observed.size // MOST_CELLS + 1]
        steps = observed.shape[1]
        series, channel, start, length = inner_gaps(observed)
        event = series * steps + start
        order = np.argsort(event, kind="stable")
        runs_per_event = np.unique(event, return_counts=True)[1]
        return cls(rate, channel[order], length[order], np.r_[0, runs_per_event.cumsum()])

    def __call__(self, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        longest = max(1, int(LONGEST_SHARE * observed.shape[1]))
        # Gaps overlap, so a cell is spared with probability exp(−cover).
        cover = -np.log1p(-self.rate)
        made_up = MADE_UP_SHARE if len(self.length) else 1.0
        hidden = _made_up(observed.shape, (1 - OUTAGE_SHARE) * made_up * cover, longest, rng)
        hidden |= _made_up((*observed.shape[:2], 1), OUTAGE_SHARE * made_up * cover, longest, rng)
        if len(self.length):
            hidden |= self._copies(observed.shape, (1 - made_up) * cover, longest, rng)
        return hidden & observed

    def _copies(self, shape: tuple[int, ...], cover: float, longest: int, rng: np.random.Generator) -> np.ndarray:
        windows, steps, channels = shape
        events = len(self.first_run) - 1
        cells_per_event = np.minimum(self.length, longest).sum() / events
        count = rng.poisson(cover * windows * (steps + longest) * channels / cells_per_event)
        drawn = rng.integers(events, size=count)
        copy, within_event = enumerate_groups(self.first_run[drawn + 1] - self.first_run[drawn])
        run = self.first_run[drawn][copy] + within_event
        window = rng.integers(windows, size=count)[copy]
        start = rng.integers(-longest, steps, count)[copy]
        return mark_runs(shape, window, self.channel[run], start, np.minimum(self.length[run], longest))


def _made_up(shape: tuple[int, ...], cover: float, longest: int, rng: np.random.Generator) -> np.ndarray:
    return random_runs(shape, np.arange(1, min(longest, LONGEST_MADE_UP) + 1), cover, rng)


def random_runs(shape: tuple[int, ...], sizes: np.ndarray, cover: float, rng: np.random.Generator) -> np.ndarray:
    """A mask `[B, T, C]` with `cover` runs over each cell on average. Each of the `sizes` hides as many cells."""
    series, steps, channels = shape
    longest = int(sizes[-1])
    odds = (1 / sizes) / (1 / sizes).sum()
    # Runs may start before the series does, so that its first cells are hidden as often as the rest.
    count = rng.poisson(cover * series * channels * (steps + longest) / (sizes @ odds))
    lengths = rng.choice(sizes, count, p=odds)
    starts = rng.integers(-longest, steps, count)
    series_of_run = rng.integers(series, size=count)
    channel_of_run = rng.integers(channels, size=count)
    return mark_runs(shape, series_of_run, channel_of_run, starts, lengths)


def mark_runs(
    shape: tuple[int, ...], series: np.ndarray, channel: np.ndarray, start: np.ndarray, length: np.ndarray
) -> np.ndarray:
    """A mask `[B, T, C]` that is True in these runs, as far as they lie inside it."""
    run, within_run = enumerate_groups(length)
    step = start[run] + within_run
    inside = (step >= 0) & (step < shape[1])
    run, step = run[inside], step[inside]
    hidden = np.zeros(shape, bool)
    hidden[series[run], step, channel[run]] = True
    return hidden
