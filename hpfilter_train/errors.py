"""The error that bad input raises, and how a message names an option in its caller's terms."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum


class InputError(ValueError):
    """A mistake in a command, config or file. The message names the cause and the remedy.

    >>> import hpfilter_train
    >>> try:
    ...     hpfilter_train.fill([1.0, None, 3.0], order=9)
    ... except hpfilter_train.InputError as error:
    ...     print(error)
    order is 9. Choose one of: 1, 2, 3, 4, 5, 6.
    """


class Caller(Enum):
    """Who gave the options."""

    COMMAND = "flags"
    CONFIG = "config keys"
    PYTHON = "keywords"


_CALLER = ContextVar("caller", default=Caller.PYTHON)


def current_caller() -> Caller:
    return _CALLER.get()


@contextmanager
def called_by(caller: Caller) -> Iterator[None]:
    token = _CALLER.set(caller)
    try:
        yield
    finally:
        _CALLER.reset(token)


def spelled(option: str, value: object = None, *, section: str = "data") -> str:
    """An option of reading or filling, with a value if one is given, as the caller would write it.

    `section` is where a config has that option; "" is its top.

    >>> for caller in Caller:
    ...     with called_by(caller):
    ...         print(spelled("bad_bits", "3,5"), spelled("smooth", True))
    --bad-bits 3,5 --smooth
    data.bad_bits='[3,5]' data.smooth=True
    bad_bits='3,5' smooth=True
    """
    caller = current_caller()
    if caller is Caller.PYTHON:
        return option if value is None else f"{option}={value!r}"
    if caller is Caller.CONFIG:
        key = f"{section}.{option}" if section else option
        return key if value is None else f"{key}={shlex.quote(_for_hydra(str(value)))}"
    flag = "--" + option.replace("_", "-")
    if value is None or value is True:
        return flag
    # A value that starts with a dash would pass for a flag, unless it is a number.
    joint = "=" if re.match(r"-(?!\.?\d)", str(value)) else " "
    return f"{flag}{joint}{shlex.quote(str(value))}"


def spelled_together(**options: object) -> str:
    """Several options that are to be pasted as one."""
    joint = ", " if current_caller() is Caller.PYTHON else " "
    return joint.join(spelled(option, value) for option, value in options.items())


def _for_hydra(text: str) -> str:
    """Bare commas would start a sweep, and most other signs are a syntax error."""
    if not re.fullmatch(r"[\w.:%/+-]+(,[\w.:%/+-]+)*", text, re.ASCII):
        return '"' + text.replace('"', '\\"') + '"'
    return f"[{text}]" if "," in text else text
