"""One module for each file format.

A module lists its `SUFFIXES`. A table format has `read(path, options, notes) -> Sheet` and `write(sheet, path)`, and
sets `TEXT` if it stores numbers as text. A cube format sets `CUBE`, and has `read(paths, options, notes) -> Stack`
and `write(result, path, compute)`. Modules import heavy libraries inside their functions.
"""

import glob
import importlib
import importlib.util
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions, folded, shorten
from hpfilter_train.io.tables.sheet import Sheet
from hpfilter_train.io.tables.table import Table

if TYPE_CHECKING:
    from hpfilter_train.io.cubes.cube import Cube
    from hpfilter_train.io.cubes.stack import Stack


@cache
def _formats() -> dict[str, Any]:
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    return {suffix: module for module in modules for suffix in module.SUFFIXES}


def format_of(path: Path) -> Any:
    module = next((module for suffix, module in _formats().items() if path.name.lower().endswith(suffix)), None)
    if module is None:
        raise InputError(f"The format of {path} is unknown. Use a name that ends in one of: {', '.join(_formats())}.")
    for library in getattr(module, "NEEDS", ()):
        if importlib.util.find_spec(library) is None:
            raise InputError(f"{path} needs {library}, from the geo extra. Run `pip install 'hpfilter-train[geo]'`.")
    return module


def is_cube(module: Any) -> bool:
    return getattr(module, "CUBE", False)


def find_files(pattern: str | Path) -> list[Path]:
    """A file, a Zarr store, the files in a folder, or those that match a pattern."""
    path = Path(pattern).expanduser()
    if path.is_dir() and path.suffix.lower() != ".zarr":
        found = sorted(
            one for one in path.iterdir() if one.name.lower().endswith(tuple(_formats())) and one.name[0] != "."
        )
    else:
        found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))
    if not found:
        problem = "holds no file of a known format" if path.is_dir() else "does not exist"
        raise InputError(f"{pattern} {problem}. Give a file, a folder, or a pattern in quotes such as 'data/*.csv'.")
    if len({format_of(one) for one in found}) > 1:
        raise InputError(f"{pattern} covers files of several formats. Narrow it with a pattern such as 'data/*.csv'.")
    return found


@contextmanager
def reading(source: Any) -> Iterator[None]:
    """Each library has its own errors for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot read {source}: {reason}. Check that it is complete, readable and of the format that its name says."
        ) from error


def read_files(paths: list[Path], options: ReadOptions, notes: list[str]) -> "Sheet | Stack":
    module = format_of(paths[0])
    if is_cube(module):
        with reading(shorten(paths, 1)):
            return module.read(paths, options, notes)
    sheets = []
    for path in paths:
        with reading(path):
            sheets.append(module.read(path, options, notes))
    return sheets[0] if len(sheets) == 1 else _joined(sheets, paths)


def _joined(sheets: list[Sheet], paths: list[Path]) -> Sheet:
    first = sheets[0]
    names = {folded(name): name for name in first.frame.columns}
    for sheet, path in zip(sheets, paths, strict=True):
        if sheet.rejected is not None:
            raise InputError(f"{path} numbers its own series, so it cannot be joined with others. Give one file.")
        if different := names.keys() ^ set(map(folded, sheet.frame.columns)):
            raise InputError(
                f"{path} and {paths[0]} differ in the columns {shorten(sorted(different))}. Fill them apart."
            )
    frame = pd.concat(
        [sheet.frame.rename(columns=lambda name: names[folded(name)]) for sheet in sheets], ignore_index=True
    )
    labels = (
        [path.name for path in paths] if len({path.name for path in paths}) == len(paths) else list(map(str, paths))
    )
    files = np.repeat(np.array(labels, object), [len(sheet.frame) for sheet in sheets])
    return Sheet(frame, np.concatenate([sheet.rows for sheet in sheets]), files, first.delimiter)


def interpret(content: "Sheet | Stack", options: ReadOptions, notes: list[str]) -> "Table | Cube":
    if isinstance(content, Sheet):
        return Table(content, options, notes)
    from hpfilter_train.io.cubes.cube import Cube

    return Cube(content, options, notes)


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
