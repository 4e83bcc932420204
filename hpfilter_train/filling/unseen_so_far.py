"""The rules of `unseen` for a one-sided fill, which may judge a gap only by the rows before it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hpfilter_train.data.series import Series, Step
from hpfilter_train.filling.unseen import HOURS, absent_hours, find_censored
from hpfilter_train.methods.one_sided.history import latest_rows
from hpfilter_train.methods.one_sided.kinds import guessing_counts

# Fewer rows show neither rule's evidence.
FEWEST_ROWS = 16


def unseen_so_far(series: Series, fit: np.ndarray) -> np.ndarray:
    """`[N, T, C]`: hours that a column has never shown, and gaps beyond the value at which it has dropped out."""
    unseen = np.zeros(series.values.shape, bool)
    for rows, part, counted in _parts(series):
        length = part.values.shape[1]
        ends = [counted[count - 1] + 1 for count in guessing_counts(len(counted)) if count >= FEWEST_ROWS]
        for start, stop in zip(ends, [*ends[1:], length], strict=False):
            past = _up_to(part, start, counted)
            stretch = unseen[rows, start:stop]
            stretch |= _in_absent_hours(past, part, slice(start, stop))
            for one in find_censored(past):
                values = one.sign * part.values[0, :stop, one.channel]
                was_high = values[latest_rows(~np.isnan(values))[start:]] >= np.nanmedian(values[:start])
                falls_short = one.sign * (fit[rows, start:stop, one.channel] - one.threshold) <= 0
                is_threshold = np.fmax.accumulate(values)[start:] <= one.sign * one.threshold + np.nanstd(
                    values[:start]
                )
                stretch[..., one.channel] |= was_high & falls_short & is_threshold
    return unseen & ~series.observed


def _parts(series: Series) -> Iterator[tuple[slice, Series, np.ndarray]]:
    """All pixels together or each series alone, with the steps that count."""
    if series.positions is not None and series.times.ndim == 1:
        yield slice(None), series, np.arange(len(series.times))
        return
    for row in range(len(series)):
        alone = series.alone(row)
        yield slice(row, row + 1), alone, np.flatnonzero(alone.observed.any(axis=(0, 2)))


def _up_to(series: Series, stop: int, counted: np.ndarray) -> Series:
    past = replace(series, values=series.values[:, :stop], times=series.times[:stop], covariates=None)
    if series.dates is None:
        return past
    step = np.median(np.diff(series.dates[counted[counted < stop]]) / np.timedelta64(1, "s"))
    return replace(past, dates=series.dates[:stop], step=Step(float(step), "seconds"))


def _in_absent_hours(past: Series, series: Series, steps: slice) -> np.ndarray | bool:
    absent = absent_hours(past)
    if absent is None or series.dates is None:
        return False
    hours = series.dates[steps].astype("datetime64[h]").astype(np.int64) % HOURS
    cells, observed = absent[:, hours], series.observed[:, steps]
    # An hour is known from its first observation on.
    for hour in range(HOURS):
        cells[:, hours == hour] &= ~np.logical_or.accumulate(observed[:, hours == hour], axis=1)
    return cells
