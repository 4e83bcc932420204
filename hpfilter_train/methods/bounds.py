"""Limits that keep a fit plausible. They work on tensors, so that an exported model has the same ones."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.method import Wrapper

# A series whose lowest observation is within this share of its highest comes down to 0.
NEAR_ZERO = 0.02
# How far `limit_softly` lets a fit leave the observed range, as a share of that range.
SOFT_MARGIN = 0.25


def or_all(observed: Tensor) -> Tensor:
    """`observed`, but True throughout an empty channel, whose zeros then give a fit of 0 instead of NaN."""
    return observed | ~observed.any(1, keepdim=True)


def observed_range(values: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and highest observation of each series and channel."""
    lowest = values.where(observed, torch.inf).amin(1, keepdim=True)
    highest = values.where(observed, -torch.inf).amax(1, keepdim=True)
    return lowest, highest


def never_negative(series: Series) -> np.ndarray:
    """`[N, 1, C]`, False also for a channel without observations."""
    return np.fmin.reduce(series.values, axis=1, keepdims=True) >= 0


def limit_softly(fit: Tensor, values: Tensor, observed: Tensor) -> Tensor:
    """Leave `fit` alone within the observed range, and bend it back toward that range outside."""
    return _bent_toward(fit, *observed_range(values, or_all(observed)))


def _bent_toward(fit: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    clipped = fit.clamp(lowest, highest)
    margin = ((highest - lowest) * SOFT_MARGIN).clamp_min(torch.finfo(fit.dtype).tiny)
    return clipped + margin * ((fit - clipped) / margin).tanh()


def not_below_zero(fit: Tensor, values: Tensor) -> Tensor:
    """A series that comes down to 0 but never crosses it is, as a rule, a count, rain, light or a concentration."""
    return _floored(fit, *observed_range(values, ~values.isnan()))


def _floored(fit: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    ends_at_zero = (lowest >= 0) & (lowest <= NEAR_ZERO * highest)
    return fit.where(~(ends_at_zero & (fit < 0)), 0)


def limit_by_the_past(fit: Tensor, values: Tensor) -> Tensor:
    """`limit_softly` and `not_below_zero`, by the range that has been observed up to each step."""
    observed = ~values.isnan()
    lowest = values.where(observed, torch.inf).cummin(1).values
    highest = values.where(observed, -torch.inf).cummax(1).values
    return _floored(_bent_toward(fit, lowest, highest), lowest, highest)


@dataclass(frozen=True)
class NotBelowZero(Wrapper):
    def fit(self, series: Series) -> NotBelowZero:
        return NotBelowZero(self.method.fit(series))

    def predict(self, series: Series) -> Estimate:
        estimate = self.method.predict(series)
        values = torch.from_numpy(series.values)

        def limited(curve: np.ndarray) -> np.ndarray:
            return not_below_zero(torch.from_numpy(curve), values).numpy()

        # A model's drawn curves are left as they are.
        return replace(estimate.map_curves(limited, estimate.std), samples=estimate.samples)
