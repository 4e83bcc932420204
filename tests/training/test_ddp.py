"""Two CPU processes, started in each of the ways that clusters start them."""

import os
import shutil
import socket
import subprocess
import sys

import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer

from hpfilter_train.cli.train import main
from tests.helpers import ROOT, SYNTHETIC, read_json, train_apart, train_command
from tests.training import every_head

# An odd number of series, which two ranks cannot share evenly.
DDP = [*SYNTHETIC, "data.series=13", "trainer=ddp", "trainer.accelerator=cpu", "logger=wandb"]
SPY = "+callbacks.spy._target_=tests.training.ranks.Spy"
VARIABLES = os.environ | {"PYTHONPATH": str(ROOT), "MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def assert_one_sound_run(folder):
    assert len(list(folder.glob("wandb/offline-run-*"))) == 1
    first, second = (torch.load(folder / f"rank{rank}.pt") for rank in (0, 1))
    assert not first["hidden"].equal(second["hidden"])
    assert first["seed"] == second["seed"]
    # The ranks' joint validation equals that of one process over all series.
    joint = pd.read_csv(folder / "history.csv")["val/mae"].min()
    assert joint == pytest.approx(read_json(folder / "metrics.json")["val/mae"], rel=1e-5)


def test_lightning_s_launcher_and_one_process_agree_on_the_test_metrics(tmp_path):
    done = train_apart(*DDP, SPY, f"hydra.run.dir={tmp_path / 'run'}", env=VARIABLES)
    assert done.returncode == 0, done.stderr
    assert_one_sound_run(tmp_path / "run")
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy", ignore=shutil.ignore_patterns("wandb", "metrics.json"))
    assert main([f"resume={copy}", "trainer=cpu", "logger=none", "trust=[tests]"]) == 0
    assert read_json(copy / "metrics.json") == pytest.approx(read_json(tmp_path / "run" / "metrics.json"), rel=1e-4)


@pytest.mark.parametrize("launcher", ["torchrun", "slurm"])
def test_two_nodes_make_one_run(tmp_path, launcher):
    port, script = free_port(), train_command(*DDP, SPY, "trainer.devices=1", "trainer.num_nodes=2")[1:]
    processes = []
    for node in "01":
        if launcher == "torchrun":
            place = ["--nnodes=2", f"--node-rank={node}", "--master-addr=127.0.0.1", f"--master-port={port}"]
            command, variables = [sys.executable, "-m", "torch.distributed.run", *place, *script], {}
        else:
            slurm = {
                "NTASKS": "2",
                "NTASKS_PER_NODE": "1",
                "PROCID": node,
                "NODEID": node,
                "LOCALID": "0",
                "JOB_NAME": "fill",
            }
            command, variables = [sys.executable, *script], {f"SLURM_{key}": value for key, value in slurm.items()}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=VARIABLES | variables | {"MASTER_PORT": port}))
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    (folder,) = tmp_path.glob("runs/*/*")
    assert_one_sound_run(folder)


def test_a_guard_on_one_rank_stops_both(tmp_path):
    spoil = "+callbacks.spoil._target_=tests.training.ranks.SpoilRankOne"
    done = train_apart(*DDP, spoil, f"hydra.run.dir={tmp_path}", env=VARIABLES)
    assert done.returncode != 0
    assert "Rank 1: The loss is 1e+06" in read_json(tmp_path / "run.json")["reason"], done.stderr
    assert (tmp_path / "guard" / "step4_rank1.pt").exists()


def test_each_trial_of_a_study_in_a_one_task_slurm_job_has_its_own_ranks(tmp_path):
    slurm = {"JOB_ID": "7", "JOB_NAME": "fill", "NTASKS": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}
    variables = VARIABLES | {f"SLURM_{key}": value for key, value in slurm.items()}
    study = ["sweep=optuna", "hydra.sweeper.n_trials=2", "optimizer.lr=1e25,0.01", f"hydra.sweep.dir={tmp_path}"]
    study.append("hydra.sweeper.sampler.seed=1")  # with this seed, the two trials take both rates
    done = train_apart("-m", *DDP, SPY, "trainer=cpu", "trainer.devices=2", *study, env=variables, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    runs = {read_json(path)["status"]: path for path in tmp_path.glob("*/run.json")}
    reason = read_json(runs["failed"])["reason"]
    assert reason.startswith("Rank 0: The loss is NaN")
    assert "optimizer.lr" in reason, "a spawned rank speaks in config keys too"
    assert_one_sound_run(runs["finished"].parent)
    assert list(runs["finished"].parent.glob("wandb/*/files/media/images/plots/validation*"))
    assert not (tmp_path / "wandb").exists()


def test_every_head_trains_under_the_user_s_own_ddp_trainer(tmp_path):
    place = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [sys.executable, "-m", "torch.distributed.run", *place, every_head.__file__, tmp_path]
    done = subprocess.run(command, env=VARIABLES, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for head in every_head.HEADS:
        module, data = every_head.start(head)
        initial = module.state_dict()
        assert any(not weight.equal(initial[name]) for name, weight in first[head].items() if "head" in name), head
    # Two ranks score each cell once, as one process does.
    module.load_state_dict(first[head])
    alone = Trainer(accelerator="cpu", devices=1, logger=False, enable_progress_bar=False)
    assert first["scores"][0] == pytest.approx(alone.test(module, data, verbose=False)[0], rel=1e-4)
