"""Finds the fringes of clouds that a mask has let through, which would else bias the fill under the cloud.

Such a pixel lies next to a gap, and is far from both its own usual value and the date's pixels away from gaps. It stays
in the output as it is, but has zero weight in the fit. Arrays are `[T, C, N]`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from hpfilter_train.methods.blend import curves
from hpfilter_train.methods.blend.dates import FEWEST_CLEAR, by_date
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.space import Image

WIDEST = 3  # pixels
# How far is far, in median distances of all observations from their pixels' curves.
FAR = 7.0
# Of order 1, for those curves.
ALPHA = 6.0
# A date with this share of its pixels clear is more than fringes.
CLEAR_SHARE = 0.25


@dataclass(frozen=True)
class Fringes:
    width: int
    tolerance: np.ndarray  # [1, C, 1]
    of_open_pixels: np.ndarray  # [T, C, 1], their median anomaly; 0 on a date with only fringes

    @classmethod
    def fit(cls, panel: Panel, positions: np.ndarray, width: int) -> Fringes:
        anomalies = torch.from_numpy(_anomalies(panel))
        typical = anomalies.transpose(0, 1).flatten(1).abs().nanmedian(1).values
        in_the_open = anomalies.masked_fill(torch.from_numpy(_is_near_a_gap(panel, positions, width)), np.nan)
        has_enough = (~in_the_open.isnan()).sum(2, keepdim=True) >= FEWEST_CLEAR
        counts = (~anomalies.isnan()).sum(2, keepdim=True)
        # Stripes or scattered gaps leave no pixel in the open, though much is clear.
        of_all = anomalies.nanmedian(2, keepdim=True).values.where(counts >= CLEAR_SHARE * counts.max(), 0)
        medians = in_the_open.nanmedian(2, keepdim=True).values.where(has_enough, of_all)
        # A channel that is mostly constant has no scale to judge by.
        tolerance = (FAR * typical).where(typical > 1e-3, np.inf)
        return cls(width, tolerance.numpy()[None, :, None], medians.numpy())

    def removed_from(self, panel: Panel, positions: np.ndarray) -> Panel:
        anomalies = _anomalies(panel)
        is_far = np.minimum(np.abs(anomalies), np.abs(anomalies - self.of_open_pixels)) > self.tolerance
        is_fringe = (is_far & _is_near_a_gap(panel, positions, self.width)).any(axis=1)
        return panel.without(is_fringe.T[..., None])


def _anomalies(panel: Panel) -> np.ndarray:
    return by_date(panel.values - curves.robust(panel.values, panel.times, ALPHA))


def _is_near_a_gap(panel: Panel, positions: np.ndarray, width: int) -> np.ndarray:
    """Pixels that are never observed, such as the sea beside the land, are no gap."""
    gaps = by_date(~panel.observed & panel.observed.any(axis=1, keepdims=True))
    return Image(positions, width).distance_to(gaps) <= width
