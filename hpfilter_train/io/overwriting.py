"""Checks that writing to a path will lose nothing: no input, no old output, and no result of another job."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpfilter_train.errors import InputError, spelled

_STORE_MARKERS = (".zgroup", "zarr.json")


def require_writable(target: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    """For one file, or one Zarr store."""
    place = real_path(target)
    require_apart([target], inputs)
    _require_writable_folder(place.parent, target)
    if place.is_dir():
        if target.suffix.lower() != ".zarr":
            raise InputError(f"{target} is a folder. Give the name of a file.")
        if _is_empty(place):
            return
        if not any((place / marker).exists() for marker in _STORE_MARKERS):
            raise InputError(f"{target} is no Zarr store, and replacing it would delete its files. Choose a new name.")
    if place.exists() and not overwrite:
        raise InputError(
            f"{target} already exists. Add {spelled('overwrite', True)} to replace it, or choose another name."
        )


def require_writable_inside(folder: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    """For a folder that gets files, and keeps all others."""
    place = real_path(folder)
    for source in inputs:
        if place.is_relative_to(real_path(source)):
            raise _would_change(folder, source)
    if not place.exists():
        _require_writable_folder(place.parent, folder)
        return
    if not place.is_dir():
        raise InputError(f"{folder} is a file, but an output without an ending is a folder. Choose another name.")
    _require_writable_folder(place, folder)
    if not overwrite and not _is_empty(place):
        raise InputError(
            f"{folder} already exists and holds files. Choose a new folder, or add {spelled('overwrite', True)}, "
            "which replaces only files of the same name."
        )


def require_apart(targets: Iterable[Path], inputs: Sequence[Path]) -> None:
    """No target may be an input under any of its names, hold one, or lie inside one."""
    by_identity = {_identity(source): source for source in inputs}
    by_place = {real_path(source): source for source in inputs}
    by_parent = {parent: source for place, source in by_place.items() for parent in place.parents}
    for target in targets:
        place = real_path(target)
        touched = [by_place[outer] for outer in (place, *place.parents) if outer in by_place]
        if place in by_parent:
            touched.append(by_parent[place])
        if place.exists() and _identity(place) in by_identity:
            touched.append(by_identity[_identity(place)])
        if touched:
            raise _would_change(target, touched[0])


def file_system_time(folder: Path) -> int:
    """Now, in nanoseconds, by the clock that dates the files in `folder`. A file server has its own."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        return os.fstat(probe.fileno()).st_mtime_ns


def require_untouched(target: Path, since: int, overwrite: bool) -> None:
    """Refuse to replace what another job has written since this one began."""
    if not target.exists():
        return
    status = target.stat()
    # A change of owner moves only the first of these times, and a copy may bring the second along.
    is_new = min(status.st_ctime_ns, status.st_mtime_ns) > since
    is_vacant = target.is_dir() and _is_empty(target)
    if not is_vacant and (is_new or not overwrite):
        raise InputError(
            f"{target} was written by another job while this one ran, and is left as it is. Give each job its own "
            "output."
        )


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _require_writable_folder(folder: Path, target: Path) -> None:
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(
            f"Cannot write {target}: its folder does not exist or is not writable. Create it, or choose another."
        )


def _would_change(target: Path, source: Path) -> InputError:
    return InputError(f"Writing {target} would change the input {source}. Choose another output.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_empty(folder: Path) -> bool:
    return not any(folder.iterdir())
