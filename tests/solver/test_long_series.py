"""A few long series are cut into pieces. A sum of two penalties is never cut, so it serves as the reference."""

import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hpfilter_train import select_alpha, whittaker_posterior, whittaker_smooth
from tests.solver.reference import exact_solve, long_case, rand, random_times

STEPS = 4500


@pytest.mark.parametrize("seed", range(18))
def test_pieces_give_the_fit_and_the_score_of_the_whole(seed):
    choose = random.Random(seed).choice
    torch.manual_seed(seed)
    order, steps = 1 + seed % 6, 4096 + choose(range(3000))
    series, channels = choose([(1, 1), (3, 1), (1, 4), (2, 2)])
    y = rand(series, steps, channels).masked_fill(torch.rand(series, steps, channels) < 0.3, torch.nan)
    if order <= 2:
        y[0, :700], y[0, 2000:2900], y[-1, -600:] = torch.nan, torch.nan, torch.nan
    weights = rand(choose([1, series]), choose([1, steps]), choose([1, channels]), low=0.1)
    alpha = rand(choose([1, series]), choose([1, steps - order]), choose([1, channels]), low=0.1, high=100)
    times = choose([None, random_times(steps), random_times(series, steps)])
    given = {"weights": weights, "times": times}
    cut = whittaker_posterior(y, alpha, order=order, **given)
    whole = whittaker_posterior(y, (alpha / 2, alpha / 2), order=(order, order), **given)
    assert_close(cut.mean, whole.mean, atol=1e-8, rtol=1e-8)
    assert_close(cut.logdet, whole.logdet, atol=1e-6, rtol=1e-10)


def gradients(y, alpha, weights, order, grad, *, whole, times=None):
    inputs = [part.clone().requires_grad_() for part in (y, alpha, weights)]
    y, alpha, weights = inputs
    penalty = {"alpha": (alpha / 2, alpha / 2), "order": (order, order)} if whole else {"alpha": alpha, "order": order}
    return torch.autograd.grad(whittaker_smooth(y, weights=weights, times=times, **penalty), inputs, grad)


def assert_same_gradients(*arguments, bound, times=None):
    cut, whole = (gradients(*arguments, whole=whole, times=times) for whole in (False, True))
    for found, expected in zip(cut, whole, strict=True):
        assert (found - expected).abs().max() <= bound * expected.abs().max()


@pytest.mark.parametrize("seed", range(18))
def test_pieces_give_the_gradients_of_the_whole(seed):
    choose = random.Random(seed).choice
    torch.manual_seed(seed)
    # The last piece is as short as it can be, as long as it can be, or between.
    order = 1 + seed % 6
    steps = 16 * 264 + 2 * order + (0, -1, 100)[seed // 6]
    series, channels = choose([(1, 1), (3, 1), (1, 4), (2, 2)])
    y = rand(series, steps, channels).masked_fill(torch.rand(series, steps, channels) < 0.3, torch.nan)
    if order <= 2:
        y[0, :700], y[0, 2000:2900], y[-1, -600:] = torch.nan, torch.nan, torch.nan
    weights = rand(series, steps, choose([1, channels]), low=-0.1).clamp_min(0)
    alpha = rand(choose([1, series]), choose([1, steps - order]), choose([1, channels]), low=0.1, high=100)
    times = choose([None, random_times(steps), random_times(series, steps)])
    assert_same_gradients(y, alpha, weights, order, torch.randn_like(y), times=times, bound=1e-8)


def test_too_few_observations_have_the_gradients_of_the_lowest_polynomial():
    y = torch.full((3, STEPS), torch.nan, dtype=torch.float64)
    y[1, 0], y[2, 1], y[2, 4000] = 5, 1, 4000
    weights, grad = rand(3, STEPS, low=0.5), torch.ones_like(y)
    dy, dalpha, dweights = gradients(y, rand(3, STEPS - 3, low=1), weights, 3, grad, whole=False)
    rising = ((torch.arange(STEPS).double() - 1) / 3999).sum()
    expected = torch.zeros_like(y)
    expected[1, 0], expected[2, 1], expected[2, 4000] = STEPS, STEPS - rising, rising
    assert_close(dy, expected)
    assert not dalpha.any()
    assert not dweights.any()


@pytest.mark.parametrize(("order", "bound"), [(1, 1e-8), (2, 1e-8), (3, 1e-8), (4, 1e-6)])
def test_error_against_sixty_digits_is_within_the_documented_bound(order, bound):
    case = long_case()
    y, weights, times = map(torch.tensor, case)
    for alpha in (1e-4, 1e14):
        exact = torch.tensor(exact_solve(*case, alpha, order)[0])
        found = whittaker_smooth(y, alpha, weights=weights, times=times, order=order)
        assert (found - exact).abs().max() <= bound * exact.abs().max()
        # The gradient of y is W A⁻¹ g, so g = W y gives W times the fit.
        dy, *_ = gradients(y, y.new_tensor(alpha), weights, order, weights * y, whole=False, times=times)
        assert (dy - weights * exact).abs().max() <= bound * exact.abs().max()


def test_the_selected_alpha_is_the_same_in_a_batch_too_large_to_be_cut(device):
    y = (torch.arange(STEPS) / 70).sin().double() + 0.3 * torch.randn(STEPS)
    y[::7] = torch.nan
    in_batch = select_alpha(y.expand(5, -1).cpu())[0].to(device)
    assert_close(select_alpha(y), in_batch, rtol=1e-5, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_too_few_observations_give_the_lowest_polynomial(dtype):
    y = torch.full((4, STEPS), torch.nan, dtype=dtype)
    y[1, 0], y[2, 1], y[2, 4000], y[3] = 5, 1, 4000, 7
    found = whittaker_posterior(y, 10.0, order=3)
    steps = torch.arange(STEPS, dtype=dtype)
    assert_close(found.mean, torch.stack([steps * torch.nan, 5 + 0 * steps, steps, 7 + 0 * steps]), equal_nan=True)
    assert (found.logdet == -np.inf).tolist() == [True, True, True, False]


@pytest.mark.parametrize("step", [0, 1, 264, 265, 266, 3000, STEPS - 3])
@pytest.mark.parametrize(("name", "value"), [("y", torch.inf), ("weights", -1), ("alpha", 0), ("times", torch.nan)])
def test_a_bad_value_is_found_in_any_piece_or_border(name, value, step):
    arguments = {
        "y": rand(STEPS),
        "weights": rand(STEPS),
        "alpha": rand(STEPS - 2, low=1),
        "times": random_times(STEPS),
    }
    arguments[name][step] = value
    with pytest.raises(ValueError, match=rf"{name}\[{step}\] is"):
        whittaker_smooth(**arguments)


def test_a_tiny_step_warns():
    times = torch.arange(STEPS).double()
    times[3000] = 2999.001
    with pytest.warns(RuntimeWarning, match="very uneven"):
        whittaker_smooth(rand(STEPS), 1.0, times=times, order=3)
