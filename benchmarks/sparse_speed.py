"""`sparse_solve` forward and backward, beside SciPy's factorisation and solve: `python -m benchmarks.sparse_speed`."""

import argparse

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu

from benchmarks.timing import header, machine, row, seconds
from hpfilter_train import sparse_solve


def grid(rows: int, columns: int) -> sparse.csr_matrix:
    across, down = (sparse.diags([-1.0, 2.1, -0.9], [-1, 0, 1], (size, size)) for size in (columns, rows))
    return sparse.kronsum(across, down, "csr")


def seasons(size: int) -> sparse.csr_matrix:
    return sparse.diags([-1.0, -1.0, 4.5, -1.0, -1.0], [-46, -1, 0, 1, 46], (size, size), "csr")


def compare(name: str, matrix: sparse.csr_matrix) -> None:
    b, columns = np.random.default_rng(0).normal(size=matrix.shape[0]), matrix.tocsc()
    csr = torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
    reference = seconds(lambda: splu(columns).solve(b), 3)
    for layout, A in (("CSR", csr), ("COO", csr.to_sparse_coo())):
        inputs = A.requires_grad_(), torch.tensor(b, requires_grad=True)
        ours = seconds(lambda inputs=inputs: torch.autograd.grad(sparse_solve(*inputs).sum(), inputs), 3)
        row(f"{name}, {layout}", 1000 * ours, 1000 * reference, ours / reference)
        A.requires_grad_(False)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(machine())
    header("100,000 unknowns", "Forward + backward, ms", "SciPy, ms", "Ratio")
    compare("2-D grid", grid(250, 400))
    compare("seasonal series", seasons(100_000))
