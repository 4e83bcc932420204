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
from hpfilter_train.data.padding import concatenated_cells
from hpfilter_train.data.sites import sites_in
from hpfilter_train.data.splits import Holdout, Split
from hpfilter_train.data.synthetic import SeriesWithTruth
from hpfilter_train.methods.error_model import DEFAULT_LEVEL
from hpfilter_train.methods.hidden_errors import Scorer, absolute_errors
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.scoring import interval_coverage, predict_hidden, with_default
from hpfilter_train.methods.stack import Stack, Stacking
from hpfilter_train.methods.whittaker import Whittaker
from hpfilter_train.stored.checkpoint import read_checkpoint, write_checkpoint
from hpfilter_train.stored.config import write_mapping
from hpfilter_train.stored.migrations import FORMAT_VERSION
from hpfilter_train.stored.model import StoredModel
from hpfilter_train.stored.trust import Trust
from hpfilter_train.training.calibration import blend_of, calibrate, silencing_blend_warnings
from hpfilter_train.training.diagnosis import GuardError
from hpfilter_train.training.metrics import OwnMetrics
from hpfilter_train.training.reconstruction_plots import plot_tests
from hpfilter_train.training.storage import logged_with
from hpfilter_train.training.summary import summary
from hpfilter_train.training.task import Task

# Enough to notice a network that has diverged, before the calibration trips over it.
CHECKED_CELLS = 100_000
_VALIDATION_KEYS = {"stacked": "val", "network": "val/network", "blend": "val/blend"}


@dataclass
class Report:
    metrics: dict[str, float]
    plots: list[Path]
    checkpoint: Path
    errors: pd.DataFrame  # the test MAE of each fill, by channel and gap length
    text: str


def finish_run(folder: Path, task: Task, device: torch.device, trust: Trust, path: Path) -> Report:
    """One process does this for all ranks, so that no cell is counted twice."""
    checkpoint = read_checkpoint(path, trust, builds=("encoder", "head", "metrics"), finite=False)
    network = StoredModel(checkpoint, device)
    if not np.isfinite(network.reconstruct(task.validation.thinned(CHECKED_CELLS).series)).all():
        raise GuardError("Even the best checkpoint gives values that are not finite. Lower optimizer.lr.")
    validated = calibrate(network, task)
    checkpoint |= {"format_version": FORMAT_VERSION, "calibration": validated.calibration}
    write_checkpoint(checkpoint, path)

    # The test scores the model as its users will load it.
    model = StoredModel(checkpoint, device)
    fills = {_VALIDATION_KEYS[name]: fill for name, fill in validated.fills.items()}
    linear = predict_hidden(Linear(), validated.cells, np.nan)
    fills["val/linear"] = with_default(linear, model.profile.normalization.mean).mean
    metrics = _scores(fills, validated.cells, model)
    tested = _fill_test(model, task.split.test)
    metrics |= _test_metrics(tested, task.split, model) | _about(model) | _learned_alphas(model, task.validation)
    metrics |= _gains(metrics)
    # Such as what the user's callbacks have logged.
    for name, value in logged_with(checkpoint).items():
        metrics.setdefault(name, value)
    write_mapping(metrics, folder / "metrics.json")
    plots = plot_tests(folder / "plots", model, task.test, tested["test"])
    errors = _by_channel_and_gap(tested, task.split.test, model)
    return Report(metrics, plots, path, errors, summary(metrics, _validation_curve(folder)))


def _validation_curve(folder: Path) -> list[float]:
    history = pd.read_csv(folder / "history.csv") if (folder / "history.csv").exists() else pd.DataFrame()
    return history["val/mae"].dropna().tolist() if "val/mae" in history else []


def _gains(metrics: Mapping[str, float]) -> dict[str, float]:
    """The share of each baseline's error that the run saves."""
    return {
        f"{stage}/gain/{name}": 1 - metrics[f"{stage}/mae"] / error
        for stage, prefix in (("val", "val"), ("test", "baseline"))
        for name in ("linear", "blend")
        if (error := metrics.get(f"{prefix}/{name}/mae"))
    }


def _learned_alphas(model: StoredModel, validation: Holdout) -> dict[str, float]:
    series = validation.thinned(CHECKED_CELLS).series
    real = series.real_steps()
    decisions = model.decisions(series)
    return {f"model/{name}": float(np.median(part[real])) for name, part in decisions.items() if name != "weights"}


def _by_channel_and_gap(estimates: Mapping[str, Estimate], test: Holdout, model: StoredModel) -> pd.DataFrame:
    score = Scorer(test, model.profile.normalization.std)
    rows: dict[tuple[str, str], dict[str, object]] = {}
    for name, estimate in estimates.items():
        for (channel, gap), (cells, error) in score.by_channel_and_gap(estimate.mean).items():
            rows.setdefault((channel, gap), {"channel": channel, "gap": gap, "cells": cells})[f"{name}/mae"] = error
    return pd.DataFrame(list(rows.values()))


def _fill_test(model: StoredModel, test: Holdout) -> dict[str, Estimate]:
    """By their keys in metrics.json, in the data's own units. Each site is filled alone, as its file will be."""
    sites = [_fill_site(model, site.of_holdout(test)) for site in sites_in(test.series)]
    # Where a site is too small for the blend, that is linear interpolation.
    parts = {name: [site.get(name, site["baseline/linear"]) for site in sites] for name in max(sites, key=len)}
    return {name: _below(own, test.target.shape[1]) for name, own in parts.items()}


def _below(parts: list[Estimate], steps: int) -> Estimate:
    """The estimates of consecutive sites as one."""
    layers = [[vars(part)[name] for part in parts] for name in ("std", "lower", "upper")]
    std, lower, upper = (None if own[0] is None else concatenated_cells(own, steps) for own in layers)
    return Estimate(concatenated_cells([part.mean for part in parts], steps), std, lower, upper)


def _fill_site(model: StoredModel, test: Holdout) -> dict[str, Estimate]:
    method = model.method(level=DEFAULT_LEVEL)
    if model.combiner is not None:
        method = Stack(blend_of(test.series).with_intervals(DEFAULT_LEVEL), method, model.combiner)
    with silencing_blend_warnings():
        fitted = method.fit(test.series)
        if isinstance(fitted, Stack):
            fills = fitted.predict_all(test.series)
            estimates = {"test": fills.stacked, "test/network": fills.network, "baseline/blend": Estimate(fills.blend)}
        else:
            estimates = dict.fromkeys(("test", "test/network"), fitted.predict(test.series))
    estimates["baseline/linear"] = predict_hidden(Linear(), test, np.nan)
    estimates["baseline/whittaker"] = predict_hidden(Whittaker(model.calibration.whittaker_alpha), test, np.nan)
    return {name: with_default(estimate, model.profile.normalization.mean) for name, estimate in estimates.items()}


def _scores(fills: Mapping[str, np.ndarray], holdout: Holdout, model: StoredModel) -> dict[str, float]:
    scaling = model.profile.normalization
    score = Scorer(holdout, scaling.std)

    def at_hidden(cells: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(scaling.apply(cells)[holdout.hidden])

    metrics = {f"{next(iter(fills))}/gap/{gap}/cells": float(cells) for gap, cells in score.cells_by_gap.items()}
    for prefix, fill in fills.items():
        own = OwnMetrics(model.config["metrics"]).compute_alone(at_hidden(fill), at_hidden(holdout.target))
        found = score(fill) | {name: float(value) for name, value in own.items()}
        metrics |= {f"{prefix}/{name}": value for name, value in found.items()}
    return metrics


def _test_metrics(estimates: Mapping[str, Estimate], split: Split, model: StoredModel) -> dict[str, float]:
    test = split.test
    metrics = _scores({name: estimate.mean for name, estimate in estimates.items()}, test, model)
    metrics |= {f"{name}/coverage": interval_coverage(test, estimates[name]) for name in ("test", "test/network")}
    if isinstance(test.series, SeriesWithTruth) and test.series.truth.shape == test.target.shape:
        truth, unit = np.where(test.hidden, test.series.truth, np.nan), model.profile.normalization.std
        for name, estimate in estimates.items():
            metrics[f"{name}/truth_mae"] = float(absolute_errors(estimate.mean, truth, unit).mean())
    return metrics | _longest_gaps(test)


def _longest_gaps(test: Holdout) -> dict[str, float]:
    """In steps, of the data as they came and of the gaps that hold test cells."""
    series = test.series
    whole = series.observed | test.hidden
    real = series.real_steps()[..., None]
    own_gaps = ~whole & real & whole.any(axis=1, keepdims=True)

    def longest(observed: np.ndarray, cells: np.ndarray) -> float:
        before, after = gap_ends(observed | ~real, series.times)
        return float((after - before)[cells].max(initial=0))

    return {"data/longest_gap": longest(whole, own_gaps), "test/longest_gap": longest(series.observed, test.hidden)}


def _about(model: StoredModel) -> dict[str, float]:
    assert model.calibration.whittaker_alpha is not None
    facts = {
        "baseline/whittaker/alpha": model.calibration.whittaker_alpha,
        "model/parameters": sum(parameter.numel() for parameter in model.network.parameters()),
    }
    if isinstance(model.combiner, Stacking):
        facts["model/network_weight"] = model.combiner.network_weight
    by_member = model.calibration.head_weights
    return facts | {f"model/head_weight/{name}": float(np.mean(weights)) for name, weights in by_member.items()}
