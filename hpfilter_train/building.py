"""Objects from the `_target_` sections of a config, by Hydra's `instantiate`, with errors that name the key."""

import inspect
import pkgutil
from collections import UserString
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from hpfilter_train.errors import InputError

# Part of a config in plain containers. Its `_target_`, if it has one, names what it builds.
Section = Mapping[str, Any]

_HYDRA_KEYS = ("_target_", "_args_", "_partial_", "_recursive_", "_convert_")


def build(key: str, section: Section, *args: object, **given: object) -> Any:
    """Call the `_target_` of the config section `key` with `args`, `given` and the section's other entries.

    With `_partial_`, the result is a partial, unless there are `args` or `given` to complete it.
    """
    require_options(key, {**section, **given}, len(args))
    own = {option: value for option, value in section.items() if option not in given}
    try:
        # `args` and `given` go around Hydra, which would copy them and turn dataclasses into configs.
        call = _as_partial(key, own)
        if section.get("_partial_") and not args and not given:
            return call
        return call.func(*args, *call.args, **call.keywords, **given)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise _rejection(key, section, error) from error


def _as_partial(key: str, section: Section) -> partial[Any]:
    options = {option: value for option, value in section.items() if option != "_target_"}
    # Hydra is slow to import, and `make gpu-check` runs without it.
    if not _needs_hydra(options):
        return partial(resolve(key, section), **options)
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate

    try:
        return instantiate({"_convert_": "all"} | _verbatim(section), _partial_=True)
    except InstantiationException as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise _rejection(key, section, error) from error


def _needs_hydra(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(name in _HYDRA_KEYS or _needs_hydra(item) for name, item in value.items())
    return isinstance(value, list | tuple) and any(map(_needs_hydra, value))


def _rejection(key: str, section: Section, error: Exception) -> InputError:
    problem = str(error).replace("\nfull_key: ", f" at {key}.").replace("\n", " ")
    return InputError(f"{key} ({section['_target_']}) rejects its settings: {problem}. Check the values under {key}.")


def _verbatim(value: Any) -> Any:
    """A section is resolved already, so what looks like an interpolation or a missing value in it is text."""
    if isinstance(value, Mapping):
        return {name: _verbatim(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_verbatim(item) for item in value]
    if isinstance(value, str) and ("${" in value or value == "???"):
        # Escaping would not do, since `instantiate` resolves twice. OmegaConf does not look into a UserString.
        return {"_target_": "builtins.str", "_args_": [UserString(value)]}
    return value


def require_options(key: str, section: Section, positional: int) -> None:
    """That the section's `_target_` takes the other entries, after so many `positional` arguments."""
    signature = inspect.signature(resolve(key, section))
    options = {option: value for option, value in section.items() if option not in _HYDRA_KEYS}
    bind = signature.bind_partial if section.get("_partial_") else signature.bind
    try:
        bind(*[None] * positional, *section.get("_args_", ()), **options)
    except TypeError as error:
        valid = ", ".join(list(signature.parameters)[positional:]) or "none"
        raise InputError(f"{key} ({section['_target_']}) {error}. Its options are: {valid}.") from error


def resolve(key: str, section: Section) -> Callable[..., Any]:
    """The class or function that the config section `key` names."""
    if not isinstance(section, Mapping) or "_target_" not in section:
        raise InputError(
            f"{key} must be a config section with a _target_, not {section!r}. Choose one with {key}=NAME."
        )
    name = section["_target_"]
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot import {key}._target_={name}: {error}. Check the name, and that its package is installed or on "
            "PYTHONPATH."
        ) from error
