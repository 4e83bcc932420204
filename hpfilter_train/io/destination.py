"""Where a fill goes: checked before any work, and written so that a failure loses nothing."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from hpfilter_train.atomic import locked, move_into_place, staging
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io import overwriting
from hpfilter_train.io.cubes.rasters.paths import common_folder, companions, layer_files
from hpfilter_train.io.formats import SUFFIXES, CubeFormat, cube_format, format_of, table_format
from hpfilter_train.io.layers import Layers, Summary
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.overwriting import real_path
from hpfilter_train.io.source import Filled

# A name without an ending, which asks a cube's writer for a folder of GeoTIFFs.
_STAGED_FOLDER = "rasters"


def files_read(paths: list[Path], options: ReadOptions) -> list[Path]:
    """The input, and the files that its options name."""
    named = [Path(str(value)) for value in (options.dates, options.quality) if os.path.isfile(str(value))]
    return [*paths, *named]


@dataclass
class Destination:
    """A file, a Zarr store, or a folder that gets GeoTIFFs. `check` comes before the work, and `write` after it."""

    path: Path
    layers: Layers
    overwrite: bool = False
    scheduler: str | None = None
    _inputs: list[Path] = field(default_factory=list, init=False)
    _checked_at: int = field(default=0, init=False)

    def check(self, paths: list[Path], options: ReadOptions) -> None:
        """Refuse at once what could not be written from the input `paths`, or would destroy something."""
        self._require_fitting_format(paths[0])
        self._inputs = files_read(paths, options)
        if self._is_folder():
            if len(paths) > 1 and real_path(self.path) == real_path(common_folder(paths)):
                raise InputError(f"Writing {self.path} would change the input {paths[0]}. Choose another output.")
            overwriting.require_writable_inside(self.path, self._inputs, self.overwrite)
        else:
            for target in self._named_files():
                overwriting.require_writable(target, self._inputs, self.overwrite)
        with staging(self.path, self._workplace()) as folder:
            self._checked_at = overwriting.file_system_time(folder)

    def write(self, filled: Filled) -> Summary:
        is_folder = self._is_folder()
        with staging(self.path, self._workplace()) as folder:
            staged = folder / (_STAGED_FOLDER if is_folder else self.path.name)
            summary = filled.write(staged, self.scheduler)
            if is_folder:
                files = [path for path in sorted(staged.rglob("*")) if path.is_file()]
                self._publish({path: real_path(self.path) / path.relative_to(staged) for path in files})
            else:
                self._publish({path: real_path(self.path.with_name(path.name)) for path in sorted(folder.iterdir())})
        return summary

    def _publish(self, targets: dict[Path, Path]) -> None:
        # Both a job that creates a folder and one that finds it must wait at the same lock.
        with ExitStack() as held:
            # Where the folder cannot be locked, only the moment between the check and the rename is unguarded.
            with suppress(OSError):
                held.enter_context(locked(real_path(self.path).parent, wait=True))
            stale = self._stale_companions(targets.values())
            overwriting.require_apart([*targets.values(), *stale], self._inputs)
            for staged, target in targets.items():
                if target.is_dir() and not staged.is_dir():
                    raise InputError(f"{target} is a folder, where a file is to be written. Choose another output.")
                overwriting.require_untouched(target, self._checked_at, self.overwrite)
                # The next job tells by this time whether the file is younger than itself.
                os.utime(staged)
            move_into_place(targets, stale)

    def _stale_companions(self, targets: Iterable[Path]) -> list[Path]:
        """GDAL would lay an old file's overviews, mask and metadata over the new one."""
        written = set(targets)
        # It looks beside the name that it is given, which may be a link.
        names = written if self._is_folder() else written | set(self._named_files())
        beside = {real_path(one.parent) / one.name for name in names for one in companions(name)}
        return sorted(path for path in beside - written if path.is_file())

    def _require_fitting_format(self, source: Path) -> None:
        source_format = format_of(source)
        if isinstance(source_format, CubeFormat):
            if not self._is_folder():
                cube_format(self.path)
            return
        if self.path.is_dir():
            raise InputError(f"{self.path} is a folder, but a table is written as one file. Give that file's name.")
        target_format = table_format(self.path)
        if target_format.only_from_itself and target_format != source_format:
            raise InputError(
                f"{source.name} cannot be written as {self.path.name}. Give the output the input's ending."
            )
        if self.scheduler:
            raise InputError(f"Only cubes are filled on a cluster. Leave out {spelled('scheduler')} for a table.")

    def _is_folder(self) -> bool:
        if self.path.name.lower().endswith(SUFFIXES):
            return False
        return not self.path.suffix or self.path.is_dir()

    def _named_files(self) -> list[Path]:
        return [self.path, *layer_files(self.path, self.layers.suffixes)]

    def _workplace(self) -> Path:
        """The folder in which the output is staged. An existing one may be a mount, or lie in a read-only folder."""
        place = real_path(self.path)
        return place if self._is_folder() and place.is_dir() else place.parent
