"""The plain smoother by its period, reweighted, and one-sided."""

import numpy as np
import pandas as pd
import pytest

import hpfilter_train
from hpfilter_train import InputError
from hpfilter_train.methods.linear import Linear
from tests.helpers import fill, refused


def dated(values, frequency="D"):
    return pd.Series(values, pd.date_range("2020-01-01", periods=len(values), freq=frequency))


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_cycle_of_the_given_period_is_halved(order):
    cycle = np.cos(np.arange(400) * 5 / 50 * 2 * np.pi)
    result = hpfilter_train.fill(dated(cycle, "5D"), period="50D", order=order, smooth=True)
    np.testing.assert_allclose(result[150:250], cycle[150:250] / 2, atol=1e-6)


def test_robust_ignores_outliers():
    rng = np.random.default_rng(0)
    truth = np.sin(np.arange(300) / 25)
    values = truth + rng.normal(0, 0.05, 300) + (rng.random(300) < 0.05) * rng.choice([-4, 4], 300)
    robust, plain = (hpfilter_train.fill(values, smooth=True, order=2, robust=flag) for flag in (True, False))
    assert np.abs(robust - truth).mean() < 0.02 < 0.05 < np.abs(plain - truth).mean()


@pytest.mark.parametrize(("side", "sign"), [("upper", 1), ("lower", -1)])
def test_an_envelope_follows_the_clear_sky(tmp_path, side, sign):
    rng = np.random.default_rng(0)
    clear = 0.5 + 0.3 * np.sin(np.arange(140) * 5 / 365 * 2 * np.pi)
    cloudy = clear + rng.normal(0, 0.015, 140) - (rng.random(140) < 0.25) * rng.uniform(0.1, 0.35, 140)
    dated(sign * cloudy, "5D").rename("ndvi").rename_axis("date").to_csv(tmp_path / "in.csv")
    envelope = sign * pd.read_csv(fill(tmp_path / "in.csv", "--smooth", "--envelope", side))["ndvi"]
    plain = sign * pd.read_csv(fill(tmp_path / "in.csv", "--smooth", "--order", "2"))["ndvi"]
    assert np.abs(envelope - clear).mean() < 0.02 < 0.04 < np.abs(plain - clear).mean()


@pytest.mark.parametrize("options", [{}, {"period": "10D"}, {"max_gap": "3D"}, {"every": "12h"}, {"order": 1}], ids=str)
def test_one_sided_values_do_not_change_when_more_data_come(options):
    rng = np.random.default_rng(0)
    # It falls toward 0 before a gap, and later goes far below: limits that look ahead would differ.
    values = np.r_[np.nan, np.linspace(20, 0.1, 30), [np.nan] * 12, rng.normal(-30, 30, 20)]
    whole = hpfilter_train.fill(dated(values), one_sided=True, smooth=True, **options)
    assert np.isnan(whole.iloc[0])
    assert not np.isnan(whole["2020-02-02 00:00"]).any()
    for steps in (10, 33, 40, 50):
        so_far = hpfilter_train.fill(dated(values[:steps]), one_sided=True, smooth=True, **options)
        np.testing.assert_allclose(so_far, whole[: len(so_far)], rtol=1e-9, atol=1e-9)


def test_one_sided_is_the_end_of_the_smoother_so_far():
    values = np.random.default_rng(0).normal(size=30).cumsum()
    ends = [hpfilter_train.fill(values[:steps], alpha=50, smooth=True)[-1] for steps in (5, 17, 30)]
    np.testing.assert_allclose(hpfilter_train.fill(values, alpha=50, one_sided=True, smooth=True)[[4, 16, 29]], ends)


@pytest.mark.parametrize(
    "options", [{"smooth": True}, {"one_sided": True}, {"smooth": True, "one_sided": True}], ids=str
)
def test_the_curve_gives_no_value_that_a_kind_forbids(options):
    rng = np.random.default_rng(0)
    rain = (rng.random(400) < 0.3) * rng.exponential(size=400)
    truth = pd.DataFrame({"status": rng.choice([1, 5, 9], 40).repeat(10), "rain": rain, "rain_total": rain.cumsum()})
    given = truth.mask(rng.random(truth.shape) < 0.2)
    filled = hpfilter_train.fill(given, alpha=10, **options)[100:]
    assert set(filled["status"]) == {1, 5, 9}
    assert filled["rain"].min() == 0
    # A filter cannot know the next reading, which may set its total back.
    may_fall = given["rain_total"][100:].notna() & options.get("one_sided", False)
    assert not (filled["rain_total"].diff()[~may_fall] < 0).any()


@pytest.mark.parametrize("one_sided", [False, True])
def test_an_index_that_always_rises_gets_its_textbook_trend(one_sided):
    index = np.random.default_rng(0).exponential(size=120).cumsum()
    options = {"alpha": 1600, "smooth": True, "one_sided": one_sided}
    trend = hpfilter_train.fill(index, **options)
    np.testing.assert_array_equal(trend, hpfilter_train.fill(index, kind="plain", **options))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--period 50D --alpha 3", "--period does not go with --alpha"),
        ("--robust --envelope upper", "--envelope does not go with --robust"),
        ("--one-sided --robust", "later values"),
        ("--one-sided --order 2 --interval 0.9", "later values"),
        ("--one-sided --smooth --kind amount", "cannot keep an amount's sum"),
        ("--envelope top", "Choose one of: upper, lower"),
        ("--period 1D", "shorter than two of the data's steps of 1 day"),
        ("--period 50", "Give a length such as"),
        ("--period 1e200D --order 6", "too long"),
    ],
)
def test_options_that_cannot_all_hold_are_refused(tmp_path, capsys, flags, message):
    dated(np.arange(9.0)).rename("x").rename_axis("date").to_csv(tmp_path / "in.csv")
    assert message in refused(capsys, "fill", tmp_path / "in.csv", tmp_path / "out.csv", *flags.split())


def test_a_model_takes_no_option_of_the_smoother():

    with pytest.raises(InputError, match="Leave out robust"):
        hpfilter_train.fill([1.0, None, 3.0], Linear(), robust=True)


@pytest.mark.parametrize("option", [{"seed": 0}, {"network_only": True}], ids=str)
def test_an_option_that_would_have_no_effect_is_refused(option):
    with pytest.raises(InputError, match=r"samples\. Add that|needs a trained model"):
        hpfilter_train.fill([1.0, None, 3.0], **option)
