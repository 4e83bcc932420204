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
# Any other value is suspect if it comes this often, and lies this many widths of the others away from them.
FEWEST_REPEATS, FAR = 4, 2
# The same for a value that comes only twice, and for 0, at which a machine may honestly rest.
VERY_FAR = 10
# A machine is in each of its two states for this share of the time, in so many spells, and off below this share of on.
LEAST_STATE_SHARE, FEWEST_SPELLS, OFF_SHARE = 0.15, 4, 0.05
# With fewer distinct values, a channel may be one of codes.
FEWEST_DISTINCT = 8
# Sorting a cube's block would take too long, so it is thinned by a prime step, which meets every date and pixel row.
MOST_SEARCHED, THINNING = 1 << 20, 37


def find_sentinels(values: np.ndarray, series: np.ndarray) -> list[float]:
    """The well-known stand-ins, and any other repeated value that lies far from the rest. NaN is ignored.

    `series` numbers each value's series, and broadcasts to their shape.

    >>> find_sentinels(np.r_[np.arange(20.0), [255] * 4, -9999], np.zeros(1))
    [-9999.0, 255.0]
    """
    found = []
    while (code := find_sentinel(values)) is not None:
        is_code = np.isclose(values, code, rtol=1e-6)
        found.append(float(values[is_code][0]))
        values = np.where(is_code, np.nan, values)
    series, is_table = np.broadcast_to(series, values.shape), values.ndim == 1
    if values.size > MOST_SEARCHED:
        values, series = values.flat[::THINNING], series.flat[::THINNING]
    for value in _isolated_repeats(values[np.isfinite(values)]):
        # A series that never changes, such as a country's area, may lie anywhere.
        is_own = np.isin(series, series[values == value]) & np.isfinite(values)
        own = values[is_own][np.argsort(series[is_own], kind="stable")]
        # In an image, a 0 that comes and goes is a cloud.
        if (own != value).any() and not (is_table and _is_on_or_off(own, value)):
            found.append(value)
    return sorted(found)


def _is_on_or_off(values: np.ndarray, value: float) -> bool:
    """Whether `value` is a state to which a machine keeps returning. That is a round number, unlike 255 or 3276.7."""
    is_value = values == value
    off, on = sorted([value, float(np.median(np.abs(values[~is_value])))])
    recurs = is_value.mean() >= LEAST_STATE_SHARE and np.sum(is_value[1:] & ~is_value[:-1]) >= FEWEST_SPELLS
    return bool(recurs and 0 <= off < OFF_SHARE * on and np.isclose(float(f"{value:.2g}"), value))


def _isolated_repeats(values: np.ndarray) -> list[float]:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= FEWEST_DISTINCT:
        return []
    distinct = distinct.astype(float)
    # Of distinct values, so that neither the stand-ins nor a dry season's zeros set the width.
    outer = max(1, len(distinct) // 20)
    low, high = distinct[outer], distinct[-1 - outer]
    if len(distinct) > 2 * FEWEST_DISTINCT and outer < MOST_CODES:
        low, high = distinct[MOST_CODES], distinct[-1 - MOST_CODES]
    widths_away = np.maximum(low - distinct, distinct - high) / (high - low)
    needed = np.where((counts < FEWEST_REPEATS) | (distinct == 0), VERY_FAR, FAR)
    steps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    nearest = np.minimum(steps[:-1], steps[1:]) / (high - low)
    is_suspect = (counts > 1) & (widths_away > needed) & (nearest > 1)
    # The only negative value of a concentration needs no such distance.
    is_lone_negative = distinct[0] <= -1 and distinct[1] >= 0 and counts[0] >= FEWEST_REPEATS
    is_suspect[0] |= is_lone_negative and steps[1] > 2 * VERY_FAR * np.median(steps) and nearest[0] > 1 / VERY_FAR
    return distinct[is_suspect & (2 * counts < len(values))].tolist()


def find_sentinel(values: np.ndarray, tolerance: float = 1e-7) -> float | None:
    """A value at either end of `values` that is a well-known stand-in and lies far from the rest. NaN is ignored.

    >>> find_sentinel(np.array([1.2, 99.0, 1.4])), find_sentinel(np.array([97.0, 99.0, 92.0]))
    (99.0, None)
    """
    if not values.size:
        return None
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
