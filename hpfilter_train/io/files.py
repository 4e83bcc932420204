"""From a path or pattern to its content, and from content to a Source."""

import glob
from collections.abc import Hashable
from pathlib import Path

from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.rasters.paths import READ_SUFFIXES
from hpfilter_train.io.cubes.stored import StoredCube
from hpfilter_train.io.formats import SUFFIXES, CubeFormat, format_of, netcdf, parquet, zarr_store
from hpfilter_train.io.options import ReadOptions, shorten
from hpfilter_train.io.problems import reading
from hpfilter_train.io.repeats import combined_by_kind
from hpfilter_train.io.samples import training_sample
from hpfilter_train.io.source import Source
from hpfilter_train.io.tables.joining import joined
from hpfilter_train.io.tables.sheet import Sheet
from hpfilter_train.io.tables.source import TableSource
from hpfilter_train.io.tables.table import Table

# Cells and names, before any of them has a meaning.
Content = Sheet | StoredCube


def find_files(pattern: str | Path) -> list[Path]:
    """A file, a store, the files in a folder, or those that match a pattern."""
    path = Path(pattern).expanduser()
    if path.is_dir() and not _is_store(path):
        found = _files_in(path)
    elif path.exists():
        found = [path]
    else:
        matches = map(Path, glob.glob(str(path), recursive=True))
        found = sorted({one for match in matches for one in _expanded(match)})
        found = _rasters_among(found) or found
    if not found:
        problem = "holds no file of a known format" if path.is_dir() else "does not exist"
        raise InputError(f"{pattern} {problem}. Give a file, a folder, or a pattern in quotes such as 'data/*.csv'.")
    if len({format_of(one) for one in found}) > 1:
        raise InputError(f"{pattern} covers files of several formats. Narrow it with a pattern such as 'data/*.csv'.")
    return found


def _is_store(folder: Path) -> bool:
    """Whether a folder is one input, and no collection of them."""
    return folder.suffix.lower() in zarr_store.SUFFIXES or parquet.is_dataset(folder)


def _expanded(match: Path) -> list[Path]:
    """A pattern may match the folders of scenes."""
    return _files_in(match) if match.is_dir() and not _is_store(match) else [match]


def _files_in(folder: Path) -> list[Path]:
    """Those of a known format. If it has none of its own, the rasters below it, as in a folder for each scene."""
    known = [path for path in _visible_in(folder) if path.name.lower().endswith(SUFFIXES)]
    return _rasters_among(known) or known or _rasters_below(folder, seen=set())


def _rasters_below(folder: Path, seen: set[Path]) -> list[Path]:
    # A link may lead back up.
    seen.add(folder.resolve())
    found = []
    for path in _visible_in(folder):
        if path.is_dir() and path.resolve() not in seen:
            found += _rasters_below(path, seen)
        elif _is_raster(path):
            found.append(path)
    return found


def _rasters_among(paths: list[Path]) -> list[Path]:
    """Scenes come with metadata, pictures and lists of dates, which are no input. Other cubes might be."""
    rasters = [path for path in paths if _is_raster(path)]
    has_other_cubes = any(path.name.lower().endswith((*netcdf.SUFFIXES, *zarr_store.SUFFIXES)) for path in paths)
    return rasters if len(rasters) > 1 and not has_other_cubes else []


def _is_raster(path: Path) -> bool:
    # Sentinel-2's masks in QI_DATA are no bands, and their names hold no date.
    return path.suffix.lower() in READ_SUFFIXES and not path.name.startswith("MSK_")


def _visible_in(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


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
    if isinstance(content, Sheet):
        return list(content.frame.columns)
    from hpfilter_train.io.cubes.bands import Bands

    return list(dict.fromkeys([*content.dataset.variables, *Bands.of(content).all_names]))


def interpret(content: Content, options: ReadOptions, notes: list[str]) -> Source:
    """Give the columns or variables their roles. What had to be guessed is added to `notes`."""
    if isinstance(content, Sheet):
        return combined_by_kind(TableSource(Table(content, options, notes)))
    # These need the geo extra.
    from hpfilter_train.io.cubes.cube import Cube
    from hpfilter_train.io.cubes.source import CubeSource

    return combined_by_kind(CubeSource(Cube(content, options, notes)))


def describe_guesses(notes: list[str]) -> str:
    return f"Guessed: {'; '.join(dict.fromkeys(notes))}."


def read_series(pattern: str, options: ReadOptions, max_series: int | None = None, neighbours: bool = False) -> Series:
    notes: list[str] = []
    source = interpret(read_files(find_files(pattern), options, notes), options, notes)
    series = training_sample(source, max_series, neighbours)
    if notes:
        print(describe_guesses(notes))
    print(
        f"Read {len(series)} of {len(source)} series, with up to {series.values.shape[1]} times; the step is "
        f"{series.step}."
    )
    return series
