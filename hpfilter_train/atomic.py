"""Writes that either complete or leave the target as it was."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpfilter_train.errors import InputError


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder to, and rename it to `target` if the block succeeds."""
    try:
        # Beside the target, since a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
            staged = Path(folder) / target.name
            yield staged
            if staged.is_dir() and target.is_dir():
                _swap_folder(staged, target)
            else:
                _flush(staged)
                os.replace(staged, target)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Check that the folder exists, is writable and has free space."
        ) from error


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _swap_folder(staged: Path, target: Path) -> None:
    # A folder cannot be renamed over another, so the old one steps aside and returns if that fails.
    old = staged.with_name(f"{staged.name}.old")
    os.replace(target, old)
    try:
        os.replace(staged, target)
    except BaseException:
        os.replace(old, target)
        raise
    shutil.rmtree(old)
