from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import hpfilter_train
from hpfilter_train import data, load_model
from hpfilter_train.data.guided import Block
from hpfilter_train.data.series import dated_series
from hpfilter_train.data.splits import hold_out
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.models.guide import Guide
from hpfilter_train.models.shares import choose_correction
from hpfilter_train.training import ReconstructionData
from tests.helpers import cube, fill, hpfilter, read_json, station, train

pytestmark = pytest.mark.usefixtures("without_plots")


def related(count, steps, pixels=False):
    """Series that tell much about each other."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1, steps, 1)) + 0.1 * rng.normal(size=(count, steps, 2))
    values[rng.random(values.shape) < 0.1] = np.nan
    series = dated_series(values, np.datetime64("2020-01-01", "s") + 86400 * np.arange(steps), ("a", "b"))
    return replace(series, positions=np.indices((8, 8)).reshape(2, -1).T) if pixels else series


def with_correction(run, share):
    model = load_model(run)
    model.calibration = replace(model.calibration, correction=[[share] * len(model.profile.channels)] * 2)
    return model


@pytest.mark.parametrize(
    ("series", "masking", "split"),
    [(related(2, 60), "own_gaps", data.OwnGapSplit()), (related(64, 40, True), "clouds", data.CloudSplit())],
    ids=["donors", "neighbours"],
)
def test_no_hidden_or_held_out_value_reaches_an_input(series, masking, split):
    def task(values):
        options = {"masking": masking, "split": split, "normalize": "none", "kind": "plain"}
        return ReconstructionData(replace(series, values=values), blend_rounds=1, **options).task

    def inputs(task):
        [training] = task.on_blend.sampler.holdouts
        validation = task.on_blend.validation.as_input(task.profile)
        return [[one.series.values, one.series.blend, one.series.departures] for one in (training, validation)]

    first = task(series.values)
    hidden = first.on_blend.sampler.holdouts[0].hidden
    held_out = first.split.test.hidden | first.split.validation.hidden
    assert hidden.any()
    assert not (hidden & held_out).any()
    changed = inputs(task(series.values + 3 * (hidden | held_out)))
    np.testing.assert_equal(changed[0], inputs(first)[0])
    # Validation sees the cells that a round hides, which shows that a change would be noticed.
    assert not np.array_equal(changed[1][1][held_out], inputs(first)[1][1][held_out])
    np.testing.assert_equal(inputs(task(series.values + 3 * held_out))[1], inputs(first)[1])


def test_training_starts_exactly_at_the_blend(tmp_path):
    station().to_csv(tmp_path / "in.csv", index=False)
    assert train(tmp_path / "run", "experiment=sensors", f"data.path={tmp_path / 'in.csv'}", "optimizer.lr=0") == 0
    frame = station(seed=1)
    expected = hpfilter_train.fill(frame, interval=0.9)
    pd.testing.assert_frame_equal(with_correction(tmp_path / "run", 1).fill(frame, interval=0.9), expected, atol=1e-3)
    assert read_json(tmp_path / "run" / "metrics.json")["model/correction"] == 0


def test_the_correction_learns_what_the_blend_cannot(tmp_path):
    """A set point changes only at midnight and noon, so the hour tells which neighbour a gap equals."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=250).repeat(12) + rng.normal(0, 0.02, 3000)
    gaps = rng.random(3000) < 0.15
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=3000, freq="h"), "set": np.where(gaps, np.nan, truth)})
    frame.to_csv(tmp_path / "in.csv", index=False)
    longer = ["data.blend_rounds=3", "trainer.max_epochs=1", "data.steps_per_epoch=200", "data.batch_size=16"]
    assert train(tmp_path / "run", "experiment=sensors", f"data.path={tmp_path / 'in.csv'}", *longer) == 0
    fills = (hpfilter_train.fill(frame), with_correction(tmp_path / "run", 1).fill(frame))
    blend, model = (np.abs(one["set"] - truth)[gaps].mean() for one in fills)
    assert model < 0.8 * blend


def test_training_gives_its_scored_cells_the_correction_that_a_fill_gives_them(station_run, monkeypatch):
    model = load_model(station_run)
    task = ReconstructionData(station(), covariates="sun", blend_rounds=1).task_for(model.profile)
    batch = task.on_blend.sampler(np.random.default_rng(0))
    expected = model.network(batch).values[batch["hidden"]]
    assert not expected.equal(batch["blend"][batch["hidden"]])
    monkeypatch.setattr("hpfilter_train.models.correction.INPUT_DROPOUT", 0)
    model.network.correction.training = True
    torch.testing.assert_close(model.network(batch).values[batch["hidden"]], expected)


def test_a_batch_without_a_size_takes_fewer_windows_of_more_channels():
    batches = [
        ReconstructionData(np.random.default_rng(0).normal(size=(200, count)), batch_size=None).training_batch(0)
        for count in (1, 10, 100)
    ]
    assert [len(batch["values"]) for batch in batches] == [64, 16, 4]


def test_the_shares_decide_how_far_the_fill_leaves_the_blend(station_run):
    frame = station(seed=1)
    blend = hpfilter_train.fill(frame, covariates="sun")["temp"]
    none, half, whole = (with_correction(station_run, share).fill(frame)["temp"] for share in (0, 0.5, 1))
    pd.testing.assert_series_equal(none, blend)
    assert (whole - blend).abs().max() > 0.01
    np.testing.assert_allclose(half, (blend + whole) / 2, atol=1e-3)
    assert whole.between(frame["temp"].min(), frame["temp"].max()).all()


def test_a_correction_is_kept_only_if_it_is_no_luck():
    series = related(3, 400)
    rng = np.random.default_rng(1)
    validation = hold_out(series, rng.random(series.values.shape) < 0.15)
    guide = Guide.learn(Blend(), validation.series)
    right = np.zeros_like(guide.draft.blended)
    right[guide.entries] = np.nan_to_num(validation.target[guide.gaps] - guide.fill(guide.draft.blended))
    assert min(choose_correction(guide, right, validation)[0]) > 0.9
    noises = [0.02 * rng.standard_normal(right.shape) for _ in range(20)]
    assert np.mean([choose_correction(guide, noise, validation) for noise in noises]) < 0.05


def test_the_run_shows_the_model_beside_the_blend_by_gap_length(station_run):
    metrics = read_json(station_run / "metrics.json")
    gaps = [key.split("/")[2] for key in metrics if key.startswith("test/gap/") and key.endswith("/cells")]
    cells = [metrics[f"test/gap/{gap}/cells"] for gap in gaps]
    assert len(gaps) > 2
    for name in ("test", "baseline/blend"):
        by_gap = [metrics[f"{name}/gap/{gap}/mae"] for gap in gaps]
        assert np.average(by_gap, weights=cells) == pytest.approx(metrics[f"{name}/mae"], rel=1e-4)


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


def test_nothing_is_invented_in_a_season_that_is_never_observed(tmp_path):
    dates = pd.date_range("2001-01-01", "2008-12-31", freq="16D")
    green = 0.4 + 0.4 * np.exp(-(((dates.day_of_year - 200) / 45) ** 2))
    noisy = green + np.random.default_rng(0).normal(0, 0.01, len(dates))
    winter = dates.month.isin([12, 1, 2, 3])
    frame = pd.DataFrame({"date": dates, "ndvi": np.where(winter, np.nan, noisy)})
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert train(tmp_path / "run", "experiment=satellite", f"data.path={tmp_path / 'in.csv'}", "optimizer.lr=0.1") == 0
    filled = with_correction(tmp_path / "run", 1).fill(frame)["ndvi"]
    assert filled[dates.month == 1].between(0.36, 0.45).all()


def test_a_model_of_pixels_fills_a_cube_one_series_and_each_alone(tmp_path):
    image = cube((30, 9, 8)).drop_vars("SCL")
    image.to_netcdf(tmp_path / "in.nc")
    assert train(tmp_path / "run", "experiment=satellite", f"data.path={tmp_path / 'in.nc'}") == 0
    model = with_correction(tmp_path / "run", 1)
    assert any(name.startswith("neighbours") for name in model.profile.members)
    written = xr.load_dataset(fill(tmp_path / "in.nc", "--model", tmp_path / "run", "--std", output="out.nc"))
    assert written["red"].notnull().all()

    pixels = xr.load_dataset(tmp_path / "in.nc").isel(y=0, x=[0, 1])
    one = model.fill(pixels.isel(x=0).to_pandas()[["red", "nir"]])
    assert one.notna().all().all()
    each = model.fill(pixels, independent=True, interval=0.9)
    np.testing.assert_allclose(each["red"].isel(x=0), one["red"], atol=1e-4)


def test_init_keeps_the_blend_of_its_run(station_run, tmp_path):
    station(100).to_csv(tmp_path / "in.csv", index=False)
    run = ["experiment=sensors", f"data.path={tmp_path / 'in.csv'}", "data.covariates=sun", "encoder.width=16"]
    assert train(tmp_path / "run", *run, f"init={station_run}") == 0
    assert load_model(tmp_path / "run").profile.members == load_model(station_run).profile.members != ()


def test_evaluate_says_when_it_cannot_use_the_run_s_split(station_run, tmp_path, capsys):
    assert hpfilter("evaluate", station_run, station_run.parent / "station.csv", "--rate", 0.2) == 0
    assert "has trained on many of these cells" in capsys.readouterr().out
    station(1500)[100:400].to_csv(tmp_path / "part.csv", index=False)
    assert hpfilter("evaluate", station_run, tmp_path / "part.csv") == 0
    assert "split does not fit these data" in capsys.readouterr().out


@pytest.mark.parametrize("head", ["none", "auto", "refining"])
def test_other_heads_correct_the_blend_too(tmp_path, head):
    station(100).to_csv(tmp_path / "in.csv", index=False)
    assert train(tmp_path / "run", "experiment=sensors", f"data.path={tmp_path / 'in.csv'}", f"head={head}") == 0
    weights = torch.load(tmp_path / "run" / "checkpoints" / "last.ckpt", weights_only=True)["state_dict"]
    assert weights["network.correction.weigh.4.weight"].any()
