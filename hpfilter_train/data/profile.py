"""What a model has to remember about the data that it was trained on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.quantities import Quantities
from hpfilter_train.data.series import Series, Step
from hpfilter_train.data.splits import Holdout

DAY = Step(86400, "seconds")
YEAR = 365.2425
CALENDAR_PERIODS = (1.0, 7.0, YEAR)  # in days
# A little under 4, so that quarterly data show the year.
FEWEST_STEPS_PER_CYCLE = 3.9
# A cycle seen only once would merely tell the network which date it is looking at.
FEWEST_CYCLES = 2


@dataclass(frozen=True)
class Profile:
    channels: tuple[str, ...]  # as the network sees them
    covariate_names: tuple[str, ...]
    step: Step
    normalization: Normalization
    covariate_normalization: Normalization
    periods: tuple[float, ...]  # the calendar cycles that the data can show, in days
    seasonal: bool  # whether a training window spans enough years to fit each series' own seasons
    encodes: Quantities | None = None  # None if all channels are plain and without bounds
    members: tuple[str, ...] = ()  # of the blend that the network corrects; none if it fills by itself

    @property
    def quantities(self) -> Quantities:
        """The channels as the data have them, with their kinds and bounds."""
        return Quantities.plain(self.channels) if self.encodes is None else self.encodes

    @classmethod
    def fit(cls, train: Series, window: int, normalize: bool = True) -> Profile:
        periods = _visible_periods(train)
        covariates = np.empty((0, 0)) if train.covariates is None else train.covariates
        return cls(
            channels=tuple(map(str, train.channels)),
            covariate_names=tuple(map(str, train.covariate_names)),
            step=train.step,
            normalization=Normalization.fit(train.values, normalize),
            covariate_normalization=Normalization.fit(covariates, normalize),
            periods=periods,
            seasonal=YEAR in periods and _days_in_window(train, window) >= FEWEST_CYCLES * YEAR,
            encodes=train.encodes,
        )

    def prepare(self, series: Series) -> Series:
        """`series` as the network takes them: normalised, with times counted in the training step."""
        covariates = None
        if self.covariate_names and series.covariates is not None:
            covariates = self.covariate_normalization.apply(series.covariates)
        values = self.normalization.apply(series.values)
        return replace(series.counted_in(self.step), values=values, covariates=covariates)

    def prepare_holdout(self, holdout: Holdout) -> Holdout:
        return Holdout(self.prepare(holdout.series), self.normalization.apply(holdout.target))

    def to_plain(self) -> dict[str, object]:
        plain: dict[str, object] = {
            "channels": list(self.channels),
            "covariates": list(self.covariate_names),
            "time_step": {"size": float(self.step.size), "unit": self.step.unit},
            "normalization": self.normalization.to_plain(),
            "covariate_normalization": self.covariate_normalization.to_plain(),
            "periods": list(self.periods),
            "seasonal": self.seasonal,
        }
        if self.encodes is not None:
            plain["quantities"] = self.encodes.to_plain()
        if self.members:
            plain["members"] = list(self.members)
        return plain

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Profile:
        return cls(
            channels=tuple(plain["channels"]),
            covariate_names=tuple(plain["covariates"]),
            step=Step(**plain["time_step"]),
            normalization=Normalization.from_plain(plain["normalization"]),
            covariate_normalization=Normalization.from_plain(plain["covariate_normalization"]),
            periods=tuple(plain["periods"]),
            seasonal=plain["seasonal"],
            encodes=Quantities.from_plain(plain["quantities"]) if "quantities" in plain else None,
            members=tuple(plain.get("members", ())),
        )


def _visible_periods(series: Series) -> tuple[float, ...]:
    if series.dates is None:
        return ()
    step = series.step / DAY
    longest = _days_spanned(series).max() / FEWEST_CYCLES
    return tuple(period for period in CALENDAR_PERIODS if step <= period / FEWEST_STEPS_PER_CYCLE and period <= longest)


def _days_spanned(series: Series) -> np.ndarray:
    """By each series."""
    times = np.broadcast_to(series.times, series.values.shape[:2])
    last = times[np.arange(len(series)), series.length_of_each() - 1]
    return (last - times[:, 0]) * (series.step / DAY)


def _days_in_window(series: Series, window: int) -> float:
    """In the median series."""
    share = np.minimum(1, window / series.length_of_each())
    return float(np.median(_days_spanned(series) * share))
