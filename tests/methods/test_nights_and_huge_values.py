"""Facts about the data that hold for the blend and for trained models alike."""

import numpy as np
import pandas as pd
import pytest

from hpfilter_train import fill
from hpfilter_train.methods.huge_values import huge_cells
from tests import helpers

HOURS = np.arange(24 * 30)
NIGHT = (HOURS % 24 <= 5) | (HOURS % 24 >= 19)
GAPS = (HOURS % 170 > 140) | (HOURS % 31 == 7)


def hourly(**columns):
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.date_range("2024-05-01", periods=len(frame), freq="h"))


def sunlight(rng):
    clear_sky = np.where(NIGHT, 0, 800 * np.sin(np.pi * (HOURS % 24 - 5) / 14))
    return clear_sky * rng.uniform(0.2, 1, 30).repeat(24) * rng.uniform(0.8, 1, len(HOURS))


def test_nights_are_dark_under_any_name():
    light = sunlight(np.random.default_rng(0))
    result = fill(hourly(a=np.where(GAPS, np.nan, light)), interval=0.95)
    assert (result.loc[GAPS & NIGHT, ["a", "a_lower", "a_upper"]] == 0).all(axis=None)
    assert (result.loc[GAPS & (HOURS % 24 == 12), "a"] > 100).all()


def test_nights_keep_a_sensor_s_offset():
    rng = np.random.default_rng(1)
    light = sunlight(rng) - rng.uniform(0.5, 2.5, len(HOURS))
    result = fill(hourly(a=np.where(GAPS, np.nan, light)), interval=0.95)[GAPS & NIGHT]
    assert result["a"].between(-2.5, -0.5).all()
    assert ((result["a_lower"] <= light[GAPS & NIGHT]) & (light[GAPS & NIGHT] <= result["a_upper"])).mean() > 0.9


def test_a_machine_that_runs_through_one_night_is_not_switched_off():
    power = np.where(NIGHT, 0, 100.0) * np.random.default_rng(2).uniform(0.9, 1, len(HOURS))
    power[24 * 9 + 19 : 24 * 10 + 6] = 95
    power[24 * 10] = np.nan
    assert fill(hourly(a=power), kind="plain", missing="none")["a"].iloc[24 * 10] > 50


def test_rain_falls_at_an_hour_that_has_been_dry_so_far():
    rain = np.zeros(len(HOURS))
    rain[100:108] = [1, 2, 3, 4, np.nan, 4, 2, 1]
    assert fill(hourly(a=rain), kind="plain")["a"].iloc[104] > 2


@pytest.mark.filterwarnings("error:The data are unlike")
def test_a_model_keeps_the_nights_dark(tmp_path, without_plots):
    frame = hourly(a=np.where(GAPS, np.nan, sunlight(np.random.default_rng(3))))
    frame.to_csv(tmp_path / "in.csv", index_label="time")
    assert helpers.train(tmp_path / "run", "experiment=sensors", f"data.path={tmp_path / 'in.csv'}") == 0
    assert (fill(frame, tmp_path / "run")["a"][GAPS & NIGHT] == 0).all()


@pytest.mark.parametrize("way", ["blend", "stack", "network"])
def test_a_huge_value_is_kept_and_changes_no_fill(station_run, way):
    options = {} if way == "blend" else {"model": station_run, "network_only": way == "network"}
    without = helpers.station(300)
    without.loc[100:101, "temp"] = without.loc[200, "sun"] = np.nan
    huge = without.copy()
    huge.loc[100, "temp"], huge.loc[200, "sun"] = 1.234e12, -3e7
    result, expected = (fill(frame, interval=0.9, **options) for frame in (huge, without))
    assert result.loc[100, "temp"] == 1.234e12
    pd.testing.assert_frame_equal(result.drop([100, 200]), expected.drop([100, 200]))


def test_floods_and_cloudbursts_are_not_huge():
    rng = np.random.default_rng(4)
    flow, rain = rng.normal(20, 1, 500), np.where(rng.random(500) < 0.1, 0.1, 0)
    flow[200:207], rain[300] = [30, 90, 300, 900, 400, 100, 40], 60
    assert not huge_cells(np.stack([flow, rain], axis=1)[None]).any()
    flow[[5, 9]], rain[7] = [1e6, -1e12], 1e9
    assert np.argwhere(huge_cells(np.stack([flow, rain], axis=1)[None])[0]).tolist() == [[5, 0], [7, 1], [9, 0]]
