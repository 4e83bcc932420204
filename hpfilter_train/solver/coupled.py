"""The coupled smoother: a Whittaker smoother whose penalty is a filter over all channels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hpfilter_train.solver.checks import require_count
from hpfilter_train.solver.coupled_derivatives import solve, variance_and_deviations
from hpfilter_train.solver.coupled_ops import CoupledSystem
from hpfilter_train.solver.system import as_values, beside, restore_dtype

Lengths = Tensor | Sequence[int]


def _numbers(name: str, value: float | Tensor, y: Tensor) -> Tensor:
    tensor = beside(y, name, value)
    return tensor if tensor.dtype is torch.float64 else tensor.float()


def _filters(given: Tensor, y: Tensor) -> Tensor:
    filters, channels = _numbers("filters", given, y), y.shape[-1]
    series_fit = filters.ndim == 3 or (filters.ndim == 4 and y.ndim == 3 and filters.shape[0] in (1, y.shape[0]))
    if not series_fit or filters.shape[-2:] != (channels, channels) or filters.shape[-3] == 0:
        one = f"lags + 1, {channels}, {channels}"
        shapes = f"[{one}]" if y.ndim == 2 else f"[{one}] or [{y.shape[0]}, {one}]"
        raise ValueError(f"filters has shape {list(filters.shape)}, but y has shape {list(y.shape)}. Give {shapes}.")
    return filters


def _coefficient(name: str, value: float | Tensor, y: Tensor, steps: int) -> Tensor:
    tensor = _numbers(name, value, y)
    full = (*y.shape[:-2], steps, y.shape[-1])
    sizes = zip(reversed(tensor.shape), reversed(full), strict=False)
    if tensor.ndim > y.ndim or any(size != 1 and size != whole for size, whole in sizes):
        note = "" if name == "weights" else " Along time, alpha has T − lags entries."
        raise ValueError(
            f"{name} has shape {list(tensor.shape)}, which does not fit y of shape {list(y.shape)}. Give a scalar or "
            f"a shape that broadcasts to {list(full)}.{note}"
        )
    return tensor


def _lengths(given: Lengths, y: Tensor) -> Tensor:
    lengths = torch.as_tensor(given)
    if lengths.shape != y.shape[:1] or lengths.is_floating_point():
        raise ValueError(f"lengths has shape {list(lengths.shape)}. Give one whole number for each of {len(y)} series.")
    return lengths.to(y.device, torch.int64, non_blocking=y.is_cuda)[:, None, None]


def _as_cube(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim == 3 else tensor[(None,) * (3 - tensor.ndim)]


def _prepare(
    y: Tensor, filters: Tensor, alpha: float | Tensor, weights: float | Tensor | None, lengths: Lengths | None
) -> tuple[Tensor, CoupledSystem, list[int]]:
    """`y [B, T, C]`, its system, and the ranks in which they were given."""
    values = as_values("y", y)
    if values.ndim not in (2, 3) or values.shape[-1] == 0:
        raise ValueError(f"y has shape {list(values.shape)}. Give [T, C] or [B, T, C], with at least one channel.")
    filters = _filters(filters, values)
    steps, lags = values.shape[-2], filters.shape[-3] - 1
    # Export needs sym_max, which torch 2.11 cannot compile for plain integers.
    at_least = max if isinstance(steps - lags, int) else torch.sym_max
    weights = _coefficient("weights", 1.0 if weights is None else weights, values, steps)
    alpha = _coefficient("alpha", alpha, values, at_least(steps - lags, 0))
    cube = _as_cube(values)
    ends = None if lengths is None else _lengths(lengths, cube)
    system = CoupledSystem(_as_cube(weights), _as_cube(alpha), _as_cube(filters.flatten(-3, -2)), ends)
    return cube, system, [values.ndim, weights.ndim, alpha.ndim, filters.ndim]


def coupled_smooth(
    y: Tensor,
    filters: Tensor,
    alpha: float | Tensor,
    *,
    weights: float | Tensor | None = None,
    lengths: Lengths | None = None,
    check: bool = True,
) -> Tensor:
    """Penalised least squares with a multichannel filter: the Kalman smoother of a vector autoregression.

    It assumes even steps, and independent noise around curves whose filtered values are small. It returns the `z` that
    minimises `Σ w (y − z)² + Σ α[t, i] (Σ_k Σ_j filters[k, i, j] z[t − k, j])²` over `t = p … T − 1`, differentiable in
    `y`, `filters`, `alpha` and `weights`.

    Args:
        y: `[T, C]` or `[B, T, C]`. NaN is missing, whatever its weight.
        filters: `[p + 1, C, C]`, or `[B, p + 1, C, C]` for each series its own.
        alpha: Positive; it broadcasts to `[B, T − p, C]`.
        weights: Not negative; they broadcast to `[B, T, C]`.
        lengths: `[B]`, the steps of each series before its padding, where the result is 0.
        check: False skips the checks that read values, which would make the host wait for a GPU.

    A singular system raises `torch.linalg.LinAlgError`. Without the checks that series is NaN, with zero gradients.

    >>> import torch
    >>> from hpfilter_train import coupled_smooth
    >>> y = torch.tensor([[0.0, 10.0], [5.0, torch.nan], [2.0, 12.0]])
    >>> change = torch.tensor([[0.0, 0.0], [-1.0, 1.0]])  # the second channel should change as the first does
    >>> coupled_smooth(y, torch.stack([change, -change]), alpha=1.0)[:, 1]
    tensor([10., 15., 12.])
    """
    values, system, ranks = _prepare(y, filters, alpha, weights, lengths)
    z = solve(values, None, system, ranks if check else None)
    return restore_dtype(z if ranks[0] == 3 else z[0], y)


class CoupledPosterior(NamedTuple):
    mean: Tensor
    variance: Tensor
    samples: Tensor


def coupled_posterior(
    y: Tensor,
    filters: Tensor,
    alpha: float | Tensor,
    *,
    weights: float | Tensor | None = None,
    lengths: Lengths | None = None,
    samples: int = 0,
    generator: torch.Generator | None = None,
    check: bool = True,
) -> CoupledPosterior:
    """The Gaussian posterior of the coupled smoother, in linear time.

    It assumes noise of variance `1 / w`, and filtered values of variance `1 / α`. `mean` is the fit of
    `coupled_smooth`, `variance` is that of each cell, and `samples` holds that many draws of the whole curves, along a
    new first axis. `mean` is differentiable; a gradient through the others raises. All are 0 in the padding.

    >>> import torch
    >>> from hpfilter_train import coupled_posterior
    >>> y = torch.tensor([[1.0], [torch.nan], [3.0]])
    >>> posterior = coupled_posterior(y, torch.tensor([[[1.0]], [[-1.0]]]), alpha=1.0, samples=100)
    >>> posterior.variance[:, 0], posterior.samples.shape
    (tensor([0.7500, 1.0000, 0.7500]), torch.Size([100, 3, 1]))
    """
    require_count("samples", samples, 0)
    values, system, ranks = _prepare(y, filters, alpha, weights, lengths)
    mean = solve(values, None, system, ranks if check else None)
    series, steps, channels = values.shape
    shape = (series, samples * steps, channels)
    # A call without draws is not random, which vmap needs to know.
    noise = values.new_empty(shape)
    if samples:
        noise = torch.randn(shape, generator=generator, dtype=values.dtype, device=values.device)
    variance, deviations = variance_and_deviations(values, noise, *system)
    draws = mean + deviations.view(series, samples, steps, channels).transpose(0, 1)
    parts = (mean, variance, draws) if ranks[0] == 3 else (mean[0], variance[0], draws[:, 0])
    return CoupledPosterior(*(restore_dtype(part, y) for part in parts))


class CoupledSmoother(nn.Module):
    """The coupled smoother as a module, under the assumptions of `coupled_smooth`.

    `filters [lags + 1, C, C]` and `log_alpha [C]` are learnable. They start as the Whittaker smoother of order `lags`
    on each channel, with an alpha of 1.

    >>> import torch
    >>> from hpfilter_train import CoupledSmoother
    >>> smoother = CoupledSmoother(channels=2)
    >>> smoother(torch.rand(8, 24, 2)).square().sum().backward()
    >>> smoother.filters.grad.shape
    torch.Size([2, 2, 2])
    """

    def __init__(self, channels: int, lags: int = 1, *, check: bool = True) -> None:
        super().__init__()
        require_count("channels", channels, 1)
        require_count("lags", lags, 0)
        difference = torch.tensor([(-1.0) ** lag * math.comb(lags, lag) for lag in range(lags + 1)])
        self.channels = channels
        self.lags = lags
        self.check = check
        self.filters = nn.Parameter(difference[:, None, None] * torch.eye(channels))
        self.log_alpha = nn.Parameter(torch.zeros(channels))

    @property
    def alpha(self) -> Tensor:
        return self.log_alpha.exp()

    def forward(self, y: Tensor, weights: Tensor | None = None, lengths: Lengths | None = None) -> Tensor:
        return coupled_smooth(y, self.filters, self.alpha, weights=weights, lengths=lengths, check=self.check)

    def extra_repr(self) -> str:
        return f"channels={self.channels}, lags={self.lags}"
