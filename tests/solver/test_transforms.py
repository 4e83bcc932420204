from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from hpfilter_train import BandedLinearSolver, solveh_banded, whittaker_posterior, whittaker_smooth
from tests.solver.reference import difference_matrix, rand, random_times


def smooth_case():
    times, gaps = random_times(2, 7), torch.rand(2, 7, 2) < 0.2

    def call(y, weights, first, second):
        y = y.masked_fill(gaps, torch.nan)
        return whittaker_smooth(y, (first, second), weights=weights, times=times, order=(1, 2))

    return call, (rand(2, 7, 2), rand(2, 7, low=0.5), rand(low=1, high=2), rand(2, 5, 2, low=1, high=2))


def banded_case():
    ab = rand(2, 3, 6)
    ab[:, 2] += 5
    return solveh_banded, (ab, rand(2, 6, 2))


def linear_solver_case():
    rows = difference_matrix(random_times(6), 2)
    penalty = rows.T @ rows

    def call(alpha, weights, values):
        return BandedLinearSolver.apply(alpha, penalty, weights, values)

    return call, (rand(1, low=1, high=2), rand(2, 6, low=0.5), rand(2, 6, 2))


def logdet_case():
    y, times = rand(2, 7, 2), random_times(7)
    y[0, 3, 1] = torch.nan

    def call(weights, alpha):
        return whittaker_posterior(y, alpha, weights=weights, times=times).logdet

    return call, (rand(2, 7, low=0.5), rand(2, 5, low=1, high=2))


SOLVES = [smooth_case, banded_case, linear_solver_case]


@pytest.mark.parametrize("case", SOLVES)
def test_first_and_second_derivatives_match_finite_differences(case):
    call, inputs = case()
    inputs = [x.requires_grad_() for x in inputs]
    assert gradcheck(call, inputs, check_forward_ad=True, nondet_tol=1e-12)
    assert gradgradcheck(call, inputs, check_fwd_over_rev=True, fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("case", SOLVES)
def test_func_jacobians_and_hessian_match_autograd(case):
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


@pytest.mark.parametrize("case", [*SOLVES, logdet_case])
def test_vmap_of_values_and_gradients_matches_a_loop(case):
    call, inputs = case()
    for index, given in enumerate(inputs):

        def one(value, index=index):
            return call(*inputs[:index], value, *inputs[index + 1 :])

        stacked = torch.stack([given, given * 1.1, given * 1.2], -1)
        for function in (one, torch.func.grad(lambda value, one=one: one(value).square().sum())):
            expected = torch.stack([function(value) for value in stacked.unbind(-1)])
            assert_close(torch.func.vmap(function, -1)(stacked), expected)


@pytest.mark.parametrize("case", [*SOLVES, logdet_case])
def test_compiles_into_one_graph_with_the_same_values_and_gradients(case):
    call, inputs = case()
    inputs = [x.requires_grad_() for x in inputs]
    results = [function(*inputs) for function in (call, torch.compile(call, fullgraph=True, backend="aot_eager"))]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(result.square().sum(), inputs) for result in results))


def test_compiled_call_takes_other_shapes_and_keeps_its_checks():
    compiled = torch.compile(whittaker_smooth, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in ((3, 9, 2), (11, 20, 4)):
        y, weights = rand(*shape), rand(*shape[:2])
        assert_close(compiled(y, 3.0, weights=weights), whittaker_smooth(y, 3.0, weights=weights))
    with pytest.raises(ValueError, match=r"weights\[0, 0\]"):
        compiled(y, 3.0, weights=-weights)


@pytest.mark.parametrize("series", [2, 9])
def test_ops_pass_opcheck(series):
    def system(grad):
        y, weights, alpha = (x.requires_grad_(grad) for x in (rand(series, 7, 2), rand(series, 7, 1), rand(1, 5, 1)))
        return y, weights, random_times(7).reshape(1, 7, 1), [alpha], [2]

    ops, (y, *rest), (plain, *plain_rest) = torch.ops.hpfilter, system(True), system(False)
    band = (rand(series, 7, 2) + torch.tensor([3.0, 0])).requires_grad_()
    for op, arguments in (
        (ops.solve, (y, None, *rest, [3, 3, 1, 3])),
        (ops.solve, (plain, y, *rest, [])),
        (ops.gradients, (plain, rand(series, 7, 2), *plain_rest, [True, False, True])),
        (ops.score, (plain, *rest, [])),
        (ops.variance, (plain, *plain_rest, True)),
        (ops.banded, (y, band, band.detach().clone(), [1, 0, series])),
    ):
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_logdet_gradient_matches_finite_differences():
    call, inputs = logdet_case()
    assert gradcheck(call, [x.requires_grad_() for x in inputs])


def test_unsupported_derivatives_raise():
    y, alpha, times = rand(9), rand(low=1, high=2).requires_grad_(), random_times(9)
    posterior = whittaker_posterior(y, alpha)
    slope = torch.autograd.grad(posterior.logdet, alpha, create_graph=True)[0]
    for attempt in (
        partial(posterior.variance.sum().backward, retain_graph=True),
        posterior.leverage.sum().backward,
        slope.backward,
        lambda: torch.func.jvp(lambda a: whittaker_posterior(y, a).variance, (alpha,), (alpha,)),
        lambda: torch.func.jvp(lambda t: whittaker_smooth(y, 1.0, times=t), (times,), (times,)),
        lambda: whittaker_smooth(y, 1.0, times=times.clone().requires_grad_()),
    ):
        with pytest.raises(NotImplementedError):
            attempt()
