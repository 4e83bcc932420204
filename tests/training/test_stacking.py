"""The network trains alone, and is stacked with the blend on validation folds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hpfilter_train
from hpfilter_train import data, load_model
from hpfilter_train.data.block import Block
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import dated_series
from hpfilter_train.data.splits import hold_out
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.stack import FoldFills, Stack, Stacking
from hpfilter_train.training import ReconstructionData, calibration
from tests.helpers import cube, fill, hpfilter, read_json, station, train
from tests.training.learning import checkpoint_of

pytestmark = pytest.mark.usefixtures("without_plots")


def related(count, steps, pixels=False):
    """Series that tell much about each other."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1, steps, 1)) + 0.1 * rng.normal(size=(count, steps, 2))
    values[rng.random(values.shape) < 0.1] = np.nan
    series = dated_series(values, np.datetime64("2020-01-01", "s") + 86400 * np.arange(steps), ("a", "b"))
    return replace(series, positions=np.indices((8, 8)).reshape(2, -1).T) if pixels else series


class Known:
    """In place of a network: gives a fit that is known beforehand."""

    context = Context.SERIES

    def __init__(self, mean):
        self.mean = mean

    def fit(self, series):
        return self

    def predict(self, series):
        return Estimate(self.mean)


@pytest.fixture(scope="module")
def noise():
    """Series that the blend cannot predict, with cells for validation and for test."""
    rng = np.random.default_rng(0)
    series = replace(related(1, 1400), values=rng.normal(size=(1, 1400, 2)))
    test = hold_out(series, rng.random(series.values.shape) < 0.25)
    return series.values, hold_out(test.series, rng.random(series.values.shape) < 0.25), test


@pytest.mark.parametrize("errors", [(0.1, 0.1), (5, 5), (0.1, 5), (1, 1)], ids=str)
def test_the_stack_is_as_good_as_its_better_part_in_each_channel_and_its_intervals_hold(noise, errors):
    truth, validation, test = noise
    network = truth + np.random.default_rng(1).normal(size=truth.shape) * errors
    stacking, _ = Stacking.fit([FoldFills.of(Blend(), network, validation)], channels=2)
    stack = Stack(Blend().with_intervals(0.9), Known(network), Stacking.from_plain(stacking.to_plain()))
    fills = stack.fit(test.series).predict_all(test.series)
    stacked, blend, alone = (
        np.nanmean(np.abs(fit - test.target), axis=(0, 1)) for fit in (fills.stacked.mean, fills.blend, network)
    )
    assert (stacked < np.minimum(blend, alone) + 0.05).all()
    covered = (fills.stacked.lower <= truth) & (truth <= fills.stacked.upper)
    for channel in range(2):
        assert 0.85 < covered[test.hidden[..., channel], channel].mean() < 0.995


@pytest.mark.parametrize(
    ("series", "split"),
    [(related(2, 600), data.OwnGapSplit()), (related(64, 40, True), data.CloudSplit())],
    ids=["table", "image"],
)
def test_the_folds_hide_each_validation_cell_once_and_show_no_test_cell(series, split):
    parts = split(series)
    folds = [fold.holdout for fold in calibration.validation_folds(parts.validation, 3)]
    assert len(folds) == 3
    np.testing.assert_array_equal(sum(fold.hidden for fold in folds), parts.validation.hidden)
    for fold in folds:
        np.testing.assert_array_equal(fold.series.observed, series.observed & ~parts.test.hidden & ~fold.hidden)


def test_no_test_cell_reaches_the_weights_or_the_calibration(tmp_path):
    frame = station(300)[["time", "temp", "rh"]]
    hidden = ReconstructionData(frame, split=data.OwnGapSplit(0.06)).task.test.hidden[0]
    for name, shift in (("one", 0), ("other", 3)):
        frame.set_index("time").add(shift * hidden).to_csv(tmp_path / "in.csv")
        assert train(tmp_path / name, "experiment=sensors", f"data.path={tmp_path / 'in.csv'}") == 0
    one, other = (checkpoint_of(tmp_path / name, "best")["calibration"] for name in ("one", "other"))
    assert "stacking" in one
    assert one == other
    errors = [read_json(tmp_path / name / "metrics.json")["test/mae"] for name in ("one", "other")]
    assert errors[0] < errors[1]


def test_folds_of_large_data_are_scored_at_their_own_cells(station_run, monkeypatch):
    monkeypatch.setattr(calibration, "FOLD_CELLS", 1000)
    monkeypatch.setattr(calibration, "FEWEST_STEPS", 100)
    model = load_model(station_run)
    task = ReconstructionData(station(1500), covariates="sun", blend_rounds=2).task_for(model.profile)
    validated = calibration.calibrate(model, task)
    assert 20 < validated.cells.hidden.sum() < task.validation.hidden.sum() / 2
    assert np.nanmean(np.abs(validated.fills["stacked"] - validated.cells.target)[..., 0]) < 0.6


def test_the_network_learns_what_the_blend_cannot(tmp_path):
    """A set point changes only at midnight and noon, so the hour tells which neighbour a gap equals."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=250).repeat(12) + rng.normal(0, 0.02, 3000)
    gaps = rng.random(3000) < 0.15
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=3000, freq="h"), "set": np.where(gaps, np.nan, truth)})
    frame.to_csv(tmp_path / "in.csv", index=False)
    longer = ["data.steps_per_epoch=100", "data.batch_size=8", "optimizer.lr=0.01"]
    assert train(tmp_path / "run", "experiment=sensors", f"data.path={tmp_path / 'in.csv'}", *longer) == 0
    fills = (hpfilter_train.fill(frame), hpfilter_train.fill(frame, tmp_path / "run"))
    blend, model = (np.abs(one["set"] - truth)[gaps].mean() for one in fills)
    assert model < 0.7 * blend


def test_a_batch_without_a_size_takes_fewer_windows_of_more_channels():
    rng = np.random.default_rng(0)
    loaders = [ReconstructionData(rng.normal(size=(200, n)), batch_size=None).train_dataloader() for n in (1, 10, 100)]
    assert [len(next(iter(loader))["values"]) for loader in loaders] == [23, 16, 4]


def test_the_stored_weights_decide_between_the_blend_and_the_network(station_run):
    frame, model = station(seed=1), load_model(station_run)
    stored = model.combiner.to_plain()

    def with_weight(weight):
        weights = np.full_like(stored["network_weights"], weight)
        model.combiner = Stacking.from_plain(stored | {"network_weights": weights})
        return model.fill(frame)["temp"]

    blend, network = hpfilter_train.fill(frame, covariates="sun")["temp"], model.fill(frame, network_only=True)["temp"]
    assert (network - blend).abs().max() > 0.1
    for weight in (0, 0.3, 1):
        np.testing.assert_allclose(with_weight(weight), blend + weight * (network - blend), atol=1e-4)


def test_a_run_gives_the_stack_the_network_and_the_blend_on_validation_and_test(station_run, capsys):
    metrics = read_json(station_run / "metrics.json")
    assert hpfilter("compare", station_run, "--test") == 0
    compared = capsys.readouterr().out
    for stage, names in {
        "val": ("val", "val/network", "val/blend"),
        "test": ("test", "test/network", "baseline/blend"),
    }.items():
        gaps = [key.split("/")[2] for key in metrics if key.startswith(f"{stage}/gap/") and key.endswith("/cells")]
        cells = [metrics[f"{stage}/gap/{gap}/cells"] for gap in gaps]
        assert len(gaps) > 1
        assert len({metrics[f"{name}/mae"] for name in names}) == 3
        for name in names:
            by_gap = [metrics[f"{name}/gap/{gap}/mae"] for gap in gaps]
            assert np.average(by_gap, weights=cells) == pytest.approx(metrics[f"{name}/mae"], rel=1e-4)
            assert f"{metrics[f'{name}/mae']:.4f}" in compared
    assert hpfilter("evaluate", station_run, station_run.parent / "station.csv", "--network-only") == 0
    assert f"{metrics['test/network/mae']:.4f}" in capsys.readouterr().out


def test_held_out_gaps_are_as_long_as_the_file_s_own():
    series = related(1, 3000)
    series.values[:, 1000:1200] = np.nan
    masks = [data.OwnGapSplit(seed=seed)(series).test.hidden[0].any(axis=1) for seed in range(9)]
    assert np.median([np.convolve(hidden, np.ones(150), "valid").max() for hidden in masks]) > 120


def test_a_block_keeps_neighbours_together_within_its_size():
    series = related(64, 40, pixels=True)
    for seed in range(5):
        part = Block.draw(series, 9 * 30 * 2, 30, np.random.default_rng(seed)).of(series)
        assert part.values.shape == (9, 30, 2)
        assert part.positions.max() <= 4


def test_a_model_of_pixels_fills_a_cube_one_series_and_each_alone(tmp_path):
    image = cube((30, 9, 8)).drop_vars("SCL")
    image.to_netcdf(tmp_path / "in.nc")
    assert train(tmp_path / "run", "experiment=satellite", f"data.path={tmp_path / 'in.nc'}") == 0
    model = load_model(tmp_path / "run")
    assert model.combiner is not None
    written = xr.load_dataset(fill(tmp_path / "in.nc", "--model", tmp_path / "run", "--std", output="out.nc"))
    assert written["red"].notnull().all()

    pixels = xr.load_dataset(tmp_path / "in.nc").isel(y=0, x=[0, 1])
    one = model.fill(pixels.isel(x=0).to_pandas()[["red", "nir"]])
    assert one.notna().all().all()
    each = model.fill(pixels, independent=True, interval=0.9)
    np.testing.assert_allclose(each["red"].isel(x=0), one["red"], atol=1e-4)


def test_evaluate_says_when_it_cannot_use_the_run_s_split(station_run, tmp_path, capsys):
    assert hpfilter("evaluate", station_run, station_run.parent / "station.csv", "--rate", 0.2) == 0
    assert "has trained on many of these cells" in capsys.readouterr().out
    station(1500)[100:400].to_csv(tmp_path / "part.csv", index=False)
    assert hpfilter("evaluate", station_run, tmp_path / "part.csv") == 0
    assert "If model has trained on any of these data" in capsys.readouterr().out


@pytest.mark.parametrize("experiment", ["sensors", "satellite"])
def test_a_head_s_own_loss_is_minimised_in_every_experiment(tmp_path, experiment):
    station(100).to_csv(tmp_path / "in.csv", index=False)
    run = [f"experiment={experiment}", f"data.path={tmp_path / 'in.csv'}", "head._target_=tests.training.parts.OwnHead"]
    assert train(tmp_path / "run", *run) == 0
    assert checkpoint_of(tmp_path / "run")["state_dict"]["network.head.offset"] > 0.005
    assert "baseline/blend/mae" in read_json(tmp_path / "run" / "metrics.json")


def test_a_stacked_variational_model_draws_around_the_stacked_fill(tmp_path):
    frame = station(200)
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert train(tmp_path / "run", "experiment=sensors", f"data.path={tmp_path / 'in.csv'}", "head=variational") == 0
    model = load_model(tmp_path / "run")
    stacked, alone = (model.fill(frame, samples=2, std=True, network_only=only) for only in (False, True))
    assert (stacked["temp"] - alone["temp"]).abs().max() > 0.1
    np.testing.assert_allclose(
        *((one["temp_sample2"] - one["temp"]) / one["temp_std"] for one in (stacked, alone)), atol=1e-3
    )
