import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from hpfilter_train import sparse_solve
from tests.solver.reference import rand


@pytest.fixture(autouse=True)
def _needs_cupy_on_cuda(device):
    if device == "cuda":
        pytest.importorskip("cupy")


def lopsided(size=7):
    return rand(size, size) * (rand(size, size) < 0.3) + 3 * torch.eye(size)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
@pytest.mark.parametrize("shape", [(7,), (7, 3)])
def test_values_and_sparse_gradient_match_a_dense_solve(layout, shape):
    dense, b = lopsided().requires_grad_(), rand(*shape).requires_grad_()
    matrix = dense.detach().to_sparse(layout=layout).requires_grad_()
    found, expected = sparse_solve(matrix, b), torch.linalg.solve(dense, b)
    ours = torch.autograd.grad(found.square().sum(), (matrix, b))
    theirs = torch.autograd.grad(expected.square().sum(), (dense, b))
    assert (ours[0].layout, ours[0]._nnz()) == (layout, matrix._nnz())
    assert_close((found, ours[0].to_dense(), ours[1]), (expected, theirs[0] * (dense != 0), theirs[1]))


@pytest.mark.parametrize("kind", ["coo", "uncoalesced", "csr"])
def test_first_and_second_derivatives_through_the_stored_values(kind):
    pattern = lopsided(5)
    coo, csr = pattern.to_sparse(), pattern.to_sparse_csr()
    repeats = 2 if kind == "uncoalesced" else 1

    def call(values, b):
        if kind == "csr":
            return sparse_solve(torch.sparse_csr_tensor(csr.crow_indices(), csr.col_indices(), values, (5, 5)), b)
        return sparse_solve(torch.sparse_coo_tensor(coo.indices().repeat(1, repeats), values, (5, 5)), b)

    inputs = (coo.values().repeat(repeats).requires_grad_(), rand(5, 2).requires_grad_())
    assert_close(call(*inputs), torch.linalg.solve(repeats * pattern, inputs[1]))
    assert gradcheck(call, inputs)
    assert gradgradcheck(call, inputs)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_a_matrix_too_large_to_be_dense_has_a_gradient(layout):
    size = 300_000
    matrix = torch.sparse_coo_tensor(torch.arange(size).expand(2, -1), torch.full((size,), 2.0), (size, size))
    matrix = (matrix if layout == torch.sparse_coo else matrix.to_sparse_csr()).requires_grad_()
    sparse_solve(matrix, torch.ones(size)).sum().backward()
    assert_close(matrix.grad.to_sparse_coo().coalesce().values(), torch.full((size,), -0.25))


@pytest.mark.parametrize("last_row", [torch.zeros_like, lambda row: row / 3])
def test_singular_matrix_raises(last_row):
    dense = lopsided()
    dense[-1] = last_row(dense[0] + 0.7 * dense[1])
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        sparse_solve(dense.to_sparse_csr(), rand(7))


def test_badly_scaled_rows_and_columns_are_not_called_singular():
    scale = 10.0 ** torch.arange(-30, 40, 10).double()
    assert_close(sparse_solve(torch.diag(scale).to_sparse(), scale), torch.ones_like(scale))


def test_bad_input_is_named():
    dense = lopsided()
    with pytest.raises(TypeError, match="COO or CSR"):
        sparse_solve(dense, rand(7))
    with pytest.raises(ValueError, match="square"):
        sparse_solve(dense[1:].to_sparse(), rand(6))
    with pytest.raises(ValueError, match="b has shape"):
        sparse_solve(dense.to_sparse(), rand(6))
    dense[2, 3] = torch.nan
    with pytest.raises(ValueError, match=r"A\[2, 3\] is nan"):
        sparse_solve(dense.to_sparse(), rand(7))
