"""Gaps of a sort that a column never shows, so that no hidden cell could test their fill. They stay empty."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.absent_steps import with_absent_steps
from hpfilter_train.data.gaps import nearest_in_series
from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.data.series import SECONDS, Series
from hpfilter_train.errors import spelled
from hpfilter_train.io.options import shorten

HOURS = 24
# Hours are absent if the observed hours around them are further apart than this, and than so many usual distances.
LONGEST_BRIDGED, USUAL_DISTANCES = 3, 2.5
# A column with fewer hours, or one that is seen in them on a smaller share of the days, holds occasional readings.
FEWEST_HOURS, LEAST_COVER = 4, 0.25
# The absence must be less likely than this by chance, if no hour is surer to be observed than MOST_COVER.
CHANCE, MOST_COVER = 0.01, 0.9

# The top of a column is this share of its observations.
TOP = 0.05
# It is cut off if it spans under this share of the distance from there to the median. A normal's spans about 1.
CUT_OFF = 0.35
# Gaps follow the value if so many begin at the top and so many end there: after this share of those observations, and
# this many times as often as in the column's other half.
FEWEST_EDGES, LEAST_HAZARD, HAZARD_RATIO = 10, 0.25, 6
# Their fills are kept if other columns carry this share of them beyond the threshold.
CARRIED = 0.8


def without_held(series: Series, quantities: Quantities) -> Series:
    """A held value is known at any hour and in any gap, so its channel is emptied for the rules here."""
    is_held = [quantity.kind is Kind.HELD for quantity in quantities]
    return replace(series, values=np.where(is_held, np.nan, series.values)) if any(is_held) else series


def absent_hours(series: Series) -> np.ndarray | None:
    """`[N, 24, C]`: the hours of the day in which a column is never observed. None if there are none."""
    if series.dates is None or series.step.size * SECONDS.get(series.step.unit, 1) > LONGEST_BRIDGED * 3600:
        return None
    hours = np.atleast_2d(series.dates).astype("datetime64[h]").astype(np.int64)
    if HOURS * (1 - MOST_COVER) ** (np.ptp(hours) // HOURS + 1) >= CHANCE:
        return None
    observed, hour_of_day = series.observed, hours % HOURS
    counts = np.stack([_count(observed, hour_of_day == hour) for hour in range(HOURS)], axis=1)
    is_seen = counts > 0
    if (is_seen.all(axis=1) | ~is_seen.any(axis=1)).all():
        return None
    # Three days in a row, so that the night is one gap.
    near = nearest_in_series(np.tile(is_seen, (1, 3, 1)))
    distance = (near.right - near.left)[:, HOURS : 2 * HOURS]
    to_next = near.right[:, HOURS + 1 : 2 * HOURS + 1] - np.arange(HOURS, 2 * HOURS)[:, None]
    seen_hours = is_seen.sum(axis=1, keepdims=True)
    usual = np.take_along_axis(np.sort(np.where(is_seen, to_next, HOURS), axis=1), (seen_hours - 1) // 2, axis=1)

    first, last = observed.argmax(axis=1), -1 - observed[:, ::-1].argmax(axis=1)
    days = ((np.take_along_axis(hours, last, 1) - np.take_along_axis(hours, first, 1)) // HOURS + 1)[:, None]
    in_an_hour = max(1, 3600 / series.step.size)
    cover = np.minimum(counts.sum(axis=1, keepdims=True) / (np.maximum(seen_hours, 1) * days * in_an_hour), MOST_COVER)
    is_no_chance = (seen_hours >= FEWEST_HOURS) & (cover >= LEAST_COVER) & (HOURS * (1 - cover) ** days < CHANCE)
    absent = is_no_chance & (distance > np.maximum(LONGEST_BRIDGED, USUAL_DISTANCES * usual))
    return absent if absent.any() else None


def _count(observed: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`[N, C]`: the observations at the steps that are `chosen [1 or N, T]`."""
    return (observed[:, chosen[0]] if len(chosen) == 1 else observed & chosen[..., None]).sum(axis=1)


def in_absent_hours(series: Series, clock: np.ndarray) -> np.ndarray | None:
    """`[N, times, C]` for the times of `clock [times] or [N, times]`."""
    absent = absent_hours(series)
    if absent is None or clock.dtype.kind != "M":
        return None
    hours = np.atleast_2d(clock).astype("datetime64[h]").astype(np.int64) % HOURS
    return np.take_along_axis(absent, hours[..., None], axis=1)


@dataclass(frozen=True)
class Censored:
    """The gaps of a column that drops out beyond a threshold."""

    row: int
    channel: int
    sign: int  # 1 if it drops out above, and −1 if below
    threshold: float
    gaps: np.ndarray  # [T]


def find_censored(series: Series) -> list[Censored]:
    # Clouds do not depend on a pixel's value.
    if series.positions is not None:
        return []
    observed = series.observed
    is_real = series.real_steps()[:, 1:, None]
    gap_counts = (observed[:, :-1] & ~observed[:, 1:] & is_real).sum(axis=1)
    found = []
    for row, channel in np.argwhere((gap_counts >= FEWEST_EDGES) & (observed.sum(axis=1) * TOP >= FEWEST_EDGES)):
        values = series.values[row, :, channel]
        for sign in (1, -1):
            if (gaps := _gaps_at_the_top(sign * values)) is not None:
                found.append(Censored(row, channel, sign, sign * np.nanmax(sign * values), gaps))
    return found


def _gaps_at_the_top(values: np.ndarray) -> np.ndarray | None:
    """The gaps in which `values [T]` have passed their highest observation, if the edges of the gaps plainly say so."""
    steps = np.flatnonzero(~np.isnan(values))
    seen = values[steps]
    median, top, highest = np.quantile(seen, [0.5, 1 - TOP, 1])
    # Nothing lies beyond a natural limit: 0, or a value at which the observations pile up.
    if highest == 0 or np.mean(seen == highest) > 2 * TOP or highest - top >= CUT_OFF * (top - median):
        return None
    has_gap = np.diff(steps) > 1
    for edge in (seen[:-1], seen[1:]):
        at_top = has_gap[edge >= top]
        least = max(LEAST_HAZARD, HAZARD_RATIO * has_gap[edge <= median].mean())
        if at_top.sum() < FEWEST_EDGES or at_top.mean() < least:
            return None
    beside = np.r_[seen[0], np.maximum(seen[:-1], seen[1:]), seen[-1]]
    return np.isnan(values) & (beside[np.searchsorted(steps, np.arange(len(values)))] >= median)


def in_censored_gaps(series: Series, fit: np.ndarray) -> np.ndarray | None:
    """`[N, T, C]`: where the truth lies beyond a threshold, and the `fit` does not."""
    found = find_censored(series)
    if not found:
        return None
    cells = np.zeros(series.values.shape, bool)
    for one in found:
        if np.sum(one.sign * (fit[one.row, one.gaps, one.channel] - one.threshold) > 0) < CARRIED * one.gaps.sum():
            cells[one.row, one.gaps, one.channel] = True
    return cells


def notes_on_unseen(series: Series, grid: np.ndarray | None, adds_absent_steps: bool) -> tuple[str, ...]:
    if grid is not None and adds_absent_steps and series.positions is None:
        series = (with_absent_steps(series, series.times) or (series,))[0]
    notes = []
    remedy = f"{spelled('fill_absent', True)} fills them, though no figure of error or interval holds for them."
    clock = series.dates if grid is None else grid
    if clock is not None and (cells := in_absent_hours(series, clock)) is not None and cells.any():
        names = shorten([series.channels[index] for index in np.flatnonzero(cells.any(axis=(0, 1)))])
        notes.append(
            f"Some hours of the day are never observed in {names}. They stay empty, since nothing shows what happens "
            f"then. {remedy}"
        )
    found = {(one.channel, one.sign): one.threshold for one in find_censored(series)}
    for (channel, sign), threshold in found.items():
        notes.append(
            f"{series.channels[channel]} drops out {'above' if sign > 0 else 'below'} about {threshold:.4g}. Those "
            f"gaps stay empty, unless other columns carry their fill beyond that. {remedy}"
        )
    return tuple(notes)
