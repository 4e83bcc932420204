"""A cube as a Source: gives samples of its pixels, and maps a job over its blocks."""

from collections.abc import Collection, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace

from hpfilter_train.data.estimate import Context
from hpfilter_train.data.quantities import Quantity
from hpfilter_train.data.rejections import Screen
from hpfilter_train.data.series import Series
from hpfilter_train.io.cubes import halos
from hpfilter_train.io.cubes.cube import Cube
from hpfilter_train.io.cubes.filled import FilledCube
from hpfilter_train.io.cubes.lazy_cells import window_shape
from hpfilter_train.io.cubes.times import require_our_calendar
from hpfilter_train.io.layers import Layers
from hpfilter_train.io.source import Job
from hpfilter_train.io.timeline import Timeline

MOST_GRID_DATES = 100_000
# A method that uses neighbours works with several times the memory of its block, so written cells count for less.
WRITTEN_PER_FITTED = 4


@dataclass(frozen=True)
class CubeSource:
    cube: Cube

    @property
    def channels(self) -> Sequence[Hashable]:
        return self.cube.channels

    @property
    def names(self) -> Collection[Hashable]:
        return self.cube.dataset.variables

    @property
    def timeline(self) -> Timeline:
        return self.cube.timeline

    @property
    def interpolated_covariates(self) -> Sequence[Hashable]:
        return [one.name for one in self.cube.reader.covariates if one.time is not None]

    @property
    def is_image(self) -> bool:
        return len(self.cube.space) == 2

    @property
    def is_screened(self) -> bool:
        reader = self.cube.reader
        return reader.screen is not None or reader.rules.valid_range is not None

    def __len__(self) -> int:
        return len(self.cube)

    def longest_grid(self, layers: Layers) -> int:
        return MOST_GRID_DATES

    def sample(self, most: int | None, context: Context = Context.SERIES) -> Series:
        if context == Context.SERIES:
            return self.cube.sample(most)
        if self._by_halo(context):
            return halos.sample_patches(self.cube, context.halo)
        return self._first_block_with_data()

    def _first_block_with_data(self, marked: bool = False) -> Series:
        blocking = self.cube.blocking_together()
        for number in range(blocking.count):
            window = blocking.window(number)
            [series] = self.cube.read_windows([window], marked)
            if series.observed.any():
                return replace(series, positions=halos.pixel_positions(window_shape(window)))
        raise self.cube.nothing_observed()

    def whole(self) -> Series:
        [series] = self.cube.read_windows([tuple(slice(0, size) for size in self.cube.space.values())])
        return series

    def preview(self) -> Series:
        if self.is_image:
            middle = halos.middle_patch(self.cube)
            if middle.observed.any():
                return middle
        return self._first_block_with_data(marked=True)

    def combining(self, quantities: Sequence[Quantity]) -> "CubeSource":
        cube = copy(self.cube)
        cube.reader = replace(cube.reader, quantities=quantities)
        return CubeSource(cube)

    def screened(self, screen: Screen) -> "CubeSource":
        cube = copy(self.cube)
        cube.reader = replace(cube.reader, screen=screen)
        return CubeSource(cube)

    def map(self, job: Job) -> FilledCube:
        cube = self.cube
        if job.grid is not None:
            require_our_calendar(cube.stored)
        steps = len(cube.stamps if job.grid is None else job.grid)
        cells_written = steps * len(cube.channels) * (1 + len(job.layers.suffixes))
        if job.context == Context.SERIES:
            return FilledCube(cube, job, cube.blocking(cells_written), halo=0)
        if self._by_halo(job.context):
            halo = job.context.halo
            return FilledCube(cube, job, cube.blocking(cells_written // WRITTEN_PER_FITTED, halo), halo)
        return FilledCube(cube, job, cube.blocking_together(), halo=0)

    def _by_halo(self, context: Context) -> bool:
        return self.is_image and not context.all_series
