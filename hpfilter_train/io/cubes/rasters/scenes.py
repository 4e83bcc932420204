"""Where each band of each raster file lies in a cube."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.windows import Window as RasterWindow

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.cubes.lazy_cells import LazyCells, Window, overlap, window_shape, within
from hpfilter_train.io.cubes.rasters.raster import Grid, Raster, Tags, opened
from hpfilter_train.io.problems import reading, warn_not_kept

# The groups of tags that say nothing more about a scene.
_USUAL = ("", "rio_overview")


@dataclass(frozen=True)
class Piece:
    """Consecutive bands of one file, as consecutive dates of one variable."""

    path: Path
    first_band: int  # counted from 0
    place: Window  # its dates, rows and columns in the cube


@dataclass(frozen=True)
class Scene:
    """A file in the cube."""

    raster: Raster
    window: Window  # its rows and columns
    contents: Sequence[tuple[Hashable, int]]  # for each band, its variable and its step in time


class RasterCells(LazyCells):
    """A variable `[time, y, x]`, which holds `outside` wherever no file reaches."""

    def __init__(self, pieces: list[Piece], shape: tuple[int, ...], dtype: np.dtype, outside: float) -> None:
        self.pieces = pieces
        self.shape = shape
        self.dtype = dtype
        self.outside = outside

    def read(self, window: Window) -> np.ndarray:
        cells = np.full(window_shape(window), self.outside, self.dtype)
        for piece in self.pieces:
            if shared := overlap(window, piece.place):
                steps, rows, columns = within(shared, piece.place)
                numbers = [piece.first_band + step + 1 for step in range(steps.start, steps.stop)]
                with reading(piece.path), opened(piece.path) as file:
                    cells[within(shared, window)] = file.read(numbers, window=RasterWindow.from_slices(rows, columns))
        return cells


@dataclass(frozen=True)
class Scenes:
    files: Sequence[Scene]
    grid: Grid
    has_file_per_band: bool = False
    unmarked: Sequence[Hashable] = ()  # variables that do not reach everywhere, and have no nodata value to say so

    def require_complete(self, measured: Sequence[Hashable], layers: Sequence[Hashable]) -> None:
        """What no file covers must read as a gap, and must not pass for a clear sky."""
        for name in measured:
            if name in self.unmarked:
                raise InputError(
                    f"The files of {name!r} do not cover every date and pixel, and have no nodata value for the rest. "
                    f"Name a number that they do not use, as in {spelled('missing', 0)}."
                )
        by_content = {content: scene for scene in self.files for content in scene.contents}
        in_files = {name for name, _ in by_content}
        for (name, step), scene in by_content.items():
            for layer in in_files.intersection(layers) if name in measured else ():
                mask = by_content.get((layer, step))
                if mask is None or overlap(mask.window, scene.window) != scene.window:
                    raise InputError(
                        f"No {layer} file covers {scene.raster.name}, so its clouds would count as observations. Add "
                        "that file, or take the scene out."
                    )

    def shared_tags(self) -> Tags:
        first, *others = (scene.raster.tags[""] for scene in self.files)
        return {key: value for key, value in first.items() if all(tags.get(key) == value for tags in others)}

    def warn_of_own_metadata(self) -> None:
        """Name what only an output with the input's own files can keep."""
        shared = self.shared_tags()
        rasters = [scene.raster for scene in self.files]
        bands = [band for raster in rasters for band in raster.bands]
        found = {
            "the tags that differ from file to file": any(raster.tags[""] != shared for raster in rasters),
            "the tags of each band": any(band.tags for band in bands),
            "the colour table": any(band.palette for band in bands),
        }
        groups = {f"the {group} metadata" for raster in rasters for group in raster.tags if group not in _USUAL}
        lost = [what for what, is_there in found.items() if is_there] + sorted(groups)
        if lost:
            warn_not_kept(", ".join(lost), "GeoTIFFs with the input's layout and dates do.")
