"""From a path or pattern to its content, and from content to a Source."""

import glob
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.stack import Stack
from hpfilter_train.io.formats import SUFFIXES, CubeFormat, format_of
from hpfilter_train.io.options import ReadOptions, shorten
from hpfilter_train.io.source import Source
from hpfilter_train.io.tables.joining import joined
from hpfilter_train.io.tables.sheet import Sheet
from hpfilter_train.io.tables.source import TableSource
from hpfilter_train.io.tables.table import Table

# Cells and names, before any of them has a meaning.
Content = Sheet | Stack


def find_files(pattern: str | Path) -> list[Path]:
    """A file, a Zarr store, the files in a folder, or those that match a pattern."""
    path = Path(pattern).expanduser()
    if path.is_dir() and path.suffix.lower() != ".zarr":
        visible = (one for one in path.iterdir() if not one.name.startswith("."))
        found = sorted(one for one in visible if one.name.lower().endswith(SUFFIXES))
    elif path.exists():
        found = [path]
    else:
        found = sorted(map(Path, glob.glob(str(path), recursive=True)))
    if not found:
        problem = "holds no file of a known format" if path.is_dir() else "does not exist"
        raise InputError(f"{pattern} {problem}. Give a file, a folder, or a pattern in quotes such as 'data/*.csv'.")
    if len({format_of(one) for one in found}) > 1:
        raise InputError(f"{pattern} covers files of several formats. Narrow it with a pattern such as 'data/*.csv'.")
    return found


@contextmanager
def reading(what: str | Path) -> Iterator[None]:
    """Each library has its own errors for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else None
        reason = reason or (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot read {what}: {reason}. Check that it is complete, readable and of the format that its name says."
        ) from error


def read_files(paths: list[Path], options: ReadOptions, notes: list[str]) -> Content:
    file_format = format_of(paths[0])
    if isinstance(file_format, CubeFormat):
        with reading(shorten(paths, 1)):
            return file_format.read(paths, options, notes)
    sheets = []
    for path in paths:
        with reading(path):
            sheets.append(file_format.read(path, options, notes))
    return sheets[0] if len(sheets) == 1 else joined(sheets, paths)


def names_in(content: Content) -> list[Hashable]:
    return list(content.frame.columns if isinstance(content, Sheet) else content.pieces[0].variables)


def interpret(content: Content, options: ReadOptions, notes: list[str]) -> Source:
    """Give the columns or variables their roles. What had to be guessed is added to `notes`."""
    if isinstance(content, Sheet):
        return TableSource(Table(content, options, notes))
    # These need the geo extra.
    from hpfilter_train.io.cubes.cube import Cube
    from hpfilter_train.io.cubes.source import CubeSource

    return CubeSource(Cube(content, options, notes))


def describe_guesses(notes: list[str]) -> str:
    return f"Guessed: {'; '.join(dict.fromkeys(notes))}."


def read_series(pattern: str, options: ReadOptions, max_series: int | None = None) -> Series:
    notes: list[str] = []
    source = interpret(read_files(find_files(pattern), options, notes), options, notes)
    series = source.sample(max_series)
    if notes:
        print(describe_guesses(notes))
    print(
        f"Read {len(series)} of {len(source)} series, with up to {series.values.shape[1]} times; the step is "
        f"{series.step}."
    )
    return series
