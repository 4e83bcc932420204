"""NumPy archives with `values [N, T, C]`, `time [T]`, and optionally `mask [N, T]`, `channels`, `row` and `col`.

They are read as a table with a row for each series and time. Other `[N, T]` arrays become columns.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.layers import REASON
from hpfilter_train.io.options import ReadOptions, shorten
from hpfilter_train.io.problems import is_sound_archive, require_complete, warn_of_loss
from hpfilter_train.io.tables.sheet import Archive, Sheet, require_rows

SUFFIXES = (".npz",)
_LAYOUT = "Store values [N, T, C], time [T], and optionally mask [N, T] (True = observed) and channels [C]."


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    values, time = arrays.get("values"), arrays.get("time")
    if values is None or time is None or values.ndim != 3 or time.shape != values.shape[1:2]:
        shapes = {name: array.shape for name, array in arrays.items()}
        raise InputError(f"{path} holds {shapes}. {_LAYOUT}")
    count, steps, width = values.shape
    channels = [f"channel{index}" for index in range(width)]
    if "channels" in arrays:
        channels = arrays["channels"].astype(str).ravel().tolist()
    mask = arrays.get("mask", np.ones((count, steps), bool))
    layers = [name for name, array in arrays.items() if array.shape == (count, steps)]
    usable_names = set(channels) - {"series", "time", *layers}
    if mask.shape != (count, steps) or not len(channels) == len(usable_names) == width:
        raise InputError(
            f"The mask or the channel names in {path} do not fit values of shape {values.shape}. {_LAYOUT}"
        )

    columns = {"series": np.arange(count).repeat(steps), "time": np.tile(time, count)}
    columns |= dict(zip(channels, values.reshape(-1, width).T, strict=True))
    columns |= {name: arrays[name].ravel() for name in layers}
    # Arrow has no arithmetic for half floats.
    frame = pd.DataFrame(
        {name: cells.astype(np.float32) if cells.dtype == np.float16 else cells for name, cells in columns.items()}
    )
    require_rows(frame, path)
    positions = _positions(arrays, count)
    return Sheet(
        frame,
        np.arange(1, len(frame) + 1),
        defaults={"time": ["time"], "id": ["series", "none"], "channels": channels},
        rejected=~mask.astype(bool).ravel(),
        positions=None if positions is None else positions.repeat(steps, axis=0),
        origin=Archive(arrays, channels),
    )


def _positions(arrays: Mapping[str, np.ndarray], count: int) -> np.ndarray | None:
    """`[N, 2]`, if `row` and `col` give each series a pixel of its own."""
    axes = [arrays[name] for name in ("row", "col") if name in arrays]
    if len(axes) < 2 or any(axis.shape != (count,) or axis.dtype.kind not in "iu" for axis in axes):
        return None
    positions = np.stack(axes, axis=1).astype(np.int64)
    is_image = len(np.unique(positions, axis=0)) == count and (positions >= 0).all()
    return positions if is_image else None


def write(sheet: Sheet, path: Path) -> None:
    archive, frame = sheet.origin, sheet.frame
    assert isinstance(archive, Archive), "only an archive is written as one"
    count = len(archive.arrays["values"])
    steps = len(frame) // count
    if not np.array_equal(frame["series"], np.arange(count).repeat(steps)):
        raise InputError(
            f"An archive has the same times for all series, so {spelled('every')} cannot go with {spelled('where')}. "
            "Leave one out, or write .parquet."
        )

    def layer(name: str) -> np.ndarray:
        if name.endswith(REASON) and name not in archive.arrays:
            return frame[name].fillna("").to_numpy(str).reshape(count, steps)
        return frame[name].to_numpy().reshape(count, steps)

    arrays = dict(archive.arrays)
    arrays["values"] = np.stack([layer(name) for name in archive.channels], axis=2)
    if sheet.regridded:
        if dropped := [name for name in arrays if name in frame and name not in ("time", "mask", "values")]:
            warn_of_loss(f"{shorten(dropped)} has no values at the new times, and is left out.")
        arrays = {name: array for name, array in arrays.items() if name not in dropped}
        time = layer("time")[0]
        arrays["time"] = time.astype("datetime64[us]") if time.dtype == object else time
        arrays["mask"] = ~np.isnan(arrays["values"]).any(axis=2)
    added = [name for name in frame.columns if name not in {*archive.arrays, *archive.channels, "series"}]
    arrays |= {name: layer(name) for name in added}
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    require_complete(path, is_sound_archive)
