"""The data module and the module under the user's own Trainer."""

import json
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torchmetrics import MeanAbsoluteError

from hpfilter_train import load_model
from hpfilter_train.data import SeriesSplit
from hpfilter_train.errors import InputError
from hpfilter_train.models import GRUEncoder
from hpfilter_train.training import ReconstructionData, ReconstructionModule, streaming
from tests.helpers import ROOT, cube, station
from tests.training.parts import LaplaceLoss, Waves, WaveStream

SMALL = {"window": 32, "batch_size": 8, "steps_per_epoch": 10}


def trainer_in(folder, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(accelerator="cpu", default_root_dir=folder, **quiet, **options)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    torch.manual_seed(0)
    data = ReconstructionData(station(600), **SMALL)
    module = ReconstructionModule.for_data(data, metrics={"l1": MeanAbsoluteError()})
    trainer = trainer_in(tmp_path_factory.mktemp("fitted"), max_epochs=6)
    (untrained,) = trainer.test(module, data, verbose=False)
    trainer.fit(module, data)
    return trainer, module, data, untrained


def test_the_default_model_learns(fitted):
    trainer, module, data, untrained = fitted
    (tested,) = trainer.test(module, data, verbose=False)
    (validated,) = trainer.validate(module, data, verbose=False)
    assert tested["test/mae"] < 0.7 * untrained["test/mae"]
    assert validated["val/l1"] == pytest.approx(validated["val/mae"], rel=1e-4)


def test_predict_forward_and_both_ways_of_loading_agree(fitted):
    trainer, module, data, _ = fitted
    path = trainer.checkpoint_callback.best_model_path
    (predicted,) = trainer.predict(module, data)
    filled = load_model(path).fill(station(600))
    np.testing.assert_allclose(predicted[0], filled[["temp", "rh", "sun"]], rtol=1e-4)
    batch = next(iter(data.val_dataloader()))
    assert ReconstructionModule.load_from_checkpoint(path).eval()(batch).equal(module.eval()(batch))


def test_other_data_are_given_in_the_model_s_own_order_and_scale(fitted):
    trainer, module, _, _ = fitted
    frame = station(100, seed=3)
    (predicted,) = trainer.predict(module, ReconstructionData(frame[["time", "sun", "temp", "rh"]]))
    filled = load_model(trainer.checkpoint_callback.best_model_path).fill(frame)
    np.testing.assert_allclose(predicted[0], filled[["temp", "rh", "sun"]], rtol=1e-4)
    with pytest.raises(InputError, match="takes the channels temp, rh, sun"):
        trainer.validate(module, ReconstructionData(frame[["time", "temp"]]))


def test_a_path_a_frame_an_array_and_an_xarray_object_give_the_same_batches(tmp_path):
    frame = station().set_index("time")
    frame.to_csv(tmp_path / "in.csv")
    kinds = [tmp_path / "in.csv", frame, frame.to_xarray()]
    modules = [ReconstructionData(kind) for kind in kinds] + [ReconstructionData(frame.to_numpy(), times=frame.index)]
    first, *others = (next(iter(data.train_dataloader())) for data in modules)
    for other in others:
        torch.testing.assert_close(other, first)
    assert len(ReconstructionData(cube(), quality="SCL", clear=[4, 5], max_series=9).task.windows.series) == 9


def test_an_angle_is_learned_on_the_circle_and_predicted_in_degrees(tmp_path):
    frame = station(gaps=0)[["time", "temp"]]
    truth = (20 * np.sin(np.arange(400) / 9)) % 360
    frame["wind"] = np.where(np.arange(400) % 7 == 3, np.nan, truth)
    data = ReconstructionData(frame, kind={"wind": "angle"}, **SMALL)
    hidden = next(iter(data.train_dataloader()))["hidden"]
    assert hidden[..., 1].any()
    assert hidden[..., 1].equal(hidden[..., 2]), "a visible sine would give the hidden cosine away"
    module, trainer = ReconstructionModule.for_data(data), trainer_in(tmp_path, max_epochs=1)
    trainer.fit(module, data)
    (predicted,) = trainer.predict(module, ReconstructionData(frame))
    filled = load_model(trainer.checkpoint_callback.best_model_path).fill(frame)
    for angles in (predicted[0, :, 1].numpy(), filled["wind"]):
        assert np.abs((angles - truth + 180) % 360 - 180).max() < 5


def test_parts_may_be_classes_and_a_checkpoint_builds_them_again(tmp_path):
    data = ReconstructionData(station(), **SMALL)
    parts = {"encoder": partial(GRUEncoder, width=6), "loss": LaplaceLoss, "optimizer": torch.optim.Adam, "lr": 0.1}
    module = ReconstructionModule.for_data(
        data, **parts, scheduler=partial(torch.optim.lr_scheduler.StepLR, step_size=1)
    )
    trainer = trainer_in(tmp_path, max_epochs=1)
    trainer.fit(module, data)
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0.01)
    path = trainer.checkpoint_callback.best_model_path
    torch.testing.assert_close(ReconstructionModule.load_from_checkpoint(path).state_dict(), module.state_dict())
    assert isinstance(load_model(path).network.encoder, GRUEncoder)


def test_load_from_checkpoint_runs_no_function_that_a_checkpoint_names(tmp_path):
    checkpoint = torch.load(ROOT / "tests/version1/conv_auto.ckpt", weights_only=True)
    checkpoint["config"]["loss"] = {"_target_": "os.mkdir", "path": str(tmp_path / "planted")}
    torch.save(checkpoint, tmp_path / "named.ckpt")
    with pytest.raises(InputError, match="trust='os'"):
        ReconstructionModule.load_from_checkpoint(tmp_path / "named.ckpt")
    assert not (tmp_path / "planted").exists()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ReconstructionData(station(), window=1), "^window is 1"),
        (lambda: ReconstructionData(station(), windw=9), "no option windw"),
        (lambda: ReconstructionData(station(), masking="cell"), "cells, clouds, date_runs"),
        (lambda: ReconstructionData(torch.utils.data.TensorDataset(torch.ones(9, 9), torch.ones(9))), "tuple of 2"),
        (lambda: ReconstructionModule.for_data(ReconstructionData(station()), loss=LaplaceLoss()), "partial"),
    ],
)
def test_a_mistake_is_named_in_python_s_terms(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE_CELLS", 3000)


@pytest.mark.parametrize("kind", [Waves, WaveStream])
def test_a_dataset_is_streamed_and_its_held_out_series_never_train(tmp_path, small_sample, kind):
    torch.manual_seed(0)
    data = ReconstructionData(kind(120), split=SeriesSplit(), **SMALL)
    held_out = {*data.task.validation.series.ids, *data.task.test.series.ids}
    batches = [data.train_dataloader().dataset[index] for index in range(60)]
    trained = {int(data.series_label(row)) for batch in batches for row in batch["series"].tolist()}
    assert len(held_out) > 5
    assert len(trained) > 80
    assert not trained & held_out

    module, trainer = ReconstructionModule.for_data(data), trainer_in(tmp_path, max_epochs=3)
    (untrained,) = trainer.test(module, data, verbose=False)
    trainer.fit(module, data)
    assert trainer.test(module, data, verbose=False)[0]["test/mae"] < 0.7 * untrained["test/mae"]
    predicted = torch.cat(trainer.predict(module, data))
    assert len(predicted) == 120
    torch.testing.assert_close(predicted[119, :48].float(), Waves(120)[119])


def test_memory_and_reading_do_not_grow_with_the_dataset(small_sample):
    def peak(waves):
        tracemalloc.start()
        list(ReconstructionData(waves, **SMALL).train_dataloader())
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    huge = Waves(10**9)
    peak(Waves(100))
    assert peak(huge) < 1.5 * peak(Waves(3000))
    assert len(huge.made) < 120


def test_a_dataset_s_items_may_have_their_own_times():
    items = [{"values": np.sin(np.arange(40.0)), "times": np.arange(40) * step} for step in (2, 2, 6)]
    dataset = torch.utils.data.Subset(items, range(3))
    (batch,) = ReconstructionData(dataset).predict_dataloader()
    assert batch["times"][:, 1].tolist() == [1, 1, 3]


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = json.loads((ROOT / "examples" / "train_in_a_notebook.ipynb").read_text())
    names = {"__name__": "notebook"}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["errors"]["model"] < 0.6 * names["errors"]["linear"]


def test_the_user_s_own_trainer_does_not_resume_from_a_damaged_checkpoint(tmp_path):
    data = ReconstructionData(station(), batch_size=2)
    module = ReconstructionModule.for_data(data)
    trainer = Trainer(max_steps=1, accelerator="cpu", barebones=True)
    trainer.fit(module, data)
    trainer.save_checkpoint(path := tmp_path / "own.ckpt")
    whole = bytearray(path.read_bytes())
    whole[whole.index(module.network.encoder.embed.weight.detach().numpy().tobytes())] ^= 1
    path.write_bytes(whole)
    with pytest.raises(InputError, match="damaged"):
        Trainer(max_steps=2, accelerator="cpu", barebones=True).fit(module, data, ckpt_path=path)


def test_predict_keeps_a_series_that_comes_down_to_zero_from_going_below(tmp_path):
    steps = np.arange(300)
    light = np.abs(np.sin(steps / 10)) ** 0.5 * (np.sin(steps / 10) > 0) + 0.001 * np.cos(steps) ** 2
    data = ReconstructionData(np.where(steps % 7 > 3, np.nan, light), kind="plain", **SMALL)
    module = ReconstructionModule.for_data(data, head="constant")
    assert trainer_in(tmp_path).predict(module, data)[0].min() == 0
