import numpy as np
import pytest
import scipy.linalg
import torch
from torch.testing import assert_close

from hpfilter_train import BandedLinearSolver, solveh_banded
from tests.solver.reference import difference_matrix, rand, random_times


def dominant(*batch, bandwidth, steps, lower):
    ab = rand(*batch, bandwidth + 1, steps, low=-1)
    ab[..., 0 if lower else -1, :] += 2 * bandwidth + 2
    return ab


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(("series", "bandwidth", "steps"), [(1, 0, 5), (3, 1, 9), (19, 2, 33), (9, 11, 40), (2, 7, 4)])
def test_solveh_banded_matches_scipy(series, bandwidth, steps, lower):
    ab, b = dominant(series, bandwidth=bandwidth, steps=steps, lower=lower), rand(series, steps, 3)
    pairs = zip(ab.cpu().numpy(), b.cpu().numpy(), strict=True)
    expected = torch.tensor(np.stack([scipy.linalg.solveh_banded(*pair, lower=lower) for pair in pairs]))
    assert_close(solveh_banded(ab, b, lower=lower), expected)
    assert_close(solveh_banded(ab, b[..., 0], lower=lower), expected[..., 0])
    assert_close(solveh_banded(ab[0], b[0, :, 0], lower=lower), expected[0, :, 0])
    assert_close(solveh_banded(ab.float(), b.float(), lower=lower), expected.float())


def test_leading_axes_broadcast_and_may_be_empty():
    ab, b = dominant(2, 1, bandwidth=2, steps=8, lower=False), rand(1, 3, 8, 4)
    assert_close(solveh_banded(ab, b)[1, 2], solveh_banded(ab[1, 0], b[0, 2]))
    assert solveh_banded(ab[:0], b).shape == (0, 3, 8, 4)


def test_unused_corner_of_the_band_is_ignored():
    ab, b = dominant(bandwidth=2, steps=8, lower=True), rand(8)
    expected = solveh_banded(ab, b, lower=True)
    ab[2, -2:] = torch.nan
    found = solveh_banded(ab.requires_grad_(), b, lower=True)
    found.sum().backward()
    assert_close(found, expected)
    assert ab.grad.isfinite().all()


def test_indefinite_matrix_raises_with_its_place_or_gives_nan_unchecked():
    ab, b = dominant(2, 10, bandwidth=1, steps=8, lower=True), rand(2, 10, 8)
    ab[1, 7, 0, 5] = -1
    with pytest.raises(torch.linalg.LinAlgError, match=r"batch index 1, 7 .* pivot 5"):
        solveh_banded(ab, b, lower=True)
    assert solveh_banded(ab, b, lower=True, check=False).isnan().any(-1).nonzero().tolist() == [[1, 7]]


@pytest.mark.parametrize("lower", [False, True])
def test_bad_entry_is_named_by_the_callers_index(lower):
    ab, b = dominant(3, bandwidth=2, steps=8, lower=lower), rand(3, 8)
    with pytest.raises(ValueError, match=r"b\[0, 4\] is inf"):
        solveh_banded(ab, b.index_fill(1, torch.tensor(4), torch.inf), lower=lower)
    ab[2, 1, 5] = torch.nan
    with pytest.raises(ValueError, match=r"ab\[2, 1, 5\] is nan"):
        solveh_banded(ab, b, lower=lower)
    with pytest.raises(ValueError, match=r"ab has shape \[3, 3, 8\] and b \[3, 7\]"):
        solveh_banded(ab, b[:, 1:])


def linear_solver_inputs():
    rows, weights = difference_matrix(random_times(5), 2), rand(16, 5).round()
    weights.scatter_(1, torch.rand(16, 5).argsort(1)[:, :2], 1)
    return [torch.tensor([100.0]), rows.T @ rows, weights, rand(16, 5, 2)]


def test_linear_solver_matches_dense_with_a_stride_zero_gradient_and_modifies_nothing():
    given = linear_solver_inputs()
    ours, theirs = ([x.clone().requires_grad_() for x in given] for _ in range(2))
    found = BandedLinearSolver.apply(*ours)
    expected = torch.linalg.solve(torch.diag_embed(theirs[2]) + theirs[0] * theirs[1], theirs[3])
    found.sum().backward()
    expected.sum().backward()
    theirs[1].grad = theirs[1].grad.triu(-2).tril(2)
    assert_close(found, expected)
    assert_close([x.grad for x in ours], [x.grad for x in theirs])
    assert_close(ours, given, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("position", "change", "error", "message"),
    [
        (0, torch.neg, ValueError, r"alpha\[0\] is -100"),
        (1, torch.triu, ValueError, "symmetric"),
        (1, lambda x: x[1:], ValueError, "DTD has shape"),
        (2, lambda x: x - 2, ValueError, r"W\[0, 0\]"),
        (2, torch.zeros_like, torch.linalg.LinAlgError, "batch index 0"),
        (3, lambda x: x / 0, ValueError, r"X\[0, 0, 0\] is inf"),
    ],
)
def test_linear_solver_names_bad_input(position, change, error, message):
    inputs = linear_solver_inputs()
    inputs[position] = change(inputs[position])
    with pytest.raises(error, match=message):
        BandedLinearSolver.apply(*inputs)
