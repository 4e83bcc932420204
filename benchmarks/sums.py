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
PERIODS = {"Days": "D", "Months": "M"}
MISSING_DAYS = 0.3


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
    rows = slice(0, 0)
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
            for name, first in starts.items():
                errors[name].append(np.add.reduceat(np.where(own, (curve - truth) / unit, 0), first, axis=1))
        for name, first in starts.items():
            below, above = np.quantile(errors[name], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="weibull")
            covered[name].append(((below < 1e-6) & (above > -1e-6))[np.logical_or.reduceat(own, first, axis=1)])
    return {name: np.concatenate(parts).mean() for name, parts in covered.items()} | {
        "bias": bias / hidden.sum(),
        "fill's bias": ((estimate.mean - data.values) / data.unit)[hidden].mean(),
        "steps": steps / true_steps,
    }


def print_cases(cases: list[tuple[DataSet, str]], seed: int) -> None:
    def print_row(name: str, pattern: str, found: pd.Series) -> None:
        coverage = ["–" if np.isnan(found[period]) else f"{found[period]:.0%}" for period in PERIODS]
        row(
            name,
            pattern,
            *coverage,
            *(f"{found[key]:+.3f}" for key in ("bias", "fill's bias")),
            f"{found['steps']:.2f}",
        )

    header("Set", "Hidden", *(f"{name} covered" for name in PERIODS), "Bias", "The fill's bias", "Steps")
    scores = []
    for data, pattern in cases:
        scores.append(pd.Series(dict.fromkeys(PERIODS, np.nan) | score(data, pattern, seed)))
        print_row(data.name, pattern, scores[-1])
    print_row("Mean", f"{len(cases)} cases", pd.DataFrame(scores).mean())


def print_rain(data: DataSet, channel: str, seed: int) -> None:
    """The last year, of which each gauge loses its own days. No other channel is given."""
    years = data.dates.astype("datetime64[Y]")
    dates, truth = data.dates[years == years[-1]], data.values[:, years == years[-1]]
    truth = truth[..., [data.channels.index(channel)]]
    day = np.unique(dates.astype("datetime64[D]"), return_inverse=True)[1]
    is_lost = (np.random.default_rng(seed).random((len(truth), day.max() + 1)) < MISSING_DAYS)[:, day, None]
    given = Table(replace(data, dates=dates), np.where(is_lost, np.nan, truth)).given
    header("Rain", "Gauges", "Mean error", "Mean absolute error", "Within 8%", "Covered")
    for label, independent in (("All gauges together", False), ("Each gauge alone", True)):
        sums = fill(given, sum="1Y", interval=LEVEL, kind="v0=amount", independent=independent)
        ratios = sums.filter(like="v0").div(np.nansum(truth, axis=(1, 2)), axis=0)
        error, covered = ratios["v0"] - 1, (ratios["v0_lower"] <= 1) & (ratios["v0_upper"] >= 1)
        shares = (f"{share.mean():.0%}" for share in (error.abs() <= 0.08, covered))
        row(label, len(ratios), f"{error.mean():+.1%}", f"{error.abs().mean():.1%}", *shares)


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
