"""The guards on someone else's module, and on ours."""

import re

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins import MixedPrecision

from hpfilter_train.training import GuardError, LossGuard, NormalizationGuard
from tests.helpers import SYNTHETIC, hpfilter, read_json, station, train

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=4000)


class Regression(LightningModule):
    def __init__(self, spoil=lambda loss, module: loss):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1))
        self.spoil = spoil

    def training_step(self, batch, index):
        loss = (self.layers(batch[0]).float() - batch[1]).square().mean()
        self.log("loss", loss)
        return self.spoil(loss, self)

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


def batches(channel=NORMAL, size=200):
    inputs = torch.tensor(np.stack([NORMAL[::-1], channel], 1), dtype=torch.float32)
    return [(part.clone(), part[:, :1].clone()) for part in inputs.split(size)]


def fit(guard, module, training, validation=None, folder=None, **options):
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = Trainer(accelerator="cpu", max_epochs=1, callbacks=[guard], default_root_dir=folder, **quiet, **options)
    loaders = (torch.utils.data.DataLoader(one, batch_size=None) for one in (training, validation or training[:1]))
    trainer.fit(module, *loaders)
    return trainer


def standardised(values):
    return (values - values.mean()) / values.std()


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        (
            2400 + 800 * NORMAL,
            r"not normalised.*mean 2\d{3}, standard deviation \d{3}.*\|mean\| ≤ 3.*normalize='standard'",
        ),
        (5 + NORMAL, "max_mean"),
        (50 * NORMAL, "max_"),
        (0.1 + 0.02 * NORMAL, "min_std"),
        (standardised(np.where(RNG.random(4000) < 0.05, -9999, 20 + 5 * NORMAL)), "missing"),
        (np.where(np.arange(4000) == 7, np.inf, NORMAL), "1 infinite"),
    ],
)
@pytest.mark.parametrize("stage", ["training", "validation"])
def test_bad_input_is_caught_before_the_first_step(channel, message, stage):
    module, both = Regression(), (batches(channel), batches())
    with pytest.raises(GuardError, match=f"Channel 1 .*{message}") as caught:
        fit(NormalizationGuard(), module, *(both if stage == "training" else both[::-1]))
    assert stage in str(caught.value)
    assert module.trainer.global_step == 0


@pytest.mark.parametrize(
    "channel",
    [
        np.zeros(4000),
        np.where(RNG.random(4000) < 0.99, np.nan, NORMAL),
        standardised(np.where(RNG.random(4000) < 0.98, 0, RNG.exponential(size=4000))),
        standardised(RNG.random(4000) < 0.3),
        standardised(RNG.standard_t(2, 4000)),
        standardised(RNG.lognormal(0, 2.5, 4000)),
        standardised(RNG.standard_cauchy(4000)),
    ],
    ids=["constant", "seldom observed", "rain", "binary", "student", "lognormal", "cauchy"],
)
def test_ordinary_channels_raise_no_alarm(channel):
    assert fit(NormalizationGuard(), Regression(), batches(channel), batches(channel)).global_step == 20


class Anything(LightningModule):
    """Takes any batch. Its loss at each step is the next of `losses`."""

    def __init__(self, losses=(1.0,) * 20):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.losses = losses

    def training_step(self, batch, index):
        return 0 * self.weight + self.losses[index]

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def test_only_observed_cells_are_judged():
    observed = torch.tensor(RNG.random((2000, 2)) < 0.5)
    values = torch.tensor(NORMAL.reshape(2000, 2)).where(observed, -9999)
    assert fit(NormalizationGuard(), Anything(), [{"values": values, "observed": observed}]).global_step == 1
    with pytest.raises(GuardError, match="-9999"):
        fit(NormalizationGuard(), Anything(), [{"values": values}])


def test_the_channel_is_found_on_its_axis():
    values = torch.tensor(NORMAL.reshape(20, 4, 50)) + torch.tensor([0, 0, 8, 0])[:, None]
    with pytest.raises(GuardError, match=r"Channel 2 .*mean (7\.9|8\.0)"):
        fit(NormalizationGuard(channel_axis=1), Anything(), [values])


def test_one_infinity_is_found_in_a_batch_too_large_to_keep():
    large = torch.tensor(np.tile(NORMAL, 100))
    large[8] = torch.inf
    with pytest.raises(GuardError, match="1 infinite values in the validation"):
        fit(NormalizationGuard(), Anything(), [torch.tensor(NORMAL)], [large])


@pytest.mark.parametrize("stage", ["training", "validation"])
def test_a_later_batch_is_checked_too(stage):
    # Lightning's sanity check sees only the first two validation batches.
    late = batches()[:2] + batches(2400 + 800 * NORMAL)[:2]
    with pytest.raises(GuardError, match=f"not normalised in (the )?{stage}"):
        fit(NormalizationGuard(), Anything(), *((late, batches()) if stage == "training" else (batches(), late)))


def test_raw_reflectance_stops_the_bundled_run(tmp_path, capsys):
    assert train(tmp_path, "data.max_series=20", "data.normalize=none") == 1
    assert "Channel 'B3' is not normalised" in capsys.readouterr().err
    assert "B3" in read_json(tmp_path / "run.json")["reason"]


@pytest.mark.parametrize("channel", ["temp", "sun"])
def test_one_undeclared_sentinel_is_found_after_standardising(tmp_path, capsys, channel):
    frame = station(gaps=0)
    frame.loc[[200, 330], channel] = -9999
    frame.to_csv(tmp_path / "in.csv", index=False)
    data = ["experiment=sensors", f"data.path={tmp_path / 'in.csv'}", "data.covariates=sun", "data.missing=none"]
    assert train(tmp_path / "run", *data) == 1
    assert f"Channel '{channel}' holds the value -9999" in capsys.readouterr().err


def at_step_15(change):
    return Regression(lambda loss, module: change(loss, module) if module.global_step == 15 else loss)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda loss, _: loss * torch.nan, "loss is NaN"),
        (lambda loss, _: loss * torch.inf, "loss is infinite"),
        (lambda loss, _: -loss, "outside the allowed 0 to 1e\\+06"),
        (lambda loss, _: loss + 2e6, "outside the allowed 0 to 1e\\+06"),
        (lambda loss, _: loss * 1000, "spiked"),
        (lambda loss, module: loss + (module.layers[2].bias * 0).sqrt().sum(), "gradient of layers.2.bias"),
    ],
)
def test_a_bad_step_stops_before_it_changes_a_weight(tmp_path, change, message):
    module, healthy = at_step_15(change), Regression()
    with pytest.raises(GuardError, match=f"{message}.* at step 15"):
        fit(LossGuard(0, 1e6), module, batches(), folder=tmp_path)
    fit(LossGuard(), healthy, batches()[:15])
    assert all(map(torch.equal, module.parameters(), healthy.parameters()))
    assert torch.load(tmp_path / "guard" / "step15_rank0.pt", weights_only=True)["batch"][0].equal(batches()[15][0])


def spoiled(*indices):
    result = batches()
    for index in indices:
        result[index][0][3, 1] = torch.nan
    return result


def test_the_first_module_and_the_row_are_named(tmp_path):
    with pytest.raises(GuardError, match=r"from layers.0 \(Linear\). Series in row 3 had non-finite input"):
        fit(LossGuard(), Regression(), spoiled(2), folder=tmp_path, accumulate_grad_batches=2)


def test_skipping_equals_leaving_the_batches_out_up_to_the_limit(tmp_path):
    module, healthy = Regression(), Regression()
    with pytest.warns(RuntimeWarning, match="skipped"):
        fit(LossGuard(action="skip", max_skips=2), module, spoiled(0, 1), folder=tmp_path)
    fit(LossGuard(), healthy, batches()[2:])
    torch.testing.assert_close(module.state_dict(), healthy.state_dict(), rtol=0, atol=0)
    with pytest.warns(RuntimeWarning), pytest.raises(GuardError, match="max_skips=2"):
        fit(LossGuard(action="skip", max_skips=2), Regression(), spoiled(0, 1, 5), folder=tmp_path)


def test_the_limit_holds_for_each_accumulated_batch(tmp_path):
    with pytest.raises(GuardError, match="The loss is 3, outside"):
        fit(LossGuard(max_loss=2), Anything([1, 3, 1, 1]), batches()[:4], folder=tmp_path, accumulate_grad_batches=4)


def test_a_loss_around_zero_is_no_spike():
    assert fit(LossGuard(), Anything([-1, 0, 1] * 6 + [2, 0]), batches()).global_step == 20


def test_a_resumed_guard_remembers_the_losses_and_the_skips(tmp_path):
    first, resumed = LossGuard(action="skip", max_skips=1), LossGuard(action="skip", max_skips=1)
    with pytest.warns(RuntimeWarning, match="skipped"):
        fit(first, Anything([np.nan] + [1] * 19), batches(), folder=tmp_path)
    resumed.load_state_dict(first.state_dict())
    with pytest.raises(GuardError, match=r"spiked.*max_skips=1"):
        fit(resumed, Anything([1000]), batches()[:1], folder=tmp_path)


def test_examining_a_step_repeats_its_random_numbers_and_leaves_no_trace(tmp_path):
    drawn = []

    def spike(loss, _):
        drawn.append(float(torch.rand(())))
        return loss * 1000

    watched, unwatched = at_step_15(spike), at_step_15(lambda loss, _: loss * 1000)
    with pytest.warns(RuntimeWarning, match="spiked"):
        fit(LossGuard(action="warn"), watched, batches(), folder=tmp_path)
    fit(LossGuard(spike=None), unwatched, batches())
    assert drawn == [drawn[0]] * 2
    torch.testing.assert_close(watched.state_dict(), unwatched.state_dict(), rtol=0, atol=0)


def test_warning_goes_on(tmp_path):
    with pytest.warns(RuntimeWarning, match="spiked"):
        assert (
            fit(
                LossGuard(action="warn"), at_step_15(lambda loss, _: loss * 1000), batches(), folder=tmp_path
            ).global_step
            == 20
        )


def test_gradient_scaling_trips_nothing():
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
    fit(LossGuard(0, 100), Regression(), batches(), plugins=[MixedPrecision("16-mixed", "cpu", scaler)])
    assert scaler.get_scale() < 2.0**24, "the scaler must have overflowed"


def test_a_run_that_diverges_in_its_last_step_fails(tmp_path, capsys):
    assert train(tmp_path, *SYNTHETIC, "optimizer.lr=1e25", "trainer.max_steps=1") == 1
    assert "not finite" in capsys.readouterr().err


def test_a_diverging_run_keeps_its_checkpoint_and_replays(tmp_path, capsys):
    assert train(tmp_path, *SYNTHETIC, "optimizer.lr=1e25", "data.steps_per_epoch=1", "trainer.max_epochs=5") == 1
    error = capsys.readouterr().err
    origin = re.search(r"The first non-finite output came from network\.encoder.*? had", error)[0]
    checkpoint = torch.load(tmp_path / "checkpoints" / "last.ckpt", weights_only=True)
    assert checkpoint["global_step"] == 1
    assert all(weight.isfinite().all() for weight in checkpoint["state_dict"].values())
    assert hpfilter(*re.search("`hpfilter (.*)`", error)[1].split()) == 0
    assert origin in capsys.readouterr().out
