"""Recognises numbers that files use in place of a missing value."""

import numpy as np

_NINES = [float(f"{'9' * digits}{tail}") for digits in range(3, 9) for tail in ("", ".9", ".99", ".999")]
_LIMITS = [6999.0, 7999.0, 8888.0, 32767.0, 32768.0, 65535.0, 2.0**31 - 1, 2.0**31, 2.0**32 - 1]
_KNOWN = np.array([*_NINES, *_LIMITS, *(-value for value in (*_NINES, *_LIMITS, 99.0, 99.9, 99.99, 888.0, 999.25))])
_HUGE = 1e19


def find_sentinel(values: np.ndarray, tolerance: float = 1e-7, extremes: np.ndarray | None = None) -> float | None:
    """The extreme of `values`, if it is a well-known stand-in and lies far from the rest. NaN is ignored."""
    if not values.size:
        return None
    if extremes is None:
        extremes = np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)])
    for sign, extreme in zip((-1, 1), extremes.tolist(), strict=True):
        known = _KNOWN[np.abs(_KNOWN - extreme) <= tolerance * np.abs(_KNOWN)]
        if not len(known) and not _HUGE < abs(extreme) < np.inf:
            continue
        value = float(known[np.abs(known - extreme).argmin()]) if len(known) else extreme
        rest = values[np.isfinite(values) & (values != extreme)].astype(float)
        if not rest.size:
            return value if value < 0 else None
        # A true 999 hPa has neighbours close by; -9999 beside reflectances of 0 to 10000 has none.
        low, high = np.quantile(rest, [0.02, 0.98])
        distance = sign * (extreme - (rest.max() if sign > 0 else rest.min()))
        # A heavy tail may end in one 999 by chance.
        lone = value > 0 and (values == extreme).sum() < 5
        if distance > max(2 * np.ptp(rest) if lone else 0.5 * (high - low), 0.25 * abs(value)):
            return value
    return None
