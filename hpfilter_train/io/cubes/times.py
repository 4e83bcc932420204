"""The dates of a cube. Its time coordinate stays as it is stored, and so is written back exactly."""

import re
import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa
import xarray as xr

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.cubes.joining import joined
from hpfilter_train.io.cubes.stored import StoredCube, counts_from_a_date
from hpfilter_train.io.options import ReadOptions, match_names, shorten
from hpfilter_train.io.tables import dates
from hpfilter_train.io.tables.names import time_rank
from hpfilter_train.io.timeline import TOLERANCE_IN_DAYS

_IN_MONTHS = re.compile(r"\s*(month|year)s? since (\d{1,4})(?:-(\d\d?))?(?:-(\d\d?))?", re.IGNORECASE)
_DAY = np.timedelta64(1, "D")


def find_time(pieces: Sequence[xr.Dataset], options: ReadOptions, notes: list[str]) -> StoredCube:
    """The cube made of datasets that follow each other in time."""
    options.refuse("dates", because="this cube has its dates as a coordinate")
    time = _time_name(pieces[0], len(pieces) > 1, options, notes)
    along = pieces[0][time].dims
    if along and along != (time,):
        pieces = [piece.swap_dims({along[0]: time}) for piece in pieces]
    return StoredCube(pieces[0] if len(pieces) == 1 else joined(pieces, time, notes), time)


def _time_name(dataset: xr.Dataset, is_one_of_several: bool, options: ReadOptions, notes: list[str]) -> Hashable:
    # One of several files may hold a single time, which is then no dimension.
    ranks = (0, 1) if is_one_of_several else (1,)
    coordinates = [name for name, coordinate in dataset.coords.items() if coordinate.ndim in ranks]
    if options.time is not None:
        found = match_names(options.time, list(dict.fromkeys([*dataset.dims, *coordinates])), spelled("time"))
    else:
        dated = [name for name in coordinates if _holds_dates(dataset.variables[name])]
        found = (
            _of_channels(dataset, dated_dimensions(dataset), options)
            or dated
            or [name for name in dataset.dims if time_rank(name)]
        )
        notes += [f"time is {name!r}" for name in found]
    if len(found) != 1:
        raise InputError(
            f"It is not clear which of {shorten(list(dataset.dims))} is the time. Name it with "
            f"{spelled('time', 'NAME')}."
        )
    return found[0]


def dated_dimensions(dataset: xr.Dataset) -> list[Hashable]:
    return [name for name in dataset.coords if name in dataset.dims and _holds_dates(dataset.variables[name])]


def _of_channels(dataset: xr.Dataset, dims: list[Hashable], options: ReadOptions) -> list[Hashable]:
    """Of several time axes, those that the named channels have, or else those that no covariate has."""
    if len(dims) < 2:
        return dims

    def used_by(option: str) -> list[Hashable]:
        names = match_names(getattr(options, option), list(dataset.variables), spelled(option))
        return [dim for dim in dims if any(dim in dataset[name].dims for name in names)]

    return used_by("channels") or [dim for dim in dims if dim not in used_by("covariates")] or dims


def _holds_dates(variable: xr.Variable) -> bool:
    return variable.dtype.kind == "M" or "calendar" in variable.encoding or counts_from_a_date(variable)


def stamps_of(stored: StoredCube, options: ReadOptions, notes: list[str]) -> np.ndarray:
    """For each step of the cube, a datetime64 or a plain number."""
    time = stored.time
    if time not in stored.dataset.coords:
        notes.append(f"{time!r} has no coordinate, so its steps are equal")
    values = decoded(stored.dataset[time].variable)
    if values.dtype.kind in "OUS" and calendar_of(values) is None:
        cells = pa.array(values.astype(str))
        return dates.from_text(cells, time, options.date_format, lambda index: f"at position {index}", notes).utc
    # Numbers are taken as numbers anyway, and a raster's reader has used the format on its names.
    if stored.scenes is None and options.date_format != "number":
        options.refuse("date_format", because=f"{time!r} is not stored as text")
    return instants(stored.dataset[time].variable, time)


def instants(variable: xr.Variable, time: Hashable) -> np.ndarray:
    """For a coordinate that is no text."""
    values = decoded(variable)
    if calendar_of(values) is not None:
        return _from_model_calendar(values)
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if np.isnan(values).any():
        raise InputError(f"{time!r} is empty at position {np.isnan(values).argmax()}. Give every step its time.")
    return values.astype("datetime64[us]" if values.dtype.kind == "M" else float)


def decoded(variable: xr.Variable) -> np.ndarray:
    """As dates, if it counts from one. Those of a model's calendar are cftime objects."""
    if not counts_from_a_date(variable):
        return variable.values
    units = str(variable.attrs["units"])
    in_months = _IN_MONTHS.match(units)
    coder = False if in_months else xr.coders.CFDatetimeCoder(time_unit="us")
    try:
        with warnings.catch_warnings():
            # xarray announces which type of date it falls back on.
            warnings.simplefilter("ignore", xr.SerializationWarning)
            values = xr.decode_cf(xr.Dataset({"stamps": variable.to_base_variable()}), decode_times=coder)["stamps"]
            return _from_months(values.values, in_months) if in_months else values.values
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"The times, in {units!r}, are not all dates. Give every step its time, in a unit such as 'days since "
            "2000-01-01'."
        ) from error


def calendar_of(values: np.ndarray) -> str | None:
    """The name of the calendar, for dates that NumPy cannot hold."""
    if values.dtype != object or not len(values):
        return None
    import cftime

    return values[0].calendar if isinstance(values[0], cftime.datetime) else None


def require_our_calendar(stored: StoredCube) -> None:
    calendar = calendar_of(decoded(stored.dataset[stored.time].variable))
    if calendar is not None:
        raise InputError(f"{spelled('every')} cannot count in the {calendar} calendar. Convert it with xarray first.")


def labels_of(variable: xr.Variable) -> list[str]:
    """Each time as short text, to name a band or a file.

    >>> labels_of(xr.Variable("time", [0, 1.5], {"units": "days since 2024-01-01"}))
    ['2024-01-01', '2024-01-02T12:00:00']
    """
    labels = []
    for stamp in decoded(variable):
        label = re.sub(r"\.0+$|(\.\d*[1-9])0+$", r"\1", str(stamp))
        labels.append(re.sub("[T ]00:00:00$", "", label))
    return labels


def _from_months(counts: np.ndarray, units: re.Match[str]) -> np.ndarray:
    """Calendar months, as those who write such files mean them. A fraction is a share of its own month."""
    unit, year, month, day = units.groups()
    months = counts.astype(float) * (12 if unit.lower() == "year" else 1)
    # Twelfths of a year are not exact as floats.
    months = months.round(3)
    known = np.isfinite(months)
    whole, fraction = np.divmod(np.where(known, months, 0), 1)
    start = np.datetime64(f"{int(year):04}-{int(month or 1):02}") + whole.astype("timedelta64[M]")
    length = (start + 1).astype("datetime64[D]") - start.astype("datetime64[D]")
    days_in = np.minimum((int(day or 1) - 1) * _DAY, length - _DAY)
    stamps = start.astype("datetime64[us]") + days_in + length.astype("timedelta64[us]") * fraction
    return np.where(known, stamps, np.datetime64("NaT", "us"))


def _from_model_calendar(values: np.ndarray) -> np.ndarray:
    """Such a calendar has days that ours lacks. Months are carried over, and other dates keep their distances."""
    months = np.array([f"{date.year:04}-{date.month:02}" for date in values], "datetime64[us]")
    days = [date.day for date in values]
    if len(set(months)) == len(values) and np.ptp(days) <= TOLERANCE_IN_DAYS:
        return months
    start = months[0] + (days[0] - 1) * _DAY
    return start + (values - values[0]).astype("timedelta64[us]")
