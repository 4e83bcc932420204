"""Heads, which turn the encoder's `[B, T, H]` and the batch into a reconstruction."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hpfilter_train.checks import require_choice
from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.methods.bounds import or_all
from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.models.reconstruction import Reconstruction
from hpfilter_train.solver import whittaker_smooth

# Training starts from a light smoother, with a weak pull towards the prior.
START_ALPHA, START_PULL = 0.5, 0.02
# How far the logarithm of a learned base, and of a predicted factor, may move. Beyond that the solve loses precision.
BASE_BOUND, FACTOR_BOUND = 16.0, 6.0


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts at zero, so that training starts from a plain smoother."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _bounded(values: Tensor, bound: float) -> Tensor:
    return bound * (values / bound).tanh()


class Exponent(nn.Module):
    """A positive quantity: a learned base for each channel, times a bounded factor that the encoder may predict."""

    # Adam moves a parameter by about the learning rate, and a logarithm has further to go than a weight.
    PACE = 10.0

    def __init__(self, width: int | None, channels: int, start: float, bound: float) -> None:
        super().__init__()
        self.start, self.bound = math.log(start), bound
        self.base = nn.Parameter(torch.zeros(1, 1, channels))
        self.predict = None if width is None else zero_linear(width, channels)

    def forward(self, encoded: Tensor) -> Tensor:
        log = self.start + _bounded(self.PACE * self.base, BASE_BOUND)
        if self.predict is not None:
            log = log + _bounded(self.predict(encoded).to(log.dtype), self.bound)
        return log.exp()

    def no_weight_decay(self) -> set[str]:
        # Decay would pull the base toward its start, which is arbitrary.
        return {"base"}


class Mean(nn.Module):
    """A prediction of each cell from the encoder, plus a linear map of what the channels show at the same step."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.predict = zero_linear(width, channels)
        self.across = zero_linear(2 * channels, channels)

    def forward(self, encoded: Tensor, batch: Batch) -> Tensor:
        direct = torch.cat([batch["linear"] - batch["level"], batch["surprise"]], 2)
        return (self.predict(encoded) + self.across(direct)).to(direct.dtype)


class DirectHead(nn.Module):
    """Direct regression of the residual from linear interpolation, with no smoothing. This is the control.

    >>> import numpy as np
    >>> from hpfilter_train.models import DirectHead
    >>> from hpfilter_train.training import ReconstructionData, ReconstructionModule
    >>> data = ReconstructionData(np.sin(np.arange(300) / 5), window=48, batch_size=4)
    >>> module = ReconstructionModule.for_data(data, head=DirectHead)
    >>> module(next(iter(data.train_dataloader()))).shape
    torch.Size([4, 48, 1])
    """

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.mean = Mean(width, channels)

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        return Reconstruction(batch["linear"] + self.mean(encoded, batch))


class SmoothingHead(nn.Module):
    """A Whittaker smoother whose parameters the encoder predicts. Given those, it smooths each channel on its own.

    It solves `z = μ + (W + V + Σ Dᵀ diag(α) D)⁻¹ W (y − μ)`, with one penalty for each of `orders`.

    >>> import numpy as np
    >>> from hpfilter_train.models import SmoothingHead
    >>> from hpfilter_train.training import ReconstructionData, ReconstructionModule
    >>> from functools import partial
    >>> data = ReconstructionData(np.sin(np.arange(300) / 5), window=48, batch_size=4)
    >>> module = ReconstructionModule.for_data(data, head=partial(SmoothingHead, prior=True))
    >>> module(next(iter(data.train_dataloader()))).shape
    torch.Size([4, 48, 1])

    Args:
        alpha: One learned number (`constant`), or predicted for each channel of a `series` or at each `time`.
        weights: Predict each observation's weight in the fit.
        prior: Predict the mean `μ`, and the pull `V` that returns the fit to it in a long gap.
    """

    def __init__(
        self,
        width: int,
        channels: int,
        alpha: str = "time",
        weights: bool = True,
        prior: bool = False,
        orders: Sequence[int] = (1, 2),
    ) -> None:
        super().__init__()
        require_choice("head.alpha", alpha, ("constant", "series", "time"))
        require_choice("head.orders", list(orders), ([1], [2], [3], [1, 2], [1, 3], [2, 3], [1, 2, 3]))
        self.varies, self.orders = alpha, tuple(orders)
        inputs, outputs = (None, 1) if alpha == "constant" else (width, channels)
        self.alphas = nn.ModuleList(Exponent(inputs, outputs, START_ALPHA, FACTOR_BOUND) for _ in orders)
        self.weights = Exponent(width, channels, 1.0, FACTOR_BOUND) if weights else None
        self.mean = Mean(width, channels) if prior else None
        self.pull = Exponent(width, channels, START_PULL, FACTOR_BOUND) if prior else None

    def forward(self, encoded: Tensor, batch: Batch) -> Reconstruction:
        values, observed, times = batch["values"], batch["observed"], batch["times"]
        parts: dict[str, Tensor] = {}
        source = encoded
        if self.varies == "series":
            real = real_steps(batch["lengths"], encoded)
            source = encoded.where(real, 0).sum(1, keepdim=True) / real.sum(1, keepdim=True).clamp_min(1)
        alphas = []
        for order, exponent in zip(self.orders, self.alphas, strict=True):
            rows = parts["alpha"] = parts[f"alpha{order}"] = exponent(source)
            if self.varies == "time":
                rows = rows[:, order // 2 : order // 2 - order]
            alphas.append(rows * row_spans(times, order).to(values.dtype))

        weights = (observed if self.mean else or_all(observed)).to(values.dtype)
        if self.weights is not None:
            parts["weights"] = self.weights(encoded)
            weights = weights * parts["weights"]
        if self.mean is None or self.pull is None:
            return Reconstruction(self._solve(values, weights, alphas, encoded, batch), parts)
        mean = parts["prior"] = batch["level"] + self.mean(encoded, batch)
        total = weights + self.pull(encoded)
        return Reconstruction(
            mean + self._solve((values - mean) * (weights / total), total, alphas, encoded, batch), parts
        )

    def _solve(self, y: Tensor, weights: Tensor, alphas: list[Tensor], encoded: Tensor, batch: Batch) -> Tensor:
        times, lengths = batch["times"], batch["lengths"]
        return whittaker_smooth(
            y, alphas, weights=weights, times=times, order=self.orders, lengths=lengths, check=False
        )
