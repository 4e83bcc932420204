"""The coupled smoother against a dense solve and two other smoothers, and what it makes of bad input."""

import math
import re

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hpfilter_train import CoupledSmoother, coupled_posterior, coupled_smooth, whittaker_posterior, whittaker_smooth


def problem(series, steps, channels, lags, own_filters=False):
    """y with gaps, filters, alpha and weights. The first steps have no gaps, since no row of the penalty ends there."""
    y = torch.randn(series, steps, channels, dtype=torch.float64)
    y[:, lags:][torch.rand_like(y[:, lags:]) < 0.3] = torch.nan
    shape = (series,) * own_filters + (lags + 1, channels, channels)
    filters = 0.3 * torch.randn(shape, dtype=torch.float64) / math.sqrt(channels * (lags + 1))
    filters[..., 0, :, :] += torch.eye(channels)
    alpha = torch.randn(series, max(steps - lags, 0), channels, dtype=torch.float64).exp()
    return y, filters, alpha, torch.randn_like(y).exp()


def dense_system(y, filters, alpha, weights):
    """A and b of one series, written straight from the objective."""
    steps, lags = len(y), len(filters) - 1
    eye = torch.eye(steps, dtype=torch.float64)
    rows = max(steps - lags, 0)
    penalty = sum(torch.kron(eye[lags - k :][:rows], filters[k].contiguous()) for k in range(lags + 1))
    used = weights.where(~y.isnan(), 0).flatten()
    matrix = used.diag() + penalty.T @ (alpha[:rows].flatten()[:, None] * penalty)
    return matrix, used * y.nan_to_num().flatten()


def dense(y, filters, alpha, weights, lengths=None):
    fits = []
    for index, length in enumerate([y.shape[1]] * len(y) if lengths is None else lengths):
        own = filters[index] if filters.ndim == 4 else filters
        fit = torch.linalg.solve(*dense_system(y[index, :length], own, alpha[index], weights[index, :length]))
        fits.append(torch.nn.functional.pad(fit.view(length, y.shape[2]), (0, 0, 0, y.shape[1] - length)))
    return torch.stack(fits)


def smooth(y, filters, alpha, weights, lengths=None):
    return coupled_smooth(y, filters, alpha, weights=weights, lengths=lengths)


def with_gradients(function, inputs, *more, create_graph=False):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    fit = function(*inputs, *more)
    slope = torch.arange(fit.numel(), dtype=fit.dtype).sin().view_as(fit)
    return fit, *torch.autograd.grad(fit, inputs, slope, create_graph=create_graph)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 19, 35])
@pytest.mark.parametrize(("steps", "lags"), [(11, 1), (13, 3), (4, 0), (3, 2), (2, 2), (1, 3)])
def test_fit_and_gradients_match_a_dense_solve(steps, channels, lags):
    inputs = problem(3, steps, channels, lags, own_filters=channels % 2)
    assert_close(with_gradients(smooth, inputs), with_gradients(dense, inputs), rtol=1e-9, atol=1e-10)
    assert_close(smooth(*inputs), dense(*inputs), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("create_graph", [False, True])
def test_padding_changes_nothing_whatever_it_holds(create_graph):
    lengths = [12, 7, 2, 1, 0]
    y, filters, alpha, weights = inputs = problem(5, 12, 3, 2)
    expected = with_gradients(dense, inputs, lengths)
    y[1, 7:], weights[1, 7:], alpha[1, 5:] = torch.inf, torch.nan, torch.nan
    assert_close(with_gradients(smooth, (y, filters, alpha, weights), lengths, create_graph=create_graph), expected)


@pytest.mark.parametrize("shape", [(), (3,), (8, 1), (2, 1, 1), (1, 8, 3)])
def test_alpha_and_weights_broadcast(shape):
    y, filters, *_ = problem(2, 8, 3, 0)
    inputs = (y, filters, *(torch.rand(shape, dtype=torch.float64) + 0.5 for _ in range(2)))

    def expanded(y, filters, alpha, weights):
        return dense(y, filters, alpha.expand_as(y), weights.expand_as(y))

    assert_close(with_gradients(smooth, inputs), with_gradients(expanded, inputs))


def test_one_series_strided_tensors_and_arrays():
    y, filters, alpha, weights = problem(2, 9, 3, 1)
    expected = dense(y, filters, alpha, weights)
    assert_close(smooth(y[1], filters, alpha[1], weights[1]), expected[1])
    assert_close(smooth(*(tensor.mT.contiguous().mT for tensor in (y, filters, alpha, weights))), expected)
    assert_close(smooth(y, *(tensor.cpu().numpy() for tensor in (filters, alpha, weights))), expected)


@pytest.mark.parametrize("shape", [(0, 5, 2), (2, 0, 2)])
def test_empty_input_gives_empty_output_and_zero_gradients(shape):
    fit, _dy, dfilters, *_ = with_gradients(smooth, problem(*shape, 1))
    assert fit.shape == shape
    assert not dfilters.any()


@pytest.mark.parametrize("wanted", range(4))
def test_each_gradient_alone(wanted):
    inputs = problem(2, 9, 3, 2)
    inputs[wanted].requires_grad_()
    assert_close(*(torch.autograd.grad(solve(*inputs).square().sum(), inputs[wanted]) for solve in (smooth, dense)))


def test_float32_is_only_rounded_at_the_end_even_with_extreme_weights():
    y, filters, alpha, weights = problem(2, 40, 5, 2)
    inputs = [tensor.float() for tensor in (y, filters, 1e3 * alpha, 10 ** (7 * torch.rand_like(weights) - 3))]
    found = with_gradients(smooth, inputs)
    for mine, exact in zip(found, with_gradients(dense, [tensor.double() for tensor in inputs]), strict=True):
        assert mine.dtype == torch.float32
        assert_close(mine.double(), exact, rtol=1e-4, atol=1e-6 * float(exact.detach().abs().max()))


@pytest.mark.parametrize("order", [1, 2, 3])
def test_diagonal_differences_are_the_whittaker_smoother(order):
    y, _filters, alpha, weights = problem(3, 200, 4, order)
    differences = CoupledSmoother(4, order).filters.detach()
    expected = whittaker_smooth(y, 100 * alpha, weights=weights, order=order)
    assert_close(smooth(y, differences, 100 * alpha, weights), expected, rtol=1e-8, atol=1e-9)
    variance = whittaker_posterior(y, alpha, weights=weights, order=order).variance
    assert_close(coupled_posterior(y, differences, alpha, weights=weights).variance, variance, rtol=1e-8, atol=0)


def kalman_case():
    """A noisy VAR(2) with gaps: y, its whitened filters, the noise's precision, and statsmodels' smoothed states."""
    kalman = pytest.importorskip("statsmodels.tsa.statespace.kalman_smoother")
    rng = np.random.default_rng(0)
    first, second, mixing = 0.3 * rng.normal(size=(3, 3, 3))
    covariance, noise = mixing @ mixing.T + 0.2 * np.eye(3), np.array([0.1, 0.5, 2.0])
    y = rng.normal(size=(60, 3))
    y[2:][rng.random((58, 3)) < 0.4] = np.nan
    y[30:36] = np.nan
    model = kalman.KalmanSmoother(3, 6, 3)
    model.bind(y[2:].copy())
    model["design"], model["obs_cov"] = np.eye(3, 6), np.diag(noise)
    model["transition"] = transition = np.block([[first, second], [np.eye(3, 6)]])
    model["selection"], model["state_cov"] = np.eye(6, 3), covariance
    # Under a flat prior, the first two steps are their observations with the noise's variance.
    start = transition @ np.diag(np.tile(noise, 2)) @ transition.T + np.pad(covariance, (0, 3))
    model.initialize_known(transition @ np.concatenate([y[1], y[0]]), start)
    filters = np.linalg.inv(np.linalg.cholesky(covariance)) @ np.stack([np.eye(3), -first, -second])
    return torch.tensor(y), torch.tensor(filters), torch.tensor(1 / noise), model.smooth()


def test_whitened_filters_give_the_kalman_smoother():
    y, filters, weights, states = kalman_case()
    mean, variance, _samples = coupled_posterior(y, filters, 1.0, weights=weights)
    assert_close(mean[2:], torch.tensor(states.smoothed_state[:3].T), rtol=1e-9, atol=1e-10)
    assert_close(variance[2:], torch.tensor(states.smoothed_state_cov.diagonal()[:, :3]), rtol=1e-9, atol=0)


@pytest.mark.parametrize(("steps", "channels", "lags"), [(9, 1, 3), (8, 5, 2), (6, 19, 1), (3, 3, 0), (2, 3, 2)])
def test_variance_and_the_covariance_of_draws_are_those_of_the_dense_inverse(steps, channels, lags):
    y, filters, alpha, weights = problem(2, steps + 2, channels, lags)
    cells, count = steps * channels, 4000
    found = coupled_posterior(y, filters, alpha, weights=weights, lengths=[steps + 2, steps], samples=count)
    assert not any(part[..., 1, steps:, :].any() for part in found)
    covariance = dense_system(y[1, :steps], filters, alpha[1], weights[1, :steps])[0].inverse()
    assert_close(found.variance[1, :steps].flatten(), covariance.diag(), rtol=1e-9, atol=0)
    deviations = (found.samples - found.mean)[:, 1, :steps].flatten(1)
    white = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), deviations.T, upper=False)
    # Over five standard errors.
    assert_close(white @ white.T / count, torch.eye(cells, dtype=torch.float64), rtol=0.04, atol=0.08)


def test_a_generator_repeats_the_draws(device):
    y, filters, alpha, _weights = problem(1, 9, 3, 1)
    first, again, other = (
        coupled_posterior(
            y[0], filters, alpha[0], samples=2, generator=torch.Generator(device).manual_seed(seed)
        ).samples
        for seed in (1, 1, 2)
    )
    assert first.shape == (2, 9, 3)
    assert first.equal(again)
    assert not first.isclose(other).any()


def test_the_module_learns_a_coupling_that_fills_better():
    walk = torch.randn(16, 30, 1).cumsum(1)
    truth = torch.cat([walk, -walk], 2)
    y = truth.clone()
    y[:, 10:20, 1] = torch.nan
    smoother = CoupledSmoother(2)
    optimizer, errors = torch.optim.Adam(smoother.parameters(), lr=0.1), []
    for _ in range(40):
        optimizer.zero_grad()
        error = (smoother(y, torch.tensor(100.0)) - truth).square().mean()
        error.backward()
        optimizer.step()
        errors.append(float(error.detach()))
    assert errors[-1] < errors[0] / 20
    assert smoother.log_alpha.all()
    with pytest.raises(ValueError, match="channels is 0"):
        CoupledSmoother(0)


@pytest.mark.parametrize(("lags", "observed"), [(1, 0), (2, 0), (2, 1), (3, 2)])
@pytest.mark.parametrize("steps", [6, 50, 400])
def test_too_few_observations_are_singular_however_the_pivots_round(steps, lags, observed):
    y, _filters, alpha, _weights = problem(100, steps, 2, lags)
    y, differences = y.nan_to_num(), CoupledSmoother(2, lags).filters.detach()
    y[1:, :, 1][torch.rand(99, steps).argsort() >= observed] = torch.nan
    assert coupled_smooth(y, differences, alpha, check=False)[1:].isnan().all()
    with pytest.raises(torch.linalg.LinAlgError, match=r"series 1 is singular.* channel 1 at step"):
        coupled_smooth(y, differences, alpha)


@pytest.mark.parametrize("order", [2, 3])
def test_a_fit_that_rounding_would_spoil_is_refused(order):
    differences, accepted = CoupledSmoother(1, order).filters.detach(), []
    for gap in (30, 100, 300, 1000, 3000, 10000):
        y = torch.randn(8, 100 + gap, 1, dtype=torch.float64).cumsum(1)
        y[:4, :gap], y[4:, -gap:] = torch.nan, torch.nan
        alpha = 100 * torch.rand(8, 1, 1, dtype=torch.float64)
        expected = whittaker_smooth(y, alpha, order=order)
        errors = (coupled_smooth(y, differences, alpha, check=False) - expected).abs().amax(1) / expected.abs().amax(1)
        assert not (errors > 2e-3).any()
        accepted.append(int(errors.isfinite().sum()))
    assert accepted[:2] == [8, 8]


@pytest.mark.parametrize("create_graph", [False, True])
def test_unchecked_a_singular_series_is_nan_and_spoils_no_other(create_graph):
    y, filters, alpha, weights = problem(3, 9, 2, 1)
    y[2] = torch.nan

    def unchecked(y, filters, alpha, weights):
        return coupled_smooth(y, filters, alpha, weights=weights, check=False)

    fit, *gradients = with_gradients(unchecked, (y, filters, alpha, weights), create_graph=create_graph)
    expected_fit, *expected = with_gradients(dense, (y, filters, alpha, weights), [9, 9, 0])
    assert fit[2].isnan().all()
    for part in coupled_posterior(y, filters, alpha, samples=2, check=False):
        assert part[..., 2, :, :].isnan().all()
        assert part[..., :2, :, :].isfinite().all()
    assert_close((fit[:2], *gradients), (expected_fit[:2], *expected))


@pytest.mark.parametrize(
    ("which", "index", "value", "message"),
    [
        (0, (1, 4, 2), -torch.inf, "y[1, 4, 2] is -inf"),
        (1, (1, 0, 2), torch.nan, "filters[1, 0, 2] is nan"),
        (2, (0, 7, 1), 0, "alpha[0, 7, 1] is 0"),
        (2, (0, 7, 1), torch.inf, "alpha[0, 7, 1] is inf"),
        (3, (1, 8, 0), -1, "weights[1, 8, 0] is -1"),
        (3, (1, 8, 0), torch.nan, "weights[1, 8, 0] is nan"),
    ],
)
def test_a_bad_value_is_named_unless_unchecked(which, index, value, message):
    y, filters, alpha, weights = inputs = problem(2, 9, 3, 1)
    inputs[which][index] = value
    with pytest.raises(ValueError, match=re.escape(message)):
        smooth(*inputs)
    assert coupled_smooth(y, filters, alpha, weights=weights, check=False).shape == y.shape


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones(9)}, "y has shape [9]"),
        ({"filters": np.ones((2, 3, 2))}, "Give [lags + 1, 3, 3] or [2, lags + 1, 3, 3]"),
        ({"filters": np.ones((3, 2, 3, 3))}, "filters has shape [3, 2, 3, 3]"),
        ({"filters": np.ones((0, 3, 3))}, "filters has shape [0, 3, 3]"),
        ({"alpha": np.ones((2, 9, 3))}, "broadcasts to [2, 8, 3]. Along time"),
        ({"alpha": -1.0}, "alpha is -1"),
        ({"alpha": np.array([1, 1, -1])}, "alpha[2] is -1"),
        ({"weights": np.ones((2, 9))}, "weights has shape [2, 9]"),
        ({"lengths": [9]}, "one whole number for each of 2 series"),
        ({"lengths": [9, 10]}, "lengths[1] is 10. Give 0 to 9"),
        ({"lengths": [-1, 9]}, "lengths[0] is -1"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    y, filters, alpha, _weights = problem(2, 9, 3, 1)
    with pytest.raises(ValueError, match=re.escape(message)):
        coupled_smooth(**{"y": y, "filters": filters, "alpha": alpha} | change)
