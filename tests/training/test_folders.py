"""A run folder is one run's, and what was there before stays."""

import pandas as pd
import pytest
from lightning.pytorch import Callback

from hpfilter_train.cli.train import main
from hpfilter_train.errors import InputError
from hpfilter_train.training.folder import claimed
from tests.helpers import SYNTHETIC, arguments, read_json, station, train
from tests.training.learning import assert_same_weights

pytestmark = pytest.mark.usefixtures("without_plots")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    ["config.yaml", "history.csv", "metrics.json", "run.json", "plots/reconstruction0.png", "checkpoints/best.ckpt"],
)
def test_a_file_of_the_user_s_is_never_overwritten(tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"mine": 1}')
    before = contents(tmp_path)
    assert train(tmp_path, *SYNTHETIC) == 1
    assert f"holds {name}, which a run would overwrite" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_run_may_share_a_folder_with_its_input_and_start_again_after_an_early_failure(tmp_path):
    station().to_csv(tmp_path / "in.csv", index=False)
    before = contents(tmp_path)
    run = ["experiment=sensors", f"data.path={tmp_path / 'in.csv'}"]
    assert train(tmp_path, *run, "callbacks.loss.max_loss=1e-9") == 1
    assert train(tmp_path, *run) == 0
    assert before.items() <= contents(tmp_path).items()


class Intruder(Callback):
    def on_train_start(self, trainer, module):
        for resume in (False, True):
            with pytest.raises(InputError, match="Another job"), claimed(self.folder, resume=resume):
                pass
        Intruder.turned_away = True


def test_a_folder_is_locked_while_its_run_lasts(tmp_path, capsys):
    Intruder.folder, Intruder.turned_away = tmp_path, False
    assert train(tmp_path, *SYNTHETIC, f"+callbacks.intruder._target_={__name__}.Intruder") == 0
    assert Intruder.turned_away
    with claimed(tmp_path, resume=True):
        before = contents(tmp_path)
        assert main([f"resume={tmp_path}", "trainer.max_epochs=3", "trust=[tests]"]) == 1
        assert contents(tmp_path) == before
    assert "Another job is running" in capsys.readouterr().err


@pytest.mark.parametrize("sweep", [[], ["-m"]], ids=["run", "sweep"])
def test_a_requeued_job_resumes_its_own_run(tmp_path, monkeypatch, sweep):
    monkeypatch.chdir(tmp_path)
    stop = "+callbacks.stop._target_=tests.training.parts.StopAtEpochTwo"

    def job(number, restarts, *overrides):
        monkeypatch.setenv("SLURM_JOB_ID", number)
        monkeypatch.setenv("SLURM_RESTART_COUNT", restarts)
        return main([*sweep, *arguments(*SYNTHETIC, "trainer.max_epochs=3", *overrides)])

    # The job's second command, and another job with the same command, are the newer runs.
    for number, seed in (("41", "seed=0"), ("41", "seed=1"), ("42", "seed=0")):
        with pytest.raises(SystemExit):
            job(number, "0", seed, stop)
    assert job("41", "1", "seed=0", stop) == 0
    records = sorted(tmp_path.rglob("run.json"))
    assert [read_json(path)["status"] for path in records] == ["finished", "interrupted", "interrupted"]
    assert pd.read_csv(records[0].with_name("history.csv"))["epoch"].tolist() == [0, 1, 2]
    assert train(tmp_path / "whole", *SYNTHETIC, "trainer.max_epochs=3") == 0
    assert_same_weights(records[0].parent, tmp_path / "whole")
