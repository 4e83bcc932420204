"""Reads a channel at the observations on either side of each cell."""

from __future__ import annotations

import torch
from torch import Tensor

from hpfilter_train.data.gaps import Nearest, nearest_observations


class Around(Nearest[Tensor]):
    """For one channel `[B, T]`. An observed cell is its own neighbour, and beyond the ends one serves both sides."""

    @classmethod
    def of(cls, values: Tensor) -> Around:
        near = nearest_observations(~values.isnan())
        left, right = near.left.where(near.has_left, near.right), near.right.where(near.has_right, near.left)
        return cls(left, right, near.has_left, near.has_right)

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
