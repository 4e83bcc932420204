import math

import pytest
import scipy.optimize
import torch
from torch.testing import assert_close

from hpfilter_train import select_alpha, whittaker_posterior, whittaker_smooth
from tests.solver.reference import dense_system, exact_solve, hard_case, rand, random_times, with_gaps


@pytest.mark.parametrize("orders", [(1,), (2,), (3,), (4,), (6,), (1, 2)])
@pytest.mark.parametrize("series", [1, 11])
def test_posterior_matches_the_dense_inverse(orders, series):
    y, weights, times = with_gaps(rand(series, 25, 2)), rand(series, 25, 1, low=0.1), random_times(series, 25)
    alphas = tuple(rand(series, 25 - order, 1, low=0.5, high=5) for order in orders)
    found = whittaker_posterior(y, alphas, weights=weights, times=times, order=orders)
    matrix = dense_system(y, alphas, weights, times, orders)[0]
    variance = matrix.inverse().diagonal(0, -2, -1).mT
    assert_close(found[1:], (variance, variance * weights * ~y.isnan(), matrix.logdet()))


def test_variance_and_logdet_stay_accurate_at_huge_alpha():
    y, weights, times = hard_case()
    _, logdet, variance = exact_solve(y, weights, times, 1e14, 3, columns=(0, 180, 349))
    found = whittaker_posterior(
        torch.tensor(y), 1e14, weights=torch.tensor(weights), times=torch.tensor(times), order=3
    )
    assert found.logdet.item() == pytest.approx(logdet, rel=1e-10)
    assert found.variance[[0, 180, 349]].tolist() == pytest.approx(variance, rel=1e-6)


def test_underdetermined_posterior_is_infinite_and_adds_no_gradient():
    y, alpha = rand(3, 6), rand(3, 1, low=1, high=2).requires_grad_()
    y[0], y[1, 1:] = torch.nan, torch.nan
    found = whittaker_posterior(y, alpha)
    found.logdet.sum().backward()
    assert found.logdet[:2].tolist() == [-math.inf] * 2
    assert found.variance[1].tolist() == [1] + [math.inf] * 5
    assert found.leverage[:2].sum(1).tolist() == [0, 1]
    assert (alpha.grad[:, 0] > 0).tolist() == [False, False, True]
    assert alpha.grad.isfinite().all()


def noisy(series=3, steps=80):
    times = random_times(steps)
    return with_gaps((times / 8).sin()[:, None] + 0.2 * torch.randn(series, steps, 2, dtype=torch.float64), 0.6), times


@pytest.mark.parametrize("order", [1, 2, 3])
def test_select_alpha_maximises_the_dense_restricted_likelihood_despite_gaps(order):
    y, times = noisy()
    one = y[:1, :, :1]

    def deviance(position):
        alpha = torch.full((1, 1, 1), 10**position, dtype=torch.float64)
        matrix, rhs = (x[0, 0] for x in dense_system(one, [alpha], torch.ones_like(one), times, [order]))
        objective = rhs @ rhs - rhs @ torch.linalg.solve(matrix, rhs)
        return float(((~one.isnan()).sum() - order) * objective.log() + matrix.logdet() - (80 - order) * alpha.log())

    best = scipy.optimize.minimize_scalar(deviance, bounds=(-2, 5), method="bounded").x
    found = select_alpha(y, times=times, order=order)
    assert (found.shape, found.dtype) == ((3, 1, 2), torch.float64)
    assert found[0, 0, 0].item() == pytest.approx(10**best, rel=1e-3)


def test_units_of_values_and_times_do_not_change_the_selected_fit():
    y, days = noisy(20)
    fit = whittaker_smooth(y, select_alpha(y, times=days), times=days)
    scaled, seconds = 1e4 * y + 3e5, 86400 * days + 1e9
    other = whittaker_smooth(scaled, select_alpha(scaled, times=seconds), times=seconds)
    assert_close((other - 3e5) / 1e4, fit, atol=1e-7, rtol=0)


def test_zero_weights_nan_and_padding_select_the_same_alpha():
    y, times = noisy()
    expected = select_alpha(y, times=times)
    assert_close(select_alpha(y.nan_to_num(7), weights=~y.isnan(), times=times), expected)
    padded = torch.cat([y, torch.full((3, 100, 2), torch.nan)], 1)
    longer = torch.cat([times, times[-1] + 1e-2 * torch.arange(1, 101)]).expand(3, -1)
    assert_close(select_alpha(padded, times=longer), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_few_observations_or_an_exact_line_take_the_upper_end(dtype):
    y = torch.rand(5, 30, dtype=dtype)
    y[0], y[1, 3:], y[2], y[3], y[4] = torch.nan, torch.nan, 0.1 * torch.arange(30, dtype=dtype) + 3, 7, 0
    assert select_alpha(y).flatten().tolist() == pytest.approx([1e10] * 5)


@pytest.mark.parametrize("factor", [1e-12, 0.3, 1e9])
def test_scaling_all_weights_does_not_change_the_selected_fit(factor):
    y, times = noisy()
    weights = rand(*y.shape, low=0.2)
    fits = [
        whittaker_smooth(y, select_alpha(y, weights=scaled, times=times), weights=scaled, times=times)
        for scaled in (weights, factor * weights)
    ]
    assert_close(*fits, atol=1e-7, rtol=0)
