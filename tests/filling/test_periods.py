"""Sums and means over periods, and the stop for a grid that is coarser than the data."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hpfilter_train import fill
from hpfilter_train.errors import InputError
from hpfilter_train.methods.linear import Linear
from tests import helpers
from tests.filling.test_draws import hourly, outages, wandering


def noise(index):
    return pd.DataFrame({"x": np.random.default_rng(0).normal(5, 1, len(index))}, index.rename("time"))


def test_daily_intervals_cover_and_sums_lose_the_bias_of_the_median():
    rng, rows = np.random.default_rng(0), 24 * 400
    truth = hourly(x=np.exp(0.5 * wandering(rng, rows, 0.9) + 0.7 * rng.standard_normal(rows)))
    gaps = outages(rows, 14, 59)
    given = truth.mask(gaps[:, None])
    days, true = fill(given, sum="1D", interval=0.9), truth["x"].resample("D").sum()
    assert list(days) == ["x", "x_filled", "x_covered", "x_lower", "x_upper"]
    assert np.allclose(days["x_filled"], given["x"].isna().resample("D").mean())
    has_gaps = days["x_filled"] > 0
    assert 0.85 <= true.between(days["x_lower"], days["x_upper"])[has_gaps].mean() <= 0.95
    assert np.allclose(days.loc[~has_gaps, ["x", "x_lower", "x_upper"]].T, true[~has_gaps])
    unit = gaps.sum() * truth["x"].std()
    assert abs(days["x"].sum() - true.sum()) / unit < 0.06
    assert (true.sum() - fill(given)["x"].sum()) / unit > 0.12


@pytest.mark.parametrize(
    ("index", "period", "rule", "covered"),
    [
        (pd.date_range("2024-03-29 06:30", "2024-04-01 23:30", freq="h", tz="Europe/Berlin"), "1D", "D", [0.75, 1]),
        (pd.date_range("2024-10-25", "2024-10-27 23:00", freq="h", tz="Europe/Berlin"), "1D", "D", [1, 1]),
        (pd.date_range("2024-01-17 09:00", "2024-04-15 09:00", freq="D"), "1M", "MS", [15 / 31, 0.5]),
        (pd.date_range("2020-02-01", "2023-11-01", freq="MS"), "1Y", "YS", [11 / 12, 11 / 12]),
        (pd.date_range("2020-01-31", "2023-12-31", freq="ME"), "1Q", "QS", [1, 1]),
        (pd.bdate_range("2024-01-01", "2024-03-29"), "1M", "MS", [1, 1]),
        (pd.date_range("2024-01-03", "2024-02-04", freq="D"), "1W", "W-MON", [5 / 7, 1]),
    ],
)
def test_periods_follow_the_calendar_and_an_incomplete_one_is_marked(index, period, rule, covered):
    given = noise(index)
    sums = fill(given, Linear(), sum=period)
    expected = given["x"].resample(rule, closed="left", label="left").sum()
    assert sums.index.tolist() == expected.index.tolist()
    assert np.allclose(sums["x"], expected)
    assert np.allclose(sums["x_covered"], [covered[0], *[1] * (len(sums) - 2), covered[1]])
    assert not sums["x_filled"].any()


def test_an_origin_shifts_the_periods_and_since_picks_among_them():
    given = noise(pd.date_range("2020-01-01", "2022-12-01", freq="MS"))
    years = fill(given, Linear(), mean="1Y", origin="2030-10-01", since="2020-01-01")
    assert years.index.strftime("%Y-%m").tolist() == ["2020-10", "2021-10", "2022-10"]
    assert years["x"].iloc[0] == pytest.approx(given["x"]["2020-10":"2021-09"].mean())


def test_uneven_steps_are_weighted_by_time():
    hours = np.r_[np.sort(np.random.default_rng(0).uniform(0, 6, 60)), 0, 9.3, 14.1, 20.2, 24, 31.7]
    given = pd.DataFrame({"hour": hours, "ramp": hours, "rain": hours % 1}).sort_values("hour")
    options = {"time": "hour", "kind": "rain=amount,ramp=plain", "merge_within": 0}
    assert fill(given, Linear(), mean=24, **options)["ramp"][0] == pytest.approx(12)
    assert fill(given, Linear(), sum=24, **options)["rain"].sum() == pytest.approx(given["rain"].sum())


def test_absent_rows_count_as_filled_and_cells_that_stay_empty_as_not_covered():
    whole = noise(pd.date_range("2024-01-01", periods=240, freq="h"))
    given = whole.drop(whole.index[[*range(30, 33), *range(84, 120)]])
    days = fill(given, Linear(), sum="1D", max_gap="6h")
    assert days["x_filled"].iloc[1] == 3 / 24
    assert days["x"].iloc[1] == pytest.approx(whole["x"][24:48].sum(), abs=6)
    assert days["x_covered"].iloc[2:6].tolist() == [1, 0.5, 0, 1]
    assert days["x"].iloc[3] == pytest.approx(whole["x"][72:84].sum())
    assert np.isnan(days["x"].iloc[4])


def test_each_kind_is_summed_in_its_own_way(tmp_path, capsys):
    step = np.arange(96)
    given = hourly(wd=np.where(step % 2, 350.0, 20), kwh=2.0 * (step % 60), on=step % 4 // 3, state=step // 30 * 7)
    given.iloc[40:43, 1] = np.nan
    given.assign(site="A", note=[f"row {row}" for row in step]).to_csv(tmp_path / "in.csv")
    flags = ("--kind", "wd=angle,kwh=total,on=code,state=code", "--channels", "wd,kwh,on,state", "--order", 1)
    sums = pd.read_csv(helpers.fill(tmp_path / "in.csv", "--sum", "1D", *flags))
    assert "has no sum: wd, state" in capsys.readouterr().err
    assert sums[["wd", "state"]].isna().all(axis=None)
    assert sums["kwh"].tolist() == pytest.approx([48, 48, 46, 46])
    assert sums["on"].tolist() == [6] * 4
    assert sums["site"].tolist() == ["A"] * 4
    assert "note" not in sums
    means = pd.read_csv(helpers.fill(tmp_path / "in.csv", "--mean", "1D", *flags))
    assert means["wd"].tolist() == pytest.approx([5] * 4)


def test_series_of_different_lengths_get_their_own_periods():
    given = pd.concat([helpers.station(rows, seed).assign(site=seed) for seed, rows in enumerate((96, 60))])
    means = fill(given.reset_index(drop=True), Linear(), id="site", mean="1D", std=True, samples=2)
    expected = fill(given.reset_index(drop=True), Linear(), id="site").groupby(
        ["site", pd.Grouper(key="time", freq="D")]
    )
    assert np.allclose(means["temp"], expected["temp"].mean(), atol=0.15)
    assert means["temp_covered"].tolist() == [1] * 6 + [0.5]
    assert (np.abs(means["temp_sample2"] - means["temp"]) <= 5 * means["temp_std"]).all()


def test_a_cube_s_sums_leave_its_packing(tmp_path):
    given = helpers.cube((40, 3, 3))[["nir"]].assign_coords(date=pd.date_range("2021-01-01", periods=40))
    given.to_netcdf(tmp_path / "in.nc")
    flags = ("--sum", "1M", "--interval", 0.9, "--order", 2)
    sums = xr.load_dataset(helpers.fill(tmp_path / "in.nc", *flags, output="sums.nc"))
    values = xr.load_dataset(tmp_path / "in.nc")["nir"]
    assert np.allclose(sums["nir"], fill(values, order=2).resample(date="MS").sum(), rtol=0.01)
    assert sums["nir"].max() > 2**15 * 1e-4
    assert np.allclose(sums["nir_filled"], values.isnull().resample(date="MS").mean())
    assert ((sums["nir_lower"] <= sums["nir"]) & (sums["nir"] <= sums["nir_upper"])).all()
    assert sums["nir"].attrs["cell_methods"] == "date: sum"


def test_memory_does_not_grow_with_the_draws():
    given = noise(pd.date_range("2024-01-01", periods=8000, freq="h")).mask(outages(8000, 3, 200)[:, None])

    def peak(samples):
        tracemalloc.start()
        fill(given, Linear(), sum="1Y", samples=samples)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) < 1.5 * peak(2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sum": "1D", "mean": "1D"}, "sum does not go with mean"),
        ({"sum": "1D", "every": "1h"}, "each sets the rows"),
        ({"mean": "10min"}, "shorter than the data's step"),
        ({"mean": "1Y", "since": "2024-03-02"}, "No period starts"),
    ],
)
def test_periods_that_cannot_be_given_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        fill(helpers.station(100), **options)


def test_a_coarse_grid_stops_where_it_would_skip_a_cycle_or_an_amount():
    rng, hours = np.random.default_rng(0), np.arange(240)
    given = hourly(
        temp=2 * np.sin(2 * np.pi * hours / 24) + wandering(rng, 240),
        rain=rng.exponential(1, 240) * (rng.random(240) < 0.1),
        level=wandering(rng, 240, 0.99),
    )
    with pytest.raises(InputError, match=r"cycle of about 1 day in 'temp'.*mean='1D' or sum='1D'"):
        fill(given["temp"], Linear(), every="1D")
    with pytest.raises(InputError, match="amounts in 'rain'"):
        fill(given["rain"], Linear(), every="3h")
    assert len(fill(given["temp"], Linear(), every="3h")) == 80
    assert len(fill(given["level"], Linear(), every="1D")) == 10
    assert len(fill(given["temp"], every="1D", period="5D", smooth=True)) == 10


def test_months_without_a_row_get_no_interval_and_respect_the_longest_gap():
    rng = np.random.default_rng(0)
    days = np.sort(np.r_[rng.uniform(0, 88, 40), rng.uniform(245, 360, 50)])
    data = pd.DataFrame({"x": rng.normal(size=90)}, pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D").round("s"))
    summer = slice("2023-04", "2023-08")
    result = fill(data, order=1, mean="1M", interval=0.9).loc[summer]
    assert result["x"].notna().all()
    assert result["x_lower"].isna().all()
    assert fill(data, order=1, mean="1M", max_gap="20D").loc[summer, "x"].isna().all()


def test_weekly_totals_beside_daily_ones_are_not_summed_as_daily():
    daily = pd.Series(np.random.default_rng(0).exponential(size=140), pd.date_range("2023-01-02", periods=140))
    data = pd.DataFrame({"a": daily, "b": daily.resample("W").sum()})
    with pytest.raises(InputError, match=r"'b' in series .* every 7 steps"):
        fill(data, sum="1Y", kind="amount")


def test_a_series_of_one_row_has_its_mean():
    times = pd.date_range("2023-01-02", periods=12, freq="7D")
    data = pd.DataFrame({"site": ["a"] * 12 + ["b"], "time": [*times, times[1]], "x": [*np.sin(np.arange(12)), 5.0]})
    assert fill(data, order=1, mean="1M").query("site == 'b'")["x"].tolist() == pytest.approx([5])


@pytest.mark.parametrize("days", [np.arange(0, 365, 7), np.r_[0, 3, 11:365:7.5, 364]], ids=["weekly", "uneven"])
def test_the_sum_of_an_amount_loses_no_part_of_the_last_row(days):
    rain = np.random.default_rng(0).exponential(size=len(days))
    data = pd.DataFrame({"rain": rain}, pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D"))
    assert fill(data, order=1, sum="1Y", kind="amount")["rain"].tolist() == pytest.approx([rain.sum()])


def test_the_closing_message_counts_the_cells_of_the_file(tmp_path, capsys):
    table = noise(pd.bdate_range("2024-01-01", periods=106)).mask(outages(106)[:, None])
    table.to_csv(tmp_path / "in.csv")
    helpers.fill(tmp_path / "in.csv", "--sum", "1M", "--order", 1)
    assert " 24 cells filled" in capsys.readouterr().out
    helpers.cube((40, 3, 3))[["nir"]].to_netcdf(tmp_path / "in.nc")
    cube = xr.load_dataset(tmp_path / "in.nc")
    helpers.fill(tmp_path / "in.nc", "--mean", "1Y", "--order", 1, output="means.nc")
    assert f" {int(cube['nir'].isnull().sum())} cells filled" in capsys.readouterr().out


@pytest.mark.parametrize("memory", [0.0, 0.95])
def test_the_interval_of_uneven_steps_holds_what_lies_between_the_rows(memory):
    rng, rows = np.random.default_rng(0), 24 * 400
    truth = hourly(x=wandering(rng, rows, memory))
    given = truth[~outages(rows, 9, 23)]
    given = given.set_axis(given.index + pd.to_timedelta(rng.integers(0, 900, len(given)), "s")).rename_axis("time")
    days = fill(given, Linear(), mean="1D", interval=0.9)
    # The resampled rows jump where the data skip steps, so a smooth series gets a slightly wide interval.
    assert 0.85 <= truth["x"].resample("D").mean().between(days["x_lower"], days["x_upper"]).mean() <= 0.97


def test_the_means_of_uneven_steps_keep_their_bounds():
    rng = np.random.default_rng(0)
    given = pd.DataFrame({"hour": rng.exponential(size=300).cumsum(), "x": rng.normal(size=300).clip(0)})
    means = fill(given, Linear(), time="hour", mean=4, samples=20, kind="x=plain", bounds="x=0:9", merge_within=0)
    assert means.filter(like="sample").min(axis=None) == 0
