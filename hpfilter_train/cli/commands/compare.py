"""List runs with the settings that differ, their errors over seeds, and failures."""

import argparse
from pathlib import Path

from hpfilter_train.atomic import atomic_write
from hpfilter_train.cli.arguments import add_overwrite
from hpfilter_train.cli.unread import warning_about
from hpfilter_train.errors import InputError
from hpfilter_train.io.overwriting import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="runs, sweeps, or folders above them")
    parser.add_argument("--csv", type=Path, metavar="FILE.csv", help="write a row for each run")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw the training and validation curves")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from hpfilter_train.io.formats import delimited
    from hpfilter_train.io.tables.sheet import Sheet
    from hpfilter_train.training.comparison import find_runs, plot_curves, tabulate

    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw to {args.plot}. Give --plot a name that ends in .png, .svg or .pdf.")
    for target in filter(None, (args.csv, args.plot)):
        require_writable(target, [], args.overwrite)
    runs = find_runs(args.folders)
    by_run, by_setting = tabulate(runs)
    style = {"index": False, "float_format": "{:.4f}".format, "na_rep": "-"}
    print(by_run.drop(columns="reason").to_string(**style))
    if len(by_setting):
        print("\nOver seeds, the best on validation first:", by_setting.to_string(**style), sep="\n")
    for row in by_run[by_run["status"] != "finished"].itertuples():
        print(f"\n{row.run} ({row.status}): {row.reason}")
    for found in runs:
        if found.record.unread:
            print(f"\n{found.folder}: {warning_about(found.record.unread)}")
    if args.csv:
        with atomic_write(args.csv) as staged:
            delimited.write(Sheet(by_run.replace("-", ""), by_run.index.to_numpy()), staged)
    if args.plot:
        plot_curves(runs, args.plot)
