"""From a block's stored cells to series."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.io.cubes.packing import OPEN, Packing
from hpfilter_train.io.quality import GapRules
from hpfilter_train.io.timeline import Timeline


@dataclass(frozen=True)
class BlockReader:
    """It is sent to the workers, so it holds no data."""

    channels: list[Hashable]
    covariates: list[Hashable]
    rules: GapRules
    packings: Mapping[Hashable, Packing]  # of the inputs that hold numbers
    timeline: Timeline

    @property
    def inputs(self) -> list[Hashable]:
        return list(dict.fromkeys([*self.channels, *self.covariates, *self.rules.layers]))

    def read(self, stored: Sequence[np.ndarray]) -> tuple[Series, np.ndarray]:
        """From the `inputs`, each `[T, N]`: the series, and the values `[T, N, C]` at the file's own dates."""
        cells = dict(zip(self.inputs, stored, strict=True))
        rejected = {layer: self._rejected(layer, cells[layer]) for layer in self.rules.layers}
        values = _channels_last([self._values(name, cells[name], rejected) for name in self.channels])
        covariates = None
        if self.covariates:
            unpacked = _channels_last([self._values(name, cells[name], rejected) for name in self.covariates])
            covariates = self.timeline.combine(unpacked).swapaxes(0, 1)
        series = Series(
            values=self.timeline.combine(values).swapaxes(0, 1),
            times=self.timeline.times,
            step=self.timeline.step,
            channels=tuple(map(str, self.channels)),
            dates=self.timeline.clock if self.timeline.clock.dtype.kind == "M" else None,
            covariates=covariates,
            covariate_names=tuple(map(str, self.covariates)),
            valid_range=self._valid_range(),
        )
        return series, values

    def _rejected(self, layer: Hashable, cells: np.ndarray) -> np.ndarray:
        if layer in self.packings:
            cells = cells.view(self.packings[layer].dtype)
        return self.rules.rejected(layer, cells)

    def _values(self, name: Hashable, cells: np.ndarray, rejected: Mapping[Hashable, np.ndarray]) -> np.ndarray:
        values = self.packings[name].unpack(cells) if name in self.packings else cells.astype(np.float32)
        # The packing has removed the stand-ins that are given in stored units.
        self.rules.remove_missing(name, values, values)
        for layer in self.rules.layers_of(name):
            values[rejected[layer]] = np.nan
        pixels = cells.shape[1]
        self.rules.require_plausible(name, values, lambda index: f"at date {index // pixels + 1}")
        return values

    def _valid_range(self) -> np.ndarray | None:
        limits = [self.packings[name].valid_range for name in self.channels]
        return None if set(limits) == {OPEN} else np.array(limits)


def _channels_last(arrays: list[np.ndarray]) -> np.ndarray:
    # A single channel needs no copy.
    return arrays[0][..., None] if len(arrays) == 1 else np.stack(arrays, axis=2)
