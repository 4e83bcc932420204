"""Covariates in any units, as categories, and on dates of their own."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from hpfilter_train import InputError, fill
from hpfilter_train.data.categories import with_classes_of
from hpfilter_train.io.loaders import load_object
from tests import helpers

DIMS = ("time", "y", "x")


def fields(side=9, steps=40):
    """NDVI under clouds and VV in dB, which sees through them; and the true NDVI."""
    rng = np.random.default_rng(1)
    shape = (steps, side, side)
    truth = 0.5 + 0.2 * np.sin(np.arange(steps) / 6)[:, None, None] + 0.2 * gaussian_filter(rng.normal(size=shape), 0.7)
    cloudy = (gaussian_filter(rng.normal(size=shape), (0, 3, 3)) > 0.05) | (rng.random((steps, 1, 1)) < 0.3)
    variables = {"ndvi": np.where(cloudy, np.nan, truth), "VV": 12 * truth - 18 + rng.normal(0, 0.1, shape)}
    dates = pd.date_range("2021", periods=steps, freq="6D")
    return xr.Dataset({name: (DIMS, cells) for name, cells in variables.items()}, {"time": dates}), truth


def error(filled, given, truth):
    return np.abs(np.asarray(filled) - truth)[np.isnan(np.asarray(given))].mean()


@pytest.mark.parametrize("side", [2, 9], ids=["stations", "image"])
def test_radar_helps_as_much_in_any_units(side):
    cube, truth = fields(side, 40 if side > 2 else 120)
    in_db = fill(cube, covariates="VV")["ndvi"]
    assert error(in_db, cube["ndvi"], truth) < 0.6 * error(fill(cube[["ndvi"]])["ndvi"], cube["ndvi"], truth)
    rng = np.random.default_rng(side)
    for scale in 10.0 ** rng.uniform([-6, 2], [-1, 6]):
        rescaled = cube.assign(VV=scale * (cube["VV"] + rng.uniform(-30, 60)))
        np.testing.assert_allclose(fill(rescaled, covariates="VV")["ndvi"], in_db, atol=1e-3)


def test_radar_helps_as_a_channel_too_and_is_filled_itself():
    cube, truth = fields()
    radar = cube["VV"].where(np.random.default_rng(0).random(truth.shape) > 0.05)
    result = fill(cube.assign(VV=radar)[["VV", "ndvi"]])
    assert error(result["ndvi"], cube["ndvi"], truth) < 0.6 * error(fill(cube["ndvi"]), cube["ndvi"], truth)
    assert error(result["VV"], radar, cube["VV"].values) < 1.15 * error(fill(radar), radar, cube["VV"].values)


def test_a_covariate_that_the_clouds_hide_too_is_not_trusted_under_them():
    cube, truth = fields()
    alone = error(fill(cube[["ndvi"]])["ndvi"], cube["ndvi"], truth)
    result = fill(cube.assign(VV=cube["VV"].where(cube["ndvi"].notnull())), covariates="VV", interval=0.9)
    assert error(result["ndvi"], cube["ndvi"], truth) < 1.1 * alone
    assert ((result["ndvi_lower"] <= truth) & (truth <= result["ndvi_upper"])).values[
        cube["ndvi"].isnull()
    ].mean() > 0.7


def test_radar_on_its_own_dates_helps_and_comes_back_as_it_was(tmp_path):
    cube, truth = fields(steps=81)
    optical = cube["ndvi"][1::2]
    # The radar is denser, and never passes on an optical date.
    radar = cube["VV"].rename(time="pass").assign_coords({"pass": cube["time"].values + np.timedelta64(1, "D")})
    xr.Dataset({"ndvi": optical, "VV": radar}).to_netcdf(tmp_path / "in.nc")
    result = xr.load_dataset(helpers.fill(tmp_path / "in.nc", "--covariates", "VV", output="out.nc"))
    assert error(result["ndvi"], optical, truth[1::2]) < 0.6 * error(fill(optical), optical, truth[1::2])
    xr.testing.assert_equal(result["VV"], radar)


def test_a_second_time_axis_is_interpolated_between_each_pixel_s_observations():
    days = np.datetime64("2021-01-01") + np.arange(12) * np.timedelta64(1, "D")
    radar = np.array([[8, 2, np.nan, 6], [np.nan, 1, 3, 7]]).T
    variables = {"ndvi": (("time", "x"), np.ones((4, 2))), "VV": (("pass", "x"), radar)}
    cube = xr.Dataset(variables, {"time": days[[0, 3, 6, 9]], "pass": days[[10, 2, 4, 6]]})
    found = load_object(cube, {"covariates": "VV"}).covariates[..., 0]
    np.testing.assert_allclose(found, [[np.nan, 3, 6, 7.5], [np.nan, 2, 7, np.nan]])
    with pytest.raises(InputError, match="do not overlap"):
        fill(cube.assign_coords({"pass": cube["pass"] + np.timedelta64(99, "D")}), covariates="VV")


def test_words_and_named_codes_are_categories_whatever_their_order():
    rng = np.random.default_rng(0)
    mode = rng.integers(4, size=150).repeat(2)
    truth = np.array([0, 9, -6, 3])[mode] + rng.normal(0, 0.3, 300)
    frame = pd.DataFrame({"t": range(300), "load": np.where(rng.random(300) < 0.2, np.nan, truth), "mode": mode})
    as_numbers = error(fill(frame, covariates="mode")["load"], frame["load"], truth)
    as_codes = fill(frame, categories="mode")["load"]
    assert error(as_codes, frame["load"], truth) < 0.3 * as_numbers
    words = frame.assign(mode=np.array(list("abcd"))[mode])
    pd.testing.assert_frame_equal(fill(words, covariates="mode"), words.assign(load=as_codes))
    assert load_object(frame.astype({"mode": "category"}), {"covariates": "mode"}).covariate_names[1] == "mode==1"
    with pytest.raises(InputError, match="'mode' has 300 classes"):
        fill(frame.assign(mode=truth), categories="mode")


def test_a_land_cover_helps_pixels_with_few_observations():
    rng = np.random.default_rng(0)
    cover = rng.integers(5, size=(14, 14))
    truth = rng.normal(size=(10, 5))[:, cover] + rng.normal(0, 0.05, (10, 14, 14))
    ndvi = np.where((rng.random(truth.shape) < 0.7) & (np.arange(10) > 0)[:, None, None], np.nan, truth)
    cube = xr.Dataset({"ndvi": (DIMS, ndvi)}, {"time": pd.date_range("2021", periods=10, freq="10D")})
    classes = xr.Variable(("y", "x"), 10 * cover.astype(np.uint8), {"flag_values": [0, 10, 20, 30, 40]})
    helped = fill(cube.assign(cover=classes), covariates="cover")["ndvi"]
    assert error(helped, ndvi, truth) < 0.6 * error(fill(cube)["ndvi"], ndvi, truth)


def test_a_ward_helps_short_records():
    rng = np.random.default_rng(0)
    ward = rng.integers(3, size=150)
    truth = (rng.normal(size=(3, 8))[ward] + rng.normal(0, 0.1, (150, 8))).ravel()
    patient, hour = np.indices((150, 8)).reshape(2, -1)
    pulse = np.where((rng.random(len(truth)) < 0.7) & (hour != patient % 8), np.nan, truth)
    frame = pd.DataFrame({"id": patient, "t": hour, "pulse": pulse, "ward": np.array(list("ABC"))[ward[patient]]})
    helped, alone = (fill(frame, id="id", covariates=names)["pulse"] for names in ("ward", None))
    assert error(helped, pulse, truth) < 0.75 * error(alone, pulse, truth)


def test_a_model_gets_its_own_classes_from_data_with_others():
    frame = pd.DataFrame({"t": range(4), "y": [1.0, 2, 4, 3], "Ward": ["b", "new", None, "b"]})
    series = with_classes_of(["ward==a", "ward==b"], load_object(frame, {"covariates": "Ward"}))
    np.testing.assert_array_equal(series.covariates[0], [[0, 1], [0, 0], [np.nan, np.nan], [0, 1]])
