"""Several sites, whole sites held out, and `evaluate` on them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hpfilter_train import InputError, load_model
from hpfilter_train.cli import train as training
from hpfilter_train.data import CloudSplit, DateSplit, OwnGapSplit, SeriesSplit, load_file
from hpfilter_train.data.sites import sites_in
from hpfilter_train.filling.held_out import design_of_run
from hpfilter_train.io.objects import open_object
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.stored.config import read_mapping
from hpfilter_train.training import ReconstructionData
from hpfilter_train.training.calibration import validation_folds
from tests.helpers import cube, hpfilter, read_json, refused, station, train

SHAPES = {"a.nc": (30, 9, 8), "b.nc": (24, 8, 10), "c.nc": (36, 8, 8)}


@pytest.fixture
def tiles(tmp_path):
    """With dates, sizes and land covers of their own."""
    for seed, (name, shape) in enumerate(SHAPES.items()):
        cover = seed + np.random.default_rng(seed).integers(2, size=shape[1:])
        tile = cube(shape, seed).drop_vars("SCL").assign(cover=(("y", "x"), cover))
        tile.assign_coords(date=tile["date"] + np.timedelta64(seed, "D")).to_netcdf(tmp_path / name)
    return [tmp_path / name for name in SHAPES]


def scores(folder, *words):
    assert hpfilter("evaluate", *words, "--csv", folder / "scores.csv", "--overwrite") == 0
    return pd.read_csv(folder / "scores.csv", index_col=["by", "group"], keep_default_na=False)


def test_each_tile_is_split_and_blended_as_if_it_were_alone(tiles):
    data = ReconstructionData(tiles[:2], split=CloudSplit(), blend_rounds=1)
    test = data.task.split.test
    for site, path in zip(sites_in(test.series), tiles[:2], strict=True):
        alone, own = CloudSplit()(load_file(path, neighbours=True)).test, site.of_holdout(test)
        np.testing.assert_array_equal(own.target, alone.target)
        np.testing.assert_array_equal(own.series.dates, alone.series.dates)
        np.testing.assert_array_equal(own.series.positions, alone.series.positions)
    folds = validation_folds(data.task.split.validation, 1)
    assert [fold.holdout.target.shape[:2] for fold in folds] == [(72, 30), (80, 24)]
    assert folds[1].block.rows.tolist() == list(range(72, 152))


@pytest.mark.parametrize("split", [DateSplit(), CloudSplit()])
def test_a_date_that_is_held_out_of_one_tile_is_not_trained_on_in_another(split, tmp_path):
    whole = cube((40, 8, 8)).drop_vars("SCL")
    paths = [tmp_path / name for name in SHAPES]
    for path, dates in zip(paths, (slice(0, 25), slice(3, 40), slice(11, 40)), strict=True):
        whole.isel(date=dates).to_netcdf(path)
    parts = ReconstructionData(paths, split=split, blend_rounds=1).task.split
    dates = parts.train.dates
    validated, tested = (set(dates[part.hidden.any(axis=2)]) for part in (parts.validation, parts.test))
    assert len(tested) >= 7
    assert not validated & tested
    for site in sites_in(parts.train):
        own = site.of_holdout(parts.test)
        assert set(own.series.dates[own.hidden.any(axis=(0, 2))]) == tested & set(own.series.dates)
    if type(split) is DateSplit:
        assert not set(dates[parts.train.observed.any(axis=2)]) & (validated | tested)


@pytest.mark.parametrize("split", [OwnGapSplit(), SeriesSplit()])
@pytest.mark.parametrize("roles", [["validation"], ["test"], ["validation", "test"]])
def test_nothing_of_a_held_out_site_reaches_training(split, roles):
    own = pd.concat(station(60, seed).assign(id=seed) for seed in range(8))
    far = station(90)[["time", "sun", "rh", "temp"]].assign(id=0, temp=lambda frame: frame["temp"] + 1000)
    data = ReconstructionData(own, split=split, id="id", **dict.fromkeys(roles, far))
    assert np.nanmax(data.task.split.train.values[..., 0]) < 100
    assert data.profile.normalization.mean[0] == pytest.approx(own["temp"].mean(), abs=1)
    for role in ("validation", "test"):
        assert (np.nanmin(getattr(data.task.split, role).target[..., 0]) > 900) == (role in roles)
    other = ReconstructionData(own, split=split, id="id", **dict.fromkeys(roles, far.assign(rh=far["rh"] + 1)))
    assert other.checksum() != data.checksum()


def test_sites_that_repeat_or_do_not_match_are_refused(tiles):
    with pytest.raises(InputError, match=r"b\.nc is named twice"):
        ReconstructionData(tiles[:2], test=tiles[0].with_name("b*.nc"))
    cube().drop_vars(["SCL", "nir"]).to_netcdf(tiles[2])
    with pytest.raises(InputError, match=r"c\.nc lacks nir"):
        load_file(tiles)


@pytest.mark.usefixtures("without_plots")
def test_a_run_on_two_tiles_is_tested_on_a_third_and_notices_when_that_changes(tiles, tmp_path, capsys):
    a, b, c = tiles
    run = tmp_path / "run"
    data = ["experiment=satellite", f"data.path=[{a},{b}]", f"data.test_path={c}", "data.categories=cover"]
    assert train(run, *data, "trainer.max_epochs=1") == 0
    model = load_model(run)
    assert model.covariates == ("cover==0", "cover==1", "cover==2")
    assert model.combiner is not None
    assert model.fill(xr.load_dataset(c), network_only=True)["red"].notnull().all()

    table, metrics = scores(tmp_path, run, c), read_json(run / "metrics.json")
    assert "too small" not in capsys.readouterr().out
    for column, key in (("fill", "baseline/blend"), ("linear", "baseline/linear")):
        expected = metrics[f"{key}/mae/red"] * model.profile.normalization.std[0]
        assert table.loc[("channel", "red"), column] == pytest.approx(expected, rel=1e-3)

    config = read_mapping(run / "config.yaml")
    assert ReconstructionData.from_config(config).checksum() == read_json(run / "run.json")["data_checksum"]
    cube(SHAPES["c.nc"], 7).drop_vars("SCL").assign(cover=(("y", "x"), np.ones((8, 8)))).to_netcdf(c)
    assert training.main([f"resume={run}", "trainer.max_epochs=2"]) == 1
    assert "The data have changed" in capsys.readouterr().err


def test_evaluate_does_not_claim_the_test_dates_of_a_tile_that_follows_another(tiles):
    model = SimpleNamespace(config=ReconstructionData(tiles[:2], split=DateSplit()).description())
    sources = {str(tile): open_object(xr.load_dataset(tile), ReadOptions(), [], None) for tile in tiles[:2]}
    assert [design_of_run(model, source, path) is not None for path, source in sources.items()] == [True, False]


def test_evaluate_hides_the_same_cells_with_any_runs(station_run, tmp_path, capsys):
    path = tmp_path / "other.csv"
    frame = station(200, seed=3)[["time", "rh", "sun", "temp"]]
    frame.to_csv(path, index=False)
    alone = scores(tmp_path, path, "--covariates", "sun", "--rate", 0.1)
    both = scores(tmp_path, station_run, station_run / "checkpoints" / "last.ckpt", path, "--rate", 0.1)
    assert [name.endswith(end) for name, end in zip(both, ("/run", "last.ckpt"), strict=False)] == [True, True]
    pd.testing.assert_frame_equal(both.loc[alone.index, ["linear", "cells"]], alone[["linear", "cells"]])
    np.testing.assert_allclose(both.loc[alone.index, "fill"].iloc[:3], alone["fill"].iloc[:3], rtol=0.2)

    hidden = OwnGapSplit(0.1)(load_file(path, covariates="sun")).test.hidden[0, :, 0]
    line = frame["rh"].mask(hidden).interpolate(limit_direction="both")
    assert alone.loc[("channel", "rh"), "linear"] == pytest.approx((line - frame["rh"])[hidden].abs().mean(), rel=1e-4)
    assert "already exists" in refused(capsys, "evaluate", path, "--csv", tmp_path / "scores.csv")


def test_evaluate_without_a_run_hides_the_cells_that_a_run_was_tested_on(station_run, tmp_path):
    table = scores(tmp_path, station_run.parent / "station.csv", "--covariates", "sun", "--order", 1)
    assert table["linear"].iloc[0] == pytest.approx(read_json(station_run / "metrics.json")["baseline/linear/mae"])


def test_the_series_of_several_validation_sites_are_not_taken_for_stations_on_shared_dates(tmp_path):
    for seed, name in enumerate("abc"):
        frame = pd.concat([station(120, seed + 10 * one).assign(station=f"s{one}") for one in range(2)])
        frame.assign(time=frame["time"] + pd.Timedelta(hours=7 * seed)).to_csv(tmp_path / f"{name}.csv", index=False)
    a, b, c = (tmp_path / f"{name}.csv" for name in "abc")
    assert ReconstructionData(a, validation=b, features=["stations"]).profile.stations == 2
    assert ReconstructionData(a, validation=[b, c], features=["stations"]).profile.stations == 0
