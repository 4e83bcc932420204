"""What cube formats write. Importing this needs no library of the geo extra."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hpfilter_train.io.cubes.stored import StoredCube

if TYPE_CHECKING:
    import xarray as xr

    from hpfilter_train.io.cubes.bands import Bands


@dataclass(frozen=True)
class CubeOutput:
    """What a format's writer gets: the filled cube, still to be computed, and what it came from."""

    dataset: xr.Dataset  # with a variable for each band
    stored: StoredCube
    bands: Bands
    channels: Sequence[Hashable]
    suffixes: Sequence[str]  # of the variables that are added for each channel
    on_grid: bool  # whether it has new dates
    provenance: Mapping[str, str]  # attributes that say how the fill was made
    scratch: Path  # a temporary folder that the workers can reach
