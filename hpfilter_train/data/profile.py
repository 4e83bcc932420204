"""What a model has to remember about the data that it was trained on."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpfilter_train.data.baseline import Cycles, baseline_of, choose_cycles, knees_of
from hpfilter_train.data.batch import days_since_1970
from hpfilter_train.data.categories import with_classes_of
from hpfilter_train.data.derived import CHANNEL_AXIS, Derived, with_gaps_in_totals
from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.quantities import Quantities
from hpfilter_train.data.series import Series, Step
from hpfilter_train.data.splits import Holdout, acquisitions

DAY = Step(86400, "seconds")
YEAR = 365.2425
CALENDAR_PERIODS = (1.0, 7.0, YEAR)  # in days
# A little under 4, so that quarterly data show the year.
FEWEST_STEPS_PER_CYCLE = 3.9
# A cycle seen only once would merely tell the network which date it is looking at.
FEWEST_CYCLES = 2
FEWEST_DAYS = 2.5
FEATURES = ("cycles", "stations", "position")
# The regression on other series inverts a matrix of this side at each step, and needs this many steps for each series.
MOST_STATIONS, FEWEST_STEPS_PER_STATION = 48, 10
STEPS_AT_ONCE = 1 << 16
_OPTIONAL = ("blank_features", "has_baseline", "stations", "steps_per_day", "record_steps")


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
    blank_features: int = 0  # further inputs that the encoder's weights expect, and that are always 0
    has_baseline: bool = False  # whether the network reconstructs the departures from each series' level and cycles
    cycles: Cycles = ()  # of the baseline
    knees: tuple[float, ...] = ()  # of each channel's log transform, before the baseline
    stations: int = 0  # how many series on shared dates help each other's baseline; 0 for none
    steps_per_day: int = 0  # if a window shows the same time of other days; else 0
    record_steps: int = 0  # if each series is a record, the steps over which its position is told; else 0
    totals: tuple[Derived, ...] = ()  # the channels that are computed from others, and are ignored where one is missing

    @property
    def quantities(self) -> Quantities:
        """The channels as the data have them, with their kinds and bounds."""
        return Quantities.plain(self.channels) if self.encodes is None else self.encodes

    @classmethod
    def fit(cls, train: Series, window: int, normalize: bool = True, features: Collection[str] = ()) -> Profile:
        """`features` are those of FEATURES that the network gets, as far as the data allow."""
        periods = _visible_periods(train)
        shows_days = 1.0 in periods and _days_in_window(train, window) >= FEWEST_DAYS
        has_baseline = "cycles" in features or "stations" in features
        covariates = np.empty((0, 0)) if train.covariates is None else train.covariates
        return cls(
            channels=tuple(map(str, train.channels)),
            covariate_names=tuple(map(str, train.covariate_names)),
            step=train.step,
            normalization=Normalization.fit(train.values, normalize),
            covariate_normalization=Normalization.fit(covariates, normalize),
            periods=periods,
            seasonal=YEAR in periods and _days_in_window(train, window) >= FEWEST_CYCLES * YEAR and not has_baseline,
            encodes=train.encodes,
            has_baseline=has_baseline,
            cycles=_cycles_of(train, periods) if "cycles" in features else (),
            knees=knees_of(_normalised_sample(train)[0]) if has_baseline else (),
            stations=len(train) if "stations" in features and _are_stations(train) else 0,
            steps_per_day=round(DAY / train.step) if has_baseline and shows_days else 0,
            record_steps=train.values.shape[1] if "position" in features else 0,
        )

    def prepare(self, series: Series) -> Series:
        """`series` as the network takes them: normalised, with times counted in the training step."""
        series = with_gaps_in_totals(with_classes_of(self.covariate_names, series), self.totals)
        covariates = None
        if self.covariate_names and series.covariates is not None:
            covariates = self.covariate_normalization.apply(series.covariates)
        series = replace(
            series.counted_in(self.step), values=self.normalization.apply(series.values), covariates=covariates
        )
        if self.record_steps:
            series = replace(series, record_starts=np.broadcast_to(series.times[..., 0], len(series)))
        return self.with_baseline(series)

    def with_baseline(self, normalised: Series) -> Series:
        return replace(normalised, baseline=self._baseline(normalised)) if self.has_baseline else normalised

    def baseline_of(self, values: Tensor, days: Tensor, stations: int, related: Tensor | bool = True) -> Tensor:
        return baseline_of(values, days, self.cycles, self.knees, stations, related)

    def _baseline(self, series: Series) -> np.ndarray:
        values, days = torch.from_numpy(series.values), torch.from_numpy(days_since_1970(series))
        date = _shared_dates(series) if self.stations and len(series) > 1 else None
        if date is None:
            size = max(1, STEPS_AT_ONCE // values.shape[1])
            parts = zip(values.split(size), days.split(size), strict=True)
            return torch.cat([self.baseline_of(*part, min(self.stations, 1)) for part in parts]).numpy()
        # Padding has the date −1, and so goes to a spare step at the end.
        cells = np.arange(len(series))[:, None], date
        aligned = values.new_full((len(series), date.max() + 2, values.shape[2]), torch.nan)
        aligned[cells] = values
        shared_days = days.new_zeros(1, aligned.shape[1])
        shared_days[0, date] = days[: len(date)]
        groups = aligned[:, :-1].split(self.stations)
        baseline = torch.cat([self.baseline_of(group, shared_days[:, :-1], len(group)) for group in groups])
        return baseline[cells].numpy()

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
        if self.cycles:
            plain["cycles"] = [list(cycle) for cycle in self.cycles]
        if self.knees:
            plain["knees"] = list(self.knees)
        if self.totals:
            plain["totals"] = [[one.total, list(one.parts)] for one in self.totals]
        return plain | {name: value for name in _OPTIONAL if (value := vars(self)[name])}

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
            cycles=tuple((period, count) for period, count in plain.get("cycles", ())),
            knees=tuple(plain.get("knees", ())),
            totals=tuple(Derived(CHANNEL_AXIS, total, tuple(parts)) for total, parts in plain.get("totals", ())),
            **{name: plain[name] for name in _OPTIONAL if name in plain},
        )


def _cycles_of(series: Series, periods: tuple[float, ...]) -> Cycles:
    return choose_cycles(*_normalised_sample(series), periods, series.step / DAY) if periods else ()


def _normalised_sample(series: Series) -> tuple[Tensor, Tensor]:
    """Its values and days."""
    some = series.take(slice(None, None, series.values[..., 0].size // STEPS_AT_ONCE + 1))
    return torch.from_numpy(Normalization.fit(some.values).apply(some.values)), torch.from_numpy(days_since_1970(some))


def _shared_dates(series: Series) -> np.ndarray | None:
    """The number of each step's date, `[1 or N, T]`. None if the series have mostly dates of their own."""
    date = acquisitions(series)
    return date if date.max() < 2 * series.values.shape[1] else None


def _are_stations(series: Series) -> bool:
    count, steps, _ = series.values.shape
    return 1 < count <= min(MOST_STATIONS, steps / FEWEST_STEPS_PER_STATION) and _shared_dates(series) is not None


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
