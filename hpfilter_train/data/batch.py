"""The one shape in which models take data."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.series import Series

# values [B, T, C], 0 where not `observed`; covariates [B, T, K], 0 where not `covariates_observed`;
# times [B, T] in steps since each series' start, and days [B, T] since 1970, both float64; lengths [B], on the CPU.
# A scored batch adds target [B, T, C], valid where `hidden`, and the row numbers `series` [B].
# Series with a baseline add baseline [B, T, C, layers], and records since_start [B, T], which is `times` unless
# the batch holds pieces of them.
Batch = dict[str, Tensor]
# With what heads and predictions add. A further key of a Dataset's items takes none of these names.
BATCH_KEYS = frozenset(
    {"values", "observed", "covariates", "covariates_observed", "times", "days", "lengths", "target", "hidden"}
    | {"series", "baseline", "since_start", "features", "linear", "surprise", "level", "measured"}
)


def to_batch(series: Series, target: np.ndarray | None = None, rows: np.ndarray | None = None) -> Batch:
    shape = series.values.shape[:2]
    covariates = np.empty((*shape, 0), series.values.dtype) if series.covariates is None else series.covariates
    arrays = {
        "times": np.broadcast_to(series.times - series.times[..., :1], shape).copy(),
        "days": days_since_1970(series),
        "lengths": series.length_of_each().astype(np.int64),
    }
    for name, mask, values in (
        ("values", "observed", series.values),
        ("covariates", "covariates_observed", covariates),
        ("target", "hidden", target),
    ):
        if values is not None:
            arrays[mask] = ~np.isnan(values)
            arrays[name] = np.where(arrays[mask], values, 0)
    if series.baseline is not None:
        arrays["baseline"] = series.baseline
    if series.record_starts is not None:
        arrays["since_start"] = series.times - series.record_starts[:, None]
    if rows is not None:
        arrays["series"] = rows
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def days_since_1970(series: Series) -> np.ndarray:
    """`[N, T]`; 0 without dates."""
    days = np.zeros(1) if series.dates is None else (series.dates - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    return np.broadcast_to(np.nan_to_num(days), series.values.shape[:2]).copy()


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, without waiting for the work that is queued there."""
    if device.type == "mps":
        # Apple's GPUs have no float64, and no page-locked memory.
        return (tensor.float() if tensor.dtype == torch.float64 else tensor).to(device)
    return _pinned(tensor, device).to(device, non_blocking=device.type != "cpu")


def _pinned(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy to a GPU waits for it unless the source is in page-locked memory."""
    return tensor.pin_memory() if tensor.is_cpu and device.type not in ("cpu", "mps") else tensor


def to_device(batch: Batch, device: torch.device) -> Batch:
    return {name: (_pinned if name == "lengths" else upload)(tensor, device) for name, tensor in batch.items()}


def real_steps(lengths: Tensor, like: Tensor) -> Tensor:
    """`[B, T, 1]` on the device of `like [B, T, ...]`, False in the padding."""
    steps = torch.arange(like.shape[1], device=like.device)
    return (steps < lengths.to(like.device, non_blocking=True)[:, None])[..., None]
