"""Positive definite banded systems of any bandwidth."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from hpfilter_train.solver import checks
from hpfilter_train.solver.banded_op import shifted, solve_band
from hpfilter_train.solver.devices import widest
from hpfilter_train.solver.registry import LIBRARY, VmapInfo
from hpfilter_train.solver.system import as_values, require_device, restore_dtype

# The share of DTD's largest entry by which rounding may make it differ from its transpose.
_ASYMMETRY = 1e-5


def solveh_banded(ab: Tensor, b: Tensor, *, lower: bool = False, check: bool = True) -> Tensor:
    """A banded Cholesky solve of `A x = b`, for symmetric positive definite `A`. It is differentiable in both.

    Args:
        ab: `[..., p + 1, T]`, the diagonals as SciPy stores them.
        b: `[..., T]` if it has one axis fewer than `ab`, else `[..., T, C]`. Leading axes broadcast.
        lower: Whether `ab` holds the lower diagonals.
        check: False gives NaN for a matrix that is not positive definite, and never waits for a GPU.

    >>> import torch
    >>> from hpfilter_train import solveh_banded
    >>> ab = torch.tensor([[0.0, -1.0, -1.0], [2.0, 2.0, 2.0]])
    >>> solveh_banded(ab, torch.tensor([0.0, 0.0, 4.0]))
    tensor([1., 2., 3.])
    """
    given = b
    ab = as_values("ab", ab)
    b = as_values("b", b)
    require_device("ab", ab, "b", b.device)
    vector = b.ndim == ab.ndim - 1
    columns = b[..., None] if vector else b
    if not _shapes_fit(ab, columns):
        raise ValueError(
            f"ab has shape {list(ab.shape)} and b {list(b.shape)}. Give ab as [..., p + 1, T], and b as [..., T] with "
            "one axis fewer or as [..., T, C]."
        )
    batch = torch.broadcast_shapes(ab.shape[:-2], columns.shape[:-2])
    band = _one_batch_axis(ab.mT if lower else _band_of_upper_form(ab), batch)
    flat = _one_batch_axis(columns, batch)
    layout = [lower, vector, *batch] if check else []
    x = solve_band(band, band, flat.to(torch.promote_types(ab.dtype, b.dtype)), layout)
    x = x.reshape(*batch, *x.shape[1:])
    x = x[..., 0] if vector else x
    return restore_dtype(x, given) if x.dtype == b.dtype else x


def _shapes_fit(ab: Tensor, columns: Tensor) -> bool:
    if ab.ndim < 2 or columns.ndim < 2 or ab.shape[-2] == 0 or columns.shape[-2] != ab.shape[-1]:
        return False
    leading_axes = zip(ab.shape[-3::-1], columns.shape[-3::-1], strict=False)
    return all(left == right or left == 1 or right == 1 for left, right in leading_axes)


def _band_of_upper_form(ab: Tensor) -> Tensor:
    """`[..., T, p + 1]`. SciPy's upper form has the main diagonal last, and starts diagonal k after k places."""
    width = ab.shape[-2]
    diagonals = [pad(ab[..., width - 1 - k, :], (0, k))[..., k:] for k in range(width)]
    return torch.stack(diagonals, -1)


def _one_batch_axis(matrices: Tensor, batch: torch.Size) -> Tensor:
    return matrices.expand(*batch, -1, -1)[None].flatten(0, -3)


class BandedLinearSolver:
    """Banded penalised least squares. It assumes a symmetric, banded `DTD` and a positive definite system.

    `apply(alpha, DTD, W, X)` solves `(diag(W) + alpha · DTD) Z = X`, with gradients for all four.

    >>> import torch
    >>> from hpfilter_train import BandedLinearSolver
    >>> D = torch.eye(3).diff(dim=0)
    >>> W = torch.tensor([[1.0, 0.0, 1.0]])
    >>> X = torch.tensor([[[0.0], [0.0], [4.0]]])
    >>> BandedLinearSolver.apply(1.0, D.T @ D, W, X).flatten()
    tensor([1., 2., 3.])
    """

    @staticmethod
    def apply(alpha: float | Tensor, DTD: Tensor, W: Tensor, X: Tensor) -> Tensor:
        """Takes one `alpha`, a dense symmetric `DTD [T, T]`, `W [B, T]` and `X [B, T, C]`.

        `X` is not multiplied by `W`. The bandwidth is read from `DTD`, which makes the host wait for a GPU, and the
        gradient of `DTD` covers that band.
        """
        given = X
        X = as_values("X", X)
        if not isinstance(alpha, Tensor):
            alpha = X.new_full((), alpha, dtype=widest(X.device))
        for name, tensor in (("alpha", alpha), ("DTD", DTD), ("W", W)):
            if tensor.ndim or not tensor.is_cpu:
                require_device(name, tensor, "X", X.device)
        if X.ndim != 3:
            raise ValueError(f"X has shape {list(X.shape)}. Give [B, T, C].")
        series, steps, _ = X.shape
        for name, tensor, shape in (
            ("alpha", alpha.flatten(), (1,)),
            ("DTD", DTD, (steps, steps)),
            ("W", W, (series, steps)),
        ):
            if tensor.shape != shape:
                raise ValueError(
                    f"{name} has shape {list(tensor.shape)}, but X has {list(X.shape)}. Give {list(shape)}."
                )

        offsets = torch.ops.hpfilter.band_offsets(DTD.detach(), alpha.detach(), W.detach(), X.detach())
        # The matrix is formed in float64, since a float32 sum would lose W beside a large alpha.
        dtype = widest(X.device)
        here = torch.arange(steps, device=X.device)[:, None]
        below, inside = shifted(here, offsets, steps)
        diagonal = W.to(dtype)[..., None] * (offsets == 0)
        alpha = alpha.reshape(()).to(dtype)
        lower = diagonal + alpha * DTD[below, here].to(dtype) * inside
        upper = diagonal + alpha * DTD[here, below].to(dtype) * inside
        return restore_dtype(solve_band(lower, upper, X, [True, False, series]), given)


def _band_offsets(DTD: Tensor, alpha: Tensor, W: Tensor, X: Tensor) -> Tensor:
    """0 up to the bandwidth of `DTD`. An op, so that its checks and its size survive compilation."""
    checks.reject_alpha("alpha", alpha)
    checks.reject_weights("W", W)
    for name, tensor in (("DTD", DTD), ("X", X)):
        checks.reject(name, tensor, ~tensor.isfinite(), f"{name} must be finite; put 0 where a value is missing.")
    rows, columns = DTD.nonzero().unbind(1)
    if len(rows) == 0:
        return rows.new_zeros(1)
    lopsided = (DTD - DTD.T).abs() > _ASYMMETRY * DTD.abs().max()
    checks.reject("DTD", DTD, lopsided, "DTD must be symmetric; pass D.T @ D.")
    return torch.arange(int((rows - columns).abs().max()) + 1, device=DTD.device)


def _band_offsets_fake(DTD: Tensor, *_: Tensor) -> Tensor:
    return DTD.new_empty(torch.library.get_ctx().new_dynamic_size(min=1), dtype=torch.int64)


def _band_offsets_vmap(_: VmapInfo, axes: tuple[int | None, ...], *tensors: Tensor) -> tuple[Tensor, None]:
    if axes[0] is not None:
        raise NotImplementedError("vmap over DTD is not supported. Pass the bands to solveh_banded instead.")
    return torch.ops.hpfilter.band_offsets(*tensors), None


LIBRARY.define("band_offsets(Tensor DTD, Tensor alpha, Tensor W, Tensor X) -> Tensor")
LIBRARY.impl("band_offsets", _band_offsets, "CompositeExplicitAutograd")
torch.library.register_fake("hpfilter::band_offsets", _band_offsets_fake, lib=LIBRARY)
torch.library.register_vmap("hpfilter::band_offsets", _band_offsets_vmap, lib=LIBRARY)
