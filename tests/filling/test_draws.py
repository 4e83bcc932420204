"""Whole curves for a fill without a variational model."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

from hpfilter_train import fill
from hpfilter_train.methods.linear import Linear
from tests.helpers import station


def hourly(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame(columns, pd.date_range("2023-01-01", periods=rows, freq="h", name="time"))


def wandering(rng, rows, memory=0.95):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(rows))


def outages(rows, length=12, every=53):
    return np.arange(rows) % every >= every - length


def draws_of(filled, name):
    return filled.filter(like=f"{name}_sample").to_numpy()


def test_draws_keep_the_observations_and_are_as_rough_and_as_related_as_the_data():
    rng, rows = np.random.default_rng(0), 4000
    shared = wandering(rng, rows)
    truth = hourly(a=shared + 0.3 * wandering(rng, rows), b=0.3 * wandering(rng, rows) - shared)
    gaps = outages(rows)
    given = truth.mask(np.c_[gaps, gaps])
    filled = fill(given, Linear(), samples=20)
    a, b = draws_of(filled, "a"), draws_of(filled, "b")
    assert (a[~gaps] == truth[["a"]].to_numpy()[~gaps]).all()
    assert filled[["a", "b"]].equals(fill(given, Linear()))
    inner = gaps[1:] & gaps[:-1]
    assert np.abs(np.diff(a, axis=0))[inner].mean() == pytest.approx(
        np.abs(np.diff(truth["a"]))[inner].mean(), rel=0.15
    )
    errors = [(own - filled[[name]].to_numpy())[gaps].ravel() for own, name in ((a, "a"), (b, "b"))]
    assert np.corrcoef(errors)[0, 1] == pytest.approx((truth - filled[["a", "b"]])[gaps].corr().iloc[0, 1], abs=0.1)


def test_draws_respect_kinds_and_bounds():
    rng, rows = np.random.default_rng(1), 1500
    truth = hourly(
        wd=(40 * wandering(rng, rows)) % 360,
        state=np.array([1.0, 3, 45])[np.digitize(wandering(rng, rows), [-0.5, 0.5])],
        kwh=np.exp(wandering(rng, rows)).cumsum(),
        rain=np.maximum(wandering(rng, rows, 0.7) - 1, 0).round(1),
        rh=(80 + 15 * wandering(rng, rows)).clip(61, 100),
        setpoint=(np.arange(rows) // 100).astype(float),
    )
    gaps = outages(rows)
    kinds = "wd=angle,state=code,kwh=total,rain=amount,setpoint=held"
    filled = fill(truth.mask(np.tile(gaps[:, None], 6)), Linear(), samples=10, kind=kinds, bounds="rh=61:100")
    wd, state, kwh, rain, rh, setpoint = (draws_of(filled, name) for name in truth)
    for varying in (wd, state, kwh, rain, rh):
        assert varying[gaps].std(axis=1).mean() > 0
    assert ((wd >= 0) & (wd < 360)).all()
    assert np.mean(np.abs(wd - 180) < 45) < 0.01
    assert set(state.ravel()) == {1, 3, 45}
    assert (np.diff(kwh, axis=0) >= 0).all()
    assert rain.min() == 0
    assert (rain[gaps] > 0).mean() == pytest.approx((truth["rain"] > 0).mean(), abs=0.06)
    assert (rh[gaps].min(), rh[gaps].max()) == (61, 100)
    assert (setpoint == filled[["setpoint"]].to_numpy()).all()


def test_the_seed_fixes_the_draws_and_a_gap_that_stays_empty_has_none():
    given = station(200).set_index("time")["temp"]
    given.iloc[100:130] = np.nan
    first, again, other = (fill(given, order=2, samples=2, seed=seed, max_gap="12h") for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert first["temp_sample2"].isna().equals(first["temp"].isna())
    assert first["temp"].isna().sum() >= 30


def test_an_independent_series_keeps_its_draws_when_another_changes():
    one, other = (station(28, seed).assign(site=seed)[["site", "time", "temp"]] for seed in (0, 1))
    drawn = [
        fill(pd.concat([one, beside], ignore_index=True), id="site", independent=True, samples=2)[:28]
        for beside in (other, other.assign(temp=other["temp"] ** 3))
    ]
    assert drawn[0].equals(drawn[1])


def test_a_model_that_cannot_sample_gets_draws_and_sums(station_run):
    given = station(400, seed=3).set_index("time")
    gaps = given["temp"].isna()
    drawn = fill(given, station_run, samples=30, network_only=True)
    assert 0.1 < draws_of(drawn, "temp")[gaps].std(axis=1).mean() < 1.5
    means = fill(given, station_run, mean="1D", interval=0.9, network_only=True)
    assert np.allclose(means["temp"], drawn["temp"].resample("D").mean(), atol=0.2)
    assert (means["temp_upper"] > means["temp_lower"]).equals(gaps.resample("D").sum() > 0)


def test_the_sum_over_stations_that_fail_together_varies_as_much_as_it_errs(monkeypatch):
    rng, rows, stations = np.random.default_rng(0), 2000, 12
    # Four stations at a time, as a cube is drawn in blocks.
    monkeypatch.setattr("hpfilter_train.filling.sampling.CELLS_AT_ONCE", 4 * rows)
    weather, gaps = wandering(rng, rows, 0.8), outages(rows, 6, 37)
    truth = hourly(**{f"s{number}": weather + wandering(rng, rows, 0.8) for number in range(stations)})
    given = truth.mask(np.tile(gaps[:, None], stations)).melt(var_name="site", value_name="x", ignore_index=False)
    total = fill(given.reset_index(), Linear(), id="site", samples=10).drop(columns="site").groupby("time").sum()[gaps]
    drawn_errors = draws_of(total, "x") - total[["x"]].to_numpy()
    assert drawn_errors.std() == pytest.approx((truth.sum(axis=1)[gaps] - total["x"]).std(), rel=0.2)


@pytest.mark.filterwarnings("ignore:Some gaps are far longer")
def test_a_small_series_with_few_observations_keeps_its_size_beside_large_ones():
    rng, years = np.random.default_rng(0), np.arange(40)
    sizes = np.r_[1, np.geomspace(1e3, 1e6, 7)]
    values = sizes[:, None] * np.exp(0.2 * rng.standard_normal((len(sizes), len(years))))
    values[0, :37] = values[1:, 5::9] = np.nan
    given = pd.DataFrame({"site": np.arange(8).repeat(40), "year": np.tile(years, 8), "x": values.ravel()})
    means = fill(given, id="site", time="year", mean=40, fill_absent=True)
    assert means["x"][0] == pytest.approx(1, abs=0.6)


def test_the_mean_of_an_overcast_image_varies_as_much_as_it_errs():
    rng, dates = np.random.default_rng(0), pd.date_range("2023-01-01", periods=90)
    values = rng.standard_normal((90, 1, 1)) + 0.3 * rng.standard_normal((90, 8, 8))
    truth = xr.DataArray(values, {"time": dates, "y": np.arange(8), "x": np.arange(8)}, name="v")
    overcast = xr.DataArray(np.arange(90) % 4 == 2, {"time": dates})
    means = fill(truth.where(~overcast).to_dataset(), samples=10).mean(["y", "x"]).to_dataframe()[overcast.to_numpy()]
    errors = truth.mean(["y", "x"])[overcast].to_numpy() - means["v"]
    assert (draws_of(means, "v") - means[["v"]].to_numpy()).std() == pytest.approx(errors.std(), rel=0.3)
