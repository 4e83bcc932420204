"""GeoTIFF, and JPEG 2000 as input: a file with a band for each date, or a folder of scenes."""

from pathlib import Path

from hpfilter_train.io.cubes.output import CubeOutput
from hpfilter_train.io.cubes.stored import Compute, StoredCube
from hpfilter_train.io.options import ReadOptions


def read(paths: list[Path], options: ReadOptions, notes: list[str]) -> StoredCube:
    from hpfilter_train.io.cubes.rasters.reading import read_rasters

    return read_rasters(paths, options, notes)


def write(output: CubeOutput, path: Path, compute: Compute) -> None:
    from hpfilter_train.io.cubes.rasters.writing import write_rasters

    write_rasters(output, path, compute)
