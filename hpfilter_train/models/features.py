"""The encoder's input: what simple fits make of each channel, and where each step lies in the calendar.

These are the features of format version 1. Stored weights depend on each of them and on their order, so they are
frozen: a new input goes after them, and only for models whose config asks for it.
"""

import math

import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch, real_steps, upload
from hpfilter_train.data.profile import YEAR, Profile
from hpfilter_train.methods.bounds import or_all
from hpfilter_train.methods.linear import neighbours
from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.models.anomalies import anomaly_features
from hpfilter_train.solver import whittaker_smooth

# The Fourier series of ((1 + cos θ) / 2)²⁴, a bell with a deviation of 17 days.
_BELL = [(2 if k else 1) * math.comb(48, 24 + k) / 4**24 for k in range(13)]
# In half turns over a record.
POSITION_WAVES = (1, 2, 3, 4, 6, 8, 12, 16)


def with_features(batch: Batch, profile: Profile) -> Batch:
    """Add `features [B, T, F]` to the batch, and, shaped like the values, the fits that heads start from.

    Those are `linear`, the linear interpolation; `surprise`, how far an observation lies from the line through its
    neighbours; and `level`, the series' own mean season or else 0.
    """
    values, observed, times = batch["values"], batch["observed"], batch["times"]
    near = neighbours(values, observed, times)
    linear = values.where(observed, near.line)
    surprise = linear - near.line
    weights = or_all(observed).to(values.dtype)
    smooth = whittaker_smooth(values, 4 * row_spans(times, 1), weights=weights, times=times, order=1, check=False)
    parts = [linear, signed_log(surprise), signed_log(linear - smooth), (~observed).to(values.dtype)]
    parts += [1 / (1 + near.before), 1 / (1 + near.after)]
    level = torch.zeros_like(values)
    if profile.seasonal:
        level = _mean_season(values, observed, batch["days"])
        anomaly = values - level
        parts += [level, signed_log(anomaly.where(observed, neighbours(anomaly, observed, times).line))]
    if profile.covariate_names:
        given, known = batch["covariates"], batch["covariates_observed"]
        line = neighbours(given, known, times).line
        parts += [given.where(known, line), signed_log(given - line).where(known, 0), (~known).to(values.dtype)]
    gap = torch.cat([torch.ones_like(times[:, :1]), times.diff(dim=1)], 1)
    parts.append((gap / (1 + gap) - 0.5).to(values.dtype)[..., None] * 2)
    for period in profile.periods:
        parts.append(harmonics(batch["days"], period, 1, 4 if period == 1 else 2).to(values.dtype))
    if profile.has_baseline:
        parts += anomaly_features(batch, linear, profile.steps_per_day)
    if profile.record_steps:
        parts.append(_position(batch.get("since_start", times) / profile.record_steps).to(values.dtype))
    if profile.blank_features:
        parts.append(values.new_zeros(*values.shape[:2], profile.blank_features))
    features = torch.cat(parts, 2).where(real_steps(batch["lengths"], values), 0)
    return batch | {"features": features, "linear": linear, "surprise": surprise, "level": level}


def _position(share: Tensor) -> Tensor:
    """Waves over the `share [B, T]` of its record that lies before each step."""
    waves = upload(torch.tensor(POSITION_WAVES, dtype=share.dtype, device="cpu"), share.device)
    angles = math.pi * share[..., None] * waves
    return torch.cat([angles.cos(), angles.sin()], 2)


def signed_log(difference: Tensor) -> Tensor:
    # Differences are mostly small beside the values, with a few that are huge.
    return difference.sign() * (4 * difference.abs()).log1p()


def harmonics(days: Tensor, period: float, first: int, last: int) -> Tensor:
    phase = (days % period * (2 * math.pi / period))[..., None]
    angles = phase * torch.arange(first, last + 1, device=days.device, dtype=days.dtype)
    return torch.cat([angles.cos(), angles.sin()], 2)


def _mean_season(values: Tensor, observed: Tensor, days: Tensor) -> Tensor:
    """The mean of all years' observations near each day of the year, in linear time."""
    basis = harmonics(days, YEAR, 0, len(_BELL) - 1).to(values.dtype)
    weights = observed.to(values.dtype)
    bell = upload(torch.tensor(_BELL * 2, dtype=values.dtype, device="cpu"), values.device)
    with torch.autocast(values.device.type, enabled=False):
        sums = (basis * bell) @ (basis.mT @ torch.cat([values, weights], 2))
    total, count = sums.chunk(2, 2)
    overall = values.sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp_min(1)
    return (total + 0.1 * overall) / (count.clamp_min(0) + 0.1)
