"""The end of a run: calibrate the best checkpoint on validation, then score and plot it on the test cells."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.splits import Holdout
from hpfilter_train.data.synthetic import SeriesWithTruth
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.scoring import coverage, predict_hidden
from hpfilter_train.methods.whittaker import Whittaker
from hpfilter_train.models.checkpoint import find_checkpoint, read_checkpoint, write_checkpoint
from hpfilter_train.models.trained import TrainedModel
from hpfilter_train.training.diagnosis import GuardError
from hpfilter_train.training.metrics import HiddenErrors
from hpfilter_train.training.pictures import plot_tests
from hpfilter_train.training.records import write_mapping
from hpfilter_train.training.task import Task


@dataclass
class Report:
    metrics: dict[str, float]
    plots: list[Path]
    checkpoint: Path
    text: str


def finish_run(folder: Path, task: Task, device: torch.device) -> Report:
    """One process does this for all ranks, so that no cell is counted twice."""
    path = find_checkpoint(folder)
    checkpoint = read_checkpoint(path)
    model = TrainedModel(checkpoint, device)
    if not np.isfinite(model.reconstruct(task.validation.thinned(100_000).series)).all():
        raise GuardError("Even the best checkpoint gives values that are not finite. Lower optimizer.lr.")
    model.calibrate(task.validation)
    write_checkpoint(checkpoint | {"calibration": model.calibration.to_plain()}, path)

    test, scaling = task.split.test, task.profile.normalization
    alpha = model.calibration.whittaker_alpha
    assert alpha is not None
    methods: dict[str, Method] = {
        "test": model.method(std=True),
        "baseline/linear": Linear(),
        "baseline/whittaker": Whittaker(alpha),
    }
    estimates = {name: predict_hidden(method, test, scaling.mean) for name, method in methods.items()}
    metrics = _score("val", task, task.split.validation, predict_hidden(model.method(), task.split.validation))
    for name, estimate in estimates.items():
        metrics |= _score(name, task, test, estimate)
        if isinstance(test.series, SeriesWithTruth) and test.series.truth.shape == test.target.shape:
            clean = Holdout(test.series, np.where(test.hidden, test.series.truth, np.nan))
            metrics[f"{name}/truth_mae"] = _score(name, task, clean, estimate)[f"{name}/mae"]
    fit, std = estimates["test"].mean, estimates["test"].std
    assert std is not None
    metrics["test/coverage"] = coverage(test, fit, std)
    metrics["baseline/whittaker/alpha"] = alpha
    metrics["model/parameters"] = sum(parameter.numel() for parameter in model.network.parameters())
    metrics |= {f"model/share/{name}": share for name, share in model.calibration.shares.items()}
    write_mapping(metrics, folder / "metrics.json")
    plots = plot_tests(folder / "plots", model, task.test, scaling.apply(fit), std / scaling.scale)
    return Report(metrics, plots, path, _summary(metrics))


def _score(prefix: str, task: Task, holdout: Holdout, estimate: Estimate) -> dict[str, float]:
    scaling = task.profile.normalization
    errors = HiddenErrors(task.profile.channels, scaling.unit, across_ranks=False)
    errors.update(*map(torch.from_numpy, (scaling.apply(estimate.mean), scaling.apply(holdout.target), holdout.hidden)))
    return {f"{prefix}/{name}": float(value) for name, value in errors.compute().items()}


def _summary(metrics: dict[str, float]) -> str:
    linear, alpha = metrics["baseline/linear/mae"], metrics["baseline/whittaker/alpha"]
    rows = {"model": "test", f"Whittaker, alpha {alpha:.3g}": "baseline/whittaker", "linear": "baseline/linear"}
    lines = [f"{'On the hidden test cells':<28}{'MAE':>8}{'RMSE':>8}{'MAE ÷ linear':>14}"]
    for label, key in rows.items():
        mae = metrics[f"{key}/mae"]
        lines.append(f"{label:<28}{mae:8.4f}{metrics[f'{key}/rmse']:8.4f}{mae / linear if linear else np.nan:14.3f}")
    lines.append(f"Errors are in training standard deviations. The 95% band covers {metrics['test/coverage']:.1%}.")
    if "model/share/linear" in metrics:
        shares = {key.rpartition("/")[2]: value for key, value in metrics.items() if key.startswith("model/share/")}
        lines.append("Validation chose this mixture: " + ", ".join(f"{v:.0%} {k}" for k, v in shares.items()) + ".")
        if shares["whittaker"] + shares["linear"] >= 0.5:
            lines.append("The data do not support the network, so the model falls back mostly on plain smoothing.")
    return "\n".join(lines)
