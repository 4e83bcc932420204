"""Objects from the `_target_` sections of a config, with errors that name the key."""

import inspect
import pkgutil
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from hpfilter_train.errors import InputError


def build(key: str, section: Mapping[str, Any], *args: Any) -> Any:
    """Call the `_target_` of the config section `key` with `args` and the section's other entries."""
    if not isinstance(section, Mapping) or "_target_" not in section:
        raise InputError(
            f"{key} must be a config section with a _target_, not {section!r}. Choose one with {key}=NAME."
        )
    name = section["_target_"]
    try:
        target = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {key}._target_={name}: {error}. Check the name, and that its package is installed or on "
            "PYTHONPATH."
        ) from error
    options = {
        option: build(f"{key}.{option}", value) if isinstance(value, Mapping) and "_target_" in value else value
        for option, value in section.items()
        if option != "_target_"
    }
    signature = inspect.signature(target)
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        valid = ", ".join(list(signature.parameters)[len(args) :]) or "none"
        raise InputError(f"{key} ({name}) {error}. Its options are: {valid}.") from error
    try:
        return target(*args, **options)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} ({name}) rejects its settings: {error}. Check the values under {key}.") from error


def targets_in(section: Any) -> Iterator[str]:
    """Every `_target_` in a config, at any depth."""
    if isinstance(section, Mapping):
        if "_target_" in section:
            yield str(section["_target_"])
        section = list(section.values())
    if isinstance(section, list | tuple):
        for item in section:
            yield from targets_in(item)


def require_fraction(key: str, value: Any, *, zero: bool = False) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not (0 < value < 1 or (zero and value == 0)):
        lower = "at least 0" if zero else "above 0"
        raise InputError(f"{key} is {value!r}, but it is a fraction. Set it {lower} and below 1.")


def require_count(key: str, value: Any, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise InputError(f"{key} is {value!r}. Set it to a whole number of at least {minimum}.")


def require_choice(key: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise InputError(f"{key} is {value!r}. Choose one of: {', '.join(map(str, choices))}.")
