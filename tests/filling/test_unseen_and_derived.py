"""What no validation can test stays empty, and a column that only repeats others does not fill them."""

import logging
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter

from hpfilter_train import fill
from hpfilter_train.data.derived import CHANNEL_AXIS, Derived, find_derived
from hpfilter_train.data.series import Series, Step
from hpfilter_train.filling.choice import choose_method
from hpfilter_train.filling.measuring import measure_like_real_gaps
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.reading import open_files
from hpfilter_train.io.options import ReadOptions
from tests.helpers import hpfilter


def hourly(values, **more):
    frame = pd.DataFrame(values, **more)
    return frame.set_axis(pd.date_range("2024-05-01", periods=len(frame), freq="h", name="time"))


def wander(rng, shape, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(shape), axis=0)


def figure_in(text):
    return float(re.search(r"its error is ([\d.]+) times", text)[1])


def meters():
    rng = np.random.default_rng(0)
    truth = hourly((100 + 10 * wander(rng, (500, 3), 0.7)).round(1), columns=["a", "b", "c"])
    return truth, truth.assign(a=truth["a"].mask((rng.random(250) < 0.2).repeat(2)))


@pytest.mark.parametrize(("formula", "long"), [("sum", False), ("mean", False), ("sum", True)])
def test_a_total_that_skips_blanks_does_not_fill_its_parts(formula, long, caplog):
    truth, given = meters()
    given["all"] = given.agg(formula, axis=1).round(2)
    gaps = given["a"].isna()
    with caplog.at_level(logging.INFO, "hpfilter_train"):
        if long:
            table = given.reset_index().melt("time", var_name="station")
            wide = fill(table, interval=0.95).pivot(index="time", columns="station")
            value, lower, upper = (wide[f"value{end}"]["a"] for end in ("", "_lower", "_upper"))
            total = wide["value"]["all"]
        else:
            result = fill(given, interval=0.95)
            value, lower, upper, total = (result[name] for name in ("a", "a_lower", "a_upper", "all"))
    line = given["a"].interpolate(limit_direction="both")
    true = (value - truth["a"])[gaps].abs().mean() / (line - truth["a"])[gaps].abs().mean()
    assert true < 1.05
    assert figure_in(caplog.text) == pytest.approx(true, rel=0.15)
    assert truth["a"].between(lower, upper)[gaps].mean() >= 0.9
    np.testing.assert_array_equal(total, given["all"])


def test_a_measured_total_still_fills_its_parts():
    truth, given = meters()
    result = fill(given.assign(all=truth.sum(axis=1)))
    assert (result["a"] - truth["a"])[given["a"].isna()].abs().mean() < 1


def test_a_sum_and_a_mean_are_found_among_other_columns_but_twin_sensors_are_not():
    _, given = meters()
    twins = (50 * wander(np.random.default_rng(1), 500, 0.9))[:, None] + np.random.default_rng(2).random((500, 3))
    values = np.c_[given, given.sum(axis=1), given.mean(axis=1).round(2), twins.round()]
    series = Series(values[None], np.arange(500.0), Step(1, "units"), tuple("abcdefgh"))
    assert find_derived(series) == [Derived(CHANNEL_AXIS, 3, (0, 1, 2)), Derived(CHANNEL_AXIS, 4, (0, 1, 2))]


def daylight():
    frame = hourly({"power": 5 + np.sin(np.arange(240) * np.pi / 12) + np.random.default_rng(0).normal(0, 0.1, 240)})
    frame.iloc[[35, 60]] = np.nan
    return frame, (frame.index.hour >= 8) & (frame.index.hour <= 16)


@pytest.mark.parametrize("method", [{}, {"order": 2}, {"independent": True}])
def test_hours_that_are_never_observed_stay_empty_unless_asked_for(method):
    frame, is_day = daylight()
    frame[~is_day] = np.nan
    result = fill(frame, interval=0.9, **method)
    assert (result.notna().to_numpy() == is_day[:, None]).all()
    assert fill(frame, fill_absent=True, **method).notna().all(axis=None)


def test_a_grid_leaves_the_nights_of_a_daytime_logger_empty_and_counts_them(tmp_path, capsys):
    frame, is_day = daylight()
    frame[is_day].to_csv(tmp_path / "in.csv")
    assert hpfilter("fill", tmp_path / "in.csv", tmp_path / "out.csv", "--every", "1h") == 0
    printed = capsys.readouterr()
    assert "never observed in power" in printed.err
    assert "2 cells filled" in printed.out
    assert f"{9 * 15} cells stay empty" in printed.out


@pytest.mark.parametrize("every", [3, 6, 24])
def test_a_finer_grid_is_no_absence(every):
    frame = hourly({"level": wander(np.random.default_rng(0), 24 * 20, 0.9)})
    assert fill(frame[::every], every="1h", order=2).notna().all(axis=None)


@pytest.mark.parametrize("sign", [1, -1])
def test_gaps_that_follow_the_value_stay_empty_and_random_ones_do_not(sign, caplog):
    level = wander(np.random.default_rng(0), 1400, 0.9)
    given = hourly({"level": np.where(level > 1, np.nan, 50 + sign * level)})
    with caplog.at_level(logging.INFO, "hpfilter_train"):
        assert fill(given, order=1)["level"][level > 1].isna().all()
    side, threshold = re.search(r"drops out (\w+) about ([\d.]+\d)", caplog.text).groups()
    assert side == ("above" if sign > 0 else "below")
    assert float(threshold) == pytest.approx(50 + sign, abs=0.05)
    assert fill(given, order=1, fill_absent=True).notna().all(axis=None)
    elsewhere = hourly({"level": np.where(np.roll(level, 500) > 1, np.nan, 50 + sign * level)})
    assert fill(elsewhere, order=1).notna().all(axis=None)


@pytest.mark.parametrize("name", ["level", "precip"])
def test_fill_and_evaluate_print_the_same_skill(name, tmp_path, capsys):
    rng = np.random.default_rng(0)
    values = np.sin(np.arange(600) * np.pi / 12) + 0.5 * wander(rng, 600, 0.8)
    values = np.maximum(values - 0.6, 0).round(1) if name == "precip" else values
    hourly({name: np.where((rng.random(75) < 0.08).repeat(8), np.nan, values)}).to_csv(tmp_path / "in.csv")
    assert hpfilter("fill", tmp_path / "in.csv", tmp_path / "out.csv") == 0
    of_fill = figure_in(capsys.readouterr().err)
    assert hpfilter("evaluate", tmp_path / "in.csv") == 0
    assert figure_in(capsys.readouterr().out) == of_fill
    # The same figure, from a whole new fill of each fold.
    source = open_files(str(tmp_path / "in.csv"), ReadOptions(), None, [])
    method = choose_method(FillOptions(), None, source, torch.device("cpu"))
    measured = measure_like_real_gaps({"fill": method}, source.whole())
    assert figure_in(measured.skill_line()) == pytest.approx(of_fill, rel=0.12)


def printed_skill(given, kind, caplog):
    with caplog.at_level(logging.INFO, "hpfilter_train"):
        filled = fill(given, kind=kind)
    assert caplog.text.count("its error is") == 1
    return figure_in(caplog.text), filled


def test_the_printed_skill_of_a_total_is_that_of_its_readings_and_not_of_its_rate(caplog):
    total = pd.Series(np.random.default_rng(0).normal(2, 0.5, 300).cumsum())
    ahead = np.arange(1, 31)
    # Counting on errs like a random walk, and the last reading by the whole rise.
    expected = (0.5 * np.sqrt(2 * ahead / np.pi)).mean() / (2 * ahead).mean()
    assert printed_skill(total.mask(total.index >= 270), "total", caplog)[0] == pytest.approx(expected, rel=0.5)


def test_the_printed_skill_of_an_angle_is_that_of_its_degrees_and_not_of_its_cosine(caplog):
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.normal(0, 10, 300) % 360)
    given = truth.mask(rng.random(300) < 0.2)
    printed, filled = printed_skill(given, "angle", caplog)
    own, linear = (((one - truth + 180) % 360 - 180).abs().mean() for one in (filled, given.interpolate().bfill()))
    assert printed == pytest.approx(own / linear, rel=0.4)
