"""The options of a fill, beside those of the reader."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import date, timedelta
from numbers import Real
from typing import Literal

from hpfilter_train.checks import require_choice, require_count
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import Listed, ReadOptions, option

MOST_SAMPLES = 1000
SMOOTHER_OPTIONS = ("alpha", "order", "period", "robust", "envelope")
# The options that say how to fill. The others say what to write.
METHOD_OPTIONS = (*SMOOTHER_OPTIONS, "one_sided", "independent", "network_only", "kind", "bounds", "reject", "margin")
Duration = str | float | timedelta
Moment = str | float | date

_NEEDS_THE_FUTURE = "since that would use later values"
SUMMARIES = ("sum", "mean")
_NOT_WITH_PERIODS = {
    "every": "since each sets the rows that are written",
    "until": "since the periods end with the data",
    "smooth": "since a period's figure is that of the observations and the gaps between them",
    "parts": "since the head decides only at the data's own times",
    "one_sided": "since a period's figure rests on rows after its start",
}
# Options that exclude each other, and why.
_CONFLICTS = (
    ("period", "alpha", "since both set the stiffness"),
    ("envelope", "robust", "since each sets the weights in its own way"),
    ("parts", "every", "since the head decides only at the data's own times"),
    ("one_sided", "robust", _NEEDS_THE_FUTURE),
    ("one_sided", "envelope", _NEEDS_THE_FUTURE),
    ("one_sided", "reject", _NEEDS_THE_FUTURE),
    ("one_sided", "margin", _NEEDS_THE_FUTURE),
    ("one_sided", "inside", _NEEDS_THE_FUTURE),
    ("one_sided", "samples", _NEEDS_THE_FUTURE),
    ("sum", "mean", "since both would be written under the channel's name"),
    *((name, other, reason) for name in SUMMARIES for other, reason in _NOT_WITH_PERIODS.items()),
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
    one_sided: bool = option("fill each row from it and earlier ones alone, so that later rows change nothing", bool)
    independent: bool = option("fill each series as if it were alone, as for unrelated patients", bool)
    network_only: bool = option("with a model: its network without the blend, as an export holds it", bool)
    kind: Listed | None = option(
        "what a channel is, such as wd=angle,state=code,kwh=total,rain=amount,setpoint=held; plain overrides a guess"
    )
    bounds: Listed | None = option("hard limits for fills, intervals and samples, such as rh=0:100,flow=0:")
    reject: Listed | None = option("count these readings as missing: spikes, stuck, or both")
    margin: int | None = option("count this many steps on either side of each gap as missing", int)
    smooth: bool = option("replace the observed values too", bool)
    flag: bool = option("add <channel>_filled, true where a gap was filled", bool)
    std: bool = option("add <channel>_std, the predictive standard deviation", bool)
    interval: float | None = option("add <channel>_lower and _upper, which hold this share, such as 0.95", float)
    samples: int | None = option("add this many whole plausible curves, <channel>_sample1 and on", int)
    seed: int | None = option("of those curves, and of a period's interval", int)
    parts: bool = option("with a model: add what its head decided, <channel>_weight, _alphaK and _prior", bool)
    max_gap: Duration | None = option("leave longer gaps empty, such as 90D")
    inside: bool = option("fill only between a channel's first and last observation", bool)
    fill_absent: bool = option("also fill what a series never shows: a whole channel, or some hours of every day", bool)
    every: Duration | None = option("write a regular grid, such as 5D, 1M, 1B (business days) or dekad")
    sum: Duration | None = option("write the sum of each period instead of the rows, such as 1D, 1M or 1Y")
    mean: Duration | None = option("write the mean of each period instead of the rows")
    origin: Moment | None = option("where the grid or a period starts, such as 2021-01-01")
    since: Moment | None = option("return only the rows from this time on; the earlier ones still inform the fill")
    until: Moment | None = option("with a grid: extend every series to this time, and end there")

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
        if self.margin is not None:
            require_count(spelled("margin"), self.margin, 0)
        if self.seed is not None:
            require_count(spelled("seed"), self.seed, 0)
        if self.samples is not None and self.samples not in range(1, MOST_SAMPLES + 1):
            raise InputError(f"{spelled('samples')} is {self.samples!r}. Ask for 1 to {MOST_SAMPLES}.")

    def _check_combinations(self) -> None:
        for one, other, reason in _CONFLICTS:
            if {one, other} <= set(self._given):
                raise InputError(f"{spelled(one)} does not go with {spelled(other)}, {reason}. Leave out one of them.")
        if self.origin is not None and self.every is None and self.summary is None:
            raise InputError(
                f"{spelled('origin')} says where a grid starts. Add a step, as in {spelled('every', '10D')}."
            )
        if self.until is not None and self.every is None:
            raise InputError(f"{spelled('until')} says where a grid ends. Add a step, as in {spelled('every', '1h')}.")
        if self.one_sided and self.smoother_options and (self.std or self.interval is not None):
            raise InputError(
                f"The errors of the one-sided smoother cannot be measured, {_NEEDS_THE_FUTURE}. Leave out "
                f"{' and '.join(map(spelled, self.smoother_options))}, or {spelled('interval')} and {spelled('std')}."
            )
        if self.seed is not None and not self.samples and self.summary is None:
            raise InputError(f"{spelled('seed')} fixes the curves of {spelled('samples')}. Add that, or leave it out.")

    @property
    def _given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None and value is not False]

    @property
    def summary(self) -> str | None:
        """The name of the option that asks for periods, if one does."""
        return next((name for name in SUMMARIES if name in self._given), None)

    @property
    def against_periods(self) -> list[str]:
        """Those of the given options, beside `every`, that `sum` and `mean` refuse."""
        return [name for name in self._given if name in _NOT_WITH_PERIODS and name != "every"]

    @property
    def smoother_options(self) -> list[str]:
        """Those of the given options that choose the plain smoother."""
        names = (*SMOOTHER_OPTIONS, "smooth") if self.one_sided else SMOOTHER_OPTIONS
        return [name for name in self._given if name in names]

    @property
    def forecasts(self) -> bool:
        """Whether they choose the one-sided form of the default fill."""
        return self.one_sided and not self.smoother_options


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
