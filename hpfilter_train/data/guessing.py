"""The kind of a channel, where its values, or its name and its values, make that clear."""

import re
from dataclasses import replace

import numpy as np

from hpfilter_train.data.quantities import DEGREES, RADIANS, Kind, Quantity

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
# An angle of any name has crossed the end of its circle this often in each direction.
FEWEST_CROSSINGS = 3
# A code of any name leaves most numbers in its range unused, and this share of its changes leap over those.
LEAST_FAR = 0.1
# Or it has a few states, which it keeps this often from step to step, and this share of its changes skip a state.
MOST_STATES, LEAST_PERSISTENCE, LEAST_JUMPS = 8, 0.6, 0.25


def guess_kind(name: str, cells: np.ndarray) -> Kind:
    """For one channel `[N, T]` with NaN in its gaps.

    >>> guess_kind("wind_dir", np.array([[350.0, np.nan, 10.0]])).value
    'angle'
    """
    observed = cells[~np.isnan(cells)]
    if not observed.size or observed.min() == observed.max():
        return Kind.PLAIN
    words = _words(name)
    if _is_direction(words, observed, cells):
        return Kind.ANGLE
    if _is_code(words, observed, cells):
        return Kind.CODE
    if observed.min() < 0:
        return Kind.PLAIN
    if _is_total(words, cells):
        return Kind.TOTAL
    if observed.size >= FEWEST_OBSERVATIONS and np.mean(observed == 0) >= LEAST_ZEROS:
        return Kind.AMOUNT
    return Kind.PLAIN


def with_kind(quantity: Quantity, kind: Kind, cells: np.ndarray, turn: float | None = None) -> Quantity:
    """An angle gets the convention of the `cells`."""
    if kind is not Kind.ANGLE:
        return replace(quantity, kind=kind)
    observed = cells[~np.isnan(cells)]
    turn = turn or _guess_turn(quantity.name, observed)
    return replace(quantity, kind=kind, turn=turn, signed=bool((observed < 0).any()))


def _guess_turn(name: str, observed: np.ndarray) -> float:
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


def _pairs(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The observations of consecutive steps."""
    both = ~np.isnan(cells[:, :-1] + cells[:, 1:])
    return cells[:, :-1][both], cells[:, 1:][both]


def _is_direction(words: str, observed: np.ndarray, cells: np.ndarray) -> bool:
    turn = _guess_turn(words, observed)
    highest = turn / 2 if observed.min() < 0 else turn
    fits_circle = np.abs(observed).max() <= highest * ROUNDING
    # Within half a turn the straight way is the short way already.
    if not fits_circle or np.ptp(observed) <= turn / 2 or np.mean(observed == 0) >= LEAST_ZEROS:
        return False
    if _DIRECTION.search(words) and not _NO_DIRECTION.search(words):
        return True
    # Eight points of the compass leave an eighth of the circle open.
    return bool(np.ptp(observed) >= turn * 7 / 8 and _wraps(*_pairs((cells - highest) / turn + 1)))


def _wraps(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the two ends of the range, which is 0 to 1, are neighbours."""
    steps = np.abs(after - before)
    short_steps = np.minimum(steps, np.abs(1 - steps))
    sectors = [np.digitize(cells, (1 / 6, 1 / 3, 2 / 3, 5 / 6)) for cells in (before, after)]
    moves = np.bincount(5 * sectors[0] + sectors[1], minlength=25).reshape(5, 5)
    crossings, stays = moves[0, 4] + moves[4, 0], moves[0, 0] + moves[4, 4]
    # What swings from one end to the other more than it stays is an oscillation.
    if min(moves[0, 4], moves[4, 0]) < FEWEST_CROSSINGS or crossings > 1.5 * stays:
        return False
    # On a line, a value gets from one end to the other no more readily than from an end to the middle.
    low, _, middle, _, high = moves.sum(axis=1)
    via_middle = moves[[0, 4], 2].sum() + moves[2, [0, 4]].sum()
    on_a_line = via_middle * low * high / max((low + high) * middle, 1)
    is_frequent = crossings > 1.3 * on_a_line + 4 * np.sqrt(on_a_line)
    # A machine that switches between about 0 and about 360 makes steps there that it makes nowhere else.
    crosses = steps > 2 / 3
    return bool(is_frequent and not crosses.all() and np.median(short_steps[crosses]) <= 4 * steps[~crosses].mean())


def _is_code(words: str, observed: np.ndarray, cells: np.ndarray) -> bool:
    if not _are_whole(observed):
        return False
    codes, counts = np.unique(observed, return_counts=True)
    if len(codes) > min(MOST_CODES, observed.size / 2):
        return False
    if _CODE.search(words):
        return True
    return observed.size >= FEWEST_OBSERVATIONS and (codes.tolist() == [0, 1] or _jumps(codes, counts, cells))


def _jumps(codes: np.ndarray, counts: np.ndarray, cells: np.ndarray) -> bool:
    """Whether the values come back to a few levels, and do not creep through them as a coarse reading or count does."""
    before, after = (np.searchsorted(codes, values) for values in _pairs(cells))
    changes = before != after
    if changes.sum() < 2 * len(codes):
        return False
    stays = np.bincount(before, ~changes, len(codes)) / np.bincount(before, minlength=len(codes)).clip(1)
    persists = np.quantile(stays, 0.5, method="lower") >= LEAST_PERSISTENCE
    resolution = np.diff(codes).min()
    if len(codes) == 2:
        return bool(persists and resolution > 0.1 * np.abs(codes).max())
    is_far = np.abs(codes[after] - codes[before])[changes] > 3 * resolution
    common = codes[counts >= FEWEST_OBSERVATIONS]
    is_sparse = len(common) > 2 and np.ptp(common) > 3 * len(common) * resolution
    if is_sparse and is_far.mean() >= LEAST_FAR:
        return True
    skips = np.abs(after - before)[changes] > 1
    return bool(persists and len(codes) <= MOST_STATES and np.mean(is_far | skips) >= LEAST_JUMPS)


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
