"""The options of a fill, beside those of the reader."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import date, timedelta
from numbers import Real
from typing import Literal

from hpfilter_train.building import require_choice, require_count
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import Listed, ReadOptions, option

MOST_SAMPLES = 1000
SMOOTHER_OPTIONS = ("alpha", "order", "period", "robust", "envelope", "one_sided")
# The options that say how to fill. The others say what to write.
METHOD_OPTIONS = (*SMOOTHER_OPTIONS, "independent", "kind", "bounds")
Duration = str | float | timedelta
Moment = str | float | date

_NEEDS_THE_FUTURE = "since that would use later values"
# Options that exclude each other, and why.
_CONFLICTS = (
    ("period", "alpha", "since both set the stiffness"),
    ("envelope", "robust", "since each sets the weights in its own way"),
    ("one_sided", "robust", _NEEDS_THE_FUTURE),
    ("one_sided", "envelope", _NEEDS_THE_FUTURE),
    ("one_sided", "std", _NEEDS_THE_FUTURE),
    ("one_sided", "interval", _NEEDS_THE_FUTURE),
)


@dataclass(frozen=True)
class FillOptions:
    alpha: float | None = option("use a plain smoother this stiff, with time counted in the median step", float)
    order: int | None = option("use a plain smoother with differences of this order, 1 to 6; by default 2", int)
    period: Duration | None = option("use a plain smoother that halves a cycle this long, such as 50D")
    robust: bool = option("use a plain smoother that gives outliers less weight", bool)
    envelope: Literal["upper", "lower"] | None = option(
        "use a plain smoother that ignores dips such as clouds (upper) or peaks (lower)"
    )
    one_sided: bool = option("use a plain smoother that sees past values only", bool)
    independent: bool = option("fill each series as if it were alone, as for unrelated patients", bool)
    kind: Listed | None = option(
        "what a channel is, such as wd=angle,state=code,kwh=total,rain=amount; plain overrides a guess"
    )
    bounds: Listed | None = option("hard limits for fills, bands and samples, such as rh=0:100,flow=0:")
    smooth: bool = option("replace the observed values too", bool)
    flag: bool = option("add <channel>_filled, true where a gap was filled", bool)
    std: bool = option("add <channel>_std, the predictive standard deviation", bool)
    interval: float | None = option("add <channel>_lower and _upper, which hold this share, such as 0.95", float)
    samples: int | None = option("add this many curves of a variational model, <channel>_sample1 and on", int)
    seed: int | None = option("of those curves", int)
    max_gap: Duration | None = option("leave longer gaps empty, such as 90D")
    inside: bool = option("fill only between a channel's first and last observation", bool)
    every: Duration | None = option("write a regular grid, such as 5D, 1M, 1B (business days) or dekad")
    origin: Moment | None = option("where that grid starts, such as 2021-01-01")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if self.__dataclass_fields__[name].metadata["type"] is bool:
                if value not in (True, False, None):
                    raise InputError(f"{spelled(name)} is {value!r}. Give True or False.")
                object.__setattr__(self, name, bool(value))
        self._check_values()
        self._check_combinations()

    def _check_values(self) -> None:
        if self.alpha is not None and not _between(0, self.alpha, math.inf):
            raise InputError(
                f"{spelled('alpha')} is {self.alpha!r}. Give a number above 0, or leave it out to have it chosen."
            )
        if self.order is not None:
            require_choice(spelled("order"), self.order, range(1, 7))
        if self.envelope is not None:
            require_choice(spelled("envelope"), self.envelope, ("upper", "lower"))
        if self.interval is not None and not _between(0, self.interval, 1):
            raise InputError(f"{spelled('interval')} is {self.interval!r}. Give a share between 0 and 1, such as 0.95.")
        if self.seed is not None:
            require_count(spelled("seed"), self.seed, 0)
        if self.samples is not None and self.samples not in range(1, MOST_SAMPLES + 1):
            raise InputError(f"{spelled('samples')} is {self.samples!r}. Ask for 1 to {MOST_SAMPLES}.")

    def _check_combinations(self) -> None:
        for one, other, reason in _CONFLICTS:
            if {one, other} <= set(self._given):
                raise InputError(f"{spelled(one)} does not go with {spelled(other)}, {reason}. Leave out one of them.")
        if self.origin is not None and self.every is None:
            raise InputError(
                f"{spelled('origin')} says where a grid starts. Add a step, as in {spelled('every', '10D')}."
            )
        if self.seed is not None and not self.samples:
            # Released programs may pass it all the same, so it is no error.
            warnings.warn(f"{spelled('seed')} has no effect without {spelled('samples')}.", stacklevel=2)

    @property
    def _given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None and value is not False]

    @property
    def smoother_options(self) -> list[str]:
        """Those of the given options that choose the plain smoother."""
        return [name for name in self._given if name in SMOOTHER_OPTIONS]


def _between(low: float, value: object, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high


def from_keywords(keywords: Mapping[str, object]) -> tuple[ReadOptions, FillOptions]:
    reading = [entry.name for entry in fields(ReadOptions)]
    filling = [entry.name for entry in fields(FillOptions)]
    for name in keywords:
        if name not in (*filling, *reading):
            raise InputError(f"fill has no option {name!r}. Choose among: {', '.join([*filling, *reading])}.")
    # The options check their own values.
    read_options = ReadOptions(**{name: keywords[name] for name in reading if name in keywords})  # type: ignore[arg-type]
    fill_options = FillOptions(**{name: keywords[name] for name in filling if name in keywords})  # type: ignore[arg-type]
    return read_options, fill_options
