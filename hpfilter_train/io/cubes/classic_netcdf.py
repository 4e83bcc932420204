"""Notices a NetCDF-3 file that is cut short. From disk the library reads past its end, and gives zeros."""

from pathlib import Path

import numpy as np

from hpfilter_train.errors import InputError

# The library reads a header in pieces, which may reach beyond the end of a small file.
SMALL = 1 << 22


def require_complete(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(3) == b"CDF" and not _is_complete(path):
            raise InputError(f"Cannot read {path}: it is cut short. Download or copy it again.")


def _is_complete(path: Path) -> bool:
    """In memory, reading past the end fails, or else gives whatever follows."""
    try:
        if path.stat().st_size > SMALL:
            _last_cells(np.memmap(path, mode="r").data)
            return True
        return len({_last_cells(memoryview(path.read_bytes() + bytes([byte]) * SMALL)) for byte in (0, 1)}) == 1
    except RuntimeError:
        return False


def _last_cells(content: memoryview) -> bytes:
    import netCDF4

    with netCDF4.Dataset("in memory", memory=content) as dataset:
        dataset.set_auto_maskandscale(False)
        dataset.set_auto_chartostring(False)
        return b"".join(np.asarray(one[(-1,) * one.ndim]).tobytes() for one in dataset.variables.values() if one.size)
