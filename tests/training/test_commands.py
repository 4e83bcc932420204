"""A run takes its paths as they are typed, stands on its own, and can be repeated."""

import shlex
import shutil

import numpy as np
import pytest
import torch
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from hpfilter_train import load_model
from hpfilter_train.cli.quoting import for_hydra
from hpfilter_train.cli.train import main
from hpfilter_train.errors import InputError
from hpfilter_train.training import HiddenLoss
from hpfilter_train.training.trainer import build_trainer
from tests.helpers import ROOT, SYNTHETIC, arguments, hpfilter, read_json, station, train
from tests.training.learning import assert_same_weights

pytestmark = pytest.mark.usefixtures("without_plots")
ALONE = ["experiment=sensors", "data.blend_rounds=0", "head=weights"]


@pytest.mark.parametrize("sweeping", [False, True])
@pytest.mark.parametrize("name", ["it's", "'a'", '"b', "[2020] a", "[a]", "{a:b}", "a,b", "é (1)", "1e3", "a\\"])
def test_a_path_that_exists_is_taken_as_typed(tmp_path, monkeypatch, name, sweeping):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).touch()
    once = for_hydra(f"data.path={name}", sweeping=sweeping)
    assert OverridesParser.create().parse_override(once).value() == name
    assert for_hydra(once, sweeping=sweeping) == once, "Lightning starts each rank with the quoted command"


def test_a_run_with_quotes_and_brackets_in_its_paths_resumes_as_advised(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = station(200)
    frame.to_csv("[2020] Ada's ${x}.csv", index=False)
    run = ["[a] 'run' {1}", *ALONE, "data.path=[2020] Ada's ${x}.csv"]
    assert train(*run) == 0
    assert train(*run) == 1
    advice = capsys.readouterr().err.partition("Continue it with ")[2].partition(", or set")[0]
    assert main([*shlex.split(advice), "trainer.max_epochs=3"]) == 0
    assert len((tmp_path / run[0] / "history.csv").read_text().splitlines()) == 4


def test_a_fine_tuned_run_keeps_the_covariates_and_is_repeated_without_its_parent(tmp_path, capsys):
    frame = station(200)
    frame.to_csv(tmp_path / "in.csv", index=False)
    data = [*ALONE, f"data.path={tmp_path / 'in.csv'}"]
    parent, child, again = (tmp_path / name for name in ("parent", "child", "again"))
    assert train(parent, *data, "data.covariates=sun") == 0
    assert train(child, *data, f"init={parent}", "encoder.dropout=0.3") == 0
    shutil.rmtree(parent)
    assert load_model(child).fill(frame)["sun"].isna().sum() == frame["sun"].isna().sum()

    initial = f"init={child / 'checkpoints' / 'initial.ckpt'}"
    assert main(["--config-dir", str(child), "--config-name", "config", f"hydra.run.dir={again}", initial]) == 0
    assert_same_weights(child, again)
    record = read_json(child / "run.json")
    assert record["data_checksum"] == read_json(again / "run.json")["data_checksum"]
    assert (record["versions"]["torch"], record["versions"]["numpy"]) == (torch.__version__, np.__version__)

    # Moved by a week, the data have the same normalisation and calendar.
    frame.assign(time=frame["time"] + np.timedelta64(7, "D")).to_csv(tmp_path / "in.csv", index=False)
    assert main([f"resume={child}", "trainer.max_epochs=3"]) == 1
    assert "data have changed" in capsys.readouterr().err
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert main([f"resume={child}", "trainer.max_epochs=3"]) == 0


def test_each_job_that_fails_in_set_up_is_listed_with_its_reason(tmp_path, capsys):
    jobs = [f"hydra.sweep.dir={tmp_path}", "experiment=sensors", "data.path=???,absent.csv", "encoder.width=8,100000"]
    (tmp_path / "3").mkdir()
    (tmp_path / "3" / "config.yaml").write_text("mine: 1")
    assert main(["-m", *arguments(*jobs)]) == 1
    assert capsys.readouterr().err.count(" failed: ") == 4
    assert (tmp_path / "3" / "config.yaml").read_text() == "mine: 1"
    assert hpfilter("compare", tmp_path) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert (printed.count("data.path is required"), printed.count("absent.csv does not exist")) == (2, 1)


class Backwards(HiddenLoss):
    def forward(self, values, batch):
        return -super().forward(values, batch)


def test_a_loss_below_its_own_bound_stops_the_run(tmp_path, capsys):
    assert train(tmp_path, *SYNTHETIC, f"loss._target_={__name__}.Backwards") == 1
    assert "outside the allowed 0 to 1000" in capsys.readouterr().err


def trainer_under_slurm(monkeypatch, folder, variables, **settings):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    trainer = yaml.safe_load((ROOT / "configs/trainer/default.yaml").read_text()) | {"accelerator": "cpu", **settings}
    return build_trainer({"trainer": trainer, "callbacks": {}}, folder)


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("tasks", ["4", ""])
def test_reserved_slurm_tasks_do_not_make_ranks(tmp_path, monkeypatch, tasks, devices):
    trainer = trainer_under_slurm(monkeypatch, tmp_path, {"NTASKS": tasks}, devices=devices)
    assert (trainer.global_rank, trainer.world_size) == (0, devices)


@pytest.mark.parametrize("placed", [{"STEP_ID": "0"}, {"NTASKS_PER_NODE": "4"}])
def test_slurm_tasks_that_do_not_match_the_ranks_are_refused(tmp_path, monkeypatch, placed):
    with pytest.raises(InputError, match="srun --nodes 1 --ntasks-per-node 2"):
        trainer_under_slurm(monkeypatch, tmp_path, {"NTASKS": "4", **placed}, devices=2)
