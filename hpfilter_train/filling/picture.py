"""The picture of `fill --plot`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hpfilter_train.data.series import Series
from hpfilter_train.filling import plots
from hpfilter_train.filling.pipeline import FillJob

PANELS = 6


def plot_fill(sample: Series, job: FillJob, path: Path) -> None:
    """A few series, each with the channels that have the most gaps."""
    usable = np.flatnonzero(sample.observed.any((1, 2)))
    series = sample.take(np.unique(usable[np.linspace(0, len(usable) - 1, 3).astype(int)]))
    clock = np.stack([plots.time_axis(series, row) for row in range(len(series))])
    estimate = job.place(series, job.estimate(series), clock, None).estimate
    counts = series.observed.sum(1)
    chosen = [
        (row, channel)
        for row in range(len(series))
        for channel in [at for at in np.argsort(counts[row], kind="stable") if counts[row, at]][: PANELS // len(series)]
    ]
    figure = Figure((11, 0.6 + 1.8 * len(chosen)), layout="constrained")
    for axes, (row, channel) in zip(figure.subplots(len(chosen), squeeze=False)[:, 0], chosen, strict=True):
        shown = plots.busiest_stretch(series.observed[row, : series.length_of_each()[row], channel])
        cells = (row, shown, channel)
        std = None if estimate.std is None else estimate.std[cells]
        plots.draw_fit(
            axes, series.channels[channel], clock[row, shown], series.values[cells], estimate.mean[cells], std
        )
        if series.ids is not None:
            axes.set_title(series.label(row), loc="left", fontsize="medium", parse_math=False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), ncols=3, frameon=False, loc="outside upper right")
    plots.save(figure, path)
