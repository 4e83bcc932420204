"""A stored cube whose variables have roles, and the series in it."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from hpfilter_train.data.clocks import describe_stray, stray_pause
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io import quality
from hpfilter_train.io.cubes import blocks, roles, windows
from hpfilter_train.io.cubes.bands import Bands
from hpfilter_train.io.cubes.blocks import Blocking
from hpfilter_train.io.cubes.covariates import Covariate, classes_of, own_time_of, own_timeline
from hpfilter_train.io.cubes.lazy_cells import Window, window_shape
from hpfilter_train.io.cubes.packing import OPEN, Packing
from hpfilter_train.io.cubes.rasters.names import require_one_offset
from hpfilter_train.io.cubes.reader import BlockReader
from hpfilter_train.io.cubes.stored import StoredCube
from hpfilter_train.io.cubes.times import stamps_of
from hpfilter_train.io.options import ReadOptions, is_none, is_number, per_channel, shorten
from hpfilter_train.io.timeline import Timeline

# A sample comes from at most this many blocks, and from about this many pixels of each.
SAMPLED_BLOCKS = 32
PIXELS_PER_BLOCK = 128
# The words in `missing` that mean something where all cells are numbers.
_NUMERIC_WORDS = ("none", "nan", "inf", "-inf", "+inf")


class Cube:
    """Each pixel is a series. What had to be guessed is added to `notes`."""

    def __init__(self, stored: StoredCube, options: ReadOptions, notes: list[str]) -> None:
        _refuse_table_options(options, from_rasters=stored.scenes is not None)
        self.stored = stored
        self.time = stored.time
        self.bands = Bands.of(stored).chosen_by(options)
        self.dataset = self.bands.apart(stored.dataset)

        names = list(self.dataset.variables)
        layers = quality.quality_layers(options, names)
        covariates = roles.choose_covariates(self.dataset, options)
        self.channels = roles.choose_channels(self.dataset, self.time, [*layers, *covariates], options, notes)
        own_times = {name: own_time_of(self.dataset, name, self.channels[0], self.time) for name in covariates}
        roles.require_like_dimensions(self.dataset, self.channels, own_times | dict.fromkeys(layers))
        if stored.scenes is not None:
            stored.scenes.require_complete([*self.channels, *covariates], layers)
        lead = self.dataset[self.channels[0]]
        if not lead.size:
            raise InputError(f"{lead.name!r} has no cells. Give a cube with dates and pixels.")
        self.space = {dim: size for dim, size in lead.sizes.items() if dim != self.time}

        self.stamps = stamps_of(stored, options, notes)
        one_series = np.zeros(len(self.stamps), int)
        elapsed = stored.dataset[self.time].dtype.kind == "m"
        self.timeline = Timeline.build(self.stamps, one_series, options.merge_within, notes, elapsed=elapsed)
        if pause := stray_pause(self.timeline.clock, self.timeline.starts):
            raise InputError(f"{describe_stray(*pause)} Correct that date, or take it out.")
        if "s2:processing_baseline" in names and not options.harmonised:
            baselines = self.dataset["s2:processing_baseline"].values.astype(float).ravel()
            require_one_offset({str(baseline): baseline >= 4 for baseline in baselines})
        rules = quality.GapRules(options, names, self.channels, list(covariates))
        packings = self._packings([*self.channels, *covariates], rules)
        described = [
            self._covariate(name, is_category, own_times[name], packings.get(name), notes)
            for name, is_category in covariates.items()
        ]
        self.reader = BlockReader(self.channels, described, rules, packings, self.timeline)
        self._note_valid_ranges(notes)

    def __len__(self) -> int:
        return math.prod(self.space.values())

    def blocking(self, cells_written: int = 0, halo: int = 0) -> Blocking:
        """Blocks that follow the stored chunks. `cells_written` counts those of one pixel."""
        stored = blocks.stored_chunk(self.dataset.variables[self.channels[0]])
        pixels = max(1, blocks.BLOCK_CELLS // max(cells_written, self._cells_read))
        if halo:
            return Blocking(self.space, blocks.near_square(self.space, stored, pixels, halo), stored)
        return Blocking(self.space, blocks.along_chunks(self.space, stored, pixels), stored)

    def blocking_together(self) -> Blocking:
        """Blocks of as many series as fit in memory."""
        pixels = max(1, blocks.TOGETHER_CELLS // self._cells_read)
        return replace(self.blocking(), block=blocks.whole_rows(self.space, pixels))

    def window_readers(self, dataset: xr.Dataset) -> list[windows.WindowReader]:
        """For each of the reader's inputs in `dataset`, which is the cube's own or a copy."""
        own = {one.name: {one.time: dataset.sizes[one.time]} for one in self.reader.covariates if one.time is not None}
        usual = {self.time: len(self.stamps)}
        return [
            windows.WindowReader(name, dataset.variables[name], own.get(name, usual) | self.space)
            for name in self.reader.inputs
        ]

    def read_windows(self, wanted: Sequence[Window], marked: bool = False) -> list[Series]:
        """The pixels of each window, row by row. If `marked`, they come with their rejected readings."""
        readers = self.window_readers(self.dataset)
        stored = self.blocking().stored
        # Windows in one stored chunk are read together, since a chunk may be a whole date.
        by_chunk = defaultdict(list)
        for number, window in enumerate(wanted):
            chunk = tuple(part.start // stored[dim] for dim, part in zip(self.space, window, strict=True))
            by_chunk[chunk].append(number)
        found = {}
        for numbers in by_chunk.values():
            cells = [reader.read_several([wanted[number] for number in numbers]) for reader in readers]
            for number, inputs in zip(numbers, zip(*cells, strict=True), strict=True):
                series, _, rejected = self.reader.read([array.reshape(len(array), -1) for array in inputs])
                if marked and rejected is not None:
                    series = replace(series, rejected=self.timeline.combine(rejected.readings).swapaxes(0, 1))
                found[number] = series
        return [found[number] for number in range(len(wanted))]

    def sample(self, most: int | None) -> Series:
        """A fixed choice of at most `most` pixels with observations, read block by block from a few places."""
        blocking = self.blocking()
        wanted = blocking.count
        per_block = None
        if most is not None:
            wanted = min(wanted, SAMPLED_BLOCKS, math.ceil(most / PIXELS_PER_BLOCK))
            per_block = max(1, most // wanted)
        rng = np.random.default_rng(0)
        found: list[Series] = []
        for number in rng.permutation(blocking.count):
            window = blocking.window(number)
            [series] = self.read_windows([window])
            observed = np.flatnonzero(series.observed.any(axis=(1, 2)))
            pixels = np.sort(rng.permutation(observed)[:per_block])
            if len(pixels):
                found.append(replace(series.take(pixels), ids=self._labels(window, pixels)))
            if len(found) == wanted:
                break
        if not found:
            raise self.nothing_observed()
        return concatenated(found)

    def nothing_observed(self) -> InputError:
        options = ", ".join(map(spelled, ("clear", "bad_bits", "missing", "valid")))
        has_range = any(self.reader.packings[name].valid != OPEN for name in self.channels)
        also = ", and the valid range in the attributes" if has_range else ""
        return InputError(f"{shorten(self.channels)} hold no observation. Check {options}{also}.")

    @property
    def _cells_read(self) -> int:
        """Of one pixel."""
        indicators = len(self.reader.covariate_names) - len(self.reader.covariates)
        return sum(reader.steps for reader in self.window_readers(self.dataset)) + len(self.stamps) * indicators

    def _covariate(
        self, name: Hashable, is_category: bool, time: Hashable | None, packing: Packing | None, notes: list[str]
    ) -> Covariate:
        classes = classes_of(name, self.dataset.variables[name], packing) if is_category else None
        if classes is not None:
            notes.append(f"{name!r} has {len(classes)} classes")
        if time is None:
            return Covariate(name, classes)
        notes.append(f"{name!r} is interpolated from its own dates, {time!r}")
        return Covariate(name, classes, time, own_timeline(self.dataset, name, time, self.timeline))

    def _packings(self, measured: list[Hashable], rules: quality.GapRules) -> dict[Hashable, Packing]:
        packings = {}
        for name in [*measured, *rules.layers]:
            variable = self.dataset.variables[name]
            if variable.dtype.kind in "iuf":
                packings[name] = Packing.of_variable(variable, rules.missing_numbers(name) if name in measured else ())
        return packings

    def _note_valid_ranges(self, notes: list[str]) -> None:
        by_range = defaultdict(list)
        for name in self.channels:
            by_range[self.reader.packings[name].valid_range].append(name)
        for (low, high), names in by_range.items():
            if (low, high) != OPEN:
                notes.append(f"values of {shorten(names)} outside the valid range of {low:g} to {high:g} are gaps")

    def _labels(self, window: Window, pixels: np.ndarray) -> np.ndarray:
        """Such as "y=3, x=40", for pixels that are counted row by row in the window."""
        labels = []
        for pixel in pixels:
            place = zip(self.space, window, np.unravel_index(pixel, window_shape(window)), strict=True)
            labels.append(", ".join(f"{dim}={part.start + at}" for dim, part, at in place))
        return np.array(labels)


def _refuse_table_options(options: ReadOptions, from_rasters: bool) -> None:
    options.refuse("where", because="each pixel of a cube is a series")
    # For raster files, `none` says that their names do not tell bands apart.
    if not (from_rasters and is_none(options.id)):
        options.refuse("id", because="each pixel of a cube is a series")
    options.refuse("sheet", "decimal", "header", "timezone", "pivot", because="the input is a cube")
    for _, item in per_channel(options.missing):
        if not is_number(item) and item.lower() not in _NUMERIC_WORDS:
            raise InputError(
                f"{spelled('missing')} names {item!r}, but a cube holds only numbers. Give numbers, or "
                f"{spelled('missing', 'none')}."
            )


def concatenated(parts: list[Series]) -> Series:
    """Pixels of one cube, which share all but these fields."""

    def joined(name: str) -> np.ndarray | None:
        return None if getattr(parts[0], name) is None else np.concatenate([getattr(part, name) for part in parts])

    values = np.concatenate([part.values for part in parts])
    return replace(
        parts[0], values=values, covariates=joined("covariates"), ids=joined("ids"), positions=joined("positions")
    )
