"""What goes wrong with files: an input is damaged, an output is incomplete, or its format cannot keep everything."""

import errno
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpfilter_train.errors import InputError


@contextmanager
def reading(what: str | Path) -> Iterator[None]:
    """Each library has its own errors for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {what}: {_reason(error)}. Check that it is complete, readable and of the format that its "
            "name says."
        ) from error


def _reason(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    # rasterio only points to GDAL's own error.
    if error.__cause__ is not None and "previous exception" in str(error):
        return _reason(error.__cause__)
    return (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")


def warn_of_loss(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def warn_not_kept(what: str, remedy: str = "") -> None:
    warn_of_loss(f"The output does not keep {what}. {remedy}".strip())


def incomplete() -> OSError:
    """What a failed write should have raised. It keeps the file from being renamed into place."""
    return OSError(errno.EIO, "it came out incomplete, and does not read back as it was written")


def require_complete(path: Path, is_complete: Callable[[Path], bool]) -> None:
    """Verifies a written file, since a library may not report a write that failed while it closed the file."""
    # Each library has its own errors for a damaged file.
    with suppress(Exception):
        if is_complete(path):
            return
    raise incomplete()


def is_sound_archive(path: Path) -> bool:
    """Whether a zip archive has its index, and each member its checksum."""
    with zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
