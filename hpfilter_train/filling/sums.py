"""Sums and means over periods: their expected value, and their spread over drawn curves."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

import numpy as np
import torch
from scipy.sparse import csr_array

from hpfilter_train.data.absent_steps import PLAY
from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.periods import CalendarPeriods, Weights
from hpfilter_train.filling.sampling import Sampling
from hpfilter_train.io.layers import COUNT, COVERED, FLAG
from hpfilter_train.io.options import shorten
from hpfilter_train.methods.draws.sampler import Curves
from hpfilter_train.methods.kinds.angles import as_angle, short_way
from hpfilter_train.methods.kinds.totals import RESET_SHARE

# An interval takes so many draws that this many fall outside it, within these limits.
DRAWS_OUTSIDE, FEWEST_DRAWS, MOST_DRAWS = 20, 200, 1000
# A share of a period that differs from 1 only by rounding is 1.
DIGITS = 9
# So many readings, of which no two follow each other, come from a gauge that is read less often.
FEWEST_SPARSE_READINGS = 8


@dataclass(frozen=True)
class PeriodSums:
    periods: CalendarPeriods
    options: FillOptions
    longest_gap: float

    def __call__(
        self, sampling: Sampling, series: Series, estimate: Estimate, clock: np.ndarray, starts: np.ndarray
    ) -> Estimate:
        """`[N, periods, C]`, with the shares that were filled and covered as its parts."""
        weights = self.periods.weights(series, clock, starts, self.longest_gap)
        pieces = [self._of_piece(curves, draws, weights) for curves, draws in sampling.pieces(series, estimate)]
        whole = pieces[0].map(lambda cells: np.empty((len(series), *cells.shape[1:])))
        for target, *parts in zip(whole.arrays(), *(piece.arrays() for piece in pieces), strict=True):
            np.concatenate(parts, out=target)
        return whole

    def _of_piece(self, curves: Curves, draws: Iterator[np.ndarray], weights: Weights) -> Estimate:
        options = self.options
        summing = _Summing(curves, weights, is_sum=options.sum is not None)
        # Counted from the fill, so that a period without gaps keeps its exact sum.
        of_fill = summing.integrals(curves.fill)
        mean = summing.result(
            of_fill + sum(w * (summing.integrals(curve) - of_fill) for w, curve in curves.quantiles())
        )

        count = FEWEST_DRAWS if options.std else 0
        if options.interval is not None:
            count = min(max(math.ceil(round(DRAWS_OUTSIDE / (1 - options.interval), 6)), FEWEST_DRAWS), MOST_DRAWS)
        drawn = np.empty((max(count, options.samples or 0), *mean.shape))
        # All pieces take the same starts, so that series which move together get errors that do.
        starts = np.random.default_rng(options.seed or 0).integers(2 * curves.fill.shape[1], size=len(drawn))
        for target, curve, start in zip(drawn, islice(draws, len(drawn)), starts, strict=True):
            target[:] = summing.result(summing.with_interpolation_error(curve, start))
        # A period without a row has no cell to draw, and would seem to be known exactly.
        drawn[:, :, ~weights.has_rows] = np.nan
        samples = tuple(drawn[: options.samples or 0].copy())
        errors = drawn[:count] - mean
        for index in curves.quantities.angles:
            errors[..., index] = short_way(errors[..., index], curves.quantities.each[index])

        std = np.sqrt(np.mean(errors**2, axis=0)) if options.std else None
        lower = upper = None
        if options.interval is not None:
            tail = (1 - options.interval) / 2
            # With these positions a further draw falls inside as often as the level says.
            below, above = np.quantile(errors, [tail, 1 - tail], axis=0, method="weibull")
            lower, upper = mean + np.minimum(below, 0), mean + np.maximum(above, 0)
        parts = {FLAG: summing.filled, COVERED: summing.covered, COUNT: summing.count}
        return Estimate(mean, std, lower, upper, samples, parts)


class _Summing:
    """Takes curves over the periods, each channel as its kind requires."""

    def __init__(self, curves: Curves, weights: Weights, is_sum: bool) -> None:
        self._quantities, self._values, self._is_sum = curves.quantities, curves.series.values, is_sum
        kinds = [quantity.kind for quantity in self._quantities]
        self._rising = [index for index, kind in enumerate(kinds) if kind is Kind.TOTAL and is_sum]
        is_amount = np.array([kind is Kind.AMOUNT or index in self._rising for index, kind in enumerate(kinds)])
        is_linear = np.array([kind in (Kind.PLAIN, Kind.ANGLE, Kind.TOTAL) for kind in kinds]) & ~is_amount
        self._is_linear, self._missed = is_linear, weights.missed
        self._of_values = [
            (weights.linear, is_linear),
            (weights.shared, is_amount),
            (weights.held, ~is_linear & ~is_amount),
        ]
        of_time = [(weights.linear, is_linear), (weights.held, ~is_linear)]

        self._known = ~np.isnan(self._terms(curves.fill)) & ~without_meaning(self._values, self._quantities, is_sum)
        self._time = _weighted(self._known, of_time)
        self._time[self._time == 0] = np.nan
        is_filled = self._known & np.isnan(self._terms(self._values))
        self.filled = np.where(weights.has_rows[:, None], _weighted(is_filled, of_time), self._time) / self._time
        self.covered = np.nan_to_num(self._time / np.maximum(weights.lengths, 1e-30)[:, None]).round(DIGITS)
        got_value = np.isnan(self._values) & ~np.isnan(curves.fill)
        self.count = _weighted(got_value, [(weights.stamped, np.ones(len(kinds), bool))])

    def integrals(self, curve: np.ndarray) -> np.ndarray:
        """`[N, periods, C]`, which are linear in the cells. An angle's is a complex number."""
        return _weighted(self._integrands(curve), self._of_values)

    def with_interpolation_error(self, curve: np.ndarray, start: int) -> np.ndarray:
        """The integrals, plus a block bootstrap of what the line misses between rows that lie far apart.

        The curve's rows from `start` on stand for a record that skips no step, and lose the steps that the data skip.
        """
        if not self._missed.nnz:
            return self.integrals(curve)
        terms, missed, steps = self._integrands(curve), self._missed, curve.shape[1]
        record = np.take_along_axis(terms, self._known_rows, axis=1)
        moved = csr_array(
            (missed.data, _mirrored(missed.indices + start, steps), missed.indptr), (len(self._time[0]), steps)
        )
        drawn = _weighted(terms, self._of_values) + _weighted(record, [(moved, self._is_linear)])
        # A mean within the curve's range keeps its bounds.
        lowest, highest = (self._time * extreme(record.real, axis=1, keepdims=True) for extreme in (np.min, np.max))
        drawn.real = np.where(self._is_linear, drawn.real.clip(lowest, highest), drawn.real)
        return drawn

    @cached_property
    def _known_rows(self) -> np.ndarray:
        """`[N, T, C]`: the rows in which each column has a value, back and forth until they are as many as all rows."""
        places = _mirrored(np.arange(self._known.shape[1])[:, None], self._known.sum(axis=1, keepdims=True))
        return np.take_along_axis(np.argsort(~self._known, axis=1, kind="stable"), places, axis=1)

    def _integrands(self, curve: np.ndarray) -> np.ndarray:
        terms = np.where(self._known, self._terms(curve), 0)
        if self._quantities.angles:
            terms = terms.astype(complex)
            for index in self._quantities.angles:
                turns = terms[..., index] / self._quantities.each[index].turn
                terms[..., index] = np.exp(1j * math.tau * turns) * self._known[..., index]
        return terms

    def result(self, integrals: np.ndarray) -> np.ndarray:
        result = integrals.real / (1 if self._is_sum else self._time)
        for index in self._quantities.angles:
            point, values = torch.from_numpy(integrals[..., index]), torch.from_numpy(self._values[..., index])
            result[..., index] = as_angle(point.real, point.imag, values, self._quantities.each[index]).numpy()
        return np.where(np.isnan(self._time), np.nan, result)

    def _terms(self, curve: np.ndarray) -> np.ndarray:
        """The sum of a running total is its rise, so there each row has the rise until the next."""
        if not self._rising:
            return curve
        terms = curve.astype(float)
        now, later = terms[:, :-1, self._rising], terms[:, 1:, self._rising]
        was_reset = (later < now) & (later >= 0) & (later <= RESET_SHARE * now)
        terms[:, :-1, self._rising] = np.where(was_reset, later, later - now)
        terms[:, -1, self._rising] = np.nan
        return terms


def _mirrored(places: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """Into the range of `count`, by running back and forth through it."""
    cycle = np.maximum(2 * count - 2, 1)
    return np.minimum(places % cycle, -places % cycle)


def _weighted(cells: np.ndarray, matrices: list[tuple[csr_array, np.ndarray]]) -> np.ndarray:
    """`[N, periods, C]`, from `cells [N, T, C]` and each matrix with a mask of its channels."""
    count, steps, channels = cells.shape
    result = np.zeros((matrices[0][0].shape[0], count, channels), np.result_type(cells, float))
    for matrix, own in matrices:
        if own.any():
            by_step = cells.swapaxes(0, 1) if own.all() else cells.swapaxes(0, 1)[..., own]
            result[..., own] = (matrix @ by_step.reshape(steps, -1)).reshape(len(result), count, -1)
    return result.swapaxes(0, 1)


def without_meaning(values: np.ndarray, quantities: Quantities, is_sum: bool) -> np.ndarray:
    """`[N, 1, C]`: angles have no sum, and codes neither a sum nor a mean, unless they are 0 for off and 1 for on."""
    kinds = np.array([quantity.kind for quantity in quantities])
    is_switch = ((values == 0) | (values == 1) | np.isnan(values)).all(axis=1, keepdims=True)
    return ((kinds == Kind.ANGLE) & is_sum) | ((kinds == Kind.CODE) & ~is_switch)


def require_amounts_of_one_step(sample: Series, quantities: Quantities) -> None:
    """Filling the days between weekly totals would count each week seven times."""
    times = np.broadcast_to(sample.times, sample.values.shape[:2])
    amounts = [index for index, quantity in enumerate(quantities) if quantity.kind is Kind.AMOUNT]
    for row, index in product(range(len(sample)), amounts):
        steps = np.diff(times[row, sample.observed[row, :, index]])
        if len(steps) >= FEWEST_SPARSE_READINGS and steps.min() > 1 + PLAY:
            raise InputError(
                f"{quantities.names[index]!r} in series {sample.label(row)} is read at most every {steps.min():.0f} "
                f"steps of {sample.step}, so a reading may be the amount of one step or of all since the last. "
                "Sum that series from a file of its own."
            )


def notes_on_sums(sample: Series, quantities: Quantities, is_sum: bool) -> tuple[str, ...]:
    notes = [f"A period is incomplete where <channel>{COVERED} is below 1, and its figure holds for that part alone."]
    if totals := [quantity.name for quantity in quantities if quantity.kind is Kind.TOTAL and is_sum]:
        notes.append(f"The sum of a running total is its rise in the period: {shorten(totals)}.")
    is_empty = without_meaning(sample.values, quantities, is_sum).max(axis=(0, 1))
    if names := [name for name, empty in zip(quantities.names, is_empty, strict=True) if empty]:
        reason = "an angle or a code has no sum" if is_sum else "a code has no mean"
        notes.append(
            f"Left empty, since {reason}: {shorten(names)}. {spelled('kind', f'{names[0]}=plain')} takes it as a "
            "plain number."
        )
    return tuple(notes)
