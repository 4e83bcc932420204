"""Scores other methods on the hidden test cells of a finished run, and writes peers.json into its folder."""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from whitsmooth_rust import robust_whittaker_irls_f64

from benchmarks.timing import seconds
from hpfilter_train import load_model
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.filling.filler import Filler
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.methods import baselines
from hpfilter_train.methods.uncertainty import coverage
from hpfilter_train.training.task import Task

Method = Callable[[Series], np.ndarray]


def error(method: Method, holdout: Holdout) -> float:
    # A channel that a method leaves empty gets the training mean, as it does in linear interpolation.
    return float(np.abs(np.nan_to_num(method(holdout.series)) - holdout.target)[holdout.hidden].mean())


def robust(validation: Holdout) -> Method:
    """whitsmooth-rust's reweighted smoother, with its order and lambda tuned on validation."""

    def smoother(order: int, strength: float) -> Method:
        def method(series: Series) -> np.ndarray:
            # Windows differ in their start, but not in their steps.
            times = np.atleast_2d(series.times)[0]
            rows = np.ascontiguousarray(series.values.transpose(0, 2, 1), float).reshape(-1, len(times))
            weights = (~np.isnan(rows)).astype(float)
            fit = robust_whittaker_irls_f64(
                times - times[0], np.nan_to_num(rows), weights, lam=strength, d=order, normalize=None
            )
            return np.asarray(fit).reshape(len(series), -1, len(times)).transpose(0, 2, 1)

        return method

    small = validation.thinned(300_000)
    return min(
        (smoother(order, 10 ** (step / 2)) for order in (1, 2) for step in range(-4, 9)),
        key=lambda one: error(one, small),
    )


def saits(task: Task, budget: float, found: dict[str, Any]) -> Method:
    """PyPOTS' SAITS, small enough to pass over the data several times in `budget` seconds."""
    from pypots.imputation import SAITS

    train, steps = task.sampler.series.values, task.test.target.shape[1]
    windows = np.concatenate([train[:, start : start + steps] for start in range(0, train.shape[1] - steps + 1, 4)])
    validation = task.validation.thinned(100_000)
    truth = np.where(validation.hidden, validation.target, validation.series.values)

    def trained(epochs: int) -> tuple[Any, float]:
        torch.manual_seed(0)
        sizes = {"n_layers": 2, "d_model": 64, "n_heads": 2, "d_k": 32, "d_v": 32, "d_ffn": 128}
        model, start = (
            SAITS(steps, train.shape[2], **sizes, epochs=epochs, device="cpu", verbose=False),
            time.perf_counter(),
        )
        model.fit({"X": windows}, {"X": validation.series.values, "X_ori": truth})
        return model, time.perf_counter() - start

    model, found["saits/seconds"] = trained(int(np.ceil(budget / trained(1)[1])))
    found["saits/parameters"] = sum(parameter.numel() for parameter in model.model.parameters())
    return lambda series: model.impute({"X": series.values})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--saits", action="store_true")
    args = parser.parse_args()
    model = load_model(args.run)
    task, found = Task.from_config(model.config), {}
    test, cpu = task.test, torch.device("cpu")
    methods: dict[str, Method] = {
        "test": model.reconstruct,
        "baseline/linear": baselines.linear,
        "baseline/whittaker": lambda series: baselines.whittaker(series, model.calibration["whittaker_alpha"]),
        "reml": lambda series: Filler(FillOptions(), None, cpu)(series)[""],
        "reml1": lambda series: Filler(FillOptions(order=1), None, cpu)(series)[""],
        "robust": robust(task.validation),
    }
    if args.saits:
        methods["saits"] = saits(task, json.loads((args.run / "run.json").read_text())["seconds"], found)
    for name, method in methods.items():
        found[f"{name}/mae"] = error(method, test)
        found[f"{name}/speed"] = len(test.series) / seconds(lambda method=method: method(test.series), 0.3, 1)

    plain = Filler(FillOptions(std=True), None, cpu)
    plain.study(test.series)
    layers = plain(test.series)
    filled = replace(test, target=np.where(np.isnan(layers[""]), np.nan, test.target))
    found["reml/coverage"] = coverage(filled, layers[""], layers["_std"])
    if hasattr(model.network.head, "sample"):
        some = test.thinned(200_000)
        low, high = np.quantile(model.sample(some.series, 200, True, [0]), [0.025, 0.975], 3)
        found["draws/coverage"] = float(((low <= some.target) & (some.target <= high))[some.hidden].mean())
    (args.run / "peers.json").write_text(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
