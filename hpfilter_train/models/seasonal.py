"""The head that ties each date to the same season of the neighbouring years."""

from typing import NamedTuple

import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.data.profile import YEAR
from hpfilter_train.models.heads import Exponent, SmoothingHead
from hpfilter_train.solver.devices import widest
from hpfilter_train.solver.differences import difference
from hpfilter_train.solver.sparse import solve_entries

# Dates further apart than this, in days, say too little about a day between them.
WIDEST_BRACKET = 100


class _Penalty(NamedTuple):
    """`Σ strength · (coefficients · z[steps])²`, over R rows of n entries each."""

    steps: Tensor  # [B, R, n]
    coefficients: Tensor  # [B, R, n]
    strength: Tensor  # [B, R, C]


class SeasonalHead(SmoothingHead):
    """A Whittaker smoother with a seasonal penalty. It assumes dated series whose years resemble each other.

    It adds `Σ β(t) (z(t) − z(t ± 1 year))²` to the penalties. That system is not banded, so a sparse LU solves it, and
    the model cannot be exported.

    >>> from hpfilter_train.models import SeasonalHead
    >>> from hpfilter_train.data import make_synthetic
    >>> from hpfilter_train.training import ReconstructionData, ReconstructionModule
    >>> data = ReconstructionData(make_synthetic(series=8, channels=1), window=96, batch_size=4)
    >>> module = ReconstructionModule.for_data(data, head=SeasonalHead)
    >>> module(next(iter(data.train_dataloader()))).shape
    torch.Size([4, 96, 1])
    """

    exportable = False

    def __init__(self, width: int, channels: int, prior: bool = False) -> None:
        super().__init__(width, channels, prior=prior)
        self.tie = Exponent(width, channels, start=0.05, bound=4.0)

    def _solve(self, y: Tensor, weights: Tensor, alphas: list[Tensor], encoded: Tensor, batch: Batch) -> Tensor:
        # The matrix needs float64, so a device without it leaves the work to the CPU.
        device = y.device if widest(y.device) == torch.float64 else torch.device("cpu")
        real = real_steps(batch["lengths"], y).to(device)
        times = batch["times"].to(device).double()
        days = batch["days"].to(device).double()
        penalties = [
            _difference_penalty(times, order, alpha.to(device) * real[:, order:])
            for order, alpha in zip(self.orders, alphas, strict=True)
            if y.shape[1] > order
        ]
        tie = self.tie(encoded).to(device)
        penalties += [_year_penalty(days, real[..., 0], shift, tie) for shift in (-YEAR, YEAR)]
        # The padding is cut loose, with a weight that keeps it solvable.
        fit = _penalised_fit(y.to(device).where(real, 0), weights.to(device).where(real, 1).double(), penalties)
        return fit.to(y.dtype).to(y.device)


def _penalised_fit(y: Tensor, weights: Tensor, penalties: list[_Penalty]) -> Tensor:
    """One sparse solve, with a block for each series and channel."""
    series, steps, channels = y.shape
    unknowns = torch.arange(y.numel(), device=y.device).view(series, channels, steps)
    first_unknown = unknowns[:, :, :1, None]
    values = [weights.mT.flatten()]
    rows = [unknowns.flatten()]
    columns = [unknowns.flatten()]
    for penalty in penalties:
        products = penalty.coefficients[..., :, None] * penalty.coefficients[..., None, :]
        entries = penalty.strength.mT[..., None, None] * products[:, None]  # [B, C, R, n, n]
        places = first_unknown + penalty.steps[:, None]
        values.append(entries.flatten())
        rows.append(places[..., :, None].expand_as(entries).flatten())
        columns.append(places[..., None, :].expand_as(entries).flatten())
    matrix = torch.cat(values)
    rhs = (weights * y).mT.flatten()
    if not (matrix.isfinite().all() and rhs.isfinite().all()):
        # The loss guard names the origin of a NaN, which an error here would hide.
        return y + matrix.sum() * torch.nan
    return solve_entries(matrix, torch.cat(rows), torch.cat(columns), rhs).view(series, channels, steps).mT


def _difference_penalty(times: Tensor, order: int, alpha: Tensor) -> _Penalty:
    windows = times.unfold(1, order + 1, 1)
    basis = torch.eye(order + 1, dtype=times.dtype, device=times.device)[None]
    coefficients = difference(basis, windows.reshape(-1, order + 1, 1), order).view_as(windows)
    steps = torch.arange(times.shape[1], device=times.device).unfold(0, order + 1, 1)
    return _Penalty(steps.expand_as(windows), coefficients, alpha)


def _year_penalty(days: Tensor, real: Tensor, shift: float, tie: Tensor) -> _Penalty:
    """Each step minus the line between the two steps around its date `shift` days away, where those exist."""
    ordered = days.where(real, torch.inf).contiguous()
    right = torch.searchsorted(ordered, days + shift).clamp_max(days.shape[1] - 1)
    left = (right - 1).clamp_min(0)
    before = days + shift - ordered.gather(1, left)
    after = ordered.gather(1, right) - days - shift
    valid = real & (before > 0) & (after >= 0) & (before + after <= WIDEST_BRACKET)
    share = (before / (before + after)).where(valid, 0)
    own = torch.arange(days.shape[1], device=days.device).expand_as(left)
    steps = torch.stack([own, left.where(valid, own), right.where(valid, own)], 2)
    coefficients = torch.stack([torch.ones_like(share), share - 1, -share], 2)
    return _Penalty(steps, coefficients, tie * valid[..., None])
