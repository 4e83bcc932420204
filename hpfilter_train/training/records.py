"""What a run folder says about its run, in run.json and config.yaml."""

from __future__ import annotations

import json
import secrets
import subprocess
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from hpfilter_train.atomic import atomic_write
from hpfilter_train.errors import InputError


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
    status: str = "running"  # then finished, failed or interrupted; a killed run cannot change it
    reason: str | None = None
    seconds: float = 0.0  # of training
    unread: list[str] = field(default_factory=list)  # settings that nothing reads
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


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8")
        content = json.loads(text) if path.suffix == ".json" else yaml.safe_load(text)
        if not isinstance(content, dict):
            raise ValueError("it holds no mapping")
    except (OSError, ValueError, yaml.YAMLError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"Cannot read {path}: {reason}. Give the folder that a training run printed.") from error
    return content


def write_mapping(content: Mapping[str, object], path: Path) -> None:
    text = json.dumps(content, indent=2) + "\n" if path.suffix == ".json" else yaml.safe_dump(content, sort_keys=False)
    with atomic_write(path) as staged:
        staged.write_text(text, encoding="utf-8")
