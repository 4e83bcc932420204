"""Lets a path or a list of names be typed as it is, although Hydra's grammar has a use for its characters."""

import os
import re
from dataclasses import fields

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from hpfilter_train.io.options import ReadOptions, is_number

_FOLDERS = ("resume", "init", "hydra.run.dir", "hydra.sweep.dir")
_FILES = ("data.path", "data.validation_path", "data.test_path", "data.dates")
_OPTIONS = tuple(
    f"data.{name}" for name in ("kind", "bounds", "reject", *(entry.name for entry in fields(ReadOptions)))
)
# A quoted value, a list, a dict, null or an interpolation.
_HYDRA_SYNTAX = re.compile(r"""['"\[]|{.*:.*}$|null$|.*\${""")
_ESCAPED_INTERPOLATION = r"\${"
_UNREADABLE = object()
LIST_OPTIONS = tuple(
    f"data.{name}"
    for name in ("time", "id", "reject", "channels", "covariates", "categories", "missing", "clear", "bad_bits")
)


def for_hydra(argument: str, *, sweeping: bool) -> str:
    """The argument, with its value in quotes if that is meant as text. In a sweep, commas still separate jobs."""
    written, equals, value = argument.partition("=")
    key = written.lstrip("+")
    if not equals or key not in (*_FOLDERS, *_FILES, *_OPTIONS):
        return argument
    if key in (*_FOLDERS, *_FILES) and value != "null" and os.path.exists(os.path.expanduser(value)):
        return f"{written}={_quoted(value.replace('${', _ESCAPED_INTERPOLATION))}"
    parsed = _parsed(value)
    if parsed is _UNREADABLE or (key in _FOLDERS and isinstance(parsed, list | dict)):
        return f"{written}={_quoted(value)}"
    if (sweeping and key != "hydra.sweep.dir") or is_number(value) or _HYDRA_SYNTAX.match(value):
        return argument
    return f"{written}={_quoted(value)}"


def text_of(argument: str) -> str:
    """The value that Hydra reads in an argument from `for_hydra`."""
    return str(_parsed(argument.partition("=")[2])).replace(_ESCAPED_INTERPOLATION, "${")


def _quoted(value: str) -> str:
    return QuotedString(value, Quote.single).with_quotes()


def _parsed(value: str) -> object:
    try:
        override = OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return _UNREADABLE
    return value if override.is_sweep_override() else override.value()
