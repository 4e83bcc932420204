"""A variable whose bands are a dimension, as stackstac writes it, taken apart into a variable for each band."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import dask.array as da
import xarray as xr

from hpfilter_train.io.cubes.stored import StoredCube
from hpfilter_train.io.options import ReadOptions, folded, listed

_BAND_DIMENSIONS = ("band", "bands", "channel", "channels", "variable")
# More numbered bands are a spectrum, whose bands are filled like pixels.
MOST_NUMBERED_BANDS = 32


@dataclass(frozen=True)
class Bands:
    dim: Hashable = None
    names: Mapping[Hashable, Sequence[Hashable]] = field(default_factory=dict)  # of the bands of each variable

    @classmethod
    def of(cls, stored: StoredCube) -> Bands:
        dataset = stored.dataset
        dim = next((dim for dim in dataset.dims if folded(dim) in _BAND_DIMENSIONS and dim != stored.time), None)
        labels = [] if dim is None else _labels(dataset[dim])
        variables = [name for name, variable in dataset.data_vars.items() if {dim, stored.time} <= {*variable.dims}]
        if not variables or not labels or len(set(labels)) < len(labels):
            return cls()
        if len(labels) == 1 and dataset[dim].dtype.kind in "iuf":
            return cls(dim, {name: [name] for name in variables})
        if len(variables) == 1 and not set(labels) & set(dataset.variables):
            return cls(dim, {variables[0]: labels})
        return cls(dim, {name: [f"{name}_{label}" for label in labels] for name in variables})

    @property
    def all_names(self) -> list[Hashable]:
        return [band for bands in self.names.values() for band in bands]

    def chosen_by(self, options: ReadOptions) -> Bands:
        """A variable that `channels` names as a whole stays one channel, with a series for each band and pixel."""
        wanted = set(map(folded, listed(options.channels)))
        whole = {folded(name) for name, bands in self.names.items() if len(bands) > 1}
        uses_a_band = set(map(folded, options.quality_layers)) & set(map(folded, self.all_names))
        return Bands() if wanted & whole and not uses_a_band else self

    def apart(self, dataset: xr.Dataset) -> xr.Dataset:
        bands = {}
        for name, names in self.names.items():
            for index, band in enumerate(names):
                bands[band] = dataset.variables[name].isel({self.dim: index})
        return dataset.drop_vars(self.names).assign(bands)

    def together(self, dataset: xr.Dataset, original: xr.Dataset, suffixes: Sequence[str]) -> xr.Dataset:
        """The filled dataset in the layout of the `original`. A band that is no channel has empty added layers."""
        # A new grid has only the bands that are filled.
        kept = sorted({at for names in self.names.values() for at, band in enumerate(names) if band in dataset})
        if kept and self.dim in dataset.dims:
            dataset = dataset.isel({self.dim: kept})
        for name, names in self.names.items():
            for suffix in ("", *suffixes):
                parts = [f"{names[at]}{suffix}" if suffix else names[at] for at in kept]
                present = [part for part in parts if part in dataset]
                if not present:
                    continue
                lead = dataset.variables[present[0]]
                cells = da.stack([dataset[part].data if part in present else _empty_like(lead) for part in parts])
                whole = xr.Variable((self.dim, *lead.dims), cells, lead.attrs).transpose(*original[name].dims)
                whole.encoding = lead.encoding
                dataset = dataset.drop_vars(present).assign({f"{name}{suffix}" if suffix else name: whole})
        return dataset


def _labels(coordinate: xr.DataArray) -> list[str]:
    if coordinate.dtype.kind in "OUS":
        return coordinate.values.astype(str).tolist()
    if coordinate.size > MOST_NUMBERED_BANDS:
        return []
    return [f"band{number}" for number in range(1, coordinate.size + 1)]


def _empty_like(variable: xr.Variable) -> da.Array:
    return da.full_like(variable.data, float("nan") if variable.dtype.kind == "f" else 0)
