"""How errors move together: a Gaussian copula that is fitted to the errors on hidden cells.

In a gap the normal scores are a sum of Ornstein–Uhlenbeck bridges with short and long memories, which are tied to 0 at
the observations on both sides, and of smooth random waves. The channels of one series have correlated innovations,
and one common factor joins the innovations of all series at the same time.
"""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.linalg.lapack import dtbtrs
from scipy.optimize import least_squares

from hpfilter_train.data.series import Series
from hpfilter_train.methods.draws.cells import GapCells
from hpfilter_train.methods.draws.marginals import effective_gaps
from hpfilter_train.methods.stacking import rows_by_label

# In steps. The first is white noise.
MEMORIES = np.array([0.05, 2.0, 8.0, 32.0, 256.0])
# The time scales of the waves' Gaussian kernels. Each has the variance of one of the longest bridges.
WAVES = np.array([4.0, 16.0, 128.0])
COMPONENTS = len(MEMORIES) + len(WAVES)
# In a gap shorter than its memory a component has little variance, so a fit that starts from equal weights misses it.
SMOOTH_START = np.log(np.r_[MEMORIES, MEMORIES[-len(WAVES) :]] / 8)
# Pairs of cells are grouped by their lag, in octaves, and by the length of their gap.
OCTAVES, LENGTHS = 9, (4.5, 16.5, 64.5)
# The model is worked out for this many pairs of each group.
EXAMPLES = 48
# How firmly a channel's log variances keep to those of all channels, in effective gaps.
PRIOR_GAPS = 0.03
# A correlation between channels counts by half with this many effective gaps in both at once.
HALFWAY_GAPS = 3.0
LARGEST_CORRELATION = 0.9999
# Gaps that start together have waves of one frequency. The same ones come again after this many steps.
FREQUENCIES = 1021


@dataclass(frozen=True)
class Copula:
    variances: np.ndarray  # [C, COMPONENTS], of the bridges and the waves
    mixing: np.ndarray  # [C, C], a square root of the correlation between channels
    shared: np.ndarray  # [C], the variance that all gaps of a channel share: that of the mean validation error
    common: np.ndarray  # [C], the correlation between two series at the same time
    times: np.ndarray  # at which that holds; none if it is 0

    @classmethod
    def fit(cls, cells: GapCells, scores: np.ndarray, untied: np.ndarray, series: Series) -> Copula:
        """`scores` are NaN in the cells that were not hidden. Ties leave the share `untied [C]` of their variance."""
        channels = len(untied)
        pairs = _Pairs.of(cells, scores, channels)
        everything = np.arange(len(pairs.channel))
        overall = pairs.log_variances(everything, untied, np.zeros(COMPONENTS))
        by_channel = rows_by_label(pairs.channel, channels, everything)
        variances = np.exp([pairs.log_variances(rows, untied, overall) for rows in by_channel])

        is_known = np.isfinite(scores)
        sums, counts = (np.bincount(cells.gap, one) for one in (np.where(is_known, scores, 0), is_known))
        channel = cells.channel[cells.opens_gap]
        squares, count = (np.bincount(channel, one, channels) for one in (sums**2, counts))
        shared = np.minimum(squares / np.maximum(count, 1) ** 2, 0.5)
        common = _common(cells, scores, len(series), channels)
        times = np.unique(series.times) if common.any() else np.zeros(0)
        return cls(variances, _mixing(cells, scores, channels), shared, common, times)


class Scores:
    """Draws standard normal scores for the `cells`."""

    def __init__(self, copula: Copula, cells: GapCells) -> None:
        self._mixing, self._channel = copula.mixing.astype(np.float32), cells.channel
        since = np.where(cells.opens_gap, cells.before, np.diff(cells.time, prepend=0))
        # Each bridge is an autoregression whose coefficient and noise follow from the times to its two ends.
        self._noise = np.sqrt(_bridges(since, 0, cells.after))
        carried = _bridges(np.inf, since, cells.after) / _bridges(np.inf, 0, since + cells.after)
        self._system = np.ones((2, carried.size), order="F")
        self._system[1] = np.roll(-(carried * ~cells.opens_gap).ravel(), -1)
        variances = copula.variances[cells.channel].T
        own = _covariance(cells.before, 0, cells.after)
        total = (variances * own).sum(axis=0)
        self._envelopes, self._gap = np.sqrt(own[len(MEMORIES) :]), cells.gap
        self._elapsed = (cells.time - cells.time[cells.opens_gap][self._gap]).astype(np.float32)
        shared = copula.shared[cells.channel]
        self._loadings, self._shared = np.sqrt(variances * (1 - shared) / total), np.sqrt(shared)
        self._at_cells, self._at_starts = (_Innovations(copula, cells, own) for own in (slice(None), cells.opens_gap))
        self._frequency = cells.time[cells.opens_gap].astype(int)[self._gap] % FREQUENCIES

    def draw(self, rng: np.random.Generator, common_rng: np.random.Generator) -> np.ndarray:
        """Any cells take as much from `common_rng`, so equal ones give all parts of the data the same common factor."""
        if not len(self._channel):
            return np.zeros(0)
        noise = self._noise * self._at_cells.draw(len(MEMORIES), rng, common_rng)
        bridges, _ = dtbtrs(self._system, noise.reshape(-1, 1), uplo="L", diag="U")
        components = np.vstack([bridges.reshape(noise.shape), self._envelopes * self._waves(rng, common_rng)])
        shared = (self._mixing @ common_rng.standard_normal(len(self._mixing)))[self._channel]
        return (self._loadings * components).sum(axis=0) + self._shared * shared

    def _waves(self, rng: np.random.Generator, common_rng: np.random.Generator) -> np.ndarray:
        """Random Fourier features: in each gap, a sinusoid with a normal frequency and normal coefficients."""
        frequencies = (common_rng.standard_normal((len(WAVES), FREQUENCIES)) / WAVES[:, None]).astype(np.float32)
        phases = frequencies[:, self._frequency] * self._elapsed
        coefficients = self._at_starts.draw(2 * len(WAVES), rng, common_rng)[:, self._gap]
        return coefficients[: len(WAVES)] * np.cos(phases) + coefficients[len(WAVES) :] * np.sin(phases)


class _Innovations:
    """Standard normal noise for the `chosen` cells, correlated among the channels and the series at one time."""

    def __init__(self, copula: Copula, cells: GapCells, chosen: np.ndarray | slice) -> None:
        self._mixing, self._times = copula.mixing.T.astype(np.float32), len(copula.times)
        self._channel, time = cells.channel[chosen], cells.time[chosen]
        moments, self._moment = np.unique(cells.moment[chosen], return_inverse=True)
        self._moments = len(moments)
        self._time = np.searchsorted(copula.times, time).clip(max=self._times - 1)
        common = copula.common[self._channel] * np.isin(time, copula.times)
        self._of_own, self._of_common = np.sqrt([1 - common, common]).astype(np.float32)

    def draw(self, count: int, rng: np.random.Generator, common_rng: np.random.Generator) -> np.ndarray:
        """`[count, cells]`"""
        own = self._correlated(rng, count, self._moments, self._moment)
        if not self._times:
            return own
        return self._of_own * own + self._of_common * self._correlated(common_rng, count, self._times, self._time)

    def _correlated(self, rng: np.random.Generator, count: int, groups: int, group: np.ndarray) -> np.ndarray:
        channels = len(self._mixing)
        noise = rng.standard_normal((count * groups, channels), np.float32) @ self._mixing
        return noise.reshape(count, -1).take(group * channels + self._channel, axis=1)


def _covariance(before: np.ndarray, lag: np.ndarray | float, after: np.ndarray) -> np.ndarray:
    """`[COMPONENTS, cells]`: that of the bridges, and then that of the waves."""
    envelopes = np.sqrt(_bridges(before, 0, lag + after) * _bridges(before + lag, 0, after))[-len(WAVES) :]
    return np.vstack([_bridges(before, lag, after), envelopes * np.exp(-((lag / WAVES[:, None]) ** 2) / 2)])


def _bridges(before: np.ndarray | float, lag: np.ndarray | float, after: np.ndarray) -> np.ndarray:
    """`[MEMORIES, cells]`: the covariance at two times, `before` from the gap's start and `after` from its end."""
    rate = 1 / MEMORIES[:, None]
    ends = np.expm1(-2 * rate * before) * np.expm1(-2 * rate * after)
    return ends * np.exp(-rate * lag) / -np.expm1(-2 * rate * (before + lag + after))


@dataclass(frozen=True)
class _Pairs:
    """Pairs of hidden cells in one gap, in groups."""

    channel: np.ndarray
    gaps: np.ndarray  # the effective number
    correlation: np.ndarray
    # [groups, 3, EXAMPLES, COMPONENTS]: for some of the pairs, each component's covariance and two variances.
    moments: np.ndarray

    @classmethod
    def of(cls, cells: GapCells, scores: np.ndarray, channels: int) -> _Pairs:
        known, gap, rng = np.flatnonzero(np.isfinite(scores)), cells.gap, np.random.default_rng(0)
        length = np.searchsorted(LENGTHS, cells.before + cells.after)
        found = []
        for octave in range(OCTAVES):
            # Lags from the whole octave, so that a daily cycle does not stand for all of them.
            later = known + rng.integers(2**octave, 2 ** (octave + 1), len(known))
            first, second = known[later < len(cells)], later[later < len(cells)]
            is_pair = (gap[first] == gap[second]) & np.isfinite(scores[second])
            first, second = first[is_pair], second[is_pair]
            labels = cells.channel[first] * (len(LENGTHS) + 1) + length[first]
            for rows in rows_by_label(labels, channels * (len(LENGTHS) + 1), np.arange(len(first))):
                if len(rows):
                    found.append(_group(cells, scores, gap, first[rows], second[rows]))
        if not found:
            return cls(np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros((0, 3, EXAMPLES, COMPONENTS)))
        return cls(*map(np.array, zip(*found, strict=True)))

    def log_variances(self, rows: np.ndarray, untied: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Weighted least squares on Fisher's z of the groups' correlations."""
        weights, kept = np.sqrt(self.gaps[rows]), untied[self.channel[rows]]
        wanted, moments = _fisher(self.correlation[rows]), self.moments[rows]

        def misfit(logs: np.ndarray) -> np.ndarray:
            covariance, one, other = np.moveaxis(moments @ np.exp(logs - logs.max()), 1, 0)
            latent = (covariance / np.sqrt(one * other)).mean(axis=1)
            # Ties weaken a correlation. This is Mehler's series, with one term for all but the first.
            shown = kept * latent + (1 - kept) * latent**3
            return np.r_[weights * (_fisher(shown) - wanted), np.sqrt(PRIOR_GAPS) * (logs - prior)]

        fits = (least_squares(misfit, start, ftol=1e-3) for start in (prior, SMOOTH_START))
        return min(fits, key=attrgetter("cost")).x


def _group(
    cells: GapCells, scores: np.ndarray, gap: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[int, float, float, np.ndarray]:
    """The fields of `_Pairs`. Cells count as their errors do in a sum."""
    weights = np.sqrt(cells.weight[first] * cells.weight[second])
    one, other = scores[first], scores[second]
    # The usual step between neighbours is to be right, and their squares would be ruled by a few jumps.
    power = 1 if second[0] - first[0] == 1 else 2
    apart, together = ((weights @ np.abs(one + sign * other) ** power) ** (2 / power) for sign in (-1, 1))
    correlation = (together - apart) / max(together + apart, 1e-30)
    gaps = effective_gaps(gap[first], weights)
    examples = np.random.default_rng(0).choice(len(first), EXAMPLES, p=weights / weights.sum())
    first, second = first[examples], second[examples]
    moments = [
        _covariance(cells.before[start], cells.time[end] - cells.time[start], cells.after[end]).T
        for start, end in ((first, second), (first, first), (second, second))
    ]
    return cells.channel[first[0]], gaps, correlation, np.array(moments)


def _fisher(correlation: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlation, -LARGEST_CORRELATION, LARGEST_CORRELATION))


def _common(cells: GapCells, scores: np.ndarray, rows: int, channels: int) -> np.ndarray:
    """The intraclass correlation of the cells that one fold of so many `rows` hides at one time, in each channel."""
    known = np.flatnonzero(np.isfinite(scores))
    times, time = np.unique(cells.time[known], return_inverse=True)
    fold, scores = cells.row[known] // rows, scores[known]
    labels, group = np.unique((fold * len(times) + time) * channels + cells.channel[known], return_inverse=True)
    counts, sums, squares = (np.bincount(group, one) for one in (None, scores, scores**2))
    opens = np.bincount(group, np.diff(cells.gap[known], prepend=-1) > 0) > 0
    products, variances, gaps = (
        np.bincount(labels % channels, one, channels)
        for one in (sums**2 - squares, (counts - 1) * squares, opens & (counts > 1))
    )
    return np.clip(products / np.maximum(variances, 1e-30), 0, 1) * gaps / (gaps + HALFWAY_GAPS)


def _mixing(cells: GapCells, scores: np.ndarray, channels: int) -> np.ndarray:
    known = np.flatnonzero(np.isfinite(scores))
    times, time = np.unique(cells.moment[known], return_inverse=True)
    table, is_known, opens = np.zeros((3, len(times), channels))
    place = (time, cells.channel[known])
    table[place], is_known[place] = scores[known], 1
    opens[place] = np.diff(cells.gap[known], prepend=-1) > 0
    squares = (table**2).T @ is_known
    correlation = table.T @ table / np.maximum(np.sqrt(squares * squares.T), 1e-30)
    gaps = np.maximum(opens.T @ is_known, is_known.T @ opens)
    correlation *= gaps / (gaps + HALFWAY_GAPS)
    np.fill_diagonal(correlation, 1)
    # Correlations from different cells need not fit together.
    eigenvalues, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(eigenvalues, 0)) @ vectors.T
    return root / np.linalg.norm(root, axis=1, keepdims=True)
