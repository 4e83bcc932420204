"""The options `kind` and `bounds`, for a fill and for training."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from hpfilter_train.checks import require_choice
from hpfilter_train.data.quantities import DEGREES, RADIANS, Kind, Quantities
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Split
from hpfilter_train.errors import spelled
from hpfilter_train.io.options import match_names
from hpfilter_train.io.ranges import parse_ranges, unnamed_first
from hpfilter_train.methods.kinds.estimates import encode_holdout, encode_series
from hpfilter_train.methods.kinds.request import (
    ANY_KIND,
    Given,
    Request,
    describe_guessed_kinds,
    warn_of_contradictions,
)

KINDS = {kind.value: Given(kind) for kind in Kind} | {
    "degrees": Given(Kind.ANGLE, DEGREES),
    "radians": Given(Kind.ANGLE, RADIANS),
}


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
    for name, limits in parse_ranges(bounds, "bounds"):
        for channel in channels if name is None else match_names(name, channels, spelled("bounds")):
            given[channel] = replace(given[channel], bounds=limits)
    return tuple(given.values())


def parse_kinds(option: object) -> list[tuple[str | None, Given]]:
    kinds = []
    for name, word in unnamed_first(option):
        require_choice(f"A kind in {spelled('kind')}", word.lower(), list(KINDS))
        kinds.append((name, KINDS[word.lower()]))
    return kinds


def settle_kinds(train: Series, kind: object, bounds: object) -> Quantities:
    """For a model, by the options `kind` and `bounds`. Only the training cells decide a guess."""
    quantities = Request(given_for(train.channels, kind, bounds), ANY_KIND).settle(train)
    warn_of_contradictions(train, quantities)
    for line in describe_guessed_kinds(quantities, "Guessed"):
        print(line)
    return quantities


def encode_split(split: Split, quantities: Quantities) -> Split:
    """The split in the channels that a network learns."""
    if quantities.are_ordinary:
        return split
    validation, test = (encode_holdout(holdout, quantities) for holdout in (split.validation, split.test))
    return Split(encode_series(split.train, quantities), validation, test)
