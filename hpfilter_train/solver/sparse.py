"""A differentiable direct solve for sparse systems that are not banded.

With `u = A⁻ᵀ g`: `∂b = u`, and `∂A[i, j] = −u[i] · x[j]` on the stored entries only. The backward is the same
Function on the same factor, transposed, so it can be differentiated again.
"""

from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol

import torch
from torch import Tensor

from hpfilter_train.solver.registry import Context
from hpfilter_train.solver.system import require_device

# A solve that magnifies its right-hand side this much has met a pivot that is only rounding.
_SINGULAR_GROWTH = 1e15


def sparse_solve(A: Tensor, b: Tensor) -> Tensor:
    """A sparse LU solve of `A x = b`, for a square, non-singular COO or CSR matrix and `b [n]` or `[n, k]`.

    On a GPU it uses CuPy if that is installed, else SciPy on the CPU.
    The gradient of `A` is sparse, with `A`'s pattern. A singular matrix raises `torch.linalg.LinAlgError`.

    >>> import torch
    >>> from hpfilter_train import sparse_solve
    >>> A = torch.tensor([[2.0, 1.0], [0.0, 4.0]]).to_sparse()
    >>> sparse_solve(A, torch.tensor([4.0, 8.0]))
    tensor([1., 2.])
    """
    if A.layout not in (torch.sparse_coo, torch.sparse_csr) or A.dense_dim():
        raise TypeError(f"A has layout {A.layout}. Pass a sparse COO or CSR matrix, such as A.to_sparse_csr().")
    if A.ndim != 2 or A.shape[0] != A.shape[1]:
        raise ValueError(f"A has shape {list(A.shape)}. Give a square matrix.")
    if b.layout != torch.strided or b.ndim not in (1, 2) or len(b) != len(A):
        raise ValueError(f"b has shape {list(b.shape)}, but A has {list(A.shape)}. Give a dense [n] or [n, k].")
    if A.dtype not in (torch.float32, torch.float64) or b.dtype not in (torch.float32, torch.float64):
        raise TypeError(f"A has dtype {A.dtype} and b {b.dtype}. Give float32 or float64.")
    require_device("b", b, "A", A.device)
    if A.layout == torch.sparse_coo:
        A = A.coalesce()
        rows, columns = A.indices()
    else:
        rows, columns = torch.repeat_interleave(A.crow_indices().diff().long()), A.col_indices().long()
    return solve_entries(_stored_values(A), rows, columns, b)


def _stored_values(A: Tensor) -> Tensor:
    # The backward of torch's CSR constructor goes through a dense matrix and has no second derivative, so the
    # gradient goes straight to the values that A was built from.
    if A.grad_fn is not None and "SparseCompressedTensorBackward" in A.grad_fn.name() and not A.retains_grad:
        return A.grad_fn._saved_values.to(A.device, A.dtype)  # type: ignore[attr-defined]
    return _StoredValues.apply(A)


def solve_entries(values: Tensor, rows: Tensor, columns: Tensor, b: Tensor) -> Tensor:
    """`sparse_solve` for the matrix that is the sum of the entries `values` at `rows` and `columns`."""
    if not values.isfinite().all():
        at = int((~values.isfinite()).nonzero()[0])
        raise ValueError(f"A[{int(rows[at])}, {int(columns[at])}] is {values[at].item()}. A must be finite.")
    if not b.isfinite().all():
        raise ValueError(f"b{(~b.isfinite()).nonzero()[0].tolist()} is not finite. Put 0 where a value is missing.")
    dtype = torch.promote_types(values.dtype, b.dtype)
    factor = _Factor(values.detach(), rows, columns, len(b))
    x = _SparseSolve.apply(values.to(dtype), (b[:, None] if b.ndim == 1 else b).to(dtype), factor, False)
    return x[:, 0] if b.ndim == 1 else x


class _StoredValues(torch.autograd.Function):
    """`A.values()`. torch's own backward of it has no second derivative for CSR."""

    @staticmethod
    def forward(ctx: Context, A: Tensor) -> Tensor:
        ctx.save_for_backward(A)
        return A.values().clone()

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> Tensor:
        return _WithValues.apply(ctx.saved_tensors[0].detach(), grad)


class _WithValues(torch.autograd.Function):
    """The pattern of a matrix with other values."""

    @staticmethod
    def forward(ctx: Context, A: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(A)
        values = values.clone(memory_format=torch.contiguous_format)
        if A.layout == torch.sparse_csr:
            return torch.sparse_csr_tensor(A.crow_indices(), A.col_indices(), values, A.shape, check_invariants=False)
        return torch.sparse_coo_tensor(A.indices(), values, A.shape, is_coalesced=True, check_invariants=False)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[None, Tensor]:
        (A,) = ctx.saved_tensors
        return None, _StoredValues.apply(grad.sparse_mask(A) if grad.layout == torch.strided else _aligned(grad, A))


def _aligned(grad: Tensor, A: Tensor) -> Tensor:
    grad = grad.coalesce() if grad.layout == torch.sparse_coo else grad
    same = grad.layout == A.layout and grad._nnz() == A._nnz()
    return grad if same else grad.to_sparse_coo().sparse_mask(A.to_sparse_coo()).coalesce()


class _Factor:
    """An LU factorisation in float64, by CuPy or by its twin SciPy."""

    def __init__(self, values: Tensor, rows: Tensor, columns: Tensor, size: int) -> None:
        self.rows = rows
        self.columns = columns
        with_cupy = values.is_cuda and find_spec("cupy") is not None
        self.device = values.device if with_cupy else torch.device("cpu")
        package = "cupyx.scipy" if with_cupy else "scipy"
        self.arrays = import_module("cupy" if with_cupy else "numpy")
        sparse = import_module(f"{package}.sparse")
        linalg = import_module(f"{package}.sparse.linalg")
        if size == 0:
            return
        values = values.to(self.device).double()
        rows = rows.to(self.device)
        columns = columns.to(self.device)
        with self._on_its_device():
            places = (self._export(rows.int()), self._export(columns.int()))
            matrix = sparse.coo_matrix((self._export(values), places), shape=(size, size)).tocsc()
            try:
                self.lu = linalg.splu(matrix)
            except RuntimeError as error:
                raise _singular() from error
        if not self._growth(values, rows, columns, size) < _SINGULAR_GROWTH:
            raise _singular()

    def _on_its_device(self) -> AbstractContextManager[object]:
        """CuPy allocates on its own current device, whichever one holds the arrays."""
        return self.arrays.cuda.Device(self.device.index) if self.device.type == "cuda" else nullcontext()

    def _export(self, tensor: Tensor) -> object:
        return self.arrays.from_dlpack(tensor.contiguous())

    def _growth(self, values: Tensor, rows: Tensor, columns: Tensor, size: int) -> float:
        # Rounding can hide a zero pivot. A probe in the rows' own scale then comes back about 1 / epsilon times larger.
        scale = values.new_zeros(size).index_add_(0, rows, values.abs())
        irregular = 1.5 + torch.arange(size, device=values.device).double().square().sin()
        x = self.solve((scale * irregular)[:, None], transposed=False)[:, 0].abs()
        reached = values.new_zeros(size).index_add_(0, rows, values.abs() * x[columns])
        return float((reached / scale).max())

    def solve(self, b: Tensor, transposed: bool) -> Tensor:
        if b.numel() == 0:
            return b.clone()
        with self._on_its_device():
            x = self.lu.solve(self._export(b.detach().to(self.device).double()), trans="T" if transposed else "N")
            return torch.from_dlpack(x).to(b.dtype).to(b.device)


def _singular() -> Exception:
    return torch.linalg.LinAlgError(
        "A is singular to working precision. Look for an empty or repeated row or column, or add a small diagonal."
    )


class _SolveContext(Context, Protocol):
    factor: _Factor
    transposed: bool


class _SparseSolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: _SolveContext, values: Tensor, b: Tensor, factor: _Factor, transposed: bool) -> Tensor:
        x = factor.solve(b, transposed)
        ctx.factor = factor
        ctx.transposed = transposed
        ctx.save_for_backward(values, x)
        return x

    @staticmethod
    def backward(ctx: _SolveContext, grad: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        values, x = ctx.saved_tensors
        factor = ctx.factor
        u = _SparseSolve.apply(values, grad, factor, not ctx.transposed)
        if not ctx.needs_input_grad[0]:
            return None, u, None, None
        left, right = (x, u) if ctx.transposed else (u, x)
        return -(left[factor.rows] * right[factor.columns]).sum(1), u, None, None
