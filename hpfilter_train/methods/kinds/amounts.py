"""An amount, such as rain, keeps its sum and its share of wet steps.

A fit with the least absolute error is a median, which is far below the mean of rain. So each cell of a gap gets an
expected value and a chance of being wet, from the fit and the observations around the gap. The gap's expected sum is
then laid on its likeliest wet steps. Tensors are one channel, `[B, T]`.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from hpfilter_train.data.gaps import nearest_observations
from hpfilter_train.data.quantities import Expectation
from hpfilter_train.methods.kinds.around import Around

# The steps beside a gap that show the season, the spell and the shower.
SEASON, SPELL, SHOWER = 400, 6, 1
# The weight of the wider mean, where each side of the gap has up to 1.
SHRINKAGE = 0.25
# As a share of the mean wet value. Fits far below it are all equally dry.
TRACE = 0.01
# In log odds. It scatters the wet steps among equally likely ones, whose order rounding errors would otherwise decide.
DITHER, GOLDEN_RATIO = 0.3, (5**0.5 - 1) / 2
# Small doubts about many hours of daylight must not add up to a dark one.
SURE = 0.9
# The share of the observed sum that a smooth curve must keep.
LEAST_KEPT = 0.95
TINY = 1e-30


@dataclass(frozen=True)
class Predictors:
    """`[B, T, K]`, in the order of an `Expectation`'s coefficients."""

    of_mean: Tensor
    of_wet: Tensor

    @classmethod
    def of(cls, fit: Tensor, values: Tensor) -> Predictors:
        fit = fit.clamp_min(0)
        observed, is_wet = ~values.isnan(), values > 0
        amounts = values.where(is_wet, 0)
        usual = amounts.sum(1, keepdim=True) / is_wet.sum(1, keepdim=True).clamp_min(1)
        around = Around.of(values)
        levels = _levels(amounts, observed, around)
        wet_odds = [share.clamp(1e-4, 1 - 1e-4).logit() for share in _levels(is_wet.double(), observed, around)]
        size = (fit / usual.clamp_min(TINY)).clamp_max(1 / TRACE)
        of_wet = [torch.ones_like(fit), (size + TRACE).log(), size / (size + TRACE), *wet_odds]
        return cls(torch.stack([fit, (fit * usual).sqrt(), *levels], 2), torch.stack(of_wet, 2))

    def mean(self, expectation: Expectation) -> Tensor:
        mean = self.of_mean @ self.of_mean.new_tensor(expectation.mean)
        return mean.masked_fill(self.of_mean[..., 0] == 0, 0) if expectation.zero_is_dry else mean

    def log_odds(self, expectation: Expectation) -> Tensor:
        return self.of_wet @ self.of_wet.new_tensor(expectation.wet)


def as_amount(fit: Tensor, values: Tensor, expectation: Expectation, lengths: Tensor | None) -> Tensor:
    """The `lengths` of padded series keep the padding from counting as a gap."""
    steps = torch.arange(values.shape[1], device=values.device)
    is_gap = values.isnan() & ~fit.isnan()
    if lengths is not None:
        is_gap = is_gap & (steps < lengths[:, None])
    predictors = Predictors.of(fit, values)
    dither = DITHER * ((steps.double() * GOLDEN_RATIO) % 1 - 0.5)
    mean = predictors.mean(expectation).where(is_gap, 0)
    chance = (predictors.log_odds(expectation) + dither).sigmoid().where(mean > 0, 0)
    chance = chance.masked_fill(chance > SURE, 1)
    first = _first_steps(is_gap)
    is_wet = _likeliest(chance, first)

    laid = mean.where(is_wet, 0)
    laid = _gap_sums(mean, first) * laid / _gap_sums(laid, first).clamp_min(TINY)
    # The little that was expected of the gaps that stay dry goes to the others.
    laid = laid * (mean.sum(1, keepdim=True) / laid.sum(1, keepdim=True).clamp_min(TINY))
    return laid.where(is_gap, _at_observations(fit.clamp_min(0).masked_fill(values == 0, 0), values))


def _at_observations(fit: Tensor, values: Tensor) -> Tensor:
    """Showers are no noise, so a series keeps its observations if the curve would lose their sum."""
    observed = ~values.isnan()
    loses_sum = fit.where(observed, 0).sum(1, keepdim=True) < LEAST_KEPT * values.nan_to_num(0).sum(1, keepdim=True)
    return values.where(observed & loses_sum, fit)


def without_traces(lower: Tensor, values: Tensor) -> Tensor:
    """An interval that reaches below half the lightest wet value reaches 0."""
    lightest = values.where(values > 0, torch.inf).amin(1, keepdim=True)
    return lower.masked_fill(lower < lightest / 2, 0)


def _levels(cells: Tensor, observed: Tensor, around: Around) -> list[Tensor]:
    """The mean of the observed `cells` in each window beside the gap. Far into the gap it fades to a wider one."""
    steps = torch.arange(cells.shape[1], device=cells.device)
    sums, counts = (pad(each.cumsum(1), (1, 0)) for each in (cells, observed.double()))

    def beside(running: Tensor, window: int) -> Tensor:
        before = running.gather(1, around.left + 1) - running.gather(1, (around.left + 1 - window).clamp_min(0))
        end = torch.minimum(around.right + window, steps[-1:] + 1)
        after = running.gather(1, end) - running.gather(1, around.right)
        from_left = ((around.left - steps + 1).double() / window).exp().where(around.has_left, 0)
        from_right = ((steps - around.right + 1).double() / window).exp().where(around.has_right, 0)
        return (from_left * before + from_right * after) / window

    def level(window: int, wider: Tensor) -> Tensor:
        return (beside(sums, window) + SHRINKAGE * wider) / (beside(counts, window) + SHRINKAGE)

    season = level(SEASON, sums[:, -1:] / counts[:, -1:].clamp_min(1))
    return [season, level(SPELL, season), level(SHOWER, season)]


def _first_steps(is_gap: Tensor) -> Tensor:
    """The first step of each cell's gap. Any other cell has its own."""
    near = nearest_observations(~is_gap)
    return near.left + (is_gap & near.has_left).long()


def _gap_sums(cells: Tensor, first: Tensor) -> Tensor:
    return torch.zeros_like(cells).scatter_add(1, first, cells).gather(1, first)


def _likeliest(chance: Tensor, first: Tensor) -> Tensor:
    """As many steps as are expected to be wet, shared out among the gaps by the largest remainder method."""
    rank_in_gap = _ranks(first - chance / 2) - first
    claim = (_gap_sums(chance, first) - rank_in_gap).where(chance > 0, -1)
    return _ranks(-claim) < chance.sum(1, keepdim=True).round()


def _ranks(keys: Tensor) -> Tensor:
    return keys.argsort(1).argsort(1)
