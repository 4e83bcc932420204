"""From the fit to what is written, and the count of what changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from hpfilter_train.errors import InputError
from hpfilter_train.filling.filler import Layers
from hpfilter_train.filling.options import FillOptions


@dataclass
class Summary:
    series: int
    filled: int  # cells
    unfilled: int  # cells
    empty: int  # series with a channel that has no observation

    def __str__(self) -> str:
        left = f" ({self.unfilled:,} cells stay empty)" if self.unfilled else ""
        return f"{self.series:,} series, {self.filled:,} cells filled, {self.empty:,} series left empty{left}."


def merge(layers: Layers, values: np.ndarray, options: FillOptions) -> Layers:
    """Put the observed `values` back into the curves, unless they are to be smoothed, and add the flags."""
    gaps = np.isnan(values)
    # NumPy's `where` branches on each cell, which scattered gaps make several times slower.
    mask, observed = torch.from_numpy(gaps), torch.from_numpy(values)
    names = [] if options.smooth else options.curves
    kept = {name: torch.from_numpy(layers[name]).where(mask, observed).numpy() for name in names}
    return layers | kept | {"_filled": gaps & ~np.isnan(layers[""])}


def require_free_names(channels: Sequence[Any], taken: Any, options: FillOptions) -> None:
    for name in (f"{channel}{layer}" for channel in channels for layer in options.layers):
        if name in taken:
            raise InputError(f"The data already have {name!r}, which would be overwritten. Rename or remove it first.")
