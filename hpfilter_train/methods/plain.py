"""Fits that need no training, on `[B, T, C]` tensors: the network's inputs, its baselines and its fallback."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from hpfilter_train.data.batch import Batch
from hpfilter_train.solver import whittaker_smooth


class Neighbours(NamedTuple):
    """What the nearest other observations say about each cell, whether or not it is observed itself."""

    line: Tensor  # through the two; level with the only one; 0 without any
    before: Tensor  # the time back to one, or inf
    after: Tensor


def neighbours(values: Tensor, observed: Tensor, times: Tensor) -> Neighbours:
    steps = values.shape[1]
    # Time goes last, where the scans are contiguous.
    values, observed, times = values.mT, observed.mT.contiguous(), times[:, None].expand(-1, values.shape[2], -1)
    index = torch.arange(steps, device=values.device)
    left, from_end = (
        pad(index.where(one, -1), (1, -1), value=-1).cummax(2).values for one in (observed, observed.flip(2))
    )
    has_left, has_right = left >= 0, from_end.flip(2) >= 0
    left, right = left.clamp_min(0), steps - 1 - from_end.flip(2).clamp_min(0)
    before = (times - times.gather(2, left)).to(values.dtype).where(has_left, torch.inf)
    after = (times.gather(2, right) - times).to(values.dtype).where(has_right, torch.inf)
    share = (before / (before + after)).where(has_left, 1)
    line = torch.lerp(values.gather(2, left), values.gather(2, right), share).where(has_left | has_right, 0)
    return Neighbours(line.mT, before.mT, after.mT)


def interpolate(batch: Batch) -> Tensor:
    """Linear interpolation that holds the end values, and gives 0 for an empty channel."""
    values, observed = batch["values"], batch["observed"]
    return values.where(observed, neighbours(values, observed, batch["times"]).line)


def or_all(observed: Tensor) -> Tensor:
    """`observed`, but True throughout an empty channel, whose zeros then give a fit of 0 instead of NaN."""
    return observed | ~observed.any(1, keepdim=True)


def smooth(batch: Batch, alpha: float | Tensor, order: int = 2) -> Tensor:
    """The Whittaker smoother with unit weights."""
    weights = or_all(batch["observed"]).to(batch["values"].dtype)
    return whittaker_smooth(batch["values"], alpha, weights=weights, times=batch["times"], order=order, check=False)


def row_spans(times: Tensor, order: int) -> Tensor:
    """`[B, T − order, 1]`: the time that each penalty row stands for. Weighting by it makes the sum an integral."""
    return ((times[:, order:] - times[:, :-order]) / order)[..., None]


def fallback(batch: Batch, alphas: Tensor) -> Tensor:
    """A smoother with penalties of order 1 and 2, which spans all from linear interpolation to a stiff spline."""
    values, observed, times = batch["values"], batch["observed"], batch["times"]
    rows = [alphas[order - 1] * row_spans(times, order) for order in (1, 2)]
    settings: dict[str, Any] = {"times": times, "order": (1, 2), "lengths": batch["lengths"], "check": False}
    fit = whittaker_smooth(values, rows, weights=or_all(observed).to(values.dtype), **settings)
    return limit_softly(fit, values, observed)


def limit_softly(fit: Tensor, values: Tensor, observed: Tensor) -> Tensor:
    """Leave `fit` alone within the observed range, and let it exceed that by at most a quarter of its width."""
    present = or_all(observed)
    low = values.where(present, torch.inf).amin(1, keepdim=True)
    high = values.where(present, -torch.inf).amax(1, keepdim=True)
    clipped = fit.clamp(low, high)
    margin = ((high - low) / 4).clamp_min(torch.finfo(fit.dtype).tiny)
    return clipped + margin * ((fit - clipped) / margin).tanh()
