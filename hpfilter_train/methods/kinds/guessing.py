"""The kind of a channel, where its name and its values leave little doubt."""

import re

import numpy as np

from hpfilter_train.data.quantities import DEGREES, RADIANS, Kind

_DIRECTION = re.compile(
    r"\b(w?dir|direction|winddir|winddirection|wd|wdd|mwd|drct|heading|bearing|azimuth|course|cog|yaw|lon|lng"
    r"|longitude|windrichtung)\b"
    # Before another word, as in "long term" and "long wave", this is no longitude.
    r"|\blong($| deg| rad\b| dd\b)"
)
# The spread of a direction is no direction, and DIR is also direct sunlight.
_NO_DIRECTION = re.compile(r"\b(std|stdev|sd|sigma|var|spread|error|err|sw|rad(?=iation)\w+|solar|irradiance)\b")
_CODE = re.compile(r"\b(code|state|status|mode|class|category|flag)\b")
_TOTAL = re.compile(r"\b(total|cum|cumulative|accumulated|meter|counter|odometer)\b")
# Total cholesterol in mg/dL is a concentration, however long it rises. Degree days are a cumulative temperature.
_LEVEL = re.compile(r"\b(temp|temperature|pressure|humidity|concentration|price|pp[mb]|[mun]?(g|mol) ([dm] ?)?l)\b")
_SUMMED = re.compile(r"\b(cum|cumulative|accumulated)\b")

# Rounded radians reach a little beyond the circle, as 6.29 does.
ROUNDING = 1.002
FEWEST_OBSERVATIONS = 10
MOST_CODES = 32
# One series of a total has risen this often, or less often if its name says so too.
FEWEST_RISES, FEWEST_NAMED_RISES = 40, 5
# Its only falls are resets: rare, and to a small share of the reading before.
RISES_PER_RESET, AFTER_RESET = 20, 0.1
# What a meter counts comes and goes: its rises deviate by this share of their mean. A level that drifts is steadier.
LEAST_UNEVENNESS = 0.2
LEAST_ZEROS = 0.3


def guess_kind(name: str, cells: np.ndarray) -> Kind:
    """For one channel `[N, T]` with NaN in its gaps.

    >>> guess_kind("wind_dir", np.array([[350.0, np.nan, 10.0]])).value
    'angle'
    """
    observed = cells[~np.isnan(cells)]
    if not observed.size or observed.min() == observed.max():
        return Kind.PLAIN
    words = _words(name)
    if _is_direction(words, observed):
        return Kind.ANGLE
    if _is_code(words, observed):
        return Kind.CODE
    if observed.min() < 0:
        return Kind.PLAIN
    if _is_total(words, cells):
        return Kind.TOTAL
    if observed.size >= FEWEST_OBSERVATIONS and np.mean(observed == 0) >= LEAST_ZEROS:
        return Kind.AMOUNT
    return Kind.PLAIN


def guess_turn(name: str, observed: np.ndarray) -> float:
    """The full circle of an angle. Small fractions are radians, unless the name says degrees."""
    says_degrees = "°" in name or re.search(r"\bdeg", _words(name))
    if says_degrees or not observed.size or _are_whole(observed) or np.abs(observed).max() > RADIANS * ROUNDING:
        return DEGREES
    return RADIANS


def _words(name: str) -> str:
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", name)
    return " ".join(re.findall(r"[a-z]+", spaced.casefold()))


def _are_whole(observed: np.ndarray) -> bool:
    return bool((observed == np.round(observed)).all())


def _is_direction(words: str, observed: np.ndarray) -> bool:
    if not _DIRECTION.search(words) or _NO_DIRECTION.search(words):
        return False
    turn = guess_turn(words, observed)
    highest = turn / 2 if observed.min() < 0 else turn
    fits_circle = np.abs(observed).max() <= highest * ROUNDING
    # Within half a turn the straight way is the short way already.
    return bool(fits_circle and np.ptp(observed) > turn / 2 and np.mean(observed == 0) < LEAST_ZEROS)


def _is_code(words: str, observed: np.ndarray) -> bool:
    if _CODE.search(words):
        return _are_whole(observed) and len(np.unique(observed)) <= min(MOST_CODES, observed.size / 2)
    if observed.size < FEWEST_OBSERVATIONS or observed.max() != 1:
        return False
    return bool(np.isin(observed, (0, 1)).all())


def _is_total(words: str, cells: np.ndarray) -> bool:
    if _LEVEL.search(words) and not _SUMMED.search(words):
        return False
    is_named = _TOTAL.search(words) is not None
    is_observed = ~np.isnan(cells)
    observed = cells[is_observed]
    series = np.arange(len(cells)).repeat(is_observed.sum(axis=1))
    same_series = series[1:] == series[:-1]
    before = observed[:-1][same_series]
    after = observed[1:][same_series]
    rises = np.bincount(series[1:][same_series][after > before], minlength=1)
    falls = after < before
    # Many short series that rise together, as pixels do in spring, show no more than one of them.
    if rises.max() < (FEWEST_NAMED_RISES if is_named else FEWEST_RISES):
        return False
    if falls.sum() * RISES_PER_RESET > rises.sum() or (after[falls] > AFTER_RESET * before[falls]).any():
        return False
    return bool(is_named or falls.any() or _rises_unevenly(cells))


def _rises_unevenly(cells: np.ndarray) -> bool:
    """From one step to the next, since the rise across a gap is larger for any quantity."""
    steps = np.diff(cells, axis=1)
    steps = steps[~np.isnan(steps)]
    return bool(steps.size and steps.std() > LEAST_UNEVENNESS * steps.mean())
