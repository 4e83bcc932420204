"""Drawn curves and sums over periods, on the tables of the panel.

    python -m benchmarks.sums SETS [CASE ...] [--rain SET:CHANNEL] [--flux SET]

The sets and the patterns `runs` and `outages` are those of benchmarks/panel.py. A set's own gaps have no truth, so the
sums that are scored leave them out, and only periods with a hidden cell count.
"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.panel import DataSet, Table, hidden_cells
from benchmarks.timing import header, machine, row
from benchmarks.untrained import GRAMS_OF_CARBON
from hpfilter_train import fill
from hpfilter_train.filling.choice import choose_method
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.pipeline import prepare_job
from hpfilter_train.io.objects import open_object
from hpfilter_train.io.options import ReadOptions

LEVEL, DRAWS, DRAWS_FOR_STEPS = 0.9, 200, 5
PERIODS = {"Days covered": "D", "Months covered": "M"}
MISSING_DAYS = 0.3
# Each measure's target, and how it is printed.
TARGETS = {
    "Days covered": (0.85, 0.95, ".0%"),
    "Months covered": (0.85, 0.95, ".0%"),
    "Bias": (-0.03, 0.03, "+.3f"),
    "The fill's bias": (-0.03, 0.03, "+.3f"),
    "Bias in standard errors": (-2, 2, "+.1f"),
    "Steps": (0.75, 1.33, ".2f"),
}


def score(data: DataSet, pattern: str, seed: int) -> dict[str, float]:
    """From the curves that `--samples` writes and `--sum` adds up. Errors count in each column's deviations."""
    hidden = hidden_cells(data, pattern, seed)
    source = open_object(Table(data, np.where(hidden, np.nan, data.values)).given, ReadOptions(), [])
    options = FillOptions(samples=1)
    job = prepare_job(source, choose_method(options, None, source, torch.device("cpu")), options, reports=False)
    series = source.whole()
    estimate = job.method.predict(series)
    days = {name: data.dates.astype(f"datetime64[{unit}]") for name, unit in PERIODS.items()}
    starts = {name: np.unique(own, return_index=True)[1] for name, own in days.items()}
    # A period of a single row has no sum to test.
    starts = {name: own for name, own in starts.items() if 1 < len(own) < len(data.dates)}

    covered: dict[str, list[np.ndarray]] = {name: [] for name in starts}
    bias = steps = true_steps = 0.0
    rows, totals = slice(0, 0), np.zeros(DRAWS)
    for curves, draws in job.sampling.pieces(series, estimate):
        rows = slice(rows.stop, rows.stop + len(curves.series))
        truth, unit, own = data.values[rows].astype(float), data.unit[rows], hidden[rows]
        bias += ((sum(share * curve for share, curve in curves.quantiles()) - truth) / unit)[own].sum()
        is_step = (own[:, 1:] | own[:, :-1]) & ~np.isnan(np.diff(truth, axis=1))
        true_steps += np.abs(np.diff(truth / unit, axis=1))[is_step].sum()
        errors: dict[str, list[np.ndarray]] = {name: [] for name in starts}
        for number, curve in enumerate(islice(draws, DRAWS)):
            if number < DRAWS_FOR_STEPS:
                steps += np.abs(np.diff(curve / unit, axis=1))[is_step].sum() / DRAWS_FOR_STEPS
            error = np.where(own, (curve - truth) / unit, 0)
            totals[number] += error.sum()
            for name, first in starts.items():
                errors[name].append(np.add.reduceat(error, first, axis=1))
        for name, first in starts.items():
            below, above = np.quantile(errors[name], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="weibull")
            covered[name].append(((below < 1e-6) & (above > -1e-6))[np.logical_or.reduceat(own, first, axis=1)])
    return {name: np.concatenate(parts).mean() for name, parts in covered.items()} | {
        "Bias": bias / hidden.sum(),
        "The fill's bias": ((estimate.mean - data.values) / data.unit)[hidden].mean(),
        "Bias in standard errors": bias / totals.std(),
        "Steps": steps / true_steps,
    }


def print_cases(cases: list[tuple[DataSet, str]], seed: int) -> None:
    header("Set", "Hidden", *TARGETS)
    scores = []
    for data, pattern in cases:
        found = score(data, pattern, seed)
        row(
            data.name,
            pattern,
            *(f"{found[name]:{form}}" if name in found else "–" for name, (*_, form) in TARGETS.items()),
        )
        scores.append(found)

    header("Measure", "Target", "Mean", "Range", "Cases on target")
    for name, column in pd.DataFrame(scores).items():
        (low, high, form), values = TARGETS[name], column.dropna()
        target, extremes = (
            f"{one:{form}} to {other:{form}}" for one, other in ((low, high), (values.min(), values.max()))
        )
        row(name, target, f"{values.mean():{form}}", extremes, f"{values.between(low, high).sum()} of {len(values)}")


def print_rain(data: DataSet, channel: str, seed: int) -> None:
    """The last year, of which each gauge loses its own days. No other channel is given."""
    years = data.dates.astype("datetime64[Y]")
    dates, truth = data.dates[years == years[-1]], data.values[:, years == years[-1]]
    truth = truth[..., [data.channels.index(channel)]]
    day = np.unique(dates.astype("datetime64[D]"), return_inverse=True)[1]
    is_lost = (np.random.default_rng(seed).random((len(truth), day.max() + 1)) < MISSING_DAYS)[:, day, None]
    given = Table(replace(data, dates=dates), np.where(is_lost, np.nan, truth)).given
    true_sums = np.nansum(truth, axis=(1, 2))

    def print_errors(label: str, ratios: pd.Series | np.ndarray, covered: str) -> None:
        error = ratios - 1
        row(label, len(error), f"{error.mean():+.1%}", f"{abs(error).mean():.1%}", (abs(error) <= 0.08).sum(), covered)

    header("Rain", "Gauges", "Mean error", "Mean absolute error", "Within 8%", "Covered")
    scaled_up = np.nanmean(np.where(is_lost, np.nan, truth), axis=(1, 2)) / np.nanmean(truth, axis=(1, 2))
    print_errors("The observed days, scaled up", scaled_up, "–")
    for label, independent in (("All gauges together", False), ("Each gauge alone", True)):
        sums = fill(given, sum="1Y", interval=LEVEL, kind="v0=amount", independent=independent)
        ratios = sums.filter(like="v0").div(true_sums, axis=0)
        covered = (ratios["v0_lower"] <= 1) & (ratios["v0_upper"] >= 1)
        print_errors(label, ratios["v0"], str(covered.sum()))


def print_flux(data: DataSet) -> None:
    """Its half hours are stamped with their ends."""
    given = pd.DataFrame(data.values[0], pd.Index(data.dates - np.timedelta64(30, "m"), name="time"), data.channels)
    [(_, year)] = fill(given, sum="1Y", interval=LEVEL).iterrows()
    grams = [f"{year[f'NEE{suffix}'] * GRAMS_OF_CARBON:.0f}" for suffix in ("", "_lower", "_upper")]
    header("NEE, g C m⁻²", "Lower", "Upper", "Filled")
    row(*grams, f"{year['NEE_filled']:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="SETS", help="a folder with an .npz for each set")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="SET, PATTERN or SET:PATTERN; by default all tables")
    parser.add_argument("--seed", type=int, default=0, help="of the hidden cells; tune on 1 and up, and report 0")
    parser.add_argument("--rain", metavar="SET:CHANNEL", help="score annual sums of this rain instead")
    parser.add_argument("--flux", metavar="SET", help="give the annual sum of this half-hourly year's NEE instead")
    args = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    sets = {path.stem: DataSet.read(path) for path in sorted(args.folder.glob("*.npz"))}
    names = [
        (data, pattern, {name, pattern, f"{name}:{pattern}"})
        for name, data in sets.items()
        for pattern in data.patterns
        if pattern in ("runs", "outages")
    ]
    if not names or set(args.cases).difference(*(own for _, _, own in names)):
        parser.error(f"{args.folder} lacks some of these cases. Give SET, PATTERN or SET:PATTERN.")
    print(machine())
    if args.cases or not (args.rain or args.flux):
        print_cases(
            [(data, pattern) for data, pattern, own in names if not args.cases or own & {*args.cases}], args.seed
        )
    if args.flux:
        print_flux(sets[args.flux])
    if args.rain:
        name, _, channel = args.rain.partition(":")
        print_rain(sets[name], channel, args.seed)


if __name__ == "__main__":
    main()
