"""A resume runs no code of a foreign folder, and never leaves a run worse than it found it."""

import shutil

import pandas as pd
import pytest
import torch
import yaml
from lightning.pytorch import Callback

from hpfilter_train.cli.train import main
from hpfilter_train.stored.migrations import migrate_checkpoint, migrate_config
from hpfilter_train.training import BestCheckpoint, LastCheckpoint
from tests.helpers import ROOT, SYNTHETIC, read_json, train
from tests.training.learning import checkpoint_of

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert train(folder, *SYNTHETIC) == 0
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".run.lock"]
    files = [path for path in files if path.parent.name != "guard"]
    return {path.relative_to(folder).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def edit_config(folder, change):
    config = yaml.safe_load((folder / "config.yaml").read_text())
    change(config)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


def refusal(capsys, folder, *overrides):
    before = contents(folder)
    assert main([f"resume={folder}", *overrides]) == 1
    assert contents(folder) == before
    return capsys.readouterr().err


@pytest.mark.parametrize("section", ["encoder", "head", "metrics"])
def test_a_class_that_only_the_best_checkpoint_names_is_not_built(run, tmp_path, capsys, section):
    checkpoint = checkpoint_of(run, "best")
    checkpoint["config"][section]["planted"] = {"_target_": "os.mkdir", "_args_": [str(tmp_path / "planted")]}
    torch.save(checkpoint, run / "checkpoints" / "best.ckpt")
    edit_config(run, lambda config: config.update(trust=["os"]))
    assert "trust=[os]" in refusal(capsys, run)
    assert not (tmp_path / "planted").exists()


def test_a_stored_config_reads_no_variable_and_places_no_file(run, tmp_path):
    profiler = {"_target_": "lightning.pytorch.profilers.SimpleProfiler", "dirpath": str(tmp_path), "filename": "x"}
    edit_config(
        run, lambda config: config.update(name="${oc.env:HOME} ${") or config["trainer"].update(profiler=profiler)
    )
    assert main([f"resume={run}", "trainer.max_epochs=3"]) == 0
    assert checkpoint_of(run)["config"]["name"] == "${oc.env:HOME} ${"
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.max_epochs=1", "max_epochs=1"),
        ("trainer.max_steps=2", "max_steps=2"),
        ("callbacks.normalization.max_std=0.2", "not normalised"),
        ("callbacks.loss.max_loss=1e-9", "outside the allowed"),
        ("callbacks.best_checkpoint.monitor=val/rmse", "cannot change"),
        ("logger=wandb logger.log_model=some", "logger.log_model"),
    ],
)
def test_a_bad_setting_changes_no_file(run, capsys, override, message):
    assert message in refusal(capsys, run, "trainer.max_epochs=3", *override.split())


def test_changed_data_change_no_file(run, capsys):
    edit_config(run, lambda config: config["data"].update(noise=0.5))
    assert "data have changed" in refusal(capsys, run, "logger=wandb")


def test_a_run_without_checkpoints_does_not_start_over(run, capsys):
    shutil.rmtree(run / "checkpoints")
    assert "no checkpoint" in refusal(capsys, run)


def test_a_network_that_corrects_the_blend_is_sent_to_init(tmp_path, capsys):
    folder = shutil.copytree(ROOT / "tests/version2/table_blend", tmp_path / "run")
    assert f"init={folder}" in refusal(capsys, folder)


class Interrupt(Callback):
    """Once the step is reached."""

    def __init__(self, step):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step >= self.step:
            raise SystemExit(143)


def interrupt(folder, step):
    stop = [f"+callbacks.stop._target_={__name__}.Interrupt", f"+callbacks.stop.step={step}"]
    with pytest.raises(SystemExit):
        main([f"resume={folder}", "trainer.max_epochs=5", *stop])


def test_without_the_last_checkpoint_a_run_goes_on_from_the_best(run, finished):
    (run / "checkpoints" / "last.ckpt").unlink()
    before = contents(run)
    # A run that started over would finish an epoch before this step.
    interrupt(run, checkpoint_of(run, "best")["global_step"])
    assert contents(run) == before
    assert main([f"resume={run}"]) == 0
    assert read_json(run / "metrics.json") == read_json(finished / "metrics.json")
    assert (run / "history.csv").read_text() == (finished / "history.csv").read_text()


def test_a_finished_run_resumes_to_the_same_results(run, finished):
    assert main([f"resume={run}"]) == 0
    assert read_json(run / "run.json")["status"] == "finished"
    for name in ("metrics.json", "history.csv", "checkpoints/last.ckpt"):
        assert (run / name).read_bytes() == (finished / name).read_bytes()
    assert checkpoint_of(run, "best")["calibration"] == checkpoint_of(finished, "best")["calibration"]


def test_a_finished_run_keeps_its_calibrated_model_until_it_ends_again(tmp_path):
    run = tmp_path / "run"
    # Each epoch is then better than the one before.
    assert train(run, *SYNTHETIC, "callbacks.best_checkpoint.monitor=step", "callbacks.best_checkpoint.mode=max") == 0
    before = contents(run)
    interrupt(run, 12)
    assert read_json(run / "run.json")["status"] == "interrupted"
    assert all(contents(run)[name] == before[name] for name in ("checkpoints/best.ckpt", "metrics.json"))

    assert main([f"resume={run}", "callbacks=default", "trust=[tests]"]) == 0
    best = checkpoint_of(run, "best")
    assert best["epoch"] == 4
    assert "calibration" in best
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]


def test_an_old_run_remembers_its_best_score():
    stored = checkpoint_of(ROOT / "tests/version2/table_alone")
    states = migrate_checkpoint(stored)["callbacks"]
    best = pd.read_csv(ROOT / "tests/version2/table_alone/history.csv")["val/mae"].min()
    assert float(states[BestCheckpoint().state_key]["best_model_score"]) == pytest.approx(best)
    assert LastCheckpoint().state_key in states


def test_an_old_config_is_migrated_once():
    stored = torch.load(ROOT / "tests/version1/conv_auto.ckpt")["config"]
    config = migrate_config(stored)
    assert (config["data"]["kind"], config["data"]["blend_rounds"], config["scheduler"]) == ("plain", 0, {})
    assert migrate_config(config) == config
    assert "kind" not in stored["data"]


def test_the_config_chooses_the_best_epoch(tmp_path):
    assert train(tmp_path, *SYNTHETIC, "callbacks=none", "callbacks.best_checkpoint.mode=max") == 0
    errors = pd.read_csv(tmp_path / "history.csv")["val/mae"]
    assert checkpoint_of(tmp_path, "best")["epoch"] == errors.idxmax() != errors.idxmin()
