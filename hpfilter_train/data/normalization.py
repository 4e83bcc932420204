"""Per-channel standardisation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Normalization:
    """Statistics of the training cells. Errors are reported in units of `std`, even if nothing is standardised."""

    mean: np.ndarray
    std: np.ndarray
    enabled: bool = True

    @classmethod
    def fit(cls, values: np.ndarray, enabled: bool = True) -> Normalization:
        mean, std = np.zeros(values.shape[-1]), np.ones(values.shape[-1])
        for channel in range(values.shape[-1]):
            cells = values[..., channel]
            # Infinities stay out of the statistics, so that the guard can find them in the batch.
            cells = cells[np.isfinite(cells)].astype(np.float64)
            if cells.size:
                mean[channel] = cells.mean()
                std[channel] = cells.std() if cells.min() < cells.max() else 1.0
        return cls(mean, std, enabled)

    @property
    def shift(self) -> np.ndarray:
        return self.mean if self.enabled else np.zeros_like(self.mean)

    @property
    def scale(self) -> np.ndarray:
        return self.std if self.enabled else np.ones_like(self.std)

    @property
    def unit(self) -> np.ndarray:
        """One training deviation, in the units that `apply` returns."""
        return self.std / self.scale

    def apply(self, values: np.ndarray) -> np.ndarray:
        # Subtract before narrowing, or a small signal on a large level is lost.
        return ((values - self.shift) / self.scale).astype(np.float32)

    def undo(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.shift

    def to_plain(self) -> dict[str, object]:
        return {"mean": self.mean.tolist(), "std": self.std.tolist(), "enabled": self.enabled}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Normalization:
        return cls(np.array(plain["mean"], float), np.array(plain["std"], float), plain["enabled"])
