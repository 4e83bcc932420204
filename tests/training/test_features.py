"""What the network gets beyond its window: cycles, other stations, and a record's position."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter

from hpfilter_train import fill, load_model
from hpfilter_train.data.baseline import Layer
from hpfilter_train.data.batch import to_batch
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import dated_series
from hpfilter_train.models.anomalies import as_anomalies, from_anomalies
from hpfilter_train.models.features import with_features
from hpfilter_train.training import ReconstructionData
from tests.helpers import hpfilter, read_json, train

pytestmark = pytest.mark.usefixtures("without_plots")
HOURS = np.arange(1200)
DATES = np.datetime64("2024-01-01", "s") + 3600 * HOURS


def stations():
    """Three on their own levels and scales, with a daily cycle and the same weather."""
    rng = np.random.default_rng(0)
    shared = np.sin(2 * np.pi * HOURS / 24) + rng.normal(size=len(HOURS))
    truth = (shared + rng.normal(0, 0.05, (3, len(HOURS)))) * [[1], [2], [50]] + [[10], [20], [1000]]
    values = np.where(rng.random(truth.shape) < 0.05, np.nan, truth)
    values[0, 300:400] = np.nan
    return truth[..., None], values[..., None]


def baseline_of(values, features):
    series = dated_series(values, DATES, ("level",))
    return Profile.fit(series, 96, False, features).prepare(series).baseline


def mean_of(baseline):
    return from_anomalies(0, {"baseline": torch.from_numpy(baseline)}).numpy()


@pytest.mark.parametrize(("features", "low", "high"), [(["cycles"], 0.7, 1), (["cycles", "stations"], 0, 0.12)])
def test_the_baseline_in_a_long_gap_has_the_cycle_and_what_the_other_stations_show(features, low, high):
    truth, values = stations()
    baseline = baseline_of(values, features)
    assert low < np.abs(mean_of(baseline) - truth)[0, 300:400].mean() < high
    assert np.corrcoef(baseline[0, :, 0, Layer.CYCLE], np.sin(2 * np.pi * HOURS / 24))[0, 1] > 0.8


def test_the_baseline_of_a_cell_hardly_depends_on_its_own_value():
    """Or training, which hides the cell only afterwards, would read it from there."""
    _, values = stations()
    changed = values.copy()
    changed[1, 700] = values[1, 700] + 2
    one, other = (baseline_of(cells, ["stations"])[1, 700, 0] for cells in (values, changed))
    assert abs((one - other)[: Layer.EXPLAINED].sum()) * one[Layer.SPREAD] < 0.1


def test_stations_that_start_at_other_times_help_each_other():
    truth, values = stations()
    series = dated_series(values, DATES, ("level",))
    steps = np.minimum(HOURS + np.array([[200], [0], [0]]), HOURS[-1])
    late = replace(series.cut(np.arange(3), steps), times=HOURS + np.array([[200.0], [0], [0]]))
    late = replace(late, lengths=np.array([1000, 1200, 1200]))
    late.values[0, 1000:] = np.nan
    baseline = Profile.fit(late, 96, False, ["stations"]).prepare(late).baseline
    assert np.abs(mean_of(baseline)[0, 100:200] - truth[0, 300:400]).mean() < 0.12


def test_a_smooth_trend_has_no_cycle():
    walk = np.random.default_rng(0).normal(size=(1, len(HOURS), 1)).cumsum(1).cumsum(1)
    baseline = baseline_of(walk / walk.std(), ["cycles"])
    assert np.abs(np.diff(mean_of(baseline), axis=1)).mean() < 0.3 * np.abs(np.diff(walk / walk.std(), axis=1)).mean()


def test_only_a_channel_whose_steps_grow_with_its_level_gets_a_logarithm():
    level = lfilter([0.3], [1, -0.97], np.random.default_rng(0).normal(size=len(HOURS)))
    series = dated_series(np.stack([level, np.exp(level)], 1)[None], DATES, ("plain", "flow"))
    profile = Profile.fit(series, 96, True, ["cycles"])
    assert profile.knees[1] < 1 < 5 < profile.knees[0]
    batch = to_batch(profile.prepare(series))
    anomalies = as_anomalies(batch, has_stations=False)["values"]
    assert np.corrcoef(anomalies[0].T)[0, 1] > 0.95
    torch.testing.assert_close(from_anomalies(anomalies, batch), batch["values"], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("gap", "window"), [(1, 96), (60, 240), (170, 512)])
def test_a_window_without_a_size_follows_the_gaps(gap, window):
    values = np.random.default_rng(0).normal(size=20_000)
    values[np.arange(20_000) % (8 * gap) < gap] = np.nan
    batch = next(iter(ReconstructionData(values, window=None).train_dataloader()))
    assert batch["values"].shape[1] == pytest.approx(window, rel=0.15)


def test_a_network_alone_and_its_export_use_the_other_stations(tmp_path):
    truth, values = stations()
    frame = pd.DataFrame({"site": np.repeat(list("abc"), len(HOURS)), "time": np.tile(DATES, 3), "v": values.ravel()})
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert train(tmp_path / "run", "experiment=sensors", f"data.path={tmp_path / 'in.csv'}", "data.blend_rounds=0") == 0
    together, each = (
        fill(frame, tmp_path / "run", network_only=True, independent=alone)["v"].to_numpy().reshape(values.shape)
        for alone in (False, True)
    )
    assert np.abs(together - truth)[0, 300:400].mean() < 0.15 < 0.6 < np.abs(each - truth)[0, 300:400].mean()

    assert hpfilter("export", tmp_path / "run", tmp_path / "model.pt2", "--dtype", "float64") == 0
    program = torch.export.load(tmp_path / "model.pt2").module()
    days = torch.tensor(DATES.astype(float) / 86400).repeat(3, 1)
    scale = truth.std(axis=1, keepdims=True)
    np.testing.assert_allclose(program(torch.tensor(values), days).detach() / scale, together / scale, atol=5e-3)
    np.testing.assert_allclose(program(torch.tensor(values[:1]), days[:1]).detach(), each[:1], atol=5e-3)


def test_the_records_experiment_learns_on_its_bundled_set(tmp_path):
    short = ["data.max_series=120", "data.steps_per_epoch=30", "data.batch_size=16", "data.blend_rounds=0"]
    assert train(tmp_path, "experiment=records", *short) == 0
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["test/mae"] < 0.95 * metrics["baseline/linear/mae"]
    assert load_model(tmp_path).profile.record_steps > 20


def test_a_piece_of_a_long_record_is_told_its_position_in_the_whole():
    data = ReconstructionData(np.random.default_rng(0).normal(size=(2, 1500, 1)), window=None, features=["position"])
    whole, pieces = (next(iter(loader)) for loader in (data.predict_dataloader(), data.val_dataloader()))
    of_whole, of_pieces = (with_features(batch, data.profile)["features"][..., -16:] for batch in (whole, pieces))
    torch.testing.assert_close(of_pieces[1], of_whole[0, -of_pieces.shape[1] :])
