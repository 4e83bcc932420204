"""Hide observations of a file, and print the error of a model, or of the fill without one, beside the baselines."""

import argparse
import sys
from dataclasses import replace

from hpfilter_train.building import require_count
from hpfilter_train.cli.arguments import add_model_flags, add_options, options_from
from hpfilter_train.filling.options import METHOD_OPTIONS, FillOptions
from hpfilter_train.io.options import ReadOptions

MOST_SERIES = 5000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", help="a run folder or checkpoint; leave it out to score the default fill")
    parser.add_argument("input", help="a file, a folder, or a pattern in quotes")
    parser.add_argument("--rate", type=float, help="the share to hide; by default 0.2 of the dates or 0.1 of the cells")
    parser.add_argument(
        "--max-series", type=int, help=f"score a fixed sample of this many; by default the run's or {MOST_SERIES}"
    )
    add_model_flags(parser)
    add_options(parser, FillOptions, "filling without a model", only=METHOD_OPTIONS)
    add_options(parser, ReadOptions, "reading")


def run(args: argparse.Namespace) -> None:
    if args.max_series is not None:
        require_count("--max-series", args.max_series)
    options = options_from(args, FillOptions)
    from hpfilter_train.filling.choice import choose_method, require_compatible
    from hpfilter_train.filling.evaluation import LEVEL, evaluate_method, evaluate_model
    from hpfilter_train.filling.objects import load_model
    from hpfilter_train.filling.reading import open_files
    from hpfilter_train.io.files import describe_guesses, reading
    from hpfilter_train.io.samples import training_sample
    from hpfilter_train.methods.kinds.request import describe_guessed_kinds
    from hpfilter_train.methods.kinds.wrapper import settled_quantities
    from hpfilter_train.models.trained import usable_device

    model = None if args.run is None else load_model(args.run, device=args.device, trust=args.trust)
    require_compatible(options, model)
    notes: list[str] = []
    source = open_files(args.input, options_from(args, ReadOptions), model, notes)
    if notes:
        print(describe_guesses(notes), file=sys.stderr)
    has_band = not options.one_sided if model is None else model.calibration.errors is not None
    if has_band:
        options = replace(options, interval=LEVEL)
    method = choose_method(options, model, source, usable_device(args.device))
    with reading(args.input):
        if model is None:
            series = source.sample(args.max_series or MOST_SERIES, method.context)
        else:
            # As the run read its data, so that its split can be found again.
            most = args.max_series or model.config["data"].get("max_series", MOST_SERIES)
            series = training_sample(source, most, neighbours=model.corrects_the_blend)
    preface = "Guessed" if model is None else "As in training"
    for line in describe_guessed_kinds(settled_quantities(method, series), preface):
        print(line, file=sys.stderr)
    if model is None:
        print(evaluate_method(method, series, args.rate))
    else:
        print(evaluate_model(model, method, series, args.rate))
