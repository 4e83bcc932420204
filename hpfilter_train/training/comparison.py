"""Runs side by side, from their folders alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hpfilter_train.errors import InputError
from hpfilter_train.training.records import RunRecord, read_mapping

METRICS = ("val/mae", "test/mae", "baseline/linear/mae", "baseline/whittaker/mae")
_IRRELEVANT = ("seed", "resume", "trust", "logger", "trainer.enable_progress_bar")


@dataclass
class Run:
    folder: Path
    record: RunRecord
    config: dict[str, Any]
    metrics: dict[str, float]


def find_runs(folders: Sequence[Path]) -> list[Run]:
    found: dict[Path, Path] = {}
    for folder in folders:
        if not (inside := sorted(folder.rglob("run.json"), key=lambda path: (len(str(path)), path))):
            problem = "holds no run" if folder.is_dir() else "is not a folder"
            raise InputError(f"{folder} {problem}. Give run folders, or a folder above them such as runs/.")
        found |= {path.parent.resolve(): path.parent for path in inside}
    return [_read(folder) for folder in found.values()]


def _read(folder: Path) -> Run:
    try:
        record = RunRecord.read(folder)
        if record.status == "running":
            record.reason = f"Still running, or killed. Continue with resume={folder}"
        metrics = read_mapping(folder / "metrics.json") if record.status == "finished" else {}
        return Run(folder, record, _flat(read_mapping(folder / "config.yaml")), metrics)
    except (InputError, TypeError) as error:
        return Run(folder, RunRecord(folder.name, commit=None, status="unreadable", reason=str(error)), {}, {})


def _flat(section: dict[str, Any], prefix: str = "") -> dict[str, str]:
    result: dict[str, str] = {}
    for key, value in section.items():
        if isinstance(value, dict):
            result |= _flat(value, f"{prefix}{key}.")
        else:
            result[prefix.rstrip(".") if key == "_target_" else f"{prefix}{key}"] = (
                str(value).rpartition(".")[2] if key == "_target_" else str(value)
            )
    return result


def tabulate(runs: list[Run]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each run; and one for each setting, over its seeds, with the best on validation first."""
    settings = pd.DataFrame([run.config for run in runs])
    differing = [key for key in settings if settings[key].nunique() > 1 and not key.startswith(_IRRELEVANT)]
    each = pd.DataFrame({"run": [str(run.folder) for run in runs], "status": [run.record.status for run in runs]})
    each = each.join(settings.reindex(columns=[*differing, "seed"]).fillna("-"))
    each = each.join(pd.DataFrame([run.metrics for run in runs], columns=list(METRICS), index=each.index, dtype=float))
    each["reason"] = [run.record.reason or "" for run in runs]
    finished = each[each["status"] == "finished"].assign(runs="all")
    grouped = finished.groupby(differing or ["runs"])
    summary = grouped[list(METRICS[:2])].agg(["mean", "std"])
    summary.columns = [" ".join(pair) for pair in summary.columns]
    return each, summary.assign(seeds=grouped["seed"].nunique()).sort_values("val/mae mean").reset_index()


def plot_curves(runs: list[Run], path: Path) -> None:
    from matplotlib.figure import Figure

    from hpfilter_train.filling.plots import save

    figure = Figure((11, 4.5), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("train/loss", "val/mae"), strict=True):
        for run in runs:
            if (run.folder / "history.csv").exists() and metric in (history := pd.read_csv(run.folder / "history.csv")):
                axes.plot(history["step"], history[metric], ".-", label=run.record.name[-70:].replace("$", r"\$"))
        axes.set(xlabel="step", ylabel=metric)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        frameon=False,
        fontsize="small",
    )
    save(figure, path)
