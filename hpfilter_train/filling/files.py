"""A file in, the same file out without gaps."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpfilter_train.atomic import atomic_write
from hpfilter_train.errors import InputError
from hpfilter_train.filling.filler import Filler
from hpfilter_train.filling.outcome import Summary
from hpfilter_train.filling.sources import open_source
from hpfilter_train.filling.tables import fill_table
from hpfilter_train.io import formats
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.overwriting import require_writable
from hpfilter_train.io.tables.output import cleaned
from hpfilter_train.io.tables.table import Table

SAMPLED_SERIES = 512


def fill_file(
    pattern: str,
    output: Path,
    options: ReadOptions,
    filler: Filler,
    say: Callable[[str], None],
    *,
    overwrite: bool = False,
    plot: Path | None = None,
    scheduler: str | None = None,
) -> Summary:
    paths = formats.find_files(pattern)
    reader = formats.format_of(paths[0])
    folder = not output.suffix and formats.is_cube(reader)
    writer = formats.format_of(output.with_suffix(".tif") if folder else output)
    if formats.is_cube(reader) != formats.is_cube(writer) or (
        hasattr(writer, "ONLY_FROM_ITSELF") and writer is not reader
    ):
        raise InputError(f"{paths[0].name} cannot be written as {output.name}. Give the output the input's ending.")
    if scheduler and not formats.is_cube(reader):
        raise InputError("Only cubes are filled on a cluster. Leave out --scheduler for a table.")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw to {plot}. Give --plot a name that ends in .png, .svg or .pdf.")
    sidecars = writer.sidecars(output, filler.options.layers) if hasattr(writer, "sidecars") else []
    inputs = [*paths, *(Path(str(one)) for one in (options.dates, options.quality) if os.path.isfile(str(one)))]
    for target in [output, *sidecars, *([plot] if plot else [])]:
        require_writable(target, inputs, overwrite)

    notes: list[str] = []
    source = open_source(pattern, options, filler.model, notes)
    if notes:
        say(formats.describe_guesses(notes))
    step = source.timeline.step if filler.model is None else filler.model.profile.step
    say(
        f"Alpha counts time in steps of {step}, the "
        f"{'median step' if filler.model is None else 'step of the training data'}."
    )
    sample = None
    if filler.needs_sample or plot:
        with formats.reading(pattern):
            filler.study(sample := source.sample(SAMPLED_SERIES))
    with atomic_write(output.absolute()) as staged:
        if isinstance(source, Table):
            summary = _write_table(source, filler, writer, staged)
        else:
            summary = _write_cube(source, filler, writer, staged, scheduler)
        for sidecar in sidecars:
            os.replace(staged.with_name(sidecar.name), sidecar)
    if plot and sample is not None:
        # Matplotlib takes a second to import.
        from hpfilter_train.filling.picture import plot_fill

        plot_fill(sample, filler, plot)
    return summary


def _write_table(table: Table, filler: Filler, writer: Any, path: Path) -> Summary:
    text, sheet = getattr(writer, "TEXT", False), table.sheet
    frame, summary = fill_table(table, filler, cleaned(table, text), text)
    verbatim = [name for name in sheet.frame.columns if sheet.delimiter and name not in sheet.extra.get("added", ())]
    extra = sheet.extra | {"verbatim": verbatim, "regridded": filler.options.every is not None}
    writer.write(replace(sheet, frame=frame, extra=extra), path)
    return summary


def _write_cube(cube: Any, filler: Filler, writer: Any, path: Path, scheduler: str | None) -> Summary:
    from hpfilter_train.filling.cubes import CubeJob, running
    from hpfilter_train.io.cubes import blocks

    job = CubeJob(cube, filler)
    with running(scheduler) as compute, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        (tally := Path(scratch) / "tally").mkdir()
        try:
            if job.plan.rereads > blocks.MOST_REREADS:
                dataset = blocks.staged(cube.stack, job.plan, cube.reader.inputs, Path(scratch) / "copy", compute)
            else:
                dataset = blocks.chunked(cube.stack, job.plan.shape)
            writer.write(job.build(dataset, tally), path, compute)
        except InputError:
            raise
        except (RuntimeError, ValueError, TypeError) as error:
            # A damaged chunk shows only now, as an error of whichever library reads it.
            raise InputError(
                f"Cannot fill this cube: {error}. Check that the input is complete and the disk has space."
            ) from error
        return job.summary(tally)
