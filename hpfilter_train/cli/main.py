"""The `hpfilter` command."""

import argparse
import functools
import importlib
import pkgutil
import re
import sys
import warnings
from collections.abc import Sequence

from hpfilter_train.cli import commands
from hpfilter_train.cli.signals import INTERRUPTED, terminating
from hpfilter_train.errors import Caller, InputError, called_by


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="hpfilter", description="Fill gaps in time series.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        subparser = subparsers.add_parser(found.name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.set_defaults(handler=module.run)
    if arguments and arguments[0] in subparsers.choices:
        # Only this way may flags stand between an optional argument and the next, as in `evaluate RUN --rate 0.2 FILE`.
        return subparsers.choices[arguments[0]].parse_intermixed_args(arguments[1:])
    return parser.parse_args(arguments)


def _with_negative_values(arguments: Sequence[str]) -> list[str]:
    """argparse would take the value in `--missing -9999,-999` for a flag."""
    joined: list[str] = []
    for argument in arguments:
        if joined and re.fullmatch("--[a-z-]+", joined[-1]) and re.match(r"-(\.?\d|inf|--)", argument):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def main(argv: Sequence[str] | None = None) -> int:
    args = _parse(_with_negative_values(sys.argv[1:] if argv is None else argv))
    try:
        with warnings.catch_warnings(), terminating(), called_by(Caller.COMMAND):
            # Python forgets what it has shown whenever a library changes the filters.
            say_once = functools.cache(lambda text: print(f"Warning: {text}", file=sys.stderr))
            warnings.showwarning = lambda message, *_, **__: say_once(str(message))
            args.handler(args)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("Error: The data do not fit in memory. Split the table, or store it as a cube.", file=sys.stderr)
        return 1
    except RuntimeError as error:
        import torch  # here, so that `--help` need not wait for it

        if not isinstance(error, torch.OutOfMemoryError):
            raise
        print("Error: The GPU ran out of memory. Free it of other work, or use --device cpu.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    return 0
