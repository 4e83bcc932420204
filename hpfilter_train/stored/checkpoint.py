"""The checkpoint format: plain containers and tensors, so that loading one runs no code."""

import io
import pickle
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hpfilter_train.atomic import atomic_write
from hpfilter_train.errors import InputError
from hpfilter_train.stored.migrations import FORMAT_VERSION, migrate_checkpoint
from hpfilter_train.stored.trust import Trust

_REQUIRED_KEYS = {"format_version", "config", "profile", "state_dict"}
_REMEDY = "Copy it again, or use the run's other checkpoint."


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


def _read_plain(path: Path) -> Any:
    """The content of a file that `torch.save` wrote, if it is whole."""
    try:
        # One read, since a running job may replace the file between the check and the load.
        content = io.BytesIO(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    try:
        _verify_checksums(content)
        content.seek(0)
        return torch.load(content, map_location="cpu", weights_only=True)
    except Exception as error:
        has_code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        problem = "holds Python objects, and loading those could run code" if has_code else "is truncated or damaged"
        raise InputError(f"{path} {problem}, so it is not a usable checkpoint. {_REMEDY}") from error


def require_whole(path: Path) -> None:
    try:
        _verify_checksums(path)
    except Exception as error:
        raise InputError(f"{path} is truncated or damaged, so it is not a usable checkpoint. {_REMEDY}") from error


def _verify_checksums(content: io.BytesIO | Path) -> None:
    # torch writes a CRC for each member of its zip file, but does not check them when it reads.
    with zipfile.ZipFile(content) as archive:
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"wrong checksum for {damaged}")


def read_checkpoint(
    path: Path, trust: Trust, *, builds: Collection[str] | None = None, finite: bool = True
) -> dict[str, Any]:
    """A whole checkpoint of this package in the present format. This is the one way to open one.

    `trust` must cover the config sections that the caller `builds`, or else all. With `finite`, a checkpoint whose
    weights have diverged is refused.
    """
    checkpoint = _read_plain(path)
    if isinstance(checkpoint, dict) and checkpoint.get("format_version", 1) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {checkpoint['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade hpfilter-train."
        )
    if not isinstance(checkpoint, dict) or not checkpoint.keys() >= _REQUIRED_KEYS:
        raise InputError(f"{path} was not written by hpfilter-train. Give a run folder or one of its checkpoints.")
    if finite:
        _require_finite(checkpoint["state_dict"], path)
    checkpoint = migrate_checkpoint(checkpoint)
    trust.require(checkpoint["config"], path, builds)
    return checkpoint


def read_state(path: Path) -> dict[str, Any]:
    """For Lightning, which builds nothing from it: a checkpoint, or the bare weights that a spawned rank hands back."""
    content = _read_plain(path)
    return migrate_checkpoint(content) if "format_version" in content else content


def _require_finite(weights: Mapping[str, object], path: Path) -> None:
    for name, weight in weights.items():
        if isinstance(weight, Tensor) and not weight.isfinite().all() and not _is_attention_mask(weight):
            raise InputError(
                f"{path} holds weights that are not finite ({name}), so it would fill nothing. Use the run's other "
                "checkpoint, or train again with a lower learning rate."
            )


def _is_attention_mask(weight: Tensor) -> bool:
    """A user's encoder may store a matrix of 0 and −∞."""
    allowed = weight == 0
    return weight.ndim > 1 and bool(allowed.any()) and bool((allowed | weight.isneginf()).all())
