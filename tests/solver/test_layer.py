"""WhittakerSmoother inside another network: its own alphas, padded batches, other times and empty channels."""

import numpy as np
import pytest
import torch
from scipy.interpolate import BarycentricInterpolator
from torch.autograd import gradcheck
from torch.func import functional_call
from torch.testing import assert_close

from hpfilter_train import WhittakerSmoother
from tests.solver.reference import dense_smooth, rand, random_times, with_gaps

ALPHAS = {2: [0.1, 3.0, 90.0], (1, 3): [[0.5, 1.0, 2.0], [30.0, 3.0, 0.3]]}


@pytest.mark.parametrize("order", ALPHAS)
def test_each_channel_has_its_own_alpha(order):
    y, weights, times = with_gaps(rand(9, 20, 3)), rand(9, 20, 1, low=0.1), random_times(9, 20)
    alphas = torch.tensor(ALPHAS[order]).double().view(-1, 1, 1, 3)
    expected = dense_smooth(y, alphas, weights, times, np.atleast_1d(order))
    assert_close(WhittakerSmoother(ALPHAS[order], order, 3)(y, weights, times), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [((5.0,), 5.0), ((5.0, 2, 2), [5.0, 5]), (((2, 5), (1, 2)), [2.0, 5]), (((2, 5), (1, 2), 2), [[2.0, 2], [5, 5]])],
)
def test_a_start_is_shared_by_the_channels(arguments, expected):
    assert_close(WhittakerSmoother(*arguments).alpha, torch.tensor(expected))


@pytest.mark.parametrize("order", ALPHAS)
@pytest.mark.parametrize("blank", [0.0, torch.nan, torch.inf])
def test_a_padded_series_is_smoothed_as_if_alone(order, blank):
    smoother, lengths, at = WhittakerSmoother(ALPHAS[order], order, 3), [12, 7, 2, 1, 0], rand(6, low=-3, high=20)
    inputs = [with_gaps(rand(5, 12, 3)), rand(5, 12, low=0.1), random_times(5, 12)]
    for part in inputs:
        part[torch.arange(12) >= torch.tensor(lengths)[:, None]] = blank
    fit, curve = smoother(*inputs, lengths), smoother(*inputs, lengths, at)
    for series, length in enumerate(lengths):
        alone = [part[series : series + 1, :length] for part in inputs]
        assert_close(fit[series, :length], smoother(*alone)[0])
        assert_close(curve[series], smoother(*alone, at=at)[0])
        assert not fit[series, length:].any()


def test_shared_times_may_be_padded_beyond_the_longest_series():
    smoother, y, times = WhittakerSmoother(2.0), rand(2, 6), torch.tensor([1.0, 2, 4, 7, 0, 0])
    assert_close(smoother(y, times=times, lengths=[4, 3])[:1, :4], smoother(y[:1, :4], times=times[:4]))


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_curve_passes_through_the_fit_and_the_steps_around_each_time(order):
    smoother, y, times = WhittakerSmoother(0.5, order).requires_grad_(False), rand(15), random_times(15)
    fit, shuffled = smoother(y, times=times), torch.randperm(15)
    assert_close(smoother(y, times=times, at=times[shuffled]), fit[shuffled])
    between, around = (2 * times[6] + times[7]) / 3, slice(7 - order, 7 + order)
    expected = BarycentricInterpolator(times[around].tolist(), fit[around].tolist())(between.item())
    assert smoother(y, times=times, at=between[None]).item() == pytest.approx(expected)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_beyond_the_ends_the_curve_is_the_fit_to_further_gaps(order):
    smoother, y = WhittakerSmoother(4.0, order), rand(2, 10)
    longer = torch.nn.functional.pad(y, (3, 3), value=torch.nan)
    assert_close(smoother(y, at=torch.arange(-3, 13)), smoother(longer))


def test_a_sum_of_penalties_levels_off_beyond_the_ends_if_it_has_order_one():
    smoother, y = WhittakerSmoother((1.0, 1.0), (1, 2)), rand(10)
    assert_close(smoother(y, at=[-50, 50]), smoother(y)[[0, -1]])


@pytest.mark.parametrize("at", [None, [0.5, 20.0]])
def test_an_empty_channel_is_zero_and_has_no_gradient(at):
    smoother, y, weights = WhittakerSmoother(3.0, channels=3), rand(2, 8, 3).float(), torch.ones(2, 8, 3)
    y[:, :, 1], weights[:, :, 2] = torch.nan, 0
    found = smoother(y.requires_grad_(), weights.requires_grad_(), at=at)
    (found + 1).square().sum().backward()
    assert found.dtype == torch.float32
    for part in (found, y.grad, weights.grad, smoother.log_alpha.grad):
        assert part[..., 0].all()
        assert not part[..., 1:].any()


@pytest.mark.parametrize("order", ALPHAS)
def test_gradients_match_finite_differences(order):
    smoother, times = WhittakerSmoother(ALPHAS[order], order, 3).double(), random_times(3, 7)
    gaps = with_gaps(rand(3, 7, 3)).isnan()
    gaps[0, :, 1] = True

    def curve(log_alpha, y, weights, at):
        arguments = (y.masked_fill(gaps, torch.nan), weights, times, [7, 5, 1], at)
        return functional_call(smoother, {"log_alpha": log_alpha}, arguments)

    inputs = (smoother.log_alpha.detach(), rand(3, 7, 3), rand(3, 7, low=0.1), rand(3, 4, low=-1, high=11))
    assert gradcheck(curve, [part.requires_grad_() for part in inputs], check_forward_ad=True, fast_mode=True)


def test_the_layer_compiles_into_one_graph():
    smoother = WhittakerSmoother(3.0, channels=2)
    inputs = (rand(3, 9, 2), None, random_times(3, 9), torch.tensor([9, 4, 0]), rand(5, high=12))
    assert_close(torch.compile(smoother, fullgraph=True, backend="eager")(*inputs), smoother(*inputs))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": torch.ones(5, 2)}, r"channels=2. Give \[B, T, 2\]"),
        ({"lengths": [5, 6, 1]}, r"lengths\[1\] is 6. Give 0 to 5"),
        ({"at": [1.0, torch.nan]}, r"at\[1\] is nan"),
        ({"at": [[1.0], [2.0]]}, r"at has shape \[2, 1\]. Give \[Q\], or \[3, Q\]"),
        ({"times": [0, 1, 1, 2, 0], "lengths": [4, 4, 4]}, r"times\[2\] is 1"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        WhittakerSmoother(channels=2)(**{"y": rand(3, 5, 2)} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1, 2], 2, 3), "or 3 for the channels"), (([1, 2], 2), "Give one number for"), ((1, 2, 0), "channels is 0")],
)
def test_a_wrong_setting_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        WhittakerSmoother(*arguments)
