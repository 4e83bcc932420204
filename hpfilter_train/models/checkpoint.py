"""The checkpoint format: plain containers and tensors, so that loading one runs no code."""

import io
import pickle
import zipfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hpfilter_train.atomic import atomic_write
from hpfilter_train.building import targets_in
from hpfilter_train.errors import InputError

# Version 2 may hold kinds and a correction of the blend, which an earlier release would misread.
FORMAT_VERSION = 2
_REQUIRED_KEYS = {"format_version", "config", "profile", "state_dict"}
_NETWORK = "network."
_REMEDY = "Copy it again, or use the run's other checkpoint."
# A stored config may name what these modules export.
_HARMLESS_MODULES = (
    "hpfilter_train.data",
    "hpfilter_train.models",
    "hpfilter_train.training",
    "torch.optim",
    "torch.optim.lr_scheduler",
    "torchmetrics",
    "torchmetrics.regression",
)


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


def read_checkpoint(path: Path, *, finite: bool = True) -> dict[str, Any]:
    """A whole checkpoint of this package. With `finite`, one whose weights have diverged is refused."""
    checkpoint = read_plain(path)
    if isinstance(checkpoint, dict) and checkpoint.get("format_version", FORMAT_VERSION) not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path} has format version {checkpoint['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade hpfilter-train."
        )
    if not isinstance(checkpoint, dict) or not checkpoint.keys() >= _REQUIRED_KEYS:
        raise InputError(f"{path} was not written by hpfilter-train. Give a run folder or one of its checkpoints.")
    if finite:
        _require_finite(checkpoint["state_dict"], path)
    return checkpoint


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


def network_weights(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """The weights of the encoder and head, without those of the loss."""
    weights = checkpoint["state_dict"]
    return {name.removeprefix(_NETWORK): weight for name, weight in weights.items() if name.startswith(_NETWORK)}


def require_trusted(
    sections: object, trust: str | Sequence[str], source: Path, option: str, known: Sequence[str] = ()
) -> None:
    """Refuse stored config sections that name anything but harmless classes, `known` ones, or those of `trust`.

    `option` is how the caller trusts a module, with `{}` for its name.
    """
    trusted = [trust] if isinstance(trust, str) else trust
    for target in targets_in(sections):
        if target in known or _is_harmless(target):
            continue
        if not any(target == prefix or target.startswith(f"{prefix}.") for prefix in trusted):
            module = target.rpartition(".")[0] or target
            raise InputError(
                f"{source} names {target}, which is not part of hpfilter-train, and loading it would run that code. "
                f"If you trust it, pass {option.format(module)}."
            )


def _is_harmless(target: str) -> bool:
    module, _, name = target.rpartition(".")
    if module not in _HARMLESS_MODULES:
        return False
    # Of torchmetrics, only the measures of regression: some of the others download and run models.
    listing = "torchmetrics.regression" if module == "torchmetrics" else module
    return name in import_module(listing).__all__
