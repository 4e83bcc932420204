"""A run's plots: observed, hidden and reconstructed values over the learned weights and alpha."""

import math
import re
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.data.splits import Holdout
from hpfilter_train.filling import plots
from hpfilter_train.models.trained import TrainedModel

PLOTS = 3
# One for each channel of a plot.
_COLORS = ("C2", "C1", "C4")


def plot_tests(folder: Path, model: TrainedModel, test: Holdout, fill: Estimate) -> list[Path]:
    """`test` is normalised, and `fill` is in the data's own units."""
    folder.mkdir(exist_ok=True)
    paths = []
    for number, (row, channels) in enumerate(_subjects(test)):
        path = folder / f"reconstruction{number}.png"
        plots.save(
            _figure(model, test, _within_bounds(fill.map(itemgetter(row)), model.profile.quantities), row, channels),
            path,
        )
        paths.append(path)
    return paths


def _subjects(test: Holdout) -> Iterator[tuple[int, np.ndarray]]:
    """A row and some channels for each plot: series from all over the data, or else further channels of the same."""
    hidden = test.hidden
    rows = np.flatnonzero(hidden.any((1, 2)))
    pages = math.ceil(hidden.shape[2] / len(_COLORS))
    if len(rows) >= PLOTS:
        middles = (2 * np.arange(PLOTS) + 1) * len(rows) // (2 * PLOTS)
        choices = [(row, 0) for row in rows[middles]]
    else:
        choices = [(row, page) for page in range(pages) for row in rows][:PLOTS]
    for row, page in choices:
        scored_first = np.argsort(~hidden[row].any(0), kind="stable")
        start = page * len(_COLORS)
        yield int(row), scored_first[start : start + len(_COLORS)]


def _within_bounds(fill: Estimate, quantities: Quantities) -> Estimate:
    """In the network's channels, where an angle is a cosine and a sine, and a total is its rate."""
    limits = []
    for quantity in (quantities.each[origin] for origin in quantities.origins):
        of_kind = {
            Kind.ANGLE: (-1, 1),
            Kind.TOTAL: (0, math.inf),
            Kind.AMOUNT: (max(quantity.low, 0), quantity.high),
        }
        limits.append(of_kind.get(quantity.kind, (quantity.low, quantity.high)))
    low, high = np.transpose(limits)
    return fill.map_curves(lambda curve: curve.clip(low, high), fill.std)


def _figure(model: TrainedModel, test: Holdout, fill: Estimate, row: int, channels: np.ndarray) -> Figure:
    assert fill.lower is not None
    assert fill.upper is not None
    one = test.take(slice(row, row + 1))
    length = one.series.length_of_each()[0]
    shown = plots.busiest_stretch(one.hidden[0, :length, channels[0]])
    times = plots.time_axis(test.series, row)[shown]
    names = model.profile.channels
    decisions = model.decisions(one.series)
    heights = [2.0] * len(channels) + [1.3] * len(decisions)
    figure = Figure((11, 0.8 + 0.95 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    upper, lower = panels[: len(channels)], panels[len(channels) :]

    scaling = model.profile.normalization
    observed = scaling.undo(one.series.values[0, shown])
    hidden = scaling.undo(one.target[0, shown])
    for axes, at in zip(upper, channels, strict=True):
        ends = fill.lower[shown, at], fill.upper[shown, at]
        axes.fill_between(times, *ends, color="C0", alpha=0.15, lw=0, label="95% interval")
        plots.draw_fit(axes, names[at], times, observed[:, at], fill.mean[shown, at], hidden=hidden[:, at])
    upper[0].set_title(f"Series {test.series.label(row)}", loc="left", parse_math=False)
    _add_legend(upper[0])

    for axes, (name, decision) in zip(lower, decisions.items(), strict=True):
        style = "-"
        if name == "weights":
            # Only an observation has a weight.
            decision = np.where(one.series.observed, decision, np.nan)
            style = "."
        for color, at in zip(_COLORS, channels, strict=False):
            axes.plot(times, decision[0, shown, at], style, color=color, lw=1, label=names[at].replace("$", r"\$"))
        axes.set_ylabel(re.sub(r"alpha(?=\d)", "alpha, order ", name))
        plots.use_log_scale(axes)
    if decisions:
        _add_legend(lower[0])
    return figure


def _add_legend(axes: Axes) -> None:
    axes.legend(ncols=4, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.95), fontsize="small")
