"""Records: many short series of one kind, such as patients or fields. Each is filled from the shape that all share.

The other members see each column on its own scale. These see the data's units, and count steps from a record's start.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.gaussian import Gaussian
from hpfilter_train.methods.blend.static_covariates import slopes_by_date
from hpfilter_train.methods.scaling import Scaling

# The members' names begin with this.
RECORDS = "records/"
# Series are records if there are this many, and as many as they have steps, but they have no more steps than this.
FEWEST_RECORDS, MOST_STEPS = 50, 1000
# A column with fewer observations does not show how far it varies.
FEWEST_FOR_SPREAD = 8
# In a channel such as GDP, the 90th percentile of the columns' deviations is over this many times the 10th.
UNLIKE_SIZES = 100.0
# Series keep their common dates if the longest spans this share of them.
SHARED_SPAN = 2 / 3
# Values are compressed from about this many mean absolute deviations off the median.
LINEAR_WITHIN = 3.0
# One Gaussian takes at most so many channels, entries, and observations of the mean record. Its cost is cubic in these.
MOST_CHANNELS, MOST_ENTRIES, MOST_OBSERVED = 48, 1700, 340
# A longer record is cut into windows, each of which starts this share of its length after the last.
STRIDE = 2 / 3


def are_records(lengths: np.ndarray) -> bool:
    return len(lengths) >= FEWEST_RECORDS and 2 <= lengths.max() <= min(len(lengths), MOST_STEPS)


def is_alike_in_size(values: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """`[C]`, from `values [N, T, C]` and their columns' `spread [N, 1, C]`."""
    is_known = ((~np.isnan(values)).sum(axis=1) >= FEWEST_FOR_SPREAD) & (spread[:, 0] > 0)
    spreads = (own[known] for own, known in zip(spread[:, 0].T, is_known.T, strict=True))
    return np.array([not len(own) or np.quantile(own, 0.9) <= UNLIKE_SIZES * np.quantile(own, 0.1) for own in spreads])


def record_scaling(values: np.ndarray) -> Scaling:
    """Each column's own, but one with few observations also gets a share of the deviation that others have."""
    own = Scaling.of(values, axis=1)
    usual = np.array([np.median(spread[spread > 0]) if spread.any() else 0 for spread in own.spread[:, 0].T])
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True)
    borrows = (counts > 0) & (counts < FEWEST_FOR_SPREAD) & is_alike_in_size(values, own.spread)
    return Scaling(own.centre, np.hypot(own.spread, borrows * usual / np.sqrt(np.maximum(counts, 1))))


@dataclass(frozen=True)
class Records:
    """All records of a file, and where those of a panel lie among them. A panel for validation holds only some."""

    values: np.ndarray  # [all, L, C] in the data's units
    is_alike: np.ndarray  # [C], see UNLIKE_SIZES
    rows: np.ndarray  # [N], each of the panel's series among the `values`
    steps: np.ndarray  # [N, T], each of the panel's steps in its record; −1 outside it
    scaling: Scaling  # of the panel

    @classmethod
    def of(cls, standard: np.ndarray, scaling: Scaling, places: np.ndarray, within: np.ndarray) -> Records:
        """From a panel's values and scaling; its steps' whole-numbered `places`; and which are `within` a series."""
        places = np.broadcast_to(places, within.shape)
        first = np.where(within, places, places.max()).min(axis=1, keepdims=True)
        if (places - first)[within].max() < SHARED_SPAN * np.ptp(places[within]):
            places = places - first
        steps = np.where(within, places, -1)
        own = scaling.centre + scaling.spread * standard
        values = np.full((len(own), steps.max() + 1, own.shape[2]), np.nan)
        row, step, channel = cells = np.nonzero(~np.isnan(own))
        values[row, steps[row, step], channel] = own[cells]
        return cls(values, is_alike_in_size(own, scaling.spread), np.arange(len(own)), steps, scaling)

    def part(self, rows: np.ndarray | slice, steps: np.ndarray | slice) -> Records:
        scaling = Scaling(self.scaling.centre[rows], self.scaling.spread[rows])
        kept = self.steps[rows][:, steps]
        if kept.shape[1] == self.steps.shape[1]:
            return Records(self.values, self.is_alike, self.rows[rows], kept, scaling)
        # Where steps are cut off, no other record may show them.
        return Records(self.values[self.rows[rows]], self.is_alike, np.arange(len(kept)), kept, scaling)

    def members(self, standard: np.ndarray, cells: tuple[np.ndarray, ...], channel_count: int) -> dict[str, np.ndarray]:
        """The fills of the `cells`, learned from the panel's `standard` values and the records outside the panel."""
        values = self.values.copy()
        values[self.rows] = np.nan
        row, step, channel = seen = np.nonzero(~np.isnan(standard) & (self.steps >= 0)[..., None])
        centre, spread = self.scaling.centre[:, 0], self.scaling.spread[:, 0]
        visible = centre[row, channel] + spread[row, channel] * standard[seen]
        values[self.rows[row], self.steps[row, step], channel] = visible

        row, step, channel = cells
        # The blend puts linear interpolation in place of NaN.
        scale = np.where((spread > 0) & self.is_alike, spread, np.nan)[row, channel]
        members: dict[str, np.ndarray] = {}
        for names, fills in _fills(values, self.rows, channel_count):
            own = (fills[:, row, self.steps[row, step], channel] - centre[row, channel]) / scale
            members |= {RECORDS + name: fill for name, fill in zip(names, own.astype(np.float32), strict=True)}
        return members


def _fills(values: np.ndarray, rows: np.ndarray, channel_count: int) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    """The Gaussians' names and fills of the `rows`. They run again on what static covariates leave unexplained."""
    lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    is_static = ~(lowest < highest).any(axis=0) & (np.arange(values.shape[2]) >= channel_count)
    changing = values[..., ~is_static] if is_static.any() else values
    yield ("stationary", "gaussian"), gaussian_fills(changing, changing[rows])
    if is_static.any():
        static = np.nan_to_num(Scaling.of(lowest[:, is_static], axis=0).apply(lowest[:, is_static]))
        slopes = slopes_by_date(changing, static, np.arange(values.shape[1], dtype=float)[None])
        explained = np.tensordot(static, slopes, (1, 2))
        rest = changing - explained
        yield ("static/stationary", "static/gaussian"), explained[rows] + gaussian_fills(rest, rest[rows])


def gaussian_fills(examples: np.ndarray, records: np.ndarray) -> np.ndarray:
    """`[2, N, T, C]`: the `records`' conditional medians under the stationary and the free Gaussian of the `examples`.

    They stay within the range that the examples show, and are NaN in a channel that none shows.
    """
    transform = _Transform.of(examples)
    examples, records = transform.apply(examples), transform.apply(records)
    total, weights = np.zeros((2, *records.shape)), np.zeros(records.shape[1:])
    rng = np.random.default_rng(0)
    for steps, channels, weight in _tiles(~np.isnan(examples)):
        tile = (slice(None), steps, channels)
        stationary = Gaussian.coregionalised(examples[tile], rng)
        for result, gaussian in zip(total, (stationary, stationary.freed(examples[tile], rng)), strict=True):
            result[tile] += weight * gaussian.conditional_mean(records[tile])
        weights[steps, channels] += weight
    return transform.invert(total / np.where(weights > 0, weights, np.nan))


def _tiles(observed: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Groups of channels, in windows that overlap; and weights that fade toward a window's ends."""
    _, steps, width = observed.shape
    group = math.ceil(width / math.ceil(width / MOST_CHANNELS))
    for channels in (slice(first, first + group) for first in range(0, width, group)):
        per_step = observed[..., channels].sum(axis=2).mean()
        longest = min(steps, MOST_ENTRIES // group, int(MOST_OBSERVED / max(per_step, 1e-9)))
        count = 1 + math.ceil((steps - longest) / (longest * STRIDE))
        size = math.ceil(steps / (1 + (count - 1) * STRIDE))
        weight = np.minimum(np.arange(size) + 1.0, size - np.arange(size))[:, None] ** 2
        for start in np.linspace(0, steps - size, count).round().astype(int):
            if observed[:, start : start + size, channels].any():
                yield slice(start, start + size), channels, weight


@dataclass(frozen=True)
class _Transform:
    """An inverse hyperbolic sine for each channel, so that neither a skewed one nor an outlier rules the covariance."""

    inner: Scaling
    outer: Scaling
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> _Transform:
        columns = [own[~np.isnan(own)] for own in np.moveaxis(values, 2, 0)]
        median = np.array([np.median(own) if len(own) else 0 for own in columns])
        inner = Scaling(median, LINEAR_WITHIN * Scaling.of(np.abs(values - median), axis=(0, 1)).centre)
        outer = Scaling.of(np.arcsinh(inner.apply(values)), axis=(0, 1))
        return cls(inner, outer, np.fmin.reduce(values, axis=(0, 1)), np.fmax.reduce(values, axis=(0, 1)))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return self.outer.apply(np.arcsinh(self.inner.apply(values))).astype(float)

    def invert(self, values: np.ndarray) -> np.ndarray:
        own = self.inner.centre + self.inner.spread * np.sinh(self.outer.centre + self.outer.spread * values)
        return own.clip(self.lowest, self.highest)
