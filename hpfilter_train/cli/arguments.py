"""Flags that several commands share."""

import argparse
from dataclasses import fields
from typing import Any


def add_options(parser: argparse.ArgumentParser, kind: Any, title: str) -> None:
    """A flag for each field of the dataclass `kind`."""
    group = parser.add_argument_group(title)
    for entry in fields(kind):
        how: Any = (
            {"action": "store_true"} if entry.metadata.get("type") is bool else {"type": entry.metadata.get("type")}
        )
        group.add_argument(f"--{entry.name.replace('_', '-')}", help=entry.metadata["help"].replace("%", "%%"), **how)


def options_from(args: argparse.Namespace, kind: Any) -> Any:
    return kind(**{entry.name: getattr(args, entry.name) for entry in fields(kind)})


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
