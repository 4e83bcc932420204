"""Errors on hidden cells."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torchmetrics import Metric

from hpfilter_train.building import Section, build
from hpfilter_train.errors import InputError
from hpfilter_train.methods.hidden_errors import channel_totals, mean_errors

# Of the measures that every run reports.
_TAKEN_NAMES = (
    *("mae", "rmse", "coverage", "truth_mae", "log10_alpha", "alpha"),
    *("gap", "gain", "network", "blend", "linear"),
)


class HiddenErrors(Metric):
    """MAE and RMSE, overall and per channel, in multiples of each channel's `unit`. NaN if nothing is hidden."""

    full_state_update = False
    totals: Tensor

    def __init__(self, channels: Sequence[str], unit: np.ndarray) -> None:
        super().__init__()
        self.channels = channels
        self.unit = unit
        self.add_state("totals", torch.zeros(3, len(channels)), dist_reduce_fx="sum")

    def update(self, values: Tensor, target: Tensor, hidden: Tensor) -> None:
        fit, truth = (cells.float().cpu().numpy() for cells in (values, target.where(hidden, torch.nan)))
        self.totals += self.totals.new_tensor(channel_totals(fit, truth, self.unit))

    def compute(self) -> dict[str, Tensor]:
        found = mean_errors(self.totals.cpu().numpy(), self.channels)
        return {name: torch.tensor(value) for name, value in found.items()}


class OwnMetrics(nn.Module):
    """The user's torchmetrics. Each is updated with the normalised fills and targets of the hidden cells, as `[n]`."""

    def __init__(self, metrics: Mapping[str, Metric | Section]) -> None:
        super().__init__()
        metrics = {name: metric for name, metric in metrics.items() if metric is not None}
        self._names = list(metrics)
        self._metrics = nn.ModuleList(_as_metric(name, metric) for name, metric in metrics.items())

    def _by_name(self) -> dict[str, Metric]:
        return dict(zip(self._names, self._metrics, strict=True))  # type: ignore[arg-type]

    def update(self, values: Tensor, target: Tensor, hidden: Tensor) -> None:
        if self._names and hidden.any():
            for metric in self._by_name().values():
                metric.update(values[hidden].to(target.dtype), target[hidden])

    def compute(self) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for name, metric in self._by_name().items():
            found |= _scalars(name, metric.compute())
        return found

    def compute_alone(self, values: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Of these cells only. Calling a metric, unlike its `compute`, waits for no other rank."""
        found: dict[str, Tensor] = {}
        for name, metric in self._by_name().items():
            found |= _scalars(name, metric(values, target))
        return found

    def reset(self) -> None:
        for metric in self._by_name().values():
            metric.reset()


def _as_metric(name: str, given: Metric | Section) -> Metric:
    if name in _TAKEN_NAMES:
        raise InputError(f"Every run reports {name!r} already. Give your metric another name.")
    metric = given.clone() if isinstance(given, Metric) else build(f"metrics.{name}", given)
    if not isinstance(metric, Metric):
        raise InputError(f"metrics.{name} is a {type(metric).__name__}. Name a subclass of torchmetrics.Metric.")
    return metric


def _scalars(name: str, result: Tensor | Mapping[str, Tensor] | Sequence[Tensor]) -> dict[str, Tensor]:
    if isinstance(result, Tensor) and result.numel() == 1:
        return {name: result.reshape(()).float()}
    found: dict[str, Tensor] = {}
    for key, part in result.items() if isinstance(result, Mapping) else enumerate(result):
        found |= _scalars(f"{name}/{key}", torch.as_tensor(part))
    return found
