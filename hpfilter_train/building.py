"""Objects from the `_target_` sections of a config, with errors that name the key."""

import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from hpfilter_train.errors import InputError

# Part of a config in plain containers. Its `_target_`, if it has one, names what it builds.
Section = Mapping[str, Any]


def build(key: str, section: Section, *args: object, **given: object) -> Any:
    """Call the `_target_` of the config section `key` with `args`, `given` and the section's other entries."""
    target = resolve(key, section)
    name = section["_target_"]
    options = dict(given)
    for option, value in section.items():
        if option != "_target_" and option not in given:
            options[option] = build(f"{key}.{option}", value) if _is_section(value) else value
    require_options(key, {**section, **given}, len(args))
    try:
        return target(*args, **options)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} ({name}) rejects its settings: {error}. Check the values under {key}.") from error


def require_options(key: str, section: Section, positional: int) -> None:
    """That the section's `_target_` takes the other entries, after so many `positional` arguments."""
    signature = inspect.signature(resolve(key, section))
    options = {option: value for option, value in section.items() if option != "_target_"}
    try:
        signature.bind(*[None] * positional, **options)
    except TypeError as error:
        valid = ", ".join(list(signature.parameters)[positional:]) or "none"
        raise InputError(f"{key} ({section['_target_']}) {error}. Its options are: {valid}.") from error


def resolve(key: str, section: Section) -> Callable[..., Any]:
    """The class or function that the config section `key` names."""
    if not _is_section(section):
        raise InputError(
            f"{key} must be a config section with a _target_, not {section!r}. Choose one with {key}=NAME."
        )
    name = section["_target_"]
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {key}._target_={name}: {error}. Check the name, and that its package is installed or on "
            "PYTHONPATH."
        ) from error


def _is_section(value: object) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def targets_in(section: object) -> Iterator[str]:
    """Every `_target_` in a config, at any depth."""
    if isinstance(section, Mapping):
        if "_target_" in section:
            yield str(section["_target_"])
        section = list(section.values())
    if isinstance(section, list | tuple):
        for item in section:
            yield from targets_in(item)


def require_fraction(key: str, value: object, *, zero: bool = False) -> None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        high_enough = value >= 0 if zero else value > 0
        if high_enough and value < 1:
            return
    lower = "at least 0" if zero else "above 0"
    raise InputError(f"{key} is {value!r}, but it is a fraction. Set it {lower} and below 1.")


def require_count(key: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise InputError(f"{key} is {value!r}. Set it to a whole number of at least {minimum}.")


def require_choice(key: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{key} is {value!r}. Choose one of: {', '.join(map(str, choices))}.")
