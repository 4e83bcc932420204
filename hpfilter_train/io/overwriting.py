"""Checks, before any work, that writing to a path will lose nothing."""

import os
from collections.abc import Sequence
from pathlib import Path

from hpfilter_train.errors import InputError

_STORES = (".zgroup", "zarr.json")


def require_writable(target: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    place = target.resolve()
    for source in map(Path.resolve, inputs):
        if place.is_relative_to(source) or source.is_relative_to(place) or (place.exists() and place.samefile(source)):
            raise InputError(f"Writing {target} would change the input {source}. Choose another output.")
    if not place.parent.is_dir() or not os.access(place.parent, os.W_OK):
        raise InputError(
            f"Cannot write {target}: its folder does not exist or is not writable. Create it, or choose another."
        )
    if os.path.lexists(target) and not overwrite and not (place.is_dir() and not any(place.iterdir())):
        raise InputError(f"{target} already exists. Add --overwrite to replace it, or choose another name.")
    # Replacing a folder deletes all that is in it, so it must be one that a fill could have written.
    if place.is_dir() and not any((place / name).exists() for name in _STORES):
        for path in place.rglob("*"):
            if not path.is_dir() and path.suffix.lower() not in (".tif", ".tiff"):
                raise InputError(f"Replacing the folder {target} would delete {path.name}. Choose a new folder.")
