"""Between the numbers that a variable stores and the quantity that they stand for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Packing:
    stored: np.dtype
    dtype: np.dtype  # differs for NetCDF's unsigned bands, which are stored as signed
    scale: float
    offset: float
    nodata: tuple[Any, ...]
    low: float
    high: float

    @classmethod
    def of(cls, stored: np.dtype, attrs: Mapping[str, Any], declared: list[float]) -> Packing:
        unsigned = stored.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true"
        dtype = np.dtype(f"u{stored.itemsize}") if unsigned else stored
        limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)

        def numbers(key: str) -> list[Any]:
            found = np.atleast_1d(attrs.get(key, []))
            stored_alike = unsigned and found.dtype.kind == "i" and key not in ("scale_factor", "add_offset")
            return (found.astype(dtype) if stored_alike else found).tolist() if found.dtype.kind in "iuf" else []

        marks = [*numbers("_FillValue"), *numbers("missing_value"), *numbers("nodata"), *declared]
        marks = [mark for mark in marks if dtype.kind == "f" or (limits.min <= mark <= limits.max and mark % 1 == 0)]
        # The largest 64-bit integers round up as floats, and would wrap.
        top = float(limits.max) if dtype.itemsize < 8 else float(np.nextafter(float(limits.max), 0))
        low = max([float(limits.min), *numbers("valid_min"), *numbers("valid_range")[:1]])
        high = min([top, *numbers("valid_max"), *numbers("valid_range")[1:]])
        scale, offset = (numbers("scale_factor") or [1.0])[0], (numbers("add_offset") or [0.0])[0]
        valid = [*numbers("valid_min"), *numbers("valid_max"), *numbers("valid_range")]
        if (scale, offset) != (1, 0) and dtype.kind != "f" and any(isinstance(limit, float) for limit in valid):
            # A valid range in floats beside packed integers is in the unpacked unit.
            low, high = float(limits.min), top
        return cls(stored, dtype, scale, offset, tuple(map(dtype.type, marks)), low, high)

    @property
    def empty(self) -> Any:
        """What an empty cell stores; None for integers that have no nodata value."""
        return self.nodata[0] if self.nodata else np.nan if self.dtype.kind == "f" else None

    @property
    def lossy(self) -> bool:
        """Whether packing an unpacked value may give other bits back."""
        return (
            (self.scale, self.offset) != (1, 0)
            or self.dtype.kind != "f"
            or self.high < np.finfo(self.dtype).max / 2
            or self.low > np.finfo(self.dtype).min / 2
        )

    def unpack(self, cells: np.ndarray) -> np.ndarray:
        cells = cells.view(self.dtype)
        values = cells.astype(np.result_type(self.dtype, np.float32))
        if (self.scale, self.offset) != (1, 0):
            values = values * np.float64(self.scale) + self.offset
        for mark in self.nodata:
            if mark == mark:
                values[cells == mark] = np.nan
        return values

    def pack(self, values: np.ndarray) -> np.ndarray:
        """Rounded and clipped, and never equal to nodata unless NaN."""
        exact = values if (self.scale, self.offset) == (1, 0) else (values.astype(float) - self.offset) / self.scale
        if self.dtype.kind == "f" and all(mark != mark for mark in self.nodata):
            return exact.clip(self.low, self.high).astype(self.dtype, copy=False)
        gaps = np.isnan(exact)
        rounded = exact if self.dtype.kind == "f" else np.rint(exact.astype(np.result_type(self.dtype, exact.dtype)))
        cells = np.where(gaps, self.low, rounded.clip(self.low, self.high)).astype(self.dtype)
        for mark in self.nodata:
            if (hit := (cells == mark) & ~gaps).any():
                below, above = self._nearest_free(mark, -1), self._nearest_free(mark, 1)
                up = below is None or (above is not None and exact[hit] >= mark)
                cells[hit] = np.where(up, mark if above is None else above, mark if below is None else below)
        if self.empty is not None:
            cells[gaps] = self.empty
        return cells.view(self.stored)

    def _nearest_free(self, mark: Any, direction: int) -> Any:
        while mark in self.nodata:
            if mark >= self.high if direction > 0 else mark <= self.low:
                return None
            whole = self.dtype.kind != "f"
            mark = (
                self.dtype.type(int(mark) + direction)
                if whole
                else np.nextafter(mark, self.dtype.type(direction * np.inf))
            )
        return mark
