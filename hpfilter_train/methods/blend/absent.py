"""Fills a channel that a series never shows. It is validated by hiding whole channels of the series that show them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.absent_members import SUPPORTS, AbsentFills, AbsentMembers, OfNeighbours, OfRecords
from hpfilter_train.methods.blend.panel import record_panel, with_covariates
from hpfilter_train.methods.blend.records import are_records
from hpfilter_train.methods.error_model import DEFAULT_LEVEL
from hpfilter_train.methods.method import Explanation, Method, Wrapper, explain
from hpfilter_train.methods.scaling import Scaling
from hpfilter_train.methods.scoring import Z95, normal_quantile
from hpfilter_train.methods.stacking import StackingWeights
from hpfilter_train.methods.strata import Strata
from hpfilter_train.threads import one_thread

# A group is a pixel's support, and whether the series shows any other channel.
GROUPS = 2 * (len(SUPPORTS) + 1)
# A table's series are hidden in so many turns, and with up to so many of its own sets of absent channels each.
TURNS, MOST_PATTERNS = 6, 3
# The share of the records, or of an image's squares, that a fold hides; and the sides of those squares, in pixels.
HIDDEN_SHARE, SIDES = 0.25, (1, 1, 3, 3, 12, 12)
# So many cells are scored in each fold.
MOST_CELLS = 40_000


@dataclass(frozen=True)
class WithAbsentChannels(Wrapper):
    """`method` fills all other gaps, and keeps its say in a channel that no series shows."""

    level: float | None  # of the prediction interval
    fitted: _Fitted | None = None

    @property
    def context(self) -> Context:
        return self.method.context if self.fitted is None else self.fitted.context

    def fit(self, series: Series) -> Method:
        method = self.method.fit(series)
        # An image is fitted on a sample, which need not have such a pixel.
        is_image = self.context.halo > 0 and series.positions is not None
        if self.context == Context.SERIES or not (is_image or _fillable(series.values).any()):
            return replace(self, method=method, fitted=None)
        with one_thread():
            return replace(self, method=method, fitted=_Fitted.of(series, self.context, self.level or DEFAULT_LEVEL))

    def predict(self, series: Series) -> Estimate:
        estimate = self.method.predict(series)
        if self.fitted is None:
            return estimate
        with one_thread():
            own = self.fitted.predict(series)
        if own is None:
            return estimate
        is_filled = ~np.isnan(own.mean)
        draws = tuple(own.mean + np.nan_to_num(sample - estimate.mean) for sample in estimate.samples)

        def merged(cells: np.ndarray, new: np.ndarray | None) -> np.ndarray:
            assert new is not None
            return np.where(is_filled, new, cells).astype(cells.dtype)

        return replace(
            estimate,
            mean=merged(estimate.mean, own.mean),
            std=None if estimate.std is None else merged(estimate.std, own.std),
            lower=None if estimate.lower is None else merged(estimate.lower, own.lower),
            upper=None if estimate.upper is None else merged(estimate.upper, own.upper),
            samples=tuple(map(merged, estimate.samples, draws)),
        )

    def explain(self) -> Explanation:
        inner = explain(self.method)
        return inner if self.fitted is None else replace(inner, lines=(*inner.lines, *self.fitted.notes))


@dataclass(frozen=True)
class _Layout:
    """Series on one time axis, in the data's units, with the covariates after the channels."""

    values: np.ndarray
    positions: np.ndarray | None
    are_records: bool
    halo: int
    back: Callable[[np.ndarray], np.ndarray]  # to the series' own order and steps

    @classmethod
    def of(cls, series: Series, halo: int) -> _Layout:
        if halo and series.positions is not None:
            return cls(with_covariates(series), series.positions, False, halo, lambda cells: cells)
        panel, placement = record_panel(series)
        assert panel.records is not None
        index = (panel.records.rows[:, None], panel.records.steps)
        is_short = are_records(series.length_of_each())
        return cls(panel.records.values, None, is_short, 0, lambda cells: placement.back(cells[index]))

    def members(self, standard: np.ndarray) -> AbsentMembers:
        return OfRecords() if self.are_records else OfNeighbours.fit(standard, self.positions, self.halo)

    def folds(self, channels: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The columns `[N, C]` to hide, and a label `[N]` that series with correlated errors share."""
        rng, count = np.random.default_rng(0), len(self.values)
        patterns = _fillable(self.values) & (np.arange(self.values.shape[2]) < channels)
        patterns = patterns[patterns.any(axis=1)]
        if self.are_records:
            yield (rng.random((count, 1)) < HIDDEN_SHARE) & rng.choice(patterns, count), np.arange(count)
            return
        if self.positions is None:
            patterns = rng.permutation(np.unique(patterns, axis=0))
            for shift, turn in np.ndindex(min(len(patterns), MOST_PATTERNS), min(count, TURNS)):
                rows = np.arange(count)
                yield (rows % TURNS == turn)[:, None] & patterns[(rows + shift) % len(patterns)], rows
            return
        single = np.eye(channels, self.values.shape[2], dtype=bool)
        patterns = np.unique(np.r_[patterns, single, [single.any(axis=0)]], axis=0)
        for number, side in enumerate(SIDES):
            squares = (self.positions + rng.integers(side, size=2)) // side
            square = np.unique(squares, axis=0, return_inverse=True)[1].ravel()
            rank = rng.permutation(square.max() + 1)[square]
            is_hidden = rank <= HIDDEN_SHARE * square.max()
            yield is_hidden[:, None] & patterns[(rank + number) % len(patterns)], square + number * count


@dataclass(frozen=True)
class _Fitted:
    context: Context
    scaling: Scaling  # of each channel
    lowest: np.ndarray  # [C], NaN in a channel that no series shows
    highest: np.ndarray
    of_image: AbsentMembers | None  # a table's members learn from whatever they fill
    weights: StackingWeights | None  # None if nothing could be hidden
    margins: np.ndarray  # [3, channels, GROUPS]: the deviation, and the distances to the interval's ends
    notes: tuple[str, ...]

    @classmethod
    def of(cls, series: Series, context: Context, level: float) -> _Fitted:
        layout, channels = _Layout.of(series, context.halo), len(series.channels)
        scaling = Scaling.of(layout.values, axis=(0, 1))
        standard = scaling.apply(layout.values)
        fills, truth, strata = _validate(layout, standard, channels)
        weights, margins, notes = None, np.full((3, channels, GROUPS), np.nan), []
        if len(truth):
            errors = truth[:, None] - fills
            best = int(np.abs(errors).mean(axis=0).argmin())
            weights, stacked = StackingWeights.fit(fills, truth, strata, channels=channels, anchor=best, groups=GROUPS)
            margins = _margins(truth - stacked, errors[:, 0], strata, channels, level)
            error = np.abs(truth - stacked).mean()
            notes.append(
                "A channel that a series never shows is filled from its other channels and the other series. Where "
                f"whole channels were hidden, the mean error was {error:.2f} standard deviations."
            )
        is_unchecked = _fillable(series.values).any(axis=0) & np.isnan(margins[0, :, 0])
        notes += [
            f"Too few series show {name} to check its fill in the others, so that has no interval."
            for name in np.array(series.channels)[is_unchecked]
        ]
        lowest, highest = (extreme.reduce(series.values, axis=(0, 1)) for extreme in (np.fmin, np.fmax))
        of_image = None if layout.positions is None else layout.members(standard)
        return cls(context, scaling, lowest, highest, of_image, weights, margins, tuple(notes))

    def predict(self, series: Series) -> Estimate | None:
        """NaN outside the absent columns; None if there are none."""
        channels = len(series.channels)
        if series.observed.max(axis=1)[:, ~np.isnan(self.lowest)].all():
            return None
        layout = _Layout.of(series, self.context.halo)
        standard = self.scaling.apply(layout.values)
        columns = np.zeros((len(standard), standard.shape[2]), bool)
        columns[:, :channels] = np.isnan(standard[..., :channels]).all(axis=1) & ~np.isnan(self.lowest)
        found = (self.of_image or layout.members(standard)).fill(standard, layout.positions, columns)
        row, channel = np.nonzero(columns)
        strata = _strata(standard, columns, found, row)
        if self.weights is None:
            mean = found.members.mean(axis=2)
        else:
            mean = np.einsum("ktm,km->kt", found.members, self.weights.at(strata))
        centre, spread = (own[0, 0, channel, None] for own in (self.scaling.centre, self.scaling.spread))
        mean = (centre + spread * mean).clip(self.lowest[channel, None], self.highest[channel, None])
        std, below, above = spread * self.margins[:, channel, strata.group, None]
        floor = np.where(self.lowest[channel, None] >= 0, 0, -np.inf)

        def placed(of_columns: np.ndarray) -> np.ndarray:
            cells = np.full((*standard.shape[:2], channels), np.nan, series.values.dtype)
            cells[row, :, channel] = of_columns
            return layout.back(cells)

        return Estimate(mean, std, np.maximum(mean - below, floor), mean + above).map(placed)


def _fillable(values: np.ndarray) -> np.ndarray:
    """`[N, C]`: the columns without an observation, in channels that some series shows."""
    absent = np.isnan(values).all(axis=1)
    return absent & ~absent.all(axis=0)


def _strata(visible: np.ndarray, columns: np.ndarray, found: AbsentFills, event: np.ndarray) -> Strata:
    """With an entry for each of the `columns`."""
    row, channel = np.nonzero(columns)
    has_channels = ~np.isnan(visible).all(axis=(1, 2))[row]
    zero, fold = np.zeros(len(row), np.float32), (event % 2).astype(np.int8)
    return Strata(channel, 2 * found.support + has_channels, zero, zero, event, fold, has_channels, found.support > 0)


def _validate(layout: _Layout, standard: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray, Strata]:
    """The members' fills `[cells, members]` of observations in hidden columns, those observations, and their strata."""
    shown = ~np.isnan(standard).all(axis=1)
    fills, truths, strata = [], [], []
    for hidden, labels in layout.folds(channels):
        # One series must be left to show a channel.
        columns = hidden & shown & (shown & ~hidden).any(axis=0)
        visible = np.where(columns[:, None], np.float32(np.nan), standard)
        found = layout.members(visible).fill(visible, layout.positions, columns)
        row, channel = np.nonzero(columns)
        truth = standard[row, :, channel]
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(truth)))[:MOST_CELLS]
        column, step = np.unravel_index(np.sort(chosen), truth.shape)
        fills.append(found.members[column, step])
        truths.append(truth[column, step])
        strata.append(_strata(visible, columns, found, labels[row]).take(column))
    return np.concatenate(fills), np.concatenate(truths), Strata.joined(strata)


def _margins(errors: np.ndarray, of_the_mean: np.ndarray, strata: Strata, channels: int, level: float) -> np.ndarray:
    """`[3, channels, GROUPS]`. A group without hidden cells gets the margins of the mean of all series."""
    table = np.full((3, channels, GROUPS), np.nan)
    for channel in np.unique(strata.channel):
        in_channel = strata.channel == channel
        table[:, channel] = _quantiles(of_the_mean[in_channel], strata.event[in_channel], level)[:, None]
        for group in np.unique(strata.group[in_channel]):
            rows = in_channel & (strata.group == group)
            table[:, channel, group] = _quantiles(errors[rows], strata.event[rows], level)
    return table


def _quantiles(errors: np.ndarray, events: np.ndarray, level: float) -> np.ndarray:
    """The deviation and both margins. Each series gives one example of an error in the level, hence Student's t."""
    event = np.unique(events, return_inverse=True)[1]
    offsets = np.bincount(event, errors) / np.bincount(event)

    def widened(margin: float, share: float) -> float:
        excess = stdtrit(len(offsets), (1 + share) / 2) ** 2 - normal_quantile(share) ** 2
        return float(np.sqrt(max(margin, 0) ** 2 + excess * np.mean(offsets**2)))

    low, high = np.quantile(errors, [(1 - level) / 2, (1 + level) / 2])
    std = widened(np.quantile(np.abs(errors), DEFAULT_LEVEL), DEFAULT_LEVEL) / Z95
    return np.array([std, widened(-low, level), widened(high, level)])
