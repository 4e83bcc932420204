"""The correction features: what the MLP is told about the surroundings of a cell in a gap.

Distances are from the blend's fill, in units of how much its members disagree.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from hpfilter_train.data.batch import Batch
from hpfilter_train.data.profile import Profile
from hpfilter_train.methods.linear import neighbours
from hpfilter_train.models.features import harmonics

# The steps beside a cell whose fill it sees. Of the nearest, it also sees whether they are observed.
OFFSETS = (-1, 1, -2, 2, -3, 3, -4, 4, -6, 6)
NEAREST = 4
# The steps on either side over which the level and the roughness are averaged.
RADII = (3, 12)
# A distance to the next observation counts up to this many steps, since at an end it is infinite.
FARTHEST = 1000
# Members that equal the blend would take a geometric mean to 0, so each counts this share of their plain mean more.
LEAST_SHARE = 0.03
# Keeps the ratios finite where all members agree.
TINY = 1e-6

# Series, step and channel.
Cells = tuple[Tensor, ...]


def disagreement(departures: Tensor) -> Tensor:
    """A geometric mean over the last axis, since the worst members say little about the error of the blend."""
    sizes = departures.abs()
    least = LEAST_SHARE * sizes.mean(-1, keepdim=True) + TINY
    return (sizes + least).log().mean(-1).exp()


@dataclass(frozen=True)
class CellFeatures:
    """A row for each cell."""

    candidates: Tensor  # where else the value may lie: at each member's fill, and at the fills nearby
    context: Tensor  # what tells which candidates to follow

    @classmethod
    def of(cls, batch: Batch, profile: Profile, cells: Cells) -> CellFeatures:
        series, step, _ = cells
        blend, observed = batch["blend"], batch["observed"].to(batch["blend"].dtype)
        fill, unit = blend[cells][:, None], batch["disagreement"][cells][:, None]
        last = batch["lengths"].to(step.device)[series, None] - 1

        def beside(values: Tensor, offsets: tuple[int, ...] | range) -> Tensor:
            steps = (step[:, None] + step.new_tensor(offsets)).clamp_min(0).minimum(last)
            return values[series[:, None], steps, cells[2][:, None]]

        def mean_around(values: Tensor, radius: int) -> Tensor:
            return beside(values, range(-radius, radius + 1)).mean(1, keepdim=True)

        nearby = [beside(blend, OFFSETS), batch["linear"][cells][:, None], *(mean_around(blend, r) for r in RADII)]
        candidates = torch.cat([batch["departures"][cells], torch.cat(nearby, 1) - fill], 1)

        surprise = batch["surprise"].abs()
        roughness = [mean_around(surprise, r) / mean_around(observed, r).clamp_min(TINY) for r in RADII]
        near = neighbours(batch["values"], batch["observed"], batch["times"])
        distances = torch.stack([near.before[cells], near.after[cells]], 1).clamp_max(FARTHEST)
        context = [
            fill,
            unit.log() / 4,
            torch.asinh(torch.cat(roughness, 1) / unit),
            distances.log1p(),
            beside(observed, OFFSETS[:NEAREST]),
            observed.mean(2)[series, step][:, None],
            *(harmonics(batch["days"][series, step][None], period, 1, 2)[0] for period in profile.periods),
        ]
        return cls(torch.asinh(candidates / unit), torch.cat([part.to(blend.dtype) for part in context], 1))
