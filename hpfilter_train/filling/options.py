"""The options of a fill, beside those of the reader."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from numbers import Real

from hpfilter_train.building import require_choice, require_count
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import Listed, ReadOptions, option

MOST_SAMPLES = 1000
# The options that say how to fill without a model. The others say what to write.
METHOD_OPTIONS = ("alpha", "order", "independent", "kind", "bounds")
Duration = str | float | timedelta


@dataclass(frozen=True)
class FillOptions:
    alpha: float | None = option("use a plain smoother this stiff, with time counted in the median step", float)
    order: int | None = option("use a plain smoother with differences of this order, 1 to 6; by default 2", int)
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
    every: Duration | None = option("write a regular grid, such as 5D")

    def __post_init__(self) -> None:
        if self.alpha is not None and not _between(0, self.alpha, math.inf):
            raise InputError(
                f"{spelled('alpha')} is {self.alpha!r}. Give a number above 0, or leave it out to have it chosen."
            )
        if self.order is not None:
            require_choice(spelled("order"), self.order, range(1, 7))
        if self.interval is not None and not _between(0, self.interval, 1):
            raise InputError(f"{spelled('interval')} is {self.interval!r}. Give a share between 0 and 1, such as 0.95.")
        if self.seed is not None:
            require_count(spelled("seed"), self.seed, 0)
        if self.samples is not None and self.samples not in range(1, MOST_SAMPLES + 1):
            raise InputError(f"{spelled('samples')} is {self.samples!r}. Ask for 1 to {MOST_SAMPLES}.")

    @property
    def smoother_options(self) -> list[str]:
        """Those of the given options that choose the plain smoother."""
        given = {"alpha": self.alpha, "order": self.order}
        return [name for name, value in given.items() if value]


def _between(low: float, value: object, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high


def from_keywords(keywords: Mapping[str, object]) -> tuple[ReadOptions, FillOptions]:
    reading = [entry.name for entry in fields(ReadOptions)]
    filling = [entry.name for entry in fields(FillOptions)]
    for name in keywords:
        require_choice("An option of fill", name, [*filling, *reading])
    # The options check their own values.
    read_options = ReadOptions(**{name: keywords[name] for name in reading if name in keywords})  # type: ignore[arg-type]
    fill_options = FillOptions(**{name: keywords[name] for name in filling if name in keywords})  # type: ignore[arg-type]
    return read_options, fill_options
