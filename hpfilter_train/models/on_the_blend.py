"""A trained model as a Method that starts from the fill without training."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.blend.method import Blend, FittedBlend
from hpfilter_train.methods.method import Explanation, Method, Wrapper, explain
from hpfilter_train.models.guide import Guide


@dataclass(frozen=True)
class OnTheBlend:
    """The blend learns from the data that it fills, as it does without a model, and the network then corrects it."""

    blend: Blend
    correction: Callable[[Guide], np.ndarray]
    alone: Method  # the network without the blend, for data that are too few for it
    is_used: bool  # whether validation has kept any of the correction
    fitted: FittedBlend | None = None

    @property
    def context(self) -> Context:
        return self.blend.context

    def fit(self, series: Series) -> Method:
        alone = self.alone.fit(series)
        # A single observation is too little for the error bars of the blend's own fallback, but not for the network's.
        if not self.blend.can_learn_from(series):
            return alone
        fitted = self.blend.fit(series)
        return replace(self, fitted=fitted) if isinstance(fitted, FittedBlend) else alone

    def predict(self, series: Series) -> Estimate:
        assert self.fitted is not None, "fit comes first"
        guide = Guide.of(self.fitted, series)
        return guide.estimate(self.correction(guide))

    def explain(self) -> Explanation:
        lines = () if self.fitted is None else self.fitted.explain().lines
        outcome = "The model then corrects that fill."
        if not self.is_used:
            outcome = "The model leaves that fill as it is, since its validation showed no sure gain."
        return Explanation(f"blend and {explain(self.alone).name}", (*lines, outcome))


@dataclass(frozen=True)
class EachAlone(Wrapper):
    """Fits the method to each series on its own. Unlike `Independent`, it takes one that has its error bars already."""

    @property
    def context(self) -> Context:
        return Context.SERIES

    def fit(self, series: Series) -> EachAlone:
        return self

    def predict(self, series: Series) -> Estimate:
        singles = map(series.alone, range(len(series)))
        parts = [self.method.fit(single).predict(single) for single in singles]
        whole = parts[0].map(lambda cells: np.full(series.values.shape, np.nan, cells.dtype))
        for row, part in enumerate(parts):
            for target, cells in zip(whole.arrays(), part.arrays(), strict=True):
                target[row, : cells.shape[1]] = cells[0]
        return whole
