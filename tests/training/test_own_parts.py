"""What a researcher adds or changes from the configs."""

import numpy as np
import pandas as pd
import pytest
import torch

from hpfilter_train import load_model
from hpfilter_train.cli.train import main
from hpfilter_train.models.encoder_limit import EncoderLimit
from hpfilter_train.training import ReconstructionModule
from tests.helpers import SYNTHETIC, hpfilter, read_json, station, train
from tests.training.learning import assert_same_weights, assert_trained, checkpoint_of

pytestmark = pytest.mark.usefixtures("without_plots")
PARTS = "tests.training.parts"
SCHEDULERS = "torch.optim.lr_scheduler"
STOP = f"+callbacks.stop._target_={PARTS}.StopAtEpochTwo"


def rates(folder, *overrides):
    """The learning rate at each of six steps, in two epochs."""
    logger = ["+logger._target_=lightning.pytorch.loggers.CSVLogger", f"+logger.save_dir={folder}"]
    assert train(folder, *SYNTHETIC, "optimizer.lr=0.01", *logger, *overrides) == 0
    return pd.read_csv(next(folder.rglob("metrics.csv")))["train/lr"].dropna().to_numpy()


COSINE = (1 + np.cos(np.pi * np.arange(6) / 6)) / 2
IN_TURN = (
    f"+scheduler={{_target_:{SCHEDULERS}.SequentialLR,interval:step,milestones:[2],"
    f"schedulers:[{{_target_:{SCHEDULERS}.ConstantLR,factor:0.1}},{{_target_:{SCHEDULERS}.ExponentialLR,gamma:0.5}}]}}"
)


@pytest.mark.parametrize(
    ("overrides", "shares"),
    [
        (["schedule.warmup=0.5"], np.minimum(1, np.arange(1, 7) / 3) * (0.01 + 0.99 * COSINE)),
        (["scheduler=cosine"], COSINE),
        (["scheduler=step", "scheduler.step_size=1"], [1, 1, 1, 0.5, 0.5, 0.5]),
        ([f"+scheduler._target_={SCHEDULERS}.ExponentialLR", "+scheduler.gamma=0.1"], [1, 1, 1, 0.1, 0.1, 0.1]),
        ([IN_TURN], [0.1, 0.1, 1, 0.5, 0.25, 0.125]),
    ],
    ids=["warmup", "cosine", "step", "any", "nested"],
)
def test_the_learning_rate_follows_the_scheduler(tmp_path, overrides, shares):
    assert rates(tmp_path, *overrides) == pytest.approx(0.01 * np.array(shares))


@pytest.mark.parametrize(
    "overrides",
    [
        ["+trainer.limit_train_batches=2"],
        ["+trainer.limit_train_batches=0.7", "scheduler=step", "scheduler.step_size=1"],
        ["scheduler=plateau", "scheduler.patience=0", "+scheduler.threshold=0.9", f"loss._target_={PARTS}.LaplaceLoss"],
        ["+trainer.limit_train_batches=3", "data.steps_per_epoch=5", "trainer.accumulate_grad_batches=2"],
    ],
    ids=["limited", "by epoch", "plateau and own loss", "accumulated"],
)
def test_resuming_is_exact(tmp_path, overrides):
    run = [*SYNTHETIC, "trainer.max_epochs=4", "encoder.dropout=0.2", *overrides]
    assert train(tmp_path / "whole", *run) == 0
    assert_trained(tmp_path / "whole")
    with pytest.raises(SystemExit):
        train(tmp_path / "cut", *run, STOP)
    assert main([f"resume={tmp_path / 'cut'}", "trust=[tests]"]) == 0
    assert_same_weights(tmp_path / "cut", tmp_path / "whole")
    assert (tmp_path / "cut" / "history.csv").read_text() == (tmp_path / "whole" / "history.csv").read_text()
    if "scheduler=plateau" in overrides:
        assert checkpoint_of(tmp_path / "cut")["optimizer_states"][0]["param_groups"][0]["lr"] == 0.003 / 8


def test_settings_that_another_choice_puts_out_of_use_are_named_beside_the_results(tmp_path, capsys):
    assert train(tmp_path, *SYNTHETIC, "loss=l2", "head=variational", "+width=8", "encoder.width=${width}") == 0
    printed = capsys.readouterr()
    assert hpfilter("compare", tmp_path) == 0
    for text in (printed.err, printed.out.partition("On the hidden test cells")[2], capsys.readouterr().out):
        assert "result: loss (the variational head trains on its own bound)." in " ".join(text.split())


def test_a_loss_s_parameters_are_optimised_saved_and_loaded(tmp_path):
    assert train(tmp_path, *SYNTHETIC, f"loss._target_={PARTS}.LaplaceLoss") == 0
    loss = ReconstructionModule.load_from_checkpoint(tmp_path / "checkpoints" / "last.ckpt").loss
    assert loss.log_scale < -0.005
    assert loss.calls == 6
    assert load_model(tmp_path).channels == ("channel0", "channel1")


def test_own_metrics_reach_metrics_json(tmp_path):
    own = ["+metrics.l1._target_=torchmetrics.MeanAbsoluteError", f"+callbacks.own._target_={PARTS}.LogsAMetric"]
    assert train(tmp_path, *SYNTHETIC, *own) == 0
    metrics = read_json(tmp_path / "metrics.json")
    for stage in ("test", "val", "baseline/linear"):
        assert metrics[f"{stage}/l1"] == pytest.approx(metrics[f"{stage}/mae"], rel=1e-4)
    assert metrics["val/seven"] == 7
    history = pd.read_csv(tmp_path / "history.csv")
    assert history["val/l1"].tolist() == pytest.approx(history["val/mae"].tolist(), rel=1e-4)


@pytest.mark.parametrize(("encoder", "head"), [("DeclaredWindow", "variational"), ("ExactWindow", "prior")])
def test_an_encoder_with_a_fixed_window_is_never_given_a_longer_one(tmp_path, encoder, head):
    station(300).to_csv(tmp_path / "in.csv", index=False)
    run = ["experiment=sensors", f"data.path={tmp_path / 'in.csv'}", "data.window=24", f"head={head}"]
    assert train(tmp_path / "run", *run, f"encoder._target_={PARTS}.{encoder}") == 0
    assert_trained(tmp_path / "run")
    model = load_model(tmp_path / "run", trust="tests")
    for rows in (10, 100):
        assert model.fill(station(rows), **({"samples": 2} if head == "variational" else {})).notna().all(axis=None)


@pytest.mark.parametrize("steps", [5, 16, 17, 50])
def test_windows_leave_an_encoder_of_single_steps_as_it_is(steps):
    features, times = torch.randn(2, steps, 3), torch.arange(steps).double().expand(2, -1)
    encoded = EncoderLimit(16, exact=True).encode(lambda x, *_: 2 * x, features, times, torch.tensor([steps, 3]))
    torch.testing.assert_close(encoded, 2 * features)


def test_fast_dev_run_goes_through_a_whole_run_with_one_step(tmp_path):
    assert train(tmp_path, *SYNTHETIC, "+trainer.fast_dev_run=true", "logger=wandb") == 0
    assert checkpoint_of(tmp_path)["global_step"] == 1
    assert_trained(tmp_path)
    assert not (tmp_path / "wandb").exists()


def test_init_fine_tunes_a_run_on_new_data(tmp_path, capsys):
    # Without the blend, since that would leave a new network little to catch up on.
    alone = ["experiment=sensors", "data.blend_rounds=0", "data.covariates=sun", "optimizer.lr=0.006"]
    station_run = tmp_path / "earlier"
    station(1500).to_csv(tmp_path / "old.csv", index=False)
    longer = ["data.steps_per_epoch=60", "data.batch_size=8", "encoder.width=16"]
    assert train(station_run, *alone, f"data.path={tmp_path / 'old.csv'}", *longer) == 0

    # Another site: in other units and another order, and too short to show the weekly cycle.
    frame = station(300, seed=5)[["time", "rh", "sun", "temp"]]
    frame.assign(temp=frame["temp"] * 1.8 + 32).to_csv(tmp_path / "new.csv", index=False)
    data = [*alone[:-1], f"data.path={tmp_path / 'new.csv'}", "encoder.width=16"]
    assert train(tmp_path / "scratch", *data) == 0
    assert train(tmp_path / "frozen", *data, f"init={station_run}", "optimizer.lr=0") == 0
    earlier, frozen = checkpoint_of(station_run, "best"), checkpoint_of(tmp_path / "frozen")
    torch.testing.assert_close(frozen["state_dict"], earlier["state_dict"], rtol=0, atol=0)
    assert frozen["profile"]["channels"] == ["temp", "rh"]
    assert frozen["profile"]["normalization"]["mean"][0] == pytest.approx(59, abs=3)

    # The run's encoder is taken over, so the command need not repeat its width.
    tune = [*data[:-1], f"init={station_run}", "logger=none", "trainer.max_steps=3", "optimizer.lr=0.001"]
    assert main([*tune, f"hydra.run.dir={tmp_path / 'tuned'}"]) == 0
    tuned, scratch = (pd.read_csv(tmp_path / name / "history.csv")["val/mae"].min() for name in ("tuned", "scratch"))
    assert tuned < 0.9 * scratch
    assert main([f"resume={tmp_path / 'tuned'}", "trainer.max_steps=4"]) == 0

    for mistake, message in (("encoder.width=8", "do not fit"), ("data.channels=temp", "channels temp, rh")):
        assert main([*tune, mistake, f"hydra.run.dir={tmp_path / 'wrong'}"]) == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["frame", "array", "xarray", "dataset"])
def test_a_data_source_may_return_any_kind_of_data(tmp_path, kind):
    assert train(tmp_path, *SYNTHETIC, f"data._target_={PARTS}.source", f"data.kind={kind}") == 0
    assert_trained(tmp_path)
