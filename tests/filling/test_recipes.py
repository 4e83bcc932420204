"""The manual's recipes, on made-up files."""

import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.helpers import ROOT, hpfilter
from tests.io.rasters import write_scenes

MANUAL = (ROOT / "docs" / "filling.md").read_text()


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_recipe(source):
    [line] = [line for line in MANUAL.splitlines() if line.startswith(f"hpfilter fill {source} ")]
    assert hpfilter(*shlex.split(line)[1:]) == 0


def test_a_flux_tower():
    rng, times = np.random.default_rng(0), pd.date_range("2024-06-01", periods=480, freq="30min")
    light = np.maximum(-np.cos(2 * np.pi * np.arange(480) / 48), 0) * rng.uniform(300, 900, 10).repeat(48)
    truth, bad = 3 - light / 40 + rng.normal(0, 0.3, 480), (np.arange(480) // 40 == 5) | (rng.random(480) < 0.1)
    columns = {"TIMESTAMP_START": times.strftime("%Y%m%d%H%M"), "TIMESTAMP_END": times.shift(1).strftime("%Y%m%d%H%M")}
    columns |= {"NEE": np.where(bad, 40, truth), "NEE_QC": 2 * bad, "LE": light / 3 + rng.normal(0, 5, 480), "LE_QC": 0}
    tower = pd.DataFrame(columns | {"SW_IN": light, "TA": np.where(np.arange(480) == 7, -9999, 15 + light / 90)})
    tower.to_csv("tower.csv", index=False)
    run_recipe("tower.csv")
    result = pd.read_csv("tower_filled.csv")
    assert np.abs(result["NEE"] - truth)[bad].mean() < 0.6
    assert pd.Series(truth).between(result["NEE_lower"], result["NEE_upper"])[bad].mean() > 0.85
    untouched = ["TIMESTAMP_END", "NEE_QC", "LE", "SW_IN", "TA"]
    pd.testing.assert_frame_equal(result[untouched], pd.read_csv("tower.csv")[untouched])


def write_weather():
    rng, hours = np.random.default_rng(1), np.arange(360)
    temp = 12 + 6 * np.sin(2 * np.pi * hours / 24)
    columns = {"temp": temp + rng.normal(0, 0.2, 360), "rh": np.minimum(130 - 4 * temp, 100)}
    columns |= {"wind_dir": rng.normal(0, 12, 360) % 360, "rain": np.where(hours % 90 < 4, 1.5, 0)}
    weather = pd.DataFrame(columns, pd.date_range("2024-03-01", periods=360, freq="h", name="time"))
    weather.mask(rng.random(weather.shape) < 0.05).drop(weather.index[200:230]).to_csv("weather.csv")
    return temp


def test_a_weather_station():
    temp = write_weather()
    run_recipe("weather.csv")
    skipped = pd.read_csv("weather_filled.csv")[200:230]
    assert skipped["temp_filled"].all()
    assert np.abs(skipped["temp"] - temp[200:230]).max() < 1
    assert (np.abs(skipped["wind_dir"] - 180) > 150).all()
    # It rains 6 mm in 4 of every 90 hours.
    assert (skipped["rain"] > 0).sum() <= 4
    assert skipped["rain"].sum() < 6
    assert skipped["rh"].max() <= 100


def test_the_python_example():
    write_weather()
    names = {}
    exec(MANUAL.split("```python\n")[1].split("```")[0], names)
    assert names["pipeline"].score(names["weather"][["rh", "rain"]], names["filled"]["temp"]) > 0.9


def test_a_landsat_folder(tmp_path):
    scene = "LC08_L2SP_190026_{day:%Y%m%d}_20220101_02_T1"
    write_scenes(tmp_path / "landsat", f"{scene}/{scene}_{{band}}.TIF", ("SR_B4", "SR_B5", "QA_PIXEL"))
    run_recipe("landsat")
    cube = xr.load_dataset("cube.nc")
    days = (cube["time"] - np.datetime64("2021-01-01")) / np.timedelta64(1, "D")
    assert len(days) > 5
    assert (np.diff(days) == 10).all()
    assert days[0] % 10 == 0
    assert cube["SR_B5"].notnull().all()


def test_a_world_bank_table(tmp_path):
    header = '"Country Name","Country Code","Indicator Name","2000","2001","2002","2003","2004",'
    rows = ['"Arland","ARL","Rate","","5","","7","",', '"Borvia","BOR","Rate","10","11","","13","14",']
    (tmp_path / "indicators.csv").write_text("\n".join(['"Data Source","Made up",', "", header, *rows]))
    run_recipe("indicators.csv")
    result = pd.read_csv("indicators_filled.csv").filter(like="200")
    np.testing.assert_allclose(result, [[np.nan, 5, 6, 7, np.nan], [10, 11, 12, 13, 14]])
