"""What a trained head has decided, as layers beside the fill: the weights, each alpha and the prior."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.series import Series
from hpfilter_train.methods.kinds.estimates import decode_estimate, encode_series
from hpfilter_train.methods.kinds.request import Request
from hpfilter_train.methods.method import Wrapper
from hpfilter_train.models.trained import TrainedModel


def suffix_of(part: str) -> str:
    return "_weight" if part == "weights" else f"_{part}"


@dataclass(frozen=True)
class WithParts(Wrapper):
    """The parts are the network's own, whatever the wrapped method stacks it with."""

    model: TrainedModel
    kinds: Request  # as in training
    independent: bool
    unused: tuple[int, ...]  # the channels that the network does not fill

    def fit(self, series: Series) -> WithParts:
        return replace(self, method=self.method.fit(series))

    def predict(self, series: Series) -> Estimate:
        quantities = self.kinds.settle(series)
        parts = {}
        for name, encoded in self._of_network(encode_series(series, quantities)).items():
            if name == "prior":
                cells = decode_estimate(
                    Estimate(self.model.profile.normalization.undo(encoded)), series, quantities
                ).mean
            else:
                cells = encoded[..., : len(quantities)]
                for angle in quantities.angles:
                    cells[..., angle] = np.sqrt(encoded[..., angle] * encoded[..., quantities.sine_of(angle)])
            if name == "weights":
                cells = np.where(series.observed, cells, 0)
            cells[..., list(self.unused)] = np.nan
            parts[suffix_of(name)] = cells
        return replace(self.method.predict(series), parts=parts)

    def _of_network(self, series: Series) -> dict[str, np.ndarray]:
        profile, names = self.model.profile, self.model.part_names
        # Only stations see each other.
        is_apart = self.independent and profile.stations
        groups = [series.take(slice(row, row + 1)) for row in range(len(series))] if is_apart else [series]
        found = [self.model.parts(profile.prepare(group), names) for group in groups]
        return {name: np.concatenate([parts[name] for parts in found]) for name in names}
