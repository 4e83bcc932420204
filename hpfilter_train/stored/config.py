"""The text files of a run folder, and the one way to open its config.yaml. Nothing here imports torch."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from hpfilter_train.atomic import atomic_write
from hpfilter_train.errors import InputError
from hpfilter_train.stored.migrations import migrate_config
from hpfilter_train.stored.trust import Trust


def read_config(folder: Path, trust: Trust, *, builds: Collection[str] | None = None) -> dict[str, Any]:
    """A run's config in the present format. `trust` must cover the sections that the caller `builds`, or else all."""
    path = folder / "config.yaml"
    config = migrate_config(read_mapping(path))
    trust.require(config, path, builds)
    return config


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
