"""Notices a NetCDF-3 file that is cut short. The library reads past its end without an error, and gives zeros."""

import math
from pathlib import Path
from typing import BinaryIO

from hpfilter_train.errors import InputError

_MAGIC = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_BYTES_OF_TYPE = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def require_complete(path: Path) -> None:
    with path.open("rb") as file:
        magic = file.read(4)
        if magic not in _MAGIC:
            return
        needed = _Header(file, version=magic[3]).end_of_data()
    size = path.stat().st_size
    if size < needed:
        raise InputError(
            f"Cannot read {path}: it is cut short, at {size:,} of {needed:,} bytes. Download or copy it again."
        )


class _Header:
    """Reads through the header's three lists: dimensions, attributes and variables."""

    def __init__(self, file: BinaryIO, version: int) -> None:
        self.file = file
        self.count_bytes = 8 if version == 5 else 4
        self.offset_bytes = 4 if version == 1 else 8

    def end_of_data(self) -> int:
        records = self._count()
        if records == 256**self.count_bytes - 1:
            # A streamed file does not say how many it has.
            records = 0
        lengths = [self._dimension() for _ in range(self._list_length())]
        self._skip_attributes()
        variables = [self._variable(lengths) for _ in range(self._list_length())]
        ends = [start + size for start, size, in_records in variables if not in_records]
        sizes = [size for _, size, in_records in variables if in_records]
        # Each record holds a padded slice of every variable that has records, unless there is only one.
        record_size = sizes[0] if len(sizes) == 1 else sum(map(_padded, sizes))
        if records:
            ends += [start + (records - 1) * record_size + size for start, size, in_records in variables if in_records]
        return max(ends, default=0)

    def _dimension(self) -> int:
        """Its length, which is 0 for the dimension of the records."""
        self._skip(self._count())
        return self._count()

    def _variable(self, lengths: list[int]) -> tuple[int, int, bool]:
        """Its first byte, its size (in one record, if it has records), and whether it has."""
        self._skip(self._count())
        shape = [lengths[self._count()] for _ in range(self._count())]
        self._skip_attributes()
        size = _BYTES_OF_TYPE[self._number(4)] * math.prod(length for length in shape if length)
        # The header's own figure for the size is capped at 4 GB.
        self._count()
        return self._number(self.offset_bytes), size, 0 in shape

    def _skip_attributes(self) -> None:
        for _ in range(self._list_length()):
            self._skip(self._count())
            item_size = _BYTES_OF_TYPE[self._number(4)]
            self._skip(item_size * self._count())

    def _list_length(self) -> int:
        # A tag says which list it is.
        self._number(4)
        return self._count()

    def _count(self) -> int:
        return self._number(self.count_bytes)

    def _number(self, size: int) -> int:
        stored = self.file.read(size)
        if len(stored) < size:
            raise EOFError("its header is cut short")
        return int.from_bytes(stored, "big")

    def _skip(self, size: int) -> None:
        self.file.seek(_padded(size), 1)


def _padded(size: int) -> int:
    return size + -size % 4
