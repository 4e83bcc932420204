"""The curve under the noise, for `smooth`: the series' cycles, plus a stiff curve that ignores outliers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from hpfilter_train.methods.blend import curves
from hpfilter_train.methods.blend.cycles import Cycle, cyclic_mean, find_cycles
from hpfilter_train.methods.blend.panel import Panel

# The choices for the alpha of order 2.
ALPHAS = 10.0 ** np.arange(-0.5, 6.1, 0.5)
# The alpha of order 1, as a multiple of the root of that of order 2. It keeps a curve from overshooting in a gap.
TENSION = 0.1
# The turns of a cycle that are averaged on either side.
CYCLE_MEMORY = 8.0
# Only residuals beyond this many times their mean size lose weight, since most of them are the noise itself.
OUTLIER = 3.0
# The stiffness is chosen on at most so much of the data, with each of the folds hidden in turn.
MOST_CELLS, MOST_STEPS, FOLDS = 150_000, 20_000, 4
# The discount on the error for each decade of stiffness.
PREFER_SMOOTH = 0.002
# White noise changes as much over one step as over two; correlated noise at least this much more, squared.
CORRELATED_NOISE = 1.3
# From two steps to four, such noise grows by under this many times what it grew from one to two. A smooth
# signal grows by four times.
LEVELLING_OFF = 2.3
# With correlated noise a fit is scored on the middle of a hole this wide, so that following the noise gains nothing.
WIDE_HOLE = 15


@dataclass(frozen=True)
class Denoiser:
    cycles: list[Cycle]
    alphas: np.ndarray  # this and the following are for each channel
    uses_cycles: np.ndarray
    has_correlated_noise: np.ndarray

    @classmethod
    def fit(cls, panel: Panel) -> Denoiser:
        """Each channel gets the stiffness that best predicts hidden observations."""
        count, steps, width = panel.values.shape
        kept_steps = min(steps, MOST_STEPS)
        stride = count * kept_steps * width // MOST_CELLS + 1
        cycles = find_cycles(panel)
        panel = panel.part(slice(None, None, stride), slice(kept_steps))
        anomalies = replace(panel, values=panel.values - cyclic_mean(panel.values, panel, cycles, CYCLE_MEMORY))
        correlated = _has_correlated_noise(anomalies) & (kept_steps >= 2 * FOLDS * WIDE_HOLE)
        hole = np.where(correlated, WIDE_HOLE, 1)
        step = np.arange(kept_steps)[:, None]
        choices = list(product([False, True] if cycles else [False], ALPHAS))
        errors = np.zeros((len(choices), width))
        for fold in range(FOLDS):
            # One hole in five, so that no short cycle is hidden at the same phase throughout.
            hidden = (step // hole) % (FOLDS + 1) == fold
            scored = hidden & (np.abs(step % hole - hole // 2) <= hole // 5) & panel.observed
            visible = np.where(hidden, np.float32(np.nan), panel.values)
            cyclic = cyclic_mean(visible, panel, cycles, CYCLE_MEMORY)
            for index, (uses_cycles, alpha) in enumerate(choices):
                mean = cyclic * np.float32(uses_cycles)
                fit = mean + _stiff(visible - mean, panel.times, alpha)
                errors[index] += np.abs(fit - panel.values).sum(axis=(0, 1), where=scored)
        # Between equals the smoother curve wins, since removing noise is the point.
        discounts = 1 - PREFER_SMOOTH * np.log10([alpha for _, alpha in choices])
        best = (errors * discounts[:, None]).argmin(axis=0)
        # A channel that this part of the data does not show takes what suits all.
        best[~panel.observed.any(axis=(0, 1))] = errors.sum(axis=1).argmin()
        uses_cycles, alphas = np.array(choices)[best].T
        return cls(cycles, alphas, uses_cycles > 0, correlated)

    def __call__(self, panel: Panel, filled: np.ndarray) -> np.ndarray:
        """`filled` is the panel's values with the blend in their gaps."""
        result = np.zeros_like(filled)
        weights = np.where(panel.observed, 1, curves.FILLED_WEIGHT).astype(np.float32)
        for channel in range(panel.channel_count):
            own = slice(channel, channel + 1)
            cycles = self.cycles if self.uses_cycles[channel] else []
            mean = cyclic_mean(panel.values[..., own], panel, cycles, CYCLE_MEMORY)
            curve = _stiff(filled[..., own] - mean, panel.times, self.alphas[channel], weights[..., own])
            result[..., own] = mean + curve
        return result


def _stiff(values: np.ndarray, times: np.ndarray, alpha: float, weights: np.ndarray | None = None) -> np.ndarray:
    return curves.robust(values, times, TENSION * float(alpha) ** 0.5, float(alpha), weights, tolerance=OUTLIER)


def _has_correlated_noise(panel: Panel) -> np.ndarray:
    if not panel.is_regular:
        return np.zeros(panel.values.shape[2], bool)
    changes = [np.abs(panel.values[:, lag:] - panel.values[:, :-lag]) for lag in (1, 2, 4)]
    counts = [np.maximum((change >= 0).sum(axis=(0, 1)), 1) for change in changes]
    one, two, four = ((np.nansum(change, (0, 1)) / count) ** 2 for change, count in zip(changes, counts, strict=True))
    return (two > CORRELATED_NOISE * one) & (four - two < LEVELLING_OFF * (two - one))
