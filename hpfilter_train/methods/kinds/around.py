"""The observations on either side of each cell."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Around:
    """For one channel `[B, T]`. An observed cell is its own neighbour, and beyond the ends one serves both sides."""

    left: Tensor  # indices along time
    right: Tensor
    has_left: Tensor
    has_right: Tensor

    @classmethod
    def of(cls, values: Tensor) -> Around:
        observed = ~values.isnan()
        last = values.shape[1] - 1
        index = torch.arange(values.shape[1], device=values.device)
        left = index.where(observed, -1).cummax(1).values
        from_end = index.where(observed.flip(1), -1).cummax(1).values.flip(1)
        has_left = left >= 0
        has_right = from_end >= 0
        left = left.clamp_min(0)
        right = last - from_end.clamp_min(0)
        return cls(left.where(has_left, right), right.where(has_right, left), has_left, has_right)

    @property
    def is_inside(self) -> Tensor:
        return self.has_left & self.has_right

    def before(self, cells: Tensor) -> Tensor:
        return cells.gather(1, self.left)

    def after(self, cells: Tensor) -> Tensor:
        return cells.gather(1, self.right)

    def share(self, rising: Tensor) -> Tensor:
        """How much of its rise across the gap `rising` has made at each cell, from 0 to 1."""
        start = self.before(rising)
        whole = self.after(rising) - start
        return ((rising - start) / whole).where(whole > 0, 0)


def previous(cells: Tensor) -> Tensor:
    """Each cell's predecessor in time, and NaN for the first."""
    return torch.nn.functional.pad(cells, (1, -1), value=torch.nan)
