"""The end of a run: calibrate the best checkpoint on validation, then score and plot it on the test cells."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods import baselines
from hpfilter_train.methods.uncertainty import coverage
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
    write_checkpoint(checkpoint | {"calibration": model.calibration}, path)

    test, alpha = task.test, model.calibration["whittaker_alpha"]
    fit, std = model.reconstruct(test.series), model.error_model().std(test.series)
    metrics = _score("test", task, test, fit) | {"test/coverage": coverage(test, fit, std)}
    metrics |= _score("val", task, task.validation, model.reconstruct(task.validation.series))
    fits = {"test": fit, "baseline/linear": baselines.linear(test.series)}
    fits["baseline/whittaker"] = baselines.whittaker(test.series, alpha)
    for name in ("baseline/linear", "baseline/whittaker"):
        metrics |= _score(name, task, test, fits[name])
    truth = getattr(test.series, "truth", None)
    if truth is not None and truth.shape == fit.shape:
        clean = Holdout(test.series, np.where(test.hidden, task.profile.normalization.apply(truth), np.nan))
        metrics |= {f"{name}/truth_mae": _score(name, task, clean, one)[f"{name}/mae"] for name, one in fits.items()}
    metrics["baseline/whittaker/alpha"] = alpha
    metrics["model/parameters"] = sum(parameter.numel() for parameter in model.network.parameters())
    metrics |= {f"model/share/{name}": share for name, share in model.calibration.get("shares", {}).items()}
    write_mapping(metrics, folder / "metrics.json")
    return Report(metrics, plot_tests(folder / "plots", model, test, fit, std), path, _summary(metrics))


def _score(prefix: str, task: Task, holdout: Holdout, fit: np.ndarray) -> dict[str, float]:
    errors = HiddenErrors(task.profile.channels, task.profile.normalization.unit, across_ranks=False)
    errors.update(*map(torch.from_numpy, (fit, holdout.target, holdout.hidden)))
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
