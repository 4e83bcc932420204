"""From the time stamps of a file's rows to strictly increasing times for each series."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpfilter_train.data.series import SECONDS, Step
from hpfilter_train.io.options import parse_duration

# Stamps closer than the usual step divided by this are near repeats.
NEAR = 100


def as_numbers(clock: np.ndarray, origin: Any) -> np.ndarray:
    """Seconds since `origin` for dates; plain numbers stay in their own unit."""
    return (clock - origin) / np.timedelta64(1, "s") if clock.dtype.kind == "M" else clock - origin


def length_of(step: Step) -> float:
    """In the unit of `as_numbers`."""
    return step.size * SECONDS.get(step.unit, 1)


@dataclass(frozen=True)
class Timeline:
    """Rows with one series and (nearly) one time share a slot. Slots are sorted by series, then by time."""

    slot: np.ndarray  # [rows]
    first_row: np.ndarray  # [slots]
    starts: np.ndarray  # [series + 1], the first slot of each
    clock: np.ndarray  # [slots] datetime64, or plain numbers
    times: np.ndarray  # [slots], counted in `step`
    step: Step

    @classmethod
    def build(
        cls,
        stamps: np.ndarray,
        series: np.ndarray,
        merge_within: Any,
        notes: list[str],
        wall: np.ndarray | None = None,
    ) -> Timeline:
        """`series` numbers each row's series from 0. `wall` is the local time, if the stamps are in UTC."""
        dated = stamps.dtype.kind == "M"
        order = np.lexsort((stamps, series))
        series, at = series[order], as_numbers(stamps[order], stamps.min())
        within, gaps = np.diff(series) == 0, np.diff(at)
        steps = gaps[within & (gaps > 0)]
        if merge_within is not None:
            near = length_of(parse_duration(merge_within, "--merge-within", dated, zero=True))
        else:
            # The upper quartile, since half of the steps may themselves be near repeats.
            near = float(np.quantile(steps, 0.75)) / NEAR if len(steps) > 2 else 0.0
        new = np.r_[True, ~within | (gaps > near)]
        if near and not new.all():
            # A long dense stretch must not chain into one slot.
            since = (at - at[new][new.cumsum() - 1]) // (near * (1 + 1e-9))
            new[1:] |= np.diff(since) > 0
        if repeats := int((~new).sum()):
            notes.append(f"{repeats} repeated or nearly repeated time stamps are combined for the fit")
        slot = np.empty(len(order), np.intp)
        slot[order] = new.cumsum() - 1
        first, series, at = order[new], series[new], at[new] if dated else stamps[order[new]]
        within, unit = np.diff(series) == 0, "seconds" if dated else "units"
        if dated and (months := _as_months((stamps if wall is None else wall)[first], within)) is not None:
            at, unit = months, "months"
        steps = np.diff(at)[within]
        size = float(np.median(steps)) if len(steps) else 1.0
        starts = np.r_[0, np.flatnonzero(~within) + 1, len(first)]
        return cls(slot, first, starts, stamps[first], at / size, Step(size, unit))  # type: ignore[arg-type]

    def first_and_last(self) -> tuple[np.ndarray, np.ndarray]:
        """Each series' first and last time, on the clock."""
        return self.clock[self.starts[:-1]], self.clock[self.starts[1:] - 1]

    def combine(self, values: np.ndarray) -> np.ndarray:
        """The mean of the observed `values [rows, ...]` in each slot."""
        if len(self.first_row) == len(self.slot):
            return values if (np.diff(self.slot) == 1).all() else values[self.first_row]
        order = np.argsort(self.slot, kind="stable")
        cuts = np.searchsorted(self.slot[order], np.arange(len(self.first_row)))
        values = values[order]
        observed = ~np.isnan(values)
        count = np.add.reduceat(observed, cuts, dtype=values.dtype)
        return np.add.reduceat(np.where(observed, values, 0), cuts) / np.where(count > 0, count, np.nan)


def _as_months(dates: np.ndarray, within: np.ndarray) -> np.ndarray | None:
    """The month numbers, if the dates are monthly, quarterly or yearly."""
    months, days = dates.astype("datetime64[M]"), dates.astype("datetime64[D]")
    if not within.any() or (np.diff(months.astype(int))[within] < 1).any():
        return None
    spread = min(np.ptp((days - start.astype("datetime64[D]")).astype(int)) for start in (months, months + 1))
    # A few days of play allow for the middle of the month and its last working day, but not for every 30th day.
    steps = np.diff(days).astype(int)[within]
    loosely = spread <= 3 and len(steps) >= 3 and ((steps % 30 != 0).any() and (steps % 28 != 0).any())
    return (months - months.min()).astype(float) if spread == 0 or loosely else None
