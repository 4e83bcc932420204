"""The plain Whittaker smoother: one curve for each series and channel."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.batching import CPU, map_series
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.errors import spelled
from hpfilter_train.methods.bounds import limit_by_the_past, limit_softly, or_all
from hpfilter_train.methods.method import Explanation
from hpfilter_train.solver import alpha_for_period, one_sided_smooth, reweighted_smooth, select_alpha, whittaker_smooth

Envelope = Literal["upper", "lower"]
# In steps: the cycle that the smoother of order 2 halves at alpha 1600.
HODRICK_PRESCOTT_PERIOD = math.pi / math.asin(1600**-0.25 / 2)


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
        values, times = _on_device(series, self.device)
        alpha: float | Tensor | None = self.alpha
        if alpha is None:
            # The search solves many times, which pays for a copy in the solver's own layout.
            values = values.contiguous()
            alpha = select_alpha(values, times=times, order=self.order)
        fit = whittaker_smooth(values, alpha, times=times, order=self.order)
        return _as_estimate(fit, values, self.alpha)

    def explain(self) -> Explanation:
        return Explanation(_name(self.order, self.alpha))


@dataclass(frozen=True)
class ReweightedWhittaker:
    """`Whittaker` with less weight on outliers; for an `envelope`, only on those on its far side."""

    alpha: float | None = None
    order: int = 2
    envelope: Envelope | None = None
    device: torch.device = CPU
    context = Context.SERIES

    def fit(self, series: Series) -> ReweightedWhittaker:
        return self

    def predict(self, series: Series) -> Estimate:
        values, times = _on_device(series, self.device)
        values = values.contiguous()
        fit = reweighted_smooth(values, self.alpha, envelope=self.envelope, times=times, order=self.order).fit
        return _as_estimate(fit, values, self.alpha)

    def explain(self) -> Explanation:
        weights = "robust" if self.envelope is None else f"{self.envelope} envelope"
        return Explanation(f"{_name(self.order, self.alpha)}, {weights}")


@dataclass(frozen=True)
class OneSidedWhittaker:
    """At each step, the end of the smoother's curve through the steps so far.

    REML would look ahead, so without `alpha` it takes a fixed stiffness, and is limited by the range seen so far.
    """

    alpha: float | None = None
    order: int = 2
    device: torch.device = CPU
    context = Context.SERIES

    @property
    def stiffness(self) -> float:
        return self.alpha or alpha_for_period(HODRICK_PRESCOTT_PERIOD, order=self.order)

    def fit(self, series: Series) -> OneSidedWhittaker:
        return self

    def predict(self, series: Series) -> Estimate:
        values, times = _on_device(series, self.device)
        fit = one_sided_smooth(values, self.stiffness, times=times, order=self.order)
        if self.alpha is None:
            fit = limit_by_the_past(fit, values)
        return Estimate(fit.cpu().numpy())

    def explain(self) -> Explanation:
        name = f"one-sided {_name(self.order, self.stiffness)}"
        if self.alpha is not None:
            return Explanation(name)
        advice = f"Set it with {spelled('alpha')} or {spelled('period')}."
        return Explanation(
            name, (f"Alpha is {self.stiffness:.4g}, since choosing it would use later values. {advice}",)
        )


def _on_device(series: Series, device: torch.device) -> tuple[Tensor, Tensor]:
    """The values and times."""
    # Apple's GPUs have no kernels, so their tensors would only come back to the CPU.
    device = device if device.type == "cuda" else CPU
    return torch.from_numpy(series.values).to(device), torch.from_numpy(series.times).to(device)


def _as_estimate(fit: Tensor, values: Tensor, given_alpha: float | None) -> Estimate:
    """A given alpha asks for the textbook curve. A chosen one may overshoot in a gap, so its curve is limited."""
    if given_alpha is None:
        fit = limit_softly(fit, values, ~values.isnan())
    return Estimate(fit.cpu().numpy())


def _name(order: int, alpha: float | None) -> str:
    stiffness = "alpha by REML" if alpha is None else f"alpha {alpha:g}"
    return f"Whittaker smoother of order {order}, {stiffness}"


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
