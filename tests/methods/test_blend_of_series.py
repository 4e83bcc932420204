"""The default fill on tables: what it uses, what it promises, and what it says."""

import logging
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter

from hpfilter_train import fill
from hpfilter_train.data.own_gaps import like_own_gaps
from hpfilter_train.io.loaders import load_object
from hpfilter_train.methods.blend.cycles import find_cycles, recurring
from hpfilter_train.methods.blend.families import TableFamily
from tests import helpers


def hourly(**columns):
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.date_range("2024-05-01", periods=len(frame), freq="h"))


def weather(rng, steps, memory=0.95):
    values = rng.normal(size=steps)
    for step in range(1, steps):
        values[step] += memory * values[step - 1]
    return values


def in_runs(rng, steps, length=12, count=8):
    gaps = np.zeros(steps, bool)
    for start in rng.integers(1, steps - length - 1, count):
        gaps[start : start + length] = True
    return gaps


def against_linear(filled, truth, gaps):
    steps = np.arange(len(truth))
    line = np.interp(steps, steps[~gaps], truth[~gaps])
    return np.abs(np.asarray(filled) - truth)[gaps].mean() / np.abs(line - truth)[gaps].mean()


def test_the_daily_cycle_goes_on_through_three_weeks():
    steps = np.arange(24 * 55)
    cycle = 2 - 15 * np.maximum(np.sin(2 * np.pi * steps / 24), 0)
    gaps = (steps >= 600) & (steps < 600 + 21 * 24)
    observed = np.where(gaps, np.nan, cycle + np.random.default_rng(0).normal(0, 1, len(steps)))
    with pytest.warns(UserWarning, match="far longer than the longest that could be checked"):
        result = fill(hourly(nee=observed))["nee"].to_numpy()
    assert np.abs(result - cycle)[gaps].mean() < 0.7


def test_a_period_is_found_without_dates():
    rng = np.random.default_rng(0)
    truth = np.sign(np.sin(2 * np.pi * np.arange(900) / 37.3)) + rng.normal(0, 0.1, 900)
    gaps = in_runs(rng, 900, length=50, count=3)
    assert against_linear(fill(np.where(gaps, np.nan, truth)), truth, gaps) < 0.3


@pytest.mark.parametrize("role", [{}, {"covariates": "predictor"}])
def test_other_channels_and_covariates_help_even_with_a_lag(role):
    rng = np.random.default_rng(1)
    predictor = weather(rng, 601, memory=0.6)
    truth, gaps = 3 * predictor[:-1] + rng.normal(0, 0.2, 600), in_runs(rng, 600)
    result = fill(hourly(target=np.where(gaps, np.nan, truth), predictor=predictor[1:]), **role)
    assert against_linear(result["target"], truth, gaps) < 0.2


def test_trees_find_a_driver_that_is_not_linear():
    rng = np.random.default_rng(2)
    driver = weather(rng, 1500, memory=0.5)
    truth, gaps = np.cos(2 * driver), in_runs(rng, 1500, count=20)
    result = fill(np.c_[np.where(gaps, np.nan, truth), driver])
    assert against_linear(result[:, 0], truth, gaps) < 0.2


def test_a_product_of_skewed_channels_is_found_through_the_log_transform():
    rng = np.random.default_rng(14)
    width, speed = np.exp(0.7 * rng.normal(size=(2, 600)))
    flow, gaps = width * speed, rng.random(600) < 0.2
    result = fill(np.c_[np.where(gaps, np.nan, flow), width, speed])[:, 0]
    design = np.c_[np.ones(600), width, speed]
    regression = design @ np.linalg.lstsq(design[~gaps], flow[~gaps], rcond=None)[0]
    assert np.abs(result - flow)[gaps].mean() < 0.5 * np.abs(regression - flow)[gaps].mean()


def test_an_oscillation_is_carried_into_a_gap_by_its_own_autoregression():
    rng = np.random.default_rng(15)
    truth, gaps = lfilter([1], [1, 1.2, 0.9], rng.normal(size=600)), rng.random(600) < 0.15
    assert against_linear(fill(np.where(gaps, np.nan, truth)), truth, gaps) < 0.25


def test_many_short_series_learn_each_date_from_each_other():
    rng = np.random.default_rng(16)
    truth = (rng.normal(size=(150, 2)) @ rng.normal(size=(2, 24)) + rng.normal(0, 0.05, (150, 24)))[..., None]
    gaps = rng.random(truth.shape) < 0.15
    assert np.abs(fill(np.where(gaps, np.nan, truth)) - truth)[gaps].mean() < 0.2


def stations(rng, minutes=(0, 7, 55)):
    shared = weather(rng, 400)
    parts = []
    for site, minute in enumerate(minutes):
        times = pd.date_range("2024-05-01", periods=400, freq="h") + pd.Timedelta(minutes=minute - 60 * (minute > 30))
        truth = (1 + site) * shared + rng.normal(0, 0.2, 400)
        level = np.where(in_runs(rng, 400, count=4), np.nan, truth)
        parts.append(pd.DataFrame({"site": f"s{site}", "time": times, "level": level, "truth": truth})[3 * site :])
    return pd.concat(parts, ignore_index=True)


def test_other_series_help_though_they_log_at_other_minutes():
    frame = stations(np.random.default_rng(3))
    result, own = fill(frame, channels="level"), frame["site"] == "s1"
    gaps = frame["level"][own].isna().to_numpy()
    assert against_linear(result["level"][own], frame["truth"][own].to_numpy(), gaps) < 0.4


def test_independent_series_are_filled_exactly_as_if_alone():
    frame = stations(np.random.default_rng(4), minutes=(0, 20))
    together = fill(frame, channels="level", independent=True, interval=0.9)
    alone = fill(frame[frame["site"] == "s1"], channels="level", interval=0.9)
    pd.testing.assert_frame_equal(together[frame["site"] == "s1"], alone, rtol=1e-12)


def test_the_fill_depends_on_neither_row_order_nor_threads_nor_output_flags():
    frame, before = stations(np.random.default_rng(5)), torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = fill(frame, channels="level")["level"]
        torch.set_num_threads(3)
        shuffled = fill(frame.sample(frac=1, random_state=0)[::-1], channels="level", std=True, interval=0.5, flag=True)
    finally:
        torch.set_num_threads(before)
    pd.testing.assert_series_equal(shuffled["level"].sort_index(), expected, check_exact=True)


@pytest.mark.parametrize("seed", range(12))
def test_a_table_of_unrelated_columns_is_filled_within_its_observed_range(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.choice([1, 2, 45]), rng.choice([3, 12, 40, 70]), rng.choice([1, 3]))
    values = [rng.normal(size=shape).cumsum(1), np.exp(3 * rng.normal(size=shape)), np.ones(shape)][seed % 3]
    values = np.where(rng.random(shape) < rng.choice([0.05, 0.6]), np.nan, values * 10.0 ** rng.integers(-8, 9))
    times = rng.uniform(0.5, 9, shape[:2] if seed % 2 else shape[1]).cumsum(-1)
    result = fill(values, times=times, interval=0.9, std=True, smooth=seed % 4 == 3, kind="plain", missing="none")
    lowest, highest = np.fmin.reduce(values, 1, keepdims=True), np.fmax.reduce(values, 1, keepdims=True)
    inside = (lowest <= result["values"]) & (result["values"] <= highest)
    bracketed = (
        (result["lower"] <= result["values"]) & (result["values"] <= result["upper"]) & np.isfinite(result["std"])
    )
    assert ((inside & bracketed) == ~np.isnan(lowest)).all()


def test_a_fill_meets_the_observations_at_the_ends_of_a_gap():
    rng = np.random.default_rng(6)
    truth = weather(rng, 800, memory=0.995) + 4 * np.sin(2 * np.pi * np.arange(800) / 24)
    gaps = in_runs(rng, 800, length=40, count=3)
    result = fill(hourly(a=np.where(gaps, np.nan, truth)))["a"].to_numpy()
    assert np.abs(np.diff(result))[np.diff(gaps)].max() < 2 * np.abs(np.diff(truth)).mean()


def test_a_random_walk_gets_little_but_the_line():
    rng = np.random.default_rng(7)
    truth, gaps = rng.normal(size=300).cumsum(), rng.random(300) < 0.2
    assert 0.95 < against_linear(fill(np.where(gaps, np.nan, truth)), truth, gaps) < 1.05


def test_fog_stays_at_exactly_100_percent():
    rng = np.random.default_rng(8)
    truth = np.minimum(95 + 5 * weather(rng, 600), 100)
    within_fog = (truth == 100) & (np.roll(truth, 1) == 100) & (np.roll(truth, -1) == 100) & (np.arange(600) % 5 == 2)
    result = fill(hourly(rh=np.where(within_fog, np.nan, truth)), interval=0.95)
    assert within_fog.sum() > 10
    np.testing.assert_allclose(result["rh"][within_fog], 100, atol=0.1)
    assert result["rh_upper"].max() == 100


def seasons(rng, pixels, years):
    dates = pd.date_range("2005-01-01", periods=23 * years, freq="16D")
    truth = 0.4 + 0.42 * np.exp(-(((dates.day_of_year.to_numpy() - 200) / 55) ** 4))
    return dates, truth, (truth + rng.normal(0, 0.03, (pixels, len(dates))))[..., None]


def test_no_peak_is_invented_in_a_season_that_is_never_observed():
    rng = np.random.default_rng(9)
    dates, _, values = seasons(rng, 4, 6)
    winter = dates.month.isin([12, 1, 2, 3])
    values[:, winter] = np.nan
    assert abs(fill(values, times=dates)[:, winter].mean() - 0.4) < 0.02


def test_a_season_that_is_never_observed_gets_a_straight_line():
    dates, _, values = seasons(np.random.default_rng(17), 1, 6)
    values, winter = values.ravel(), dates.month.isin([12, 1, 2, 3])
    line = np.interp(np.arange(len(dates)), np.flatnonzero(~winter), values[~winter])
    result = fill(np.where(winter, np.nan, values), times=dates)
    midwinter = dates.month.isin([1, 2])
    np.testing.assert_allclose(result[midwinter], line[midwinter], atol=1e-4)


def test_smoothing_removes_noise_and_outliers_and_keeps_the_seasons():
    rng = np.random.default_rng(10)
    dates, truth, values = seasons(rng, 3, 12)
    values = np.where(rng.random(values.shape) < 0.6, np.nan, values - 0.3 * (rng.random(values.shape) < 0.05))
    assert np.abs(fill(values, times=dates, smooth=True)[..., 0] - truth).mean() < 0.02


def test_smoothing_does_not_follow_correlated_noise_and_says_so(caplog):
    signal = np.sin(2 * np.pi * np.arange(500) / 250)
    noise = 0.15 * weather(np.random.default_rng(11), 500, memory=0.8)
    with caplog.at_level(logging.INFO, "hpfilter_train"):
        result = fill(signal + noise, smooth=True)
    assert np.std(result - signal) < 0.7 * noise.std()
    assert "correlated" in caplog.text


def test_intervals_cover_follow_the_skew_and_widen_with_depth():
    rng = np.random.default_rng(12)
    truth = np.exp(0.3 * np.stack([weather(rng, 1500) for _ in range(3)]))[..., None]
    gaps = np.stack([in_runs(rng, 1500, length=30, count=6) | (rng.random(1500) < 0.1) for _ in range(3)])[..., None]
    result = fill(np.where(gaps, np.nan, truth), interval=0.9, std=True)
    lower, mean, upper, std = (result[name] for name in ("lower", "values", "upper", "std"))
    assert 0.85 < ((lower <= truth) & (truth <= upper))[gaps].mean() < 0.96
    assert 0.91 < (np.abs(mean - truth) <= 1.96 * std)[gaps].mean() < 0.985
    assert lower.min() >= 0
    assert (upper - mean)[gaps].mean() > 1.2 * (mean - lower)[gaps].mean()
    deep = gaps & np.roll(gaps, 6, 1) & np.roll(gaps, -6, 1) & np.roll(gaps, 1, 1)
    single = gaps & ~np.roll(gaps, 1, 1) & ~np.roll(gaps, -1, 1)
    assert np.median((std / mean)[deep]) > 2 * np.median((std / mean)[single])


def test_intervals_widen_when_the_predictor_is_missing_too():
    rng = np.random.default_rng(13)
    predictor = weather(rng, 1200, memory=0.5)
    gaps, both = rng.random(1200) < 0.2, rng.random(1200) < 0.4
    values = np.c_[
        np.where(gaps, np.nan, predictor + rng.normal(0, 0.1, 1200)), np.where(gaps & both, np.nan, predictor)
    ]
    std = fill(values, std=True)["std"][:, 0]
    assert np.median(std[gaps & both]) > 4 * np.median(std[gaps & ~both])


def test_the_command_says_what_it_used_and_how_well_that_did(tmp_path, capsys):
    helpers.station().to_csv(tmp_path / "in.csv", index=False)
    result = pd.read_csv(helpers.fill(tmp_path / "in.csv"))
    printed = capsys.readouterr().err
    assert "The fill blends the other channels" in printed
    truth, gaps = helpers.station(gaps=0), helpers.station().isna()
    found = [against_linear(result[name], truth[name].to_numpy(), gaps[name].to_numpy()) for name in result.columns[1:]]
    assert float(printed.partition("its error is ")[2][:4]) == pytest.approx(np.mean(found), abs=0.12)


@pytest.mark.parametrize(("daily", "weekly", "names"), [(0, 0, []), (3, 0, ["daily"]), (3, 9, ["daily", "weekly"])])
def test_only_cycles_that_recur_are_named(daily, weekly, names):
    step = np.arange(24 * 42)
    values = weather(np.random.default_rng(0), len(step)) + daily * np.sin(2 * np.pi * step / 24)
    panel, _ = TableFamily().panel(load_object(hourly(x=values + weekly * (step // 24 % 7 < 5)), {}, quiet=True))
    assert [cycle.name for cycle in recurring(find_cycles(panel), panel)] == names


@pytest.mark.filterwarnings("always")
def test_the_command_warns_once_of_a_long_gap(tmp_path, capsys):
    given = hourly(level=weather(np.random.default_rng(0), 330))
    given[100:250] = np.nan
    given.to_csv(tmp_path / "in.csv", index_label="time")
    helpers.fill(tmp_path / "in.csv", "--plot", tmp_path / "plot.svg")
    assert re.findall("that could be checked, (.*?). Their", capsys.readouterr().err) == ["about 2.1 days"]


@pytest.mark.parametrize(
    ("gap", "limit", "warns"),
    [
        (slice(100, 250), {"max_gap": "150h"}, False),
        (slice(100, 250), {"max_gap": "151h"}, True),
        (slice(100, 250), {"inside": True}, True),
        (slice(60, None), {"inside": True}, False),
    ],
)
def test_a_long_gap_gets_a_warning_only_if_it_is_filled(gap, limit, warns, recwarn):
    given = hourly(level=weather(np.random.default_rng(0), 330))
    given[gap] = np.nan
    assert fill(given, **limit)["level"].notna().all() == warns
    assert any("far longer" in str(warning.message) for warning in recwarn) == warns


def test_hidden_cells_copy_the_file_s_own_outages():
    observed = np.ones((1, 3000, 4), bool)
    observed[0, in_runs(np.random.default_rng(0), 3000, length=30, count=5)] = False
    hidden = like_own_gaps(observed, np.random.default_rng(0))
    assert not (hidden & ~observed).any()
    assert 0.08 < hidden.sum() / observed.sum() < 0.16
    assert hidden.all(axis=2).sum() * 4 > 0.7 * hidden.sum()


def test_a_single_reading_gets_the_spread_of_the_other_series():
    values = np.random.default_rng(0).normal(80, 5, (12, 12, 1))
    values[0, 1:] = np.nan
    assert 4 < fill(values, std=True)["std"][0, -1, 0] < 7


def test_short_records_are_predicted_from_a_much_longer_reference():
    noise = np.random.default_rng(1).normal(size=1000)
    parts = [pd.DataFrame({"id": 0, "t": range(1000), "v": noise})]
    gappy = np.where(np.isin(np.arange(100), [*range(40, 50), 11, 70, 88]), np.nan, noise[:100])
    parts += [pd.DataFrame({"id": site, "t": range(100), "v": gappy + site}) for site in range(1, 9)]
    result = fill(pd.concat(parts, ignore_index=True)).query("id == 3")["v"].to_numpy()
    assert np.abs(result - 3 - noise[:100])[40:50].mean() < 0.5


def test_padding_is_no_gap_to_copy():
    observed = np.random.default_rng(0).random((6, 1000, 1)) > 0.1
    observed[:3, 600:] = False
    hidden = like_own_gaps(observed, np.random.default_rng(0))[..., 0] | ~observed[..., 0]
    assert not np.lib.stride_tricks.sliding_window_view(hidden[:, :600], 100, axis=1).all(axis=2).any()


def test_the_deviation_does_not_depend_on_the_interval():
    frame = helpers.station(100)
    pd.testing.assert_series_equal(fill(frame, std=True)["rh_std"], fill(frame, std=True, interval=0.5)["rh_std"])
