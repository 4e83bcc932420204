"""Rank runs by their validation error, with the settings that differ, and list the failures."""

import argparse
import shutil
from pathlib import Path

from hpfilter_train.atomic import atomic_write
from hpfilter_train.cli.arguments import add_overwrite
from hpfilter_train.errors import InputError
from hpfilter_train.io.overwriting import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="runs, sweeps, or folders above them")
    parser.add_argument("--test", action="store_true", help="also give the test errors, once a run is chosen")
    parser.add_argument("--csv", type=Path, metavar="FILE.csv", help="write a row for each run")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw the training and validation curves")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from hpfilter_train.cli.ranking import ranking
    from hpfilter_train.io.formats import delimited
    from hpfilter_train.io.tables.sheet import Sheet
    from hpfilter_train.training.comparison import find_runs, plot_curves, tabulate

    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw to {args.plot}. Give --plot a name that ends in .png, .svg or .pdf.")
    for target in filter(None, (args.csv, args.plot)):
        require_writable(target, [], args.overwrite)
    runs = find_runs(args.folders)
    print(ranking(runs, shutil.get_terminal_size().columns, test=args.test))
    if args.csv:
        table = tabulate(runs, test=args.test)
        with atomic_write(args.csv) as staged:
            delimited.write(Sheet(table, table.index.to_numpy()), staged)
    if args.plot:
        plot_curves(runs, args.plot)
