"""What each channel measures, and within which limits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

DEGREES, RADIANS = 360.0, math.tau
_STORED = ("name", "low", "high", "turn", "signed", "guessed")


class Kind(Enum):
    PLAIN = "plain"
    ANGLE = "angle"
    CODE = "code"
    TOTAL = "total"
    AMOUNT = "amount"
    HELD = "held"


@dataclass(frozen=True)
class Expectation:
    """The coefficients that turn a method's fit of an amount into its mean, and into the log odds of a wet step.

    The predictors are those of `methods.kinds.amounts`. Until hidden cells show otherwise, the fit is the mean.
    """

    mean: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 0.0)
    wet: tuple[float, ...] = (2.0, 1.5, 0.0, 0.0, 0.0, 0.3)
    zero_is_dry: bool = False  # whether a fit of 0 is certain, as at night


@dataclass(frozen=True)
class Quantity:
    """What one channel measures. `low` and `high` are its hard bounds."""

    name: str
    kind: Kind = Kind.PLAIN
    low: float = -math.inf
    high: float = math.inf
    turn: float = DEGREES  # an angle's full circle
    signed: bool = False  # whether an angle runs from minus half a turn, not from 0
    guessed: bool = False
    expectation: Expectation = Expectation()  # of an amount, or of a total's rate

    @property
    def is_bounded(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    @property
    def is_ordinary(self) -> bool:
        return self.kind is Kind.PLAIN and not self.is_bounded

    @property
    def is_encoded(self) -> bool:
        """Whether a method gets other numbers than the observed ones."""
        return self.kind in (Kind.ANGLE, Kind.TOTAL)


@dataclass(frozen=True)
class Quantities:
    """One for each channel of the data.

    A method sees an angle as its cosine, with the sine after all other channels, and a total as its rate.

    >>> Quantities((Quantity("wd", Kind.ANGLE), Quantity("temp"), Quantity("kwh", Kind.TOTAL))).encoded_names
    ('wd_cos', 'temp', 'kwh_rate', 'wd_sin')
    """

    each: tuple[Quantity, ...]

    @classmethod
    def plain(cls, names: Sequence[str]) -> Quantities:
        return cls(tuple(Quantity(name) for name in names))

    def __iter__(self) -> Iterator[Quantity]:
        return iter(self.each)

    def __len__(self) -> int:
        return len(self.each)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(quantity.name for quantity in self)

    @property
    def are_ordinary(self) -> bool:
        return all(quantity.is_ordinary for quantity in self)

    @property
    def angles(self) -> list[int]:
        return [index for index, quantity in enumerate(self) if quantity.kind is Kind.ANGLE]

    @property
    def origins(self) -> list[int]:
        """For each encoded channel, the channel of the data that it comes from."""
        return [*range(len(self)), *self.angles]

    def expecting(self, expectations: Mapping[int, Expectation]) -> Quantities:
        each = (replace(one, expectation=expectations.get(index, one.expectation)) for index, one in enumerate(self))
        return Quantities(tuple(each))

    def with_stored(self, calibration: Mapping[str, Any]) -> Quantities:
        """With the expectations in a checkpoint's calibration."""
        stored = calibration.get("expectations", {})
        return self.expecting(
            {index: Expectation(tuple(mean), tuple(wet), dry) for index, (mean, wet, dry) in stored.items()}
        )

    def sine_of(self, angle: int) -> int:
        return len(self) + self.angles.index(angle)

    @property
    def encoded_names(self) -> tuple[str, ...]:
        suffixes = {Kind.ANGLE: "_cos", Kind.TOTAL: "_rate"}
        in_place = [quantity.name + suffixes.get(quantity.kind, "") for quantity in self]
        sines = [f"{self.each[angle].name}_sin" for angle in self.angles]
        return (*in_place, *sines)

    def to_plain(self) -> list[dict[str, object]]:
        """Without the expectations, which belong to a method."""
        return [{key: getattr(one, key) for key in _STORED} | {"kind": one.kind.value} for one in self]

    @classmethod
    def from_plain(cls, plain: Sequence[Mapping[str, Any]]) -> Quantities:
        return cls(tuple(Quantity(kind=Kind(one["kind"]), **{key: one[key] for key in _STORED}) for one in plain))
