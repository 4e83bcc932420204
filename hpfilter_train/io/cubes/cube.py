"""A stack whose variables have roles, and the series in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io import quality
from hpfilter_train.io.cubes import blocks
from hpfilter_train.io.cubes.packing import Packing
from hpfilter_train.io.cubes.stack import Stack
from hpfilter_train.io.options import ReadOptions, match_names, shorten
from hpfilter_train.io.tables import dates
from hpfilter_train.io.timeline import Timeline

# A sample comes from at most this many blocks, and from about this many pixels of each.
SAMPLED_BLOCKS, PIXELS_PER_BLOCK = 32, 128
TOGETHER_CELLS = 1 << 22


@dataclass(frozen=True)
class BlockReader:
    """Turns stored blocks into series. It is sent to the workers, so it holds no data."""

    channels: list[Any]
    covariates: list[Any]
    layer: list[Any]
    packings: Mapping[Any, Packing]
    timeline: Timeline
    options: ReadOptions

    @property
    def inputs(self) -> list[Any]:
        return [*self.channels, *self.covariates, *self.layer]

    def read(self, stored: Sequence[np.ndarray]) -> tuple[Series, np.ndarray]:
        """From the `inputs`, each `[T, N]`: the series, and the values `[T, N, C]` at the file's own dates."""
        names, bad = [*self.channels, *self.covariates], None
        if self.layer:
            packing = self.packings.get(self.layer[0])
            bad = quality.rejected(stored[-1].view(packing.dtype) if packing else stored[-1], self.options)
        unpacked = []
        for name, cells in zip(names, stored, strict=False):
            values = self.packings[name].unpack(cells)
            quality.remove_missing(values, values, self.options)
            if bad is not None and name in self.channels:
                values[bad] = np.nan
            quality.require_plausible(
                name, values, self.options, lambda index: f"at date {index // stored[0].shape[1] + 1}"
            )
            unpacked.append(values)
        count, line = len(self.channels), self.timeline
        values = unpacked[0][..., None] if count == 1 else np.stack(unpacked[:count], 2)
        clock = line.clock if line.clock.dtype.kind == "M" else None
        series = Series(
            line.combine(values).swapaxes(0, 1), line.times, line.step, tuple(map(str, self.channels)), clock
        )
        if self.covariates:
            covariates = line.combine(np.stack(unpacked[count:], 2)).swapaxes(0, 1)
            series = replace(series, covariates=covariates, covariate_names=tuple(map(str, self.covariates)))
        return series, values


class Cube:
    def __init__(self, stack: Stack, options: ReadOptions, notes: list[str]) -> None:
        for name in ("id", "where"):
            if getattr(options, name) is not None:
                raise InputError(f"Each pixel of a cube is a series, so --{name} does not apply. Leave it out.")
        self.stack, self.options, first, time = stack, options, stack.pieces[0], stack.time
        numeric = [name for name, one in first.data_vars.items() if one.dtype.kind in "iufb"]
        layer = match_names(options.quality, list(first.variables), "--quality")[:1]
        covariates = match_names(options.covariates, [*numeric, *first.coords], "--covariates")
        timed = [name for name in numeric if time in first[name].dims and first[name].dtype != bool]
        timed = [name for name in timed if name not in (*layer, *covariates)]
        if options.channels is None:
            quality.note_unused_quality(timed, options, notes)
            timed = [name for name in timed if not quality.looks_like_quality(name)]
            self.channels = [name for name in timed if first[name].ndim == max(first[one].ndim for one in timed)]
            notes.append(f"channels are {shorten(self.channels)}")
        else:
            self.channels = [name for name in match_names(options.channels, numeric, "--channels") if name in timed]
        if not self.channels:
            raise InputError(f"No numeric variable along {time!r} is left to fill. Name one with --channels NAMES.")
        lead = first[self.channels[0]]
        for name in [*self.channels, *covariates, *layer]:
            if not {*first[name].dims} <= {*lead.dims} or (name in self.channels and first[name].ndim < lead.ndim):
                raise InputError(
                    f"{name!r} and {lead.name!r} have different dimensions. Choose like ones with --channels NAMES."
                )
        self.space = {dim: size for dim, size in lead.sizes.items() if dim != time}
        inputs = [name for name in (*self.channels, *covariates, *layer) if first[name].dtype.kind in "iuf"]
        packings = {name: Packing.of(first[name].dtype, first[name].attrs, options.missing_numbers) for name in inputs}
        for piece in stack.pieces[1:]:
            for name in inputs:
                if name not in piece or repr(
                    Packing.of(piece[name].dtype, piece[name].attrs, options.missing_numbers)
                ) != repr(packings[name]):
                    raise InputError(
                        f"The files differ in how they store {name!r}. Bring them to one type, scale and nodata."
                    )
        self.stamps = _stamps(stack, options, notes)
        if not lead.size:
            raise InputError(f"{lead.name!r} has no cells. Give a cube with dates and pixels.")
        self.timeline = Timeline.build(self.stamps, np.zeros(len(self.stamps), int), options.merge_within, notes)
        self.reader = BlockReader(self.channels, covariates, layer, packings, self.timeline, options)

    def __len__(self) -> int:
        return math.prod(self.space.values())

    def plan(self, cells_per_pixel: int = 0) -> blocks.Plan:
        cells = max(cells_per_pixel, len(self.stamps) * len(self.reader.inputs))
        return blocks.plan(self.stack, self.channels[0], self.space, cells)

    def plan_together(self) -> blocks.Plan:
        """Blocks of as many series as fit in memory. They depend on the cube's size alone, not on how it is stored."""
        room = max(1, TOGETHER_CELLS // (len(self.stamps) * len(self.reader.inputs)))
        shape = {}
        for dim, size in reversed(self.space.items()):
            shape[dim] = min(size, room)
            room = max(1, room // size)
        return replace(self.plan(), shape={dim: shape[dim] for dim in self.space})

    def nothing_observed(self) -> InputError:
        options = ", ".join(map(spelled, ("clear", "bad_bits", "missing")))
        return InputError(f"{shorten(self.channels)} hold no observation. Check {options}.")

    def inputs(self, dataset: Any) -> list[Any]:
        """The reader's inputs in a chunked dataset, as Dask arrays `[T, ...]` with the same blocks."""
        lead = dataset[self.channels[0]].variable.transpose(self.stack.time, *self.space)
        return [dataset[name].variable.set_dims(lead.sizes).chunk(lead.chunksizes).data for name in self.reader.inputs]

    def sample(self, most: int | None) -> Series:
        """A fixed choice of at most `most` pixels with observations, read block by block from a few places."""
        import dask

        arrays = self.inputs(blocks.chunked(self.stack, self.plan().shape))
        rng, grid = np.random.default_rng(0), arrays[0].numblocks
        wanted = math.prod(grid) if most is None else min(math.prod(grid), SAMPLED_BLOCKS, -(-most // PIXELS_PER_BLOCK))
        found: list[Series] = []
        for number in rng.permutation(math.prod(grid)):
            index = np.unravel_index(number, grid)
            stored = dask.compute(*(array.blocks[index] for array in arrays), scheduler="synchronous")
            series = self.reader.read([cells.reshape(len(cells), -1) for cells in stored])[0]
            pixels = np.flatnonzero(series.observed.any((1, 2)))
            pixels = np.sort(rng.permutation(pixels)[: None if most is None else max(1, most // wanted)])
            if len(pixels):
                corner = [sum(sizes[:at]) for sizes, at in zip(arrays[0].chunks[1:], index[1:], strict=True)]
                places = np.add(np.transpose(np.unravel_index(pixels, (1, *stored[0].shape[1:])))[:, 1:], corner)
                labels = [
                    ", ".join(f"{dim}={at}" for dim, at in zip(self.space, place, strict=True)) for place in places
                ]
                found.append(replace(series.take(pixels), ids=np.array(labels)))
            if len(found) == wanted:
                break
        if not found:
            raise self.nothing_observed()
        keys = ["values", "ids", *(["covariates"] if self.reader.covariates else [])]
        joined: dict[str, Any] = {key: np.concatenate([getattr(one, key) for one in found]) for key in keys}
        return replace(found[0], **joined)


def _stamps(stack: Stack, options: ReadOptions, notes: list[str]) -> np.ndarray:
    if stack.time not in stack.pieces[0].coords:
        notes.append(f"{stack.time!r} has no coordinate, so its steps are equal")
        return np.arange(sum(piece.sizes[stack.time] for piece in stack.pieces), dtype=float)
    values = np.concatenate([piece[stack.time].values for piece in stack.pieces])
    if values.dtype.kind == "O" and len(values) and hasattr(values[0], "calendar"):
        # A model calendar has days that ours lacks. Only months can be carried over as they are.
        monthly = (
            len({(one.year, one.month) for one in values}) == len(values) and np.ptp([one.day for one in values]) < 4
        )
        start = np.datetime64(f"{values[0].year:04}-{values[0].month:02}", "us") + np.timedelta64(
            values[0].day - 1, "D"
        )
        values = np.array(
            [f"{one.year:04}-{one.month:02}" if monthly else start + (one - values[0]) for one in values],
            "datetime64[us]",
        )
    elif values.dtype.kind in "OUS":
        cells = pa.array(values.astype(str))
        return dates.from_text(cells, stack.time, options.date_format, lambda index: f"at position {index}", notes).utc
    values = values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values
    if np.isnan(values).any():
        raise InputError(f"{stack.time!r} is empty at position {np.isnan(values).argmax()}. Give every step its time.")
    return values.astype("datetime64[us]" if values.dtype.kind == "M" else float)
