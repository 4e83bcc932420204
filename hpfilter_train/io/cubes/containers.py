"""What NetCDF and Zarr share: a root group with the cube, and other groups that are copied as they are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import xarray as xr

from hpfilter_train.errors import InputError
from hpfilter_train.io.cubes import graph
from hpfilter_train.io.cubes.output import CubeOutput
from hpfilter_train.io.cubes.stored import Compute, StoredCube
from hpfilter_train.io.cubes.times import find_time
from hpfilter_train.io.cubes.verification import Verification
from hpfilter_train.io.options import ReadOptions, shorten

ROOT = "/"
# The encoding that says what the stored numbers mean. The rest describes one format's storage.
_MEANING = ("_FillValue", "char_dim_name", "coordinates", "_Encoding")
# A file's groups by their paths, with nothing decoded.
Groups = Mapping[str, xr.Dataset]
# Gives the Dask object that writes a group, which is None for the root.
WriteGroup = Callable[[xr.Dataset, str | None], object]


def open_groups(path: Path, engine: str) -> Groups:
    # A store's consolidated metadata may be out of date.
    settings = {"consolidated": False} if engine == "zarr" else {}
    return xr.open_groups(
        path,
        engine=engine,
        mask_and_scale=False,
        decode_times=False,
        decode_timedelta=False,
        cache=False,
        **settings,  # type: ignore[arg-type]
    )


def read_cube(paths: Sequence[Path], engine: str, options: ReadOptions, notes: list[str]) -> StoredCube:
    files = [open_groups(path, engine) for path in paths]
    groups = {name: group for name, group in files[0].items() if name != ROOT}
    if groups and not files[0][ROOT].data_vars:
        raise InputError(
            f"{paths[0]} has its variables in the groups {shorten(list(groups))}, but only the root group is filled. "
            "Save one of them as a file of its own, for example with xarray."
        )
    stored = find_time([file[ROOT] for file in files], options, notes)
    if groups:
        notes.append(f"only the root group is filled, not {shorten(list(groups))}")
    if len(files) > 1:
        # Each file's groups would need the same place in the output.
        groups = {f"/file{at}{name}": file[name] for at, file in enumerate(files, 1) for name in file if name != ROOT}
    return replace(stored, groups=groups)


def write_cube(
    output: CubeOutput, path: Path, engine: str, write_group: WriteGroup, storage: Sequence[str], compute: Compute
) -> None:
    """`storage` names the settings of the input's encoding that this format takes over."""
    stored = output.stored
    if stored.scenes is not None:
        stored.scenes.warn_of_own_metadata()
    root = output.bands.together(output.dataset, stored.dataset, output.suffixes).assign_attrs(output.provenance)
    groups = {ROOT: root} | {name: _copied(group, output) for name, group in stored.groups.items()}
    verifications = {}
    for number, name in enumerate(sorted(groups)):
        verifications[name] = Verification(_portable(groups[name], storage), output.scratch / f"checksums{number}")
        compute(write_group(verifications[name].recording, None if name == ROOT else name))
    written = open_groups(path, engine)
    try:
        for name, verification in verifications.items():
            verification.require_in(written.get(name, xr.Dataset()), compute)
    finally:
        for group in written.values():
            group.close()


def _copied(group: xr.Dataset, output: CubeOutput) -> xr.Dataset:
    large = {name: variable for name, variable in group.variables.items() if graph.is_large(variable)}
    copy = group.assign({name: graph.in_own_chunks(variable) for name, variable in large.items()})
    time = output.stored.time
    dates = output.stored.dataset.variables.get(time)
    inherits_time = dates is not None and group.sizes.get(time) == dates.size and time not in group.coords
    # The root's dates have changed, so the group needs the old ones for itself.
    return copy.assign_coords({time: dates}) if output.on_grid and inherits_time else copy


def _portable(dataset: xr.Dataset, storage: Sequence[str]) -> xr.Dataset:
    """With no storage settings but those named, and with no nodata value that it did not have."""
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        kept = [*_MEANING, *storage]
        if variable.dtype.kind in "OSU":
            kept.append("dtype")
        variable.encoding = {key: value for key, value in variable.encoding.items() if key in kept}
        if "_FillValue" not in variable.attrs:
            variable.encoding.setdefault("_FillValue", None)
    return dataset
