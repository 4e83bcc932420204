"""Stacking (Wolpert 1992) of the blend and a trained network, with weights that are fitted on validation folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.methods.blend.base_fill import BaseFill, Revision
from hpfilter_train.methods.blend.method import Blend, FittedBlend
from hpfilter_train.methods.error_model import DEFAULT_LEVEL
from hpfilter_train.methods.method import Explanation, Method, explain
from hpfilter_train.methods.scoring import Z95
from hpfilter_train.methods.stacking import (
    StackingWeights,
    certainty_of_gain,
    effective_cells,
    in_each_group,
    rows_by_label,
)
from hpfilter_train.methods.strata import Strata

# The stack's own groups of strata: whether other channels, and other series, are observed at a cell's time. Checkpoints
# store a weight for each, so they stay the same however finely the blend divides its own.
GROUPS = 4
# With this many effective cells, an estimate is shrunk halfway toward its parent. A tail needs more than a mean.
HALFWAY_FOR_MEAN, HALFWAY_FOR_QUANTILE = 20.0, 120.0
# A group's weights fall back on the blend if the network has this multiple of its error there, sure or not.
FAR_WORSE = 1.25
_TINY = 1e-12


class Combiner(Protocol):
    """What a checkpoint stores to bring its network and the blend together."""

    def revise(self, base: BaseFill, series: Series, network: Estimate) -> Revision: ...

    def describe(self) -> str: ...


@dataclass(frozen=True)
class StackedFills:
    stacked: Estimate
    network: Estimate
    blend: np.ndarray  # shaped like the values; NaN outside the gaps that it fills


@dataclass(frozen=True)
class Stack:
    """The blend learns from the data that it fills, as it does without a model. The network has learned already."""

    blend: Blend
    network: Method  # with the same layers as the blend, since it fills alone where the blend cannot
    combiner: Combiner
    scales_draws: bool = False  # from the deviation of the network to that of the stack; both must give one
    fitted: FittedBlend | None = None

    @property
    def context(self) -> Context:
        return self.blend.context

    def fit(self, series: Series) -> Method:
        network = self.network.fit(series)
        fitted = fit_blend(self.blend, series)
        return network if fitted is None else replace(self, network=network, fitted=fitted)

    def predict(self, series: Series) -> Estimate:
        return self.predict_all(series).stacked

    def predict_all(self, series: Series) -> StackedFills:
        assert self.fitted is not None, "fit comes first"
        network = self.network.predict(series)
        blend = np.full_like(series.values, np.nan)

        def revise(base: BaseFill) -> Revision:
            blend[base.gaps] = base.values
            return self.combiner.revise(base, series, network)

        stacked = self.fitted.predict(series, revise)
        spread = np.ones(1)
        if self.scales_draws:
            assert stacked.std is not None
            assert network.std is not None
            spread = np.nan_to_num(stacked.std / np.maximum(network.std, _TINY), nan=1)
        samples = tuple(stacked.mean + spread * (sample - network.mean) for sample in network.samples)
        return StackedFills(_or_else(replace(stacked, samples=samples), network), network, blend)

    def explain(self) -> Explanation:
        lines = () if self.fitted is None else self.fitted.explain().lines
        return Explanation(f"blend and {explain(self.network).name}", (*lines, self.combiner.describe()))


def fit_blend(blend: Blend, series: Series) -> FittedBlend | None:
    """None if the series are too few for it."""
    # A single observation is too little for the intervals of the blend's own fallback, but not for the network's.
    fitted = blend.fit(series) if blend.can_learn_from(series) else None
    return fitted if isinstance(fitted, FittedBlend) else None


def _or_else(estimate: Estimate, other: Estimate) -> Estimate:
    """`other` in a channel that a series never shows, which the blend leaves empty."""
    empty = np.isnan(estimate.mean)
    if not empty.any():
        return estimate
    result = estimate.map(np.copy)
    for own, others in zip(result.arrays(), other.arrays(), strict=True):
        own[empty] = others[empty]
    return result


@dataclass(frozen=True)
class FoldFills:
    """Both fills of a validation fold. There is an entry for each of the `cells`, in the data's own units."""

    cells: np.ndarray  # [N, T, C], True where the blend has filled a hidden cell
    fills: np.ndarray  # [cells, 2]: the blend's and the network's
    truth: np.ndarray
    blend_std: np.ndarray
    scale: np.ndarray  # the deviation of the cell's column
    strata: Strata

    @classmethod
    def of(cls, blend: Blend, network: np.ndarray, fold: Holdout) -> FoldFills | None:
        """`network` is that one's fit of the fold's series. None if they are too few for the blend."""
        fitted = fit_blend(blend.with_intervals(None), fold.series)
        if fitted is None:
            return None
        bases: list[BaseFill] = []

        def keep(base: BaseFill) -> Revision:
            bases.append(base)
            return Revision(base.values)

        std = fitted.predict(fold.series, keep).std
        if not bases or std is None:
            return None
        [base] = bases
        cells = base.gaps & fold.hidden
        entries = cells[base.gaps]
        fills = np.stack([base.values[entries], network[cells]], axis=1)
        strata = _in_own_groups(base.strata.take(entries))
        return cls(cells, fills, fold.target[cells], std[cells], base.scale[entries], strata)


@dataclass(frozen=True)
class Stacking:
    """The weights of the blend and the network in each stratum, and the intervals' scale for their mixture."""

    weights: StackingWeights
    interval_scale: np.ndarray  # [C, GROUPS], in multiples of the blend's own intervals
    network_weight: float  # the mean over the validation cells

    @classmethod
    def fit(cls, folds: Sequence[FoldFills], channels: int) -> tuple[Stacking, list[np.ndarray]] | None:
        """Also returns each fold's stacked fill, with weights from other stretches of time. None without any cell."""
        fills, truth, std, scale = (
            np.concatenate(arrays)
            for arrays in zip(*((fold.fills, fold.truth, fold.blend_std, fold.scale) for fold in folds), strict=True)
        )
        varies = scale > 0
        if not varies.any():
            return None
        strata = Strata.joined([fold.strata for fold in folds]).take(varies)
        # In each column's own deviations, in which a small series counts as much as a large one.
        errors = ((fills - truth[:, None])[varies] / scale[varies, None]).astype(np.float32)
        anchor = _anchors(np.abs(errors), strata)
        weights, stacked_errors = StackingWeights.fit(
            errors, np.zeros(len(errors), np.float32), strata, channels=channels, anchor=anchor, groups=GROUPS
        )
        stacked = fills[:, 0].copy()
        stacked[varies] = truth[varies] + stacked_errors * scale[varies]
        margins = np.maximum(Z95 * std[varies], _TINY)[:, None]
        errors = np.nan_to_num(np.abs(np.c_[fills[:, 0], stacked] - truth[:, None])[varies] / margins)
        scales = _interval_scale(errors[:, 0], errors[:, 1], strata, channels)
        stacking = cls(weights, scales, float(weights.at(strata)[:, 1].mean()))
        return stacking, np.split(stacked, np.cumsum([len(fold.truth) for fold in folds])[:-1])

    def revise(self, base: BaseFill, series: Series, network: Estimate) -> Revision:
        strata = _in_own_groups(base.strata)
        # A constant column has no scale on which validation could judge the network, and stays constant.
        weight = self.weights.at(strata)[:, 1] * (base.scale > 0)
        values = base.values + weight * (network.mean[base.gaps] - base.values)
        return Revision(values, self.interval_scale[strata.channel, strata.group])

    def describe(self) -> str:
        return f"It is stacked with the network, which got {self.network_weight:.0%} of the weight in validation."

    def to_plain(self) -> dict[str, object]:
        return {
            "network_weights": self.weights.table[..., 1].round(4).tolist(),
            "interval_scale": self.interval_scale.tolist(),
            "network_weight": self.network_weight,
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Stacking:
        of_network = np.array(plain["network_weights"], np.float32)
        weights = StackingWeights(np.stack([1 - of_network, of_network], axis=-1))
        return cls(weights, np.array(plain["interval_scale"]), plain["network_weight"])


def _anchors(errors: np.ndarray, strata: Strata) -> np.ndarray:
    """`[GROUPS, 2]`: the mixtures to fall back on, from both fills' absolute errors.

    That is their mean, unless the blend is surely better, as under a cloud, where only it sees the clear pixels. The
    network never gets more than half, since these cells have also picked its best epoch, which flatters it.
    """

    def network_weight(rows: np.ndarray) -> float:
        of_blend, of_network = errors[rows].T
        if of_network.sum() > FAR_WORSE * of_blend.sum():
            return 0
        return (1 - certainty_of_gain(of_network, of_blend, strata.event[rows])) / 2

    weights = in_each_group(network_weight, strata, GROUPS, network_weight(np.arange(len(errors))))
    return np.stack([1 - weights, weights], axis=1)


def _in_own_groups(strata: Strata) -> Strata:
    return replace(strata, group=2 * strata.has_channels.astype(int) + strata.has_series)


def _interval_scale(blend: np.ndarray, stacked: np.ndarray, strata: Strata, channels: int) -> np.ndarray:
    """`[C, GROUPS]`, from both fills' absolute errors in multiples of the blend's 95% margin.

    The margins shrink as the mean error does. One factor from split conformal prediction widens them if they cover too
    little. It never narrows them: the blend has set its own on more cells than these.
    """

    def shrunk(own: float, parent: float, rows: np.ndarray, halfway: float) -> float:
        count = effective_cells(strata.event[rows])
        return parent * (max(own, _TINY) / parent) ** (count / (count + halfway))

    def error_ratio(rows: np.ndarray, parent: float) -> float:
        total = blend[rows].sum()
        return shrunk(stacked[rows].sum() / total, parent, rows, HALFWAY_FOR_MEAN) if total > 0 else parent

    everything = np.arange(len(blend))
    overall = error_ratio(everything, 1.0)
    table = np.empty((channels, GROUPS))
    for group, in_group in enumerate(rows_by_label(strata.group, GROUPS, everything)):
        of_group = error_ratio(in_group, overall)
        table[:, group] = [error_ratio(rows, of_group) for rows in rows_by_label(strata.channel, channels, in_group)]
    level = min(1, DEFAULT_LEVEL * (1 + 1 / effective_cells(strata.event)))
    needed = float(np.quantile(stacked / table[strata.channel, strata.group], level))
    return table * shrunk(max(needed, 1), 1.0, everything, HALFWAY_FOR_QUANTILE)
