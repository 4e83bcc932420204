"""The picture of `fill --plot`: each channel around its longest gap, and for an image, maps before and after."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.gaps import gap_ends
from hpfilter_train.data.series import Series
from hpfilter_train.filling import plots
from hpfilter_train.filling.pipeline import FillJob

# With few channels, the next longest gaps make up this many panels. With many, the panels go side by side.
FEWEST_PANELS, MOST_IN_COLUMN = 4, 12
# A panel shows the gap's own length on either side of it, and at least this many steps.
LEAST_MARGIN = 40
MAPPED_DATES = 4
WIDTH, PANEL_HEIGHT, MAPS_HEIGHT = 12, 1.7, 5.5


def plot_fill(series: Series, job: FillJob, path: Path) -> None:
    clock = np.stack([plots.time_axis(series, row) for row in range(1 if series.times.ndim == 1 else len(series))])
    estimate = job.place(series, job.estimate(series), clock.squeeze(0) if len(clock) == 1 else clock, None).estimate
    if not job.layers.smooth:
        estimate = estimate.map_curves(lambda curve: np.where(series.observed, series.values, curve), estimate.std)
    gaps = longest_gaps(series, job.layers.smooth)
    columns = math.ceil(math.sqrt(len(gaps) / MOST_IN_COLUMN))
    rows = math.ceil(len(gaps) / columns)
    heights = [0.5 + PANEL_HEIGHT * rows]
    if series.positions is not None:
        heights.append(MAPS_HEIGHT)
    figure = Figure((WIDTH * (1 + columns) / 2, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for index, (row, steps, channel) in enumerate(gaps):
        _draw_gap(parts[0].add_subplot(rows, columns, index + 1), series, estimate, row, steps, channel)
    parts[0].legend(*figure.axes[0].get_legend_handles_labels(), ncols=4, frameon=False, loc="outside upper right")
    if series.positions is not None:
        _draw_maps(parts[1], series, series.positions, estimate)
    plots.save(figure, path)


def longest_gaps(series: Series, smooth: bool = False) -> list[tuple[int, slice, int]]:
    """The series, the steps to show and the channel of each panel. A channel that does not change gets none."""
    steps = np.arange(series.values.shape[1])
    observed = series.observed
    before, after = gap_ends(observed, steps)
    is_real = series.real_steps()[..., None]
    after = np.minimum(after, series.length_of_each()[:, None, None] - 1)
    lengths = np.where(is_real & observed.any(axis=1, keepdims=True), after - before, -1)
    # Gaps that hold a rejected reading come first.
    priority = 0 if series.rejected is None else len(steps) * ~np.isnan(series.rejected)
    ranks = np.where(lengths < 0, -1, lengths + priority)
    has_gaps = (lengths > 0).any(axis=(0, 1))
    channels = np.flatnonzero(has_gaps if has_gaps.any() and not smooth else observed.any(axis=(0, 1)))
    panels = []
    for channel in channels:
        for rank in range(math.ceil(FEWEST_PANELS / len(channels))):
            row, step = np.unravel_index(ranks[..., channel].argmax(), lengths.shape[:2])
            length = int(lengths[row, step, channel])
            if rank and ranks[row, step, channel] <= 0:
                break
            margin = max(length, LEAST_MARGIN)
            first, last = before[row, step, channel], after[row, step, channel]
            shown = slice(max(first - margin, 0), min(last + margin + 1, series.length_of_each()[row]))
            panels.append((int(row), shown, int(channel)))
            # Other series that are missing then would show the same gap again.
            ranks[:, shown, channel] = -1
    return panels


def _draw_gap(axes: Axes, series: Series, estimate: Estimate, row: int, steps: slice, channel: int) -> None:
    cells = (row, steps, channel)
    times = plots.time_axis(series, row)[steps]
    if estimate.lower is not None and estimate.upper is not None:
        axes.fill_between(
            times,
            estimate.lower[cells],
            estimate.upper[cells],
            color="C0",
            alpha=0.15,
            lw=0,
            label="prediction interval",
        )
    std = estimate.std[cells] if estimate.std is not None and estimate.lower is None else None
    plots.draw_fit(axes, series.channels[channel], times, series.values[cells], estimate.mean[cells], std)
    if series.rejected is not None:
        plots.draw_rejected(axes, times, series.rejected[cells])
    if series.ids is not None:
        axes.set_title(series.label(row), loc="left", fontsize="medium", parse_math=False)


def _draw_maps(figure: SubFigure, series: Series, positions: np.ndarray, estimate: Estimate) -> None:
    """The dates that are nearest to half clear, each in another channel while there are more."""
    has_data = series.observed.any(axis=(1, 2))
    clear_share = series.observed[has_data].mean(axis=(0, 2))
    dates = np.sort(np.argsort(np.abs(clear_share - 0.5), kind="stable")[:MAPPED_DATES])
    grid = figure.subplots(2, len(dates), squeeze=False)
    for index, date in enumerate(dates):
        channel = index % len(series.channels)
        before = series.values[:, date, channel]
        after = np.where(np.isnan(before), estimate.mean[:, date, channel], before)
        low, high = np.quantile(after[~np.isnan(after)], [0.02, 0.98]) if np.isfinite(after).any() else (0, 1)
        for axes, cells in zip(grid[:, index], (before, after), strict=True):
            image = np.full(positions.max(axis=0) + 1, np.nan)
            image[tuple(positions.T)] = cells
            axes.imshow(image, vmin=low, vmax=high, interpolation="nearest")
            axes.set(xticks=[], yticks=[], facecolor="0.85")
        when = str(plots.time_axis(series, 0)[date])[:10]
        grid[0, index].set_title(f"{series.channels[channel]}, {when}", fontsize="medium", parse_math=False)
    grid[0, 0].set_ylabel("before")
    grid[1, 0].set_ylabel("after")
