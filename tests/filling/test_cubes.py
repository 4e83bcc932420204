import numpy as np
import pandas as pd
import pytest
import rasterio
import torch
import xarray as xr
from distributed import LocalCluster

import hpfilter_train
from hpfilter_train import load_model, whittaker_smooth
from hpfilter_train.io.cubes import blocks, staging
from hpfilter_train.io.cubes.reader import BlockReader
from hpfilter_train.io.files import read_series
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.methods.whittaker import Whittaker
from tests.helpers import cube, fill, refused, train

CLEAR = ("--quality", "SCL", "--clear", "4,5")


def save(dataset, path, **options):
    dataset.to_zarr(path, zarr_format=2, **options) if path.suffix == ".zarr" else dataset.to_netcdf(path, **options)
    return path


def stored(path):
    return xr.load_dataset(path, mask_and_scale=False, engine="zarr" if path.suffix == ".zarr" else None)


def expected(dataset, name, quality=True):
    """The stored integers after a fill with alpha 3."""
    gaps = ((dataset[name] == -9999) | (dataset["SCL"] == 9) & quality).values
    seconds = (dataset["date"] - dataset["date"][0]).values.astype(float)
    y = torch.tensor(np.where(gaps, np.nan, dataset[name])).flatten(1).T
    fit = whittaker_smooth(y, 3.0, times=torch.tensor(seconds / np.median(np.diff(seconds))))
    return np.where(gaps, fit.T.reshape(gaps.shape).round(), dataset[name])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 400)


@pytest.mark.parametrize("target", ["nc", "zarr"])
@pytest.mark.parametrize("source", ["nc", "zarr"])
def test_a_cube_comes_back_with_its_coordinates_attributes_and_packing(tmp_path, small_blocks, source, target):
    original = stored(save(cube(), tmp_path / f"in.{source}"))
    result = stored(fill(tmp_path / f"in.{source}", *CLEAR, "--alpha", 3, output=f"out.{target}"))
    for name in ("red", "nir"):
        np.testing.assert_array_equal(result[name], expected(original, name))
        original[name].values = result[name].values
    assert "alpha 3" in result.attrs.pop("hpfilter_method")
    assert result.attrs.pop("hpfilter_version")[0].isdigit()
    xr.testing.assert_identical(result, original)
    assert result["red"].dtype == np.int16


def test_time_may_be_any_axis_unsorted_and_spread_over_files(tmp_path):
    original = cube()
    shuffled = original.isel(date=np.random.default_rng(0).permutation(30)).transpose("y", "date", "x")
    for number, part in enumerate((slice(12), slice(12, None))):
        save(shuffled.isel(date=part), tmp_path / f"part{number}.nc")
    result = stored(fill(tmp_path / "part*.nc", *CLEAR, "--alpha", 3, output="out.nc"))
    np.testing.assert_array_equal(result["date"], shuffled["date"])
    np.testing.assert_array_equal(result["red"].sortby("date").transpose("date", "y", "x"), expected(original, "red"))


def test_a_cube_chunked_by_date_is_staged_with_the_same_result(tmp_path, small_blocks, monkeypatch):
    calls, staged = [], staging.copied_in_blocks
    monkeypatch.setattr(staging, "copied_in_blocks", lambda *given: calls.append(1) or staged(*given))
    result = stored(fill(save(cube().chunk(date=1), tmp_path / "in.zarr"), *CLEAR, "--alpha", 3, output="out.zarr"))
    np.testing.assert_array_equal(result["nir"], expected(cube(), "nir"))
    assert calls
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.zarr", "out.zarr"]


def test_a_grid_with_flags_and_intervals(tmp_path):
    source = save(cube(), tmp_path / "in.nc")
    plain = stored(fill(source, *CLEAR, "--smooth", "--order", 2, output="plain.nc"))
    grid = stored(fill(source, *CLEAR, "--smooth", "--order", 2, "--every", "1D", "--flag", "--std", output="grid.nc"))
    assert (np.diff(grid["date"]) == np.timedelta64(1, "D")).all()
    np.testing.assert_array_equal(grid["red"].sel(date=plain["date"]), plain["red"])
    np.testing.assert_array_equal(
        grid["red_filled"].sel(date=plain["date"]), (cube()["red"] == -9999) | (cube()["SCL"] == 9)
    )
    assert 0.002 < grid["red_std"].median() < 0.02


def test_long_gaps_and_empty_pixels_keep_nodata(tmp_path, capsys):
    dataset = cube().drop_vars("SCL")
    dataset["red"][5:20, 1, 1] = dataset["red"][:, 0, 0] = -9999
    result = stored(fill(save(dataset, tmp_path / "in.nc"), "--max-gap", "70D", "--order", 2, output="out.nc"))
    assert (result["red"][5:20, 1, 1] == -9999).all()
    assert (result["red"][:, 0, 0] == -9999).all()
    assert (result["nir"] != -9999).all()
    assert "1 series left empty" in (summary := capsys.readouterr().out)
    assert summary.endswith("There is no observation of 'red' in 1 series.\n")


def write_tiff(path, bands, descriptions):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(20, 0, 4e5, 0, -20, 5e6), "nodata": -9999}
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype="int16", compress="lzw", **place) as file:
        file.write(bands)
        file.descriptions, file.scales = descriptions, [1e-4] * count
        file.update_tags(site="forest")


def about(path):
    with rasterio.open(path) as file:
        tags = {key: value for key, value in file.tags().items() if not key.startswith("hpfilter_")}
        return (file.profile, file.descriptions, file.scales, tags), file.read()


def test_a_geotiff_with_a_band_for_each_date(tmp_path, small_blocks, capsys):
    dataset, source = cube(), tmp_path / "in.tif"
    write_tiff(source, dataset["red"].values, [None] * 30)
    assert "--dates" in refused(capsys, "fill", source, tmp_path / "out.tif")
    (tmp_path / "dates.txt").write_text("\n".join(map(str, dataset["date"].values.astype("datetime64[D]"))))
    metadata, bands = about(fill(source, "--dates", tmp_path / "dates.txt", "--alpha", 3, "--flag", output="out.tif"))
    assert metadata == about(source)[0]
    np.testing.assert_array_equal(bands, expected(dataset, "red", quality=False))
    np.testing.assert_array_equal(about(tmp_path / "out_filled.tif")[1], dataset["red"] == -9999)


def test_geotiffs_with_a_file_for_each_date(tmp_path):
    dataset = cube((8, 6, 5))
    (tmp_path / "scenes").mkdir()
    names = [f"S2_{date}.tif" for date in dataset["date"].dt.strftime("%Y%m%d").values]
    for at, name in enumerate(names):
        write_tiff(tmp_path / "scenes" / name, np.stack([dataset[key][at] for key in dataset]), list(dataset))
    folder = fill(tmp_path / "scenes", *CLEAR, "--alpha", 3, "--std", output="out")
    results = [about(folder / name) for name in names]
    assert results[3][0] == about(tmp_path / "scenes" / names[3])[0]
    np.testing.assert_allclose([bands[1] for _, bands in results], expected(dataset, "nir"), atol=1)
    np.testing.assert_array_equal([bands[2] for _, bands in results], dataset["SCL"])
    assert sorted(path.name for path in (folder / "std").iterdir()) == names


def test_netcdf_to_geotiff_keeps_the_place(tmp_path):
    (profile, descriptions, *_), _ = about(
        fill(save(cube(), tmp_path / "in.nc"), "--channels", "red", "--quality", "none", output="out.tif")
    )
    assert (profile["crs"], profile["transform"], profile["nodata"]) == (cube().rio.crs, cube().rio.transform(), -9999)
    assert descriptions[0] == str(cube()["date"].values[0])[:10]


@pytest.mark.parametrize("target", ["nc", "zarr", "tif"])
@pytest.mark.parametrize("flags", [(), ("--flag",)])
def test_each_block_is_fitted_once(tmp_path, small_blocks, monkeypatch, target, flags):
    sizes, predict = [], Whittaker.predict
    monkeypatch.setattr(Whittaker, "predict", lambda self, part: sizes.append(part.values.size) or predict(self, part))
    fill(save(cube(), tmp_path / "in.nc"), *CLEAR, "--channels", "red", "--order", 2, *flags, output=f"out.{target}")
    assert sum(sizes) == cube()["red"].size


def test_a_sample_reads_only_some_blocks(tmp_path, small_blocks, monkeypatch):
    reads, read = [], BlockReader.read
    monkeypatch.setattr(BlockReader, "read", lambda self, cells: reads.append(cells[0].size) or read(self, cells))
    series = read_series(str(save(cube((30, 20, 20)), tmp_path / "in.nc")), ReadOptions(quality="none"), max_series=4)
    assert len(series) == 4
    assert sum(reads) <= 400


def test_a_cluster_and_python_give_what_the_command_gives(tmp_path, small_blocks):
    source = save(cube(), tmp_path / "in.zarr")
    assert (
        train(tmp_path / "run", "experiment=satellite", f"data.path={source}", "data.quality=SCL", "data.clear=4,5")
        == 0
    )
    local = fill(source, "--model", tmp_path / "run", output="local.zarr")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for name in ("remote.zarr", "remote.nc"):
            remote = fill(source, "--model", tmp_path / "run", "--scheduler", cluster.scheduler_address, output=name)
            xr.testing.assert_identical(stored(remote), stored(local))
    in_memory = load_model(tmp_path / "run").fill(xr.open_zarr(source).load())
    np.testing.assert_allclose(in_memory["red"], xr.open_zarr(local)["red"], atol=1e-4)
    assert (stored(local)["red"] != cube()["red"]).values[cube()["SCL"] == 9].mean() > 0.9


def test_a_cube_along_durations_takes_a_grid_in_hours():
    lead = pd.to_timedelta([0, 2, 4], "h")
    result = hpfilter_train.fill(xr.DataArray([0.0, np.nan, 4.0], {"time": lead}), alpha=1, every="1h")
    np.testing.assert_array_equal(result["time"], pd.to_timedelta(range(5), "h"))
    np.testing.assert_allclose(result, range(5), atol=1e-9)
