"""Write a table or cube back with its gaps filled."""

import argparse
import sys
from pathlib import Path

from hpfilter_train.cli.arguments import add_model_flags, add_options, add_overwrite, options_from
from hpfilter_train.cli.importing import import_quickly
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.options import ReadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", help="a file, a folder, or a pattern in quotes")
    parser.add_argument("output", type=Path, help="its ending picks the format")
    parser.add_argument(
        "--model", metavar="RUN", help="a run folder or checkpoint; without one, the fill needs no training"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw a few series")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="fill a cube on this Dask cluster")
    add_overwrite(parser)
    add_model_flags(parser)
    add_options(parser, FillOptions, "filling")
    add_options(parser, ReadOptions, "reading")


def run(args: argparse.Namespace) -> None:
    read_options = options_from(args, ReadOptions)
    options = options_from(args, FillOptions)
    # Imported late, so that help and mistakes in the command come at once.
    import_quickly("hpfilter_train.filling.files")
    from hpfilter_train.filling.files import fill_file
    from hpfilter_train.filling.objects import as_model
    from hpfilter_train.filling.pipeline import layers_of
    from hpfilter_train.io.destination import Destination
    from hpfilter_train.models.trained import usable_device

    model = as_model(args.model, args.device, args.trust)
    summary = fill_file(
        args.input,
        Destination(args.output, layers_of(options, model), args.overwrite, args.scheduler),
        read_options,
        options,
        model=model,
        device=usable_device(args.device),
        plot=args.plot,
        say=lambda line: print(line, file=sys.stderr),
    )
    print(summary)
