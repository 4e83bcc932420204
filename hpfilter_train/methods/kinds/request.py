"""What the user, the file, a model and the guesses say about each channel, settled into `Quantities`."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.guessing import LEAST_ZEROS, guess_kind, with_kind
from hpfilter_train.data.quantities import RADIANS, Kind, Quantities, Quantity
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled

MOST_NAMED = 12
ANY_KIND = frozenset(Kind) - {Kind.PLAIN, Kind.HELD}  # that can be guessed
_MEANINGS = {
    Kind.ANGLE: "an angle, which goes the short way round",
    Kind.CODE: "a code, which takes only observed values",
    Kind.TOTAL: "a running total, which never falls",
    Kind.AMOUNT: "an amount, which keeps its sum and its share of dry steps",
}


@dataclass(frozen=True)
class Given:
    """What the user says about one channel; None where nothing."""

    kind: Kind | None = None
    turn: float | None = None
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True)
class Request:
    given: tuple[Given, ...]
    guess: frozenset[Kind] = frozenset()  # those that a channel may be taken for
    remembered: Quantities | None = None  # by a model
    calibrates: bool = True  # False keeps the remembered expectations, as a network's export does
    as_curves: frozenset[Kind] = frozenset()  # the guessed kinds that get a smoother's own curve, if that suits them

    def settle(self, series: Series) -> Quantities:
        return Quantities(tuple(self._settle_channel(series, index) for index in range(len(self.given))))

    def _settle_channel(self, series: Series, index: int) -> Quantity:
        name = series.channels[index]
        given = self.given[index]
        cells = series.values[..., index]
        quantity = Quantity(name) if self.remembered is None else replace(self.remembered.each[index], name=name)
        if given.kind is not None and (given.kind is not quantity.kind or given.turn is not None):
            quantity = replace(with_kind(quantity, given.kind, cells, given.turn), guessed=False)
        elif given.kind is not None:
            quantity = replace(quantity, guessed=False)
        elif self.guess and (kind := guess_kind(name, cells)) in self.guess:
            quantity = self._guessed(quantity, kind, cells)
        if given.bounds is not None:
            quantity = replace(quantity, low=given.bounds[0], high=given.bounds[1])
        if series.valid_range is not None:
            quantity = _within(quantity, *series.valid_range[index].tolist())
        return quantity

    def _guessed(self, quantity: Quantity, kind: Kind, cells: np.ndarray) -> Quantity:
        if kind in self.as_curves and kind is Kind.AMOUNT:
            return replace(quantity, low=0.0)
        if kind in self.as_curves and kind is Kind.TOTAL and _rises_steadily(cells):
            return quantity
        return replace(with_kind(quantity, kind, cells), guessed=True)


def _rises_steadily(cells: np.ndarray) -> bool:
    """As a price index does. A curve through a total that rests or is reset would fall."""
    rises = np.concatenate([np.diff(series[~np.isnan(series)]) for series in cells])
    return bool(rises.min() >= 0 and np.mean(rises == 0) < LEAST_ZEROS)


def _within(quantity: Quantity, low: float, high: float) -> Quantity:
    # A whole circle limits no direction, and would cut off an interval that reaches across north.
    if quantity.kind is Kind.ANGLE and high - low >= quantity.turn:
        return quantity
    if max(quantity.low, low) > min(quantity.high, high):
        raise InputError(
            f"The bounds of {quantity.name!r}, {quantity.low:g} to {quantity.high:g}, lie outside the valid "
            f"range, {low:g} to {high:g}. Give {spelled('bounds')} in the data's units."
        )
    return replace(quantity, low=max(quantity.low, low), high=min(quantity.high, high))


def warn_of_contradictions(series: Series, quantities: Quantities) -> None:
    """Observations are never changed, so the user has to hear of those that cannot be what they are said to be."""
    for index, quantity in enumerate(quantities):
        if quantity.is_ordinary:
            continue
        cells = series.values[..., index]
        if problem := _contradiction(cells[~np.isnan(cells)], quantity):
            warnings.warn(
                f"{quantity.name!r} holds {problem}. Such values count as observed. If they stand for gaps, name them "
                f"with {spelled('missing')}; else check {spelled('kind')} and {spelled('bounds')}.",
                stacklevel=2,
            )


def _contradiction(observed: np.ndarray, quantity: Quantity) -> str:
    if not observed.size:
        return ""
    lowest, highest = observed.min(), observed.max()
    # Packed values come out a rounding error beyond the limit that they were stored at.
    play = 1e-6 * max(abs(lowest), abs(highest))
    if lowest < quantity.low - play:
        return f"{lowest:g}, below its bound of {quantity.low:g}"
    if highest > quantity.high + play:
        return f"{highest:g}, above its bound of {quantity.high:g}"
    if quantity.kind is Kind.ANGLE and max(-lowest, highest) > math.ceil(quantity.turn):
        return f"{max(lowest, highest, key=abs):g}, which is more than a full circle"
    if quantity.kind is Kind.AMOUNT and lowest < 0:
        return f"{lowest:g}, though an amount is never negative"
    return ""


def describe_guessed_kinds(quantities: Quantities, preface: str) -> tuple[str, ...]:
    """A line for each kind that was guessed, and for angles whose unit was."""
    groups: dict[str, list[str]] = {}
    for quantity in quantities:
        in_radians = quantity.kind is Kind.ANGLE and quantity.turn == RADIANS
        if quantity.guessed or in_radians:
            meaning = _MEANINGS[quantity.kind].replace("angle", "angle in radians" if in_radians else "angle")
            groups.setdefault(meaning, []).append(quantity.name)
    lines = []
    for meaning, names in groups.items():
        shown = ", ".join(names[:MOST_NAMED])
        if len(names) > MOST_NAMED:
            shown += f" and {len(names) - MOST_NAMED} more"
        verb = "is" if len(names) == 1 else "are each"
        lines.append(f"{preface}: {shown} {verb} {meaning}. {spelled('kind', f'{names[0]}=plain')} overrides that.")
    return tuple(lines)
