"""A fill leaves the observed range where there is evidence for that, and only there."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

from hpfilter_train import fill
from tests import helpers

STEPS = np.arange(300)
FLOOD = np.abs(STEPS - 200) < 8
PEAK = np.exp(-0.5 * ((STEPS - 200) / 2.5) ** 2)


def river(rng):
    return 20 + lfilter([1], [1, -0.85], rng.exponential(12, len(STEPS)) * (rng.random(len(STEPS)) < 0.15))


def covers(result, truth, gaps, channel):
    return ((result["lower"][:, channel] <= truth) & (truth <= result["upper"][:, channel]))[gaps].all()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_flood_that_another_gauge_shows_is_filled_and_covered(sign):
    rng = np.random.default_rng(0)
    upstream = river(rng) + 400 * PEAK
    downstream = sign * 1.5 * upstream * rng.normal(1, 0.02, len(STEPS))
    result = fill(np.c_[upstream, np.where(FLOOD, np.nan, downstream)], interval=0.95)
    assert result["values"][200, 1] == pytest.approx(downstream[200], rel=0.06)
    assert covers(result, downstream, FLOOD, 1)


def test_one_faulty_predictor_is_outvoted():
    rng = np.random.default_rng(1)
    gauges = river(rng)[:, None] + rng.normal(0, 1, (len(STEPS), 4))
    gauges[:, 1] += 400 * PEAK
    gauges[FLOOD, 0] = np.nan
    assert fill(gauges)[:, 0].max() == np.nanmax(gauges[:, 0])


def test_a_column_that_saturates_does_not_follow_its_predictor():
    rng = np.random.default_rng(2)
    wind = rng.uniform(0, 16, len(STEPS)) + 20 * PEAK
    power = np.where(FLOOD, np.nan, np.minimum(wind, 11) + rng.normal(0, 0.05, len(STEPS)))
    assert fill(np.c_[wind, power])[:, 1].max() < 11.5


def test_series_that_only_happen_to_rise_together_are_no_evidence():
    rng = np.random.default_rng(3)
    both = np.sin(STEPS / 40)[:, None] + rng.normal(0, 0.2, (len(STEPS), 2))
    both[:, 0] += 10 * PEAK
    both[FLOOD, 1] = np.nan
    assert fill(both)[:, 1].max() == np.nanmax(both[:, 1])


def test_a_loose_predictor_carries_a_fill_only_a_short_way():
    rng = np.random.default_rng(10)
    driver = rng.normal(size=len(STEPS))
    loose = np.where(FLOOD, np.nan, driver + rng.normal(0, 0.8, len(STEPS)))
    highest, span = np.nanmax(loose), np.nanmax(loose) - np.nanmin(loose)
    assert highest < fill(np.c_[driver + 60 * PEAK, loose])[200, 1] < highest + span


def test_growth_follows_its_predictor_through_a_recession_and_not_its_trend():
    rng = np.random.default_rng(4)
    gdp = 100 * np.cumprod(np.r_[rng.normal(1.04, 0.025, 54), 1.05, 1.05, 1.05, 0.85, 0.95, 1.1, 1.1, 1.1])
    gni, gaps = 0.95 * gdp * rng.normal(1, 0.003, len(gdp)), np.arange(len(gdp)) >= 54
    result = fill(np.c_[gdp, np.where(gaps, np.nan, gni)])[:, 1]
    is_record = gni > gni[~gaps].max()
    np.testing.assert_allclose(result[is_record], gni[is_record], rtol=0.02)
    assert result[58] < result[53]


def test_a_model_s_stack_follows_the_evidence_too(station_run):
    frame = helpers.station(len(STEPS), gaps=0)
    frame[["temp", "rh", "sun"]] += PEAK[:, None] * [40, -96, 800]
    result = fill(frame.assign(temp=frame["temp"].mask(FLOOD)), station_run)
    assert result["temp"][200] == pytest.approx(frame["temp"][200], abs=3)


@pytest.mark.parametrize("steps", [24, 200])
def test_a_steady_trend_is_carried_past_both_ends(steps):
    truth = 100 + 5 * np.arange(steps) + np.random.default_rng(5).normal(0, 1, steps)
    gaps = (np.arange(steps) < 0.1 * steps) | (np.arange(steps) >= 0.85 * steps)
    result = fill(np.where(gaps, np.nan, truth), interval=0.95, kind="plain")
    np.testing.assert_allclose(result["values"], truth, atol=6)
    assert ((result["lower"] <= truth) & (truth <= result["upper"]))[gaps].mean() >= 0.9


def test_a_trend_keeps_its_seasons():
    months = np.arange(144)
    truth = 350 + 0.17 * months + 3 * np.sin(months * np.pi / 6) + np.random.default_rng(6).normal(0, 0.1, 144)
    result = fill(np.where(months < 124, truth, np.nan), times=pd.date_range("2000", periods=144, freq="MS"))
    assert np.abs(result - truth)[124:].mean() < 0.5


def test_a_falling_trend_stops_at_zero():
    values = np.where(STEPS < 250, 260 - STEPS + np.random.default_rng(7).normal(0, 1, len(STEPS)), np.nan)
    assert 0 <= fill(values, kind="plain")[-1] < 1


def test_random_walks_get_no_trend():
    truth = np.random.default_rng(8).normal(size=(30, 80, 1)).cumsum(axis=1)
    result = fill(np.where(np.arange(80)[:, None] < 68, truth, np.nan))
    assert np.abs(result - truth)[:, 68:].mean() < 1.05 * np.abs(truth[:, 67:68] - truth[:, 68:]).mean()


def test_a_record_date_shows_under_a_cloud_without_edges():
    rng = np.random.default_rng(9)
    y, x = np.indices((28, 28))
    levels = np.r_[rng.uniform(20, 22, 6), 26, rng.uniform(20, 22, 7)]
    truth = levels[:, None, None] + 0.02 * (x + y) + rng.normal(0, 0.05, (14, 28, 28))
    values = truth.copy()
    values[6, np.hypot(x - 14, y - 14) < 11] = np.nan
    cube = xr.DataArray(values, {"time": pd.date_range("2023-06-01", periods=14, freq="8D")}, ("time", "y", "x"))
    np.testing.assert_allclose(fill(cube), truth, atol=0.6)
