"""What a run writes, and that it can be believed."""

import json
import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from hpfilter_train import data
from hpfilter_train.training.metrics import HiddenErrors
from tests.helpers import SYNTHETIC, read_json, train
from tests.training.learning import assert_same_weights, assert_trained


def wandb_run(folder, view):
    (run,) = folder.glob("wandb/offline-run-*")
    command = [sys.executable, "-m", "wandb", "leet", view, "--keys", "*", run]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def test_a_run_writes_its_folder_table_and_wandb_run(tmp_path, capsys):
    assert train(tmp_path, *SYNTHETIC, "logger=wandb", "trainer.enable_progress_bar=true") == 0
    printed, metrics = capsys.readouterr().out, read_json(tmp_path / "metrics.json")
    assert all(text in printed for text in ("wandb sync", f"{metrics['test/mae']:.4f}", "Whittaker", "linear"))
    # Outside a terminal there is a line for each epoch, and nothing is redrawn.
    history = pd.read_csv(tmp_path / "history.csv")
    lines = [line for line in printed.split("\n") if "Epoch" in line]
    assert [f"val/mae {mae:.4f}" in line for line, mae in zip(lines, history["val/mae"], strict=True)] == [True, True]
    assert "\r" not in printed
    assert {
        "test/rmse",
        "test/mae/channel1",
        "test/truth_mae",
        "test/coverage",
        "baseline/whittaker/mae",
    } < metrics.keys()
    assert history["step"].tolist() == [3, 6]
    assert len(list(tmp_path.glob("plots/*.png"))) == 3
    checkpoint = torch.load(tmp_path / "checkpoints" / "best.ckpt", weights_only=True)
    assert (checkpoint["format_version"], checkpoint["config"]["name"]) == (3, "synthetic")
    assert checkpoint["profile"]["channels"] == ["channel0", "channel1"]
    logged = json.dumps(wandb_run(tmp_path, "summary"))
    wanted = ("baseline/linear/mae", "val/log10_alpha", "train/loss", "reconstruction0", "commit", "ConvEncoder")
    assert [key for key in wanted if key not in logged] == []
    assert str(metrics["test/mae"])[:8] in logged


def test_the_seed_fixes_the_result_and_never_the_hidden_cells(tmp_path, without_plots):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        assert train(tmp_path / name, *SYNTHETIC, f"seed={seed}", "encoder.dropout=0.1") == 0
    first, again, other = (read_json(tmp_path / name / "metrics.json") for name in "abc")
    assert first == again
    assert first["test/mae"] != other["test/mae"]
    assert all(first[key] == other[key] for key in first if key.startswith("baseline"))


@pytest.mark.parametrize("with_validation", [False, True], ids=["test", "test and validation"])
def test_held_out_values_change_no_trained_weight(tmp_path, monkeypatch, with_validation, without_plots):
    assert train(tmp_path / "a", "data.max_series=8", "head=auto") == 0
    assert_trained(tmp_path / "a")
    series = data.load_sentinel2(8)
    split = data.CloudSplit()(series)
    changed = split.test.hidden | (split.validation.hidden & with_validation)
    values = np.where(changed, series.values * 1.5 + 7, series.values)
    monkeypatch.setattr(data, "load_sentinel2", lambda max_series: replace(series, values=values))
    assert train(tmp_path / "b", "data.max_series=8", "head=auto") == 0
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    first, second = (torch.load(tmp_path / name / "checkpoints" / "best.ckpt", weights_only=True) for name in "ab")
    assert first["profile"] == second["profile"]
    assert (first["calibration"] == second["calibration"]) != with_validation
    assert (
        read_json(tmp_path / "a" / "metrics.json")["test/mae"] != read_json(tmp_path / "b" / "metrics.json")["test/mae"]
    )


def test_with_too_few_data_the_model_falls_back_and_says_so(tmp_path, capsys):
    walk = np.random.default_rng(0).normal(size=40).cumsum()
    pd.DataFrame({"t": range(40), "a": walk}).to_csv(tmp_path / "few.csv", index=False)
    overfit = ["data.steps_per_epoch=100", "trainer.max_epochs=1", "encoder.width=32"]
    overfit += ["head=auto", "data.blend_rounds=0"]
    assert train(tmp_path / "run", "experiment=satellite", f"data.path={tmp_path / 'few.csv'}", *overfit) == 0
    assert "falls back" in capsys.readouterr().out


def test_metrics_count_hidden_cells_only():
    errors = HiddenErrors(["a", "b"], np.array([1.0, 2.0]))
    assert errors.compute()["mae"].isnan()
    target = torch.tensor([[[3.0, torch.nan], [-4.0, 12.0]]])
    errors.update(torch.zeros(1, 2, 2), target, ~target.isnan())
    expected = {"mae": 13 / 3, "rmse": (61 / 3) ** 0.5, "mae/a": 3.5, "rmse/a": 12.5**0.5, "mae/b": 6, "rmse/b": 6}
    assert {name: float(value) for name, value in errors.compute().items()} == pytest.approx(expected)


def test_a_run_leaves_the_caller_s_logging_as_it_was(tmp_path):
    root = logging.getLogger()
    before = (root.handlers[:], root.level)
    assert train(tmp_path, *SYNTHETIC) == 0
    assert (root.handlers, root.level) == before
