"""The end of a run: calibrate the best checkpoint on validation, then score and plot it on the test cells."""

from collections.abc import Mapping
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
from hpfilter_train.training.metrics import HiddenErrors, OwnMetrics
from hpfilter_train.training.pictures import plot_tests
from hpfilter_train.training.records import write_mapping
from hpfilter_train.training.storage import logged_with
from hpfilter_train.training.task import Task

# Enough to notice a network that has diverged, before the calibration trips over it.
CHECKED_CELLS = 100_000
# If plain smoothing has this share of the mixture, the report says so.
MOSTLY = 0.5


@dataclass
class Report:
    metrics: dict[str, float]
    plots: list[Path]
    checkpoint: Path
    text: str


def finish_run(folder: Path, task: Task, device: torch.device) -> Report:
    """One process does this for all ranks, so that no cell is counted twice."""
    path = find_checkpoint(folder)
    checkpoint = read_checkpoint(path, finite=False)
    model = TrainedModel(checkpoint, device)
    if not np.isfinite(model.reconstruct(task.validation.thinned(CHECKED_CELLS).series)).all():
        raise GuardError("Even the best checkpoint gives values that are not finite. Lower optimizer.lr.")
    model.calibrate(task.validation)
    write_checkpoint(checkpoint | {"calibration": model.calibration.to_plain()}, path)

    metrics, estimate = _evaluate(model, task)
    # Such as what the user's callbacks have logged.
    for name, value in logged_with(checkpoint).items():
        metrics.setdefault(name, value)
    write_mapping(metrics, folder / "metrics.json")

    scaling = task.profile.normalization
    assert estimate.std is not None
    plots = plot_tests(folder / "plots", model, task.test, scaling.apply(estimate.mean), estimate.std / scaling.scale)
    return Report(metrics, plots, path, _summary(metrics, model.calibration.shares))


def _evaluate(model: TrainedModel, task: Task) -> tuple[dict[str, float], Estimate]:
    """The metrics of the model and the baselines, and the model's estimate of the test series."""
    validation, test = task.split.validation, task.split.test
    alpha = model.calibration.whittaker_alpha
    assert alpha is not None
    methods: dict[str, Method] = {
        "test": model.method(std=True),
        "baseline/linear": Linear(),
        "baseline/whittaker": Whittaker(alpha),
    }
    level = task.profile.normalization.mean
    estimates = {name: predict_hidden(method, test, level) for name, method in methods.items()}
    metrics = _score("val", model, validation, predict_hidden(model.method(), validation))
    for name, estimate in estimates.items():
        metrics |= _score(name, model, test, estimate)
        if isinstance(test.series, SeriesWithTruth) and test.series.truth.shape == test.target.shape:
            clean = Holdout(test.series, np.where(test.hidden, test.series.truth, np.nan))
            metrics[f"{name}/truth_mae"] = _score(name, model, clean, estimate)[f"{name}/mae"]
    own = estimates["test"]
    assert own.std is not None
    metrics["test/coverage"] = coverage(test, own.mean, own.std)
    metrics["baseline/whittaker/alpha"] = alpha
    metrics["model/parameters"] = sum(parameter.numel() for parameter in model.network.parameters())
    metrics |= {f"model/share/{name}": share for name, share in model.calibration.shares.items()}
    return metrics, own


def _score(prefix: str, model: TrainedModel, holdout: Holdout, estimate: Estimate) -> dict[str, float]:
    scaling = model.profile.normalization
    fit = torch.from_numpy(scaling.apply(estimate.mean))
    target = torch.from_numpy(scaling.apply(holdout.target))
    errors = HiddenErrors(model.profile.channels, scaling.unit, across_ranks=False)
    own = OwnMetrics(model.config.get("metrics") or {}, across_ranks=False)
    for measures in (errors, own):
        measures.update(fit, target, torch.from_numpy(holdout.hidden))
    return {f"{prefix}/{name}": float(value) for name, value in (errors.compute() | own.compute()).items()}


def _summary(metrics: Mapping[str, float], shares: Mapping[str, float]) -> str:
    rows = {
        "model": "test",
        f"Whittaker, alpha {metrics['baseline/whittaker/alpha']:.3g}": "baseline/whittaker",
        "linear": "baseline/linear",
    }
    linear = metrics["baseline/linear/mae"]
    lines = [f"{'On the hidden test cells':<28}{'MAE':>8}{'RMSE':>8}{'MAE ÷ linear':>14}"]
    for label, key in rows.items():
        mae = metrics[f"{key}/mae"]
        ratio = mae / linear if linear else np.nan
        lines.append(f"{label:<28}{mae:8.4f}{metrics[f'{key}/rmse']:8.4f}{ratio:14.3f}")
    lines.append(f"Errors are in training standard deviations. The 95% band covers {metrics['test/coverage']:.1%}.")
    if "linear" in shares:
        mixture = ", ".join(f"{share:.0%} {name}" for name, share in shares.items())
        lines.append(f"Validation chose this mixture: {mixture}.")
        if shares["whittaker"] + shares["linear"] >= MOSTLY:
            lines.append("The data do not support the network, so the model falls back mostly on plain smoothing.")
    return "\n".join(lines)
