"""Flags that several commands share."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from typing import TypeVar

from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.options import ReadOptions

Options = TypeVar("Options", FillOptions, ReadOptions)


def add_options(parser: argparse.ArgumentParser, kind: type[Options], title: str, only: Collection[str] = ()) -> None:
    """A flag for each of the options, or for `only` some."""
    group = parser.add_argument_group(title)
    for entry in fields(kind):
        if only and entry.name not in only:
            continue
        flag = "--" + entry.name.replace("_", "-")
        text = entry.metadata["help"].replace("%", "%%")
        if entry.metadata["type"] is bool:
            group.add_argument(flag, help=text, action="store_true")
        else:
            group.add_argument(flag, help=text, type=entry.metadata["type"])


def options_from(args: argparse.Namespace, kind: type[Options]) -> Options:
    given = vars(args)
    return kind(**{entry.name: given[entry.name] for entry in fields(kind) if entry.name in given})


def add_model_flags(parser: argparse.ArgumentParser, device: bool = True) -> None:
    if device:
        parser.add_argument("--device", default="cpu", help="where to compute: cpu (the default), cuda, cuda:1")
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="MODULE",
        help="let the checkpoint import classes from this module",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace an output that exists")
