"""Direct multi-step forecasts from each gap's last observation, corrected by what other columns have done since.

The estimators learn at fixed counts of rows, and fill the rows up to the next such count. They are scored on those rows
before they learn from them (prequential validation), which sets their shrinkage and their prediction intervals.
"""

import math
from collections.abc import Iterator

import numpy as np

from hpfilter_train.methods.one_sided.amounts import Shortfall
from hpfilter_train.methods.one_sided.history import PHASE_START, History
from hpfilter_train.methods.one_sided.learners import (
    LONGEST,
    STRATA,
    WORTH,
    Autoregression,
    MeanSize,
    Quantiles,
    Regression,
    Shrinkage,
)

# The first rows give the time step, and are only carried forward.
FIRST_ROWS = 6
# At most so many rows of a stretch are tried at each horizon, and so many of those with the other columns too.
TRIED_ROWS, JOINTLY_TRIED_ROWS = 64, 16
# A row's weight grows with its number to this power, so that the errors of the first, poor fits fade.
RECENCY = 1.0
# A fill whose predictors leave less of the variance takes its interval from the trials that had such help.
HELPED = 0.8
# A column's own forecast leaves the range that it has shown by at most so many of its usual changes.
BEYOND_RANGE = 3.0
# The share of an expected error that follows the size of a column's recent changes.
UNREST = 0.4
# It also grows by this share of the forecast change, and by so much divided by the trials that it rests on.
OF_CHANGE, DOUBT = 0.3, 2.0
CELLS_AT_ONCE = 1 << 13
# The fill, its deviation and its interval's half-width; and for an amount its expected value, and its value if wet.
LAYERS = 5


def refit_counts(rows: int) -> Iterator[tuple[int, int]]:
    """Stretches that grow with the root of their start, up to the one that begins at or runs over `rows`."""
    start, stop = 0, FIRST_ROWS
    while start <= rows:
        yield start, stop
        start, stop = stop, stop + min(stop // 3, 2 * math.isqrt(stop))


def forecast(values: np.ndarray, clock: np.ndarray, counted: np.ndarray, is_dated: bool, level: float) -> np.ndarray:
    """For `values [T, groups, series, C]`: `[LAYERS, ...]`.

    Nothing passes between groups, and an empty row that is not `counted [T]` has no effect on any other.
    """
    cells = values.reshape(len(values), -1)
    result = np.full((LAYERS, *cells.shape), np.nan)
    first = clock[counted][:FIRST_ROWS]
    step = float(np.quantile(np.diff(first), 0.5, method="lower")) if len(first) > 1 else 1.0
    times = (clock - first[0]) / step
    history = History(cells[counted], times[counted], step if is_dated else None)
    forecaster = _Forecaster(history, (values.shape[1], values.shape[2], values.shape[3]), level)
    earlier = counted.cumsum() - counted
    for start, stop in refit_counts(int(earlier[-1])):
        low, high = np.searchsorted(earlier, [max(start, 1), stop])
        rows, columns = np.nonzero(np.isnan(cells[low:high]))
        for part in range(0, len(rows), CELLS_AT_ONCE):
            row, column = low + rows[part : part + CELLS_AT_ONCE], columns[part : part + CELLS_AT_ONCE]
            result[:, row, column] = forecaster.predict(cells, row, column, times[row], earlier[row] - 1)
        result[1:3, low:high] = np.where(np.isnan(cells[low:high]), result[1:3, low:high], forecaster.of_one_step())
        if stop <= earlier[-1]:
            forecaster.learn(start, stop)
    result[0] = np.where(np.isnan(cells), result[0], cells)
    return result.reshape(LAYERS, *values.shape)


class _Forecaster:
    def __init__(self, history: History, shape: tuple[int, int, int], level: float) -> None:
        self.history = history
        groups, series, channels = shape
        self.columns = np.arange(groups * series * channels)
        count = len(self.columns)
        self.autoregression = Autoregression(shape, history.feature_count)
        self.regression = Regression(groups, series * channels)
        self.own_shrinkage, self.joint_shrinkage = Shrinkage(count), Shrinkage(count)
        self.errors = MeanSize(count)
        self.alone, self.helped = Quantiles(count, level), Quantiles(count, level)
        self.shortfall = Shortfall(history)
        self.sizes = np.full((STRATA, count), np.nan)
        self.periods_found_at = 0

    def predict(
        self, cells: np.ndarray, rows: np.ndarray, columns: np.ndarray, times: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """`[LAYERS, Q]` for the gaps `cells[rows, columns]`, which lie at `times`, after the history's rows `known`."""
        history = self.history
        origin = history.latest[known, columns].clip(0)
        horizon = np.maximum(times - history.times[origin], 1)
        stratum = np.searchsorted(LONGEST[:-1] + PHASE_START, horizon)
        # A horizon that has hardly been tried yet takes the fit of a shorter one.
        fitted = np.minimum(stratum, np.sum(self.errors.count[1:, columns] >= FIRST_ROWS, axis=0))
        others = self.regression.predictors[fitted, columns]
        theirs = self._alone(times[:, None], origin[:, None], others, fitted[:, None])
        is_fresh = self._is_fresh(times[:, None], origin[:, None], others)
        surprises = np.where(is_fresh, cells[rows[:, None], others] - theirs, np.nan)
        correction, left, surprise = self.regression.predict(fitted, columns, surprises)
        own = self._alone(times, origin, columns, fitted)
        fill = own + self.joint_shrinkage.share[fitted, columns] * correction

        size = self._size(stratum, origin, columns, own - history.carried[origin, columns])
        size *= np.maximum(horizon / LONGEST[-1], 1) ** (self._growth(columns) / 2)
        size *= 1 + DOUBT / (WORTH[fitted, 0] * self.errors.count[fitted, columns]).clip(1)
        alone, helped = (one.factors[:, fitted, columns] for one in (self.alone, self.helped))
        margins = size * np.where(left < HELPED, np.sqrt(left * surprise) * helped, alone)
        floor, ceiling = history.range_at(times, origin, columns)
        fill, margins = fill.clip(floor, ceiling), np.minimum(margins, ceiling - floor)
        usual = self.shortfall.usual(times, origin, columns)
        return np.vstack([fill, margins, self.shortfall.predict(fill, usual, left < HELPED, fitted, columns)])

    def of_one_step(self) -> np.ndarray:
        """`[2, 1, M]`: the deviation and half-width for a new observation beside one that is there."""
        return (self.sizes[0] * self.alone.factors[:, 0])[:, None]

    def _alone(self, times: np.ndarray, known: np.ndarray, columns: np.ndarray, strata: np.ndarray) -> np.ndarray:
        features = self.history.features(times, known, columns)
        change = np.einsum("...f,...f", features, self.autoregression.coefficients[strata, columns])
        share = self.own_shrinkage.share[strata, columns]
        return self.history.carried[known, columns] + share * self._limited(change, known, columns, strata)

    def _limited(self, change: np.ndarray, known: np.ndarray, columns: np.ndarray, strata: np.ndarray) -> np.ndarray:
        history = self.history
        margin = BEYOND_RANGE * self.autoregression.changes.mean[strata, columns]
        last = history.carried[known, columns]
        return change.clip(
            history.lowest[known, columns] - margin - last, history.highest[known, columns] + margin - last
        )

    def _is_fresh(self, times: np.ndarray, known: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether a column's last observation is recent enough to stand for a forecast from the row `known`."""
        history = self.history
        age = times - history.times[history.latest[known, columns].clip(0)]
        return age < 2 * (times - history.times[known]) + PHASE_START

    def _size(self, strata: np.ndarray, known: np.ndarray, columns: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The absolute error to expect of a column alone: its usual one, but more after restless rows or a leap."""
        usual = self.sizes[strata, columns] * (1 + UNREST * (self.history.unrest[known, columns] - 1))
        return usual + OF_CHANGE * np.abs(change)

    def _growth(self, columns: np.ndarray) -> np.ndarray:
        """How errors grow beyond the longest stratum: from 0, not at all, to 1, as those of a random walk."""
        shorter, longest = self.sizes[-3, columns], self.sizes[-1, columns]
        return np.log2(np.divide(longest, shorter, out=np.ones_like(longest), where=shorter > 0).clip(1, 2))

    def learn(self, start: int, stop: int) -> None:
        history, columns = self.history, self.columns
        decay = (start / stop) ** RECENCY
        rows, known = self._trials(start, stop)
        is_possible, known = known >= 0, known.clip(0)
        times, strata = history.times[rows], np.arange(STRATA)[:, None, None]
        changes = history.values[rows, columns] - history.carried[known, columns]
        changes[~(is_possible & self._is_fresh(times, known, columns))] = np.nan
        features = history.features(times, known, columns)
        predicted = np.einsum("hrmf,hmf->hrm", features, self.autoregression.coefficients)
        predicted = self._limited(predicted, known, columns, strata)
        errors = changes - self.own_shrinkage.share[:, None] * predicted
        sizes = self._size(strata, known, columns, changes - errors)

        truth, usual = history.values[rows, columns], self.shortfall.usual(times, known, columns)
        self.shortfall.learn(truth - errors, truth, usual, decay, helped=False)
        if self.regression.size:
            some = np.s_[..., :JOINTLY_TRIED_ROWS, :]
            remaining = self._try_jointly(errors[some], sizes[some], decay)
            self.shortfall.learn(truth[some] - remaining, truth[some], usual[some], decay, helped=True)
        self.alone.learn(errors, sizes, decay)
        self.own_shrinkage.learn(predicted, changes, decay)
        self.autoregression.learn(features, changes, errors, decay)
        self.errors.learn(errors, decay)
        self.regression.learn(errors, self.errors.mean, decay)
        self._update_sizes()
        if stop >= 2 * self.periods_found_at:
            history.find_periods(stop)
            self.periods_found_at = stop

    def _trials(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """`[H, R, 1]`: rows of the stretch in a fixed, scattered order, and the rows from which they are forecast."""
        rng = np.random.default_rng(start)
        rows = rng.permuted(np.tile(np.arange(start, stop), (STRATA, 1)), axis=1)[:, :TRIED_ROWS]
        horizons = rng.integers(LONGEST[:, None] // 2, LONGEST[:, None], rows.shape) + 1
        times = self.history.times
        return rows[..., None], np.searchsorted(times, times[rows] - horizons + PHASE_START)[..., None] - 1

    def _try_jointly(self, errors: np.ndarray, sizes: np.ndarray, decay: float) -> np.ndarray:
        """Returns the errors that remain in the trials in which other columns helped."""
        strata, rows, columns = np.nonzero(~np.isnan(errors))
        theirs = errors[strata[:, None], rows[:, None], self.regression.predictors[strata, columns]]
        correction, left, surprise = outcome = np.full((3, *errors.shape), np.nan)
        outcome[:, strata, rows, columns] = self.regression.predict(strata, columns, theirs)
        remaining = np.where(left < HELPED, errors - self.joint_shrinkage.share[:, None] * correction, np.nan)
        self.helped.learn(remaining, sizes * np.sqrt(left * surprise), decay)
        self.joint_shrinkage.learn(correction, errors, decay)
        return remaining

    def _update_sizes(self) -> None:
        """A stratum with few trials is shrunk toward a random walk's growth from the one before it."""
        total, count = self.errors.total, self.errors.count
        own = np.where(count > 0, self.errors.mean, np.nan)
        # A column that is observed less often than the rows come has no trials at the shortest horizons.
        self.sizes[0] = own[(count > 0).argmax(axis=0), self.columns]
        for stratum in range(1, STRATA):
            prior = math.sqrt(LONGEST[stratum])
            inherited = prior * math.sqrt(2) * self.sizes[stratum - 1]
            self.sizes[stratum] = (total[stratum] + inherited) / (count[stratum] + prior)
