"""Regular grids: local time, origins, calendars, and the rows that a file lacks."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hpfilter_train
from hpfilter_train import InputError
from hpfilter_train.methods import Context, Estimate
from hpfilter_train.methods.linear import Linear
from tests.helpers import fill, refused

nan = np.nan
BERLIN = "Europe/Berlin"


def ramp(times, **columns):
    return pd.DataFrame({"time": times, "x": np.arange(len(times), dtype=float), **columns})


def regridded(frame, every, **options):
    return hpfilter_train.fill(frame, Linear(), every=every, **options)


def days_of(frame):
    return frame["time"].dt.strftime("%m-%d").tolist()


def saved(frame, folder):
    frame.to_csv(folder / "in.csv", index=False)
    return folder / "in.csv"


class HourMean:
    """Knows the daily cycle, from all series together."""

    context = Context.ALL

    def fit(self, series):
        return self

    def predict(self, series):
        hours = np.broadcast_to(series.dates, series.values.shape[:2]).astype("datetime64[h]").astype(int) % 24
        means = np.array([np.nanmean(series.values[hours == hour], axis=0) for hour in range(24)])
        return Estimate(means[hours])


@pytest.mark.parametrize("start", ["2024-03-20", "2024-10-20"])
@pytest.mark.parametrize(("every", "frequency"), [("1D", "D"), ("1W", "7D"), ("1M", pd.DateOffset(months=1))])
def test_days_weeks_and_months_keep_local_time_and_the_zone(start, every, frequency):
    local = pd.Series(pd.date_range(start, periods=6 if every != "1D" else 20, freq=frequency).tz_localize(BERLIN))
    result = regridded(ramp(local).drop(index=[2]), every)
    assert str(result["time"].dt.tz) == BERLIN
    assert result["time"].tolist() == local.tolist()
    np.testing.assert_allclose(result["x"], np.arange(len(local)), atol=0.05)


def test_text_with_offsets_keeps_local_midnight_and_the_last_day(tmp_path):
    whole = ramp(pd.date_range("2024-03-28", "2024-04-04", tz=BERLIN))
    result = pd.read_csv(fill(saved(whole.drop(index=[2, 5]), tmp_path), "--every", "1D"))
    assert result["time"].tolist() == whole["time"].astype(str).tolist()
    np.testing.assert_allclose(result["x"], whole["x"], atol=0.05)


def test_hours_stay_equally_long_through_a_clock_change():
    whole = ramp(pd.date_range("2024-10-26 22:00", periods=9, freq="h", tz=BERLIN))
    result = regridded(whole.drop(index=[4, 5]), "1h")
    assert result["time"].tolist() == whole["time"].tolist()
    np.testing.assert_allclose(result["x"], whole["x"])


def test_each_site_keeps_the_midnight_of_its_own_offset(tmp_path):
    rows = [
        (site, f"2024-01-0{day} 00:00:00{zone}", day)
        for site, zone in (("a", "+01:00"), ("b", "-05:00"))
        for day in (1, 2, 4)
    ]
    source = saved(pd.DataFrame(rows, columns=["site", "time", "x"]), tmp_path)
    result = pd.read_csv(fill(source, "--every", "1D"))
    assert result["time"].str[11:].tolist() == ["00:00:00+01:00"] * 4 + ["00:00:00-05:00"] * 4
    np.testing.assert_allclose(result["x"], [1, 2, 3, 4] * 2, atol=0.01)


@pytest.mark.parametrize("origin", ["2021-01-01", "2020-01-07", pd.Timestamp("2021-01-01")])
def test_tiles_share_their_dates_from_an_origin(origin):
    tiles = [ramp(pd.date_range(start, "2021-02-05", freq="5D")) for start in ("2021-01-03", "2021-01-08")]
    for tile in tiles:
        assert days_of(regridded(tile, "10D", origin=origin)) == ["01-01", "01-11", "01-21", "01-31"]


@pytest.mark.parametrize(
    ("every", "origin", "expected"),
    [
        ("1M", None, ["01-15", "02-15"]),
        ("1M", "2023-11-01", ["01-01", "02-01", "03-01"]),
        ("1M", "2023-11-30", ["12-31", "01-31", "02-29"]),
        ("1M", "2024-01-30", ["01-30", "02-29"]),
        ("dekad", None, ["01-11", "01-21", "02-01", "02-11", "02-21", "03-01"]),
        ("dekad", "2024-02-05", ["02-11", "02-21", "03-01"]),
        ("10B", None, ["01-15", "01-29", "02-12", "02-26"]),
    ],
)
def test_calendars(every, origin, expected):
    daily = ramp(pd.date_range("2024-01-15", "2024-03-05"))
    assert days_of(regridded(daily, every, origin=origin)) == expected


def test_plain_numbers_take_an_origin_and_lose_no_step_to_rounding():
    frame = ramp(np.round(np.arange(3, 13) * 0.1, 1))
    np.testing.assert_allclose(regridded(frame, 0.1, origin=0)["x"], np.arange(10))
    np.testing.assert_allclose(regridded(frame, 0.5, origin=0)["time"], [0, 0.5, 1])


def test_durations_take_lengths_with_units():
    whole = ramp(pd.to_timedelta(np.arange(8), "h"))
    result = hpfilter_train.fill(whole.drop(index=3), every="1h", max_gap="3h", period="4h")
    assert result["time"].tolist() == whole["time"].tolist()
    np.testing.assert_allclose(result["x"], whole["x"], atol=1e-9)


def test_business_days_add_no_weekend(tmp_path, capsys):
    whole = ramp(pd.bdate_range("2024-03-04", "2024-03-15"))
    source = saved(whole.drop(index=3), tmp_path)
    fill(source)
    assert "1 row is absent from the regular times. --every 1B" in capsys.readouterr().err
    assert pd.read_csv(fill(source, "--every", "1B"))["time"].tolist() == whole["time"].astype(str).tolist()


def test_a_cube_takes_dekads():
    times = pd.date_range("2024-01-03", periods=12, freq="5D")
    cube = xr.DataArray(np.arange(12.0)[:, None, None] * np.ones((2, 2)), {"time": times}, ("time", "y", "x"))
    result = regridded(cube, "dekad", inside=True)
    assert result["time"].dt.day.values.tolist() == [1, 11, 21, 1, 11, 21]
    np.testing.assert_allclose(result[:3, 0, 0], [nan, 1.6, 3.6], rtol=1e-6)


def test_a_row_before_a_series_starts_is_flagged_as_filled_or_left_empty():
    early = ramp(pd.date_range("2021-01-01", "2021-01-19"), site="A")
    both = pd.concat([early, ramp(pd.date_range("2021-01-10", "2021-01-19"), site="B")])
    assert regridded(both, "5D", flag=True).query("site == 'B'")["x_filled"].tolist() == [True, False, False]
    np.testing.assert_array_equal(regridded(both, "5D", inside=True).query("site == 'B'")["x"], [nan, 1, 6])


@pytest.mark.parametrize("every", [None, "12h"])
def test_inside_leaves_the_ends_of_each_channel_empty(every):
    frame = ramp(pd.date_range("2024-01-01", periods=7), late=[nan, nan, 1, nan, 3, 4, nan])
    result = regridded(frame, every, inside=True, std=True).set_index("time")
    assert result["x"].notna().all()
    within = (result.index >= "2024-01-03") & (result.index <= "2024-01-06")
    assert result["late"].notna().tolist() == result["late_std"].notna().tolist() == within.tolist()


def test_a_spike_is_announced_unless_all_is_smoothed(tmp_path, capsys):
    source = saved(ramp(pd.date_range("2024-01-01", periods=9, freq="5D")), tmp_path)
    fill(source, "--every", "2D")
    assert "spike. --smooth" in capsys.readouterr().err
    fill(source, "--every", "2D", "--smooth")
    assert "spike" not in capsys.readouterr().err


def test_restoring_a_few_absent_rows_announces_no_spike(tmp_path, capsys):
    fill(saved(ramp(pd.date_range("2024-01-01", periods=9).delete(4)), tmp_path), "--every", "1D")
    assert "spike" not in capsys.readouterr().err


def test_absent_rows_are_counted(tmp_path, capsys):
    whole = ramp(pd.date_range("2024-06-01", periods=96, freq="h"))
    fill(saved(whole.drop(index=range(20, 50)), tmp_path))
    assert "30 rows are absent from the regular times. --every 1h" in capsys.readouterr().err
    fill(saved(whole, tmp_path))
    assert "absent" not in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["one series", "ragged", "cube"])
def test_the_method_fills_absent_rows_with_what_it_knows(layout):
    whole = ramp(pd.date_range("2024-06-01", periods=120, freq="h"), site="a")
    whole["x"] = np.sin(whole["x"] / 24 * 2 * np.pi)
    data = whole.drop(index=range(20, 70))
    if layout == "ragged":
        data = pd.concat([data, whole.assign(site="b").drop(index=range(90, 100))])
    if layout == "cube":
        data = data.set_index(["time", "site"]).to_xarray()
    result = np.asarray(hpfilter_train.fill(data, HourMean(), every="1h")["x"]).reshape(-1, 120)
    np.testing.assert_allclose(result, np.broadcast_to(whole["x"], result.shape), atol=1e-6)


def test_independent_keeps_series_apart_for_a_method_that_would_mix_them():
    times = pd.date_range("2024-06-01", periods=48, freq="h")
    both = pd.concat([ramp(times, site="a").assign(x=1.0).drop(index=5), ramp(times, site="b").assign(x=9.0)])
    assert hpfilter_train.fill(both, HourMean(), every="1h")["x"][5] > 5
    assert hpfilter_train.fill(both, HourMean(), every="1h", independent=True)["x"][5] == 1


def test_each_kind_keeps_its_rule_between_the_steps():
    frame = pd.DataFrame({"time": [0, 3, 6], "a": [350, 20, 50], "c": [3, 95, 3], "t": [90, 3, 9], "r": [0, 6, 0]})
    result = regridded(frame, 1, kind="a=angle,c=code,t=total,r=amount")
    np.testing.assert_allclose(result["a"], [350, 0, 10, 20, 30, 40, 50], atol=1e-9)
    assert result["c"].tolist() == [3, 3, 95, 95, 95, 3, 3]
    assert result["t"][:4].tolist() == [90, 90, 90, 3]
    assert (result["r"] > 0).tolist() == [False, False, True, True, True, False, False]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_rows_outside_a_filter_come_back_after_the_grid(tmp_path, output):
    frame = ramp(pd.date_range("2021-01-01", periods=12), craft=["L7", "L8"] * 6)
    frame.loc[5, "x"] = nan
    target = fill(saved(frame, tmp_path), "--where", "craft=L8", "--every", "2D", "--flag", output=output)
    result = pd.read_csv(target) if output == "out.csv" else pd.read_parquet(target)
    np.testing.assert_allclose(result["x"], [*range(1, 12, 2), *range(0, 12, 2)], atol=1e-6)
    assert pd.to_datetime(result["time"]).dt.day.tolist() == [*range(2, 13, 2), *range(1, 13, 2)]
    assert result["craft"].tolist() == ["L8"] * 6 + ["L7"] * 6
    assert np.flatnonzero(result["x_filled"]).tolist() == [2]


def test_a_mistyped_year_is_named(tmp_path, capsys):
    frame = ramp(pd.date_range("2022-01-01", periods=96, freq="h"))
    frame.loc[30, "time"] = pd.Timestamp("2202-01-02 06:00")
    assert "2202-01-02 06:00" in refused(capsys, "fill", saved(frame, tmp_path), tmp_path / "o.csv", "--every", "1h")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"origin": "2024-01-01"}, "Add a step"),
        ({"every": "1D", "origin": "01/02/2024"}, "a date such as 2021-01-01"),
        ({"every": "1D", "origin": "2025-01-01"}, "after the data"),
        ({"every": "1D", "origin": "2024-01-08"}, "would be lost"),
    ],
)
def test_an_origin_that_cannot_work_is_refused(options, message):
    sites = [ramp(pd.date_range("2024-01-01", periods=days), site=site) for site, days in (("a", 5), ("b", 10))]
    with pytest.raises(InputError, match=message):
        hpfilter_train.fill(pd.concat(sites), **options)


def test_intervals_of_huge_values_are_finite():
    values = 1e301 * np.array([1, 1.08, 1.09, nan, 0.92, 0.9, 0.97, nan, 1.1, 1.04, 0.95, 0.9])
    for options in ({}, {"order": 2}):
        assert np.isfinite(list(hpfilter_train.fill(values, std=True, interval=0.9, **options).values())).all()
