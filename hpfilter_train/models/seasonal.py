"""The head that ties each date to the same season of the neighbouring years."""

import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch, real_steps
from hpfilter_train.data.profile import YEAR
from hpfilter_train.models.heads import Exponent, SmoothingHead
from hpfilter_train.solver.differences import difference
from hpfilter_train.solver.sparse import solve_entries

# Dates further apart than this, in days, say too little about a day between them.
WIDEST_BRACKET = 100


class SeasonalHead(SmoothingHead):
    """Adds `Σ β(t) (z(t) − z(t ± 1 year))²` to the penalties. That system is not banded, so a sparse LU solves it."""

    exportable = False

    def __init__(self, width: int, channels: int, prior: bool = False) -> None:
        super().__init__(width, channels, prior=prior)
        self.tie = Exponent(width, channels, 0.05, 4.0)

    def _solve(self, y: Tensor, weights: Tensor, alphas: list[Tensor], encoded: Tensor, batch: Batch) -> Tensor:
        series, steps, channels = y.shape
        real, index = real_steps(batch["lengths"], y), torch.arange(steps, device=y.device)
        # Each penalty has rows with a few entries: their steps and coefficients [B, R, n], and a strength [B, R, C].
        penalties = []
        for order, alpha in zip(self.orders, alphas, strict=True):
            if steps > order:
                at = index.unfold(0, order + 1, 1).expand(series, -1, -1)
                penalties.append((at, _difference_rows(batch["times"], order), alpha * real[:, order:]))
        tie = self.tie(encoded)
        for shift in (-YEAR, YEAR):
            at, coefficients, valid = _year_rows(batch["days"], real[..., 0], shift)
            penalties.append((at, coefficients, tie * valid[..., None]))

        # One block for each series and channel. The padding is cut loose, with a weight that keeps it solvable.
        unknown = torch.arange(y.numel(), device=y.device).view(series, channels, steps)
        weights = weights.where(real, 1).double()
        entries = [(weights.mT, unknown, unknown)]
        for at, coefficients, strength in penalties:
            values = strength.mT[..., None, None] * (coefficients[..., None] * coefficients[..., None, :])[:, None]
            places = unknown[:, :, :1, None] + at[:, None]
            entries.append((values, places[..., None].expand_as(values), places[..., None, :].expand_as(values)))
        values, rows, columns = (torch.cat([part.flatten() for part in parts]) for parts in zip(*entries, strict=True))
        rhs = (weights * y.where(real, 0)).mT.flatten()
        if not (values.isfinite().all() and rhs.isfinite().all()):
            # The loss guard names the origin of a NaN, which an error here would hide.
            return y + values.sum().to(y.dtype) * torch.nan
        return solve_entries(values, rows, columns, rhs).view(series, channels, steps).mT.to(y.dtype)


def _difference_rows(times: Tensor, order: int) -> Tensor:
    windows = times.unfold(1, order + 1, 1)
    basis = torch.eye(order + 1, dtype=times.dtype, device=times.device)[None]
    return difference(basis, windows.reshape(-1, order + 1, 1), order).view_as(windows)


def _year_rows(days: Tensor, real: Tensor, shift: float) -> tuple[Tensor, Tensor, Tensor]:
    """Each step minus the line between the two steps around its date `shift` days away; and whether those exist."""
    ordered = days.where(real, torch.inf).contiguous()
    right = torch.searchsorted(ordered, days + shift).clamp_max(days.shape[1] - 1)
    left = (right - 1).clamp_min(0)
    before, after = days + shift - ordered.gather(1, left), ordered.gather(1, right) - days - shift
    valid = real & (before > 0) & (after >= 0) & (before + after <= WIDEST_BRACKET)
    share = (before / (before + after)).where(valid, 0)
    own = torch.arange(days.shape[1], device=days.device).expand_as(left)
    at = torch.stack([own, left.where(valid, own), right.where(valid, own)], 2)
    return at, torch.stack([torch.ones_like(share), share - 1, -share], 2), valid
