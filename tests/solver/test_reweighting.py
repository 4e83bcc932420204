import math

import pytest
import torch
from torch.testing import assert_close

from hpfilter_train import select_alpha, whittaker_smooth
from hpfilter_train.solver import alpha_for_period, reweighted_smooth
from tests.solver.reference import rand


def seasons(series=30, steps=70):
    """Two years of a vegetation index on irregular dates: the days, the true curve, and that with noise."""
    days = torch.randperm(730)[:steps].sort().values.double()
    truth = 0.5 + 0.3 * (2 * math.pi * (days / 365 + rand(series, 1))).sin()
    return days, truth, truth + 0.02 * torch.randn_like(truth)


def error(fit, truth):
    return float((fit - truth).abs().mean())


@pytest.mark.parametrize("alpha", [None, 5000.0])
@pytest.mark.parametrize(("envelope", "sign"), [("upper", -1), ("lower", 1)])
def test_an_envelope_finds_the_curve_despite_dips_in_a_third_of_the_dates(envelope, sign, alpha):
    days, truth, y = seasons()
    y += sign * rand(*y.shape, low=0.05, high=0.4) * (rand(*y.shape) < 0.3)
    assert error(whittaker_smooth(y, 5000.0, times=days), truth) > 0.05
    assert error(reweighted_smooth(y, alpha, envelope=envelope, times=days).fit, truth) < 0.02


@pytest.mark.parametrize("size", [0.5, 1e4, 1e30])
def test_spikes_of_any_size_get_no_weight(size):
    days, truth, y = seasons()
    spikes = rand(*y.shape) < 0.04
    found = reweighted_smooth(y + size * spikes * torch.randn_like(y).sign(), times=days)
    assert error(found.fit, truth) < 0.012
    assert (found.weights[spikes] == 0).double().mean() > 0.97


def test_clean_data_lose_little():
    days, truth, y = seasons()
    plain = error(whittaker_smooth(y, select_alpha(y, times=days), times=days), truth)
    assert error(reweighted_smooth(y, times=days).fit, truth) < 1.1 * plain
    assert error(reweighted_smooth(y, envelope="upper", times=days).fit, truth) < 1.25 * plain


def test_units_and_the_rest_of_the_batch_change_nothing():
    days, _, y = seasons(5)
    y[:, ::9] -= 0.3
    y[:, 3::7] = torch.nan
    found = reweighted_smooth(y, envelope="upper", times=days)
    assert_close(found.fit, whittaker_smooth(y, found.alpha, weights=found.weights, times=days))
    other = reweighted_smooth(1e4 * y[2] - 50, envelope="upper", weights=1e-6, times=86400 * days)
    assert_close((other.fit + 50) / 1e4, found.fit[2], atol=1e-5, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_flat_short_and_empty_series(dtype):
    y = torch.full((5, 30), torch.nan, dtype=dtype)
    y[1, 4], y[2, [3, 6, 9]], y[3], y[4] = 2, torch.tensor([0, 1, 0], dtype=dtype), 0, 0.1
    y[4, 10] = 9
    fit = reweighted_smooth(y, 10.0).fit
    assert_close(fit[:4], whittaker_smooth(y[:4], 10.0), equal_nan=True, atol=0.1, rtol=0)
    assert_close(fit[4], torch.full_like(fit[4], 0.1))
    assert reweighted_smooth(y[:, :0]).fit.shape == (5, 0)


def test_long_nights_do_not_make_the_days_outliers():
    truth = (800 * (2 * math.pi * torch.arange(240.0) / 24).sin() - 250).clamp_min(0).double()
    y = truth * (1 + 0.05 * torch.randn_like(truth))
    assert error(reweighted_smooth(y).fit, truth) < 0.1 * float(truth.mean())


def test_bad_input_is_named():
    y = rand(2, 9)
    with pytest.raises(ValueError, match="envelope is 'top'"):
        reweighted_smooth(y, envelope="top")
    with pytest.raises(ValueError, match=r"weights\[0, 0\]"):
        reweighted_smooth(y, weights=-y)
    with pytest.raises(ValueError, match="at least 10"):
        alpha_for_period(9, step=5)


@pytest.mark.parametrize("order", range(1, 7))
def test_the_gain_at_the_period_is_one_half(order):
    times = 2.5 * torch.arange(2000.0).double()
    wave = (2 * math.pi * times / 50).sin()
    fit = whittaker_smooth(wave, alpha_for_period(50, order=order, step=2.5), times=times, order=order)
    assert_close(fit[800:1200], wave[800:1200] / 2, atol=1e-6, rtol=0)
