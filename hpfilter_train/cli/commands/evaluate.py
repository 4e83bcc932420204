"""Hide observations of a file, and print the errors of models and of the fill without one, beside the baselines."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

from hpfilter_train.atomic import atomic_write
from hpfilter_train.checks import require_count
from hpfilter_train.cli.arguments import add_model_flags, add_options, add_overwrite, options_from
from hpfilter_train.cli.importing import import_quickly
from hpfilter_train.filling.options import METHOD_OPTIONS, FillOptions
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.overwriting import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help="run folders or checkpoints, to score beside the fill")
    parser.add_argument("input", help="a file, a folder, or a pattern in quotes")
    parser.add_argument("--rate", type=float, help="the share to hide; by default 0.06, or 0.2 of an image's dates")
    parser.add_argument("--max-series", type=int, help="score a fixed sample of this many; by default 5000")
    parser.add_argument("--csv", type=Path, metavar="FILE.csv", help="write the table")
    add_overwrite(parser)
    add_model_flags(parser)
    add_options(parser, FillOptions, "filling", only=METHOD_OPTIONS)
    add_options(parser, ReadOptions, "reading")


def run(args: argparse.Namespace) -> None:
    if args.max_series is not None:
        require_count("--max-series", args.max_series)
    options = options_from(args, FillOptions)
    import_quickly("hpfilter_train.filling.objects")
    from hpfilter_train.filling.choice import Model, as_requested, choose_method, require_compatible
    from hpfilter_train.filling.evaluation import FILL, Contender, evaluate
    from hpfilter_train.filling.objects import load_model
    from hpfilter_train.filling.reading import open_files, screening_of_run
    from hpfilter_train.io.files import describe_guesses, find_files
    from hpfilter_train.methods.error_model import DEFAULT_LEVEL
    from hpfilter_train.models.trained import usable_device

    if args.csv:
        require_writable(args.csv, find_files(args.input), args.overwrite)
    models = {
        label: load_model(run, device=args.device, trust=args.trust) for label, run in _labelled(args.runs).items()
    }
    readers: list[Model] = [*models.values()] or [None]
    for reader in readers:
        require_compatible(options, reader)
    notes: list[str] = []
    read_options, device = options_from(args, ReadOptions), usable_device(args.device)
    sources = [
        as_requested(
            open_files(args.input, read_options, reader, notes), screening_of_run(options, reader, args.input), reader
        )
        for reader in readers
    ]
    if notes:
        print(describe_guesses(notes), file=sys.stderr)

    contenders = []
    for (label, model), source in zip(models.items(), sources, strict=False):
        own = replace(options, interval=None if model.errors is None else DEFAULT_LEVEL)
        contenders.append(Contender(label, choose_method(own, model, source, device), source, model))
    has_prediction_interval = not (options.one_sided and options.smoother_options)
    untrained = replace(options, network_only=False, interval=DEFAULT_LEVEL if has_prediction_interval else None)
    # Beside a model, the device is that model's.
    method = choose_method(untrained, None, sources[0], usable_device("cpu") if models else device)
    result = evaluate([*contenders, Contender(FILL, method, sources[0])], args.input, args.max_series, args.rate)
    for line in result.guesses:
        print(line, file=sys.stderr)
    print(result)
    if args.csv:
        with atomic_write(args.csv) as staged:
            result.table.rename(columns=lambda name: name.replace(" ÷ ", "/")).to_csv(staged)


def _labelled(runs: list[str]) -> dict[str, str]:
    """Several are named by their paths, from the last folder that they share."""
    paths = list(dict.fromkeys(Path(os.path.abspath(os.path.expanduser(run))) for run in runs))
    if len(paths) <= 1:
        return {"model": runs[0]} if runs else {}
    shared = Path(os.path.commonpath([path.parent for path in paths]))
    return {str(path.relative_to(shared.parent)): str(path) for path in paths}
