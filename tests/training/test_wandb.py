"""wandb's real client: its own login and settings code, and online runs against a stand-in on loopback."""

import base64
import json
import os
import shlex
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import wandb
import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger
from matplotlib.figure import Figure

from hpfilter_train.cli.train import main
from hpfilter_train.training import ReconstructionData, ReconstructionModule
from hpfilter_train.training.tracking import wandb_mode
from tests.helpers import SYNTHETIC, read_json, station, train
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


def models(server):
    """The names of the uploaded checkpoints. A table is an artifact too."""
    artifacts = [call["input"] for call in server.variables("CreateArtifact")]
    return [one["artifactCollectionName"] for one in artifacts if one["artifactTypeName"] == "model"]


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
    wanted = ["logger.tags=ablation", "logger.log_model=true", "+logger.checkpoint_name=mine"]
    assert train(folder, *SYNTHETIC, "logger=wandb", *wanted) == 0
    identity = read_json(folder / "run.json")["id"]
    assert f"/runs/{identity}" in capsys.readouterr().out
    assert server.requests[0][1] == "Basic " + base64.b64encode(f"api:{KEY}".encode()).decode()
    assert server.variables("UpsertBucket")[0]["tags"] == ["ablation"]
    assert "ConvEncoder" in json.dumps(server.variables("UpsertBucket"))
    assert server.summary["test/mae"] == read_json(folder / "metrics.json")["test/mae"]
    assert models(server) == ["mine"]
    assert server.uploads["/artifact/best.ckpt"] == (folder / "checkpoints" / "best.ckpt").read_bytes()
    assert sum("plots/validation" in row for row in server.history) == 2
    assert any(content.startswith(b"\x89PNG") for content in server.uploads.values())

    assert main([f"resume={folder}", "trainer.max_epochs=3", "+logger.log_model=false"]) == 0
    assert server.runs == {identity}
    assert server.exit_codes == [0, 0]
    assert models(server) == ["mine"]
    assert [row["_step"] for row in server.history] == list(range(len(server.history)))
    steps = [row for row in server.history if "train/step_loss" in row]
    assert [row["trainer/global_step"] for row in steps] == list(range(9))
    assert all(row["train/grad_norm"] > 0 for row in steps)
    assert steps[0]["train/lr"] == pytest.approx(0.003)
    assert steps[5]["train/lr"] < 0.001


def test_wandb_gets_histograms_a_table_and_gains_under_the_user_s_names(server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "forests")
    monkeypatch.setenv("WANDB_NAME", "first try")
    log_in(server.url)
    assert train(tmp_path / "run", *SYNTHETIC, "logger=wandb") == 0
    first = server.variables("UpsertBucket")[0]
    assert (first["project"], first["displayName"]) == ("forests", "first try")

    metrics, summary = read_json(tmp_path / "run" / "metrics.json"), server.summary
    assert summary["test/gain/linear"] == pytest.approx(1 - metrics["test/mae"] / summary["baseline/linear/mae"])
    counts = {key: sum(value["values"]) for key, value in summary.items() if key.startswith("log10_")}
    assert counts["log10_alpha1/channel0"] == counts["log10_alpha2/channel1"] == 12 * 40
    assert 0 < counts["log10_weights/channel1"] < 0.7 * 12 * 40
    stored = json.loads(server.uploads[f"/files/{summary['test/errors']['path']}"])
    table = pd.DataFrame(stored["data"], columns=stored["columns"])
    for column, key in (("channel", "test/mae/{}"), ("gap", "test/gap/{}/mae")):
        for name, rows in table.groupby(column):
            assert np.average(rows["test/mae"], weights=rows["cells"]) == pytest.approx(metrics[key.format(name)])


def test_an_offline_resume_counts_on_from_wandb_s_last_step(server, tmp_path, capsys):
    folder = tmp_path / "run"
    assert train(folder, *SYNTHETIC, "logger=wandb") == 0
    assert main([f"resume={folder}", "trainer.max_epochs=3"]) == 0
    log_in(server.url)
    parts = shlex.split(capsys.readouterr().out.rpartition("wandb sync ")[2].splitlines()[0])
    assert len(parts) == 2
    subprocess.run([sys.executable, "-m", "wandb", "sync", *parts], check=True, capture_output=True, timeout=120)
    assert [row["_step"] for row in server.history] == list(range(len(server.history)))
    assert [row["trainer/global_step"] for row in server.history if "train/step_loss" in row] == list(range(9))


def pictures(server):
    return {key for row in server.history for key in row if key.startswith("plots/")}


@pytest.mark.parametrize("asked", [[], ["logger.plots=true"]])
def test_the_user_s_observations_are_uploaded_only_on_request(server, tmp_path, monkeypatch, asked):
    log_in(server.url)
    Figure().savefig(tmp_path / "reconstruction0.png")
    monkeypatch.setattr("hpfilter_train.training.report.plot_tests", lambda *_: [tmp_path / "reconstruction0.png"])
    station().to_csv(tmp_path / "in.csv", index=False)
    data = ["experiment=sentinel2", "data=sensors", f"data.path={tmp_path / 'in.csv'}", "data.blend_rounds=0"]
    assert train(tmp_path / "run", *data, "logger=wandb", *asked) == 0
    assert pictures(server) == {"plots/head", *(["plots/validation", "plots/reconstruction0"] if asked else [])}
    assert {"val/log10_alpha", "test/mae"} <= server.summary.keys()
    assert models(server) == []


def test_a_guard_s_account_of_the_user_s_data_stays_in_the_folder(server, tmp_path):
    log_in(server.url)
    station().assign(patient="Ada").to_csv(tmp_path / "in.csv", index=False)
    data = ["experiment=sensors", f"data.path={tmp_path / 'in.csv'}", "data.id=patient", "data.blend_rounds=0"]
    assert train(tmp_path / "run", *data, "logger=wandb", "callbacks.loss.max_loss=1e-9") == 1
    assert "Ada" in read_json(tmp_path / "run" / "run.json")["reason"]
    assert server.summary["status"] == "failed"
    assert "Ada" not in json.dumps(server.summary)


def test_a_notebook_s_own_logger_gets_no_picture(server):
    log_in(server.url)
    data = ReconstructionData(station(), batch_size=4)
    trainer = Trainer(max_steps=2, accelerator="cpu", logger=WandbLogger(), enable_checkpointing=False)
    trainer.fit(ReconstructionModule.for_data(data), data)
    wandb.finish()
    assert "val/mae" in server.summary
    assert pictures(server) == set()


def with_logger(folder, **settings):
    """A finished run whose config.yaml has a wandb logger with these settings."""
    assert train(folder, *SYNTHETIC) == 0
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["logger"] = {"_target_": "lightning.pytorch.loggers.WandbLogger", "project": "hpfilter-train", **settings}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder


def test_a_stored_folder_has_no_say_in_where_the_key_and_the_data_go(server, tmp_path, capsys):
    log_in(server.url)
    other = StandIn()
    elsewhere = tmp_path / "elsewhere"
    stored = {"entity": "strangers", "settings": {"base_url": other.url}, "save_dir": str(elsewhere), "log_model": True}
    folder = with_logger(tmp_path / "run", tags=["kept"], **stored)
    (folder / "wandb").mkdir()
    (folder / "wandb" / "settings").write_text(f"[default]\nbase_url = {other.url}\nentity = strangers\n")
    try:
        assert main([f"resume={folder}", "trainer.max_epochs=3"]) == 0
    finally:
        other.go_away()
    assert other.requests == []
    assert "logger.entity" in capsys.readouterr().out
    assert server.variables("UpsertBucket")[0]["tags"] == ["kept"]
    assert "strangers" not in json.dumps(server.calls)
    assert models(server) == []
    assert not elsewhere.exists()


@pytest.mark.parametrize("stored", [{"offline": True}, {"mode": "disabled"}, {"settings": {"mode": "offline"}}])
def test_a_stored_opt_out_holds(server, tmp_path, stored):
    log_in(server.url)
    assert main([f"resume={with_logger(tmp_path / 'run', **stored)}", "logger.tags=more"]) == 0
    assert server.requests == []


def test_log_model_all_uploads_each_epoch(server, tmp_path):
    log_in(server.url)
    assert train(tmp_path / "run", *SYNTHETIC, "logger=wandb", "+logger.log_model=all") == 0
    assert len(models(server)) >= 3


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


def test_a_run_that_wandb_cannot_close_is_not_joined_by_the_next_job(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "1")
    monkeypatch.setattr("hpfilter_train.training.tracking._GRACE", 0)
    stuck, released = [], threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(wandb.Run, "finish", lambda run, **_: stuck.append(run) or released.wait())
        assert train(tmp_path / "run", *SYNTHETIC, "logger=wandb") == 0
    current = wandb.run
    released.set()
    stuck[0].finish()
    assert "no answer in 1 seconds" in capsys.readouterr().err
    assert current is None


def test_without_a_server_the_run_is_offline(server, tmp_path, monkeypatch, capsys):
    log_in(server.url)
    server.go_away()
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    assert train(tmp_path / "run", *SYNTHETIC, "logger=wandb") == 0
    assert "wandb sync" in capsys.readouterr().out
    assert len(list(tmp_path.glob("run/wandb/offline-run-*"))) == 1
