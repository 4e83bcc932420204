"""Writes that either complete or leave their targets as they were."""

import errno
import fcntl
import os
import secrets
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hpfilter_train.errors import InputError

# A hidden name holds this much of its target's, so that it stays within the longest name that is allowed.
_NAME_LENGTH = 40
_STAGING = ".hpfilter-staging-"
# A job locks its folder at once, and another machine's lock may not be visible here.
_SECONDS_TO_LOCK, _SECONDS_OF_LONGEST_JOB = 60, 14 * 86400


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder to, and rename it to `target` if the block succeeds.

    A symbolic link is followed, and what is replaced hands on its permissions.

    >>> with atomic_write(Path("notes.txt")) as staged:
    ...     _ = staged.write_text("whole")
    >>> Path("notes.txt").read_text()
    'whole'
    """
    place = Path(os.path.realpath(target))
    with staging(target, place.parent) as folder:
        staged = folder / target.name
        yield staged
        move_into_place({staged: place})


@contextmanager
def staging(target: Path, parent: Path) -> Iterator[Path]:
    """A temporary folder in `parent`, since a rename is atomic only within one file system.

    Those that killed jobs have left there are removed.
    """
    own_mark = f"{_STAGING}{zlib.crc32(socket.gethostname().encode()):08x}-"
    try:
        for old in parent.glob(f".*{_STAGING}*"):
            _remove_if_abandoned(old, is_from_here=own_mark in old.name)
        prefix = f".{target.name[:_NAME_LENGTH]}{own_mark}"
        with ExitStack() as held:
            folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix=prefix, dir=parent)))
            with suppress(OSError):
                held.enter_context(locked(folder))
            yield folder
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Check that the folder exists, is writable and has free space."
        ) from error


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Raises OSError if another job holds the lock, which leaves no file and ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def _remove_if_abandoned(folder: Path, is_from_here: bool) -> None:
    with suppress(OSError):
        age = time.time() - folder.stat().st_mtime
        was_locked = age > _SECONDS_TO_LOCK or any(folder.iterdir())
        if (is_from_here and was_locked) or age > _SECONDS_OF_LONGEST_JOB:
            with locked(folder):
                shutil.rmtree(folder)


def move_into_place(targets: Mapping[Path, Path], stale: Sequence[Path] = ()) -> None:
    """Rename each staged path to its target and delete the `stale` files: all of that, or nothing."""
    for staged, target in targets.items():
        _take_over_permissions(staged, target)
        _flush(staged, deep=target.exists())
    set_aside = []
    with ExitStack() as undo:
        for path in [*stale, *_in_the_way(targets)]:
            hidden = _hidden_beside(path)
            os.replace(path, hidden)
            undo.callback(os.replace, hidden, path)
            set_aside.append(hidden)
        for staged, target in targets.items():
            _create_folders(target.parent, undo)
            is_new = not os.path.lexists(target)
            _rename(staged, target)
            if is_new:
                undo.callback(_delete, target)
        undo.pop_all()
    for hidden in set_aside:
        _delete(hidden)


def _in_the_way(targets: Mapping[Path, Path]) -> list[Path]:
    """One file can be renamed over another. A folder cannot, and several files must be able to return."""
    if len(targets) == 1 and not any(staged.is_dir() for staged in targets):
        return []
    return [target for target in targets.values() if os.path.lexists(target)]


def _take_over_permissions(staged: Path, target: Path) -> None:
    if not target.exists():
        return
    old = target.stat()
    # Only some users may give a file away, and some file systems have no permissions.
    with suppress(OSError):
        os.chown(staged, -1, old.st_gid)
        os.chown(staged, old.st_uid, -1)
    with suppress(OSError):
        shutil.copymode(target, staged)


def _flush(path: Path, deep: bool) -> None:
    """A folder's many files are worth the wait only where they replace something."""
    inside = list(path.rglob("*")) if deep and path.is_dir() else []
    for entry in [*inside, path]:
        descriptor = os.open(entry, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:_NAME_LENGTH]}.{secrets.token_hex(4)}")


def _create_folders(folder: Path, undo: ExitStack) -> None:
    if not folder.is_dir():
        _create_folders(folder.parent, undo)
        folder.mkdir()
        undo.callback(folder.rmdir)


def _rename(staged: Path, target: Path) -> None:
    try:
        os.replace(staged, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # A linked subfolder may lie on another file system.
        copy = _hidden_beside(target)
        try:
            shutil.copy2(staged, copy)
            _flush(copy, deep=False)
            os.replace(copy, target)
        finally:
            copy.unlink(missing_ok=True)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
