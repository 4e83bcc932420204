"""Reads a written table back, since a library may not report a write that failed while it closed the file."""

import errno
import zipfile
from collections.abc import Callable
from pathlib import Path


def require_complete(path: Path, is_complete: Callable[[Path], bool]) -> None:
    """Raise OSError, as the failed write should have, so that the file is not renamed into place."""
    try:
        complete = is_complete(path)
    except Exception:  # Each library has its own errors for a damaged file.
        complete = False
    if not complete:
        raise OSError(errno.EIO, "the file came out incomplete")


def is_sound_archive(path: Path) -> bool:
    """Whether a zip archive has its index, and each member its checksum."""
    with zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
