"""The Gaussian posterior whose mean is the Whittaker fit and whose precision is `A`."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hpfilter_train.solver import ops
from hpfilter_train.solver.derivatives import Settings, solve
from hpfilter_train.solver.registry import LIBRARY, Opaque, below_autograd
from hpfilter_train.solver.system import Alpha, Order, prepare
from hpfilter_train.solver.whittaker import like_given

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
    """The fit of `whittaker_smooth`, with `diag(A⁻¹)`, `w · diag(A⁻¹)` and `log det A`, in linear time.

    The variance is for noise of variance `1 / w`. `logdet` has the shape of `y` without time. It and `mean` are
    differentiable; a gradient through `variance` or `leverage` raises. With too few observations to fix the fit,
    `logdet` is −inf and the variance away from them is inf.
    """
    values, system, ranks = prepare(y, alpha, weights, times, order, check)
    mean = solve(values, None, system, ranks)
    values, compiling = values.detach(), torch.compiler.is_compiling()
    variance = (ops.variance if compiling else _variance)(values, *system, False)[0]
    logdet = (ops.score if compiling else _score)(values, *system, [])[1]
    observed = ~values.isnan() & (system.weights > 0)
    leverage = (system.weights * variance.where(observed, 0)).to(mean.dtype)
    mean, variance, leverage, logdet = (like_given(x, y) for x in (mean, variance, leverage, logdet.to(mean.dtype)))
    return Posterior(mean, variance, leverage, logdet.squeeze(min(1, logdet.ndim - 1)))


def _variance(y: Tensor, weights: Tensor, times: Any, alphas: Any, orders: list[int], rows: bool) -> list[Tensor]:
    def call(y: Tensor, weights: Tensor, times: Any, *alphas: Tensor) -> tuple[Tensor, ...]:
        return tuple(ops.variance(y, weights, times, list(alphas), orders, rows))

    return list(Opaque.apply(call, _UNSUPPORTED, y, weights, times, *alphas))


def _score(y: Tensor, weights: Tensor, times: Any, alphas: Any, orders: list[int], check: list[int]) -> Any:
    return _Score.apply(Settings(orders, check), y, weights, times, *alphas)


class _Score(torch.autograd.Function):
    """`d log det A = tr(A⁻¹ dA)`, so `∂w = diag(A⁻¹)` and `∂α = diag(D A⁻¹ Dᵀ)`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(settings: Settings, *tensors: Any) -> tuple[Tensor, Tensor]:
        return below_autograd(ops.score, *tensors[:3], list(tensors[3:]), settings.orders, settings.check)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.orders, ctx.what = inputs[0].orders, _UNSUPPORTED
        ctx.mark_non_differentiable(output[0])
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, _: Tensor, grad: Tensor) -> Any:
        y, weights, times, *alphas = ctx.saved_tensors
        variance, *rows = _variance(y, weights, times, alphas, ctx.orders, True)
        # A singular system has an infinite variance somewhere, and no gradient.
        regular = ~variance.isinf().any(1, keepdim=True)
        dw, *dalphas = (
            (grad * part).where(regular, 0).sum_to_size(given.shape).to(given.dtype)
            for part, given in zip((variance.where(~y.isnan(), 0), *rows), (weights, *alphas), strict=True)
        )
        return None, None, dw, None, *dalphas

    jvp = Opaque.jvp


LIBRARY.impl("variance", _variance, "Autograd")
LIBRARY.impl("score", _score, "Autograd")
