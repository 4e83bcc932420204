"""Learns a fitted method's errors on validation folds, and draws whole curves around its fills."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpfilter_train.data.derived import Derived, with_totals
from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.own_gaps import like_own_clouds, like_own_gaps
from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import hold_out
from hpfilter_train.methods.blend.limits import hard_limits
from hpfilter_train.methods.draws.cells import PROPORTIONAL, WIDEST_SCALE, GapCells, Rebuilder, with_rates
from hpfilter_train.methods.draws.copula import Copula, Scores
from hpfilter_train.methods.draws.marginals import SCORES, SHARES, Marginals
from hpfilter_train.methods.huge_values import without_huge_values
from hpfilter_train.methods.method import Method

# Each fold runs the method once more. Together they have about this many cells.
FOLD_CELLS, FEWEST_FOLDS, MOST_FOLDS = 400_000, 2, 8


@dataclass(frozen=True)
class Folds:
    """A method's fills of all gaps in copies of some series, with the values that were hidden from it."""

    cells: GapCells
    truth: np.ndarray  # NaN in the real gaps

    @classmethod
    def run(
        cls, method: Method, series: Series, quantities: Quantities, derived: Sequence[Derived], most: int
    ) -> Folds:
        whole = with_rates(without_huge_values(series, (False,)).values, series, quantities)
        # The blend of a table learns from whatever it fills. That of an image keeps regressions for the sample's dates,
        # and so has to be fitted without the hidden cells.
        is_image = method.context.halo > 0 and series.positions is not None
        folds = []
        for number in range(FEWEST_FOLDS if is_image else int(np.clip(FOLD_CELLS // whole.size, FEWEST_FOLDS, most))):
            rng = np.random.default_rng([number, 2])
            if is_image:
                # Gaps that are moved one by one would leave clear pixels inside each cloud.
                hidden = like_own_clouds(series.observed, series.positions, number, rng)
            else:
                hidden = like_own_gaps(series.observed, rng)
            visible = hold_out(series, with_totals(hidden, list(derived))).series
            with warnings.catch_warnings():
                # They would be about gaps that the data do not have.
                warnings.simplefilter("ignore")
                fitted = method.fit(visible) if is_image else method
                folds.append(GapCells.of(visible, fitted.predict(visible), quantities))
        return cls(GapCells.joined(folds, len(series)), np.concatenate([whole[fold.index] for fold in folds]))


@dataclass(frozen=True)
class Sampler:
    quantities: Quantities
    marginals: Marginals
    copula: Copula
    # [C]: the floor and ceiling that the observations show.
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def fit(cls, folds: Folds, series: Series, quantities: Quantities) -> Sampler:
        cells = folds.cells
        errors = np.where(cells.weight > 0, cells.errors(folds.truth, quantities), np.nan)
        # The pixels of one date err together.
        events = (
            cells.gap if series.positions is None else cells.row // len(series) * series.values.shape[1] + cells.step
        )
        marginals = Marginals.fit(cells, errors, events, quantities)
        strata = marginals.strata(cells)
        scores = marginals.scores(strata, errors)
        copula = Copula.fit(cells, scores, _untied(marginals, strata, cells), series)
        lowest, highest = (limits.ravel() for limits in hard_limits(series.values, zero=0.0, axis=(0, 1)))
        is_plain = np.array([quantity.kind is Kind.PLAIN for quantity in quantities])
        floors = [0 if quantity.kind in PROPORTIONAL else -np.inf for quantity in quantities]
        return cls(
            quantities, marginals, copula, np.where(is_plain, lowest, floors), np.where(is_plain, highest, np.inf)
        )


class Curves:
    """The curves that the truth may have taken. Each keeps the observations, and is NaN where the fill is."""

    def __init__(self, sampler: Sampler, series: Series, estimate: Estimate) -> None:
        self.series, self.quantities, self._sampler = series, sampler.quantities, sampler
        self.fill = np.where(series.observed, series.values, estimate.mean)
        self._cells = cells = GapCells.of(series, estimate, sampler.quantities)
        self._strata = sampler.marginals.strata(cells)
        self._rebuild = Rebuilder(series, estimate.mean, cells, sampler.quantities)
        self._lowest = np.fmin(sampler.lowest[cells.channel], cells.fill)
        self._highest = np.fmax(sampler.highest[cells.channel], cells.fill)
        # Errors far wider than the way down to the floor would be cut off there, and so raise the mean without limit.
        room = np.maximum(cells.fill - self._lowest, WIDEST_SCALE * cells.spread)
        self._scale = np.where(room > 0, np.minimum(cells.scale, room), cells.scale)

    def draws(self, rng: np.random.Generator, common_rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Without end, and one at a time. `common_rng` gives what these series share with all others."""
        scores = Scores(self._sampler.copula, self._cells)
        while True:
            yield self._at(scores.draw(rng, common_rng))

    def quantiles(self) -> Iterator[tuple[float, np.ndarray]]:
        """Curves with all cells at one quantile, and their weights: a quadrature for the mean of any sum."""
        return ((share, self._at(score)) for share, score in zip(SHARES, SCORES, strict=True))

    def _at(self, scores: np.ndarray | float) -> np.ndarray:
        drawn = self._cells.fill + self._scale * self._sampler.marginals.errors(self._strata, scores)
        return self._rebuild(np.clip(drawn, self._lowest, self._highest))


def _untied(marginals: Marginals, strata: np.ndarray, cells: GapCells) -> np.ndarray:
    """`[C]`: the variance of the scores, which is below 1 where many errors are the same."""
    tables = marginals.quantiles.reshape(-1, len(SCORES))
    scores = marginals.scores(np.arange(len(tables)).repeat(len(SCORES)), tables.ravel()).reshape(tables.shape)
    variance = np.minimum(scores**2 @ SHARES, 1)[strata]
    channels = len(marginals.quantiles)
    weights = np.bincount(cells.channel, cells.weight, channels)
    return np.bincount(cells.channel, cells.weight * variance, channels) / np.where(weights > 0, weights, 1)
