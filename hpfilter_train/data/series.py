"""The one container in which data leave the readers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hpfilter_train.data.quantities import Quantities
from hpfilter_train.errors import InputError

SECONDS = {"seconds": 1.0, "months": 365.2425 * 86400 / 12}
_LARGER_UNITS = {"days": 86400, "hours": 3600, "minutes": 60}


def _counted(size: float, plural: str) -> str:
    return f"{size:g} {plural.removesuffix('s') if size == 1 else plural}"


@dataclass(frozen=True)
class Step:
    """The unit in which times, and so alpha, are counted: as a rule the median step of the data."""

    size: float
    # Months make monthly, quarterly and yearly dates equally spaced. "units" is a time column of plain numbers.
    unit: Literal["seconds", "months", "units"]

    def __str__(self) -> str:
        return _counted(*self._in_largest_unit())

    def roughly(self) -> str:
        """To two digits.

        >>> Step(151 * 3600, "seconds").roughly()
        'about 6.3 days'
        >>> Step(108, "months").roughly()
        'about 9 years'
        """
        size, unit = self._in_largest_unit()
        if unit == "months" and size >= 12:
            size, unit = size / 12, "years"
        return f"about {_counted(float(f'{size:.2g}'), unit)}"

    def _in_largest_unit(self) -> tuple[float, str]:
        if self.unit == "seconds":
            for name, seconds in _LARGER_UNITS.items():
                if self.size >= seconds:
                    return self.size / seconds, name
        return self.size, self.unit

    def __truediv__(self, other: Step) -> float:
        if self.unit == other.unit:
            return self.size / other.size
        if "units" in (self.unit, other.unit):
            raise InputError(
                f"A step of {self} cannot be compared with one of {other}: one counts dates and the other plain "
                "numbers. Give both data sets the same kind of time column."
            )
        return self.size * SECONDS[self.unit] / (other.size * SECONDS[other.unit])


@dataclass(frozen=True)
class Series:
    """N series of up to T times and C channels. A shorter series is padded at its end.

    >>> from hpfilter_train.data import make_synthetic
    >>> series = make_synthetic(series=4, length=50, channels=2)
    >>> series.values.shape, series.observed.shape, len(series.channels)
    ((4, 50, 2), (4, 50, 2), 2)
    """

    values: np.ndarray  # [N, T, C] floats in the data's units; NaN where not observed, and in the padding
    times: np.ndarray  # [T] or [N, T] float64, counted in `step`; strictly increasing, through the padding too
    step: Step
    channels: tuple[str, ...]
    dates: np.ndarray | None = None  # datetime64, shaped like `times`; None if the times are plain numbers
    lengths: np.ndarray | None = None  # [N]; None if nothing is padded
    ids: np.ndarray | None = None  # [N] labels for messages and plots
    covariates: np.ndarray | None = None  # [N, T, K] inputs that are not reconstructed; NaN where missing
    covariate_names: tuple[str, ...] = ()
    positions: np.ndarray | None = None  # [N, 2] the row and column of each, if the series are pixels
    part: int = 0  # numbers the parts of a large source, so that each gets its own random draws
    valid_range: np.ndarray | None = None  # [C, 2] the file's own limits in the data's units, infinite where open
    # Set if the channels stand for other quantities, as a cosine and a sine stand for an angle.
    encodes: Quantities | None = None
    baseline: np.ndarray | None = None  # [N, T, C, layers], for a network that has one; see baseline.py
    record_starts: np.ndarray | None = None  # [N] for a network that is told positions; a piece keeps its record's
    # [N] False for the pixels of a halo, whose estimate is thrown away, so that a method may leave it NaN.
    wanted: np.ndarray | None = None
    rejected: np.ndarray | None = None  # [N, T, C] the readings that screening took; only in a preview
    # [N] numbers the files that the series come from, if there are several. Positions hold within each; see sites.py.
    sites: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def shares_times(self) -> bool:
        return self.times.ndim == 1 or bool((self.times == self.times[:1]).all())

    def length_of_each(self) -> np.ndarray:
        return np.full(len(self), self.values.shape[1]) if self.lengths is None else self.lengths

    def real_steps(self) -> np.ndarray:
        """`[N, T]`, False in the padding."""
        return np.arange(self.values.shape[1]) < self.length_of_each()[:, None]

    def label(self, index: int) -> str:
        return str(index if self.ids is None else self.ids[index])

    def jointly(self, hidden: np.ndarray) -> np.ndarray:
        """The mask `hidden [..., C]`, with an angle's sine hidden where its cosine is, as in a real gap."""
        if self.encodes is None or not self.encodes.angles or hidden.shape[-1] == 1:
            return hidden
        return hidden[..., self.encodes.origins]

    def take(self, rows: np.ndarray | slice) -> Series:
        """The series at `rows`."""

        def pick(array: np.ndarray | None) -> np.ndarray | None:
            return None if array is None else array[rows]

        shared = self.times.ndim == 1
        return replace(
            self,
            values=self.values[rows],
            times=self.times if shared else self.times[rows],
            dates=self.dates if shared else pick(self.dates),
            lengths=pick(self.lengths),
            ids=pick(self.ids),
            covariates=pick(self.covariates),
            positions=pick(self.positions),
            baseline=pick(self.baseline),
            record_starts=pick(self.record_starts),
            wanted=pick(self.wanted),
            sites=pick(self.sites),
        )

    def cut(self, rows: np.ndarray, steps: np.ndarray) -> Series:
        """Pieces of series: piece `i` is series `rows[i]` at the consecutive `steps[i]`."""
        cells = (rows[:, None], steps)
        at = steps if self.times.ndim == 1 else cells
        return replace(
            self,
            values=self.values[cells],
            times=self.times[at],
            dates=None if self.dates is None else self.dates[at],
            lengths=None if self.lengths is None else (steps < self.lengths[rows, None]).sum(1),
            ids=rows if self.ids is None else self.ids[rows],
            covariates=None if self.covariates is None else self.covariates[cells],
            positions=None,
            baseline=None if self.baseline is None else self.baseline[cells],
            record_starts=None if self.record_starts is None else self.record_starts[rows],
            wanted=None,
            sites=None if self.sites is None else self.sites[rows],
        )

    def alone(self, row: int) -> Series:
        """One series, without its padding."""
        steps = slice(self.length_of_each()[row])
        own = (steps,) if self.times.ndim == 1 else (row, steps)
        one = self.take(slice(row, row + 1))
        return replace(
            one,
            values=one.values[:, steps],
            times=self.times[own],
            dates=None if self.dates is None else self.dates[own],
            lengths=None,
            covariates=None if one.covariates is None else one.covariates[:, steps],
            baseline=None if one.baseline is None else one.baseline[:, steps],
        )

    def counted_in(self, step: Step) -> Series:
        """The same series, with times counted in another step."""
        return replace(self, times=self.times * (self.step / step), step=step)


def dated_series(values: np.ndarray, dates: np.ndarray, channels: tuple[str, ...]) -> Series:
    """Series that share sorted `dates`, with times counted in their median step."""
    seconds = (dates - dates[0]) / np.timedelta64(1, "s")
    step = float(np.median(np.diff(seconds)))
    return Series(values, seconds / step, Step(step, "seconds"), channels, dates)
