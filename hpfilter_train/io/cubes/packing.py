"""Between the numbers that a variable stores and the quantity that they stand for."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

NODATA_ATTRIBUTES = ("_FillValue", "missing_value", "nodata")
RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")
PACKING_ATTRIBUTES = (*NODATA_ATTRIBUTES, *RANGE_ATTRIBUTES, "scale_factor", "add_offset", "_Unsigned")
Limits = tuple[float, float]
_MODIS_DIVISOR = 10_000
OPEN: Limits = (-math.inf, math.inf)


@dataclass(frozen=True)
class Packing:
    """Nodata, the scale and the valid range, as CF attributes give them.

    >>> packing = Packing.of(np.dtype("uint8"), {"scale_factor": 0.5, "valid_range": [0, 100]})
    >>> packing.unpack(np.array([3, 250], np.uint8)).tolist(), packing.valid_range
    ([1.5, nan], (0.0, 50.0))
    """

    stored: np.dtype
    dtype: np.dtype  # differs for NetCDF's unsigned bands, which are stored as signed
    scale: float
    offset: float
    nodata: tuple[np.generic, ...]
    valid: Limits  # in stored units
    tolerance: float = 0.0  # by which rounding may have carried a valid cell beyond those limits

    @classmethod
    def of(cls, stored: np.dtype, attrs: Mapping[Hashable, object], declared: Sequence[float] = ()) -> Packing:
        """`declared` are further numbers that mean missing."""
        is_unsigned = stored.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true"
        dtype = np.dtype(f"u{stored.itemsize}") if is_unsigned else stored
        numbers = {key: _numbers(attrs.get(key), stored, dtype) for key in (*NODATA_ATTRIBUTES, *RANGE_ATTRIBUTES)}
        marks = [mark for key in NODATA_ATTRIBUTES for mark in numbers[key]]
        marks += [mark for mark in declared if math.isfinite(mark)]
        with np.errstate(over="ignore"):
            nodata = tuple(dtype.type(mark) for mark in marks if _can_hold(dtype, mark))
        scale = _first_number(attrs.get("scale_factor"), 1.0)
        offset = _first_number(attrs.get("add_offset"), 0.0)
        lows = [*numbers["valid_min"], *numbers["valid_range"][:1]]
        highs = [*numbers["valid_max"], *numbers["valid_range"][1:2]]
        # MOD13 states 10000 and means a divisor, against the CF rule. Its range and nodata values give it away.
        if scale == _MODIS_DIVISOR and dtype.kind == "i" and (scale in highs or {-3000, -1000} & set(marks)):
            scale = 1 / scale
        unlimited = cls(stored, dtype, scale, offset, nodata, OPEN)
        return replace(unlimited, valid=unlimited._stored_limits(lows, highs))

    @classmethod
    def of_variable(cls, variable: xr.Variable, declared: Sequence[float] = ()) -> Packing:
        """Also for a variable that xarray has unpacked, which leaves its valid range in the packed unit."""
        packing = cls.of(variable.dtype, variable.attrs, declared)
        applied = {key: value for key, value in variable.encoding.items() if key in PACKING_ATTRIBUTES}
        if not applied.keys() & {"scale_factor", "add_offset", "_Unsigned"}:
            return packing
        original = cls.of(np.dtype(variable.encoding.get("dtype", variable.dtype)), variable.attrs | applied)
        original = replace(original, scale=_first_number(applied.get("scale_factor"), 1.0))
        tolerance = 0.0 if original.dtype.kind == "f" else abs(original.scale) / 2
        return replace(packing, valid=original.valid_range, tolerance=tolerance)

    @property
    def valid_range(self) -> Limits:
        """In the quantity's units."""
        low, high = sorted(limit * self.scale + self.offset for limit in self.valid)
        return low, high

    @property
    def empty(self) -> np.generic | None:
        """What an empty cell stores; None for integers that have no nodata value."""
        if self.nodata:
            return self.nodata[0]
        return self.dtype.type(np.nan) if self.dtype.kind == "f" else None

    @property
    def is_exact(self) -> bool:
        """Whether packing an unpacked cell gives its bits back."""
        return self.dtype.kind == "f" and not self._is_scaled and self.valid == OPEN

    def with_nodata(self) -> Packing:
        """For integers that have no nodata value: the lowest number if they are signed, or else the highest."""
        limits = np.iinfo(self.dtype)
        return replace(self, nodata=(self.dtype.type(limits.min if self.dtype.kind == "i" else limits.max),))

    def is_invalid(self, cells: np.ndarray) -> np.ndarray:
        """Where stored cells lie outside the valid range, as codes for water or cloud do."""
        cells = cells.view(self.dtype)
        low, high = self.valid
        return (cells < low - self.tolerance) | (cells > high + self.tolerance)

    def unpack(self, cells: np.ndarray) -> np.ndarray:
        """Floats in the quantity's units, with NaN in the gaps."""
        numbers = cells.view(self.dtype)
        values = numbers.astype(np.result_type(self.dtype, np.float32))
        if self._is_scaled:
            values = values * np.float64(self.scale) + self.offset
        for mark in self._marks:
            values[numbers == mark] = np.nan
        if self.valid != OPEN:
            values[self.is_invalid(cells)] = np.nan
        return values

    def pack(self, values: np.ndarray) -> np.ndarray:
        """Rounded and clipped, and never equal to nodata unless NaN."""
        exact = (values.astype(float) - self.offset) / self.scale if self._is_scaled else values
        low, high = self._writable
        if self.dtype.kind == "f" and not self._marks:
            return exact.clip(low, high).astype(self.dtype, copy=False)
        gaps = np.isnan(exact)
        rounded = exact if self.dtype.kind == "f" else np.rint(exact.astype(np.result_type(self.dtype, exact.dtype)))
        cells = np.where(gaps, low, rounded.clip(low, high)).astype(self.dtype)
        for mark in self._marks:
            on_mark = (cells == mark) & ~gaps
            if on_mark.any():
                cells[on_mark] = self._beside(mark, exact[on_mark])
        if self.empty is not None:
            cells[gaps] = self.empty
        return cells.view(self.stored)

    @property
    def _is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def _marks(self) -> list[np.generic]:
        """The nodata values other than NaN."""
        return [mark for mark in self.nodata if not np.isnan(mark)]

    @property
    def _writable(self) -> Limits:
        lowest, highest = _limits_of(self.dtype)
        return max(lowest, self.valid[0]), min(highest, self.valid[1])

    def _stored_limits(self, lows: list[float], highs: list[float]) -> Limits:
        low, high = max(lows, default=-math.inf), min(highs, default=math.inf)
        if self.dtype.kind == "f":
            # The float32 nearest to a limit of 0.1 lies above it, and is still valid.
            with np.errstate(over="ignore"):
                return float(self.dtype.type(low)), float(self.dtype.type(high))
        if self._is_scaled and self._are_unpacked([*lows, *highs]):
            low, high = sorted(np.rint((np.array([low, high]) - self.offset) / self.scale).tolist())
        return float(np.ceil(low)), float(np.floor(high))

    def _are_unpacked(self, limits: list[float]) -> bool:
        """CF asks for limits of the packed type. Floats are in the quantity's unit, unless they only fit as packed."""
        if not any(isinstance(limit, float) for limit in limits):
            return False
        lowest, highest = _limits_of(self.dtype)
        fit_unpacked = all(lowest - 1 <= (limit - self.offset) / self.scale <= highest + 1 for limit in limits)
        return fit_unpacked or not all(_can_hold(self.dtype, limit) for limit in limits)

    def _beside(self, mark: np.generic, exact: np.ndarray) -> np.ndarray:
        """For values that would be stored as `mark`, the nearest numbers that do not mean nodata."""
        below, above = self._next_free(mark, -1), self._next_free(mark, 1)
        if below is None or above is None:
            return np.array(next(number for number in (below, above, mark) if number is not None))
        return np.where(exact >= mark, above, below)

    def _next_free(self, mark: np.generic, direction: int) -> np.generic | None:
        low, high = self._writable
        while mark in self.nodata:
            if (mark.item() >= high) if direction > 0 else (mark.item() <= low):
                return None
            if self.dtype.kind == "f":
                mark = np.nextafter(mark, self.dtype.type(direction * np.inf))
            else:
                mark = self.dtype.type(mark.item() + direction)
        return mark


def _numbers(attribute: object, stored: np.dtype, dtype: np.dtype) -> list[float]:
    """An attribute's numbers. Those of an unsigned band are stored as signed, like its cells."""
    found = np.ravel(np.asarray(attribute))
    if found.dtype.kind not in "iuf":
        return []
    if found.dtype.kind == "i" and dtype != stored:
        found = found.astype(dtype)
    return found.tolist()


def _first_number(attribute: object, default: float) -> float:
    found = np.ravel(np.asarray(attribute))
    return float(found[0]) if found.dtype.kind in "iuf" and found.size else default


def _limits_of(dtype: np.dtype) -> Limits:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up as floats, and would wrap.
    highest = math.nextafter(limits.max, 0) if float(limits.max) > limits.max else float(limits.max)
    return float(limits.min), highest


def _can_hold(dtype: np.dtype, number: float) -> bool:
    return dtype.kind == "f" or (np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number % 1 == 0)
