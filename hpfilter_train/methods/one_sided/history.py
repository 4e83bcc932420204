"""What columns have shown up to each row, as features for a forecast from that row."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

from hpfilter_train.data.profile import YEAR
from hpfilter_train.methods.nights import AT_REST

DAY = 86400.0
# The exponentially weighted means that a forecast may return to, and the two that give it a drift, in rows.
SPANS, DRIFT_SPANS = (3, 12, 72, 1500), (12, 72)
# Of the recent and of the usual size of a column's changes.
RECENT_SPAN, USUAL_SPAN = 24, 1500
# A calendar cycle's length in days, the most phases that it is cut into, and over how many turns those are averaged.
CYCLES_WITHIN_DAYS, CYCLES_OF_DAYS = ((1, 288, 8), (7, 672, 4)), ((7, 7, 8), (YEAR, 24, 6))
FEWEST_PHASES = 2
# Phases begin a little off the half step, where rounding would decide for regular times.
PHASE_START = 0.49
# A column's own period is sought in this many of the latest rows.
PERIOD_WINDOW, SHORTEST_PERIOD = 2048, 4
# An hour is a column's night if it has left its floor this rarely then, and this often half a day later.
RARELY, OFTEN = 0.01, 0.7


def running_mean(cells: np.ndarray, span: float) -> np.ndarray:
    """The exponentially weighted mean of `cells [T, M]` up to each row; NaN before the first number."""
    seen = ~np.isnan(cells)
    sums, weights = lfilter([1], [1, -np.exp(-1 / span)], [np.where(seen, cells, 0), seen], axis=1)
    return sums / np.where(weights > 0, weights, np.nan)


def latest_rows(observed: np.ndarray) -> np.ndarray:
    """For `observed [T, ...]`, the row of the latest observation up to each row, or −1."""
    rows = np.arange(len(observed), dtype=np.int32).reshape(-1, *[1] * (observed.ndim - 1))
    return np.maximum.accumulate(np.where(observed, rows, -1), axis=0)


class _Cycle:
    """The running mean of each column at each phase of a cycle."""

    def __init__(self, values: np.ndarray, times: np.ndarray, period: float, phases: int, turns: int) -> None:
        self.period, self.phases, self.rows = period, phases, len(times)
        phase = self._phase(times)
        order = np.argsort(phase, kind="stable")
        self.keys = phase[order] * self.rows + order
        span = turns * max(1, period / phases)
        parts = np.split(values[order], np.flatnonzero(np.diff(phase[order])) + 1)
        self.means = np.concatenate([*(running_mean(part, span) for part in parts), np.full_like(values[:1], np.nan)])

    def _phase(self, times: np.ndarray) -> np.ndarray:
        return np.floor(times / self.period * self.phases + PHASE_START).astype(np.int64) % self.phases

    def at(self, times: np.ndarray, known: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The means at the phases of `times`, from the rows up to `known`."""
        first = self._phase(times) * self.rows
        place = np.searchsorted(self.keys, first + known, "right") - 1
        return self.means[np.where((place >= 0) & (self.keys[place] >= first), place, -1), columns]


class History:
    """`values [T, M]` at `times [T]`, which count in steps. `step_seconds` is None for times that are no dates."""

    def __init__(self, values: np.ndarray, times: np.ndarray, step_seconds: float | None) -> None:
        self.values, self.times = values, times
        self.latest = latest_rows(~np.isnan(values))
        self.carried = np.take_along_axis(values, self.latest.clip(0), axis=0)
        self.lowest, self.highest = np.fmin.accumulate(values, axis=0), np.fmax.accumulate(values, axis=0)
        self.periods = np.full(values.shape[1], SHORTEST_PERIOD)
        change = values - _delayed(self.carried)
        self._of_origin = np.stack([np.nan_to_num(one).astype(np.float32) for one in self._of_rows(change)], axis=-1)
        recent, usual = (running_mean(np.abs(change), span) for span in (RECENT_SPAN, USUAL_SPAN))
        self.unrest = np.divide(recent, usual, out=np.ones_like(usual), where=usual > 0)
        self._cycles = [_Cycle(values, times, *cycle) for cycle in _calendar_cycles(step_seconds)]
        rows, columns = np.arange(len(times))[:, None], np.arange(values.shape[1])
        self._expected = [cycle.at(times[:, None], rows - 1, columns) for cycle in self._cycles]
        self._activity = None
        if step_seconds is not None and step_seconds <= DAY / FEWEST_PHASES:
            is_active = np.where(np.isnan(values), np.nan, values > self._ceiling_at_rest())
            self._activity = _Cycle(is_active, times, *_calendar_cycles(step_seconds)[0])

    def _ceiling_at_rest(self, cells: tuple[np.ndarray, np.ndarray] | slice = slice(None)) -> np.ndarray:
        return self.lowest[cells] + AT_REST * (self.highest[cells] - self.lowest[cells])

    def range_at(self, times: np.ndarray, known: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That of a column at hours when it rests, as sunlight does at night. At others it is infinite."""
        rests = np.zeros(len(times), bool)
        if self._activity is not None:
            now, later = (self._activity.at(times + shift, known, columns) for shift in (0, self._activity.period / 2))
            rests = (now < RARELY) & (later > OFTEN)
        floor, ceiling = self.lowest[known, columns], self._ceiling_at_rest((known, columns))
        return np.where(rests, floor, -np.inf), np.where(rests, ceiling, np.inf)

    def _of_rows(self, change: np.ndarray) -> Iterator[np.ndarray]:
        """The slopes first, which a forecast multiplies by its horizon."""
        own_times = np.where(np.isnan(self.values), np.nan, self.times[:, None])
        pulls = {span: running_mean(self.values, span) - self.values for span in SPANS}
        for span in DRIFT_SPANS:
            yield pulls[span] / np.minimum(running_mean(own_times, span) - own_times, -1)
        yield from pulls.values()
        yield change
        yield _delayed(change)
        # Rain and light return to their floor, not to their mean.
        yield self.lowest - self.values

    @property
    def feature_count(self) -> int:
        return self._of_origin.shape[-1] + 2 * (len(self._cycles) + 1)

    def features(self, times: np.ndarray, known: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`[..., F]`: candidates for the change from the last observation in the rows up to `known`, until `times`."""
        origin = self.latest[known, columns].clip(0)
        last, elapsed = self.values[origin, columns], times - self.times[origin]
        own = self._of_origin.shape[-1]
        features = np.empty((*origin.shape, self.feature_count))
        features[..., :own] = self._of_origin[origin, columns]
        features[..., : len(DRIFT_SPANS)] *= elapsed[..., None]
        pairs = [
            (cycle.at(times, known, columns), expected[origin, columns])
            for cycle, expected in zip(self._cycles, self._expected, strict=True)
        ]
        pairs.append(self._a_period_ago(origin, elapsed, columns))
        for number, (then, at_origin) in enumerate(pairs):
            features[..., own + 2 * number] = _or_zero(then - at_origin)
            features[..., own + 2 * number + 1] = _or_zero(then - last)
        return features

    def at_phase(self, times: np.ndarray, known: np.ndarray, columns: np.ndarray) -> np.ndarray | float:
        """The running means at the phases of `times` in the calendar's shortest cycle; NaN where there is none."""
        return self._cycles[0].at(times, known, columns) if self._cycles else np.nan

    def _a_period_ago(
        self, origin: np.ndarray, elapsed: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        period = self.periods[columns]
        ahead = np.floor(elapsed + PHASE_START).astype(np.int64).clip(1)
        start = origin - period
        then = self.carried[(start + (ahead - 1) % period + 1).clip(0), columns]
        return np.where(start >= 0, then, np.nan), self.carried[start.clip(0), columns]

    def find_periods(self, rows: int) -> None:
        """For cycles that follow no calendar, as tides: the lag at which the changes in the first `rows` recur most."""
        changes = _or_zero(np.diff(self.values[max(0, rows - PERIOD_WINDOW) : rows], axis=0))
        longest = len(changes) // 3
        if longest > SHORTEST_PERIOD:
            power = np.abs(np.fft.rfft(np.sign(changes) * np.sqrt(np.abs(changes)), 2 * len(changes), axis=0)) ** 2
            covariance = np.fft.irfft(power, axis=0)
            # Rounded, so that the shortest of equal lags wins on any machine.
            correlation = (covariance[SHORTEST_PERIOD:longest] / covariance[0].clip(np.finfo(float).tiny)).round(9)
            self.periods = SHORTEST_PERIOD + correlation.argmax(axis=0)


def _calendar_cycles(step_seconds: float | None) -> list[tuple[float, int, int]]:
    """Each with its period in steps."""
    if step_seconds is None:
        return []
    cycles = []
    for days, most, turns in CYCLES_WITHIN_DAYS if step_seconds <= DAY / FEWEST_PHASES else CYCLES_OF_DAYS:
        period = days * DAY / step_seconds
        if round(period) >= FEWEST_PHASES:
            cycles.append((period, min(round(period), most), turns))
    return cycles


def _delayed(cells: np.ndarray) -> np.ndarray:
    return np.concatenate([np.full_like(cells[:1], np.nan), cells[:-1]])


def _or_zero(cells: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(cells), 0, cells)
