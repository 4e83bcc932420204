"""The Whittaker smoother and the Hodrick–Prescott filter."""

import math
from collections.abc import Sequence

from torch import Tensor

from hpfilter_train.solver.derivatives import solve
from hpfilter_train.solver.one_sided import one_sided_smooth
from hpfilter_train.solver.system import (
    Alpha,
    Order,
    as_orders,
    as_values,
    like_given,
    prepare,
    require_one_order,
    without_padding,
)


def whittaker_smooth(
    y: Tensor,
    alpha: Alpha,
    *,
    weights: float | Tensor | None = None,
    times: Tensor | None = None,
    order: Order = 2,
    check: bool = True,
    lengths: Tensor | Sequence[int] | None = None,
) -> Tensor:
    """The Whittaker–Henderson smoother. It assumes independent noise around a curve whose differences are small.

    It returns the `z` that minimises `Σ w (y − z)² + Σ α (D z)²`, differentiable in `y`, `alpha` and `weights`.

    Args:
        y: `[T]`, `[B, T]` or `[B, T, C]`. NaN is missing, whatever its weight.
        alpha: Positive; shaped like `weights`, but with `T − order` entries along time.
        weights: Not negative. A scalar, a tensor of `y`'s rank whose size-1 axes are shared, or `[B, T]`.
        times: `[T]` or `[B, T]`, strictly increasing. By default the steps are 1.
        order: Of the differences, 1 to 6. A tuple, with a tuple of alphas, sums the penalties.
        check: False skips the checks that read values, which would make the host wait for a GPU.
        lengths: `[B]`, the steps of each series before its padding, where the result is 0. With one order, zero
            weights do as well.

    A series with no observation gives NaN, and one with fewer than `order` the lowest polynomial through them.

    >>> import torch
    >>> from hpfilter_train import whittaker_smooth
    >>> whittaker_smooth(torch.tensor([1.0, torch.nan, 3.0, 4.0]), alpha=10.0)
    tensor([1., 2., 3., 4.])
    """
    values, system, ranks = prepare(y, alpha, weights, times, order, check)
    if lengths is None:
        return like_given(solve(values, None, system, ranks), y)
    system, real = without_padding(values, system, lengths)
    return like_given(solve(values, None, system, ranks).where(real, 0), y)


def hpfilter(y: Tensor, alpha: float | Tensor = 1600, *, one_sided: bool = False) -> tuple[Tensor, Tensor]:
    """The Hodrick–Prescott filter, for evenly spaced steps: `(cycle, trend)` as tensors, in statsmodels' order.

    `y` is as for `whittaker_smooth`, or a pandas Series. `one_sided` estimates each step from it and the steps before
    it alone. `hpfilter_train.filters.hpfilter` returns pandas and NumPy objects instead.

    >>> import torch
    >>> from hpfilter_train import hpfilter
    >>> cycle, trend = hpfilter(torch.tensor([1.0, 3.0, 2.0, 4.0]))
    >>> trend.round(decimals=1)
    tensor([1.3000, 2.1000, 2.9000, 3.7000])
    """
    values = y if isinstance(y, Tensor) else as_values("y", y)
    trend = one_sided_smooth(values, alpha) if one_sided else whittaker_smooth(values, alpha)
    return values - trend, trend


def alpha_for_period(period: float, *, order: int = 2, step: float = 1.0) -> float:
    """The alpha for a cut-off period, from the smoother's frequency response. It assumes evenly spaced observations.

    The smoother then keeps half of a cycle of length `period`, and more of any longer one.

    `period` and `step`, the usual time between observations of weight 1, are in the unit of `times`.

    >>> from hpfilter_train.solver import alpha_for_period
    >>> round(alpha_for_period(39.7))  # quarters
    1601
    """
    require_one_order("alpha_for_period", order)
    (order,) = as_orders(order)
    if not 0 < step < math.inf:
        raise ValueError(f"step is {step!r}. Give a positive number.")
    if not 2 * step <= period < math.inf:
        raise ValueError(f"period is {period!r}, but no cycle is shorter than two steps. Give at least {2 * step:g}.")
    # A difference multiplies the cycle's amplitude by this, and the gain is 1 / (1 + alpha · this^(2·order)).
    amplification = 2 * math.sin(math.pi * step / period) / step
    return amplification ** (-2 * order)
