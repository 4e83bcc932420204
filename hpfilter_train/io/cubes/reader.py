"""From a block's stored cells to series."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.quantities import Quantity
from hpfilter_train.data.rejections import Rejected, Screen
from hpfilter_train.data.series import Series
from hpfilter_train.io.cubes.covariates import Covariate
from hpfilter_train.io.cubes.packing import OPEN, Packing
from hpfilter_train.io.quality import GapRules
from hpfilter_train.io.timeline import Timeline


@dataclass(frozen=True)
class BlockReader:
    """It is sent to the workers, so it holds no data."""

    channels: list[Hashable]
    covariates: list[Covariate]
    rules: GapRules
    packings: Mapping[Hashable, Packing]  # of the inputs that hold numbers
    timeline: Timeline
    quantities: Sequence[Quantity] = ()  # for combining repeated dates
    screen: Screen | None = None

    @property
    def inputs(self) -> list[Hashable]:
        return list(dict.fromkeys([*self.channels, *(one.name for one in self.covariates), *self.rules.layers]))

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return tuple(name for one in self.covariates for name in one.column_names)

    def read(self, stored: Sequence[np.ndarray]) -> tuple[Series, np.ndarray, Rejected | None]:
        """From the `inputs`, each `[T, N]`: the series, and the kept and the rejected readings, each `[T, N, C]`."""
        cells = dict(zip(self.inputs, stored, strict=True))
        rejected = {layer: self._rejected(layer, cells[layer]) for layer in self.rules.layers}
        columns = {name: self._values(name, cells[name], rejected) for name in self.channels}
        given = {one.name: self._values(one.name, cells[one.name], rejected) for one in self.covariates}
        columns |= {one.name: given[one.name] for one in self.covariates if one.classes is None}
        pixels = stored[0].shape[1]
        self.rules.require_plausible(columns, np.arange(pixels), lambda index: f"at date {index // pixels + 1}")
        values = _channels_last([columns[name] for name in self.channels])
        if (invalid := self.rules.invalid(values)) is not None:
            values = invalid.removed_from(values)
        covariates = None
        if self.covariates:
            parts = [one.columns(given[one.name], self.timeline) for one in self.covariates]
            covariates = np.concatenate(parts, axis=2).swapaxes(0, 1)
        series = Series(
            values=self.timeline.combine(values, self.quantities).swapaxes(0, 1),
            times=self.timeline.times,
            step=self.timeline.step,
            channels=tuple(map(str, self.channels)),
            dates=self.timeline.clock if self.timeline.clock.dtype.kind == "M" else None,
            covariates=covariates,
            covariate_names=self.covariate_names,
            valid_range=self._valid_range(),
        )
        if self.screen is None:
            return series, values, invalid
        reasons = self.screen(series)
        screened = Rejected.among(values, reasons.swapaxes(0, 1)[self.timeline.slot])
        series = replace(series, values=np.where(reasons > 0, np.nan, series.values))
        return series, screened.removed_from(values), screened if invalid is None else screened | invalid

    def _rejected(self, layer: Hashable, cells: np.ndarray) -> np.ndarray:
        if layer in self.packings and self.rules.is_graded:
            # A grade is a measure, so it is scaled, and its nodata is no grade.
            cells = self.packings[layer].unpack(cells)
        elif layer in self.packings:
            cells = cells.view(self.packings[layer].dtype)
        return self.rules.rejected(layer, cells)

    def _values(self, name: Hashable, cells: np.ndarray, rejected: Mapping[Hashable, np.ndarray]) -> np.ndarray:
        values = self.packings[name].unpack(cells) if name in self.packings else cells.astype(np.float32)
        # The packing has removed the missing-value codes that are given in stored units.
        self.rules.remove_missing(name, values, values)
        for layer in self.rules.layers_of(name):
            values[rejected[layer]] = np.nan
        return values

    def _valid_range(self) -> np.ndarray | None:
        limits = [self.packings[name].valid_range for name in self.channels]
        if (given := self.rules.valid_range) is None:
            return None if set(limits) == {OPEN} else np.array(limits)
        low, high = np.transpose(limits)
        return given.clip(low[:, None], high[:, None])


def _channels_last(arrays: list[np.ndarray]) -> np.ndarray:
    # A single channel needs no copy.
    return arrays[0][..., None] if len(arrays) == 1 else np.stack(arrays, axis=2)
