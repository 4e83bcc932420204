"""wandb's real client: its own login and settings code, and online runs against a stand-in on loopback."""

import base64
import json
import os
import subprocess
import sys

import pytest
import wandb
from lightning.pytorch import Callback

from hpfilter_train.cli.train import main
from hpfilter_train.training.tracking import wandb_mode
from tests.helpers import SYNTHETIC, read_json, train
from tests.training.wandb_server import KEY, StandIn

SERVERS = []
pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A user who has never used wandb, and whose only way out is the stand-in."""
    wandb.teardown()
    stand_in = StandIn()
    SERVERS[:] = [stand_in]
    for name in list(os.environ):
        if name.startswith(("WANDB_", "XDG_")) or name.upper() in ("NETRC", "NO_PROXY"):
            monkeypatch.delenv(name)
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, stand_in.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "15")
    monkeypatch.chdir(tmp_path)
    yield stand_in
    wandb.teardown()
    if not stand_in.gone:
        stand_in.go_away()


def log_in(host=None):
    """What `wandb login` runs. Silent and unverified, it only writes files."""
    wandb.setup(wandb.Settings(silent=True))
    assert wandb.login(key=KEY, host=host, verify=False)
    wandb.teardown()


def test_a_login_at_the_default_host_is_found_without_asking_it(server, tmp_path):
    assert wandb_mode({}) == "offline"
    log_in()
    (tmp_path / ".netrc").chmod(0o644)
    assert wandb_mode({}) == "online"
    assert wandb_mode({"offline": True}) == "offline"
    assert server.requests == []


@pytest.mark.parametrize("choice", ["offline", "disabled"])
def test_a_user_who_opted_out_uploads_nothing(server, tmp_path, choice):
    log_in(server.url)
    subprocess.run([sys.executable, "-m", "wandb", choice], check=True, capture_output=True)
    assert train(tmp_path / "run", *SYNTHETIC, "logger=wandb", "+logger.log_model=true") == 0
    assert server.requests == []
    assert len(list(tmp_path.glob("run/wandb/offline-run-*"))) == (choice == "offline")


def test_an_online_run_logs_uploads_and_resumes(server, tmp_path, capsys):
    log_in(server.url)
    folder = tmp_path / "run"
    assert train(folder, *SYNTHETIC, "logger=wandb", "logger.tags=ablation", "+logger.checkpoint_name=mine") == 0
    identity = read_json(folder / "run.json")["id"]
    assert f"/runs/{identity}" in capsys.readouterr().out
    assert server.requests[0][1] == "Basic " + base64.b64encode(f"api:{KEY}".encode()).decode()
    assert server.variables("UpsertBucket")[0]["tags"] == ["ablation"]
    assert "ConvEncoder" in json.dumps(server.variables("UpsertBucket"))
    assert server.summary["test/mae"] == read_json(folder / "metrics.json")["test/mae"]
    assert server.variables("CreateArtifact")[0]["input"]["artifactCollectionName"] == "mine"
    assert server.uploads["/artifact/best.ckpt"] == (folder / "checkpoints" / "best.ckpt").read_bytes()
    assert sum("plots/validation" in row for row in server.history) == 2
    assert any(content.startswith(b"\x89PNG") for content in server.uploads.values())

    assert main([f"resume={folder}", "trainer.max_epochs=3", "+logger.log_model=false"]) == 0
    assert server.runs == {identity}
    assert server.exit_codes == [0, 0]
    assert len(server.variables("CreateArtifact")) == 1
    assert [row["_step"] for row in server.history] == list(range(len(server.history)))
    steps = [row for row in server.history if "train/step_loss" in row]
    assert [row["trainer/global_step"] for row in steps] == list(range(9))
    assert all(row["train/grad_norm"] > 0 for row in steps)
    assert steps[0]["train/lr"] == pytest.approx(0.003)
    assert steps[5]["train/lr"] < 0.001


def test_log_model_all_uploads_each_epoch(server, tmp_path):
    log_in(server.url)
    assert train(tmp_path / "run", *SYNTHETIC, "logger=wandb", "+logger.log_model=all") == 0
    assert len(server.variables("CommitArtifact")) >= 3


class LoseTheServer(Callback):
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 1:
            SERVERS[0].go_away()


def test_a_server_that_goes_away_costs_the_run_only_a_wait(server, tmp_path, monkeypatch, capsys):
    log_in(server.url)
    statuses, finish = [], wandb.Run.finish

    def watched(run, **options):
        statuses.append(read_json(tmp_path / "run" / "run.json")["status"])
        finish(run, **options)

    monkeypatch.setattr(wandb.Run, "finish", watched)
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "1")
    lose = f"+callbacks.lose._target_={__name__}.LoseTheServer"
    assert train(tmp_path / "run", *SYNTHETIC, "logger=wandb", "+logger.log_model=all", lose) == 0
    assert "wandb did not get all of the run" in capsys.readouterr().err
    assert statuses == ["finished"]
    assert wandb.run is None, "the next job of a sweep would log into this run"


def test_without_a_server_the_run_is_offline(server, tmp_path, monkeypatch, capsys):
    log_in(server.url)
    server.go_away()
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    assert train(tmp_path / "run", *SYNTHETIC, "logger=wandb") == 0
    assert "wandb sync" in capsys.readouterr().out
    assert len(list(tmp_path.glob("run/wandb/offline-run-*"))) == 1
