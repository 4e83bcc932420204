"""The coupled smoother under higher derivatives, torch.func, autocast, the compiler and export."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from hpfilter_train import CoupledSmoother, coupled_posterior, coupled_smooth
from tests.solver.test_coupled import problem, smooth


def case(steps=6, own_filters=False):
    y, *others = problem(2, steps, 2, 2, own_filters)
    gaps, lengths = y.isnan(), torch.tensor([steps, steps - 1])

    def call(y, filters, alpha, weights):
        return smooth(y.masked_fill(gaps, torch.nan), filters, alpha, weights, lengths)

    return call, (y.nan_to_num(), *others)


@pytest.mark.parametrize(("steps", "own_filters"), [(6, False), (6, True), (2, False)])
def test_first_and_second_derivatives_match_finite_differences(steps, own_filters):
    call, inputs = case(steps, own_filters)
    inputs = [x.requires_grad_() for x in inputs]
    assert gradcheck(call, inputs, check_forward_ad=True)
    assert gradgradcheck(call, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_func_jacobians_and_hessian_match_autograd():
    call, inputs = case()
    every = tuple(range(len(inputs)))
    expected = torch.autograd.functional.jacobian(call, inputs)
    assert_close(torch.func.jacrev(call, every)(*inputs), expected)
    assert_close(torch.func.jacfwd(call, every)(*inputs), expected)

    def loss(*arguments):
        return call(*arguments).square().sum()

    assert_close(torch.func.hessian(loss, every)(*inputs), torch.autograd.functional.hessian(loss, inputs))
    with pytest.raises(NotImplementedError, match="jvp of jvp"):
        torch.func.jacfwd(torch.func.jacfwd(loss, 1), 1)(*inputs)


@pytest.mark.parametrize("index", range(4))
def test_vmap_of_values_gradients_and_variances_matches_a_loop(index):
    call, inputs = case()

    def fit(value):
        return call(*inputs[:index], value, *inputs[index + 1 :])

    def variance(value):
        y, filters, alpha, weights = *inputs[:index], value, *inputs[index + 1 :]
        return coupled_posterior(y, filters, alpha, weights=weights).variance

    stacked = torch.stack([inputs[index] * scale for scale in (1, 1.1, 1.2)], -1)
    for function in (fit, torch.func.grad(lambda value: fit(value).square().sum()), variance):
        expected = torch.stack([function(value) for value in stacked.unbind(-1)])
        assert_close(torch.func.vmap(function, -1)(stacked), expected)


def test_compiles_into_one_graph_for_any_shape_and_keeps_its_checks():
    compiled = torch.compile(smooth, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in ((3, 9, 2, 1), (5, 20, 4, 3)):
        inputs = [x.requires_grad_() for x in problem(*shape)]
        lengths = torch.arange(shape[0]) + 6
        results = [function(*inputs, lengths) for function in (smooth, compiled)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(result.square().sum(), inputs) for result in results))
    y, filters, alpha, weights = inputs
    with pytest.raises(ValueError, match=r"weights\[0, 0, 0\]"):
        compiled(y, filters, alpha, -weights, lengths)


def test_the_posterior_compiles():
    y, filters, alpha, _weights = problem(3, 9, 2, 1)
    results = []
    for function in (coupled_posterior, torch.compile(coupled_posterior, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(0)
        results.append(function(y, filters, alpha, samples=2))
    assert_close(*results)


def test_an_export_takes_other_batches_and_lengths(tmp_path):
    smoother, sizes = CoupledSmoother(3, 2), {0: torch.export.Dim("series"), 1: torch.export.Dim("steps", min=4)}
    example, other = (problem(*shape, 3, 2)[0] for shape in ((2, 9), (5, 30)))
    torch.export.save(torch.export.export(smoother, (example,), dynamic_shapes=(sizes,)), tmp_path / "smoother.pt2")
    assert_close(torch.export.load(tmp_path / "smoother.pt2").module()(other), smoother(other))


def test_half_precision_is_solved_in_full_and_stays_so_under_autocast(device):
    halves = [x.bfloat16().requires_grad_() for x in problem(2, 9, 3, 1)]
    expected = smooth(*(x.float() for x in halves))
    assert smooth(*halves).equal(expected.bfloat16())
    with torch.autocast(device, torch.bfloat16):
        found = smooth(*halves)
        slow = torch.autograd.grad(found.sum(), halves, create_graph=True)
    assert_close(found, expected, rtol=0, atol=0)
    assert_close(slow, torch.autograd.grad(expected.sum(), halves))


def test_ops_pass_opcheck():
    y, filters, alpha, weights = problem(2, 7, 3, 1)
    y, lengths, ops = y.nan_to_num(), torch.tensor([7, 5]).view(2, 1, 1), torch.ops.hpfilter
    system = (weights, alpha, filters.view(1, 6, 3), lengths)
    tracked = [x.clone().requires_grad_(x.is_floating_point()) for x in (y, *system)]
    _fit, kept = ops.coupled_factor(y, *system, None)
    for op, arguments in (
        (ops.coupled_solve, (tracked[0], None, *tracked[1:], [3, 3, 3, 3])),
        (ops.coupled_solve, (y, *tracked, None)),
        (ops.coupled_gradients, (y, y.sin(), kept, *system, [True, False, True, True])),
        (ops.coupled_posterior, (y, y.repeat(1, 2, 1), *system)),
    ):
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_only_the_mean_of_the_posterior_has_a_gradient():
    y, filters, alpha, _weights = problem(2, 7, 2, 1)
    mean, variance, samples = coupled_posterior(y, filters.requires_grad_(), alpha, samples=1)
    expected = torch.autograd.grad(coupled_smooth(y, filters, alpha).sum(), filters)
    assert_close(torch.autograd.grad(mean.sum(), filters, retain_graph=True), expected)
    for part in (variance, samples):
        with pytest.raises(NotImplementedError, match="variance or samples"):
            part.sum().backward(retain_graph=True)
