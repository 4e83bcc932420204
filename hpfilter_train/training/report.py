"""The end of a run: calibrate the best checkpoint on validation, then score and plot it on the test cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.gaps import gap_ends
from hpfilter_train.data.splits import Holdout, Split
from hpfilter_train.data.synthetic import SeriesWithTruth
from hpfilter_train.filling.evaluation import LEVEL, error_table
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.scoring import absolute_errors, band_coverage, coverage, predict_hidden, with_default
from hpfilter_train.methods.whittaker import Whittaker
from hpfilter_train.models.checkpoint import find_checkpoint, read_checkpoint, write_checkpoint
from hpfilter_train.models.guide import Guide
from hpfilter_train.models.trained import TrainedModel
from hpfilter_train.training.diagnosis import GuardError
from hpfilter_train.training.metrics import HiddenErrors, OwnMetrics
from hpfilter_train.training.pictures import plot_tests
from hpfilter_train.training.records import write_mapping
from hpfilter_train.training.rounds import blend_of, without_the_blend_s_warnings
from hpfilter_train.training.storage import logged_with
from hpfilter_train.training.summary import summary
from hpfilter_train.training.task import Task

# Enough to notice a network that has diverged, before the calibration trips over it.
CHECKED_CELLS = 100_000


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
    with without_the_blend_s_warnings():
        validation, validation_fill = task.calibrate(model)
    # The blend has no fill for a channel whose every observation is held out.
    validation_fill = with_default(validation_fill, task.profile.normalization.mean)
    write_checkpoint(checkpoint | {"calibration": model.calibration.to_plain()}, path)

    with without_the_blend_s_warnings():
        fills = _TestFills.of(model, task)
    metrics = _score("val", model, validation, validation_fill) | _evaluate(model, task, fills)
    # Such as what the user's callbacks have logged.
    for name, value in logged_with(checkpoint).items():
        metrics.setdefault(name, value)
    write_mapping(metrics, folder / "metrics.json")

    scaling = task.profile.normalization
    assert fills.model.std is not None
    fit = scaling.apply(fills.model.mean)
    plots = plot_tests(folder / "plots", model, fills.inputs, fit, fills.model.std / scaling.scale)
    return Report(metrics, plots, path, summary(metrics, model.calibration))


@dataclass(frozen=True)
class _TestFills:
    """The fills of the test series, in their own units."""

    model: Estimate
    blend: Estimate | None
    inputs: Holdout  # as the network took them

    @classmethod
    def of(cls, model: TrainedModel, task: Task) -> _TestFills:
        test = task.split.test
        training_mean = task.profile.normalization.mean
        if not model.corrects_the_blend:
            return cls(predict_hidden(model.alone(std=True), test, training_mean), None, task.test)
        guide = Guide.learn(blend_of(test.series).with_error_bars(LEVEL), test.series)
        assert guide is not None, "the test series hold all that the validation series do"
        corrected = with_default(guide.estimate(model.correction(guide)), training_mean)
        blend = with_default(guide.estimate(), training_mean)
        return cls(corrected, blend, Holdout(guide.as_input(task.profile), task.test.target))


def _evaluate(model: TrainedModel, task: Task, fills: _TestFills) -> dict[str, float]:
    """The metrics of the model and the baselines on the test cells."""
    test = task.split.test
    alpha = model.calibration.whittaker_alpha
    assert alpha is not None
    methods: dict[str, Method] = {"baseline/linear": Linear(), "baseline/whittaker": Whittaker(alpha)}
    training_mean = task.profile.normalization.mean
    estimates = {"test": fills.model}
    estimates |= {name: predict_hidden(method, test, training_mean) for name, method in methods.items()}
    metrics: dict[str, float] = {}
    if fills.blend is not None:
        estimates["baseline/blend"] = fills.blend
        metrics |= _by_gap_length(estimates, test, task.profile.normalization.std) | _longest_gaps(task.split)
        metrics["model/correction"] = float(np.max(model.calibration.correction))
    for name, estimate in estimates.items():
        metrics |= _score(name, model, test, estimate)
        if isinstance(test.series, SeriesWithTruth) and test.series.truth.shape == test.target.shape:
            clean = Holdout(test.series, np.where(test.hidden, test.series.truth, np.nan))
            metrics[f"{name}/truth_mae"] = _score(name, model, clean, estimate)[f"{name}/mae"]
    metrics["test/coverage"] = _coverage(fills.model, test)
    metrics["baseline/whittaker/alpha"] = alpha
    metrics["model/parameters"] = sum(parameter.numel() for parameter in model.network.parameters())
    metrics |= {f"model/share/{name}": share for name, share in model.calibration.shares.items()}
    return metrics


def _coverage(estimate: Estimate, test: Holdout) -> float:
    if estimate.lower is not None and estimate.upper is not None:
        return band_coverage(test, estimate)
    assert estimate.std is not None
    return coverage(test, estimate.mean, estimate.std)


def _by_gap_length(estimates: Mapping[str, Estimate], test: Holdout, std: np.ndarray) -> dict[str, float]:
    errors = {name: absolute_errors(estimate.mean, test, std) for name, estimate in estimates.items()}
    table = error_table(pd.DataFrame(errors, dtype=float), test).loc["gap in steps"]
    metrics = {f"{name}/gap/{gap}/mae": float(table.at[gap, name]) for name in estimates for gap in table.index}
    return metrics | {f"test/gap/{gap}/cells": int(table.at[gap, "cells"]) for gap in table.index}


def _longest_gaps(split: Split) -> dict[str, float]:
    """In steps, of the data as they came and of the gaps that hold test cells."""
    series = split.test.series
    whole = series.observed | split.test.hidden
    real = (np.arange(whole.shape[1]) < series.length_of_each()[:, None])[..., None]
    own_gaps = ~whole & real & whole.any(axis=1, keepdims=True)

    def longest(observed: np.ndarray, cells: np.ndarray) -> float:
        before, after = gap_ends(observed | ~real, series.times)
        return float((after - before)[cells].max(initial=0))

    return {
        "data/longest_gap": longest(whole, own_gaps),
        "test/longest_gap": longest(series.observed, split.test.hidden),
    }


def _score(prefix: str, model: TrainedModel, holdout: Holdout, estimate: Estimate) -> dict[str, float]:
    scaling = model.profile.normalization
    fit = torch.from_numpy(scaling.apply(estimate.mean))
    target = torch.from_numpy(scaling.apply(holdout.target))
    errors = HiddenErrors(model.profile.channels, scaling.unit, across_ranks=False)
    own = OwnMetrics(model.config.get("metrics") or {}, across_ranks=False)
    for measures in (errors, own):
        measures.update(fit, target, torch.from_numpy(holdout.hidden))
    return {f"{prefix}/{name}": float(value) for name, value in (errors.compute() | own.compute()).items()}
