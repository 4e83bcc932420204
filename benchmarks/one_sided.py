"""The error of `--one-sided` beside that of carrying the last value forward, on the panel's tables.

    python -m benchmarks.one_sided SETS [SET ...]

Cells before a column's first observation are not scored, since neither can fill them.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.panel import LEVEL, DataSet, Table, cpu_seconds, hidden_cells
from benchmarks.timing import header, machine, row
from hpfilter_train import fill


def score(data: DataSet, pattern: str, seed: int) -> tuple[float, float, float]:
    """The ratio of the errors, the coverage of the cells that have an interval, and the CPU seconds."""
    hidden = hidden_cells(data, pattern, seed)
    given = np.where(hidden, np.nan, data.values)
    carried = np.stack([pd.DataFrame(series).ffill().to_numpy() for series in given])
    scored = hidden & ~np.isnan(carried)
    table, start = Table(data, given), cpu_seconds()
    filled = fill(table.given, one_sided=True, interval=LEVEL, fill_absent=True)
    seconds = cpu_seconds() - start

    def mae(values: np.ndarray) -> float:
        return float((np.abs(values - data.values) / data.unit)[scored].mean())

    lower, upper = table.cells(filled, "_lower"), table.cells(filled, "_upper")
    covers = ((lower <= data.values) & (data.values <= upper))[scored & ~np.isnan(lower)]
    return mae(table.cells(filled)) / mae(carried), float(covers.mean()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="SETS", help="a folder with an .npz for each set")
    parser.add_argument("names", nargs="*", metavar="SET", help="all tables by default")
    parser.add_argument("--pattern", choices=["runs", "outages", "cells"], default="runs")
    parser.add_argument("--seed", type=int, default=0, help="of the hidden cells; tune on 1 and up, and report 0")
    args = parser.parse_args()
    sets = [
        DataSet.read(path) for path in sorted(args.folder.glob("*.npz")) if path.stem in (args.names or [path.stem])
    ]
    tables = [data for data in sets if args.pattern in data.patterns]
    if not tables:
        parser.error(f"{args.folder} holds no such table. benchmarks/README.md describes the sets.")

    warnings.simplefilter("ignore")
    print(machine())
    header("Set", "Error ÷ carrying forward", f"The {LEVEL:.0%} interval covers", "CPU s")
    scores = []
    for data in tables:
        error, coverage, seconds = score(data, args.pattern, args.seed)
        row(data.name, f"{error:.3f}", f"{coverage:.1%}", f"{seconds:.1f}")
        scores.append((error, coverage, seconds))
    errors, coverages, times = np.array(scores).T
    row("All", f"{gmean(errors):.3f}, at worst {errors.max():.3f}", f"{coverages.mean():.1%}", f"{times.sum():.0f}")


if __name__ == "__main__":
    main()
