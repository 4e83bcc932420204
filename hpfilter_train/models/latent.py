"""Gaussian latent series with banded precision, sampled and scored in linear time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hpfilter_train.solver import whittaker_posterior, whittaker_smooth
from hpfilter_train.solver.differences import difference, difference_transposed


@dataclass(frozen=True)
class LatentSeries:
    """The prior `N(0, P⁻¹)`, with `P = diag(pull) + Σ Dᵀ diag(α) D`, and a posterior of precision `A = P + diag(λ)`.

    The posterior is that of having seen `evidence` with the precision `λ`. Tensors are `[B, T, L]`, and each alpha has
    `T − order` steps. Where `λ` is 0 and the alphas cut a stretch loose, it adds nothing to `log p − log q`.

    >>> ones = torch.ones(1, 5, 1)
    >>> times = torch.arange(5.0)[None]
    >>> latent = LatentSeries(ones, precision=3 * ones, pull=ones, alphas=[ones[:, 1:]], orders=(1,), times=times)
    >>> latent.mean().flatten()
    tensor([0.7500, 0.7500, 0.7500, 0.7500, 0.7500])
    """

    evidence: Tensor
    precision: Tensor
    pull: Tensor
    alphas: Sequence[Tensor]
    orders: tuple[int, ...]
    times: Tensor

    def _solve(self, rhs: Tensor) -> Tensor:
        """`A⁻¹ rhs`, for `rhs [B, T, K·L]`."""
        copies = rhs.shape[2] // self.evidence.shape[2]
        weights = (self.pull + self.precision).repeat(1, 1, copies)
        alphas = [alpha.repeat(1, 1, copies) for alpha in self.alphas]
        return whittaker_smooth(
            rhs / weights, alphas, weights=weights, times=self.times, order=self.orders, check=False
        )

    def mean(self) -> Tensor:
        return self._solve(self.precision * self.evidence)

    def sample(self, count: int, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Draws `[B, T, K, L]` from the posterior, and `log p − log q [B, K]` of each."""
        times = self.times[..., None]
        penalties = [(alpha, k) for alpha, k in zip(self.alphas, self.orders, strict=True) if alpha.shape[1]]

        def noise(variance: Tensor) -> Tensor:
            scale = variance.sqrt().repeat(1, 1, count)
            return scale * torch.randn(scale.shape, generator=generator, dtype=scale.dtype, device=scale.device)

        # This has covariance A, so A⁻¹ times it has covariance A⁻¹.
        push = noise(self.pull + self.precision)
        for alpha, order in penalties:
            push = push + difference_transposed(noise(alpha), times, order).to(push.dtype)
        deviation = self._solve(push)
        draws = self.mean().repeat(1, 1, count) + deviation

        def total(cells: Tensor) -> Tensor:
            return cells.sum(1).unflatten(1, (count, -1)).sum(2)

        # With d the deviation, dᵀ A d = dᵀ push. Both quadratic forms are summed without forming a matrix.
        energy = total(self.pull.repeat(1, 1, count) * draws.square() - deviation * push)
        for alpha, order in penalties:
            roughness = alpha.repeat(1, 1, count) * difference(draws, times, order).square()
            energy = energy + total(roughness).to(energy.dtype)
        logdets = self._logdet(self.pull) - self._logdet(self.pull + self.precision)
        return draws.unflatten(2, (count, -1)), (logdets.sum(1, keepdim=True) - energy) / 2

    def _logdet(self, weights: Tensor) -> Tensor:
        zeros = torch.zeros_like(self.evidence)
        return whittaker_posterior(
            zeros, list(self.alphas), weights=weights, times=self.times, order=self.orders, check=False
        ).logdet


def renyi_bound(log_weights: Tensor, order: float) -> Tensor:
    """Of `log p(y, x) − log q(x) [B, K]` (Li and Turner 2016). Order 1 is the ELBO; 0 is importance-weighted."""
    if order == 1:
        return log_weights.mean(1)
    return (((1 - order) * log_weights).logsumexp(1) - math.log(log_weights.shape[1])) / (1 - order)
