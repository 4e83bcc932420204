import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from hpfilter_train import load_model
from hpfilter_train.cli.train import main
from hpfilter_train.errors import InputError
from tests.helpers import SYNTHETIC, read_json, train, train_command
from tests.training.learning import assert_same_weights, assert_trained

STORED = Path(__file__).parents[1] / "version1"
LONG = [*SYNTHETIC, "trainer.max_epochs=8", "data.steps_per_epoch=12", "encoder.dropout=0.2"]
pytestmark = pytest.mark.usefixtures("without_plots")


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize(
    "target", ["os.mkdir", "hpfilter_train.models.reconstructor.build", "hpfilter_train.atomic.os.mkdir"]
)
def test_loading_never_imports_what_a_checkpoint_names(tmp_path, target):
    checkpoint = torch.load(STORED / "conv_auto.ckpt", weights_only=True)
    checkpoint["config"]["encoder"]["width"] = {"_target_": target, "path": str(tmp_path / "planted")}
    torch.save(checkpoint, tmp_path / "named.ckpt")
    torch.save(checkpoint | {"extra": Planted(tmp_path / "planted")}, tmp_path / "pickled.ckpt")
    for name, message in (("named", "--trust"), ("pickled", "could run code")):
        with pytest.raises(InputError, match=message):
            load_model(tmp_path / f"{name}.ckpt")
    assert not (tmp_path / "planted").exists()


def test_truncated_newer_and_foreign_files_are_told_apart(tmp_path):
    (tmp_path / "cut").write_bytes((STORED / "conv_auto.ckpt").read_bytes()[:3000])
    torch.save({"format_version": 4}, tmp_path / "newer")
    torch.save({"state_dict": {}}, tmp_path / "foreign")
    for name, message in (("cut", "truncated"), ("newer", "Upgrade"), ("foreign", "not written by")):
        with pytest.raises(InputError, match=message):
            load_model(tmp_path / name)


def test_damage_anywhere_in_a_checkpoint_is_refused(tmp_path):
    whole = (STORED / "conv_auto.ckpt").read_bytes()
    rng = np.random.default_rng(0)
    for start in range(0, len(whole) - 4096, 1000):
        for patch in (bytes(4096), rng.bytes(4096)):
            (tmp_path / "damaged.ckpt").write_bytes(whole[:start] + patch + whole[start + 4096 :])
            with pytest.raises(InputError, match="damaged"):
                load_model(tmp_path / "damaged.ckpt")


def test_one_changed_bit_of_a_weight_is_refused(tmp_path):
    whole = bytearray((STORED / "conv_auto.ckpt").read_bytes())
    weight = torch.load(STORED / "conv_auto.ckpt", weights_only=True)["state_dict"]["network.encoder.embed.weight"]
    whole[whole.index(weight.numpy().tobytes())] ^= 1
    (tmp_path / "damaged.ckpt").write_bytes(whole)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "damaged.ckpt")


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_weights_that_are_not_finite_are_refused(tmp_path, value):
    checkpoint = torch.load(STORED / "conv_auto.ckpt", weights_only=True)
    checkpoint["state_dict"]["network.encoder.embed.weight"][0, 0] = value
    torch.save(checkpoint, tmp_path / "diverged.ckpt")
    with pytest.raises(InputError, match=r"not finite \(network.encoder.embed.weight"):
        load_model(tmp_path / "diverged.ckpt")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_a_failed_write_stops_the_run_and_spares_the_last_checkpoint(tmp_path, monkeypatch, capsys, code):
    write = Path.write_bytes

    def failing(path, content):
        if (tmp_path / "checkpoints" / "last.ckpt").exists():
            write(path, content[:100])
            raise OSError(code, os.strerror(code))
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", failing)
    assert train(tmp_path, *SYNTHETIC) == 1
    assert os.strerror(code) in capsys.readouterr().err
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["best.ckpt", "last.ckpt"]
    assert torch.load(tmp_path / "checkpoints" / "last.ckpt", weights_only=True)["global_step"] == 3


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert train(folder, *LONG) == 0
    assert_trained(folder)
    return folder


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda sent: sent.name)
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, uninterrupted, sent):
    folder = tmp_path / "run"
    command = train_command(*LONG, "logger=wandb", f"hydra.run.dir={folder}")
    # A test runner in the background ignores Ctrl-C, and so would its children.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while not (folder / "checkpoints" / "last.ckpt").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(sent)
    assert process.returncode != 0
    assert read_json(folder / "run.json")["status"] == ("running" if sent == signal.SIGKILL else "interrupted")
    folder = folder.rename(tmp_path / "moved")

    assert main([f"resume={folder}"]) == 0
    assert_same_weights(folder, uninterrupted)
    assert read_json(folder / "metrics.json") == read_json(uninterrupted / "metrics.json")
    assert (folder / "history.csv").read_text() == (uninterrupted / "history.csv").read_text()
    assert {path.name.rpartition("-")[2] for path in folder.glob("wandb/offline-run-*")} == {
        read_json(folder / "run.json")["id"]
    }


def test_a_run_is_neither_overwritten_nor_changed_by_a_resume(tmp_path, uninterrupted, capsys):
    folder = shutil.copytree(uninterrupted, tmp_path / "run")
    assert train(folder, *SYNTHETIC) == 1
    assert "already holds a run" in capsys.readouterr().err
    assert main([f"resume={folder}", "optimizer.lr=0.5"]) == 1
    assert "cannot change" in capsys.readouterr().err
    assert main([f"resume={folder}", "trainer.max_epochs=9"]) == 0
    assert pd.read_csv(folder / "history.csv")["epoch"].tolist() == list(range(9))
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("torch.optim.AdamW", "os.system"))
    assert main([f"resume={folder}"]) == 1
    assert "trust=[os]" in capsys.readouterr().err
