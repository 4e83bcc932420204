"""Errors on hidden cells."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torchmetrics import Metric

from hpfilter_train.building import Section, build
from hpfilter_train.errors import InputError

# Of the measures that every run reports.
_TAKEN_NAMES = ("mae", "rmse", "coverage", "truth_mae", "log10_alpha", "alpha")


class HiddenErrors(Metric):
    """MAE and RMSE, overall and per channel, in multiples of each channel's `unit`. NaN if nothing is hidden."""

    full_state_update = False
    totals: Tensor  # [3, C]: the number of cells, and the sums of their absolute and squared errors
    unit: Tensor

    def __init__(self, channels: Sequence[str], unit: np.ndarray, *, across_ranks: bool = True) -> None:
        super().__init__(sync_on_compute=across_ranks)
        self.channels = channels
        self.register_buffer("unit", torch.tensor(unit, dtype=torch.float32), persistent=False)
        self.add_state("totals", torch.zeros(3, len(channels)), dist_reduce_fx="sum")

    def update(self, values: Tensor, target: Tensor, hidden: Tensor) -> None:
        errors = (values - target).where(hidden, 0) / self.unit
        self.totals += torch.stack([part.sum((0, 1)) for part in (hidden, errors.abs(), errors.square())])

    def compute(self) -> dict[str, Tensor]:
        count, absolute, squared = self.totals
        found = {"mae": absolute.sum() / count.sum(), "rmse": (squared.sum() / count.sum()).sqrt()}
        for index in count.nonzero()[:, 0].tolist():
            found[f"mae/{self.channels[index]}"] = absolute[index] / count[index]
            found[f"rmse/{self.channels[index]}"] = (squared[index] / count[index]).sqrt()
        return found


class OwnMetrics(nn.Module):
    """The user's torchmetrics. Each is updated with the normalised fills and targets of the hidden cells, as `[n]`."""

    def __init__(self, metrics: Mapping[str, Metric | Section], *, across_ranks: bool = True) -> None:
        super().__init__()
        metrics = {name: metric for name, metric in metrics.items() if metric is not None}
        self._names = list(metrics)
        self._metrics = nn.ModuleList(_as_metric(name, metric) for name, metric in metrics.items())
        if not across_ranks:
            for metric in self._by_name().values():
                metric.sync_on_compute = False
                # torchmetrics copies the setting when the metric is built.
                metric._to_sync = False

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
