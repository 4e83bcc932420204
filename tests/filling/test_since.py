"""`since` and `until`."""

import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hpfilter_train import GapFiller, InputError, fill
from tests import helpers
from tests.helpers import station

SINCE = "2024-03-03"
QUICK = {"alpha": 10}


def test_since_returns_the_last_rows_of_the_whole_fill():
    table = station(72).sample(frac=1, random_state=0)
    whole = fill(table, flag=True, **QUICK)
    pd.testing.assert_frame_equal(fill(table, flag=True, since=SINCE, **QUICK), whole[whole["time"] >= SINCE])


@pytest.mark.parametrize(
    ("ending", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet), ("xlsx", pd.read_excel)]
)
def test_a_file_gets_and_counts_only_those_rows(tmp_path, capsys, ending, read):
    table, path = station(72), tmp_path / f"in.{ending}"
    getattr(table, f"to_{ending.replace('xlsx', 'excel')}")(path, index=False)
    written = read(helpers.fill(path, "--alpha", 10, "--since", SINCE, output=f"out.{ending}"))
    np.testing.assert_allclose(written["temp"], fill(table, **QUICK)["temp"][48:])
    assert f" {table[48:].isna().sum().sum()} cells filled" in "".join(capsys.readouterr())


def test_arrays_and_wide_tables_lose_their_earlier_steps():
    values = station(20).iloc[:, 1:].to_numpy()
    for array in (values[:, 0], values, np.stack([values, -values])):
        whole, last = fill(array, flag=True, **QUICK), fill(array, flag=True, since=15, **QUICK)
        for name, cells in whole.items():
            np.testing.assert_array_equal(last[name], cells[:, 15:] if array.ndim == 3 else cells[15:])
    wide = pd.DataFrame({"country": ["A"], "2000": [1.0], "2001": [2.0], "2002": [None], "2003": [4.0]})
    expected = pd.DataFrame({"country": ["A"], "2002": [3.0], "2003": [4.0]})
    pd.testing.assert_frame_equal(fill(wide, since=2002, **QUICK), expected)


@pytest.mark.parametrize("output", ["out.nc", "out.zarr"])
def test_a_cube_loses_its_earlier_dates(tmp_path, output):
    cube = helpers.cube((12, 3, 2))
    cube.to_netcdf(tmp_path / "in.nc")
    flags, since = ("--alpha", 10, "--quality", "none"), str(cube["date"].values[8])
    whole = xr.load_dataset(helpers.fill(tmp_path / "in.nc", *flags, output="whole.nc"))
    last = xr.load_dataset(helpers.fill(tmp_path / "in.nc", *flags, "--since", since, output=output))
    xr.testing.assert_equal(last, whole.isel(date=slice(8, None)))


def test_the_times_are_local_unless_they_have_an_offset():
    level = pd.Series(np.arange(72.0), pd.date_range("2024-03-30", periods=72, freq="h", tz="Europe/Berlin"))
    midnight = pd.Timestamp("2024-04-01", tz="Europe/Berlin")
    assert fill(level, since="2024-04-01", **QUICK).index[0] == midnight
    assert fill(level, since="2024-03-31 22:00Z", **QUICK).index[0] == midnight
    assert fill(level[:20], every="1h", until="2024-04-01", **QUICK).index[-1] == midnight


@pytest.mark.parametrize("one_sided", [False, True])
def test_until_fills_a_silent_station_from_the_others(one_sided):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(
        {"time": pd.date_range("2024-03-01", periods=200, freq="h"), "level": rng.normal(size=200).cumsum()}
    )
    noisy = truth.assign(level=truth["level"] + rng.normal(0, 0.05, 200))
    table = pd.concat([truth.assign(site="a"), noisy[:180].assign(site="b")], ignore_index=True)
    times = {"since": truth["time"][180], "until": "2024-03-09 09:00"}
    filled = fill(table, id="site", every="1h", one_sided=one_sided, **times)
    assert filled.groupby("site").size().tolist() == [22, 22]
    assert filled["level"].notna().all()
    errors = filled["level"][22:42].to_numpy() - truth["level"][180:]
    assert errors.abs().mean() < 0.3 * (truth["level"][180:] - truth["level"][179]).abs().mean()


def test_until_extends_or_ends_a_cube():
    line = xr.DataArray(np.arange(8.0)[:, None, None] * np.ones((2, 2)), {"time": np.arange(8)}, ("time", "y", "x"))
    np.testing.assert_allclose(fill(line, every=1, since=6, until=10, **QUICK)[:, 0, 0], [6, 7, 8, 9, 10])
    np.testing.assert_allclose(fill(line, every=1, until=2, **QUICK)[:, 0, 0], [0, 1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "2025-01-01"}, "after the data, which end at 2024-03-01 23:00"),
        ({"since": "01/03/2024"}, "Give a date such as"),
        ({"until": "2025-01-01"}, "Add a step"),
        ({"until": "2023-01-01", "every": "1h"}, "before the data"),
        ({"since": "2024-03-05", "until": "2024-03-04", "every": "1h"}, "No time of the grid"),
        ({"until": "2224-03-01", "every": "1h"}, "2224-03-01 lies far"),
    ],
)
def test_times_that_cannot_be_meant_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fill(station(24), **options)


def test_a_transformer_keeps_its_rows():
    with pytest.raises(InputError, match="since"):
        GapFiller(since=3).fit(np.ones((5, 1)))


def test_a_week_of_the_nightly_recipe_adds_up_to_one_fill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (helpers.ROOT / "docs" / "nightly.md").read_text()
    [recipe] = [line for line in manual.splitlines() if line.startswith("hpfilter fill ")]
    north, south = (station(240, seed).assign(station=name) for seed, name in enumerate(["north", "south"]))
    # The south is silent for two days, and for one evening the north is too.
    table = pd.concat([north.drop(range(138, 144)), south.drop(range(110, 160))]).sort_values("time", kind="stable")
    nights = []
    for day in pd.date_range("2024-03-04", periods=7):
        table[table["time"] < day + pd.Timedelta("1D")].to_csv("stations.csv", index=False)
        assert helpers.hpfilter(*shlex.split(recipe.replace("$DAY", f"{day:%Y-%m-%d}"))[1:]) == 0
        nights.append(pd.read_csv(f"filled_{day:%Y-%m-%d}.csv", parse_dates=["time"]))
    columns = [name + ending for name in ("temp", "rh") for ending in ("", "_lower", "_upper")]
    published = pd.concat(nights).sort_values(["station", "time"])[columns]
    whole = fill(table, id="station", channels="temp,rh", one_sided=True, interval=0.95, every="1h", since="2024-03-04")
    assert published.count().tolist() == [2 * 7 * 24] * 6
    np.testing.assert_allclose(published, whole[columns], rtol=1e-9)
