"""The checkpoint format: plain containers and tensors, so that loading one runs no code."""

import io
import pickle
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from hpfilter_train.atomic import atomic_write
from hpfilter_train.building import targets_in
from hpfilter_train.errors import InputError

FORMAT_VERSION = 1
_FACES = ("hpfilter_train.data", "hpfilter_train.models", "hpfilter_train.training")


def find_checkpoint(path: str | Path) -> Path:
    """`path`, or the best checkpoint of a run folder, or else its last."""
    path = Path(path).expanduser()
    for candidate in (path, path / "checkpoints" / "best.ckpt", path / "checkpoints" / "last.ckpt"):
        if candidate.is_file():
            return candidate
    problem = "holds no checkpoints/best.ckpt" if path.is_dir() else "does not exist"
    raise InputError(f"{path} {problem}. Give the folder that a training run printed, or a .ckpt file in it.")


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    # Through memory, since torch reports a full disk as a failed assertion.
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    with atomic_write(path) as staged:
        staged.write_bytes(buffer.getbuffer())


def read_plain(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    except Exception as error:
        code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        problem = "holds Python objects, and loading those could run code" if code else "is truncated or damaged"
        raise InputError(
            f"{path} {problem}, so it is not a usable checkpoint. Copy it again, or use the run's other checkpoint."
        ) from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    checkpoint = read_plain(path)
    keys = {"format_version", "config", "profile", "state_dict"}
    if isinstance(checkpoint, dict) and checkpoint.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {checkpoint['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade hpfilter-train."
        )
    if not isinstance(checkpoint, dict) or not keys <= checkpoint.keys():
        raise InputError(f"{path} was not written by hpfilter-train. Give a run folder or one of its checkpoints.")
    return checkpoint


def require_trusted(
    sections: Any, trust: str | Sequence[str], source: Path, option: str, known: Sequence[str] = ()
) -> None:
    """Refuse stored config sections that name anything but our classes, `known` ones, or those of `trust`'s modules."""
    allowed = [trust] if isinstance(trust, str) else trust
    for target in targets_in(sections):
        module, _, name = target.rpartition(".")
        if target in known or (module in _FACES and name in import_module(module).__all__):
            continue
        if not any(target == prefix or target.startswith(f"{prefix}.") for prefix in allowed):
            raise InputError(
                f"{source} names {target}, which is not part of hpfilter-train, and loading it would run that code. "
                f"If you trust it, pass {option.format(module or target)}."
            )
