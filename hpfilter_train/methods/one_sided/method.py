"""The one-sided forecast as a Method: which series help each other, and on which clock."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.error_model import DEFAULT_LEVEL
from hpfilter_train.methods.method import Explanation
from hpfilter_train.methods.one_sided.absent import from_other_series
from hpfilter_train.methods.one_sided.amounts import EXPECTED, SHOWER
from hpfilter_train.methods.one_sided.forecast import LAYERS, forecast

# A cohort, whose series help each other, has at most so many series and so many columns.
MOST_SERIES, MOST_COLUMNS = 32, 192
# Series that are filled alone go through the estimators together, within these limits.
COLUMNS_AT_ONCE, CELLS_AT_ONCE = 512, 1 << 20


def cohort_size(channels: int) -> int:
    return min(max(MOST_COLUMNS // channels, 1), MOST_SERIES)


def clock_of(series: Series) -> np.ndarray:
    """`[N, T]` in seconds or plain numbers. Unlike `times`, it does not rest on the median step of the whole file."""
    if series.dates is None:
        return np.broadcast_to(series.times * series.step.size, series.values.shape[:2])
    # From a date near the present, so that a float resolves microseconds.
    seconds = (series.dates - np.datetime64("2020-01-01")) / np.timedelta64(1, "s")
    return np.broadcast_to(seconds, series.values.shape[:2])


@dataclass(frozen=True)
class OneSidedForecast:
    """Fills each cell from the rows up to its own. It learns as it goes, so `fit` has nothing to do."""

    context: Context = Context.SERIES
    fills_absent: bool = False
    has_intervals: bool = False
    level: float | None = None

    def with_intervals(self, level: float | None) -> OneSidedForecast:
        return replace(self, has_intervals=True, level=level)

    def fit(self, series: Series) -> OneSidedForecast:
        return self

    def predict(self, series: Series) -> Estimate:
        cells = series.values if series.covariates is None else np.concatenate([series.values, series.covariates], 2)
        clock, lengths = clock_of(series), series.length_of_each()
        is_real = series.real_steps()
        is_dated, level = series.dates is not None, self.level or DEFAULT_LEVEL
        has_data = ~np.isnan(cells).all(axis=2)
        # Pixels share the estimators' rows with whichever others are in their block, so for them every date counts.
        if self.context == Context.SERIES and series.positions is not None and series.shares_times:
            has_data[:] = True
        teams = _each_alone if self.context == Context.SERIES else _on_shared_clocks
        result = np.full((LAYERS, *cells.shape), np.nan)
        for team in teams(clock, has_data, lengths, cells.shape[2]):
            member, step = np.nonzero(is_real[team.ravel()])
            own = team.ravel()[member], step
            times, row = np.unique(clock[own], return_inverse=True)
            values = np.full((len(times), team.size, cells.shape[2]), np.nan)
            values[row, member] = cells[own]
            counted = np.bincount(row, has_data[own]) > 0
            shape = (len(times), *team.shape, -1)
            found = forecast(values.reshape(shape), times, counted, is_dated, level)
            result[(slice(None), *own)] = found.reshape(LAYERS, *values.shape)[:, row, member]
        result = result[..., : len(series.channels)]
        if self._borrows and len(series) > 1 and series.observed.any() and not series.observed[:, 0].all():
            is_absent = series.observed.cumsum(axis=1) == 0
            result = np.where(is_absent, from_other_series(series.values, clock, is_real, is_dated, level), result)
        fill, std, half_width, expected, shower = result.astype(series.values.dtype)
        parts = {EXPECTED: expected, SHOWER: shower}
        if self.level is None:
            return Estimate(fill, std if self.has_intervals else None, parts=parts)
        return Estimate(fill, std, fill - half_width, fill + half_width, parts=parts)

    @property
    def _borrows(self) -> bool:
        return self.fills_absent and self.context != Context.SERIES

    def explain(self) -> Explanation:
        others = "channels" if self.context == Context.SERIES else "channels and series"
        line = f"Each gap is forecast from its column's past and from the present of the other {others}."
        start = "gets the other series' mean, unless it is a code or a total" if self._borrows else "stays empty"
        line += f" Before its first observation, a column {start}."
        if self.has_intervals:
            line += " An interval stays empty until there are earlier errors to measure."
        return Explanation("one-sided forecast", (line,))


def _each_alone(clock: np.ndarray, has_data: np.ndarray, lengths: np.ndarray, channels: int) -> Iterator[np.ndarray]:
    """`[groups, 1]`: series whose data come at the same times."""
    alike = defaultdict(list)
    for row in np.flatnonzero(has_data.any(axis=1)):
        alike[clock[row, : lengths[row]].tobytes(), has_data[row, : lengths[row]].tobytes()].append(row)
    size = max(1, min(COLUMNS_AT_ONCE, CELLS_AT_ONCE // clock.shape[1]) // channels)
    for rows in alike.values():
        for start in range(0, len(rows), size):
            yield np.array(rows[start : start + size])[:, None]


def _on_shared_clocks(clock: np.ndarray, has_data: np.ndarray, *_: object) -> Iterator[np.ndarray]:
    """`[1, series]`. A series joins the first team that has data at the time of its own first observation."""
    rows = np.flatnonzero(has_data.any(axis=1))
    firsts = clock[rows, has_data[rows].argmax(axis=1)]
    teams: list[list[int]] = []
    for first, row in sorted(zip(firsts.tolist(), rows.tolist(), strict=True)):
        team = next((team for team in teams if (has_data[team] & (clock[team] == first)).any()), None)
        if team is None:
            teams.append([row])
        else:
            team.append(row)
    return (np.array([team]) for team in teams)
