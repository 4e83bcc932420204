"""Every experiment and option through the real entry point, and mistakes in a command."""

import os
import tarfile

import numpy as np
import pandas as pd
import pytest
import torch

from hpfilter_train.cli.train import main
from hpfilter_train.io import published
from tests.helpers import ROOT, SYNTHETIC, cube, station, train
from tests.training.learning import assert_trained

GROUPS = {
    path.name: sorted(one.stem for one in path.glob("[a-z]*.yaml"))
    for path in (ROOT / "configs").iterdir()
    if path.is_dir()
}
# Sweeps and DDP start processes, and have their own tests. Each data option belongs to an experiment.
OPTIONS = [
    f"{group}={name}"
    for group, names in GROUPS.items()
    for name in names
    if group not in ("experiment", "data", "sweep")
]
OPTIONS.remove("trainer=ddp")
# It needs months of data, as the experiments etth1 and beijing have them.
OPTIONS.remove("split=time")
pytestmark = pytest.mark.usefixtures("without_plots")


def data_for(experiment, folder):
    rng, dates = np.random.default_rng(0), pd.date_range("2016-01-01", periods=2200, freq="h")
    months = ["data.split.train_months=1", "data.split.validation_months=1"]
    match experiment:
        case "sentinel2" | "variational":
            return ["data.max_series=8"]
        case "records":
            return ["data.max_series=40"]
        case "synthetic":
            return SYNTHETIC
        case "satellite":
            cube().to_netcdf(folder / "cube.nc")
            return [f"data.path={folder / 'cube.nc'}", "data.quality=SCL", "data.clear=[4,5]"]
        case "sensors":
            station().to_csv(folder / "my station (1).csv", index=False)
            return [f"data.path={folder / 'my station (1).csv'}"]
        case "etth1":
            pd.DataFrame(rng.normal(size=(2200, 7)), dates.rename("date"), published.ETT).to_csv(folder / "ETTh1.csv")
            return [f"data.path={folder / 'ETTh1.csv'}", *months]
        case "beijing":
            parts = {part: getattr(dates, part) for part in ("year", "month", "day", "hour")}
            for name in "AB":
                table = pd.DataFrame(rng.normal(size=(2200, 11)), columns=published.BEIJING)
                table.assign(station=name, **parts).to_csv(folder / f"{name}.csv")
            return [f"data.path={folder}", *months]
        case "physionet2012":
            with tarfile.open(folder / "set-a.tar.gz", "w:gz") as archive:
                for stay in range(12):
                    lines = [f"{hour:02}:10,{name},{rng.normal(80, 9)}" for hour in range(48) for name in ("HR", "MAP")]
                    (folder / "stay").write_text("\n".join(["Time,Parameter,Value", *lines]))
                    archive.add(folder / "stay", f"set-a/{stay}.txt")
            return [f"data.path={folder / 'set-a.tar.gz'}"]


def test_a_run_that_learns_nothing_is_noticed(tmp_path):
    assert train(tmp_path, *SYNTHETIC, "optimizer.lr=0") == 0
    with pytest.raises(AssertionError, match="nothing was learned"):
        assert_trained(tmp_path)


@pytest.mark.parametrize("experiment", GROUPS["experiment"])
def test_every_experiment_trains(tmp_path, experiment):
    assert set(GROUPS["data"]) <= set(GROUPS["experiment"])
    assert (
        train(tmp_path / "run", f"experiment={experiment}", *data_for(experiment, tmp_path), "trainer.max_steps=2") == 0
    )
    assert_trained(tmp_path / "run")
    assert torch.load(tmp_path / "run" / "checkpoints" / "best.ckpt", weights_only=True)["global_step"] == 2


@pytest.mark.parametrize("option", [*OPTIONS, "trainer.precision=bf16-mixed", "trainer.accumulate_grad_batches=2"])
def test_every_option_trains(tmp_path, capsys, option):
    code = train(tmp_path, *SYNTHETIC, option)
    if option == "trainer=gpu" and not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        assert (code, "trainer=cpu" in capsys.readouterr().err) == (1, True)
    else:
        assert "Warning: Nothing reads" not in capsys.readouterr().err or option == "head=constant"
        assert_trained(tmp_path)


def test_a_negative_loss_does_not_stop_the_variational_head(tmp_path):
    smooth = pd.DataFrame({"t": range(400), "a": np.sin(np.arange(400) / 30)})
    smooth.to_csv(tmp_path / "in.csv", index=False)
    run = ["experiment=sensors", f"data.path={tmp_path / 'in.csv'}", "head=variational", "optimizer.lr=0.05"]
    assert train(tmp_path / "run", *run, "data.steps_per_epoch=25") == 0
    assert pd.read_csv(tmp_path / "run" / "history.csv")["train/loss"].iloc[-1] < 0


def test_debug_cuda_blocks_launches_and_detects_anomalies(tmp_path, monkeypatch):
    seen = set()
    monkeypatch.setattr(
        torch.Tensor, "backward", lambda *_: seen.add((os.environ["CUDA_LAUNCH_BLOCKING"], torch.is_anomaly_enabled()))
    )
    assert train(tmp_path, *SYNTHETIC, "debug=cuda") == 0
    assert seen == {("1", True)}


def test_debug_overfit_drives_the_loss_down(tmp_path):
    assert train(tmp_path, *SYNTHETIC, "debug=overfit", "trainer.max_epochs=40", "encoder.width=32") == 0
    losses = pd.read_csv(tmp_path / "history.csv")["train/loss"]
    assert losses.iloc[-1] < 0.7 * losses[0]


def test_debug_profile_writes_the_profile(tmp_path):
    assert train(tmp_path, *SYNTHETIC, "debug=profile") == 0
    assert "training_step" in (tmp_path / "fit-profile.txt").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("experiment=sentinal", "Did you mean 'sentinel2'? Choose one of: beijing"),
        ("encoder.widht=3", "Did you mean 'width'? Choose one of: cycle, depth"),
        ("sed=3", "Did you mean 'seed'?"),
        ("experiment=sensors", "data.path is required"),
        ("experiment=sensors data.path=absent.csv", "absent.csv does not exist"),
        ("experiment=sensors data.path=bad.csv", "data.missing=-9999"),
        ("masking.rate=1.5", "masking.rate is 1.5"),
        ("+encoder.colour=red", "Its options are: width"),
        ("optimizer.lr=-1", "learning rate"),
        ("trainer.max_epochs=0", "at least 1"),
        ("trainer.precision=7", "Allowed precision"),
        ("trainer.precision=bf16-true", "bf16-mixed"),
        ("callbacks.loss.action=panic", "stop, skip, warn"),
        ("scheduler=step scheduler.interval=day", "step, epoch"),
        ("init=nowhere", "nowhere does not exist"),
        ("+optimiser.lr=0.5", "Nothing reads optimiser.lr (did you mean optimizer.lr?)"),
        ("+ckpt_path=a +trainer.logger=true", "ckpt_path (did you mean resume=RUN or init=RUN?), trainer.logger"),
        ("+schedule._target_=a.B", "scheduler._target_"),
        ("~seed", "The config has no seed."),
        ("~loss", "The config has no loss."),
        ("~data.window", "The config has no data.window."),
        ("~trainer.max_steps", "The config has no trainer.max_steps."),
        ("encoder.width=100000", "encoder.width is 100000, but the limit is 4096"),
        ("encoder.width=4096 encoder.depth=100", "1,000,000,000 weights"),
        ("encoder.growth=1000 encoder.depth=4", "encoder.growth=1000"),
        ("data.batch_size=100000000", "data.batch_size is 100000000"),
        ("experiment=synthetic data.length=100000000", "data.length=100000000"),
        ("seed=0,1", "--multirun"),
        ("resume=nowhere", "nowhere/run.json"),
        ("--config-dir mine", "name of a built-in config"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_run(tmp_path, capsys, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.csv").write_text("t,a\n1,1\n2,-9999\n3,2\n")
    (tmp_path / "mine" / "encoder").mkdir(parents=True)
    (tmp_path / "mine" / "encoder" / "conv.yaml").touch()
    assert main(words.split()) == 1
    error = capsys.readouterr().err
    assert message in error
    assert error.count("Error:") == 1
    assert not list(tmp_path.glob("runs/*/*"))
