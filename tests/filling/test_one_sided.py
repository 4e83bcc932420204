"""The default fill from the past alone."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hpfilter_train import InputError, fill
from hpfilter_train.methods.linear import Linear
from tests.helpers import station


def hours(count):
    return pd.date_range("2024-03-01", periods=count, freq="h")


def in_runs(rng, rows, length=5, share=0.15):
    return (rng.random(rows // length + 1) < share).repeat(length)[:rows]


def network(seed, rows=150):
    """Stations whose later rows differ in all that a fill might learn from a whole file."""
    rng = np.random.default_rng(seed)
    step, late = np.arange(rows), np.arange(rows) >= 90
    weather = rng.normal(size=rows).cumsum() + 3 * np.sin(2 * np.pi * step / 24)
    parts = []
    for name, first, last in (("b", 0, rows), ("c", 0, 70), ("a", 60, rows), ("d", 120, rows)):
        columns = {
            "level": np.where(late, -50 * weather, 20 + weather + rng.normal(0, 0.3, rows)),
            "wd": (np.where(step < 40, 2, 40) * rng.normal(size=rows)).cumsum() % 360 - 180 * late,
            "state": np.where(late, rng.normal(size=rows), rng.integers(0, 2, rows)),
            "meter": rng.exponential(size=rows).cumsum(),
            "rain": np.where(late | (rng.random(rows) < 0.2), rng.exponential(size=rows), 0),
            "light": np.where((step % 24 < 12) | (step > 125), 5 + weather, np.nan),
            "new": np.where(late, weather, np.nan),
        }
        columns["level"][100] = 1.2e12
        frame = pd.DataFrame({key: np.where(in_runs(rng, rows), np.nan, own) for key, own in columns.items()})
        parts.append(frame.assign(site=name, time=hours(rows))[first:last])
    table = pd.concat(parts).sample(frac=0.95, random_state=seed)
    # The median step halves.
    dense = table[table["time"] >= hours(rows)[75]].assign(time=lambda rows: rows["time"] + pd.Timedelta("30min"))
    return pd.concat([table, dense]).sort_values(["time", "site"], ignore_index=True)


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, {"interval": 0.9, "std": True}),
        (1, {"every": "30min", "max_gap": "3h", "bounds": "rain=0:9", "interval": 0.5, "fill_absent": True}),
    ],
)
def test_later_rows_change_no_value_interval_or_empty_cell(seed, options):
    table = network(seed)

    def filled(rows):
        return fill(rows, one_sided=True, time="time", id="site", missing="none", flag=True, **options)

    whole = filled(table).set_index(["site", "time"])
    assert whole["level_filled"].sum() > 5
    for cut in np.random.default_rng(seed).integers([3, 30, 91], [30, 90, 140]):
        so_far = filled(table[table["time"] <= hours(150)[cut]].dropna(axis=1, how="all")).set_index(["site", "time"])
        pd.testing.assert_frame_equal(so_far, whole.loc[so_far.index, so_far.columns], rtol=1e-6, atol=1e-6)


def test_later_rows_change_no_kind_of_the_plain_smoother():
    table = network(2).query("site == 'b' and time.dt.minute == 0").drop(columns="site")
    options = {"one_sided": True, "alpha": 5, "smooth": True, "missing": "none", "channels": "wd,state,meter,rain"}
    pd.testing.assert_frame_equal(fill(table[:70], **options), fill(table, **options)[:70])


@pytest.mark.parametrize("shape", [(2, 2), (6, 6)])
def test_later_dates_change_nothing_in_a_cube(shape):
    rng = np.random.default_rng(0)
    values = np.sin(np.arange(50) / 3)[:, None, None] + rng.normal(0, 0.1, (50, *shape))
    given = np.where(rng.random(values.shape) < 0.3, np.nan, values)
    cube = xr.DataArray(given, {"time": pd.date_range("2020", periods=50, freq="5D")}, ("time", "y", "x"), name="ndvi")
    whole = fill(cube, one_sided=True, interval=0.9)
    xr.testing.assert_allclose(fill(cube[:31], one_sided=True, interval=0.9), whole.isel(time=slice(31)), atol=1e-6)
    assert whole["ndvi_lower"][20:].notnull().all()


def test_independent_series_are_filled_as_if_alone():
    values = np.stack([station(60, seed).iloc[:, 1:].to_numpy() for seed in (0, 1)])
    np.testing.assert_allclose(fill(values, one_sided=True, independent=True)[1], fill(values[1], one_sided=True))


@pytest.fixture(scope="module")
def scored():
    rng, rows = np.random.default_rng(0), 1500
    walk = rng.normal(size=rows).cumsum()
    truth = pd.DataFrame(index=hours(rows)).assign(
        cycle=5 * np.sin(2 * np.pi * np.arange(rows) / 24) + rng.normal(0, 0.5, rows),
        tide=np.sin(2 * np.pi * np.arange(rows) / 37) + rng.normal(0, 0.05, rows),
        upstream=walk,
        downstream=2 * walk + rng.normal(0, 0.2, rows),
        walk=rng.standard_t(3, rows).cumsum(),
        wd=(15 * np.arange(rows) + rng.normal(0, 5, rows)) % 360,
    )
    given = truth.apply(lambda column: column.mask(in_runs(rng, rows, 6, 0.2 * (column.name != "upstream"))))
    given.iloc[0] = truth.iloc[0]
    return truth, given, fill(given, one_sided=True, interval=0.9)


@pytest.mark.parametrize(("name", "most"), [("cycle", 0.3), ("tide", 0.4), ("downstream", 0.2), ("walk", 1.03)])
def test_it_beats_carrying_the_last_value_where_anything_can(scored, name, most):
    truth, given, filled = scored
    assert (filled[name] - truth[name]).abs().sum() < most * (given[name].ffill() - truth[name]).abs().sum()


def test_the_interval_covers_its_share(scored):
    truth, given, filled = scored
    names = ["cycle", "tide", "downstream", "walk"]
    covers = [
        truth[name].between(filled[f"{name}_lower"], filled[f"{name}_upper"])[given[name].isna()] for name in names
    ]
    # The errors of the first, poorer fits still widen it a little.
    assert 0.88 < pd.concat(covers).mean() < 0.97


def test_an_angle_goes_round_its_circle(scored):
    truth, given, filled = scored
    assert filled["wd"].between(0, 360).all()
    assert ((filled["wd"] - truth["wd"] + 180) % 360 - 180).abs()[given["wd"].isna()][50:].mean() < 10


def test_kinds_and_bounds_hold():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(index=hours(300)).assign(
        state=rng.choice([1, 5, 9], 30).repeat(10),
        meter=rng.exponential(size=300).cumsum(),
        rain=(rng.random(300) < 0.1) * rng.exponential(size=300),
        rh=(90 + 20 * np.sin(np.arange(300) / 4)).clip(max=100),
    )
    gaps = in_runs(rng, 300) & (np.arange(300) > 100)
    given = truth.mask(np.tile(gaps[:, None], 4))
    filled = fill(given, one_sided=True, interval=0.9, bounds="rh=0:100")
    assert filled["state"].equals(given["state"].ffill())
    assert (filled["meter"].diff()[gaps] >= 0).all()
    assert (filled - truth)["meter"].abs().mean() < 0.5 * (given.ffill() - truth)["meter"].abs().mean()
    assert fill(given, one_sided=True, kind="meter=held")["meter"].equals(given["meter"].ffill())
    assert truth["meter"].between(filled["meter_lower"], filled["meter_upper"])[gaps].mean() > 0.85
    assert (filled["rain"][gaps] == 0).mean() > 0.7
    assert filled["rain_lower"].min() == 0
    assert filled["rh_upper"].max() == 100


def test_rain_keeps_its_sum_and_its_dry_steps_and_sunlight_its_nights():
    rng, step = np.random.default_rng(0), np.arange(2400)
    truth = pd.DataFrame(index=hours(2400)).assign(
        rain=(rng.random(2400) < 0.2) * rng.gamma(2, 1, 2400),
        sun=800 * np.sin(2 * np.pi * (step - 6) / 24).round(9).clip(0) * rng.uniform(0.6, 1, 2400),
    )
    gaps = in_runs(rng, 2400, share=0.3) & (step > 300)
    filled, truth = fill(truth.mask(np.tile(gaps[:, None], 2)), one_sided=True, interval=0.95)[gaps], truth[gaps]
    assert filled["rain"].sum() == pytest.approx(truth["rain"].sum(), rel=0.15)
    assert (filled["rain"] > 0).mean() == pytest.approx(0.2, abs=0.04)
    assert filled["sun"].sum() == pytest.approx(truth["sun"].sum(), rel=0.03)
    assert filled["sun"][truth["sun"] == 0].max() == 0
    assert filled["sun_upper"].between_time("19:00", "05:00").max() < 50
    assert filled["rain_upper"].min() > 1


def test_an_absent_channel_comes_from_the_other_series_on_request():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(120, 2)).cumsum(axis=0) + rng.normal(0, 0.2, (5, 120, 2))
    given = truth.copy()
    given[0, :, 0] = given[1] = given[:, 80:83] = np.nan
    assert np.isnan(fill(given, one_sided=True)[:2, :, 0]).all()
    filled = fill(given, one_sided=True, fill_absent=True, interval=0.9)
    values, lower, upper = (filled[name][:2, :, 0] for name in ("values", "lower", "upper"))
    assert np.abs(values - truth[:2, :, 0]).mean() < 0.25
    assert np.mean((lower < truth[:2, :, 0]) & (truth[:2, :, 0] < upper)) > 0.85
    assert np.median(upper - lower) < 1.5


def test_hours_that_were_never_observed_stay_empty():
    level = pd.Series(np.sin(np.arange(240) / 5), hours(240))
    given = level.where(level.index.hour < 12)
    assert fill(given, one_sided=True)[-12:].isna().all()
    assert fill(given, one_sided=True, fill_absent=True).notna().all()


def test_a_huge_value_spoils_no_later_fill():
    given = station(200).set_index("time")
    spoilt = given.copy()
    given.iloc[50, 0], spoilt.iloc[50, 0] = np.nan, 1.2e12
    pd.testing.assert_frame_equal(fill(spoilt, one_sided=True)[51:], fill(given, one_sided=True)[51:])


@pytest.mark.parametrize("values", [[1.0], [np.nan, 2.0, np.nan], [3.0] * 20 + [np.nan]])
def test_few_or_equal_values_are_carried_forward(values):
    np.testing.assert_array_equal(fill(values, one_sided=True, interval=0.9)["values"], pd.Series(values).ffill())


@pytest.mark.parametrize("options", [{"model": Linear()}, {"inside": True}, {"samples": 2}])
def test_what_needs_later_rows_is_refused(options):
    with pytest.raises(InputError, match="later"):
        fill([1.0, np.nan, 2.0], one_sided=True, **options)


def test_the_stop_for_a_coarse_grid_names_two_steps_that_work():
    given = station(120).set_index("time")["temp"]
    with pytest.raises(InputError, match=r"Use every='1h'.* that output with mean='1D' .* without one_sided"):
        fill(given, one_sided=True, every="1D")
    hourly = fill(given, one_sided=True, every="1h")
    np.testing.assert_allclose(fill(hourly, mean="1D")["temp"][1:], hourly.resample("1D").mean()[1:])


def test_a_covariate_with_its_own_dates_is_refused():
    cube = xr.Dataset(
        {"ndvi": (("time", "y", "x"), np.ones((4, 2, 2))), "radar": (("pass", "y", "x"), np.ones((3, 2, 2)))},
        {"time": hours(4), "pass": hours(6)[::2]},
    )
    with pytest.raises(InputError, match=r"radar.* interpolated from later dates"):
        fill(cube, one_sided=True, time="time", channels="ndvi", covariates="radar")


def test_a_flood_upstream_carries_the_fill_beyond_all_that_was_seen():
    rng = np.random.default_rng(0)
    upstream = 20 + rng.normal(0, 3, 400) + 300 * np.exp(-((np.arange(400) - 390.0) ** 2) / 20)
    downstream = np.where(np.arange(400) < 375, 2 * upstream + rng.normal(0, 0.5, 400), np.nan)
    assert fill(np.c_[upstream, downstream], one_sided=True)[390, 1] == pytest.approx(2 * upstream[390], rel=0.15)
