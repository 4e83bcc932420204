import numpy as np
import pandas as pd
import torch
from torch.utils.data import TensorDataset

from hpfilter_train.training import ReconstructionData
from tests.helpers import fill, hpfilter, station, train


def test_a_run_screens_a_long_table_and_its_model_reads_that_file_alike(tmp_path, capsys, without_plots):
    wide = station(300, gaps=0.05)
    wide.loc[[50, 150], "temp"], wide.loc[200, "rh"] = [60, 70], -9999
    path = tmp_path / "long.csv"
    wide.melt("time", var_name="code", value_name="reading").dropna().to_csv(path, index=False)
    data = [f"data.path={path}", "data.pivot=code=reading", "data.valid=rh=0:100", "data.reject=spikes,stuck"]
    assert train(tmp_path / "run", "experiment=sensors", *data, "data.blend_rounds=0") == 0
    assert "Rejected 2 readings: 2 spike." in capsys.readouterr().out

    filled = pd.read_csv(fill(path, "--model", tmp_path / "run"))
    assert filled["reading_rejected"].dropna().tolist() == [60, 70, -9999]
    assert hpfilter("evaluate", tmp_path / "run", path) == 0
    assert "own test cells" in capsys.readouterr().out


def waves(count):
    values = np.sin(np.arange(200) / 5 + np.arange(count)[:, None])[..., None]
    values[:, 100] += 50
    return values


def test_rejected_readings_are_neither_learned_nor_scored():
    task = ReconstructionData(waves(3), test=waves(4), reject="spikes", margin=1).task
    for cells in (task.split.train.values, task.split.validation.target, task.split.test.series.values):
        assert np.isnan(cells[:, 99:102]).all()
    assert task.split.train.observed[:, 90:99].any()


def test_a_stream_is_screened_beyond_its_sample(monkeypatch):
    monkeypatch.setattr("hpfilter_train.training.streaming.SAMPLE_CELLS", 4000)
    data = ReconstructionData(TensorDataset(torch.from_numpy(waves(200))), window=200, reject="spikes")
    assert next(iter(data.train_dataloader()))["values"].abs().max() < 3
