"""Trains and scores the models without the blend in docs/accuracy.md. Run it again to go on after a break.

python -m benchmarks.accuracy DATA_FOLDER [--jobs 2] [--only REGEX]
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from benchmarks.timing import header, machine, row

ROOT = Path(__file__).parents[1]
HEADS = ("constant", "series", "alpha", "weights", "prior", "none")
ABLATIONS = dict.fromkeys(("sentinel2", "harvard", "slovenia"), HEADS) | {
    "etth1-10": ("weights", "prior", "none"),
    "beijing-10": ("none",),
    "physionet": ("none",),
}
WITH_SAITS = ("etth1-10", "sentinel2")


class Case(NamedTuple):
    label: str
    overrides: str
    published: float | None


def _sensors(experiment: str, path: str, rate: float) -> str:
    return f"experiment={experiment} data.path={{data}}/{path} data.split.rate={rate}"


# A model of pixels that sees one series at a time, with whole dates held out.
ALONE = (
    "experiment=satellite data.blend_rounds=0 head=auto masking=dates encoder.width=48 trainer.max_epochs=8 "
    "optimizer.lr=0.003 data.split._target_=hpfilter_train.data.DateSplit"
)
CASES = {
    "etth1-10": Case("ETTh1, 10%", _sensors("etth1", "ett/ETTh1.csv", 0.1), 0.73),
    "etth1-50": Case("ETTh1, 50%", _sensors("etth1", "ett/ETTh1.csv", 0.5), 0.84),
    "beijing-10": Case("Beijing, 10%", _sensors("beijing", "beijing", 0.1), 0.91),
    "beijing-50": Case("Beijing, 50%", _sensors("beijing", "beijing", 0.5), 0.87),
    "physionet": Case("PhysioNet 2012, 10%", _sensors("physionet2012", "physionet2012/set-a.tar.gz", 0.1), 0.69),
    "sentinel2": Case("Bundled Sentinel-2", f"{ALONE} data=sentinel2", None),
    "harvard": Case("Harvard Forest", f"{ALONE} data.path={{data}}/satellite/harvard_forest_landsat.npz", None),
    "slovenia": Case("Slovenia NDVI", f"{ALONE} data.path={{data}}/satellite/slovenia_ndvi.npz", None),
}
SEASONS = f"{CASES['harvard'].overrides} data.split.months=3 masking=date_runs"


def plan() -> dict[str, str]:
    """The overrides of each run, by its folder."""
    runs = {}
    for name, case in CASES.items():
        for seed in range(3):
            offset = f" data.split.offset={2 * seed}" * ("satellite" in case.overrides)
            runs[f"{name}/default{seed}"] = f"{case.overrides} seed={seed}{offset}"
    for name, case in CASES.items():
        runs[f"{name}/paper"] = f"{case.overrides} encoder=transformer head=paper"
        for head in ABLATIONS.get(name, ()):
            runs[f"{name}/{head}"] = f"{case.overrides} head={head}"
    for seed in range(3):
        for head in ("auto", "weights", "seasonal"):
            runs[f"seasons/{head}{seed}"] = f"{SEASONS} head={head} seed={seed} data.split.offset={2 * seed}"
    runs["sentinel2/variational"] = "experiment=variational data.split._target_=hpfilter_train.data.DateSplit"
    return runs


def run(folder: Path, overrides: list[str], threads: int) -> None:
    variables = os.environ | {"OMP_NUM_THREADS": str(threads)}
    if not (folder / "metrics.json").exists():
        # A later override replaces an earlier one of the same key.
        latest = {override.partition("=")[0]: override for override in overrides}
        fresh = [
            *latest.values(),
            "logger=none",
            "trainer=cpu",
            "trainer.enable_progress_bar=false",
            f"hydra.run.dir={folder}",
        ]
        words = [f"resume={folder}"] if (folder / "run.json").exists() else fresh
        subprocess.run(
            [sys.executable, ROOT / "train.py", *words], env=variables, check=True, stdout=subprocess.DEVNULL
        )
    if folder.name in ("default0", "variational") and not (folder / "peers.json").exists():
        saits = ["--saits"] * (folder.parent.name in WITH_SAITS and folder.name == "default0")
        subprocess.run([sys.executable, "-m", "benchmarks.peers", folder, *saits], env=variables, check=True, cwd=ROOT)
    print(f"done: {folder}", file=sys.stderr)


def read(folder: Path) -> dict[str, Any]:
    """A run's figures, with each MAE as a multiple of that of linear interpolation."""
    if not (folder / "metrics.json").exists():
        return {}
    files = [folder / name for name in ("metrics.json", "run.json", "peers.json")]
    found = {key: value for file in files if file.exists() for key, value in json.loads(file.read_text()).items()}
    linear = found["baseline/linear/mae"]
    return found | {key.removesuffix("/mae"): value / linear for key, value in found.items() if key.endswith("/mae")}


def cell(value: float | None, form: str = ".3f") -> str:
    return "–" if value is None else format(value, form)


def report(out: Path) -> None:
    first = {name: read(out / name / "default0") for name in CASES}
    _report_runs(out)
    _report_peers(out, first)
    _report_heads(out, first)


def _report_runs(out: Path) -> None:
    header("Data", "Model", "Runs", "Best published", "Coverage", "Parameters")
    for name, case in CASES.items():
        if runs := [found for seed in range(3) if (found := read(out / name / f"default{seed}"))]:
            error = mean(one["test"] for one in runs)
            covered = mean(one["test/coverage"] for one in runs)
            each = ", ".join(cell(one["test"]) for one in runs)
            size = f"{runs[0]['model/parameters']:,}"
            row(case.label, cell(error), each, cell(case.published, ".2f"), f"{covered:.1%}", size)


def _report_peers(out: Path, first: dict[str, dict[str, Any]]) -> None:
    peers = {"Model": "test", "SAITS": "saits", "Tuned smoother": "baseline/whittaker", "Robust": "robust"}
    header("Data", "Linear MAE", *peers, "Paper-style")
    for name, case in CASES.items():
        ratios = [*map(first[name].get, peers.values()), read(out / name / "paper").get("test")]
        row(case.label, cell(first[name].get("baseline/linear/mae")), *map(cell, ratios))
    header("Series per second", "Linear", *peers)
    for name, case in CASES.items():
        speeds = [first[name].get(f"{key}/speed") for key in ("baseline/linear", *peers.values())]
        row(case.label, *(cell(speed, ",.0f") for speed in speeds))
    for name in WITH_SAITS:
        size, seconds = (cell(first[name].get(f"saits/{key}"), ",.0f") for key in ("parameters", "seconds"))
        print(f"\nSAITS on {name}: {size} parameters, trained for {seconds} s")


def _report_heads(out: Path, first: dict[str, dict[str, Any]]) -> None:
    header("Head", *HEADS, "Default")
    for name, case in CASES.items():
        found = {head: read(out / name / head) for head in HEADS}
        if found["none"]:
            row(case.label, *(cell(one.get("test")) for one in (*found.values(), first[name])))

    header("Whole seasons hidden", "MAE ÷ linear", "Runs", "Training, s")
    for head in ("auto", "weights", "seasonal"):
        if runs := [found for seed in range(3) if (found := read(out / "seasons" / f"{head}{seed}"))]:
            each = ", ".join(cell(one["test"]) for one in runs)
            row(head, cell(mean(one["test"] for one in runs)), each, f"{mean(one['seconds'] for one in runs):.0f}")
    header("Bundled cube", "MAE", "MAE ÷ linear", "±1.96 std covers", "Middle 95% of the draws cover")
    for label, found in (("default", first["sentinel2"]), ("variational", read(out / "sentinel2" / "variational"))):
        shares = (cell(found.get(key), ".1%") for key in ("test/coverage", "draws/coverage"))
        row(label, cell(found.get("test/mae")), cell(found.get("test")), *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the data sets; docs/accuracy.md gives its layout")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, which share the cores")
    parser.add_argument("--only", default="", help="a pattern for the runs to make, such as 'etth1.*default'")
    args = parser.parse_args()
    threads = max(1, (os.cpu_count() or 1) // args.jobs)
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = [
            pool.submit(
                run, args.out.absolute() / name, [word.format(data=args.data) for word in words.split()], threads
            )
            for name, words in plan().items()
            if re.search(args.only, name)
        ]
    print(f"{machine()}; each run has {threads}")
    report(args.out)
    for job in jobs:
        job.result()


if __name__ == "__main__":
    main()
