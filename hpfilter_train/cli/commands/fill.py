"""Write a table or cube back with its gaps filled."""

import argparse
import sys
from pathlib import Path

from hpfilter_train.cli.arguments import add_model_flags, add_options, add_overwrite, options_from
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.options import ReadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", help="a file, a folder, or a pattern in quotes")
    parser.add_argument("output", type=Path, help="its ending picks the format")
    parser.add_argument(
        "--model", metavar="RUN", help="a run folder or checkpoint; without one, a Whittaker smoother fills"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw a few series")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="fill a cube on this Dask cluster")
    add_overwrite(parser)
    add_model_flags(parser)
    add_options(parser, FillOptions, "filling")
    add_options(parser, ReadOptions, "reading")


def run(args: argparse.Namespace) -> None:
    reading, filling = options_from(args, ReadOptions), options_from(args, FillOptions)
    from hpfilter_train.filling.files import fill_file
    from hpfilter_train.filling.filler import Filler
    from hpfilter_train.models.trained import load_model, usable_device

    model = None if args.model is None else load_model(args.model, device=args.device, trust=args.trust)
    filler = Filler(filling, model, usable_device(args.device))
    settings = {"overwrite": args.overwrite, "plot": args.plot, "scheduler": args.scheduler}
    print(fill_file(args.input, args.output, reading, filler, lambda line: print(line, file=sys.stderr), **settings))
