"""Applies a function of batches to any number of series of any length."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch, to_batch, to_device
from hpfilter_train.data.series import Series

CPU = torch.device("cpu")
# Of steps, and of cells, in one batch: small enough that a layer's output stays in the CPU's cache.
MOST_STEPS, MOST_CELLS = 1 << 13, 1 << 17
# A GPU needs this many times more to be kept busy.
GPU_FACTOR = 32


def series_per_batch(steps: int, channels: int, device: torch.device = CPU) -> int:
    steps_in_batch = min(MOST_STEPS, MOST_CELLS // channels)
    if device.type != "cpu":
        steps_in_batch *= GPU_FACTOR
    return max(1, steps_in_batch // max(steps, 1))


@torch.no_grad()
def map_series(
    function: Callable[[Batch], Tensor], series: Series, device: torch.device = CPU, longest: int | None = None
) -> np.ndarray:
    """`function`, which returns `[B, T, ...]`, over all series. Those over `longest` steps go in overlapping pieces."""
    steps, channels = series.values.shape[1:]
    if longest is not None and steps > longest:
        return _in_pieces(function, series, device, longest)
    size = series_per_batch(steps, channels, device)
    results = [
        function(to_device(to_batch(series.take(slice(start, start + size))), device)).cpu().numpy()
        for start in range(0, len(series), size)
    ]
    return np.concatenate(results)


def _in_pieces(function: Callable[[Batch], Tensor], series: Series, device: torch.device, longest: int) -> np.ndarray:
    steps = series.values.shape[1]
    rows = np.arange(len(series))
    # Pieces overlap by a quarter. Each fades in and out there, and hardly counts near its ends, where it lacks context.
    edge = np.minimum(np.arange(1, longest + 1), np.arange(longest, 0, -1))
    fade = np.minimum(edge / (longest / 4), 1) ** 4
    total = None
    weight = np.zeros(steps)
    for start in [*range(0, steps - longest, longest * 3 // 4), steps - longest]:
        piece = series.cut(rows, np.broadcast_to(np.arange(start, start + longest), (len(rows), longest)))
        result = np.moveaxis(map_series(function, piece, device), 1, -1)
        if total is None:
            total = np.zeros((*result.shape[:-1], steps))
        total[..., start : start + longest] += result * fade
        weight[start : start + longest] += fade
    assert total is not None
    return np.moveaxis(total / weight, -1, 1).astype(series.values.dtype)
