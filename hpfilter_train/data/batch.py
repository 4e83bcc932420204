"""The one shape in which models take data."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.guided import GuidedSeries
from hpfilter_train.data.series import Series

# values [B, T, C], 0 where not `observed`; covariates [B, T, K], 0 where not `covariates_observed`;
# times [B, T] in steps since each series' start, and days [B, T] since 1970, both float64; lengths [B], on the CPU.
# A scored batch adds target [B, T, C], valid where `hidden`, and the row numbers `series` [B].
# Series that the blend has filled add blend [B, T, C] and its members' departures [B, T, C, M].
Batch = dict[str, Tensor]


def to_batch(series: Series, target: np.ndarray | None = None, rows: np.ndarray | None = None) -> Batch:
    shape = series.values.shape[:2]
    covariates = np.empty((*shape, 0), series.values.dtype) if series.covariates is None else series.covariates
    days = np.zeros(1) if series.dates is None else (series.dates - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    arrays = {
        "times": np.broadcast_to(series.times - series.times[..., :1], shape).copy(),
        "days": np.broadcast_to(np.nan_to_num(days), shape).copy(),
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
    if isinstance(series, GuidedSeries):
        arrays |= {"blend": series.blend, "departures": series.departures}
    if rows is not None:
        arrays["series"] = rows
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def to_device(batch: Batch, device: torch.device) -> Batch:
    def move(tensor: Tensor) -> Tensor:
        # Apple's GPUs have no float64.
        narrow = device.type == "mps" and tensor.dtype == torch.float64
        return (tensor.float() if narrow else tensor).to(device, non_blocking=device.type == "cuda")

    return {name: tensor if name == "lengths" else move(tensor) for name, tensor in batch.items()}


def real_steps(lengths: Tensor, like: Tensor) -> Tensor:
    """`[B, T, 1]` on the device of `like [B, T, ...]`, False in the padding."""
    steps = torch.arange(like.shape[1], device=like.device)
    return (steps < lengths.to(like.device, non_blocking=True)[:, None])[..., None]
