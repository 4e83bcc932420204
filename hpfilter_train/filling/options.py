"""The options of a fill, beside those of the reader."""

import math
from dataclasses import dataclass
from typing import Any

from hpfilter_train.building import require_choice, require_count
from hpfilter_train.errors import InputError
from hpfilter_train.io.options import option

MOST_SAMPLES = 1000


@dataclass(frozen=True)
class FillOptions:
    alpha: float | None = option(
        "the stiffness, with time counted in the median step; by default chosen by REML", float
    )
    order: int | None = option("of the differences, 1 to 6; by default 2", int)
    smooth: bool = option("replace the observed values too", bool)
    flag: bool = option("add <channel>_filled, true where a gap was filled", bool)
    std: bool = option("add <channel>_std, the predictive standard deviation", bool)
    samples: int | None = option(
        "add this many plausible curves, <channel>_sample1 and on; needs a variational model", int
    )
    seed: int | None = option("of those curves", int)
    max_gap: Any = option("leave longer gaps empty, such as 90D")
    every: Any = option("write a regular grid, such as 5D")

    def __post_init__(self) -> None:
        if self.alpha is not None and not 0 < self.alpha < math.inf:
            raise InputError(f"--alpha is {self.alpha}. Give a number above 0, or leave it out to have it chosen.")
        if self.order is not None:
            require_choice("--order", self.order, range(1, 7))
        if self.seed is not None:
            require_count("--seed", self.seed, 0)
        if self.samples is not None and not 1 <= self.samples <= MOST_SAMPLES:
            raise InputError(f"--samples is {self.samples}. Ask for 1 to {MOST_SAMPLES}.")

    @property
    def curves(self) -> list[str]:
        """The suffixes of the layers that hold the observed value where there is one."""
        return ["", *(f"_sample{number + 1}" for number in range(self.samples or 0))]

    @property
    def layers(self) -> list[str]:
        """The suffixes of what is added for each channel."""
        return [*["_filled"] * self.flag, *["_std"] * self.std, *self.curves[1:]]
