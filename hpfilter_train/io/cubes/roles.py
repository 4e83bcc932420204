"""Which of a cube's variables are filled."""

import re
from collections.abc import Hashable, Mapping, Sequence

import xarray as xr

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io import quality
from hpfilter_train.io.cubes.stored import counts_from_a_date
from hpfilter_train.io.options import ReadOptions, folded, listed, match_names, shorten

_FLAG_ATTRIBUTES = {"flag_values", "flag_masks", "flag_meanings"}
# Both patterns are matched against a name in lower case, with underscores between its words.
_TIME_STAMP = re.compile(
    r"(^|_)(date|datetime|dtime|timestamp|doy|day_of_(the_)?year)($|_)"
    r"|^time$|(acq|acquisition|sensing|obs|observation|view|overpass|scan|start|end|utc)_?time$"
)
# What comes with the reflectances of Sentinel-2, Landsat, HLS and MODIS: cloud layers, pictures and viewing angles.
_BESIDE_A_SCENE = re.compile(
    r"(^|_)(cld|clp|cldprb|snwprb|msk|datamask|cdist|tci|pvi|[sv][az]a|[sv]zen|raz|sur_refl_state|state_1km)($|_)"
    r"|(view|sun|sensor|solar|relative)_?(zenith|azimuth)"
)


def choose_covariates(dataset: xr.Dataset, options: ReadOptions) -> dict[Hashable, bool]:
    """Each with whether it is a category. Unless the options name those, CF's `flag_values` tells."""
    numeric = [name for name, variable in dataset.variables.items() if variable.dtype.kind in "iufb"]
    covariates, categories = options.covariates_among(numeric)
    if options.categories is None:
        categories = [name for name in covariates if "flag_values" in dataset.variables[name].attrs]
    return {name: name in categories for name in covariates}


def choose_channels(
    dataset: xr.Dataset, time: Hashable, taken: Sequence[Hashable], options: ReadOptions, notes: list[str]
) -> list[Hashable]:
    """`taken` are the variables that have another role."""
    numeric = [name for name, variable in dataset.data_vars.items() if variable.dtype.kind in "iuf"]
    free = [name for name in numeric if time in dataset[name].dims and name not in taken]
    if options.channels is None:
        channels = _guessed(dataset, free, options, notes)
    else:
        named = match_names(options.channels, numeric, spelled("channels"))
        channels = [name for name in named if name in free]
        # A wildcard may also catch what cannot be filled.
        by_name = set(map(folded, listed(options.channels)))
        for name in named:
            if time not in dataset[name].dims and folded(name) in by_name:
                raise InputError(f"{name!r} does not run along {time!r}. Leave it out of {spelled('channels')}.")
    if not channels:
        raise InputError(
            f"No numeric variable along {time!r} is left to fill. Name one with {spelled('channels', 'NAMES')}."
        )
    return channels


def require_like_dimensions(
    dataset: xr.Dataset, channels: Sequence[Hashable], others: Mapping[Hashable, Hashable | None]
) -> None:
    """Channels share all their dimensions. The `others` may lack some, and each may have the one that it maps to."""
    dims = set(dataset[channels[0]].dims)
    unlike = [name for name in channels if set(dataset[name].dims) != dims]
    unlike += [name for name, own in others.items() if not set(dataset[name].dims) <= {*dims, own}]
    if unlike:
        raise InputError(
            f"{unlike[0]!r} and {channels[0]!r} have different dimensions. Choose like ones with "
            f"{spelled('channels', 'NAMES')}."
        )


def _guessed(dataset: xr.Dataset, free: list[Hashable], options: ReadOptions, notes: list[str]) -> list[Hashable]:
    quality.note_unused_quality(free, options, notes)
    bounds = {str(one.attrs.get(key)) for one in dataset.variables.values() for key in ("bounds", "climatology")}
    free = [name for name in free if name not in bounds and not quality.looks_like_quality(name)]
    measured = [name for name in free if not _describes_the_observation(name, dataset.variables[name])]
    measured = [name for name in measured if name not in quality.auxiliary_layers(free)]
    most_dimensions = max((dataset[name].ndim for name in measured), default=0)
    channels = [name for name in measured if dataset[name].ndim == most_dimensions]
    notes.append(f"channels are {shorten(channels)}")
    if left := [name for name in free if name not in channels]:
        notes.append(f"not filled: {shorten(left)}")
    return channels


def _describes_the_observation(name: Hashable, variable: xr.Variable) -> bool:
    """Whether it is a flag, a time stamp or the like, which tells how or when something else was measured."""
    words = re.sub(r"[\W_]+", "_", str(name).casefold())
    standard_name = str(variable.attrs.get("standard_name", ""))
    is_flag = bool(_FLAG_ATTRIBUTES & variable.attrs.keys()) or standard_name.endswith(("_flag", "_mask"))
    is_time = counts_from_a_date(variable) or standard_name == "time" or bool(_TIME_STAMP.search(words))
    return is_flag or is_time or bool(_BESIDE_A_SCENE.search(words))
