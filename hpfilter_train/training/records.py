"""What a run folder says about its run, in run.json and config.yaml."""

from __future__ import annotations

import platform
import secrets
import subprocess
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from importlib import metadata
from pathlib import Path

from hpfilter_train.errors import InputError
from hpfilter_train.stored.config import read_mapping, write_mapping

# Those whose release can change a run's result, or how its data are read.
_PACKAGES = (
    *("hpfilter-train", "torch", "lightning", "torchmetrics", "numpy", "scipy", "scikit-learn", "lightgbm"),
    *("pandas", "pyarrow", "openpyxl", "xarray", "netCDF4", "rasterio", "zarr", "hydra-core", "wandb"),
)


def current_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def current_commit() -> str | None:
    """Of the checkout that this package runs from, or else of the working directory."""
    checkout = Path(__file__).parents[2]
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        where = checkout if (checkout / ".git").exists() else None
        return subprocess.run(command, cwd=where, capture_output=True, text=True, timeout=10).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None


@dataclass
class RunRecord:
    name: str
    sweep: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    commit: str | None = field(default_factory=current_commit)
    versions: dict[str, str] = field(default_factory=dict)  # of Python and the packages, when the run began
    data_checksum: str | None = None  # the SHA-256 of the series as they were read
    status: str = "running"  # then finished, failed or interrupted; a killed run cannot change it
    reason: str | None = None
    seconds: float = 0.0  # of training
    unread: list[str] = field(default_factory=list)  # settings that another choice has put out of use
    slurm_job: str | None = None
    command: list[str] = field(default_factory=list)  # with `slurm_job`, how a requeued job knows its run
    format_version: int = 1

    @classmethod
    def read(cls, folder: Path) -> RunRecord:
        stored = read_mapping(folder / "run.json")
        return cls(**{entry.name: stored[entry.name] for entry in fields(cls) if entry.name in stored})

    def write(self, folder: Path) -> None:
        write_mapping(asdict(self), folder / "run.json")


def holds_run(folder: Path) -> bool:
    """Whether the folder has a run.json, and a run wrote it."""
    try:
        return read_mapping(folder / "run.json").keys() >= {"id", "status", "commit", "format_version"}
    except InputError:
        return False


def holds_this_run(folder: Path, record: RunRecord) -> bool:
    return holds_run(folder) and RunRecord.read(folder).id == record.id
