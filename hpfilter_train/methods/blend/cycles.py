"""A series' usual day, week or year, or a period that it shows by itself."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from hpfilter_train.data.profile import FEWEST_STEPS_PER_CYCLE, YEAR
from hpfilter_train.methods.blend.curves import NO_SMOOTHING, against_outliers, linear, robust, smooth
from hpfilter_train.methods.blend.panel import Panel

CALENDAR = {"daily": 1.0, "weekly": 7.0, "yearly": YEAR}
# A cycle needs this many steps in a turn, and this many turns.
FEWEST_STEPS, FEWEST_TURNS = FEWEST_STEPS_PER_CYCLE, 1.5
# A turn is cut into at most this many phases; a year, whose dates do not repeat, into fewer.
MOST_PHASES = 2016  # a week of five-minute steps
FEWEST_SEASONS, MOST_SEASONS = 12, 48
# Of order 1 and 2, for the curve through the seasons.
SEASON_ALPHAS = (0.7, 6.0)
# A period of the series' own needs this autocorrelation, and this many turns.
LEAST_CORRELATION, FEWEST_OWN_TURNS = 0.2, 3
MOST_SEARCHED_COLUMNS = 64
# It is the first peak with this share of the strongest one's height, and is refined on peaks up to this many turns on.
STRONG_PEAK, MOST_REFINING_TURNS = 0.8, 32
# Within this many turns of a whole multiple of a calendar cycle, it is that cycle again.
SAME_PERIOD = 0.02
# Longer steps, in days, fall on no regular weekday.
LONGEST_WEEKDAY_STEP = 1.01
# A season is unseen if this many of the year's half-months in a row are.
HALF_MONTHS, UNSEEN_HALF_MONTHS = 24, 4
# The choices for smoothing a cycle from phase to phase.
PHASE_ALPHAS = (1e-3, 0.1, 1.0, 10.0, 100.0, 3000.0)
# Times of day, as directions on a clock, count as one if their mean is this long. Else they get this many phases.
SAME_TIME_OF_DAY, THIN_DAY_STEPS = 0.8, 12.0
# A cycle recurs if its turns agree by this many standard errors or, since few turns cannot, with this correlation.
LEAST_EVIDENCE, CLOSE_AGREEMENT = 3.0, 0.85
# That is judged on so many of the first turns, each cut into at most so many phases.
TESTED_TURNS, TESTED_PHASES = 400, 24


@dataclass(frozen=True)
class Cycle:
    name: str
    steps: float  # in a turn
    days: float | None = None  # in a turn, if it follows the calendar
    pooled: bool = False  # whether it is too thinly sampled to follow from turn to turn

    def turns(self, panel: Panel) -> np.ndarray:
        """`[1 or N, T]`, since some start of a turn."""
        return panel.times / self.steps if self.days is None or panel.days is None else panel.days / self.days


def find_cycles(panel: Panel) -> list[Cycle]:
    """Those of the calendar that the panel can show, and one of its own if it has that; from the shortest."""
    cycles = _calendar_cycles(panel)
    if panel.positions is None and panel.is_regular:
        period = _own_period(panel)
        if period is not None and not any(_is_multiple(period, cycle) for cycle in cycles):
            cycles.append(Cycle(f"{period:.4g}-step", period))
    return sorted(cycles, key=lambda cycle: cycle.steps)


def _calendar_cycles(panel: Panel) -> list[Cycle]:
    if panel.days is None or panel.days.shape[1] < 2:
        return []
    span = np.median(panel.days[:, -1] - panel.days[:, 0])
    step = float(np.median(np.diff(panel.days)))
    cycles = {}
    for name, period in CALENDAR.items():
        if step > 0 and period / step >= FEWEST_STEPS and span >= FEWEST_TURNS * period:
            cycles[name] = Cycle(name, period / step, period, pooled=period == YEAR)
    if not panel.is_regular and _has_several_times_of_day(panel.days):
        cycles.pop("daily", None)
        cycles = {"daily": Cycle("daily", THIN_DAY_STEPS, 1.0, pooled=True)} | cycles
    if not panel.is_regular or step > LONGEST_WEEKDAY_STEP:
        # Overpasses and other irregular dates have no weekday.
        cycles.pop("weekly", None)
    return list(cycles.values())


def _is_multiple(period: float, cycle: Cycle) -> bool:
    turns = period / cycle.steps
    return abs(turns - max(round(turns), 1)) < SAME_PERIOD


def _has_several_times_of_day(days: np.ndarray) -> bool:
    """As a satellite's morning and evening passes have, or readings taken by hand."""
    return bool(np.abs(np.exp(2j * np.pi * days).mean(axis=1)).mean() < SAME_TIME_OF_DAY)


def _own_period(panel: Panel) -> float | None:
    """The first strong peak of the autocorrelation, to a fraction of a step."""
    values = panel.values[: max(1, MOST_SEARCHED_COLUMNS // panel.values.shape[2])]
    times = panel.times[: len(values)]
    steps = values.shape[1]
    longest = steps // FEWEST_OWN_TURNS
    if longest < 2 * FEWEST_STEPS:
        return None
    detrended = np.nan_to_num(values - smooth(values, times, (longest / 4) ** 2))
    size = fft.next_fast_len(2 * steps, real=True)
    power = (np.abs(fft.rfft(detrended, size, axis=1)) ** 2).sum(axis=(0, 2))
    covariance = fft.irfft(power, size)[:steps]
    correlation = covariance / max(covariance[0], 1e-30)
    # A peak counts by how far it rises from the trough before it, which slow drift does not give.
    rise = np.minimum(correlation, (correlation - np.minimum.accumulate(correlation)) / 2)[:longest]
    inner = rise[1:-1]
    is_peak = (inner >= rise[:-2]) & (inner > rise[2:])
    peaks = np.flatnonzero(is_peak & (inner > STRONG_PEAK * rise.max())) + 1
    if not len(peaks) or rise.max() < LEAST_CORRELATION or peaks[0] < FEWEST_STEPS:
        return None
    period = float(peaks[0] + correlation[peaks[0] : peaks[0] * 5 // 4 + 1].argmax())
    # Later peaks fix the period more finely.
    turns = 2
    while (turns + 1) * period < steps / 2 and turns <= MOST_REFINING_TURNS:
        start = round((turns - 0.25) * period)
        stop = round((turns + 0.25) * period) + 1
        period = (start + int(correlation[start:stop].argmax())) / turns
        turns *= 2
    return period


def recurring(cycles: list[Cycle], panel: Panel) -> list[Cycle]:
    """Those whose turns are more alike than by chance, once the calendar's shorter cycles are taken out."""
    rows = slice(None, None, len(panel.values) * panel.channel_count // MOST_SEARCHED_COLUMNS + 1)
    panel = panel.part(rows, slice(None)).of_channels
    values, found = panel.values, []
    for cycle in sorted(cycles, key=lambda cycle: cycle.days is None):
        rest = values - smooth(values, panel.times, cycle.steps**2)
        if _turns_agree(rest, cycle.turns(panel), min(round(cycle.steps), TESTED_PHASES)):
            found.append(cycle)
        values = values - cyclic_mean(values, panel, [cycle], TESTED_TURNS)
    return found


def _turns_agree(values: np.ndarray, turns: np.ndarray, phases: int) -> bool:
    """Chen and Qin's test of a mean vector, which allows for any correlation within a turn."""
    bins = np.rint((turns - turns[:, :1]) * phases).astype(int)
    count = int(np.clip((bins.max() + 1) // phases, 2, TESTED_TURNS))
    means, weights = (
        cells[:, :-1].reshape(len(values), count, phases, -1)
        for cells in _binned(values, bins.clip(max=count * phases), count * phases + 1)
    )
    is_seen = weights > 0
    level = means.sum(axis=2, keepdims=True) / is_seen.sum(axis=2, keepdims=True).clip(1)
    shapes = np.where(is_seen, means - level, 0).swapaxes(0, 1).reshape(count, -1)
    products = shapes @ shapes.T
    # The size of each turn in the phases that another shows too.
    pairs, sizes = np.triu_indices(count, 1), np.sqrt(shapes**2 @ (shapes != 0).T)
    by_chance, at_most = np.linalg.norm(products[pairs]), (sizes * sizes.T)[pairs].sum()
    return bool(products[pairs].sum() > min(LEAST_EVIDENCE * by_chance, CLOSE_AGREEMENT * at_most))


def drifting_cycle(values: np.ndarray, panel: Panel, cycle: Cycle, memory: float) -> np.ndarray:
    """Each phase of the cycle, smoothed over some `memory` turns on either side."""
    phases = min(round(cycle.steps), MOST_PHASES)
    position = cycle.turns(panel)
    position = (position - np.floor(position[:, :1])) * phases
    # Shifted, so that regular steps fall on whole phases.
    position = (position - position[:, :1] % 1).round(4)
    turns = int(position.max()) // phases + 2
    bins = np.rint(position).astype(int)
    means, counts = _binned(values, bins, turns * phases)
    count, _, channels = values.shape
    by_turn = (count, turns, phases * channels)
    by_phase = np.where(counts > 0, means, np.nan).reshape(by_turn)
    profile = robust(by_phase, np.arange(float(turns))[None], memory**2 * 0.6, weights=counts.reshape(by_turn))
    # A phase that is never observed lies on the line between its neighbours.
    never = np.tile(counts.reshape(by_turn).sum(axis=1, keepdims=True) == 0, (1, turns, 1))
    profile = profile.reshape(means.shape)
    if never.any():
        profile = linear(np.where(never.reshape(means.shape), np.nan, profile), np.arange(float(turns * phases))[None])
    alpha, gain = _repeatable_part(means.reshape(count, turns, phases, -1), counts.reshape(count, turns, phases, -1))
    profile = smooth(profile, np.arange(float(turns * phases))[None], NO_SMOOTHING, alpha)
    return gain * _looked_up(profile, position)


def _repeatable_part(means: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The alpha and the factor `[N, 1, C]` with which the even turns best predict the odd ones, and these those."""
    halves = []
    for parity in (0, 1):
        total = counts[:, parity::2].sum(axis=1)
        halves.append((means * counts)[:, parity::2].sum(axis=1) / np.where(total > 0, total, np.nan))
    given, wanted = np.concatenate(halves), np.concatenate(halves[::-1])
    phases = np.arange(float(given.shape[1]))[None]

    def over_both_halves(cells: np.ndarray) -> np.ndarray:
        return np.nansum(cells, axis=1, keepdims=True).reshape(2, len(means), 1, -1).sum(axis=0)

    gains, explained = [], []
    for alpha in PHASE_ALPHAS:
        profile = np.where(np.isnan(wanted), 0, smooth(given, phases, NO_SMOOTHING, alpha))
        shared, own = over_both_halves(profile * wanted), over_both_halves(profile**2)
        gains.append(np.clip(shared / (own + 1e-12), 0, 1))
        explained.append(gains[-1] * (2 * shared - gains[-1] * own))
    best = np.argmax(explained, axis=0)
    gain = np.choose(best, gains)
    # All turns together have half the noise of either half.
    return np.take(PHASE_ALPHAS, best) / 2, 2 * gain / (1 + gain)


def usual_season(values: np.ndarray, panel: Panel, cycle: Cycle, weights: np.ndarray | None = None) -> np.ndarray:
    """The robust mean of all years at each time of the year. It crosses a season that is never seen without a peak."""
    seasons = int(np.clip(round(cycle.steps), FEWEST_SEASONS, MOST_SEASONS))
    position = cycle.turns(panel) % 1 * seasons
    bins = np.rint(position).astype(int) % seasons
    margin = seasons // 2
    around = np.arange(-margin, seasons + margin + 1)
    times = around[None] * (MOST_SEASONS / seasons)

    def fit_with(weights: np.ndarray | None) -> np.ndarray:
        means, counts = _binned(values, bins, seasons, weights)
        means, counts = means[:, around % seasons], counts[:, around % seasons]
        curve = smooth(means, times, *SEASON_ALPHAS, weights=counts)
        # A stiff curve would carry the slopes at the ends of an unseen season on, and bulge there.
        curve = linear(np.where(counts > 0, curve, np.nan), times)
        return _looked_up(curve, position + margin)

    robust_weights = against_outliers(values - fit_with(weights))
    return fit_with(robust_weights if weights is None else robust_weights * weights)


def _shows_seasons(days: np.ndarray) -> bool:
    if np.median(days[:, -1] - days[:, 0]) < FEWEST_TURNS * YEAR:
        return False
    return bool(np.median(np.diff(days)) < UNSEEN_HALF_MONTHS * YEAR / HALF_MONTHS)


def in_unseen_season(panel: Panel, cells: tuple[np.ndarray, ...]) -> np.ndarray:
    """Whether each of the cells lies in a time of the year, two months or longer, that its column never shows."""
    series, step, channel = cells
    if panel.days is None or not _shows_seasons(panel.days):
        return np.zeros(len(series), bool)
    bins = (panel.days / YEAR % 1 * HALF_MONTHS).astype(int)
    never = _binned(panel.values, bins, HALF_MONTHS)[1] == 0
    shifts = range(UNSEEN_HALF_MONTHS)
    starts = np.all([np.roll(never, -shift, axis=1) for shift in shifts], axis=0)
    unseen = np.any([np.roll(starts, shift, axis=1) for shift in shifts], axis=0)
    return unseen[series, bins[0 if panel.shares_times else series, step], channel]


def _binned(
    values: np.ndarray, bins: np.ndarray, count: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted means `[N, count, C]` of the observations in each of `bins [1 or N, T]`, and their weights."""
    observed = ~np.isnan(values)
    weights = observed.astype(np.float32) if weights is None else observed * weights
    sums = _sums_in_bins(np.where(observed, values, 0) * weights, bins, count)
    totals = _sums_in_bins(weights, bins, count)
    return (sums / np.maximum(totals, 1e-30)).astype(np.float32), totals.astype(np.float32)


def _sums_in_bins(cells: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    series, _, channels = cells.shape
    if len(bins) == 1 and count <= MOST_SEASONS:
        # With few bins that all series share, a matrix product is quicker than counting.
        is_in_bin = (bins == np.arange(count)[:, None]).astype(np.float32)
        return (cells[..., 0] @ is_in_bin.T)[..., None] if channels == 1 else is_in_bin @ cells
    rows = np.arange(series)[:, None] * count + bins
    index = rows[..., None] * channels + np.arange(channels)
    return np.bincount(index.ravel(), cells.ravel(), series * count * channels).reshape(series, count, channels)


def _looked_up(curve: np.ndarray, position: np.ndarray) -> np.ndarray:
    """`curve [N, bins, C]` at the fractional bins `position [1 or N, T]`."""
    left = position.astype(int)
    share = (position - left).astype(np.float32)[..., None]
    if len(position) == 1:
        below, above = curve.take(left[0], axis=1), curve.take(left[0] + 1, axis=1)
    else:
        rows = np.arange(len(curve))[:, None]
        below, above = curve[rows, left], curve[rows, left + 1]
    return below + share * (above - below)


def cyclic_mean(values: np.ndarray, panel: Panel, cycles: list[Cycle], memory: float) -> np.ndarray:
    """The sum of all `cycles`, without the level around which they swing."""
    total = np.zeros_like(values)
    short = [cycle for cycle in cycles if not cycle.pooled]
    for cycle in cycles:
        rest = values - total
        rest = rest - smooth(rest, panel.times, cycle.steps**2)
        if cycle.pooled:
            total += usual_season(rest, panel, cycle)
        else:
            # A longer cycle only adds to the shortest, and needs more turns to tell itself from chance.
            total += drifting_cycle(rest, panel, cycle, memory if cycle is short[0] else 2 * memory)
    return total
