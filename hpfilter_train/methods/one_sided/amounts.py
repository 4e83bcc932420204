"""An amount, such as rain, keeps its sum and its share of wet steps, though only the past is known.

A forecast with the least absolute error is a median, which is far below the mean of rain. The trials tell by how much.
Unless a step is surely wet, what is expected of it adds up from gap to gap, and falls as whole showers.
"""

import numpy as np

from hpfilter_train.methods.kinds.amounts import SURE
from hpfilter_train.methods.one_sided.history import History, running_mean
from hpfilter_train.methods.one_sided.learners import STRATA, TINY

# The parts of an estimate that hold each cell's expected amount, and its amount if it is wet.
EXPECTED, SHOWER = "_expected", "_shower"
# As shares of the mean wet step: a forecast is dry under the first, and an hour is at rest under the second.
DRY_SHARE, REST_SHARE = 0.1, 0.01
# The classes of forecasts. The last is a wet one for an hour at rest.
CLASSES = DRY, WET, UNTIMELY = range(3)
# In rows.
MEMORY = 1500
# No more than this many times the mean at its hour is usual for a step, so that no sunlight falls at night.
PHASE_FACTOR = 10
# The other strata count for this many trials.
POOLED_TRIALS = 100


class Shortfall:
    """What the forecasts of each class lack of the truth, as a share of the usual amount."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.mean = running_mean(history.values.clip(0), MEMORY)
        self.wet_mean = running_mean(np.where(history.values > 0, history.values, np.nan), MEMORY)
        # The trials' forecasts, usual amounts, true amounts, wet steps and count; without and with other columns' help.
        self.sums, self.pooled = np.zeros((2, 5, 2, len(CLASSES), STRATA, history.values.shape[1]))

    def usual(self, times: np.ndarray, known: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`[2, ...]`, from the rows up to `known`: the usual amount at `times`, and that of a wet step."""
        at_phase = PHASE_FACTOR * self.history.at_phase(times, known, columns)
        return np.stack([np.fmin(self.mean[known, columns], at_phase).clip(0), self.wet_mean[known, columns]])

    def learn(self, forecasts: np.ndarray, truth: np.ndarray, usual: np.ndarray, decay: float, helped: bool) -> None:
        """From trials `[H, R, M]`."""
        sums, size = self.sums[:, int(helped)], self.sums[0, 0].size
        strata, rows, columns = trials = np.nonzero(~np.isnan(forecasts))
        forecasts, truth, usual = forecasts[trials], truth[trials], usual[:, strata, rows, columns]
        places = np.ravel_multi_index((_classes(forecasts, usual), strata, columns), sums.shape[1:])
        for total, cells in zip(sums, (forecasts, usual[0], truth, truth > 0, None), strict=True):
            total[:] = decay * total + np.bincount(places, cells, size).reshape(total.shape)
        of_all = sums.sum(axis=2, keepdims=True)
        self.pooled[:, int(helped)] = sums + of_all * POOLED_TRIALS / of_all[-1].clip(POOLED_TRIALS)

    def predict(
        self, forecasts: np.ndarray, usual: np.ndarray, helped: np.ndarray, strata: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """`[2, Q]`: the expected amounts, and the amounts if the steps are wet."""
        classes = _classes(forecasts, usual)
        forecast, of_usual, amount, wet, count = self.pooled[:, helped.astype(int), classes, strata, columns]
        scale = usual[0] * (of_usual > 0) / of_usual.clip(TINY)
        come_true = (amount.clip(0) / forecast.clip(TINY)).clip(max=1)
        expected = np.choose(classes, [scale * amount, forecasts + scale * (amount - forecast), forecasts * come_true])
        expected = expected.clip(0)
        # A step is as likely to be wet as its class, but the likelier if that would make it more than a mean shower.
        shower = np.minimum(expected * count, amount) / wet.clip(TINY)
        return np.stack([expected, np.maximum(expected, shower * (wet < SURE * count))])


def _classes(forecasts: np.ndarray, usual: np.ndarray) -> np.ndarray:
    at_hour, if_wet = usual
    return np.where(forecasts > DRY_SHARE * if_wet, np.where(at_hour < REST_SHARE * if_wet, UNTIMELY, WET), DRY)


def as_showers(expected: np.ndarray, shower: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """`[N, T]`, by error diffusion: a step is wet whenever the chances of the gaps so far add up to one more."""
    chances = np.divide(expected, shower, out=np.zeros(expected.shape), where=is_gap & (expected > 0))
    wet_steps = np.diff(np.floor(chances.cumsum(axis=1) + 0.5), axis=1, prepend=0)
    return shower * wet_steps
