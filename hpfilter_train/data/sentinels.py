"""Recognises numbers that files use in place of a missing value."""

import numpy as np

_NINES = [float("9" * digits + tail) for digits in range(2, 9) for tail in ("", ".9", ".99", ".999")]
_LIMITS = [6999.0, 7999.0, 8888.0, 32767.0, 32768.0, 65535.0, 2.0**31 - 1, 2.0**31, 2.0**32 - 1]
_KNOWN = np.array([*_NINES, *_LIMITS, *(-value for value in (*_NINES, *_LIMITS, 888.0, 999.25))])
# Anything larger, such as NetCDF's 9.97e36, is suspect whatever its digits.
_HUGE = 1e19
# A column may use several codes, such as -9999 and -6999.
MOST_CODES = 3
# A heavy tail may end in a few 999s by chance.
FEW_REPEATS = 5


def find_sentinel(values: np.ndarray, tolerance: float = 1e-7, extremes: np.ndarray | None = None) -> float | None:
    """A value at either end of `values` that is a well-known stand-in and lies far from the rest. NaN is ignored.

    `extremes` are the lowest and highest of the values, for a caller that has them already.

    >>> find_sentinel(np.array([1.2, 99.0, 1.4])), find_sentinel(np.array([97.0, 99.0, 92.0]))
    (99.0, None)
    """
    if not values.size:
        return None
    if extremes is None:
        extremes = np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)])
    for sign, extreme in zip((-1, 1), extremes.tolist(), strict=True):
        if (code := _code_at_end(values, sign, extreme, tolerance)) is not None:
            return code
    return None


def _code_at_end(values: np.ndarray, sign: int, extreme: float, tolerance: float) -> float | None:
    """`sign` is −1 for the lowest values and 1 for the highest."""
    for depth in range(MOST_CODES):
        code = _as_code(extreme, tolerance)
        # A wind from 99° may be the lowest in its column, but a code of two digits lies above the data.
        if code is None or (sign < 0 < code < 100):
            return None
        rest = values[np.isfinite(values) & (sign * values.astype(float) < sign * extreme)].astype(float)
        if not rest.size:
            # A column of one value is a column of gaps only if that value is negative.
            return code if code < 0 and depth == 0 and sign < 0 else None
        nearest = rest.max() if sign > 0 else rest.min()
        if abs(extreme - nearest) > _least_distance(code, int((values == extreme).sum()), rest):
            return code
        extreme = float(nearest)
    return None


def _as_code(value: float, tolerance: float) -> float | None:
    distances = np.abs(_KNOWN - value)
    nearest = float(_KNOWN[distances.argmin()])
    if distances.min() <= tolerance * abs(nearest):
        return nearest
    return value if _HUGE < abs(value) < np.inf else None


def _least_distance(code: float, count: int, rest: np.ndarray) -> float:
    """A true 999 hPa has neighbours close by; -9999 beside reflectances of 0 to 10000 has none."""
    if code > 0 and count < FEW_REPEATS:
        spread = 2 * np.ptp(rest)
    else:
        low, high = np.quantile(rest, [0.02, 0.98])
        spread = 0.5 * (high - low)
    # Percentages reach 99 in earnest, so the rest must lie below half of it.
    share = 0.5 if 0 < code < 100 else 0.25
    return max(float(spread), share * abs(code))
