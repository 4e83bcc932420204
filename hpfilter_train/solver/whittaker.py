"""The Whittaker smoother and the Hodrick–Prescott filter."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hpfilter_train.solver.checks import reject_alpha
from hpfilter_train.solver.derivatives import solve
from hpfilter_train.solver.system import Alpha, Order, as_orders, like_given, prepare, without_padding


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
    """The `z` that minimises `Σ w (y − z)² + Σ α (D z)²`, differentiable in `y`, `alpha` and `weights`.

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

    >>> whittaker_smooth(torch.tensor([1.0, torch.nan, 3.0, 4.0]), alpha=10.0)
    tensor([1., 2., 3., 4.])
    """
    values, system, ranks = prepare(y, alpha, weights, times, order, check)
    if lengths is None:
        return like_given(solve(values, None, system, ranks), y)
    system, real = without_padding(values, system, lengths)
    return like_given(solve(values, None, system, ranks).where(real, 0), y)


def hpfilter(y: Tensor, alpha: float | Tensor = 1600) -> tuple[Tensor, Tensor]:
    """`(cycle, trend)` of the Hodrick–Prescott filter, in the order in which statsmodels returns them.

    >>> cycle, trend = hpfilter(torch.tensor([1.0, 3.0, 2.0, 4.0]))
    >>> trend.round(decimals=1)
    tensor([1.3000, 2.1000, 2.9000, 3.7000])
    """
    trend = whittaker_smooth(y, alpha)
    return torch.as_tensor(y) - trend, trend


class WhittakerSmoother(nn.Module):
    """`whittaker_smooth` with a learnable `log_alpha`: a scalar, or one for each order of a tuple.

    >>> smoother = WhittakerSmoother(alpha=10.0)
    >>> smoother(torch.tensor([1.0, 3.0, 2.0, 4.0])).square().sum().backward()
    >>> bool(smoother.log_alpha.grad < 0)
    True
    """

    def __init__(self, alpha: float | Sequence[float] = 1600, order: Order = 2, *, check: bool = True) -> None:
        super().__init__()
        start = torch.as_tensor(alpha, dtype=torch.float64).detach()
        count = len(as_orders(order))
        shape = (count,) if isinstance(order, Sequence) else ()
        if start.numel() != count:
            raise ValueError(f"alpha does not match order={order!r}. Give one number for each order.")
        reject_alpha("alpha", start)
        self.order = order
        self.check = check
        self.log_alpha = nn.Parameter(start.log().reshape(shape).to(torch.get_default_dtype()))

    @property
    def alpha(self) -> Tensor:
        return self.log_alpha.exp()

    def forward(self, y: Tensor, weights: Tensor | None = None, times: Tensor | None = None) -> Tensor:
        alpha = self.alpha.unbind() if self.log_alpha.ndim else self.alpha
        return whittaker_smooth(y, alpha, weights=weights, times=times, order=self.order, check=self.check)

    def extra_repr(self) -> str:
        return f"order={self.order}"
