"""Runs side by side, from their folders alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from hpfilter_train.building import Section
from hpfilter_train.errors import InputError
from hpfilter_train.training.records import RunRecord, read_mapping

METRICS = ("val/mae", "test/mae", "baseline/linear/mae", "baseline/whittaker/mae")
_AVERAGED = ["val/mae", "test/mae"]
_CURVES = ("train/loss", "val/mae")
_IRRELEVANT = ("seed", "resume", "trust", "logger", "trainer.enable_progress_bar")
_LONGEST_LABEL = 70


@dataclass
class Run:
    folder: Path
    record: RunRecord
    settings: dict[str, str]  # by dotted key
    metrics: dict[str, float]


def find_runs(folders: Sequence[Path]) -> list[Run]:
    found: dict[Path, Path] = {}
    for folder in folders:
        # By length first, so that job 10 of a sweep follows job 9.
        records = sorted(folder.rglob("run.json"), key=lambda path: (len(str(path)), path))
        if not records:
            problem = "holds no run" if folder.is_dir() else "is not a folder"
            raise InputError(f"{folder} {problem}. Give run folders, or a folder above them such as runs/.")
        found |= {path.parent.resolve(): path.parent for path in records}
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


def _flat(section: Section, prefix: str = "") -> dict[str, str]:
    """A section stands under its own key by the short name of its class."""
    result: dict[str, str] = {}
    for key, value in section.items():
        if isinstance(value, dict):
            result |= _flat(value, f"{prefix}{key}.")
        elif key == "_target_":
            result[prefix.rstrip(".")] = str(value).rpartition(".")[2]
        else:
            result[f"{prefix}{key}"] = str(value)
    return result


def tabulate(runs: list[Run]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each run; and one for each setting, over its seeds, with the best on validation first."""
    settings = pd.DataFrame([run.settings for run in runs])
    # A setting that one run has and another lacks differs too, but not because a run is unreadable.
    readable = settings.dropna(how="all").replace("None", None).fillna("-")
    differing = [key for key in readable if readable[key].nunique() > 1 and not key.startswith(_IRRELEVANT)]
    by_run = pd.DataFrame({"run": [str(run.folder) for run in runs], "status": [run.record.status for run in runs]})
    by_run = by_run.join(settings.reindex(columns=[*differing, "seed"]).fillna("-"))
    metrics = pd.DataFrame([run.metrics for run in runs], columns=list(METRICS), index=by_run.index, dtype=float)
    by_run = by_run.join(metrics)
    by_run["reason"] = [run.record.reason or "" for run in runs]
    return by_run, _over_seeds(by_run[by_run["status"] == "finished"], differing)


def _over_seeds(finished: pd.DataFrame, differing: list[str]) -> pd.DataFrame:
    groups = finished.assign(runs="all").groupby(differing or ["runs"])
    summary = groups[_AVERAGED].agg(["mean", "std"])
    summary.columns = [f"{metric} {statistic}" for metric, statistic in summary.columns]
    summary["seeds"] = groups["seed"].nunique()
    return summary.sort_values("val/mae mean").reset_index()


def plot_curves(runs: list[Run], path: Path) -> None:
    from matplotlib.figure import Figure

    from hpfilter_train.filling.plots import save

    figure = Figure((11, 4.5), layout="constrained")
    panels = dict(zip(_CURVES, figure.subplots(1, len(_CURVES)), strict=True))
    for run in runs:
        if not (run.folder / "history.csv").exists():
            continue
        history = pd.read_csv(run.folder / "history.csv")
        label = run.record.name[-_LONGEST_LABEL:].replace("$", r"\$")
        for metric, axes in panels.items():
            if metric in history:
                axes.plot(history["step"], history[metric], ".-", label=label)
    for metric, axes in panels.items():
        axes.set(xlabel="step", ylabel=metric)
    lines, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    save(figure, path)
