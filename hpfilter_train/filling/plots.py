"""Pictures of series and their fits."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from hpfilter_train.atomic import atomic_write
from hpfilter_train.data.series import Series
from hpfilter_train.methods.scoring import Z95

SHOWN_STEPS = 200
# So many fit beside one panel.
LABEL_CHARACTERS = 20
# A ratio that spans at least two of the ticks 1, 2, 5 and 10.
NARROWEST_LOG_RANGE = 6


def busiest_stretch(cells: np.ndarray) -> slice:
    """The `SHOWN_STEPS` steps with the most changes in `cells [T]`, since more cannot be told apart."""
    changes = np.r_[0, np.diff(cells.astype(int)) != 0].cumsum()
    start = int((changes[SHOWN_STEPS:] - changes[:-SHOWN_STEPS]).argmax()) if len(cells) > SHOWN_STEPS else 0
    return slice(start, min(start + SHOWN_STEPS, len(cells)))


def time_axis(series: Series, row: int) -> np.ndarray:
    times = series.times * series.step.size if series.dates is None else series.dates
    return times if times.ndim == 1 else times[row]


def draw_fit(
    axes: Axes,
    name: str,
    times: np.ndarray,
    values: np.ndarray,
    fit: np.ndarray,
    std: np.ndarray | None = None,
    hidden: np.ndarray | None = None,
) -> None:
    if std is not None:
        axes.fill_between(times, fit - Z95 * std, fit + Z95 * std, color="C0", alpha=0.15, lw=0, label="95% interval")
    axes.plot(times, fit, color="C0", lw=1.3, label="reconstruction")
    axes.plot(times, values, ".", color="0.15", ms=5, label="observed")
    if hidden is not None:
        axes.plot(times, hidden, "o", color="C3", mfc="none", ms=5, label="hidden")
    # A name with dollar signs is not a formula.
    axes.set_ylabel(textwrap.fill(str(name), LABEL_CHARACTERS), parse_math=False)
    if times.dtype.kind == "M":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))


def draw_rejected(axes: Axes, times: np.ndarray, readings: np.ndarray) -> None:
    """A reading far off the curve is marked at the edge, or it would flatten the curve."""
    low, high = axes.get_ylim()
    shown = readings.clip(low - (high - low) / 2, high + (high - low) / 2)
    axes.plot(times, np.where(shown == readings, shown, np.nan), "x", color="C3", ms=5, label="rejected")
    for marker, is_beyond in (("^", readings > shown), ("v", readings < shown)):
        axes.plot(times[is_beyond], shown[is_beyond], marker, color="C3", ms=5)


def use_log_scale(axes: Axes) -> None:
    """With a few labelled ticks in plain numbers, however narrow or wide the range of what has been drawn."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    margin = max(1, np.sqrt(NARROWEST_LOG_RANGE * low / high))
    axes.set_ylim(low / margin, high * margin)
    within_decades = (1, 2, 5) if high / low < 30 else (1, 3) if high / low < 300 else (1,)
    axes.yaxis.set_major_locator(LogLocator(subs=within_decades, numticks=6))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with atomic_write(path) as staged:
        figure.savefig(staged, dpi=110)
