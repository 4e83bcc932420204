"""The errors of whole methods on a file's own validation folds, weighted as for the figure of skill."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpfilter_train.data.derived import find_derived, with_totals
from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.gaps import gap_ends
from hpfilter_train.data.quantities import Quantities
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, hold_out
from hpfilter_train.methods.blend.families import Family, PixelFamily, TableFamily
from hpfilter_train.methods.blend.folds import MUCH_AT_ENDS, Fold
from hpfilter_train.methods.blend.panel import Cells, Panel
from hpfilter_train.methods.blend.validation import telling_gaps
from hpfilter_train.methods.hidden_errors import GAP_LIMITS, GAP_NAMES
from hpfilter_train.methods.kinds.estimates import nearest_turn
from hpfilter_train.methods.kinds.wrapper import settled_quantities
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.method import Method, Wrapper
from hpfilter_train.methods.scoring import predict_hidden
from hpfilter_train.methods.skill import FEWEST_GAPS, Classes, skill, skill_in_words, weights_like

LINEAR = "linear"
# The folds may have so many cells together.
MOST_CELLS = 500_000
# Folds that share a fit hide about 40% of the observations from it.
FOLDS_PER_SHARED_FIT = 4


@dataclass(frozen=True)
class Measured:
    """Each frame has a row for each hidden cell."""

    errors: pd.DataFrame  # absolute, in standard deviations, with a column for each method
    cells: pd.DataFrame  # their channel, gap and weight, and whether the first method's interval covered them

    def skill_line(self) -> str:
        own, linear = self.errors.iloc[:, 0].to_numpy(), self.errors[LINEAR].to_numpy()
        return skill_in_words(skill(own, linear, self.cells["weight"].to_numpy()), len(own))


def measure(
    methods: Mapping[str, Method], holdout: Holdout, unit: np.ndarray, default: np.ndarray, quantities: Quantities
) -> Measured:
    """With equal weights. `default` is the fill of a channel that is left without observations."""
    estimates = {
        label: nearest_turn(predict_hidden(method, holdout, default), holdout.target, quantities)
        for label, method in methods.items()
    }
    hidden, target = holdout.hidden, holdout.target
    errors = {label: (np.abs(estimate.mean - target) / unit)[hidden] for label, estimate in estimates.items()}
    before, after = gap_ends(holdout.series.observed, holdout.series.times)
    cells = {
        "channel": pd.Categorical.from_codes(np.nonzero(hidden)[2], pd.Index(holdout.series.channels)),
        "gap": pd.Categorical.from_codes(np.searchsorted(GAP_LIMITS, (after - before)[hidden]), pd.Index(GAP_NAMES)),
        "weight": 1.0,
    }
    first = next(iter(estimates.values()))
    if first.lower is not None and first.upper is not None:
        cells["covered"] = ((first.lower <= target) & (target <= first.upper))[hidden]
    return Measured(pd.DataFrame(errors), pd.DataFrame(cells))


class _Mask(NamedTuple):
    """What to hide in the panel, and what of it to score."""

    hidden: np.ndarray
    scored: np.ndarray

    @classmethod
    def of(cls, fold: Fold, panel: Panel) -> "_Mask":
        hidden, scored = np.zeros((2, *panel.values.shape), bool)
        if fold.is_at_ends:
            hidden[:] = True
            hidden[:, fold.steps] = False
        own = np.ix_(fold.rows, fold.steps)
        hidden[own], scored[own] = fold.hidden, fold.hidden & fold.scored
        return cls(hidden, scored)


@dataclass(frozen=True)
class _Fitted(Wrapper):
    """A method that learns nothing more."""

    def fit(self, series: Series) -> Method:
        return self

    def predict(self, series: Series) -> Estimate:
        return self.method.predict(series)


def measure_like_real_gaps(methods: Mapping[str, Method], series: Series, shares_fits: bool = False) -> Measured | None:
    """The `methods` and linear interpolation. None if nothing can be hidden.

    With `shares_fits`, which is quicker, a method learns once for several folds, from cells that none of them scores.
    """
    first = next(iter(methods.values()))
    family: Family = TableFamily()
    if first.context.halo and series.positions is not None:
        family = PixelFamily.of(series, first.context.halo)
    panel, placement = family.panel(series)
    channels, steps = len(series.channels), panel.values.shape[1]
    spread = placement.scaling.spread[..., :channels]
    quantities = settled_quantities(first, series)
    derived = find_derived(series, first.context != Context.SERIES)
    gaps = telling_gaps(panel, placement, derived)
    real = family.fit(panel).strata(panel, gaps)

    def groups() -> Iterator[list[_Mask]]:
        """The masks that may share a fit."""
        folds = family.validation_folds(panel, panel.marked(gaps))
        most = max(1, MOST_CELLS // panel.values.size)
        at_ends = real.is_at_an_end.sum() / max(len(real), 1)
        ends = [fold for fold in folds if fold.is_at_ends and at_ends >= MUCH_AT_ENDS and fold.hidden.any()]
        inner = [] if ends and at_ends == 1 else [fold for fold in folds if not fold.is_at_ends][:most]
        for start in range(0, len(inner), FOLDS_PER_SHARED_FIT):
            yield [_Mask.of(fold, panel) for fold in inner[start : start + FOLDS_PER_SHARED_FIT]]
        if ends:
            yield [_Mask.of(fold, panel) for fold in ends[:: math.ceil(len(ends) / min(most, FEWEST_GAPS))]]

    def in_series(mask: np.ndarray) -> np.ndarray:
        return placement.back(mask[..., :channels]) & series.observed

    def without(hidden: np.ndarray) -> Series:
        return hold_out(series, with_totals(in_series(hidden), derived)).series

    def runs() -> Iterator[tuple[Mapping[str, Method], _Mask]]:
        for group in groups():
            masks = [mask for mask in group if in_series(mask.scored).any()]
            ready = methods
            if shares_fits and len(masks) > 1:
                unscored = without(np.any([mask.scored for mask in masks], axis=0))
                ready = {label: _Fitted(method.fit(unscored)) for label, method in methods.items()}
            yield from ((ready, mask) for mask in masks)

    unit, centre = np.where(spread > 0, spread, 1), placement.scaling.centre[..., :channels]
    places = placement.back(np.arange(panel.values.size).reshape(panel.values.shape)[..., :channels])
    parts, classes = [], []
    with warnings.catch_warnings():
        # They would be about the hidden cells, and not about the file.
        warnings.simplefilter("ignore", UserWarning)
        for ready, (hidden, scored) in runs():
            is_scored = in_series(scored)
            holdout = Holdout(without(hidden), np.where(is_scored, series.values, np.nan))
            parts.append(measure({**ready, LINEAR: Linear()}, holdout, unit, centre, quantities))
            cells: Cells = np.unravel_index(places[is_scored], panel.values.shape)
            visible = panel.without(hidden)
            classes.append(Classes.of(family.fit(visible).strata(visible, cells), cells[1], steps))
    if not parts:
        return None
    hidden_classes = Classes(*map(np.concatenate, zip(*classes, strict=True)))
    weights = weights_like(Classes.of(real, gaps[1], steps), hidden_classes)
    cell_table = pd.concat([part.cells for part in parts], ignore_index=True).assign(weight=weights)
    return Measured(pd.concat([part.errors for part in parts], ignore_index=True), cell_table)
