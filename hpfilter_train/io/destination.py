"""Where a fill goes: checked before any work, and written so that a failure loses nothing."""

import os
from dataclasses import dataclass
from pathlib import Path

from hpfilter_train.atomic import atomic_write
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.formats import CubeFormat, cube_format, format_of, geotiff, table_format
from hpfilter_train.io.layers import Layers, Summary
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.overwriting import require_writable
from hpfilter_train.io.source import Filled


def files_read(paths: list[Path], options: ReadOptions) -> list[Path]:
    """The input, and the files that its options name."""
    named = [Path(str(value)) for value in (options.dates, options.quality) if os.path.isfile(str(value))]
    return [*paths, *named]


@dataclass(frozen=True)
class Destination:
    path: Path
    layers: Layers
    overwrite: bool = False
    scheduler: str | None = None

    def check(self, paths: list[Path], options: ReadOptions) -> None:
        """Refuse at once what could not be written from the input `paths`, or would destroy something."""
        source_format = format_of(paths[0])
        if isinstance(source_format, CubeFormat):
            cube_format(self.path)
        else:
            target_format = table_format(self.path)
            if target_format.only_from_itself and target_format != source_format:
                raise InputError(
                    f"{paths[0].name} cannot be written as {self.path.name}. Give the output the input's ending."
                )
            if self.scheduler:
                raise InputError(f"Only cubes are filled on a cluster. Leave out {spelled('scheduler')} for a table.")
        for target in [self.path, *self._sidecars()]:
            require_writable(target, files_read(paths, options), self.overwrite)

    def write(self, filled: Filled) -> Summary:
        with atomic_write(self.path.absolute()) as staged:
            summary = filled.write(staged, self.scheduler)
            for sidecar in self._sidecars():
                os.replace(staged.with_name(sidecar.name), sidecar)
        return summary

    def _sidecars(self) -> list[Path]:
        return geotiff.sidecars(self.path, self.layers.suffixes)
