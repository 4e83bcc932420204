"""Data that are valid but odd, on which a fill or its intervals could be wrong without any sign of it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hpfilter_train
from hpfilter_train.data import CellMasking, make_synthetic
from hpfilter_train.data.guessing import guess_kind
from hpfilter_train.data.quantities import Kind
from hpfilter_train.data.splits import hold_out
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.fit_errors import FitErrors
from hpfilter_train.methods.independent import Independent
from hpfilter_train.methods.linear import Linear


def test_an_extra_row_and_an_absent_one_do_not_shift_the_fills_between_them():
    times = np.sort(np.r_[np.delete(np.arange(200.0), 180), 20.2])
    truth = 10 * np.sin(times / 5)
    values = truth.copy()
    values[30:170:7] = np.nan
    np.testing.assert_allclose(hpfilter_train.fill(values, times=times), truth, atol=0.1)


def noisy_wave(steps=400):
    rng = np.random.default_rng(0)
    values = np.sin(np.arange(steps) / 9) + rng.normal(0, 0.1, steps)
    return np.where(rng.random(steps) < 0.15, np.nan, values)


@pytest.mark.parametrize("constant", [0.0, 0.1, 1013.3])
@pytest.mark.parametrize("axis", [0, 2], ids=["series", "channels"])
def test_constants_leave_the_smoother_s_deviations_of_the_rest_alone(constant, axis):
    wave = noisy_wave()[None, :, None]
    together = np.concatenate([wave, *[0 * wave + constant] * 6], axis)
    expected = hpfilter_train.fill(wave, alpha=10.0, std=True)["std"]
    found = hpfilter_train.fill(together, alpha=10.0, std=True)["std"]
    assert found[0, :, 0].mean() == pytest.approx(expected.mean(), rel=0.15)
    assert found[-1, :, -1].max() < 1e-9


def test_a_model_s_small_error_in_a_constant_channel_widens_no_other_interval():
    series = make_synthetic(series=8, channels=2)
    series = replace(series, values=series.values * [1, 0])
    holdout = hold_out(series, CellMasking(0.2)(series.observed, np.random.default_rng(0)))
    fit = Linear().predict(holdout.series).mean + 1e-3
    std = FitErrors.fit(holdout, fit).margins(holdout.series, fit, 0.95).std
    covered = np.abs(fit - holdout.target) <= 1.96 * std
    assert covered[..., 0][holdout.hidden[..., 0]].mean() == pytest.approx(0.95, abs=0.02)
    assert np.median(std[..., 1]) < 0.01


@pytest.mark.parametrize("options", [{}, {"kind": "plain", "bounds": (0, 1)}], ids=["code", "bounds"])
def test_no_deviation_exceeds_that_of_a_coin_toss_between_the_limits(options):
    rng = np.random.default_rng(0)
    switch = np.where(rng.random(400) < 0.2, np.nan, rng.integers(2, size=400))
    result = hpfilter_train.fill(pd.DataFrame({"pump": switch}), Linear(), std=True, **options)
    assert result["pump_std"].max() == 0.5


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("long_term_rate", [0.4, 5.5, 3.1], Kind.PLAIN),
        ("LongWave_in", [160, 355, 300], Kind.PLAIN),
        ("Long", [-170, 175, 179], Kind.ANGLE),
        ("gps_long (deg)", [-170, 175, 179], Kind.ANGLE),
    ],
)
def test_only_a_long_that_stands_for_longitude_is_an_angle(name, values, kind):
    assert guess_kind(name, np.array([values], float)) is kind


def test_the_interval_of_a_series_with_two_observations_follows_the_interval():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 50, 1)) + 5 * rng.normal(size=(20, 1, 1))
    values[0, 2:] = np.nan
    intervals = [hpfilter_train.fill(values, interval=level) for level in (0.5, 0.99)]
    narrow, wide = ((one["upper"] - one["lower"])[0, 10, 0] for one in intervals)
    assert wide / narrow == pytest.approx(2.576 / 0.674, rel=0.3)


def test_a_method_that_fills_each_series_alone_keeps_its_name():
    assert Independent(Linear()).explain().name == "Linear, each series alone"
    assert Independent(Blend()).explain().name == "blend, each series alone"
