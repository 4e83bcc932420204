"""How many injected faults `--reject spikes,stuck` finds in the panel's tables, beside a Hampel filter.

    python -m benchmarks.screening SETS [SET ...] [--seed 1]

A spike adds six local deviations to one reading, up or down. The local deviation is the standard deviation of the
clean readings within 12 steps. A stuck run repeats a reading for 12 steps. Every other reading counts as clean, though
real data have faults of their own.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.panel import DataSet, Table
from benchmarks.timing import header, row
from hpfilter_train.data.rejections import Reason
from hpfilter_train.filling.screening import rules_for
from hpfilter_train.io.loaders import load_object

DEVIATIONS, WINDOW, RUN = 6, 25, 12
# A column gets one fault in each stretch of this many steps, spikes and runs in turn.
STRETCH = 200
# The textbook Hampel filter: 3 scaled median absolute deviations from the median of 7 readings.
HAMPEL_WINDOW, HAMPEL_THRESHOLD, MAD_TO_STD = 7, 3, 1.4826


@dataclass(frozen=True)
class Faulty:
    values: np.ndarray
    spikes: np.ndarray
    stuck: np.ndarray


def _as_frame(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values.swapaxes(0, 1).reshape(values.shape[1], -1))


def _as_cells(frame: pd.DataFrame, shape: tuple[int, ...]) -> np.ndarray:
    return frame.to_numpy().reshape(shape[1], shape[0], shape[2]).swapaxes(0, 1)


def inject(clean: np.ndarray, seed: int) -> Faulty:
    """Faults go only where they change something: not into a gap, nor where most readings are equal anyway."""
    rng = np.random.default_rng(seed)
    count, steps, channels = clean.shape
    deviation = _as_cells(_as_frame(clean).rolling(WINDOW, center=True, min_periods=RUN).std(), clean.shape)
    faulty = Faulty(clean.astype(float), np.zeros(clean.shape, bool), np.zeros(clean.shape, bool))
    for series, channel in np.ndindex(count, channels):
        for turn, first in enumerate(range(0, steps - 2 * RUN, STRETCH), rng.integers(2)):
            step = rng.integers(first + 1, min(first + STRETCH, steps) - RUN)
            cell, run = (series, step, channel), (series, slice(step, step + RUN), channel)
            if np.isnan(clean[run]).any() or np.mean(np.diff(clean[run]) == 0) > 0.5:
                continue
            if turn % 2:
                faulty.values[run], faulty.stuck[run] = clean[cell], True
            else:
                faulty.values[cell] += rng.choice([-1, 1]) * DEVIATIONS * deviation[cell]
                faulty.spikes[cell] = True
    return faulty


def ours(data: DataSet, values: np.ndarray) -> np.ndarray:
    table = Table(data, values)
    series = load_object(table.given, {"id": "id", "time": "time", "missing": "none"}, quiet=True)
    return (rules_for(series, None, "spikes,stuck", None)(series) != Reason.NONE).reshape(values.shape)


def hampel(values: np.ndarray) -> np.ndarray:
    half = HAMPEL_WINDOW // 2
    padded = np.pad(values, ((0, 0), (half, half), (0, 0)), constant_values=np.nan)
    observed = ~np.isnan(values)
    windows = np.lib.stride_tricks.sliding_window_view(padded, HAMPEL_WINDOW, axis=1)[observed]
    median = np.nanmedian(windows, axis=1)
    scale = MAD_TO_STD * np.nanmedian(np.abs(windows - median[:, None]), axis=1)
    rejected = np.zeros(values.shape, bool)
    rejected[observed] = np.abs(values[observed] - median) > HAMPEL_THRESHOLD * scale
    return rejected


def counts(rejected: np.ndarray, faulty: Faulty) -> list[tuple[int, int]]:
    """Those rejected and all: of the spikes, of the stuck readings and of the clean ones."""
    clean = ~np.isnan(faulty.values) & ~faulty.spikes & ~faulty.stuck
    return [(rejected[cells].sum(), cells.sum()) for cells in (faulty.spikes, faulty.stuck, clean)]


def _shown(found: np.ndarray) -> list[str]:
    return [f"{share:.2%}" if index % 3 == 2 else f"{share:.1%}" for index, share in enumerate(found)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="SETS", help="a folder with an .npz for each set")
    parser.add_argument("names", nargs="*", metavar="SET", help="all tables by default")
    parser.add_argument("--seed", type=int, default=0, help="of the faults; tune on 1 and up, and report 0")
    args = parser.parse_intermixed_args()
    sets = (DataSet.read(path) for path in sorted(args.folder.glob("*.npz")))
    tables = [data for data in sets if data.positions is None and (not args.names or data.name in args.names)]
    if not tables:
        parser.error(f"{args.folder} holds no such table. benchmarks/README.md describes the sets.")

    header("Set", "Spikes found", "Stuck found", "Clean rejected", "Hampel: spikes", "stuck", "clean")
    rows = []
    for data in tables:
        faulty = inject(data.values, args.seed)
        rows.append(counts(ours(data, faulty.values), faulty) + counts(hampel(faulty.values), faulty))
        row(data.name, *_shown(np.divide(*np.transpose(rows[-1]))))
    rejected, total = np.moveaxis(np.array(rows), 2, 0)
    row("Mean of the sets", *_shown(np.nanmean(rejected / total, axis=0)))
    row("All readings", *_shown(rejected.sum(axis=0) / total.sum(axis=0)))


if __name__ == "__main__":
    main()
