"""Runs side by side, from their folders alone."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path
from typing import Literal

import pandas as pd

from hpfilter_train.building import Section
from hpfilter_train.errors import InputError
from hpfilter_train.stored.config import read_config, read_mapping
from hpfilter_train.stored.trust import Trust
from hpfilter_train.training.folder import resuming
from hpfilter_train.training.records import RunRecord

# The keys in metrics.json, by their column's heading.
VALIDATION = {"MAE": "val/mae", "network": "val/network/mae", "blend": "val/blend/mae", "linear": "val/linear/mae"}
TEST = {
    "MAE": "test/mae",
    "network": "test/network/mae",
    "blend": "baseline/blend/mae",
    "linear": "baseline/linear/mae",
}
_DASHES: tuple[Literal["-", "--", ":"], ...] = ("-", "--", ":")
_CURVES = ("train/loss", "val/mae")
_IRRELEVANT = ("seed", "resume", "trust", "logger", "trainer.enable_progress_bar")
# In inches, and the characters of small type that fit across.
_WIDTH, _PANEL_HEIGHT, _LEGEND_LINE, _LEGEND_CHARACTERS = 11, 4.0, 0.19, 110


@dataclass
class Run:
    folder: Path
    record: RunRecord
    settings: dict[str, str]  # by dotted key
    metrics: dict[str, float]
    name: str = ""  # the part of the folder that tells it from the other runs

    @property
    def alphas(self) -> dict[str, float]:
        """The learned alpha of each order. An earlier release stored only one, as a logarithm."""
        found = {key: value for key, value in self.metrics.items() if key.startswith("model/alpha")}
        if not found and "val/log10_alpha" in self.metrics:
            return {"model/alpha": 10 ** self.metrics["val/log10_alpha"]}
        return found

    @property
    def scored_cells(self) -> tuple[str, ...]:
        """Equal for runs that were scored on the same cells, since linear interpolation depends on nothing else."""
        return tuple(f"{self.metrics.get(keys['linear'], 0):.5g}" for keys in (VALIDATION, TEST))

    def described(self, keys: Sequence[str]) -> str:
        return " ".join(f"{key}={self.settings[key]}" for key in keys if key in self.settings)


def find_runs(folders: Sequence[Path]) -> list[Run]:
    found: dict[Path, Path] = {}
    for folder in folders:
        # By length first, so that job 10 of a sweep follows job 9.
        records = sorted(folder.rglob("run.json"), key=lambda path: (len(str(path)), path))
        if not records:
            problem = "holds no run" if folder.is_dir() else "is not a folder"
            raise InputError(f"{folder} {problem}. Give run folders, or a folder above them such as runs/.")
        found |= {path.parent.resolve(): path.parent for path in records}
    above = os.path.commonpath([folder.parent for folder in found])
    runs = [_read(folder) for folder in found.values()]
    for run, folder in zip(runs, found, strict=True):
        run.name = str(folder.relative_to(above))
    return runs


def _read(folder: Path) -> Run:
    try:
        record = RunRecord.read(folder)
        if record.status == "running":
            record.reason = f"Still running, or killed. Continue with {resuming(folder)}"
        metrics = read_mapping(folder / "metrics.json") if record.status == "finished" else {}
        return Run(folder, record, _flat(_config_of(folder, record)), metrics)
    except (InputError, TypeError, KeyError) as error:
        return Run(folder, RunRecord(folder.name, commit=None, status="unreadable", reason=str(error)), {}, {})


def _config_of(folder: Path, record: RunRecord) -> Section:
    if record.status == "failed":
        # It may have failed for a section that is missing, which a migration would trip over.
        return read_mapping(folder / "config.yaml")
    return read_config(folder, Trust(), builds=())


def _flat(section: Section, prefix: str = "") -> dict[str, str]:
    """A section stands under its own key by the short name of its class."""
    result: dict[str, str] = {}
    for key, value in section.items():
        if isinstance(value, dict):
            result |= _flat(value, f"{prefix}{key}.")
        elif key == "_target_":
            result[prefix.rstrip(".")] = str(value).rpartition(".")[2]
        elif isinstance(value, list):
            result[f"{prefix}{key}"] = f"[{','.join(map(str, value))}]"
        elif value is not None:
            result[f"{prefix}{key}"] = str(value)
    return result


def differing(runs: Sequence[Run]) -> list[str]:
    """The keys of the settings. One that a run lacks differs too, but not because the run is unreadable."""
    readable = [run.settings for run in runs if run.settings]
    keys = dict.fromkeys(key for settings in readable for key in settings if not key.startswith(_IRRELEVANT))
    return [key for key in keys if len({settings.get(key) for settings in readable}) > 1]


def comparable(runs: Sequence[Run]) -> list[list[Run]]:
    """The finished runs in groups that were scored on the same cells, each with the best on validation first."""
    groups: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        if VALIDATION["MAE"] in run.metrics:
            groups.setdefault(run.scored_cells, []).append(run)
    return [sorted(group, key=lambda run: run.metrics[VALIDATION["MAE"]]) for group in groups.values()]


def tabulate(runs: Sequence[Run], *, test: bool) -> pd.DataFrame:
    """A row for each run. Runs with the same `group` were scored on the same cells."""
    keys = [*differing(runs), "seed"]
    scores = [*VALIDATION.values(), *([*TEST.values(), "baseline/whittaker/mae"] if test else [])]
    group = {run.name: str(number) for number, some in enumerate(comparable(runs), 1) for run in some}
    about = [
        {"run": str(run.folder), "status": run.record.status, "group": group.get(run.name, "")}
        | {key: run.settings.get(key, "") for key in keys}
        for run in runs
    ]
    numbers = [{key: run.metrics.get(key) for key in scores} | run.alphas for run in runs]
    table = pd.DataFrame(about).join(pd.DataFrame(numbers, dtype=float))
    return table.assign(reason=[run.record.reason or "" for run in runs])


def plot_curves(runs: Sequence[Run], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    from hpfilter_train.filling.plots import save

    drawn = [run for run in runs if (run.folder / "history.csv").exists()]
    if not drawn:
        raise InputError("No run has finished an epoch, so there are no curves. Leave out --plot.")
    keys = [*differing(drawn), "seed"]
    labels = [textwrap.fill(f"{run.name}: {run.described(keys)}", _LEGEND_CHARACTERS) for run in drawn]
    lines = sum(label.count("\n") + 1 for label in labels)
    figure = Figure((_WIDTH, _PANEL_HEIGHT + _LEGEND_LINE * lines), layout="constrained")
    panels = dict(zip(_CURVES, figure.subplots(1, len(_CURVES)), strict=True))
    handles = []
    for run, (marker, dashes, color) in zip(drawn, cycle(product(".x^s", _DASHES, range(10))), strict=False):
        history = pd.read_csv(run.folder / "history.csv")
        for metric, axes in panels.items():
            if metric in history:
                axes.plot(history["step"], history[metric], color=f"C{color}", linestyle=dashes, marker=marker)
        handles.append(Line2D([], [], color=f"C{color}", linestyle=dashes, marker=marker))
    for metric, axes in panels.items():
        axes.set(xlabel="step", ylabel=metric)
    legend = figure.legend(handles, labels, loc="outside lower left", frameon=False, fontsize="small", handlelength=3)
    for text in legend.get_texts():
        text.set_parse_math(False)
    save(figure, path)
