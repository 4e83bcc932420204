"""A run's plots: observed, hidden and reconstructed values over the learned weights and alpha."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hpfilter_train.data.splits import Holdout
from hpfilter_train.filling import plots
from hpfilter_train.models.trained import TrainedModel

PLOTS, CHANNELS_PER_PLOT = 3, 3


def plot_tests(folder: Path, model: TrainedModel, test: Holdout, fit: np.ndarray, std: np.ndarray) -> list[Path]:
    folder.mkdir(exist_ok=True)
    scaling, paths = model.profile.normalization, []
    candidates = np.flatnonzero(test.hidden.any((1, 2)))
    for number in range(min(PLOTS, len(candidates) * -(-len(model.channels) // CHANNELS_PER_PLOT))):
        # Series from all over the data; if there are too few, further channels of the same ones.
        spread = (2 * number + 1) * len(candidates) // (2 * PLOTS)
        row = int(candidates[spread if len(candidates) >= PLOTS else number % len(candidates)])
        one = test.take(slice(row, row + 1))
        ranked = np.argsort(~one.hidden[0].any(0), kind="stable")
        turn = number // len(candidates)
        channels = ranked[turn * CHANNELS_PER_PLOT :][:CHANNELS_PER_PLOT]
        shown = plots.busiest_stretch(one.hidden[0, : one.series.length_of_each()[0], channels[0]])
        times, parts = plots.time_axis(test.series, row)[shown], model.decisions(one.series)
        heights = [2] * len(channels) + [1] * len(parts)
        figure = Figure((11, 0.8 + 0.95 * sum(heights)), layout="constrained")
        panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        values, curve, hidden = (scaling.undo(x[shown]) for x in (one.series.values[0], fit[row], one.target[0]))
        for axes, at in zip(panels, channels, strict=False):
            band = std[row, shown, at] * scaling.scale[at]
            plots.draw_fit(axes, model.channels[at], times, values[:, at], curve[:, at], band, hidden[:, at])
        for axes, (name, part) in zip(panels[len(channels) :], parts.items(), strict=True):
            part = np.where(one.series.observed, part, np.nan) if name == "weights" else part
            for color, at in zip(("C2", "C1", "C4"), channels, strict=False):
                style = "." if name == "weights" else "-"
                axes.semilogy(
                    times, part[0, shown, at], style, color=color, lw=1, label=model.channels[at].replace("$", r"\$")
                )
            axes.set_ylabel(name)
            axes.minorticks_off()
        for axes in (panels[0], *panels[len(channels) :][:1]):
            axes.legend(ncols=4, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.95), fontsize="small")
        panels[0].set_title(f"Series {test.series.label(row)}", loc="left", parse_math=False)
        paths.append(folder / f"reconstruction{number}.png")
        plots.save(figure, paths[-1])
    return paths
