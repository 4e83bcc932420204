import itertools
import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hpfilter_train import WhittakerSmoother, hpfilter, whittaker_posterior, whittaker_smooth
from tests.solver.reference import dense_smooth, exact_solve, hard_case, rand, random_times, with_gaps


@pytest.mark.parametrize("seed", range(60))
def test_values_and_gradients_match_a_dense_solve_for_any_mix_of_shared_axes(seed):
    choose = random.Random(seed).choice
    torch.manual_seed(seed)
    series, steps, channels = choose([1, 2, 7, 19, 37]), choose([19, 24, 33]), choose([1, 2, 5, 17])
    orders = choose([(1,), (2,), (3,), (4,), (5,), (6,), (1, 2), (3, 1), (1, 2, 4)])
    per_channel = choose([1, channels])

    def shape(rows):
        return choose([1, series]), choose([1, rows]), choose([1, per_channel])

    y = with_gaps(rand(series, steps, channels), shared=choose([True, False])).requires_grad_()
    weights = rand(*shape(steps), low=0.1).requires_grad_()
    alphas = tuple(rand(*shape(steps - order), low=0.1, high=5).requires_grad_() for order in orders)
    times = choose([None, random_times(steps), random_times(series, steps)])
    found = whittaker_smooth(y, alphas, weights=weights, times=times, order=orders)
    expected = dense_smooth(y, alphas, weights, times, orders)
    assert_close(found, expected, atol=1e-7, rtol=1e-7)
    grad, inputs = torch.randn_like(y), (y, weights, *alphas)
    reference = torch.autograd.grad(expected, inputs, grad)
    for again in (False, True):
        gradients = torch.autograd.grad(found, inputs, grad, retain_graph=True, create_graph=again)
        assert_close(gradients, reference, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("order", "bound"), [(1, 1e-8), (2, 1e-8), (3, 1e-8), (4, 1e-6)])
def test_error_against_sixty_digits_is_within_the_documented_bound(order, bound):
    y, weights, times = hard_case()
    for alpha in 10.0 ** np.arange(-4, 15, 2):
        exact = torch.tensor(exact_solve(y, weights, times, alpha, order)[0])
        for dtype, limit in ((torch.float64, bound), (torch.float32, 1e-5)):
            values, mask = (torch.tensor(x, dtype=dtype).expand(5, -1) for x in (y, weights))
            found = whittaker_smooth(values, alpha, weights=mask, times=torch.tensor(times), order=order)
            assert found.dtype == dtype
            assert (found - exact).abs().max() <= limit * exact.abs().max()


def test_hpfilter_matches_statsmodels_on_its_macrodata():
    api = pytest.importorskip("statsmodels.api")
    gdp = api.datasets.macrodata.load_pandas().data["realgdp"].to_numpy()
    expected = tuple(torch.tensor(part) for part in api.tsa.filters.hpfilter(gdp, 1600))
    assert_close(hpfilter(torch.tensor(gdp)), expected, atol=1e-7, rtol=1e-9)


@pytest.mark.parametrize("order", range(1, 7))
def test_polynomials_below_the_order_pass_unchanged(order):
    times = random_times(9, 40)
    y = sum(rand(9, 1, 2) * (times[..., None] / 40) ** power for power in range(order))
    assert_close(whittaker_smooth(with_gaps(y), 100.0, times=times, order=order), y, atol=1e-7, rtol=0)


def test_result_is_linear_in_y():
    first, second, weights = rand(9, 50, 3), rand(9, 50, 3), rand(9, 50).round()
    parts = [whittaker_smooth(y, 30.0, weights=weights) for y in (first, second, 2 * first - 3 * second)]
    assert_close(parts[2], 2 * parts[0] - 3 * parts[1], atol=1e-11, rtol=0)


def test_a_series_does_not_depend_on_its_batch():
    y, times, alpha = with_gaps(rand(41, 30, 3), shared=True), random_times(41, 30), rand(41, 1, high=100)
    y[5], y[6, 4, 1] = torch.nan, torch.nan
    together = whittaker_smooth(y, alpha, times=times)
    for row, channel in itertools.product((0, 4, 6, 40), range(3)):
        alone = whittaker_smooth(y[row, :, channel], alpha[row], times=times[row])
        assert_close(together[row, :, channel], alone, atol=1e-12, rtol=0)


def test_huge_alpha_gives_the_weighted_least_squares_line():
    y, weights, times = rand(60), rand(60), random_times(60)
    design = torch.stack([times, torch.ones_like(times)], 1)
    line = design @ torch.linalg.solve(design.T @ (weights[:, None] * design), design.T @ (weights * y))
    assert_close(whittaker_smooth(y, 1e18, weights=weights, times=times), line, atol=1e-9, rtol=0)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_zero_weight_padding_does_not_change_a_shorter_series(order):
    y, times = rand(4, 50), random_times(4, 50)
    padded = whittaker_smooth(y, 9.0, weights=(torch.arange(50) < 20)[None], times=times, order=order)
    assert_close(padded[:, :20], whittaker_smooth(y[:, :20], 9.0, times=times[:, :20], order=order), atol=1e-12, rtol=0)


def test_lengths_keep_padding_out_of_summed_penalties_and_their_gradients():
    y, alpha, lengths = rand(3, 30).requires_grad_(), rand(low=2, high=3).requires_grad_(), [30, 11, 2]
    padded = whittaker_smooth(y, (alpha, 9.0), order=(1, 2), lengths=lengths)
    for row, length in enumerate(lengths):
        alone = whittaker_smooth(y[row, :length], (alpha, 9.0), order=(1, 2))
        assert_close(padded[row], torch.nn.functional.pad(alone, (0, 30 - length)), atol=1e-12, rtol=0)
        losses = (padded[row].square().sum(), alone.square().sum())
        assert_close(*(torch.autograd.grad(loss, (y, alpha), retain_graph=True) for loss in losses))


@pytest.mark.parametrize("series", [4, 20])
@pytest.mark.parametrize("again", [False, True])
def test_too_few_observations_give_the_lowest_polynomial_and_finite_gradients(series, again):
    y, times = rand(series, 12, 2), random_times(12)
    y[:3] = torch.nan
    y[1, 4], y[2, 3], y[2, 8] = 5.0, times[3], times[8]
    inputs = [x.requires_grad_() for x in (y, rand(series, 12, low=0.5), rand(low=1, high=2))]
    z = whittaker_smooth(y, inputs[2], weights=inputs[1], times=times, order=3)
    assert z[0].isnan().all()
    assert_close(z[1], torch.full_like(z[1], 5))
    assert_close(z[2, :, 0], times)
    gradients = torch.autograd.grad(z.square().sum(), inputs, create_graph=again)
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert gradients[0][1, 4, 0].item() == pytest.approx(2 * 5 * 12)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_series_no_longer_than_the_order_is_returned(steps):
    y, alpha = rand(5, steps).requires_grad_(), rand(low=1, high=2).requires_grad_()
    z = whittaker_smooth(y, alpha, order=3, times=random_times(steps))
    assert_close(z, y)
    assert_close(torch.autograd.grad(z.sum(), (y, alpha)), (torch.ones_like(y), torch.zeros_like(alpha)))


@pytest.mark.parametrize("shape", [(0,), (0, 5), (3, 0), (0, 5, 2), (9, 5, 0), (9, 0, 2)])
def test_empty_input_gives_empty_output_and_zero_gradient(shape):
    y, alpha = rand(*shape).requires_grad_(), rand(low=1, high=2).requires_grad_()
    z = whittaker_smooth(y, alpha)
    z.sum().backward()
    assert z.shape == y.grad.shape == shape
    assert alpha.grad == 0


def test_strided_inputs_equal_their_copies_and_are_not_modified():
    y, weights, times = rand(6, 60, 20).permute(2, 1, 0)[:, ::2, ::2], rand(30, 20).T, random_times(60)[::2]
    copies = [x.clone(memory_format=torch.contiguous_format) for x in (y, weights, times)]
    found = whittaker_smooth(y, 3.0, weights=weights, times=times)
    assert_close(found, whittaker_smooth(copies[0], 3.0, weights=copies[1], times=copies[2]), atol=0, rtol=0)
    assert_close([y, weights, times], copies, atol=0, rtol=0)


def test_half_precision_is_solved_in_float32_and_stays_so_under_autocast(device):
    y = torch.rand(4, 30).bfloat16()
    expected = whittaker_smooth(y.float(), 50.0)
    assert_close(whittaker_smooth(y, 50.0), expected.bfloat16(), atol=0, rtol=0)
    with torch.autocast(device, torch.bfloat16):
        assert_close(whittaker_smooth(y, 50.0), expected, atol=0, rtol=0)


def test_float32_gradient_of_a_large_alpha_is_not_rounding_noise():
    y = torch.rand(4, 300) + 100
    gradients = []
    for dtype in (torch.float32, torch.float64):
        alpha = torch.tensor(1e10, dtype=dtype, requires_grad=True)
        whittaker_smooth(y.to(dtype), alpha)[:, 0].sum().backward()
        gradients.append(alpha.grad.item())
    assert gradients[0] == pytest.approx(gradients[1], rel=1e-4, abs=0)


def test_smoother_module_learns_the_alpha_that_made_its_target():
    y, smoother = torch.rand(8, 60), WhittakerSmoother(alpha=2.0)
    target, optimizer = whittaker_smooth(y, 40.0), torch.optim.Adam(smoother.parameters(), 0.1)
    for _ in range(200):
        optimizer.zero_grad()
        (smoother(y) - target).square().sum().backward()
        optimizer.step()
    assert smoother.alpha.item() == pytest.approx(40, rel=0.02)


@pytest.mark.parametrize("shape", [(1, 40), (9, 40), (1, 5000)])
def test_the_fit_has_its_limits_at_extreme_alphas(shape):
    y = rand(*shape)
    y[:, 10:30] = torch.nan
    assert_close(whittaker_smooth(y, 1e-300), whittaker_smooth(y, 1e-20))
    assert_close(whittaker_smooth(y, 1e300), whittaker_smooth(y, 1e30))


@pytest.mark.parametrize("seed", range(12))
def test_series_of_many_blocks_match_the_sweep_for_a_sum_of_penalties(seed):
    choose = random.Random(seed).choice
    torch.manual_seed(seed)
    order, series, steps, channels = 1 + seed % 4, choose([8, 19]), choose([146, 147, 290, 401]), choose([1, 3, 10])
    y = with_gaps(rand(series, steps, channels), shared=True)
    # Channels that differ in one gap, in either direction, and series too sparse for the order.
    if seed % 3 == 0:
        y[1, choose(range(0, steps, 3)), choose([0, -1])] = torch.nan
    y[2], y[3, 1:] = torch.nan, torch.nan
    alpha = rand(choose([1, series]), choose([1, steps - order]), 1, low=0.1, high=50)
    given = {"weights": rand(series, steps).where(rand(series, steps) < 0.9, 0)}
    given["times"] = choose([None, random_times(steps), random_times(series, steps)])
    streamed = whittaker_posterior(y, alpha, order=order, **given)
    summed = whittaker_posterior(y, (alpha / 2, alpha / 2), order=(order, order), **given)
    assert_close(streamed, summed, equal_nan=True)
