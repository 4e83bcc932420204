"""The error of a fill on a folder of real data sets, from which the scored cells are erased beforehand.

    python -m benchmarks.panel SETS [CASE ...] [--train [--heads none prior]]

benchmarks/README.md gives the format of a set, the patterns of hidden cells, and the sources of the public sets.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from joblib import Parallel, delayed
from scipy.ndimage import gaussian_filter
from scipy.stats import gmean

from benchmarks.timing import header, machine, row
from hpfilter_train import fill

LEVEL = 0.95
CELL_RATE, RUN_RATE = 0.15, 0.12
# A run takes at most a week of hours, and a fortieth of the series.
LONGEST_RUN, RUNS_IN_A_SERIES = 168, 40
CLOUD_COVER = (0.2, 0.7)
# A cloud's correlation length, as a share of the image's longer side.
CLOUD_SIZE = 1 / 8
# A date with less of the image observed is too overcast to score.
LEAST_CLEAR = 0.05
# Spells hide about this share of a record, and each at most a sixth of it. Radar sees through them.
SPELL_RATE, SPELLS_IN_A_RECORD, RADAR = 0.2, 6, ("VV", "VH")


@dataclass(frozen=True)
class Published:
    """The cells that a paper hides, those of them that it scores, and the unit of its errors."""

    hidden: np.ndarray
    scored: np.ndarray
    unit: np.ndarray


@dataclass(frozen=True)
class DataSet:
    name: str
    values: np.ndarray  # [N, T, C], NaN in the set's own gaps
    dates: np.ndarray  # [T]
    channels: tuple[str, ...]
    positions: np.ndarray | None  # [N, 2] the row and column of each pixel of an image
    is_records: bool  # many short series of one kind
    is_of_fields: bool  # records that a satellite took, which lose no single cells
    published: Published | None

    @classmethod
    def read(cls, path: Path) -> DataSet:
        with np.load(path) as stored:
            positions = np.c_[stored["row"], stored["col"]] if "row" in stored else None
            channels = tuple(stored["channels"].tolist())
            kind = ("records" in stored, "lat" in stored)
            published = Published(stored["hidden"], stored["scored"], stored["unit"]) if "scored" in stored else None
            return cls(path.stem, stored["values"], stored["time"], channels, positions, *kind, published)

    @property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def patterns(self) -> list[str]:
        if self.published is not None:
            return ["published"]
        if self.positions is not None:
            return ["clouds", "dates"]
        if self.is_records:
            return ["spells"] if self.is_of_fields or len(self.channels) == 1 else ["cells", "spells"]
        # In a single channel an outage is a run.
        return ["cells", "runs"] if len(self.channels) == 1 else ["cells", "runs", "outages"]

    @property
    def unit(self) -> np.ndarray:
        """Each channel's standard deviation: in each series, or over all pixels or records. A constant counts for 0."""
        if self.published is not None:
            return self.published.unit
        is_pooled = self.is_records or self.positions is not None
        std = np.nanstd(self.values, axis=(0, 1) if is_pooled else 1, keepdims=True)
        return np.where(std > 0, std, np.inf)


# The patterns. The published figures depend on the order of their random draws.


def cells(data: DataSet, seed: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random(data.values.shape) < CELL_RATE


def runs(data: DataSet, seed: int, rng: np.random.Generator) -> np.ndarray:
    count, steps, channels = data.values.shape
    columns = np.array([_runs_in_one_column(steps, rng) for _ in range(count * channels)])
    return columns.reshape(count, channels, steps).swapaxes(1, 2)


def outages(data: DataSet, seed: int, rng: np.random.Generator) -> np.ndarray:
    count, steps, _ = data.values.shape
    return np.array([_runs_in_one_column(steps, rng) for _ in range(count)])[..., None]


def longest_run(steps: int) -> int:
    return int(np.clip(steps // RUNS_IN_A_SERIES, 3, LONGEST_RUN))


def _runs_in_one_column(steps: int, rng: np.random.Generator) -> np.ndarray:
    """Their lengths are log-uniform, and they may reach over either end."""
    longest = longest_run(steps)
    column = np.zeros(steps, bool)
    while column.mean() < RUN_RATE:
        length = int(np.exp(rng.uniform(np.log(2), np.log(longest + 1))))
        stop = rng.integers(1 - length, steps) + length
        column[max(0, stop - length) : stop] = True
    return column


def spells(data: DataSet, seed: int, rng: np.random.Generator) -> np.ndarray:
    count, steps, _ = data.values.shape
    longest = max(2, steps // SPELLS_IN_A_RECORD)
    step = np.arange(steps)
    mask = np.zeros((count, steps), bool)
    for _ in range(max(1, round(2 * SPELL_RATE * steps / (1 + longest)))):
        length = rng.integers(1, longest + 1, (count, 1))
        start = rng.integers(1 - length, steps)
        mask |= (start <= step) & (step < start + length)
    return mask[..., None] & ~np.isin(data.channels, RADAR)


def clouds(data: DataSet, seed: int, rng: np.random.Generator) -> np.ndarray:
    image_shape = data.positions.max(axis=0) + 1
    mask = np.zeros(data.values.shape, bool)
    for date in _clear_dates(data, every=3, offset=seed + 1):
        field = gaussian_filter(rng.standard_normal(image_shape), CLOUD_SIZE * image_shape.max())
        at_pixels = field[tuple(data.positions.T)]
        cover = rng.uniform(*CLOUD_COVER)
        mask[at_pixels < np.quantile(at_pixels, cover), date] = True
    return mask


def dates(data: DataSet, seed: int, rng: np.random.Generator) -> np.ndarray:
    return np.isin(np.arange(len(data.dates)), _clear_dates(data, every=5, offset=seed + 2))[:, None]


def _clear_dates(data: DataSet, every: int, offset: int) -> np.ndarray:
    return np.flatnonzero(data.observed.mean(axis=(0, 2)) > LEAST_CLEAR)[offset % every :: every]


PATTERNS = {pattern.__name__: pattern for pattern in (cells, runs, outages, spells, clouds, dates)}


def hidden_cells(data: DataSet, pattern: str, seed: int) -> np.ndarray:
    """Observed cells only, and none of a column that would keep too few for a straight line."""
    if data.published is not None:
        return data.published.hidden
    rng = np.random.default_rng([seed, zlib.crc32(pattern.encode())])
    hidden = data.observed & PATTERNS[pattern](data, seed, rng)
    kept = (data.observed & ~hidden).sum(axis=1, keepdims=True)
    return hidden & (kept >= 2)


class Table:
    """A set as a long table. The channels have neutral names, so that no name suggests a kind."""

    def __init__(self, data: DataSet, values: np.ndarray) -> None:
        self.experiment = "records" if data.is_records else "sensors"
        self.shape = values.shape
        self.names = [f"v{channel}" for channel in range(values.shape[2])]
        index = pd.MultiIndex.from_product([range(len(values)), data.dates], names=["id", "time"])
        self.given = pd.DataFrame(values.reshape(len(index), -1), index, self.names).reset_index()

    def save(self, folder: Path) -> Path:
        path = folder / "given.parquet"
        self.given.to_parquet(path)
        return path

    def cells(self, filled: pd.DataFrame, ending: str = "") -> np.ndarray:
        return filled[[name + ending for name in self.names]].to_numpy(float).reshape(self.shape)


class Cube:
    """A set of pixels as a cube, with the same neutral names."""

    experiment = "satellite"

    def __init__(self, data: DataSet, values: np.ndarray) -> None:
        self.rows, self.columns = data.positions.T
        self.names = [f"v{channel}" for channel in range(values.shape[2])]
        height, width = data.positions.max(axis=0) + 1
        image = np.full((height, width, *values.shape[1:]), np.nan, values.dtype)
        image[self.rows, self.columns] = values
        coordinates = {"y": -np.arange(height), "x": np.arange(width), "time": data.dates, "channel": self.names}
        self.given = xr.DataArray(image, coordinates).transpose("channel", "time", "y", "x").to_dataset("channel")

    def save(self, folder: Path) -> Path:
        path = folder / "given.nc"
        self.given.to_netcdf(path)
        return path

    def cells(self, filled: xr.Dataset, ending: str = "") -> np.ndarray:
        image = filled[[name + ending for name in self.names]].to_dataarray("channel")
        return image.transpose("y", "x", "time", "channel").to_numpy()[self.rows, self.columns]


def interpolated(values: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """The yardstick, which shares no code with the package: linear in time, and level beyond the ends."""
    seconds = (dates - dates[0]) / np.timedelta64(1, "s")

    def line(column: np.ndarray) -> np.ndarray:
        observed = ~np.isnan(column)
        return np.interp(seconds, seconds[observed], column[observed]) if observed.any() else column

    return np.apply_along_axis(line, 1, values.astype(float))


def train(layout: Table | Cube, folder: Path, overrides: Sequence[str]) -> Path:
    run = Path(tempfile.mkdtemp(dir=folder))
    settings = [f"experiment={layout.experiment}", f"data.path={layout.save(folder)}", "logger=none", *overrides]
    last_of_each = {setting.partition("=")[0]: setting for setting in settings}
    command = [sys.executable, Path(__file__).parents[1] / "train.py", *last_of_each.values(), f"hydra.run.dir={run}"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise RuntimeError(done.stderr.strip())
    return run


def cpu_seconds() -> float:
    spent = os.times()
    return spent.user + spent.system + spent.children_user + spent.children_system


@dataclass(frozen=True)
class Training:
    overrides: Sequence[str]
    heads: Sequence[str]  # each is trained too, in place of the experiment's own, and fills alone

    @property
    def fills(self) -> list[str]:
        return ["stacked", "network", *(f"head={head}" for head in self.heads), "blend"]


def score(path: Path, pattern: str, seed: int, training: Training | None) -> dict[str, float]:
    """One case. Coverage and seconds are of the stacked fill, or else the blend.

    Errors are multiples of linear interpolation's, but for a published case they are in the paper's unit.
    """
    warnings.simplefilter("ignore")
    data = DataSet.read(path)
    hidden = hidden_cells(data, pattern, seed)
    given = np.where(hidden, np.nan, data.values)
    layout = Table(data, given) if data.positions is None else Cube(data, given)
    scored = hidden if data.published is None else data.published.scored
    fill_with = partial(fill, layout.given, fill_absent=data.published is not None)

    def mean(errors: np.ndarray) -> float:
        return float((errors / data.unit)[scored].mean())

    def mae(values: np.ndarray) -> float:
        return mean(np.abs(values - data.values))

    with tempfile.TemporaryDirectory() as folder:
        start = cpu_seconds()
        model = None if training is None else train(layout, Path(folder), training.overrides)
        filled = fill_with(model, interval=LEVEL)
        seconds = cpu_seconds() - start
        fills = {"blend": filled}
        if training is not None:
            fills = {"stacked": filled, "network": fill_with(model, network_only=True), "blend": fill_with()}
            for head in training.heads:
                model = train(layout, Path(folder), [*training.overrides, f"head={head}", "data.blend_rounds=0"])
                fills[f"head={head}"] = fill_with(model, network_only=True)

    unit = mae(interpolated(given, data.dates)) if data.published is None else 1
    errors = {name: mae(layout.cells(one)) / unit for name, one in fills.items()}
    lower, upper = layout.cells(filled, "_lower"), layout.cells(filled, "_upper")
    missed = np.maximum(lower - data.values, 0) + np.maximum(data.values - upper, 0)
    # The interval score of Gneiting and Raftery (2007).
    interval = mean(upper - lower + 2 / (1 - LEVEL) * missed) / unit
    return errors | {"coverage": float((missed == 0)[scored].mean()), "interval": interval, "seconds": seconds}


def score_or_report(path: Path, pattern: str, seed: int, training: Training | None) -> dict[str, float]:
    """One failure must not cost the hours that the other cases took."""
    try:
        return score(path, pattern, seed, training)
    except Exception as error:
        print(f"{path.stem}:{pattern} failed: {error}", file=sys.stderr)
        return {}


def summarise(table: pd.DataFrame, fills: Sequence[str]) -> None:
    """A mean over a case that failed, or that left a scored cell empty, is nan."""
    header("Hidden", "Cases", *fills, "Worst case", f"The {LEVEL:.0%} interval covers", "Interval score")
    for pattern, part in [*table.groupby("pattern", sort=False), ("All", table)]:
        means = [f"{gmean(part[name]):.3f}" for name in fills]
        coverage = f"{part['coverage'].min():.0%} to {part['coverage'].max():.0%}"
        interval = f"{gmean(part['interval']):.2f}"
        row(pattern, len(part), *means, f"{part[fills[0]].max(skipna=False):.2f}", coverage, interval)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="SETS", help="a folder with an .npz for each set")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="SET, PATTERN or SET:PATTERN; all by default")
    parser.add_argument("--seed", type=int, default=0, help="of the hidden cells; tune on 1 and up, and report 0")
    parser.add_argument("--train", action="store_true", help="train the default experiment on each case first")
    parser.add_argument("--overrides", type=str.split, default=[], help="for --train, such as 'head=none seed=1'")
    parser.add_argument("--heads", nargs="+", default=[], help="for --train: others to train, such as none prior")
    parser.add_argument("--jobs", type=int, default=1, help="cases to score side by side")
    args = parser.parse_intermixed_args()
    if (args.overrides or args.heads) and not args.train:
        parser.error("--overrides and --heads change the training. Add --train.")

    paths = sorted(args.folder.glob("*.npz"))
    if not paths:
        parser.error(f"{args.folder} holds no .npz file. benchmarks/README.md describes the sets.")
    names = {
        (path, pattern): {path.stem, pattern, f"{path.stem}:{pattern}"}
        for path in paths
        for pattern in DataSet.read(path).patterns
    }
    if unknown := set(args.cases).difference(*names.values()):
        parser.error(f"{args.folder} has no case {', '.join(sorted(unknown))}. Give SET, PATTERN or SET:PATTERN.")
    cases = [case for case in names if not args.cases or names[case] & set(args.cases)]

    training = Training(args.overrides, args.heads) if args.train else None
    fills = ["blend"] if training is None else training.fills
    jobs = (delayed(score_or_report)(path, pattern, args.seed, training) for path, pattern in cases)
    print(machine())
    header("Set", "Hidden", *fills, "Coverage", "Interval score", "CPU s")
    rows = []
    for (path, pattern), found in zip(cases, Parallel(args.jobs, return_as="generator")(jobs), strict=True):
        found = dict.fromkeys([*fills, "coverage", "interval", "seconds"], np.nan) | found
        errors = [f"{found[name]:.3f}" for name in fills]
        row(
            path.stem,
            pattern,
            *errors,
            f"{found['coverage']:.1%}",
            f"{found['interval']:.2f}",
            f"{found['seconds']:.0f}",
        )
        rows.append(found | {"pattern": pattern})
    table = pd.DataFrame(rows)
    summarise(table, fills)
    return int(table[fills].isna().any(axis=None))


if __name__ == "__main__":
    sys.exit(main())
