"""Angles, codes, totals, amounts and bounds, around the default fill, the smoother and a method of the user's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hpfilter_train
from hpfilter_train import InputError
from hpfilter_train.data.guessing import guess_kind
from hpfilter_train.data.quantities import Kind
from hpfilter_train.data.series import Series, Step
from hpfilter_train.data.splits import CellSplit
from hpfilter_train.filling.kinds import encode_split, settle_kinds
from hpfilter_train.methods import Context, Estimate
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

    def with_intervals(self, level):
        return self

    def predict(self, series):
        mean = np.random.default_rng(0).normal(0, 200, series.values.shape)
        return Estimate(mean, std=np.full(mean.shape, 50.0), lower=mean - 100, upper=mean + 100)


class Median:
    context = Context.SERIES

    def fit(self, series):
        return self

    def predict(self, series):
        return Estimate(np.nanmedian(series.values, axis=1, keepdims=True) + np.zeros(series.values.shape))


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


def test_the_plain_smoother_respects_kinds():
    assert filled(WIND, name="wd", order=2)[6] == pytest.approx(0, abs=0.5)
    assert filled(WIND, name="wd", order=2, smooth=True)[6] == pytest.approx(0, abs=0.5)
    assert filled(WIND, name="wd", order=2, kind="plain")[6] == pytest.approx(180, abs=5)
    assert (np.diff(filled(METER, name="meter", alpha=0.1)) >= 0).all()
    np.testing.assert_array_equal(filled(METER, name="meter", alpha=10, smooth=True)[:7], METER[:7])


def test_smoothing_keeps_the_showers_of_rain_but_evens_out_sunlight():
    rng = np.random.default_rng(0)
    rain = (rng.random(240) < 0.2) * rng.exponential(size=240)
    np.testing.assert_array_equal(filled(rain, smooth=True), rain)
    clear = 800 * np.sin(2 * np.pi * np.arange(240) / 24).round(9).clip(0)
    sun = clear * rng.uniform(0.8, 1.2, 240)
    assert np.abs(filled(sun, smooth=True) - clear).mean() < 0.7 * np.abs(sun - clear).mean()


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("name", "kind", "values", "expected"),
    [
        ("wd", None, [340, 346, 350, 2, nan, 8, 10], 2),
        ("x", "angle", [340, 346, 350, 2, nan, 8, 10], 2),
        ("x", "total", [40, 45, 50, 0, nan, 10, 15], 5),
        ("status", None, [1, 1, 1, 9, nan, 9, 1], 9),
        ("x", None, [1, 1, 1, 9, nan, 9, 1], 7),
    ],
)
def test_repeated_time_stamps_are_combined_by_their_kind(name, kind, values, expected, order):
    data = pd.DataFrame({"t": [0, 1, 2, 2, 3, 4, 5], name: values})[::order]
    result = hpfilter_train.fill(data, Linear(), kind=kind, id="none")[name]
    assert result[4] == pytest.approx(expected, abs=1e-3)
    np.testing.assert_array_equal(result.drop(4), data[name].drop(4))


def test_repeated_dates_of_a_cube_are_combined_by_their_kind():
    values = np.tile(np.array([340, 346, 350, 2, nan, 8, 10])[:, None, None], (1, 2, 2))
    dates = np.datetime64("2024-01-01", "ns") + np.array([0, 1, 2, 2, 3, 4, 5], "m8[D]")
    result = hpfilter_train.fill(xr.Dataset({"wd": (("time", "y", "x"), values)}, {"time": dates}), Linear())
    np.testing.assert_allclose(result["wd"][4], 2, atol=1e-3)


def test_the_interval_of_an_angle_covers_the_truth_across_north():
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


def test_a_total_counts_on_beyond_its_readings():
    values = [nan, nan, *range(3, 20, 2), nan]
    np.testing.assert_allclose(filled(values, Linear(), name="meter")[[0, 1, -1]], [0, 1, 21])


def test_a_total_counts_on_at_its_mean_rate_and_its_interval_covers():
    truth = 5000 + np.random.default_rng(0).exponential(2, (40, 400, 1)).cumsum(1)
    values = truth.copy()
    values[:, :30] = values[:, -60:] = nan
    mean, lower, upper = hpfilter_train.fill(values, Median(), interval=0.95).values()
    assert (mean[:, -1] - mean[:, -61]).mean() == pytest.approx(120, rel=0.08)
    assert (mean[:, 30] - mean[:, 0]).mean() == pytest.approx(60, rel=0.08)
    assert ((lower <= truth) & (truth <= upper))[np.isnan(values)].mean() > 0.9


def test_the_interval_of_a_rain_gauge_s_total_allows_for_a_dry_end():
    truth = 100 + showers(np.random.default_rng(0), 16_000, 0.04).reshape(40, -1, 1).cumsum(1)
    values = truth.copy()
    values[:, -24:] = nan
    _, lower, upper = hpfilter_train.fill(values, Median(), kind="total", interval=0.95).values()
    assert (lower <= truth + 1e-9).all()
    assert (truth <= upper)[np.isnan(values)].mean() > 0.8


def showers(rng, steps, wet_share):
    """Spells of a few steps, with skewed amounts."""
    weather = np.convolve(rng.normal(size=steps), np.ones(5), "same")
    return np.where(weather > np.quantile(weather, 1 - wet_share), 0.1 + rng.gamma(0.8, 4, steps).round(1), 0)


@pytest.mark.parametrize(
    ("wet_share", "gap", "model"), [(0.55, 12, Median()), (0.15, 12, Median()), (0.15, 1, Median()), (0.15, 1, None)]
)
def test_an_amount_keeps_its_sum_and_its_share_of_wet_steps(wet_share, gap, model):
    rng = np.random.default_rng(0)
    truth = showers(rng, 24_000, wet_share)
    hidden = (rng.random(len(truth) // gap) < 0.25).repeat(gap)
    result = filled(np.where(hidden, nan, truth), model)[hidden]
    assert result.sum() == pytest.approx(truth[hidden].sum(), rel=0.15)
    assert (result > 0).mean() == pytest.approx((truth[hidden] > 0).mean(), rel=0.15)
    assert (truth[hidden][result > 0] > 0).mean() > wet_share + 0.05


def test_neither_padding_nor_an_independent_series_changes_an_amount():
    rng = np.random.default_rng(0)
    short = hourly(x=with_gaps(showers(rng, 400, 0.1), rng, 0.2)).assign(site="a")
    long = hourly(x=showers(rng, 500, 0.1)).assign(site="b")
    values = np.r_[short["x"], [nan] * 100].reshape(1, -1, 1)
    padded = Series(values, np.arange(500.0), Step(1, "units"), ("x",), lengths=np.array([400]))
    method = WithKinds(Median(), Request((Given(Kind.AMOUNT),))).fit(padded.alone(0))
    np.testing.assert_allclose(method.predict(padded).mean[:, :400], method.predict(padded.alone(0)).mean)
    together = hpfilter_train.fill(pd.concat([short, long]), Linear(), independent=True)
    np.testing.assert_allclose(together["x"][:400], hpfilter_train.fill(short, Linear())["x"])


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
    np.testing.assert_allclose(filled(values, DailyMean(), kind="amount"), truth, rtol=1e-3)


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


def slow(rng, steps=600):
    return np.convolve(rng.normal(size=steps + 39), np.ones(40) / 40**0.5, "valid")


def stretched(values):
    return 360 * (values - values.min()) / np.ptp(values)


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (Kind.ANGLE, lambda rng: rng.normal(2, 10, 300).round() % 360),
        (Kind.ANGLE, lambda rng: rng.normal(0, 0.5, 900).cumsum() % (2 * np.pi) - np.pi),
        (Kind.ANGLE, lambda rng: (rng.normal(0, 40, 900).cumsum() // 45 * 45) % 360),
        (Kind.CODE, lambda rng: rng.choice([1, 3, 45, 61, 80], 200)),
        (Kind.CODE, lambda rng: rng.integers(1, 5, 60).repeat(8)),
        (Kind.CODE, lambda rng: rng.choice([16, 21], 40).repeat(8)),
        (Kind.PLAIN, lambda rng: rng.uniform(0, 360, 600)),
        (Kind.PLAIN, lambda rng: stretched(slow(rng))),
        (Kind.PLAIN, lambda rng: stretched(np.sin(3 * np.arange(600)))),
        (Kind.PLAIN, lambda rng: np.where(rng.random(100).repeat(6) < 0.5, 5, 345) + rng.normal(0, 1, 600)),
        (Kind.PLAIN, lambda rng: rng.poisson(3, 600)),
        (Kind.PLAIN, lambda rng: np.r_[rng.poisson(6, 600), 90, 150]),
        (Kind.PLAIN, lambda rng: (20 + slow(rng)).round()),
        (Kind.PLAIN, lambda rng: ((20 + 2 * slow(rng)).round() * 1.8 + 32).round()),
        (Kind.PLAIN, lambda rng: (90 + 15 * slow(rng)).clip(0, 100) // 5 * 5),
    ],
)
def test_the_values_tell_an_angle_or_a_code_under_any_name(kind, make):
    rng = np.random.default_rng(0)
    assert guess_kind("x", with_gaps(make(rng), rng, 0.1)[None]) is kind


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
def test_bounds_in_each_spelling_limit_the_fill_and_the_interval(bounds):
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
    one, two = (encode_split(each, settle_kinds(each.train, "kwh=total", None)) for each in (split, other))
    assert one.train.channels == ("wd_cos", "kwh_rate", "wd_sin")
    np.testing.assert_array_equal(one.test.series.values, two.test.series.values)
    np.testing.assert_array_equal(one.validation.target, two.validation.target)
    assert not (one.test.hidden & one.test.series.observed).any()


def test_evaluate_measures_an_angle_round_the_circle(tmp_path, capsys):
    rng = np.random.default_rng(0)
    hourly(wd=(8 * np.sin(np.arange(400) / 3) + rng.normal(0, 1, 400)) % 360).to_csv(tmp_path / "in.csv", index=False)
    errors = []
    for kind in ("angle", "plain"):
        assert hpfilter("evaluate", tmp_path / "in.csv", "--order", "2", "--kind", kind) == 0
        (overall,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("all")]
        errors.append(float(overall.split()[1]))
    assert errors[0] < 0.1 < 0.3 < errors[1]
