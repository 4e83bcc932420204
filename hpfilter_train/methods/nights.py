"""Holds a column at rest in the hours at which it always is, as solar radiation is at night."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.profile import YEAR
from hpfilter_train.data.series import Series
from hpfilter_train.methods.method import Wrapper

# The day is cut into slots of one step each, within these limits.
FEWEST_SLOTS, MOST_SLOTS = 4, 288
# A value is at rest within this share of the daily amplitude from the lowest slot's median.
AT_REST = 0.03
# A column has nights if this share of its observations is at rest.
LEAST_NIGHT_SHARE = 0.15
# A slot is judged by the 25 days around the gap, of any year, if those hold this many observations.
SEASONS, NEARBY_SEASONS, FEWEST_OBSERVATIONS = 73, 5, 4
# Without those it is judged by the whole record, with this many hours on either side, since sunrise moves.
SUNRISE_HOURS = 2
# A gap is left alone this many days around an observation that shows activity at an hour of rest.
AWAKE_DAYS = 0.25


@dataclass(frozen=True)
class RestingAtNight(Wrapper):
    """Each column is judged by its own observations in the part that is filled."""

    def fit(self, series: Series) -> RestingAtNight:
        return RestingAtNight(self.method.fit(series))

    def predict(self, series: Series) -> Estimate:
        estimate = self.method.predict(series)
        nights = list(_nights(series))
        if nights:
            estimate = estimate.map(np.copy)
        for night in nights:
            night.impose_on(estimate)
        return estimate


@dataclass(frozen=True)
class _Night:
    """The gaps of one column that lie at hours of rest, and what has been observed at those hours."""

    cells: tuple[int, np.ndarray, int]
    lowest: np.ndarray
    highest: np.ndarray
    usual: np.ndarray

    def impose_on(self, estimate: Estimate) -> None:
        for curve in (estimate.mean, *estimate.samples):
            own = curve[self.cells]
            curve[self.cells] = np.where((own < self.lowest) | (own > self.highest), self.usual, own)
        # A few observations do not show the whole range of the noise.
        width = self.highest - self.lowest
        if estimate.std is not None:
            estimate.std[self.cells] = np.minimum(estimate.std[self.cells], width / 2)
        if estimate.lower is not None and estimate.upper is not None:
            mean = estimate.mean[self.cells]
            lower, upper = estimate.lower[self.cells], estimate.upper[self.cells]
            # An interval that misses the fill belongs to another one, so the observations take its place.
            misses = (mean < lower) | (mean > upper)
            estimate.lower[self.cells] = np.where(misses, self.lowest, np.maximum(lower, self.lowest - width / 4))
            estimate.upper[self.cells] = np.where(misses, self.highest, np.minimum(upper, self.highest + width / 4))


def _nights(series: Series) -> Iterator[_Night]:
    if series.dates is None or series.values.shape[1] < FEWEST_SLOTS * FEWEST_OBSERVATIONS:
        return
    days = (np.atleast_2d(series.dates) - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    is_real = series.real_steps()[: len(days), 1:]
    step = np.median(np.diff(days)[is_real]) if is_real.any() else np.inf
    slots = min(round(1 / step), MOST_SLOTS) if step > 0 else 0
    if slots < FEWEST_SLOTS:
        return
    # Only a column with gaps whose values crowd at its low end is worth a closer look.
    lowest, highest = (extreme.reduce(series.values, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    counts = series.observed.sum(axis=1)
    low_counts = (series.values < lowest + 2 * AT_REST * (highest - lowest)).sum(axis=1)
    lengths = series.length_of_each()
    for row, channel in np.argwhere((low_counts > LEAST_NIGHT_SHARE * counts) & (counts < lengths[:, None])):
        own_days = days[min(row, len(days) - 1), : lengths[row]]
        steps, *observed = _gaps_at_rest(series.values[row, : lengths[row], channel], own_days, slots)
        if len(steps):
            yield _Night((row, steps, channel), *observed)


def _gaps_at_rest(values: np.ndarray, days: np.ndarray, slots: int) -> tuple[np.ndarray, ...]:
    """Their steps, and the lowest, highest and mean observation at their hours."""
    seen = ~np.isnan(values)
    slot = np.rint((days - days[0]) * slots).astype(int) % slots
    season = (days / YEAR % 1 * SEASONS).astype(int)
    medians = pd.Series(values).groupby(slot).transform("median").to_numpy()
    floor = np.nanmin(medians)
    tolerance = AT_REST * (np.nanmax(medians) - floor)
    # Rain is mostly 0 too, but at every hour.
    if tolerance == 0 or np.mean(np.abs(values[seen] - floor) <= tolerance) < LEAST_NIGHT_SHARE:
        return (np.arange(0),)

    gaps = np.flatnonzero(~seen)
    nearby = _summary(values[seen], (season[seen], slot[seen]), (SEASONS, slots), (NEARBY_SEASONS, 1))
    always = _summary(values[seen], (slot[seen],), (slots,), (2 * round(SUNRISE_HOURS * slots / 24) + 1,))
    nearby, always = nearby[:, season[gaps], slot[gaps]], always[:, slot[gaps]]
    count, lowest, highest, total = np.where(nearby[0] >= FEWEST_OBSERVATIONS, nearby, always)
    rests = (count >= FEWEST_OBSERVATIONS) & (lowest >= floor - tolerance) & (highest <= floor + tolerance)

    # Twilight is brighter than the night, but a machine that runs late is far more so.
    is_awake = (medians <= floor + tolerance) & (values > (floor + np.nanmax(medians)) / 2)
    awake = np.r_[-np.inf, days[is_awake], np.inf]
    after = np.searchsorted(awake, days[gaps])
    rests &= np.minimum(days[gaps] - awake[after - 1], awake[after] - days[gaps]) > AWAKE_DAYS
    lowest, highest = lowest[rests], highest[rests]
    return gaps[rests], lowest, highest, np.clip(total[rests] / count[rests], lowest, highest)


def _summary(
    values: np.ndarray, bins: tuple[np.ndarray, ...], shape: tuple[int, ...], window: tuple[int, ...]
) -> np.ndarray:
    """`[4, *shape]`: the count, lowest, highest and sum of the values in a cyclic window around each bin."""
    count, total, lowest, highest = (np.full(shape, start) for start in (0.0, 0.0, np.inf, -np.inf))
    np.add.at(count, bins, 1)
    np.add.at(total, bins, values)
    np.minimum.at(lowest, bins, values)
    np.maximum.at(highest, bins, values)
    count, total = (ndimage.correlate(table, np.ones(window), mode="wrap") for table in (count, total))
    lowest = ndimage.minimum_filter(lowest, window, mode="wrap")
    return np.stack([count, lowest, ndimage.maximum_filter(highest, window, mode="wrap"), total])
