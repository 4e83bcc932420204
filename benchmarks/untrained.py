"""The blend beside other tools' imputers, on the panel's data sets. docs/accuracy.md has the result.

python -m benchmarks.untrained FOLDER [--only REGEX] [--flux NAME]

benchmarks/README.md gives the format of a set.
"""

import argparse
import re
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.imputers import BoostedTrees, Iterative, MarginalDistributionSampling
from benchmarks.panel import CELL_RATE, RUN_RATE, DataSet, longest_run
from benchmarks.timing import header, machine, row
from hpfilter_train.data import CellMasking, RunMasking
from hpfilter_train.data.own_gaps import like_own_clouds, like_own_gaps
from hpfilter_train.data.series import Series, dated_series
from hpfilter_train.data.splits import Holdout, hold_out
from hpfilter_train.filling.default import WIDEST_HALO
from hpfilter_train.methods import Method
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.hidden_errors import absolute_errors
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.scoring import predict_hidden

# Not the seed with which the blend hides cells for itself.
SEED = 100
FLUX_MASKS = 5
# From half-hourly µmol m⁻² s⁻¹ of CO₂ to g m⁻² of carbon.
GRAMS_OF_CARBON = 1800 * 12.011e-6


def load(path: Path) -> Series:
    data = DataSet.read(path)
    series = dated_series(data.values.astype(float, "C"), data.dates.astype("datetime64[us]"), data.channels)
    return replace(series, positions=data.positions)


def cases(series: Series) -> Iterator[tuple[str, Holdout]]:
    rng, observed = np.random.default_rng(SEED), series.observed
    if series.positions is None:
        longest = longest_run(observed.shape[1])
        masks = {"cells": CellMasking(CELL_RATE)(observed, rng), "runs": RunMasking(RUN_RATE, longest)(observed, rng)}
    else:
        masks = {"clouds": like_own_clouds(observed, series.positions, 3, rng)}
    for pattern, hidden in masks.items():
        enough_left = (observed & ~hidden).sum(axis=1, keepdims=True) >= 2
        yield pattern, hold_out(series, hidden & enough_left)


def score(name: str, series: Series) -> Iterator[dict[str, object]]:
    is_image = series.positions is not None
    methods: dict[str, Method] = {
        "blend": Blend(WIDEST_HALO if is_image else None).with_intervals(0.95),
        "iterative": Iterative(),
        "trees": BoostedTrees(),
    }
    unit = np.nanstd(series.values, axis=(0, 1) if is_image else 1, keepdims=True)
    unit = np.where(unit > 0, unit, np.inf)
    for pattern, holdout in cases(series):
        linear = absolute_errors(predict_hidden(Linear(), holdout).mean, holdout.target, unit).mean()
        found: dict[str, object] = {"set": name, "pattern": pattern, "trees": np.nan, "trees seconds": np.nan}
        for label, method in methods.items():
            if label == "trees" and not BoostedTrees.suits(series):
                continue
            start = time.process_time()
            estimate = predict_hidden(method, holdout)
            found[f"{label} seconds"] = time.process_time() - start
            found[label] = absolute_errors(estimate.mean, holdout.target, unit).mean() / linear
            if estimate.lower is not None:
                inside = (estimate.lower <= holdout.target) & (holdout.target <= estimate.upper)
                found["coverage"] = inside[holdout.hidden].mean()
        yield found


def report(table: pd.DataFrame) -> None:
    labels = ("blend", "iterative", "trees")
    header("Set", "Hidden", "Blend", "IterativeImputer", "Boosted trees", "The blend's 95% interval covers")
    for name, part in table.groupby("set"):
        errors = [" / ".join("–" if np.isnan(one) else f"{one:.2f}" for one in part[label]) for label in labels]
        row(name, " / ".join(part["pattern"]), *errors, " / ".join(f"{one:.0%}" for one in part["coverage"]))
    for title, part in (("All", table), ("Those with trees", table.dropna())):
        means = ["–" if part[label].isna().any() else f"{gmean(part[label]):.2f}" for label in labels]
        row(f"{title}, geometric mean", f"{len(part)} cases", *means, f"{part['coverage'].mean():.0%}")
    seconds = table.dropna()[[f"{label} seconds" for label in labels]].sum()
    row("Those with trees, CPU seconds", "", *(f"{one:.0f}" for one in seconds), "")


def flux_year(series: Series) -> None:
    """The bias of the annual sum is a method's mean error on hidden cells, times the number of real gaps."""
    nee = series.channels.index("NEE")
    real_gaps = ~series.observed[..., nee]
    rng = np.random.default_rng(SEED)
    holdouts = [hold_out(series, like_own_gaps(series.observed, rng)) for _ in range(FLUX_MASKS)]
    methods: dict[str, Method] = {
        "Blend": Blend(),
        "MDS": MarginalDistributionSampling(),
        "Boosted trees": BoostedTrees(),
        "IterativeImputer": Iterative(),
        "Linear": Linear(),
    }
    header("NEE", "MAE, µmol m⁻² s⁻¹", "Annual sum, g C m⁻²", "Its bias ± standard error")
    for label, method in methods.items():
        errors = [(predict_hidden(method, one).mean - one.target)[..., nee] for one in holdouts]
        biases = np.nanmean(errors, axis=(1, 2)) * real_gaps.sum() * GRAMS_OF_CARBON
        year = np.where(real_gaps, method.fit(series).predict(series).mean[..., nee], series.values[..., nee])
        bias = f"{biases.mean():+.0f} ± {biases.std(ddof=1) / np.sqrt(FLUX_MASKS):.0f}"
        row(label, f"{np.nanmean(np.abs(errors)):.2f}", f"{year.sum() * GRAMS_OF_CARBON:.0f}", bias)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the names of the sets to score")
    parser.add_argument("--flux", help="the set with a half-hourly year of NEE, Rg, Tair and VPD")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    paths = [path for path in sorted(args.folder.glob("*.npz")) if re.search(args.only, path.stem)]
    if paths:
        rows = [found for path in paths for found in score(path.stem, load(path))]
        report(pd.DataFrame(rows))
    if args.flux:
        flux_year(load(args.folder / f"{args.flux}.npz"))


if __name__ == "__main__":
    main()
