"""The options `kind` and `bounds`, for a fill and for training."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from hpfilter_train.building import require_choice
from hpfilter_train.data.quantities import DEGREES, RADIANS, Kind
from hpfilter_train.data.splits import Split
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import match_names, per_channel
from hpfilter_train.methods.kinds.estimates import encode_holdout, encode_series
from hpfilter_train.methods.kinds.request import Given, Request, describe_guessed_kinds, warn_of_contradictions

KINDS = {kind.value: Given(kind) for kind in Kind} | {
    "degrees": Given(Kind.ANGLE, DEGREES),
    "radians": Given(Kind.ANGLE, RADIANS),
}
Bounds = tuple[float, float]


def given_for(channels: Sequence[Hashable], kind: object, bounds: object) -> tuple[Given, ...]:
    """What the two options say about each channel. An item without a name is for all that no other names.

    >>> wind, humidity = given_for(["wd", "RH"], "wd=angle", {"rh": (0, 100)})
    >>> wind.kind.value, humidity.bounds
    ('angle', (0.0, 100.0))
    """
    given = dict.fromkeys(channels, Given())
    for name, of_kind in parse_kinds(kind):
        for channel in channels if name is None else match_names(name, channels, spelled("kind")):
            given[channel] = of_kind
    for name, limits in parse_bounds(bounds):
        for channel in channels if name is None else match_names(name, channels, spelled("bounds")):
            given[channel] = replace(given[channel], bounds=limits)
    return tuple(given.values())


def parse_kinds(option: object) -> list[tuple[str | None, Given]]:
    kinds = []
    for name, word in _unnamed_first(option):
        require_choice(f"A kind in {spelled('kind')}", word.lower(), list(KINDS))
        kinds.append((name, KINDS[word.lower()]))
    return kinds


def parse_bounds(option: object) -> list[tuple[str | None, Bounds]]:
    if isinstance(option, Mapping):
        option = {name: _pair_as_text(limits) for name, limits in option.items()}
    return [(name, _limits(text)) for name, text in _unnamed_first(_pair_as_text(option))]


def _unnamed_first(option: object) -> list[tuple[str | None, str]]:
    return sorted(per_channel(option), key=lambda item: item[0] is not None)


def _pair_as_text(limits: object) -> object:
    """Python's `(0, None)` as the command's `0:`."""
    if not isinstance(limits, tuple | list) or any(isinstance(limit, str) for limit in limits):
        return limits
    return ":".join("" if limit is None else str(limit) for limit in limits)


def _limits(text: str) -> Bounds:
    try:
        first, second = text.split(":")
        low = float(first.strip() or -math.inf)
        high = float(second.strip() or math.inf)
    except ValueError:
        low = high = math.nan
    if not low < high:
        raise InputError(
            f"Cannot use the bounds {text!r}. Give the lower limit, a colon and the higher one, and leave an open end "
            f"empty, as in {spelled('bounds', 'rh=0:100,flow=0:')}."
        )
    return low, high


def encoded_split(split: Split, data: Mapping[str, object]) -> Split:
    """The split in the channels that a network learns, by the config's section `data`.

    Only the training cells decide a guess. A run whose config has no `kind` keeps its channels as they are.
    """
    if "kind" not in data:
        return split
    given = given_for(split.train.channels, data["kind"], data.get("bounds"))
    quantities = Request(given, guess=True).settle(split.train)
    if quantities.are_ordinary:
        return split
    warn_of_contradictions(split.train, quantities)
    for line in describe_guessed_kinds(quantities, "Guessed"):
        print(line)
    return Split(
        encode_series(split.train, quantities),
        encode_holdout(split.validation, quantities),
        encode_holdout(split.test, quantities),
    )
