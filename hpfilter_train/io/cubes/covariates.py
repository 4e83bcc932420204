"""A cube's covariates, which may be categories, and may have dates of their own, as a radar has."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hpfilter_train.data.categories import MOST_CLASSES, indicator_names, indicators
from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes import blocks
from hpfilter_train.io.cubes.packing import Packing
from hpfilter_train.io.cubes.times import dated_dimensions, instants
from hpfilter_train.io.problems import reading
from hpfilter_train.io.timeline import Timeline, as_numbers


@dataclass(frozen=True)
class Covariate:
    name: Hashable
    classes: tuple[float, ...] | None = None
    time: Hashable | None = None  # its own dimension of time, if it has one
    timeline: Timeline | None = None  # along that

    @property
    def column_names(self) -> list[str]:
        return [str(self.name)] if self.classes is None else indicator_names(self.name, self.classes)

    def columns(self, values: np.ndarray, of_channels: Timeline) -> np.ndarray:
        """From its values `[dates, N]` to `[T, N, columns]` at the channels' dates."""
        cells = values[..., None] if self.classes is None else indicators(values, self.classes)
        if self.timeline is None:
            return of_channels.combine(cells)
        origin = of_channels.clock[0]
        own, wanted = (as_numbers(timeline.clock, origin) for timeline in (self.timeline, of_channels))
        return _interpolated(self.timeline.combine(cells), own, wanted)


def own_time_of(dataset: xr.Dataset, name: Hashable, channel: Hashable, time: Hashable) -> Hashable | None:
    """The dated dimension that a covariate has in place of the channel's `time`."""
    dims = dataset[name].dims
    found = [dim for dim in dated_dimensions(dataset) if dim in dims and dim not in dataset[channel].dims]
    return found[0] if len(found) == 1 and time not in dims else None


def own_timeline(dataset: xr.Dataset, name: Hashable, time: Hashable, of_channels: Timeline) -> Timeline:
    stamps, clock = instants(dataset.variables[time], time), of_channels.clock
    if clock.dtype.kind != "M" or not len(stamps) or stamps.max() < clock[0] or stamps.min() > clock[-1]:
        raise InputError(
            f"The dates of {name!r}, along {time!r}, do not overlap with those of the channels. Give both as dates of "
            "one period."
        )
    return Timeline.build(stamps, np.zeros(len(stamps), int), None, [])


def classes_of(name: Hashable, variable: xr.Variable, packing: Packing | None) -> tuple[float, ...]:
    """Those that occur anywhere, so that all blocks get the same columns."""
    sizes = blocks.along_chunks(variable.sizes, blocks.stored_chunk(variable), blocks.BLOCK_CELLS)
    found = np.empty(0)
    with reading(f"the cells of {name!r}"):
        for part in variable.to_base_variable().chunk(sizes).data.blocks.ravel():
            cells = np.unique(part.compute(scheduler="synchronous"))
            values = cells.astype(float) if packing is None else packing.unpack(cells)
            found = np.union1d(found, values[~np.isnan(values)])
            if len(found) > MOST_CLASSES:
                break
    indicator_names(name, found.tolist())
    return tuple(found.tolist())


def _interpolated(cells: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Linearly between each column's nearest observations, and NaN beyond its first and last."""
    count = len(cells)
    steps = np.arange(count, dtype=np.int32)[:, None, None]
    observed = ~np.isnan(cells)
    latest = np.maximum.accumulate(np.where(observed, steps, 0))
    soonest = np.minimum.accumulate(np.where(observed, steps, count - 1)[::-1])[::-1]
    left = latest[np.maximum(np.searchsorted(times, wanted, "right") - 1, 0)]
    right = soonest[np.minimum(np.searchsorted(times, wanted), count - 1)]
    before, after = (np.take_along_axis(cells, at, axis=0) for at in (left, right))
    span = times[right] - times[left]
    share = (wanted[:, None, None] - times[left]) / np.where(span > 0, span, 1)
    values = before + share.astype(cells.dtype) * (after - before)
    values[(wanted < times[0]) | (wanted > times[-1])] = np.nan
    return values
