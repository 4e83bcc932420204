"""Options that give channels a lower and an upper limit, such as `rh=0:100,flow=0:`."""

import math
from collections.abc import Mapping

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import per_channel

Range = tuple[float, float]


def parse_ranges(value: object, option: str) -> list[tuple[str | None, Range]]:
    """
    >>> parse_ranges({"flow": (0, None)}, "valid")
    [('flow', (0.0, inf))]
    """
    if isinstance(value, Mapping):
        value = {name: _pair_as_text(limits) for name, limits in value.items()}
    return [(name, _limits(text, option)) for name, text in unnamed_first(_pair_as_text(value))]


def unnamed_first(value: object) -> list[tuple[str | None, str]]:
    """So that an item for one channel overrules the one for all."""
    return sorted(per_channel(value), key=lambda item: item[0] is not None)


def _pair_as_text(limits: object) -> object:
    """Python's `(0, None)` as the command's `0:`."""
    if not isinstance(limits, tuple | list) or any(isinstance(limit, str) for limit in limits):
        return limits
    return ":".join("" if limit is None else str(limit) for limit in limits)


def _limits(text: str, option: str) -> Range:
    try:
        first, second = text.split(":")
        low = float(first.strip() or -math.inf)
        high = float(second.strip() or math.inf)
    except ValueError:
        low = high = math.nan
    if not low < high:
        raise InputError(
            f"Cannot use the bounds {text!r}. Give the lower limit, a colon and the higher one, and leave an open end "
            f"empty, as in {spelled(option, 'rh=0:100,flow=0:')}."
        )
    return low, high
