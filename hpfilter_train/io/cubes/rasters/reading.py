"""Raster files as one lazy cube: a file with a band for each date, a file for each date, or one for each band too."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.cubes.lazy_cells import Window, window_shape
from hpfilter_train.io.cubes.packing import Packing
from hpfilter_train.io.cubes.rasters import names
from hpfilter_train.io.cubes.rasters.alignment import aligned
from hpfilter_train.io.cubes.rasters.georeference import GRID_MAPPING, coordinates_of
from hpfilter_train.io.cubes.rasters.paths import JPEG_2000, READ_SUFFIXES, common_folder
from hpfilter_train.io.cubes.rasters.raster import Raster
from hpfilter_train.io.cubes.rasters.scenes import Piece, RasterCells, Scene, Scenes
from hpfilter_train.io.cubes.stored import StoredCube
from hpfilter_train.io.options import ReadOptions, folded, is_none, is_number, listed, per_channel, shorten
from hpfilter_train.io.problems import reading

TIME = "time"
# The name of the channel in a file with a band for each date.
STACKED = "value"
# A variable's bands, each as its file and its index there.
Sources = list[tuple[Scene, int]]


def read_rasters(paths: Sequence[Path], options: ReadOptions, notes: list[str]) -> StoredCube:
    if list(map(folded, listed(options.time))) != [TIME]:
        options.refuse("time", because=f"a raster's dates come from its names or from {spelled('dates')}")
    folder = common_folder(paths)
    rasters = [_described(path, Path(os.path.abspath(path)).relative_to(folder)) for path in paths]
    if len(paths) == 1:
        return _from_one_file(folder, rasters[0], options, notes)
    grid, windows = aligned(rasters)
    if any(window_shape(window) != (grid.height, grid.width) for window in windows):
        notes.append(f"the files cover different parts of one grid of {grid.height} by {grid.width} pixels")
    stamps = names.stamps_of([names.date_of_file(raster.name) for raster in rasters], "file", options, notes)
    if not options.harmonised:
        names.require_one_offset(names.sentinel_offsets([raster.name for raster in rasters], stamps))
    labels = _band_labels(rasters, stamps, options, notes)
    dates, steps = _steps(rasters, labels, stamps, windows)
    variables = {label: _variable_names(rasters[labels.index(label)], label) for label in set(labels)}
    files = []
    for raster, label, step, window in zip(rasters, labels, steps, windows, strict=True):
        _require_like(raster, rasters[labels.index(label)])
        files.append(Scene(raster, window, [(name, step) for name in variables[label]]))
    return _cube(folder, Scenes(files, grid, has_file_per_band=any(labels)), dates, options, notes)


def _described(path: Path, name: Path) -> Raster:
    with reading(path):
        return Raster.of_file(path, name)


def _from_one_file(folder: Path, raster: Raster, options: ReadOptions, notes: list[str]) -> StoredCube:
    if len({(band.scale, band.offset) for band in raster.bands}) > 1:
        raise InputError(
            f"The bands of {raster.name} have different scales, so they are no dates of one quantity. Rescale them."
        )
    found = [names.date_in(band.description or "") for band in raster.bands]
    dates = names.stamps_of(found, "band", options, notes)
    grid, [window] = aligned([raster])
    scene = Scene(raster, window, [(STACKED, step) for step in range(len(dates))])
    stored = _cube(folder, Scenes([scene], grid), dates, options, notes)
    beside = [layer for layer in options.quality_layers if layer.lower().endswith(READ_SUFFIXES)]
    layers = {layer: _quality_file(Path(layer), raster) for layer in beside}
    return replace(stored, dataset=stored.dataset.assign(layers), borrowed=tuple(layers))


def _quality_file(path: Path, stack: Raster) -> xr.Variable:
    raster = _described(path, path)
    _, windows = aligned([stack, raster])
    if windows[0] != windows[1] or len(raster.bands) != len(stack.bands):
        raise InputError(f"{path} and {stack.name} differ in their extent or number of bands. Make them alike.")
    place = (slice(0, len(raster.bands)), *windows[0])
    cells = RasterCells([Piece(path.absolute(), 0, place)], window_shape(place), raster.dtype, outside=0)
    return cells.as_variable((TIME, "y", "x"), {}, _chunks(raster))


def _band_labels(rasters: list[Raster], stamps: np.ndarray, options: ReadOptions, notes: list[str]) -> list[str]:
    """For each file, the band in its name; or "" for all, if they hold the same bands."""
    paths = [raster.name for raster in rasters]
    unlabelled = [""] * len(paths)
    if is_none(options.id):
        return unlabelled
    labels = names.bands_of(paths, stamps, may_be_staggered=all(len(raster.bands) == 1 for raster in rasters))
    for label in dict.fromkeys(labels):
        names.require_one_meaning(label, [path for path, own in zip(paths, labels, strict=True) if own == label])
    if len(set(labels)) > 1 or folded(labels[0]) in map(folded, listed(options.channels)):
        notes.append(f"the bands {shorten(sorted(set(labels)))} come from the file names")
        return labels
    if not labels[0] and 2 * len(set(stamps)) <= len(paths) and names.differ_by_name(paths):
        raise InputError(
            f"Most dates have several files, and the names ({shorten(paths, 3)}) do not tell which belong together. "
            f"Choose one series with a pattern in quotes, or add {spelled('id', 'none')} if all show the same quantity."
        )
    return unlabelled


def _steps(
    rasters: list[Raster], labels: list[str], stamps: np.ndarray, windows: list[Window]
) -> tuple[np.ndarray, list[int]]:
    """The cube's dates in order, and each file's step. Two tiles or scenes of one date are two steps."""
    repeats = Counter(zip(labels, stamps, strict=True))
    repeated_dates = {stamp for (_, stamp), count in repeats.items() if count > 1}
    alike: dict[Hashable, list[Path]] = defaultdict(list)
    keys = []
    for raster, label, stamp, window in zip(rasters, labels, stamps, windows, strict=True):
        tile = tuple((part.start, part.stop) for part in window) if stamp in repeated_dates else ()
        earlier = alike[label, stamp, tile]
        if twin := next((name for name in earlier if name.name == raster.name.name and names.date_in(name.stem)), None):
            raise InputError(
                f"{twin} and {raster.name} have one name, date and place. Choose one of them with a pattern in quotes, "
                "such as 'scenes/LC*/*.TIF'."
            )
        keys.append((stamp, tile, len(earlier)))
        earlier.append(raster.name)
    step_of = {key: step for step, key in enumerate(sorted(set(keys)))}
    return np.array([stamp for stamp, _, _ in step_of]), [step_of[key] for key in keys]


def _variable_names(raster: Raster, label: str) -> list[str]:
    if label and len(raster.bands) == 1:
        return [label]
    own = [band.description or "" for band in raster.bands]
    if not all(own) or len(set(own)) < len(own) or set(own) & {TIME, "y", "x"}:
        own = [f"band{number}" for number in range(1, len(own) + 1)]
    return [f"{label}_{name}" for name in own] if label else own


def _require_like(raster: Raster, first: Raster) -> None:
    def storing(one: Raster) -> dict[str, str]:
        return {
            "number of bands": str(len(one.bands)),
            "type": str(one.dtype),
            "nodata value": str(one.nodata),
            "scale and offset": str([(band.scale, band.offset) for band in one.bands]),
        }

    for (what, own), other in zip(storing(raster).items(), storing(first).values(), strict=True):
        if own != other:
            raise InputError(
                f"{raster.name} and {first.name} differ in their {what}: {own} and {other}. Store them alike, or "
                "choose the files of one kind with a pattern in quotes."
            )
    descriptions = [[band.description or "" for band in one.bands] for one in (raster, first)]
    if descriptions[0] != descriptions[1] and sorted(descriptions[0]) == sorted(descriptions[1]):
        raise InputError(f"{raster.name} and {first.name} hold their bands in different orders. Store them alike.")


def _cube(folder: Path, scenes: Scenes, dates: np.ndarray, options: ReadOptions, notes: list[str]) -> StoredCube:
    sources: dict[Hashable, Sources] = defaultdict(list)
    for scene in scenes.files:
        for index, (name, _) in enumerate(scene.contents):
            sources[name].append((scene, index))
    shape = (len(dates), scenes.grid.height, scenes.grid.width)
    variables = {}
    unmarked = []
    for name, bands in sources.items():
        raster = bands[0][0].raster
        attrs = _attributes(name, bands, notes)
        pieces = _pieces(folder, bands)
        outside = Packing.of(raster.dtype, attrs, _declared(name, options)).empty
        if sum(np.prod(window_shape(piece.place)) for piece in pieces) < np.prod(shape):
            if outside is None:
                unmarked.append(name)
            else:
                attrs.setdefault("_FillValue", outside)
        cells = RasterCells(pieces, shape, raster.dtype, 0 if outside is None else outside.item())
        variables[name] = cells.as_variable((TIME, "y", "x"), attrs, _chunks(raster))
    dataset = coordinates_of(scenes.grid).assign_coords({TIME: dates}).assign(variables)
    # Tags with these names would be obeyed as attributes. They tell of the file that the raster was made from.
    tags = scenes.shared_tags()
    dataset.attrs = {key: text for key, text in tags.items() if key != "coordinates" and not key.startswith("_")}
    return StoredCube(dataset, TIME, scenes=replace(scenes, unmarked=unmarked))


def _attributes(name: Hashable, bands: Sources, notes: list[str]) -> dict[Hashable, object]:
    scene, index = bands[0]
    is_one_quantity = all(other == name for other, _ in scene.contents)
    attrs = scene.raster.attributes(index, is_one_quantity) | {"grid_mapping": GRID_MAPPING}
    if scene.raster.name.suffix.lower() == JPEG_2000 and names.SENTINEL_2.search(scene.raster.name.stem):
        # The product says so in its metadata, since JPEG 2000 has no nodata value.
        notes.append("0 is nodata, as in all Sentinel-2 products")
        attrs.setdefault("_FillValue", scene.raster.dtype.type(0))
    return attrs


def _pieces(folder: Path, bands: Sources) -> list[Piece]:
    first, _ = bands[0]
    if all(scene is first for scene, _ in bands) and len(bands) > 1:
        return [Piece(folder / first.raster.name, 0, (slice(0, len(bands)), *first.window))]
    pieces = []
    for scene, index in bands:
        _, step = scene.contents[index]
        pieces.append(Piece(folder / scene.raster.name, index, (slice(step, step + 1), *scene.window)))
    return pieces


def _declared(name: Hashable, options: ReadOptions) -> list[float]:
    """The numbers that `missing` gives for all channels, or for this one by name."""
    own = [item for channel, item in per_channel(options.missing) if channel is None or folded(channel) == folded(name)]
    return [float(item) for item in own if is_number(item)]


def _chunks(raster: Raster) -> dict[Hashable, int]:
    rows, columns = raster.storage.block or (1, 1)
    return {TIME: 1, "y": rows, "x": columns}
