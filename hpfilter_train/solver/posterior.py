"""The Gaussian posterior whose mean is the Whittaker fit and whose precision is `A`."""

from typing import NamedTuple, NoReturn

import torch
from torch import Tensor

from hpfilter_train.solver import ops
from hpfilter_train.solver.derivatives import Settings, SystemContext, solve, summed_like
from hpfilter_train.solver.registry import Opaque, autograd_rule, below_autograd, refuse_derivative
from hpfilter_train.solver.system import Alpha, Order, like_given, prepare

_UNSUPPORTED = "A derivative of variance or leverage, a second one of logdet, or jvp through whittaker_posterior"


class Posterior(NamedTuple):
    mean: Tensor
    variance: Tensor
    leverage: Tensor
    logdet: Tensor


def whittaker_posterior(
    y: Tensor,
    alpha: Alpha,
    *,
    weights: float | Tensor | None = None,
    times: Tensor | None = None,
    order: Order = 2,
    check: bool = True,
) -> Posterior:
    """The Gaussian posterior of the Whittaker smoother, in linear time. It assumes noise of variance `1 / w`.

    With `A = W + Dᵀ diag(α) D`, `mean` is the fit of `whittaker_smooth`, `variance` is `diag(A⁻¹)`, `leverage` is
    `w · diag(A⁻¹)`, and `logdet` is `log det A`, in the shape of `y` without time. `logdet` and `mean` are
    differentiable; a gradient through `variance` or `leverage` raises. With too few observations to fix the fit,
    `logdet` is −inf and the variance away from them is inf.

    >>> import torch
    >>> from hpfilter_train import whittaker_posterior
    >>> posterior = whittaker_posterior(torch.tensor([1.0, torch.nan, 3.0]), alpha=1.0, order=1)
    >>> posterior.variance
    tensor([0.7500, 1.0000, 0.7500])
    """
    values, system, ranks = prepare(y, alpha, weights, times, order, check)
    mean = solve(values, None, system, ranks)
    values = values.detach()
    (variance,) = _variance(values, *system, False)
    _objective, logdet = _score(values, *system, [])
    observed = ~values.isnan() & (system.weights > 0)
    leverage = (system.weights * variance.where(observed, 0)).to(mean.dtype)
    logdet = like_given(logdet.to(mean.dtype), y)
    time_axis = 0 if logdet.ndim == 1 else 1
    return Posterior(like_given(mean, y), like_given(variance, y), like_given(leverage, y), logdet.squeeze(time_axis))


@autograd_rule(ops.variance)
def _variance(
    y: Tensor, weights: Tensor, times: Tensor | None, alphas: list[Tensor], orders: list[int], rows: bool
) -> list[Tensor]:
    def call(y: Tensor, weights: Tensor, times: Tensor | None, *alphas: Tensor) -> tuple[Tensor, ...]:
        return tuple(ops.variance(y, weights, times, list(alphas), orders, rows))

    return list(Opaque.apply(call, _UNSUPPORTED, y, weights, times, *alphas))


@autograd_rule(ops.score)
def _score(
    y: Tensor, weights: Tensor, times: Tensor | None, alphas: list[Tensor], orders: list[int], check: list[int]
) -> tuple[Tensor, Tensor]:
    return _Score.apply(Settings(orders, check), y, weights, times, *alphas)


class _Score(torch.autograd.Function):
    """`d log det A = tr(A⁻¹ dA)`, so `∂w = diag(A⁻¹)` and `∂α = diag(D A⁻¹ Dᵀ)`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        settings: Settings, y: Tensor, weights: Tensor, times: Tensor | None, *alphas: Tensor
    ) -> tuple[Tensor, Tensor]:
        return below_autograd(ops.score, y, weights, times, list(alphas), settings.orders, settings.check or [])

    @staticmethod
    def setup_context(ctx: SystemContext, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
        settings, *tensors = inputs
        objective, _logdet = output
        ctx.orders = settings.orders
        ctx.mark_non_differentiable(objective)
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: SystemContext, _objective: Tensor, grad: Tensor) -> tuple[Tensor | None, ...]:
        y, weights, times, *alphas = ctx.saved_tensors
        variance, *of_rows = _variance(y, weights, times, alphas, ctx.orders, True)
        # A singular system has an infinite variance somewhere, and no gradient.
        regular = ~variance.isinf().any(1, keepdim=True)

        def gradient(slope: Tensor, given: Tensor) -> Tensor:
            return summed_like((grad * slope).where(regular, 0), given)

        dweights = gradient(variance.where(~y.isnan(), 0), weights)
        return None, None, dweights, None, *map(gradient, of_rows, alphas)

    @staticmethod
    def jvp(ctx: SystemContext, *_: Tensor | None) -> NoReturn:
        refuse_derivative(_UNSUPPORTED)
