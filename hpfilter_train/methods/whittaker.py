"""The plain Whittaker smoother: one curve for each series and channel."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.batching import CPU, map_series
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.bounds import limit_softly, or_all
from hpfilter_train.methods.method import Explanation
from hpfilter_train.solver import select_alpha, whittaker_smooth


@dataclass(frozen=True)
class Whittaker:
    """With `alpha`, the textbook smoother. Without, REML chooses it for each curve, which is then limited softly."""

    alpha: float | None = None
    order: int = 2
    device: torch.device = CPU
    context = Context.SERIES

    def fit(self, series: Series) -> Whittaker:
        return self

    def predict(self, series: Series) -> Estimate:
        # Apple's GPUs have no kernels, so their tensors would only come back to the CPU.
        device = self.device if self.device.type == "cuda" else CPU
        values = torch.from_numpy(series.values).to(device)
        times = torch.from_numpy(series.times).to(device)
        if self.alpha is not None:
            return Estimate(whittaker_smooth(values, self.alpha, times=times, order=self.order).cpu().numpy())
        # The search solves many times, which pays for a copy in the solver's own layout.
        values = values.contiguous()
        alpha = select_alpha(values, times=times, order=self.order)
        fit = whittaker_smooth(values, alpha, times=times, order=self.order)
        return Estimate(limit_softly(fit, values, ~values.isnan()).cpu().numpy())

    def explain(self) -> Explanation:
        alpha = "alpha by REML" if self.alpha is None else f"alpha {self.alpha:g}"
        return Explanation(f"Whittaker smoother of order {self.order}, {alpha}")


@dataclass(frozen=True)
class TensionSpline:
    """A smoother with penalties of order 1 and 2, which spans all from linear interpolation to a stiff spline."""

    alphas: tuple[float, ...]
    context = Context.SERIES

    def fit(self, series: Series) -> TensionSpline:
        return self

    def predict(self, series: Series) -> Estimate:
        alphas = torch.tensor(self.alphas, dtype=torch.float64)
        return Estimate(map_series(lambda batch: tension_spline(batch, alphas), series))


def tension_spline(batch: Batch, alphas: Tensor) -> Tensor:
    """`TensionSpline` on tensors, for use inside a network. An empty channel gives 0."""
    values, observed, times = batch["values"], batch["observed"], batch["times"]
    penalties = [alphas[order - 1] * row_spans(times, order) for order in (1, 2)]
    weights = or_all(observed).to(values.dtype)
    lengths = batch["lengths"]
    fit = whittaker_smooth(values, penalties, weights=weights, times=times, order=(1, 2), lengths=lengths, check=False)
    return limit_softly(fit, values, observed)


def row_spans(times: Tensor, order: int) -> Tensor:
    """`[B, T − order, 1]`: the time that each penalty row stands for. Weighting by it makes the sum an integral."""
    return ((times[:, order:] - times[:, :-order]) / order)[..., None]
