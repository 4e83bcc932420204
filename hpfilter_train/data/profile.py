"""What a model has to remember about the data that it was trained on."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.series import Series, Step
from hpfilter_train.data.splits import Holdout

DAY = Step(86400, "seconds")
YEAR = 365.2425


@dataclass(frozen=True)
class Profile:
    channels: tuple[str, ...]
    covariate_names: tuple[str, ...]
    step: Step
    normalization: Normalization
    covariate_normalization: Normalization
    periods: tuple[float, ...]  # the calendar cycles that the data can show, in days
    seasonal: bool  # whether a training window spans enough years to fit each series' own seasons

    @classmethod
    def fit(cls, train: Series, window: int, normalize: bool = True) -> Profile:
        periods: tuple[float, ...] = ()
        seasonal = False
        if train.dates is not None:
            step, lengths = train.step / DAY, train.length_of_each()
            times = np.broadcast_to(train.times, train.values.shape[:2])
            spans = (times[np.arange(len(train)), lengths - 1] - times[:, 0]) * step
            # A cycle seen only once would merely tell the network which date it is looking at.
            periods = tuple(period for period in (1.0, 7.0, YEAR) if step <= period / 3.9 and spans.max() >= 2 * period)
            seasonal = YEAR in periods and bool(np.median(spans * np.minimum(1, window / lengths)) >= 2 * YEAR)
        covariates = np.empty((0, 0)) if train.covariates is None else train.covariates
        normalizations = (Normalization.fit(values, normalize) for values in (train.values, covariates))
        channels, names = (tuple(map(str, names)) for names in (train.channels, train.covariate_names))
        return cls(channels, names, train.step, next(normalizations), next(normalizations), periods, seasonal)

    def prepare(self, series: Series) -> Series:
        """`series` as the network takes them: normalised, with times counted in the training step."""
        covariates = None
        if self.covariate_names and series.covariates is not None:
            covariates = self.covariate_normalization.apply(series.covariates)
        return replace(
            series.counted_in(self.step), values=self.normalization.apply(series.values), covariates=covariates
        )

    def prepare_holdout(self, holdout: Holdout) -> Holdout:
        return Holdout(self.prepare(holdout.series), self.normalization.apply(holdout.target))

    def to_plain(self) -> dict[str, Any]:
        return {
            "channels": list(self.channels),
            "covariates": list(self.covariate_names),
            "time_step": {**asdict(self.step), "size": float(self.step.size)},
            "normalization": self.normalization.to_plain(),
            "covariate_normalization": self.covariate_normalization.to_plain(),
            "periods": list(self.periods),
            "seasonal": self.seasonal,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Profile:
        return cls(
            tuple(plain["channels"]),
            tuple(plain["covariates"]),
            Step(**plain["time_step"]),
            Normalization.from_plain(plain["normalization"]),
            Normalization.from_plain(plain["covariate_normalization"]),
            tuple(plain["periods"]),
            plain["seasonal"],
        )
