"""What goes wrong with time stamps: two-digit years, a clock that was reset, and the hour that autumn repeats."""

from datetime import date

import numpy as np
import pandas as pd

# A two-digit year lies at most about this many years ahead.
YEARS_AHEAD = 10
# This share of a series' stamps is stray if a pause of so many steps, spans of the rest and seconds cuts it off.
STRAY_SHARE, STRAY_STEPS, STRAY_SPANS, STRAY_SECONDS = 0.05, 50_000, 2, 366 * 86400
# One zone for each of the common rules for summer time.
ZONES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/New_York",
    "Australia/Sydney",
    "America/Santiago",
)
# In a file that is sorted by time, at most this share of the rows steps back.
MOST_DISORDER = 0.1


def in_their_century(stamps: np.ndarray) -> np.ndarray:
    """Stamps whose years had two digits, within the last 90 years or so, and without tearing a run of years apart.

    >>> in_their_century(np.array(["2060-03-01", "1979-01-01"], "datetime64[D]")).astype(str).tolist()
    ['1960-03-01', '1979-01-01']
    """
    months = stamps.astype("datetime64[M]")
    years = months.astype(int) // 12 + 1970
    ends = date.today().year + YEARS_AHEAD + np.array(sorted(range(-YEARS_AHEAD, 90), key=abs))
    end = ends[np.isin(ends % 100, years % 100).argmin()]
    full_years = end - (end - years) % 100
    return months + 12 * (full_years - years) + (stamps - months)


def describe_stray(stray: np.generic, nearest: np.generic) -> str:
    texts = [str(time).removesuffix(".000000").replace("T", " ") for time in (stray, nearest)]
    return "The time {} lies far from the others, of which the nearest is {}.".format(*texts)


def stray_pause(clock: np.ndarray, starts: np.ndarray) -> tuple[np.generic, np.generic] | None:
    """A time far from the rest of its series, and the nearest of that rest. Each series begins at its `starts`."""
    times = (clock - clock[0]) / np.timedelta64(1, "s") if clock.dtype.kind == "M" else clock
    pauses = np.diff(times)
    pauses[starts[1:-1] - 1] = 0
    for before in np.flatnonzero(pauses > STRAY_SECONDS):
        number = np.searchsorted(starts, before, "right") - 1
        early, late = times[starts[number] : before + 1], times[before + 1 : starts[number + 1]]
        few, rest = sorted((early, late), key=len)
        if len(rest) <= 2 or len(few) > max(1, STRAY_SHARE * len(rest)):
            continue
        if pauses[before] > max(STRAY_SPANS * np.ptp(rest), STRAY_STEPS * np.median(np.diff(rest))):
            return (clock[before], clock[before + 1]) if few is early else (clock[before + 1], clock[before])
    return None


def find_clock_change(wall: np.ndarray, series: np.ndarray) -> tuple[int, str] | None:
    """A row whose local time comes again when the clocks go back, and a zone in which they do so then."""
    again = _comes_again(wall, series)
    if again.mean() > MOST_DISORDER:
        again = pd.DataFrame({"wall": wall, "series": series}).duplicated().to_numpy()
    rows = np.flatnonzero(again)
    for zone in ZONES if len(rows) else ():
        local = pd.DatetimeIndex(wall[rows]).tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward")
        # Where rows repeat all along, they do so in that hour too.
        if local.hasnans and local.notna().sum() < MOST_DISORDER * len(wall):
            return int(rows[local.isna().argmax()]), zone
    return None


def zone_offsets(wall: np.ndarray, series: np.ndarray, zone: str) -> np.ndarray:
    """How far each local time is ahead of UTC; NaT if the zone skips it. The rows' order tells the two hours apart."""
    local = pd.DatetimeIndex(wall)
    twice = local.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
    is_summer = np.ones(len(wall), bool)
    if twice.any():
        rows = np.flatnonzero(twice)[:: _direction(wall, series)]
        nights = [series[rows], wall[rows].astype("datetime64[D]")]
        latest = pd.Series(wall[rows]).groupby(nights).shift().groupby(nights).cummax()
        is_summer[rows] = ~(latest >= wall[rows]).groupby(nights).cummax()
    return wall - local.tz_localize(zone, ambiguous=is_summer, nonexistent="NaT").tz_convert(None).to_numpy()


def _direction(wall: np.ndarray, series: np.ndarray) -> int:
    """−1 if the newest rows come first."""
    steps = np.diff(wall[np.argsort(series, kind="stable")]).astype(np.int64)
    return -1 if (steps < 0).sum() > (steps > 0).sum() else 1


def _comes_again(wall: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The rows that are no later than the one before them in their series."""
    order = np.argsort(series, kind="stable")[:: _direction(wall, series)]
    again = np.zeros(len(wall), bool)
    again[order[1:]] = (np.diff(wall[order]).astype(np.int64) <= 0) & (np.diff(series[order]) == 0)
    return again
