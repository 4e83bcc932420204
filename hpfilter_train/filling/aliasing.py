"""A grid takes the values at its own times. One that is coarser than the data must not skip a cycle or an amount."""

import numpy as np
from scipy.ndimage import median_filter

from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.data.series import Series, Step
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.grid import spacing_of
from hpfilter_train.filling.notes import step_as_option
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.timeline import Timeline, length_of

# A grid is coarser from this many of the data's steps. Business days are 1.4 days apart.
COARSER = 1.5
# A cycle is a peak in the spectrum with this share of the variance, this many times as high as the median of the
# frequencies around it. The data must hold it this many times.
LEAST_SHARE, PEAK_HEIGHT, AROUND, FEWEST_CYCLES = 0.02, 20, 21, 3
MOST_SERIES, MOST_STEPS = 32, 1 << 17


def require_nothing_skipped(options: FillOptions, timeline: Timeline, sample: Series, quantities: Quantities) -> None:
    assert options.every is not None
    steps = spacing_of(options.every, timeline, "every").length / length_of(timeline.step)
    if steps < COARSER:
        return
    # Whoever sets the stiffness of a smooth curve has chosen which cycles it keeps.
    is_filtered = options.smooth and (options.period is not None or options.alpha is not None)
    for index, quantity in enumerate(quantities):
        if quantity.kind is Kind.AMOUNT:
            skipped = f"most of the amounts in {quantity.name!r}"
        elif quantity.kind is Kind.PLAIN and not is_filtered and (cycle := _short_cycle(sample, index, 2 * steps)):
            length = Step(cycle * timeline.step.size, timeline.step.unit)
            skipped = f"the cycle of {length.roughly()} in {quantity.name!r}"
        else:
            continue
        raise InputError(
            f"{spelled('every', options.every)} takes only the values at its own times, which would skip {skipped}: "
            f"the data come every {timeline.step}. {_remedy(options, timeline)}"
        )


def _remedy(options: FillOptions, timeline: Timeline) -> str:
    periods = f"{spelled('mean', options.every)} or {spelled('sum', options.every)}"
    if not options.against_periods:
        return f"Use {periods} in its place for one figure for each period, or choose a shorter step."
    return (
        f"Use {spelled('every', step_as_option(timeline))} in its place. For one figure for each period, then fill "
        f"that output with {periods}, and without {' and '.join(map(spelled, options.against_periods))}."
    )


def _short_cycle(sample: Series, channel: int, longest: float) -> float | None:
    """The length in steps of the strongest cycle up to the `longest`, if most of the fuller series show one."""
    counts = sample.observed[..., channel].sum(axis=1)
    rows = np.argsort(-counts, kind="stable")[:MOST_SERIES]
    rows = rows[counts[rows] >= AROUND]
    times = np.broadcast_to(sample.times, sample.values.shape[:2])
    found = [cycle for row in rows if (cycle := _peak(times[row], sample.values[row, :, channel], longest))]
    return float(np.median(found)) if 2 * len(found) > len(rows) else None


def _peak(times: np.ndarray, values: np.ndarray, longest: float) -> float | None:
    """In the periodogram of the interpolated series."""
    times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    even = np.interp(times[0] + np.arange(min(int(times[-1] - times[0]) + 1, MOST_STEPS)), times, values)
    power = np.abs(np.fft.rfft((even - even.mean()) * np.hanning(len(even)))) ** 2
    # The window spreads a cycle over three frequencies.
    with_neighbours = power + np.r_[0, power[:-1]] + np.r_[power[1:], 0]
    is_peak = (with_neighbours > LEAST_SHARE * power.sum()) & (power > PEAK_HEIGHT * median_filter(power, AROUND))
    is_peak &= (power > np.r_[np.inf, power[:-1]]) & (power >= np.r_[power[1:], 0])
    is_peak &= np.arange(len(power)) >= max(FEWEST_CYCLES, round(len(even) / longest))
    return len(even) / int(np.where(is_peak, power, 0).argmax()) if is_peak.any() else None
