"""Which GeoTIFF files a cube becomes: the input's own, a file with a band for each date, or a file for each date."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes.lazy_cells import Window
from hpfilter_train.io.cubes.output import CubeOutput
from hpfilter_train.io.cubes.packing import PACKING_ATTRIBUTES, Packing
from hpfilter_train.io.cubes.rasters import georeference
from hpfilter_train.io.cubes.rasters.geotiff_file import write_geotiff
from hpfilter_train.io.cubes.rasters.paths import SUFFIXES, layer_files
from hpfilter_train.io.cubes.rasters.raster import Band, Raster, Storage, Tags
from hpfilter_train.io.cubes.rasters.scenes import Scene
from hpfilter_train.io.cubes.spill import Spill, spilled
from hpfilter_train.io.cubes.stored import Compute
from hpfilter_train.io.cubes.times import labels_of
from hpfilter_train.io.options import shorten
from hpfilter_train.io.problems import warn_not_kept

# A GeoTIFF has its own places for what these attributes say.
_NOT_AS_TAGS = (*PACKING_ATTRIBUTES, *georeference.CRS_ATTRIBUTES, "grid_mapping", "transform", "units", "ns", "bidx")
_OTHER_FORMATS = "Write to .nc or .zarr for that."
Contents = Sequence[tuple[Hashable, int]]


def write_rasters(output: CubeOutput, path: Path, compute: Compute) -> None:
    """`path` is a .tif file, or a folder."""
    dataset, time = output.dataset, output.stored.time
    space = [dim for dim in dataset[output.channels[0]].dims if dim != time]
    if len(space) != 2:
        raise InputError(f"A GeoTIFF holds images, but {output.channels[0]!r} is none. Write to .nc or .zarr.")
    space = georeference.rows_and_columns(dataset, space)
    planner = _Planner.of(output, space)
    is_stack = path.suffix.lower() in SUFFIXES
    files = planner.stack(path) if is_stack else planner.folder()
    _require_own_names(files)
    names = list(dict.fromkeys(name for file in files for name, _ in file.contents))
    _warn_of_the_rest(output, [*names, time, *space], is_stack)

    arrays = {name: dataset.variables[name].transpose(time, *space).data for name in names}
    # GDAL cannot write from several processes, so the workers write a copy.
    spills = spilled(arrays, output.scratch / "filled", compute)
    for file in files:
        target = (path.parent if is_stack else path) / file.raster.name
        target.parent.mkdir(parents=True, exist_ok=True)
        own = {key: text for key, text in file.raster.tags[""].items() if key not in output.provenance}
        tags = {**file.raster.tags, "": {**own, **output.provenance}}
        may_average = all(name in output.channels or dataset[name].dtype.kind == "f" for name, _ in file.contents)
        write_geotiff(target, replace(file.raster, tags=tags), partial(_cells, file, spills), may_average)


@dataclass(frozen=True)
class _Planner:
    """Describes the files to write. Each is a Scene: a raster, and the part of the cube that goes into it."""

    output: CubeOutput
    blank: Scene  # what all new files share
    labels: list[str]  # of the dates

    @classmethod
    def of(cls, output: CubeOutput, space: list[Hashable]) -> "_Planner":
        scenes = output.stored.scenes
        if scenes is None:
            grid = georeference.grid_of(output.dataset, output.channels[0], *space)
            storage = Storage()
        else:
            grid = scenes.grid
            storage = scenes.files[0].raster.storage
        raster = Raster(Path(), grid, np.dtype(float), None, (), {"": _as_tags(output.dataset.attrs)}, storage)
        blank = Scene(raster, (slice(0, grid.height), slice(0, grid.width)), ())
        return cls(output, blank, labels_of(output.dataset[output.stored.time].variable))

    def stack(self, path: Path) -> list[Scene]:
        """One file with a band for each date, and one beside it for each added layer."""
        if len(self.output.channels) > 1:
            raise InputError(
                f"{shorten(self.output.channels)} do not fit one GeoTIFF, whose bands are the dates of one channel. "
                "Write to a folder, or to .nc or .zarr."
            )
        [channel] = self.output.channels
        suffixes = self.output.suffixes
        variables = [channel, *(f"{channel}{suffix}" for suffix in suffixes)]
        files = []
        for variable, target in zip(variables, [path, *layer_files(path, suffixes)], strict=True):
            contents = [(variable, step) for step in range(len(self.labels))]
            files.append(self._new(Path(target.name), contents, self.labels, self.blank))
        if originals := _mirrored(self.output, is_stack=True):
            files[0] = self._like(originals[0], Path(path.name))
        return files

    def folder(self) -> list[Scene]:
        """Added layers go into subfolders, under the names of their channels' files."""
        originals = _mirrored(self.output, is_stack=False)
        files = [self._like(scene, scene.raster.name) for scene in originals] or self._by_date()
        layers = []
        for suffix in self.output.suffixes:
            for file in files:
                contents = [(f"{name}{suffix}", step) for name, step in file.contents if name in self.output.channels]
                if contents:
                    name = Path(suffix.lstrip("_")) / file.raster.name
                    layers.append(self._new(name, contents, [layer for layer, _ in contents], file))
        return files + layers

    def _by_date(self) -> list[Scene]:
        channels = self.output.channels
        scenes = self.output.stored.scenes
        # A GeoTIFF has one type and one nodata value for all of its bands.
        kinds = {(str(packing.dtype), str(packing.empty)) for packing in map(self._packing, channels)}
        groups = {"": channels}
        if len(kinds) > 1 or (scenes is not None and scenes.has_file_per_band):
            groups = {"_" + str(name).replace("/", "_"): [name] for name in channels}
        files = []
        for step, label in enumerate(self.labels):
            for ending, names in groups.items():
                name = Path(f"{label.replace(':', '')}{ending}.tif")
                files.append(self._new(name, [(one, step) for one in names], list(map(str, names)), self.blank))
        return files

    def _like(self, scene: Scene, name: Path) -> Scene:
        """An input file again."""
        raster = replace(scene.raster, name=name if name.suffix.lower() in SUFFIXES else name.with_suffix(".tif"))
        if raster.nodata is None and "_FillValue" in self.output.dataset[scene.contents[0][0]].attrs:
            raster = replace(raster, nodata=self._nodata(scene.contents[0][0]))
        return replace(scene, raster=raster)

    def _new(self, name: Path, contents: Contents, descriptions: Sequence[str], like: Scene) -> Scene:
        """A file at the place of another, and stored like it."""
        variables = [variable for variable, _ in contents]
        bands = {variable: self._band(variable) for variable in set(variables)}
        dtype = self._packing(variables[0]).dtype
        storage = like.raster.storage
        raster = replace(
            like.raster,
            name=name,
            dtype=dtype,
            nodata=self._nodata(variables[0]),
            bands=tuple(
                replace(bands[one], description=text) for one, text in zip(variables, descriptions, strict=True)
            ),
            tags=self.blank.raster.tags,
            # That predictor is for floats only.
            storage=replace(storage, predictor=None) if storage.predictor == "3" and dtype.kind != "f" else storage,
        )
        return Scene(raster, like.window, contents)

    def _packing(self, name: Hashable) -> Packing:
        variable = self.output.dataset.variables[name]
        return Packing.of(np.dtype(np.uint8) if variable.dtype == bool else variable.dtype, variable.attrs)

    def _nodata(self, name: Hashable) -> float | None:
        packing = self._packing(name)
        return packing.nodata[0].item() if packing.nodata else None

    def _band(self, name: Hashable) -> Band:
        attrs = self.output.dataset[name].attrs
        packing = self._packing(name)
        tags = dict(_as_tags(attrs))
        for key, limit in zip(("valid_min", "valid_max"), packing.valid, strict=True):
            if math.isfinite(limit):
                tags[key] = str(limit if packing.dtype.kind == "f" else int(limit))
        return Band(scale=packing.scale, offset=packing.offset, unit=str(attrs.get("units", "")), tags=tags)


def _mirrored(output: CubeOutput, is_stack: bool) -> Sequence[Scene]:
    """The input's files, if the output has their layout and their dates."""
    scenes = output.stored.scenes
    if scenes is None or output.on_grid or is_stack != (len(scenes.files) == 1):
        return ()
    return scenes.files


def _as_tags(attrs: Mapping[Hashable, object]) -> Tags:
    kept = {str(key): value for key, value in attrs.items() if key not in _NOT_AS_TAGS}
    return {key: _as_text(value) for key, value in kept.items()}


def _as_text(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple | np.ndarray) else str(value)


def _require_own_names(files: list[Scene]) -> None:
    seen = set()
    for file in files:
        if file.raster.name in seen:
            raise InputError(f"Two dates would both be written to {file.raster.name}. Write to .nc or .zarr.")
        seen.add(file.raster.name)


def _warn_of_the_rest(output: CubeOutput, written: list[Hashable], is_stack: bool) -> None:
    dataset = output.dataset
    covered = {*written, *georeference.mapping_variables(dataset, output.channels[0]), output.bands.dim}
    if lost := [*(name for name in dataset.variables if name not in covered), *output.stored.groups]:
        warn_not_kept(shorten(lost), _OTHER_FORMATS)
    if output.stored.scenes is not None and not _mirrored(output, is_stack):
        output.stored.scenes.warn_of_own_metadata()


def _cells(file: Scene, spills: Mapping[Hashable, Spill], window: Window) -> np.ndarray:
    """All bands of a file, in a window of it."""
    in_cube = [
        slice(own.start + part.start, own.start + part.stop) for own, part in zip(file.window, window, strict=True)
    ]
    name, step = file.contents[0]
    if all(other == name for other, _ in file.contents):
        return spills[name].read((slice(step, step + len(file.contents)), *in_cube))
    return np.concatenate([spills[name].read((slice(step, step + 1), *in_cube)) for name, step in file.contents])
