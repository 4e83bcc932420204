"""What a method makes of series, and what it needs to see for that."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """The fit at every cell, observed or not. Each array is shaped like the series' values, and NaN without a fit.

    >>> import numpy as np
    >>> from hpfilter_train.methods import Estimate
    >>> Estimate(mean=np.ones((1, 3, 1))).map(np.negative).mean.ravel().tolist()
    [-1.0, -1.0, -1.0]
    """

    mean: np.ndarray
    std: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    samples: tuple[np.ndarray, ...] = ()
    parts: Mapping[str, np.ndarray] = field(default_factory=dict)  # of a trained head or a period, by their suffixes

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """The estimate with `function` applied to each of its arrays."""
        std = None if self.std is None else function(self.std)
        parts = {suffix: function(cells) for suffix, cells in self.parts.items()}
        return replace(self.map_curves(function, std), parts=parts)

    def map_curves(self, function: Callable[[np.ndarray], np.ndarray], std: np.ndarray | None) -> Estimate:
        """The estimate with `function` applied to the arrays that hold values, and with `std` as its deviation."""
        return Estimate(
            mean=function(self.mean),
            std=std,
            lower=None if self.lower is None else function(self.lower),
            upper=None if self.upper is None else function(self.upper),
            samples=tuple(map(function, self.samples)),
            parts=self.parts,
        )

    def arrays(self) -> list[np.ndarray]:
        present = [array for array in (self.mean, self.std, self.lower, self.upper) if array is not None]
        return [*present, *self.samples, *self.parts.values()]


@dataclass(frozen=True)
class Context:
    """What a method must see to fill a series: `Context.SERIES` alone, `Context.ALL` series, or pixels around it.

    >>> from hpfilter_train.methods import Context
    >>> Context(halo=4) == Context.SERIES
    False
    """

    halo: int = 0  # pixels on each side. In data that are no image, a halo takes in all series.
    all_series: bool = False
    cohort: int = 0  # if set, a table's series come so many at a time, in the order of their first times

    SERIES: ClassVar[Context]
    ALL: ClassVar[Context]


Context.SERIES = Context()
Context.ALL = Context(all_series=True)
