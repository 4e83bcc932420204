"""Products with the difference matrix D, in plain torch, along the time axis of `[B, T, C]`."""

from torch import Tensor
from torch.nn.functional import pad


def _scaled(values: Tensor, times: Tensor | None, k: int) -> Tensor:
    return values if times is None else values * (k / (times[:, k:] - times[:, :-k]))


def difference(values: Tensor, times: Tensor | None, order: int) -> Tensor:
    """`D values`, with `D_k = diag(k / (t[i+k] − t[i])) · diff(D_{k−1})`."""
    for k in range(1, order + 1):
        values = _scaled(values[:, 1:] - values[:, :-1], times, k)
    return values


def difference_transposed(rows: Tensor, times: Tensor | None, order: int) -> Tensor:
    """`Dᵀ rows`, for a series that is longer than the order."""
    for k in range(order, 0, -1):
        padded = pad(_scaled(rows, times, k), (0, 0, 1, 1))
        rows = padded[:, :-1] - padded[:, 1:]
    return rows
