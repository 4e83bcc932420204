import pandas as pd
import pytest
import yaml

from hpfilter_train.cli.train import main
from tests.helpers import SYNTHETIC, arguments, hpfilter, read_json, train_apart
from tests.training.test_runs import wandb_run

# The second learning rate makes the loss guard stop its job.
RATES = "optimizer.lr=1e25,0.01"


def sweep(start, *overrides):
    """The finished process, and the one folder that it made by default."""
    done = train_apart("-m", *SYNTHETIC, *overrides, cwd=start)
    folders = list(start.glob("runs/sweeps/*"))
    assert len(folders) == 1, done.stderr
    return done, folders[0]


def statuses(folder):
    return [read_json(path)["status"] for path in sorted(folder.glob("*/run.json"))]


def test_single_runs_get_folders_of_their_own_under_the_experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [main(arguments(*SYNTHETIC)) for _ in range(2)] == [0, 0]
    assert statuses(tmp_path / "runs" / "synthetic") == ["finished", "finished"]


def test_a_grid_gives_a_wandb_run_for_each_job_and_can_be_compared(tmp_path, capsys):
    done, folder = sweep(tmp_path, RATES, "seed=0,1", "logger=wandb")
    assert statuses(folder) == ["failed", "failed", "finished", "finished"], done.stderr
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    runs = [wandb_run(folder / job, "summary") for job in "123"]
    assert len({run["run_id"] for run in runs}) == 3
    assert [run["state"] for run in runs] == ["failed", "finished", "finished"]
    stored = next(folder.glob("3/wandb/offline-run-*/*.wandb")).read_bytes()
    assert all(text.encode() in stored for text in (f"sweeps/{folder.name}", "optimizer.lr=0.01,seed=1"))

    assert (
        hpfilter("compare", tmp_path, "--test", "--csv", tmp_path / "runs.csv", "--plot", tmp_path / "curves.png") == 0
    )
    printed, table = capsys.readouterr().out, pd.read_csv(tmp_path / "runs.csv")
    errors = pd.Series([read_json(folder / job / "metrics.json")["test/mae"] for job in "23"])
    assert all(
        text in printed for text in ("optimizer.lr", f"{errors.mean():.4f}", f"{errors.std():.4f}", "The loss is NaN")
    )
    assert "encoder.width" not in printed
    assert table["test/mae"].dropna().tolist() == pytest.approx(errors.tolist())
    assert (tmp_path / "curves.png").stat().st_size > 10000


def test_optuna_goes_on_after_a_failed_trial_and_minimises_validation(tmp_path):
    rates = "optimizer.lr=-1,0.01"
    done, folder = sweep(tmp_path, "sweep=optuna", rates, "hydra.sweeper.n_trials=3", "hydra.sweeper.sampler.seed=1")
    assert done.returncode == 0, done.stderr
    assert set(statuses(folder)) == {"failed", "finished"}
    best = min(read_json(path)["val/mae"] for path in folder.glob("*/metrics.json"))
    assert yaml.safe_load((folder / "optimization_results.yaml").read_text())["best_value"] == best


def test_a_study_fails_if_all_its_trials_do(tmp_path):
    study = ["sweep=optuna", "hydra.sweeper.n_trials=2", f"hydra.sweep.dir={tmp_path}"]
    assert main(["-m", *arguments(*SYNTHETIC, *study, "+unread=1")]) == 1
    assert statuses(tmp_path) == ["failed", "failed"]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_runs_the_other_jobs_after_a_stopped_one(tmp_path, launcher):
    done, folder = sweep(tmp_path, f"hydra/launcher={launcher}", RATES)
    assert statuses(folder) == ["failed", "finished"], done.stderr
    assert "Error: The loss is NaN" in done.stderr
