import pandas as pd
import pytest
import yaml

from tests.helpers import SYNTHETIC, hpfilter, read_json, train_apart
from tests.training.test_runs import wandb_run

# The second learning rate makes the loss guard stop its job.
RATES = "optimizer.lr=1e25,0.01"


def sweep(folder, *overrides):
    return train_apart("-m", *SYNTHETIC, f"hydra.sweep.dir={folder}", *overrides)


def statuses(folder):
    return [read_json(path)["status"] for path in sorted(folder.glob("*/run.json"))]


def test_a_grid_gives_a_wandb_run_for_each_job_and_can_be_compared(tmp_path, capsys):
    done = sweep(tmp_path / "grid", RATES, "seed=0,1", "logger=wandb")
    assert statuses(tmp_path / "grid") == ["failed", "failed", "finished", "finished"], done.stderr
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    runs = [wandb_run(tmp_path / "grid" / job, "summary") for job in "123"]
    assert len({run["run_id"] for run in runs}) == 3
    assert [run["state"] for run in runs] == ["failed", "finished", "finished"]
    stored = next(tmp_path.glob("grid/3/wandb/offline-run-*/*.wandb")).read_bytes()
    assert all(text.encode() in stored for text in (f"{tmp_path.name}/grid", "optimizer.lr=0.01,seed=1"))

    assert hpfilter("compare", tmp_path, "--csv", tmp_path / "runs.csv", "--plot", tmp_path / "curves.png") == 0
    printed, table = capsys.readouterr().out, pd.read_csv(tmp_path / "runs.csv")
    errors = pd.Series([read_json(tmp_path / "grid" / job / "metrics.json")["test/mae"] for job in "23"])
    assert all(
        text in printed for text in ("optimizer.lr", f"{errors.mean():.4f}", f"{errors.std():.4f}", "The loss is NaN")
    )
    assert "encoder.width" not in printed
    assert table["test/mae"].dropna().tolist() == pytest.approx(errors.tolist())
    assert (tmp_path / "curves.png").stat().st_size > 10000


def test_optuna_goes_on_after_a_stopped_trial_and_minimises_validation(tmp_path):
    done = sweep(tmp_path, "sweep=optuna", RATES, "hydra.sweeper.n_trials=5")
    assert done.returncode == 0, done.stderr
    assert set(statuses(tmp_path)) == {"failed", "finished"}
    best = min(read_json(path)["val/mae"] for path in tmp_path.glob("*/metrics.json"))
    assert yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"] == best


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_runs_the_other_jobs_after_a_stopped_one(tmp_path, launcher):
    done = sweep(tmp_path, f"hydra/launcher={launcher}", RATES)
    assert statuses(tmp_path) == ["failed", "finished"], done.stderr
    assert "Error: The loss is NaN" in done.stderr
