"""Angles, codes, totals, amounts and bounds, around the default fill, the smoother and a method of the user's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hpfilter_train
from hpfilter_train import InputError
from hpfilter_train.data.quantities import Kind
from hpfilter_train.data.series import Series, Step
from hpfilter_train.data.splits import CellSplit
from hpfilter_train.filling.kinds import encoded_split
from hpfilter_train.methods import Context, Estimate
from hpfilter_train.methods.kinds.guessing import guess_kind
from hpfilter_train.methods.kinds.request import Given, Request
from hpfilter_train.methods.kinds.wrapper import WithKinds
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.whittaker import Whittaker
from tests.helpers import fill, hpfilter, refused

nan = np.nan
WIND = np.array([330, 335, 340, 345, 350, nan, nan, nan, 10, 15, 20, 25])
METER = np.array([100, 100, 100, 100, 103, 106, 109, *[nan] * 8, 110, 113, 116, 119, 119, 119])


def hourly(**columns):
    frame = pd.DataFrame(columns)
    frame.insert(0, "time", pd.date_range("2024-03-01", periods=len(frame), freq="h"))
    return frame


def filled(values, model=None, name="x", **options):
    return hpfilter_train.fill(hourly(**{name: values}), model, **options)[name].to_numpy()


def with_gaps(values, rng, share=0.3):
    return np.where(rng.random(np.shape(values)) < share, nan, values)


class Wild:
    """Knows no limits."""

    context = Context.SERIES

    def fit(self, series):
        return self

    def with_error_bars(self, level):
        return self

    def predict(self, series):
        mean = np.random.default_rng(0).normal(0, 200, series.values.shape)
        return Estimate(mean, std=np.full(mean.shape, 50.0), lower=mean - 100, upper=mean + 100)


class DailyMean:
    context = Context.SERIES

    def fit(self, series):
        return self

    def predict(self, series):
        days = series.values.reshape(len(series), -1, 24, series.values.shape[2])
        return Estimate(np.tile(np.nanmean(days, axis=1), (1, days.shape[1], 1)))


@pytest.mark.parametrize("model", [None, Linear()])
@pytest.mark.parametrize(
    "convention",
    [lambda degrees: degrees, lambda degrees: (degrees % 360) - 180, np.radians],
    ids=["0 to 360", "±180", "radians"],
)
def test_an_angle_goes_the_short_way_round_in_its_own_convention(convention, model):
    values = convention(WIND)
    turn = 360 if np.nanmax(values) > 7 else 2 * np.pi
    result = filled(values, model, name="wind_dir")
    np.testing.assert_allclose(result[5:8], convention(np.array([355, 0, 5])), atol=turn / 720)
    np.testing.assert_array_equal(result[~np.isnan(values)], values[~np.isnan(values)])


def test_the_unit_of_an_angle_can_be_given():
    small = [1.5, nan, 5.5]
    assert filled(small, Linear(), kind="degrees")[1] == pytest.approx(3.5)
    assert filled(small, Linear(), kind="x=angle")[1] == pytest.approx(3.5 - np.pi)


def test_each_guess_is_printed_and_plain_overrides_it(tmp_path, capsys):
    hourly(wd=WIND).to_csv(tmp_path / "in.csv", index=False)
    assert pd.read_csv(fill(tmp_path / "in.csv"))["wd"][6] == pytest.approx(0, abs=0.5)
    assert "wd is an angle" in capsys.readouterr().err
    assert pd.read_csv(fill(tmp_path / "in.csv", "--kind", "WD=plain"))["wd"][6] == pytest.approx(180, abs=5)
    assert "angle" not in capsys.readouterr().err


def test_the_plain_smoother_takes_a_kind_only_when_it_is_given():
    assert filled(WIND, name="wd", order=2)[6] == pytest.approx(180, abs=5)
    assert filled(WIND, name="wd", order=2, kind={"wd": "angle"})[6] == pytest.approx(0, abs=0.5)


def test_the_band_of_an_angle_covers_the_truth_across_north():
    rng = np.random.default_rng(0)
    truth = (25 * np.sin(np.arange(1500) / 20) + rng.normal(0, 6, 1500)) % 360
    values = with_gaps(truth, rng)
    result = hpfilter_train.fill(hourly(wd=values), Linear(), interval=0.9, std=True)[np.isnan(values)]
    error = (truth[np.isnan(values)] - result["wd"] + 180) % 360 - 180
    inside = (result["wd_lower"] <= result["wd"] + error) & (result["wd"] + error <= result["wd_upper"])
    assert 0.82 < inside.mean() < 0.97
    assert result["wd_std"].mean() == pytest.approx(error.std(), rel=0.3)


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_method_gives_each_kind_stays_possible(seed):
    rng = np.random.default_rng(seed)
    columns = {
        "a": rng.uniform(0, 360, 60),
        "c": rng.choice([3.0, 45, 61, 95], 60),
        "t": rng.exponential(2, 60).round().cumsum(),
        "r": rng.exponential(2, 60) * (rng.random(60) < 0.3),
        "h": rng.uniform(0, 100, 60),
    }
    data = hourly(**{name: with_gaps(values, rng) for name, values in columns.items()})
    result = hpfilter_train.fill(data, Wild(), kind="a=angle,c=code,t=total,r=amount", bounds="h=0:100", interval=0.9)
    assert result["a"].between(0, 360, "left").all()
    assert result.filter(regex="^c").isin(data["c"].dropna().tolist()).all(axis=None)
    assert result["t"].is_monotonic_increasing
    assert not (result["t_lower"] < data["t"].ffill()).any()
    assert not (result["t_upper"] > data["t"].bfill()).any()
    assert result.filter(regex="^[rh]").min(axis=None) == 0
    assert result.filter(regex="^h").max(axis=None) == 100
    for name in columns:
        assert result[name].between(result[f"{name}_lower"], result[f"{name}_upper"]).all()


def test_a_code_does_not_pass_through_the_codes_between():
    values = [45, 61, 3, 3, nan, nan, nan, nan, 95, 95, 45, 61]
    assert filled(values, Linear(), name="weather_code")[4:8].tolist() == [3, 3, 95, 95]


def test_a_switch_follows_the_method_through_a_long_gap():
    truth = np.tile(np.arange(24) // 8 == 1, 5).astype(float)
    values = truth.copy()
    values[48:72] = nan
    np.testing.assert_array_equal(filled(values, DailyMean(), name="pump"), truth)


def test_a_meter_never_falls():
    assert (np.diff(filled(METER, name="total_kwh")) >= 0).all()


def test_a_total_spreads_its_rise_as_the_series_usually_does():
    truth = 500 + np.tile(np.where(np.arange(24) // 8 == 1, 3.0, 0.1), 6).cumsum()
    values = truth.copy()
    values[52:90] = nan
    assert np.abs(filled(values, DailyMean()) - truth).max() < 0.3
    assert np.abs(filled(values, Linear(), kind="plain") - truth).max() > 5


def test_a_total_survives_a_reset():
    values = [90, 92, 94, nan, nan, nan, nan, 5, 7, 9]
    np.testing.assert_allclose(filled(values, Linear(), kind="total")[3:7], [96, 98, 1, 3])
    corrected = [90, 92, 94, nan, nan, 93.9, 96]
    np.testing.assert_allclose(filled(corrected, Linear(), kind="total")[3:5], [94, 94])


def test_only_a_total_that_is_given_counts_on_beyond_its_readings():
    values = [nan, nan, *range(3, 20, 2), nan]
    np.testing.assert_allclose(filled(values, Linear(), kind="total")[[0, 1, -1]], [0, 1, 21])
    np.testing.assert_allclose(filled(values, Linear(), name="meter")[[0, 1, -1]], [3, 3, 19])


def test_rain_is_exactly_zero_in_a_dry_spell_and_goes_on_in_a_wet_one():
    rain = np.zeros(240)
    rain[[20, 21, 22, 23, 94, 200]] = [4, 6, nan, 3, 5, 2]
    rain[95:119] = nan
    for options in ({"model": Linear()}, {"order": 2, "kind": "amount"}):
        result = filled(rain, **options)
        assert (result[98:119] == 0).all()
        assert result[22] > 1


def test_daylight_is_not_taken_for_a_dry_spell():
    truth = np.tile(np.sin((np.arange(24) - 6) / 12 * np.pi).clip(0).round(3) * 800, 5)
    values = truth.copy()
    values[48:84] = nan
    np.testing.assert_allclose(filled(values, DailyMean(), kind="amount"), truth)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("WindDir", np.linspace(0, 359, 30)[::-1], Kind.ANGLE),
        ("lon", [178, 179, -179], Kind.ANGLE),
        ("lon", [8, 9, 7], Kind.PLAIN),
        ("wd_std", [3, 200, 20], Kind.PLAIN),
        ("SW_DIR", [3, 300, 20], Kind.PLAIN),
        ("direction", [3, 900, 20], Kind.PLAIN),
        ("direction", [1, 6, 3, 2], Kind.PLAIN),
        ("pressure", [3, 300, 20], Kind.PLAIN),
        ("x", np.arange(60) ** 1.5, Kind.TOTAL),
        ("x", np.r_[1:50, 0:30], Kind.TOTAL),
        ("x", np.r_[1:50, 45:90], Kind.PLAIN),
        ("x", np.arange(12), Kind.PLAIN),
        ("glucose", np.r_[100:105, nan, 106:180], Kind.PLAIN),
        ("meter", np.r_[100:105, nan, 106:180], Kind.TOTAL),
        ("Total cholesterol (mg/dL)", [150, 152, 160, 161, 170, 185, 190], Kind.PLAIN),
        ("co2_ppm", 315 + np.arange(60) ** 1.5, Kind.PLAIN),
        ("cumulative_temp", np.arange(60) ** 1.5, Kind.TOTAL),
        ("total", [5, 6, 7, 8, 9, 10, 4, 11], Kind.PLAIN),
        ("x", [0, 0, 0, 2.5] * 5, Kind.AMOUNT),
        ("x", [0, 0, 0, -2.5] * 5, Kind.PLAIN),
        ("x", [0, 1, 1] * 5, Kind.CODE),
        ("x", [2, 1, 3] * 5, Kind.PLAIN),
        ("state_of_charge", np.linspace(100, 0, 21), Kind.PLAIN),
    ],
)
def test_a_kind_is_guessed_only_where_it_is_safe(name, values, kind):
    assert guess_kind(name, np.array([values], float)) is kind


def test_many_short_series_that_rise_are_no_total():
    assert guess_kind("nir", np.tile(np.arange(12.0), (100, 1))) is Kind.PLAIN


def test_independent_series_do_not_share_a_guess():
    rng = np.random.default_rng(0)
    rising = hourly(x=with_gaps(rng.exponential(1, 80).cumsum(), rng, 0.2)).assign(site="a")
    other = hourly(x=with_gaps(rng.normal(5, 1, 80), rng, 0.2)).assign(site="b")
    together = hpfilter_train.fill(pd.concat([rising, other]), Whittaker(), independent=True)
    apart = [hpfilter_train.fill(one, Whittaker())["x"] for one in (rising, other)]
    np.testing.assert_allclose(together["x"], pd.concat(apart), rtol=1e-9)


@pytest.mark.parametrize("bounds", ["x=0:100", "0:100", {"X": (0, 100)}, (None, 100), ["x=:100"], {"x": "0:100"}])
def test_bounds_in_each_spelling_limit_the_fill_and_the_band(bounds):
    fog = hourly(x=[70, 80, 90, 100, nan, nan, nan, 100, 90, 80, 70, 65, 66])
    assert hpfilter_train.fill(fog, alpha=0.1)["x"].max() > 105
    result = hpfilter_train.fill(fog, alpha=0.1, bounds=bounds, interval=0.95)
    assert result.filter(like="x").max(axis=None) == 100


def test_a_file_s_valid_range_limits_the_fill_together_with_the_bounds():
    values = np.array([5, *[nan] * 30, 6.0]).reshape(1, -1, 1)
    series = Series(values, np.arange(32.0), Step(1, "units"), ("lai",), valid_range=np.array([[0, 10.0]]))
    mean = WithKinds(Wild(), Request((Given(bounds=(2, 50)),))).fit(series).predict(series).mean
    assert (mean.min(), mean.max()) == (2, 10)


def test_observations_beyond_the_bounds_are_kept_with_a_warning():
    with pytest.warns(UserWarning, match="holds 104, above its bound of 100"):
        assert filled([104, nan, 104], bounds=":100").tolist() == [104, 100, 104]


def test_a_cube_gives_the_same_whatever_its_chunks():
    rng = np.random.default_rng(0)
    truth = (np.arange(-20, 20)[:, None, None] + rng.normal(0, 2, (40, 4, 3))) % 360
    coords = {"time": pd.date_range("2024-01-01", periods=40)}
    data = xr.Dataset({"wind_dir": (("time", "y", "x"), with_gaps(truth, rng, 0.2).astype("f4"))}, coords)
    whole = hpfilter_train.fill(data, Linear())["wind_dir"]
    assert np.abs((whole - truth + 180) % 360 - 180).max() < 12
    xr.testing.assert_equal(hpfilter_train.fill(data.chunk(y=1), Linear())["wind_dir"].compute(), whole)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--kind", "wd=circle"], "Choose one of: plain, angle"),
        (["--kind", "speed=angle"], "no 'speed', which --kind names"),
        (["--bounds", "wd=5"], "--bounds rh=0:100"),
        (["--bounds", "wd=9:1"], "lower limit"),
    ],
)
def test_a_mistake_is_refused(tmp_path, capsys, flags, message):
    hourly(wd=WIND).to_csv(tmp_path / "in.csv", index=False)
    assert message in refused(capsys, "fill", tmp_path / "in.csv", tmp_path / "out.csv", *flags)


def test_a_mistake_in_python_names_the_keyword():
    with pytest.raises(InputError, match="bounds='rh=0:100"):
        filled(WIND, bounds=5)


def test_no_hidden_reading_reaches_a_network_through_a_rate_or_a_sine():
    rng = np.random.default_rng(0)
    values = np.stack([rng.uniform(0, 360, 300), rng.exponential(1, 300).cumsum()], 1)[None]
    series = Series(values, np.arange(300.0), Step(1, "units"), ("wd", "kwh"))
    split = CellSplit()(series)
    other = CellSplit()(replace(series, values=np.where(split.test.hidden, values + 0.01, values)))
    one, two = (encoded_split(each, {"kind": "kwh=total"}) for each in (split, other))
    assert one.train.channels == ("wd_cos", "kwh_rate", "wd_sin")
    np.testing.assert_array_equal(one.test.series.values, two.test.series.values)
    np.testing.assert_array_equal(one.validation.target, two.validation.target)
    assert not (one.test.hidden & one.test.series.observed).any()
    assert encoded_split(split, {}) is split


def test_evaluate_measures_an_angle_round_the_circle(tmp_path, capsys):
    rng = np.random.default_rng(0)
    hourly(wd=(8 * np.sin(np.arange(400) / 3) + rng.normal(0, 1, 400)) % 360).to_csv(tmp_path / "in.csv", index=False)
    errors = []
    for kind in ("angle", "plain"):
        assert hpfilter("evaluate", tmp_path / "in.csv", "--order", "2", "--kind", kind) == 0
        (overall,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("all")]
        errors.append(float(overall.split()[1]))
    assert errors[0] < 0.1 < 0.3 < errors[1]
