"""Kinds, bounds and gross outliers, as far as the rows up to each cell show them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.quantities import Kind, Quantities, Quantity
from hpfilter_train.data.series import Series
from hpfilter_train.methods.huge_values import FIRST, LARGER_FACTOR
from hpfilter_train.methods.kinds.angles import angular_half_width, angular_spread
from hpfilter_train.methods.kinds.request import warn_of_contradictions
from hpfilter_train.methods.kinds.wrapper import WithKinds
from hpfilter_train.methods.one_sided.amounts import EXPECTED, SHOWER, as_showers
from hpfilter_train.methods.one_sided.forecast import FIRST_ROWS
from hpfilter_train.methods.one_sided.history import latest_rows
from hpfilter_train.methods.one_sided.method import clock_of

# A guess is made again whenever the rows have grown by this factor.
GROWTH = 1.5
# Guessing would take most of an image's time, so a pixel makes only one in so many of those guesses.
PIXEL_STRIDE = 3


def guessing_counts(rows: int) -> np.ndarray:
    """The counts of rows, up to `rows`, at which a guess is made again."""
    counts = [1]
    while (count := math.ceil(GROWTH * counts[-1])) <= rows:
        counts.append(count)
    return np.array(counts)


@dataclass(frozen=True)
class WithKindsSoFar(WithKinds):
    """Its `quantities` are only what the user is told. Each cell has the kind that was last guessed before it."""

    # Whether the method is the plain smoother. That keeps its textbook curve, and has one guess for all series.
    is_filter: bool = False

    def fit(self, series: Series) -> WithKindsSoFar:
        quantities = self.request.settle(series)
        warn_of_contradictions(series, quantities)
        return replace(self, quantities=quantities)

    def predict(self, series: Series) -> Estimate:
        if not self.is_filter:
            covariates = None if series.covariates is None else _without_huge_values(series.covariates)
            is_held = [given.kind is Kind.HELD for given in self.request.given]
            values = np.where(is_held, series.values, _without_huge_values(series.values))
            series = replace(series, values=values, covariates=covariates)
        settled, numbers = self._settled(series)
        # Only an angle changes what the method sees, so it runs once for each set of angles.
        angles = [tuple((index, one.each[index].turn) for index in one.angles) for one in settled]
        whole = None
        for own in dict.fromkeys(angles):
            alike = [number for number, other in enumerate(angles) if other == own]
            rows, steps = self._needed(series, np.isin(numbers, alike))
            part = series.cut(rows, np.tile(np.arange(steps), (len(rows), 1)))
            part = replace(part, positions=None if series.positions is None else series.positions[rows])
            estimate = self._with_angles(part, settled[alike[0]])
            for number in alike:
                decoded = _by_kind(estimate, part.values, settled[number], self.is_filter)
                whole = whole or decoded.map(lambda _: np.full_like(series.values, np.nan))
                is_own = (numbers[rows, :steps] == number)[..., None]
                for target, cells in zip(whole.arrays(), decoded.arrays(), strict=True):
                    target[rows, :steps] = np.where(is_own, cells, target[rows, :steps])
        assert whole is not None, "there is at least one series"
        return whole

    def _settled(self, series: Series) -> tuple[list[Quantities], np.ndarray]:
        """The distinct guesses, and `[N, T]` the number of the one that holds at each step."""
        clock, has_data = clock_of(series), series.observed.max(axis=2)
        found: dict[Quantities, int] = {}
        numbers = np.zeros(clock.shape, int)
        is_alone = self.context == Context.SERIES and not self.is_filter
        stride = PIXEL_STRIDE if is_alone and series.positions is not None else 1
        for rows in [slice(row, row + 1) for row in range(len(series))] if is_alone else [slice(None)]:
            times = np.unique(clock[rows][has_data[rows]])
            moments = times[guessing_counts(len(times))[::stride] - 1] if len(times) else clock[0, :1]
            own = []
            for moment in moments:
                is_past = clock[rows] <= moment
                steps = is_past.sum(axis=1).max()
                past = np.where(is_past[:, :steps, None], series.values[rows, :steps], np.nan)
                own.append(found.setdefault(self.request.settle(replace(series, values=past)), len(found)))
            numbers[rows] = np.array(own)[np.searchsorted(moments[1:], clock[rows], "right")]
        return list(found), numbers

    def _needed(self, series: Series, wanted: np.ndarray) -> tuple[np.ndarray, int]:
        """The series, and how many of their steps, that the `wanted [N, T]` cells rest on."""
        clock = clock_of(series)
        rows = np.flatnonzero(wanted.any(axis=1) | (self.context != Context.SERIES))
        is_past = clock[rows] <= clock[wanted].max(initial=clock.min())
        return rows, int(is_past.sum(axis=1).max(initial=1))

    def _with_angles(self, series: Series, quantities: Quantities) -> Estimate:
        """The method's estimate, for which each angle is a cosine and a sine."""
        encoded = series.values[..., quantities.origins]
        for index in quantities.angles:
            radians = series.values[..., index] * (math.tau / quantities.each[index].turn)
            encoded[..., index], encoded[..., quantities.sine_of(index)] = np.cos(radians), np.sin(radians)
        fit = self.method.predict(replace(series, values=encoded, channels=quantities.encoded_names))
        estimate = fit.map(lambda cells: cells[..., : len(quantities)].copy())
        for index in quantities.angles:
            point = fit.map(partial(np.take, indices=[index, quantities.sine_of(index)], axis=-1))
            angle = _as_angle(point, series.values[..., index], quantities.each[index])
            for target, cells in zip(replace(estimate, parts={}).arrays(), angle.arrays(), strict=True):
                target[..., index] = cells
        return estimate


def _as_angle(point: Estimate, values: np.ndarray, quantity: Quantity) -> Estimate:
    """From a cosine and a sine `[N, T, 2]`. It runs from minus half a turn once an observation has been negative."""
    lowest = np.fmin.accumulate(values, axis=1)
    start = np.where(np.where(np.isnan(lowest), quantity.signed, lowest < 0), -quantity.turn / 2, 0)
    angle = np.arctan2(point.mean[..., 1], point.mean[..., 0]) * (quantity.turn / math.tau)
    # Rounding would otherwise turn north into 360.
    angle = (angle.round(9) - start) % quantity.turn + start
    if point.std is None:
        return Estimate(angle)

    def spread(sizes: np.ndarray) -> torch.Tensor:
        cosine, sine = torch.from_numpy(point.mean).unbind(-1)
        of_cosine, of_sine = torch.from_numpy(sizes).unbind(-1)
        return angular_spread(cosine, sine, of_cosine, of_sine, quantity)

    std = np.minimum(spread(point.std).numpy(), quantity.turn / math.sqrt(12))
    if point.upper is None:
        return Estimate(angle, std)
    half_width = angular_half_width(spread(point.upper - point.mean), quantity).numpy()
    return Estimate(angle, std, angle - half_width, angle + half_width)


def _by_kind(estimate: Estimate, values: np.ndarray, quantities: Quantities, is_filter: bool) -> Estimate:
    result = replace(estimate, parts={}).map(np.copy)
    for index, quantity in enumerate(quantities):
        own = estimate.map(partial(np.take, indices=index, axis=-1))
        is_free = quantity.kind is Kind.ANGLE or (is_filter and quantity.kind is Kind.PLAIN)
        fill, least, most = (own.mean, -np.inf, np.inf) if is_free else _allowed(own, values[..., index], quantity.kind)
        result.mean[..., index] = fill = fill.clip(quantity.low, quantity.high)
        if result.std is not None and quantity.kind not in (Kind.PLAIN, Kind.ANGLE):
            # The deviation is that around the forecast, from which the fill has moved away.
            result.std[..., index] = np.hypot(result.std[..., index], fill - own.mean)
        if result.lower is not None and result.upper is not None:
            lower, upper = result.lower[..., index], result.upper[..., index]
            lower[:] = np.minimum(np.maximum(lower, least).clip(quantity.low, quantity.high), fill)
            upper[:] = np.maximum(np.minimum(upper, most).clip(quantity.low, quantity.high), fill)
    return result


def _allowed(
    own: Estimate, values: np.ndarray, kind: Kind
) -> tuple[np.ndarray, np.ndarray | float, np.ndarray | float]:
    """Of one channel `[N, T]`: the fill that its kind allows, and the limits of its interval."""
    lowest, highest = np.fmin.accumulate(values, axis=1), np.fmax.accumulate(values, axis=1)
    if kind is Kind.PLAIN:
        floor = np.where(lowest >= 0, 0, -np.inf)
        return np.maximum(own.mean, floor), floor, np.inf
    if kind is Kind.AMOUNT:
        is_gap = np.isnan(values)
        return np.where(is_gap, as_showers(own.parts[EXPECTED], own.parts[SHOWER], is_gap), values), 0, np.inf
    latest = latest_rows(~np.isnan(values.T)).T
    last = np.take_along_axis(values, latest.clip(0), axis=1)
    if kind is Kind.TOTAL:
        # NumPy orders complex numbers by their real part first, so the running maximum starts anew at each reading.
        rising = np.maximum.accumulate(latest + 1j * np.nan_to_num(own.mean), axis=1).imag
        return np.maximum(rising, last), last, np.inf
    return last, lowest, highest


def _without_huge_values(cells: np.ndarray) -> np.ndarray:
    """A gap in place of the first few values that are out of all proportion to the range before them."""
    cells = cells.copy()
    for _ in range(FIRST):
        lowest, highest = np.fmin.accumulate(cells[:, :-1], axis=1), np.fmax.accumulate(cells[:, :-1], axis=1)
        reach = LARGER_FACTOR * (highest - lowest)
        is_known = (reach > 0) & (np.cumsum(~np.isnan(cells[:, :-1]), axis=1) >= FIRST_ROWS)
        is_huge = is_known & (np.abs(cells[:, 1:] - highest) > reach)
        if not is_huge.any():
            break
        cells[:, 1:][is_huge] = np.nan
    return cells
