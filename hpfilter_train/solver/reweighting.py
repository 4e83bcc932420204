"""Smoothing that resists outliers, by fitting again with less weight on what lies far from the fit."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from hpfilter_train.solver import ops
from hpfilter_train.solver.derivatives import solve
from hpfilter_train.solver.devices import nan_median, widest
from hpfilter_train.solver.registry import below_autograd
from hpfilter_train.solver.reml import best_alpha
from hpfilter_train.solver.system import System, in_rank, like_given, prepare, require_one_order

Envelope = Literal["upper", "lower"]

# The sign of the residuals that an envelope trusts.
_TRUSTED_SIGN = {"upper": 1, "lower": -1}
# For each round, the residual at which Tukey's biweight reaches 0, in standard deviations. The last keeps 95% of the
# efficiency on Gaussian noise. The first are stricter, since the outliers still inflate the deviation.
_ROBUST_CUTOFFS = (3.0, 3.0, 3.0, 4.0, 4.685)
_ENVELOPE_CUTOFFS = (1.5, 2.0, 2.0, 3.0, 4.685, 4.685)
# Choosing alpha costs more than a round, so a missing alpha is chosen anew only before every second one.
_ROUNDS_PER_CHOICE = 2
# The standard deviation of a Gaussian, in medians of its absolute value.
_DEVIATION_PER_MEDIAN = 1.4826
# If fewer of the observations lie between the extremes, the series counts as flat, and they as its outliers.
_LEAST_SHARE_INSIDE = 0.25
# Residuals within this many rounding errors are no sign of an outlier.
_ROUNDING_ERRORS = 100


class Reweighted(NamedTuple):
    """`fit` is `whittaker_smooth(y, alpha, weights=weights)`. An outlier has the weight 0."""

    fit: Tensor
    weights: Tensor
    alpha: Tensor


def reweighted_smooth(
    y: Tensor,
    alpha: float | Tensor | None = None,
    *,
    envelope: Envelope | None = None,
    weights: float | Tensor | None = None,
    times: Tensor | None = None,
    order: int = 2,
) -> Reweighted:
    """Iteratively reweighted least squares with Tukey's biweight. It assumes one level of noise for each series.

    This is `whittaker_smooth` with less weight on each observation that the others predict badly. Gradients treat the
    final weights as constants.

    Args:
        alpha: By default it is chosen for each series and channel, by REML on the reweighted observations.
        envelope: "upper" down-weights only values below the fit, such as cloud dips, and "lower" only those above it.

    >>> import torch
    >>> from hpfilter_train.solver import reweighted_smooth
    >>> y = torch.arange(12.0)
    >>> y[5] = 100
    >>> result = reweighted_smooth(y, alpha=10.0)
    >>> round(float(result.fit[5]), 3), float(result.weights[5])
    (5.0, 0.0)
    """
    require_one_order("reweighting", order)
    if envelope is not None and envelope not in _TRUSTED_SIGN:
        raise ValueError(f"envelope is {envelope!r}. Give 'upper', 'lower', or None for outliers on both sides.")
    values, given, ranks = prepare(y, 1.0 if alpha is None else alpha, weights, times, order, True)
    with torch.no_grad():
        below_autograd(ops.score, values, *given, ranks)  # for its checks
        system = _reweight(values.detach(), given, envelope, chooses_alpha=alpha is None)
    fit = solve(values, None, system)
    (chosen,) = system.alphas
    return Reweighted(like_given(fit, y), in_rank(system.weights, ranks[0]), in_rank(chosen, ranks[0]))


class _Biweight:
    """Gives each observation a weight from its residual."""

    def __init__(self, y: Tensor, weights: Tensor, envelope: Envelope | None) -> None:
        self.epsilon = torch.finfo(y.dtype).eps
        self.envelope = envelope
        observed = ~y.isnan() & (weights > 0)
        self.y = y.to(widest(y.device)).where(observed, torch.nan)
        self.prior = weights.to(self.y.dtype).where(observed, 0)
        self.shows_noise = _shows_noise(self.y, observed)
        self.magnitudes = (self.y.abs() * self.prior.sqrt()).nan_to_num()

    def residuals(self, system: System) -> Tensor:
        """Each observation less the fit without it, in deviations of that difference for noise of variance 1 / w."""
        fit = solve(self.y, None, system)
        (variance,) = below_autograd(ops.variance, self.y, *system, False)
        # Leaving an observation out divides both its residual and the variance of the fit by 1 − its leverage.
        free = (system.weights * variance).neg_().add_(1).clamp_min_(self.epsilon)
        spread = variance.addcdiv_(free, self.prior).mul_(free).sqrt_()
        return fit.neg_().add_(self.y).div_(spread)

    def weights(self, system: System, cutoff: float) -> Tensor:
        residuals = self.residuals(system)
        if self.envelope is None:
            distance = residuals.abs_()
            noise = distance.where(self.shows_noise, torch.nan)
        else:
            residuals.mul_(_TRUSTED_SIGN[self.envelope])
            noise = residuals.where(self.shows_noise & (residuals >= 0), torch.nan)
            distance = residuals.clamp_max_(0)
        deviation = _DEVIATION_PER_MEDIAN * nan_median(noise)
        rounding = _ROUNDING_ERRORS * self.epsilon * self.magnitudes.where(system.weights > 0, 0).amax(1, keepdim=True)
        limit = cutoff * deviation + rounding
        factor = distance.div_(limit).square_().neg_().add_(1).clamp_min_(0).square_().nan_to_num_(1.0)
        weights = factor.mul_(self.prior)
        (order,) = system.orders
        return weights.where(weights.count_nonzero(1)[:, None] > order, self.prior)


def _shows_noise(y: Tensor, observed: Tensor) -> Tensor:
    """The observations that tell the level of noise. Those at a floor or a ceiling, as light at night, have none."""
    lowest = y.where(observed, torch.inf).amin(1, keepdim=True)
    highest = y.where(observed, -torch.inf).amax(1, keepdim=True)
    inside = (y > lowest) & (y < highest)
    varies = inside.sum(1, keepdim=True) >= _LEAST_SHARE_INSIDE * observed.sum(1, keepdim=True)
    return inside.where(varies, observed)


def _reweight(y: Tensor, given: System, envelope: Envelope | None, chooses_alpha: bool) -> System:
    def with_weights(weights: Tensor, alphas: list[Tensor], choose: bool) -> System:
        system = given._replace(weights=weights, alphas=alphas)
        return system._replace(alphas=[best_alpha(y, system)]) if choose else system

    if y.numel() == 0:
        return with_weights(torch.ones_like(y), given.alphas, chooses_alpha)
    biweight = _Biweight(y, given.weights, envelope)
    cutoffs = _ROBUST_CUTOFFS if envelope is None else _ENVELOPE_CUTOFFS
    system = with_weights(biweight.prior, given.alphas, chooses_alpha)
    for done, cutoff in enumerate(cutoffs, 1):
        is_due = done % _ROUNDS_PER_CHOICE == 0 or done == len(cutoffs)
        system = with_weights(biweight.weights(system, cutoff), system.alphas, chooses_alpha and is_due)
    return system
