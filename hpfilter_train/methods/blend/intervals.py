"""The blend's prediction intervals: an error model that also knows how far the members disagree."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.member_fills import MemberFills
from hpfilter_train.methods.error_model import ErrorFeatures, ErrorModel, Margins
from hpfilter_train.methods.stacking import rows_by_label
from hpfilter_train.methods.strata import GROUPS

# This quantile of the hidden cells' margins is taken as the margin of a new observation.
NOISE_QUANTILE = 0.2


@dataclass(frozen=True)
class PredictionIntervals:
    """In the panel's units."""

    errors: ErrorModel
    level: float
    at_observations: Margins  # of each channel, where it is observed

    @classmethod
    def fit(
        cls, fills: MemberFills, blended: np.ndarray, truth: np.ndarray, channels: int, level: float
    ) -> PredictionIntervals:
        features = _features(fills, blended)
        errors = ErrorModel.fit(truth - blended, features, channels=channels, groups=GROUPS)
        std, below, above = errors.margins(features, level)
        margins = np.stack([std, (below + above) / 2], axis=1)
        by_channel = rows_by_label(fills.strata.channel, channels, np.arange(len(fills)))
        noise = [np.quantile(margins[rows] if len(rows) else margins, NOISE_QUANTILE, axis=0) for rows in by_channel]
        std, margin = np.transpose(noise)
        return cls(errors, level, Margins(std, margin, margin))

    def __call__(self, fills: MemberFills, blended: np.ndarray) -> Margins:
        parts = [self.errors.margins(_features(fills.take(rows), blended[rows]), self.level) for rows in fills.pieces()]
        return Margins(*(np.concatenate(arrays, dtype=np.float32) for arrays in zip(*parts, strict=True)))


def _features(fills: MemberFills, blended: np.ndarray) -> ErrorFeatures:
    """The disagreement of all members and of the nearer half, and the roughness nearby."""
    assert fills.roughness is not None
    distances = np.sort([np.abs(member - blended) for member in fills.members.values()], axis=0)
    nearer = distances[: len(distances) // 2 + 1]
    sizes = [distances.mean(axis=0), nearer.mean(axis=0), fills.roughness]
    return ErrorFeatures.of(sizes, blended, fills.lowest, fills.highest, fills.strata)
