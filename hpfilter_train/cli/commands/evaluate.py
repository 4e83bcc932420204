"""Hide observations of a file, and print a model's error on them beside the baselines."""

import argparse
import sys

from hpfilter_train.building import require_count
from hpfilter_train.cli.arguments import add_model_flags, add_options, options_from
from hpfilter_train.io.options import ReadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="a run folder or checkpoint")
    parser.add_argument("input", help="a file, a folder, or a pattern in quotes")
    parser.add_argument("--rate", type=float, help="the share to hide; by default 0.2 of the dates or 0.1 of the cells")
    parser.add_argument("--max-series", type=int, default=5000, help="score a fixed sample of this many (default 5000)")
    add_model_flags(parser)
    add_options(parser, ReadOptions, "reading")


def run(args: argparse.Namespace) -> None:
    require_count("--max-series", args.max_series)
    from hpfilter_train.filling.evaluation import evaluate
    from hpfilter_train.filling.sources import open_source
    from hpfilter_train.io.formats import describe_guesses, reading
    from hpfilter_train.models.trained import load_model

    model = load_model(args.run, device=args.device, trust=args.trust)
    notes: list[str] = []
    source = open_source(args.input, options_from(args, ReadOptions), model, notes)
    if notes:
        print(describe_guesses(notes), file=sys.stderr)
    with reading(args.input):
        series = source.sample(args.max_series)
    table, verdict = evaluate(model, series, args.rate)
    print(table.to_string(float_format="{:.4f}".format), verdict, sep="\n\n")
