"""NetCDF and Zarr as they come: CF conventions, groups, damage, and variables that are no channels."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import hpfilter_train
from hpfilter_train.data import load_file
from hpfilter_train.io.cubes.classic_netcdf import require_complete
from tests.helpers import fill, refused
from tests.io.rasters import LINEAR

DIMS = ("time", "x")
RAMP = np.repeat(10.0 * np.arange(1, 7)[:, None], 2, axis=1)
GAPPY = np.where(RAMP == 30, np.nan, RAMP)


def ramp(cells=GAPPY, attrs=None, units="days since 2000-01-01", **others):
    return xr.Dataset({"v": (DIMS, cells, attrs), **others}, {"time": ("time", np.arange(6), {"units": units})})


def save(dataset, path, **options):
    if path.suffix == ".zarr":
        dataset.to_zarr(path, zarr_format=2, **options)
    else:
        dataset.to_netcdf(path, **options)
    return path


def raw(path, **options):
    return xr.load_dataset(path, decode_cf=False, **options)


def leaf_area(limits):
    """Codes for cloud in one pixel, and for water all through the other."""
    cells = np.stack([np.where(RAMP[:, 0] == 30, 250, RAMP[:, 0]), np.full(6, 254)], axis=1).astype(np.uint8)
    return ramp(cells, {"_FillValue": np.uint8(255), "scale_factor": 0.1, **limits})


@pytest.mark.parametrize(
    "limits",
    [
        {"valid_range": np.uint8([0, 100])},
        {"valid_min": np.uint8(0), "valid_max": np.uint8(100)},
        {"valid_range": np.float32([0, 10])},
    ],
)
def test_codes_outside_the_valid_range_are_gaps(tmp_path, limits):
    source = save(leaf_area(limits), tmp_path / "in.nc")
    result = raw(fill(source, *LINEAR, output="out.nc"))["v"].values
    assert (result[:, 0].tolist(), set(result[:, 1])) == ([10, 20, 30, 40, 50, 60], {254})
    np.testing.assert_allclose(load_file(source).valid_range, [[0, 10]])
    unpacked = hpfilter_train.fill(xr.load_dataset(source), order=2, alpha=1)
    np.testing.assert_allclose(unpacked["v"][:, 0], RAMP[:, 0] / 10, rtol=1e-6)


@pytest.mark.parametrize(
    ("units", "step", "last"),
    [("months since 2000-01-15", 1, "2000-06-15"), ("years since 1990", 2, "2000-01-01")],
)
def test_time_may_count_months_or_years(tmp_path, units, step, last):
    dataset = ramp(units=units)
    source = save(dataset.assign_coords(time=dataset["time"].copy(data=step * np.arange(6))), tmp_path / "in.nc")
    result = raw(fill(source, *LINEAR, output="out.nc"))
    np.testing.assert_allclose(result["v"], RAMP)
    xr.testing.assert_identical(result["time"], raw(source)["time"])
    assert load_file(source).dates[-1] == np.datetime64(last)


def test_a_model_s_calendar_is_kept_but_takes_no_grid(tmp_path, capsys):
    dataset = ramp(units="days since 2000-02-27")
    dataset["time"].attrs["calendar"] = "360_day"
    source = save(dataset, tmp_path / "in.nc")
    assert str(xr.load_dataset(fill(source, *LINEAR, output="out.zarr"))["time"].values[3]).startswith("2000-02-30")
    assert "360_day calendar" in refused(capsys, "fill", source, tmp_path / "b.nc", "--every", "2D", *LINEAR)


@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
def test_time_stamps_and_flags_are_no_channels_and_stay_as_they_are(tmp_path, output):
    rough = np.random.default_rng(0).integers(0, 9, RAMP.shape)
    never_written = np.where(RAMP == 30, netCDF4.default_fillvals["f8"], rough)
    others = {
        "seen": (DIMS, never_written, {"units": "seconds since 2000-01-01"}),
        "composite_day_of_the_year": (DIMS, rough),
        "cloud_mask": (DIMS, rough),
        "surface": (DIMS, rough, {"flag_values": np.arange(9)}),
        "time_bnds": (("time", "ends"), rough),
    }
    dataset = ramp(**others)
    dataset["time"].attrs["bounds"] = "time_bnds"
    source = save(dataset, tmp_path / "in.nc")
    result = raw(fill(source, *LINEAR, "--smooth", output=output))
    assert load_file(source).channels == ("v",)
    for name in others:
        np.testing.assert_array_equal(result[name], dataset[name])


def test_missing_and_quality_may_be_given_for_each_channel(tmp_path):
    spoilt = np.where(RAMP == 50, 900, RAMP)
    flags = {"v_qc": (DIMS, np.zeros(RAMP.shape, int)), "w_qc": (DIMS, (RAMP == 50).astype(int))}
    source = save(ramp(np.where(RAMP == 30, 20.5, RAMP), w=(DIMS, spoilt), **flags), tmp_path / "in.nc")
    options = ("--missing", "v=20.5,v=10", "--quality", "v=v_qc,w=w_qc", "--clear", 0, "--flag")
    result = xr.load_dataset(fill(source, *options, *LINEAR, output="out.nc"))
    np.testing.assert_allclose([result["v"], result["w"]], [RAMP, RAMP])
    np.testing.assert_array_equal([result["v_filled"], result["w_filled"]], [np.isin(RAMP, (10, 30)), RAMP == 50])


@pytest.mark.parametrize(
    "option",
    [
        "--id x",
        "--where x=1",
        "--sheet a",
        "--decimal comma",
        "--dates 2000-01-01",
        "--date-format dmy",
        "--missing NA",
    ],
)
def test_an_option_that_would_be_ignored_is_refused(tmp_path, capsys, option):
    source = save(ramp(), tmp_path / "in.nc")
    assert option.split()[0] in refused(capsys, "fill", source, tmp_path / "out.nc", *option.split())


@pytest.mark.parametrize("target", ["nc", "zarr"])
@pytest.mark.parametrize("ending", ["nc", "zarr"])
def test_groups_are_copied(tmp_path, capsys, ending, target):
    source = save(ramp(), tmp_path / f"in.{ending}")
    save(ramp().assign_attrs(level=2), source, group="coarse/er", mode="a")
    out = fill(source, *LINEAR, output=f"out.{target}")
    xr.testing.assert_identical(xr.load_dataset(out, group="coarse/er"), xr.load_dataset(source, group="coarse/er"))
    np.testing.assert_allclose(raw(out)["v"], RAMP)
    assert "only the root group is filled" in capsys.readouterr().err


def test_attributes_that_netcdf_has_no_type_for_become_json(tmp_path):
    source = save(ramp().assign_attrs(checked=True, origin={"site": 1}), tmp_path / "in.zarr")
    attrs = raw(fill(source, *LINEAR, output="out.nc")).attrs
    assert (attrs["checked"], attrs["origin"]) == ("true", '{"site": 1}')


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_classic_file_that_is_cut_short_is_refused(tmp_path, capsys, version, unlimited):
    dataset = ramp(attrs={"title": "odd"}, a=("time", np.arange(6, dtype=np.int8)), z=(DIMS, RAMP))
    source = save(dataset, tmp_path / "in.nc", format=version, engine="netcdf4", unlimited_dims=unlimited)
    require_complete(source)
    source.write_bytes(source.read_bytes()[:-1])
    assert "cut short" in refused(capsys, "fill", source, tmp_path / "out.nc")


def test_files_may_differ_in_their_packing_and_in_the_start_of_their_time(tmp_path):
    for step, row in enumerate(GAPPY):
        time = ((), 12, {"units": f"hours since 2000-01-0{step + 1}"})
        packing = {"dtype": "int16", "scale_factor": 0.5**step, "_FillValue": -1}
        save(xr.Dataset({"v": ("x", row)}, {"time": time}), tmp_path / f"day{step}.nc", encoding={"v": packing})
    result = xr.load_dataset(fill(tmp_path / "day*.nc", *LINEAR, output="out.nc"))
    np.testing.assert_allclose(result["v"], RAMP)
    assert result["time"].values[-1] == np.datetime64("2000-01-06T12")


def test_files_on_different_grids_are_refused(tmp_path, capsys):
    for number in (0, 1):
        save(ramp().assign_coords(lon=("x", [number, 5])), tmp_path / f"part{number}.nc")
    assert "differ in 'lon'" in refused(capsys, "fill", tmp_path / "part*.nc", tmp_path / "out.nc")
