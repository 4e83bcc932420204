"""A file in, the same file out without gaps."""

from collections.abc import Callable
from pathlib import Path

import torch

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.choice import Model, choose_method, require_compatible
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.pipeline import prepare_job
from hpfilter_train.filling.reading import open_files
from hpfilter_train.io.destination import Destination, files_read
from hpfilter_train.io.files import describe_guesses, find_files
from hpfilter_train.io.layers import Summary
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.overwriting import require_writable
from hpfilter_train.methods.method import explain

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def fill_file(
    pattern: str,
    destination: Destination,
    read_options: ReadOptions,
    options: FillOptions,
    *,
    model: Model,
    device: torch.device,
    plot: Path | None,
    say: Callable[[str], None],
) -> Summary:
    require_compatible(options, model)
    paths = find_files(pattern)
    destination.check(paths, read_options)
    if plot is not None:
        if plot.suffix.lower() not in PICTURE_SUFFIXES:
            raise InputError(f"Cannot draw to {plot}. Give {spelled('plot')} a name that ends in .png, .svg or .pdf.")
        require_writable(plot, files_read(paths, read_options), destination.overwrite)

    notes: list[str] = []
    source = open_files(pattern, read_options, model, notes)
    if notes:
        say(describe_guesses(notes))
    if model is None:
        say(f"Time counts in steps of {source.timeline.step}, the median step.")

    job = prepare_job(source, choose_method(options, model, source, device), options)
    for line in explain(job.method).lines:
        say(line)
    summary = destination.write(source.map(job))

    if plot is not None:
        # Matplotlib takes a second to import.
        from hpfilter_train.filling.picture import plot_fill

        plot_fill(source.preview(), job, plot)
    return summary
