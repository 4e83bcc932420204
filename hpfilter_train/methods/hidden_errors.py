"""The errors of a fit on hidden cells: overall, by channel and by gap length. Training and `evaluate` share them."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from hpfilter_train.data.gaps import gap_ends
from hpfilter_train.data.splits import Holdout

# In the data's own steps, from the observation before a gap to the one after it.
GAP_LIMITS = (2.5, 4.5, 8.5, 16.5, 32.5)
GAP_NAMES = ("up to 2", "3 to 4", "5 to 8", "9 to 16", "17 to 32", "over 32")


def absolute_errors(fit: np.ndarray, target: np.ndarray, unit: np.ndarray | float = 1.0) -> np.ndarray:
    """At each cell where `target` is not NaN, in multiples of its channel's `unit`."""
    return (np.abs(fit - target) / unit)[~np.isnan(target)]


def channel_totals(fit: np.ndarray, target: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """`[3, C]`: the number of hidden cells, and the sums of their absolute and squared errors. Batches add up."""
    channel = np.nonzero(~np.isnan(target))[2]
    errors = absolute_errors(fit, target, unit)
    return np.stack([np.bincount(channel, errors**power, len(unit)) for power in (0, 1, 2)])


def mean_errors(totals: np.ndarray, channels: Sequence[str]) -> dict[str, float]:
    """`mae` and `rmse`, which are NaN if nothing is hidden, and `mae/CHANNEL` and `rmse/CHANNEL`."""
    found = {}
    with np.errstate(invalid="ignore"):
        parts = {f"/{name}": totals[:, index] for index, name in enumerate(channels) if totals[0, index]}
        for suffix, (count, absolute, squared) in {"": totals.sum(axis=1), **parts}.items():
            found[f"mae{suffix}"] = float(absolute / count)
            found[f"rmse{suffix}"] = float(np.sqrt(squared / count))
    return found


class Scorer:
    """Scores any number of fits on the same hidden cells."""

    def __init__(self, holdout: Holdout, unit: np.ndarray) -> None:
        self.holdout = holdout
        self.unit = unit
        before, after = gap_ends(holdout.series.observed, holdout.series.times)
        self._gap = np.searchsorted(GAP_LIMITS, (after - before)[holdout.hidden])
        counts = np.bincount(self._gap, minlength=len(GAP_NAMES))
        self.cells_by_gap = {name: int(count) for name, count in zip(GAP_NAMES, counts, strict=True) if count}

    def by_channel_and_gap(self, fit: np.ndarray) -> dict[tuple[str, str], tuple[int, float]]:
        """The number of hidden cells and their MAE, for each channel and gap length that has any."""
        names = list(product(map(str, self.holdout.series.channels), GAP_NAMES))
        stratum = np.nonzero(self.holdout.hidden)[2] * len(GAP_NAMES) + self._gap
        cells = np.bincount(stratum)
        sums = np.bincount(stratum, absolute_errors(fit, self.holdout.target, self.unit))
        return {names[at]: (int(cells[at]), float(sums[at] / cells[at])) for at in np.flatnonzero(cells)}

    def __call__(self, fit: np.ndarray) -> dict[str, float]:
        """The keys of `mean_errors`, and `gap/LENGTH/mae`."""
        target = self.holdout.target
        found = mean_errors(channel_totals(fit, target, self.unit), self.holdout.series.channels)
        sums = dict(zip(GAP_NAMES, np.bincount(self._gap, absolute_errors(fit, target, self.unit)), strict=False))
        return found | {f"gap/{name}/mae": float(sums[name] / cells) for name, cells in self.cells_by_gap.items()}
