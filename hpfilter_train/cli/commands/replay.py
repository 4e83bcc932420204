"""Run again the training step that the loss guard saved."""

import argparse
from pathlib import Path

from hpfilter_train.cli.arguments import add_model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the file that the guard named, in the run's guard folder")
    add_model_flags(parser)


def run(args: argparse.Namespace) -> None:
    from hpfilter_train.models.trained import usable_device
    from hpfilter_train.training.replay import replay

    print(replay(args.file, usable_device(args.device), args.trust))
