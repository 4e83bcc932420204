"""A file in, the same file out without gaps."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.choice import Model, as_requested, choose_method, require_compatible
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.filling.periods import periods_of
from hpfilter_train.filling.pipeline import layers_of, prepare_job
from hpfilter_train.filling.reading import open_files, screening_of_run
from hpfilter_train.filling.since import window_and_grid
from hpfilter_train.io.destination import Destination, files_read
from hpfilter_train.io.files import describe_guesses, find_files
from hpfilter_train.io.formats import excel
from hpfilter_train.io.layers import Summary
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.overwriting import require_writable
from hpfilter_train.io.tables.grid_rows import GridRows
from hpfilter_train.io.tables.source import TableSource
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
    source = as_requested(source, screening_of_run(options, model, pattern), model)
    if source.is_screened:
        # GeoTIFFs get further files beside them.
        destination.layers = replace(destination.layers, rejected=True)
        destination.check(paths, read_options)
    if notes:
        say(describe_guesses(notes))
    if model is None:
        say(f"Time counts in steps of {source.timeline.step}, the median step.")

    if destination.path.suffix.lower() in excel.SUFFIXES and isinstance(source, TableSource):
        _require_room_in_worksheet(source, options, model)
    job = prepare_job(source, choose_method(options, model, source, device), options, model)
    for line in explain(job.method).lines:
        say(line)
    summary = destination.write(source.map(job))

    if plot is not None:
        # Matplotlib takes a second to import.
        from hpfilter_train.filling.picture import plot_fill

        plot_fill(source.preview(), job, plot)
    return summary


def _require_room_in_worksheet(source: TableSource, options: FillOptions, model: Model) -> None:
    table, layers = source.table, replace(layers_of(options, model), rejected=source.is_screened)
    rows = len(table.sheet.frame)
    window, grid = window_and_grid(options, source.timeline, source.longest_grid(layers))
    clock = table.timeline.clock[table.timeline.slot] if grid is None else GridRows(table, grid, window).clock
    rows = int(window.holds(clock).sum()) + (rows - len(table.rows) if window.is_whole else 0)
    if periods := periods_of(options, source.timeline, source.longest_grid(layers), window):
        rows = int(window.holds(GridRows(table, periods.starts, window).clock).sum())
    if table.wide is None:
        excel.require_room(rows, len(source.names) + len(source.channels) * len(layers.suffixes))
    else:
        series = len(table.wide.sheet.frame)
        excel.require_room(series, rows // series * (1 + len(layers.suffixes)))
