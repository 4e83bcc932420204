"""The nearest observation on either side of each cell, and so where gaps begin and end."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

Array = TypeVar("Array", np.ndarray, Tensor)
# So few that the scan's 64-bit indices stay in the cache.
CELLS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Nearest(Generic[Array]):
    """For each cell, the steps of the nearest observations. A side without one has the series' first or last step."""

    left: Array
    right: Array
    has_left: Array
    has_right: Array


def nearest_observations(observed: Tensor, *, skip_own: bool = False) -> Nearest[Tensor]:
    """For `observed [..., T]`. An observed cell is its own nearest, unless `skip_own`. Networks export this."""
    last = observed.shape[-1] - 1
    index = torch.arange(observed.shape[-1], device=observed.device)

    def latest(marked: Tensor) -> Tensor:
        steps = index.where(marked, -1)
        return (pad(steps, (1, -1), value=-1) if skip_own else steps).cummax(-1).values

    left = latest(observed)
    from_end = latest(observed.flip(-1)).flip(-1)
    return Nearest(left.clamp_min(0), last - from_end.clamp_min(0), left >= 0, from_end >= 0)


def nearest_in_series(observed: np.ndarray) -> Nearest[np.ndarray]:
    """`nearest_observations` for `observed [N, T, C]`."""
    count, steps, channels = observed.shape
    columns = observed.transpose(0, 2, 1).reshape(count * channels, steps)
    arrays = [np.empty(columns.shape, dtype) for dtype in (np.int32, np.int32, bool, bool)]
    size = CELLS_AT_ONCE // max(steps, 1) + 1
    for start in range(0, len(columns), size):
        piece = nearest_observations(torch.from_numpy(columns[start : start + size].copy()))
        for whole, own in zip(arrays, vars(piece).values(), strict=True):
            whole[start : start + size] = own.numpy()
    return Nearest(*(array.reshape(count, channels, steps).transpose(0, 2, 1) for array in arrays))


def gap_ends(observed: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the last observation's time and the next one's, or else the series' own first and last time."""
    nearest = nearest_in_series(observed)
    at = np.broadcast_to(times[..., None], observed.shape)
    return np.take_along_axis(at, nearest.left, axis=1), np.take_along_axis(at, nearest.right, axis=1)
