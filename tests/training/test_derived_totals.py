"""A column that a spreadsheet has summed from others must not give their hidden cells away."""

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer

from hpfilter_train import load_model
from hpfilter_train.data import TimeSplit
from hpfilter_train.models.standalone import Standalone
from hpfilter_train.training import ReconstructionData, ReconstructionModule


def meters(rows=600):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(50, 10, (rows, 3)), pd.date_range("2024", periods=rows, name="time"), list("abc"))
    frame = frame.round(2).mask(rng.random(frame.shape) < 0.05)
    return frame.assign(all=frame.sum(axis=1).round(2))


def shows_a_total_without_a_part(observed):
    return bool((observed[..., 3] & ~observed[..., :3].all(-1)).any())


@pytest.mark.parametrize("split", [None, TimeSplit(train_months=12, validation_months=3)])
def test_no_batch_shows_the_total_beside_a_hidden_or_missing_part(split):
    data = ReconstructionData(meters(), split=split, batch_size=4)
    for loader in (data.train_dataloader(), data.val_dataloader(), data.test_dataloader(), data.predict_dataloader()):
        observed = next(iter(loader))["observed"]
        assert observed[..., 3].any()
        assert not shows_a_total_without_a_part(observed)


def test_a_station_that_is_the_total_of_others_gives_none_of_them_away():
    table = meters().reset_index().melt("time", var_name="station")
    task = ReconstructionData(table, features=["stations"]).task
    order = [task.split.train.ids.tolist().index(name) for name in meters()]
    assert not task.profile.stations
    for series in (task.split.train, task.split.test.series):
        assert not shows_a_total_without_a_part(series.observed[order, :, 0].T)


def test_a_measured_total_is_kept():
    frame = meters()
    frame["all"] += 50 * frame.isna().sum(axis=1)
    assert shows_a_total_without_a_part(ReconstructionData(frame).task.split.test.series.observed)


def test_an_export_and_predict_ignore_a_false_total_as_the_fill_does(tmp_path):
    frame = meters()
    data = ReconstructionData(frame, batch_size=2)
    module = ReconstructionModule.for_data(data, head="coupled")
    trainer = Trainer(max_steps=1, accelerator="cpu", barebones=True)
    trainer.fit(module, data)
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    model = load_model(tmp_path / "model.ckpt")
    filled = model.fill(frame, network_only=True).to_numpy()

    days = torch.tensor((frame.index - pd.Timestamp(0)).days.to_numpy(float))
    exported = Standalone(model, torch.float64, smooth=False)(torch.tensor(frame.to_numpy())[None], days[None])
    np.testing.assert_allclose(exported[0], filled, atol=0.01)
    np.testing.assert_allclose(trainer.predict(module, data)[0][0], filled, atol=0.01)
