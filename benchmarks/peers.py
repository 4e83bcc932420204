"""Scores other methods on the hidden test cells of a finished run, and writes peers.json into its folder."""

import argparse
import json
import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from whitsmooth_rust import robust_whittaker_irls_f64

from benchmarks.timing import seconds
from hpfilter_train import load_model
from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods import Context, Estimate, Method, Series
from hpfilter_train.methods.hidden_errors import absolute_errors
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.scoring import predict_hidden
from hpfilter_train.methods.whittaker import Whittaker
from hpfilter_train.models.trained import Draws
from hpfilter_train.training import ReconstructionData
from hpfilter_train.training.task import Task


def error(method: Method, holdout: Holdout, scaling: Normalization) -> float:
    return float(
        absolute_errors(predict_hidden(method, holdout, scaling.mean).mean, holdout.target, scaling.std).mean()
    )


@dataclass(frozen=True)
class Robust:
    """whitsmooth-rust's reweighted smoother."""

    order: int
    strength: float
    context = Context.SERIES

    def fit(self, series: Series) -> "Robust":
        return self

    def predict(self, series: Series) -> Estimate:
        # Windows differ in their start, but not in their steps.
        times = np.atleast_2d(series.times)[0]
        rows = np.ascontiguousarray(series.values.transpose(0, 2, 1), float).reshape(-1, len(times))
        weights = (~np.isnan(rows)).astype(float)
        fit = robust_whittaker_irls_f64(
            times - times[0], np.nan_to_num(rows), weights, lam=self.strength, d=self.order, normalize=None
        )
        fit = np.asarray(fit).reshape(len(series), -1, len(times)).transpose(0, 2, 1)
        return Estimate(np.where(series.observed.any(axis=1, keepdims=True), fit, np.nan))


def tuned_robust(validation: Holdout, scaling: Normalization) -> Robust:
    sample = validation.thinned(300_000)
    choices = [Robust(order, 10 ** (step / 2)) for order in (1, 2) for step in range(-4, 9)]
    return min(choices, key=lambda method: error(method, sample, scaling))


class Saits:
    """PyPOTS' SAITS, small enough to pass over the task's data several times in `budget` seconds."""

    context = Context.SERIES

    def __init__(self, task: Task, budget: float) -> None:
        self.scaling = task.profile.normalization
        self._train(task, epochs=1)
        self._train(task, epochs=math.ceil(budget / self.seconds))

    def _train(self, task: Task, epochs: int) -> None:
        from pypots.imputation import SAITS

        train, steps = self.scaling.apply(task.split.train.values), task.split.test.target.shape[1]
        starts = range(0, train.shape[1] - steps + 1, 4)
        windows = np.concatenate([train[:, start : start + steps] for start in starts])
        validation = task.profile.prepare_holdout(task.split.validation).thinned(100_000)
        truth = np.where(validation.hidden, validation.target, validation.series.values)
        torch.manual_seed(0)
        sizes = {"n_layers": 2, "d_model": 64, "n_heads": 2, "d_k": 32, "d_v": 32, "d_ffn": 128}
        self.model = SAITS(steps, train.shape[2], **sizes, epochs=epochs, device="cpu", verbose=False)
        start = time.perf_counter()
        self.model.fit({"X": windows}, {"X": validation.series.values, "X_ori": truth})
        self.seconds = time.perf_counter() - start

    def fit(self, series: Series) -> "Saits":
        return self

    def predict(self, series: Series) -> Estimate:
        return Estimate(self.scaling.undo(self.model.impute({"X": self.scaling.apply(series.values)})))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--saits", action="store_true")
    args = parser.parse_args()
    model = load_model(args.run)
    task = ReconstructionData.from_config(model.config).task
    test, scaling = task.split.test, task.profile.normalization
    found: dict[str, float] = {}
    methods: dict[str, Method] = {
        "test": model.method().fit(test.series),
        "baseline/linear": Linear(),
        "baseline/whittaker": Whittaker(model.calibration.whittaker_alpha),
        "robust": tuned_robust(task.split.validation, scaling),
    }
    if args.saits:
        methods["saits"] = saits = Saits(task, json.loads((args.run / "run.json").read_text())["seconds"])
        found["saits/seconds"] = saits.seconds
        found["saits/parameters"] = sum(parameter.numel() for parameter in saits.model.model.parameters())
    for name, method in methods.items():
        found[f"{name}/mae"] = error(method, test, scaling)
        found[f"{name}/speed"] = len(test.series) / seconds(lambda method=method: method.predict(test.series), 0.3, 1)
    if model.can_sample:
        sample = test.thinned(200_000)
        draws = model.method(draws=Draws(200)).predict(sample.series).samples
        low, high = np.quantile(draws, [0.025, 0.975], axis=0)
        found["draws/coverage"] = float(((low <= sample.target) & (sample.target <= high))[sample.hidden].mean())
    (args.run / "peers.json").write_text(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
