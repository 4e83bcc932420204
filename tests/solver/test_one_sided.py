import random

import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

from hpfilter_train import hpfilter, whittaker_smooth
from hpfilter_train.solver import one_sided_smooth
from tests.solver.reference import dense_smooth, exact_solve, hard_case, rand, random_times


def expanding(y, alpha, weights, times, order):
    """The last value of the two-sided fit to each beginning of the series."""
    lasts = []
    for end in range(1, y.shape[1] + 1):
        rows = alpha if alpha.shape[1] == 1 else alpha[:, : max(end - order, 0)]
        known = None if times is None else times[..., :end]
        lasts.append(whittaker_smooth(y[:, :end], rows, weights=weights[:, :end], times=known, order=order)[:, -1])
    return torch.stack(lasts, 1)


@pytest.mark.parametrize("seed", range(24))
def test_values_and_gradients_are_those_of_the_last_point_of_each_expanding_fit(seed):
    choose = random.Random(seed).choice
    torch.manual_seed(seed)
    order, series, steps, channels = 1 + seed % 6, choose([1, 3, 11]), choose([2, 7, 20]), choose([1, 3])
    y = rand(series, steps, channels).masked_fill(torch.rand(series, steps, channels) < 0.35, torch.nan)
    weights = rand(choose([1, series]), steps, choose([1, channels]), low=0.2)
    alpha = rand(choose([1, series]), choose([1, max(steps - order, 1)]), 1, low=0.5, high=20)
    times = choose([None, random_times(steps), random_times(series, steps)])
    inputs = [x.requires_grad_() for x in (y, weights, alpha)]
    found = one_sided_smooth(y, alpha, weights=weights, times=times, order=order)
    expected = expanding(y, alpha, weights, times, order)
    assert_close(found, expected, atol=1e-7, rtol=1e-7, equal_nan=True)
    grad = torch.randn_like(y)
    assert_close(*(torch.autograd.grad(z, inputs, grad) for z in (found, expected)), atol=1e-5, rtol=1e-5)


def test_a_zero_weight_hides_its_value_but_has_a_gradient():
    y, alpha = rand(1, 12, 1), rand(1, 1, 1, low=2, high=3)
    weights = torch.tensor([0, 0, 1, 0, 1, 1, 0, 1, 1, 0, 0, 1.0]).double().reshape(1, 12, 1).requires_grad_()
    found = one_sided_smooth(y, alpha, weights=weights)
    assert_close(one_sided_smooth(y.where(weights > 0, 1e300), alpha, weights=weights), found, equal_nan=True)
    lasts = [dense_smooth(y[:, :end], [alpha], weights[:, :end], None, [2])[0, -1] for end in range(5, 13)]
    assert_close(*(torch.autograd.grad(total, weights) for total in (found[0, 4:].sum(), sum(lasts))))


def test_later_values_change_nothing():
    y = rand(3, 40)
    changed = torch.cat([y[:, :25], rand(3, 15)], 1)
    before, after = (hpfilter(values, one_sided=True)[1] for values in (y, changed))
    assert torch.equal(before[:, :25], after[:, :25])
    assert_close(before[:, -1], hpfilter(y)[1][:, -1])


@pytest.mark.parametrize("order", [1, 2, 3])
def test_it_stays_accurate_at_huge_alpha(order):
    y, weights, times = hard_case()
    found = one_sided_smooth(
        torch.tensor(y), 1e12, weights=torch.tensor(weights), times=torch.tensor(times), order=order
    )
    for end in (200, 350):
        exact = exact_solve(y[:end], weights[:end], times[:end], 1e12, order)[0]
        assert found[end - 1].item() == pytest.approx(exact[-1], abs=1e-8)


def test_it_works_under_vmap_and_compile_and_refuses_other_derivatives():
    inputs = [x.requires_grad_() for x in (rand(2, 9), rand(2, 7, low=1, high=2))]
    assert gradcheck(one_sided_smooth, inputs)
    expected = torch.autograd.functional.jacobian(one_sided_smooth, tuple(inputs))
    assert_close(torch.func.jacrev(one_sided_smooth, (0, 1))(*inputs), expected)
    compiled = torch.compile(one_sided_smooth, fullgraph=True, backend="aot_eager")
    assert_close(*(torch.autograd.grad(call(*inputs).square().sum(), inputs) for call in (compiled, one_sided_smooth)))
    (slope,) = torch.autograd.grad(one_sided_smooth(*inputs).sum(), inputs[1], create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        slope.sum().backward()
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jacfwd(one_sided_smooth)(*inputs)


def test_bad_input_is_named():
    y = rand(4, 9)
    with pytest.raises(ValueError, match="single order"):
        one_sided_smooth(y, (1.0, 1.0), order=(1, 2))
    with pytest.raises(ValueError, match=r"weights\[0, 0\]"):
        one_sided_smooth(y, 1.0, weights=-y)
    y[2, 5] = torch.inf
    with pytest.raises(ValueError, match=r"y\[2, 5\] is inf"):
        one_sided_smooth(y, 1.0)
