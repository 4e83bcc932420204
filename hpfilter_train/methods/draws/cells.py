"""The filled cells of some series as flat arrays, and the way back from their errors to whole curves."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.gaps import nearest_in_series
from hpfilter_train.data.quantities import Expectation, Kind, Quantities
from hpfilter_train.data.series import Series
from hpfilter_train.methods.error_model import HEIGHTS
from hpfilter_train.methods.huge_values import without_huge_values
from hpfilter_train.methods.kinds import amounts, angles, codes, coding, totals
from hpfilter_train.methods.kinds.estimates import as_tensors
from hpfilter_train.methods.scaling import Scaling

# These are never negative and often exactly 0, so their errors count in multiples of the fill.
PROPORTIONAL = (Kind.AMOUNT, Kind.TOTAL)
DRAWN = (Kind.PLAIN, Kind.ANGLE, Kind.CODE, *PROPORTIONAL)
# In its column's standard deviations. A wider scale comes from other series, as for a column with a few observations.
WIDEST_SCALE = 5.0


@dataclass(frozen=True)
class GapCells:
    """Sorted by series, channel and step, so that a gap's cells follow each other. A total stands here as its rate."""

    row: np.ndarray
    step: np.ndarray
    channel: np.ndarray
    fill: np.ndarray
    scale: np.ndarray  # the unit of the cell's error
    weight: np.ndarray  # that, in its column's standard deviations
    spread: np.ndarray  # its column's standard deviation
    height: np.ndarray  # 0 for a fill at the column's lowest value, and then between the HEIGHTS
    time: np.ndarray
    # The times back and forth to the nearest observations; infinite where there is none.
    before: np.ndarray
    after: np.ndarray
    opens_gap: np.ndarray

    @classmethod
    def of(cls, series: Series, estimate: Estimate, quantities: Quantities) -> GapCells:
        values = with_rates(without_huge_values(series, (False,)).values, series, quantities)
        is_gap = np.isnan(with_rates(series.values, series, quantities))
        fit = with_rates(np.where(series.observed, series.values, estimate.mean), series, quantities)
        is_real = series.real_steps()[..., None]
        is_drawn = np.array([quantity.kind in DRAWN for quantity in quantities])
        row, channel, step = np.nonzero((is_gap & np.isfinite(fit) & is_real & is_drawn).swapaxes(1, 2))
        cells = (row, step, channel)
        fill = fit[cells].astype(float)

        spread = np.nan_to_num(Scaling.of(values, axis=1).spread[row, 0, channel])
        kinds = np.array([quantity.kind for quantity in quantities])[channel]
        std = spread if estimate.std is None else estimate.std[cells]
        scale = np.where(np.isnan(std) | (kinds == Kind.TOTAL), spread, std)
        is_proportional = np.array([quantity.kind in PROPORTIONAL for quantity in quantities])[channel]
        scale = np.where(is_proportional & (fill > 0), fill, scale)
        lowest, highest = (extreme.reduce(values, axis=1)[row, channel] for extreme in (np.fmin, np.fmax))
        lowest = np.where(is_proportional, 0, lowest)
        share = np.nan_to_num((fill - lowest) / np.where(highest > lowest, highest - lowest, 1), nan=0.5)

        near = nearest_in_series(~is_gap)
        times = np.broadcast_to(series.times, values.shape[:2])
        time = times[row, step]
        before = np.where(near.has_left[cells], time - times[row, near.left[cells]], np.inf)
        after = np.where(near.has_right[cells], times[row, near.right[cells]] - time, np.inf)
        opens_gap = np.diff((row * len(quantities) + channel) * (values.shape[1] + 1) + step, prepend=-2) != 1
        weight = scale / np.where(spread > 0, spread, np.inf)
        weight = np.where(is_proportional, weight, np.minimum(weight, WIDEST_SCALE))
        height = np.searchsorted((0, *HEIGHTS), share)
        return cls(row, step, channel, fill, scale, weight, spread, height, time, before, after, opens_gap)

    @classmethod
    def joined(cls, folds: list[GapCells], rows: int) -> GapCells:
        """Of several copies of so many `rows`, as if they were further series."""
        folds = [replace(fold, row=fold.row + number * rows) for number, fold in enumerate(folds)]
        return cls(*(np.concatenate([getattr(fold, field.name) for fold in folds]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.row)

    @property
    def index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.row, self.step, self.channel

    @property
    def gap(self) -> np.ndarray:
        """The number of each cell's gap."""
        return self.opens_gap.cumsum() - 1

    @property
    def moment(self) -> np.ndarray:
        """A label that the channels of one series share at one step."""
        return self.row * (self.step.max(initial=0) + 1) + self.step

    def errors(self, truth: np.ndarray, quantities: Quantities) -> np.ndarray:
        """In each cell's scale, with an angle's the short way round. NaN where the `truth [cells]` is."""
        errors = truth - self.fill
        for index in quantities.angles:
            own = self.channel == index
            errors[own] = angles.short_way(errors[own], quantities.each[index])
        return errors / np.where(self.scale > 0, self.scale, np.nan)


def with_rates(values: np.ndarray, series: Series, quantities: Quantities) -> np.ndarray:
    """`values`, with each running total's rate in its place."""
    channels = [index for index, quantity in enumerate(quantities) if quantity.kind is Kind.TOTAL]
    if not channels:
        return values
    values = values.astype(float)
    for index in channels:
        values[..., index] = totals.rate_of(torch.from_numpy(values[..., index]), as_tensors(series)[1]).numpy()
    return values


class Rebuilder:
    """Puts values for the cells among the observations, as each channel's kind and bounds allow."""

    def __init__(self, series: Series, fit: np.ndarray, cells: GapCells, quantities: Quantities) -> None:
        filled = np.where(series.observed, series.values, fit)
        self._filled, self._quantities = torch.from_numpy(filled), quantities
        self._base = np.ascontiguousarray(with_rates(filled, series, quantities))
        self._places = np.ravel_multi_index(cells.index, filled.shape)
        self._values, self._times = as_tensors(series)

    def __call__(self, drawn: np.ndarray) -> np.ndarray:
        cells = self._base.copy()
        cells.ravel()[self._places] = drawn
        if self._quantities.are_ordinary:
            return cells
        curve = torch.from_numpy(cells)
        for index, quantity in enumerate(self._quantities):
            if quantity.kind is Kind.PLAIN:
                continue
            own, values = curve[..., index].double(), self._values[..., index].double()
            if quantity.kind is Kind.ANGLE:
                own = angles.in_convention(own, values, quantity)
            elif quantity.kind is Kind.CODE:
                own = codes.as_code(own, values)
            elif quantity.kind is Kind.AMOUNT:
                own = amounts.without_traces(own, values).where(own > 0, 0)
            elif quantity.kind is Kind.TOTAL:
                own = totals.as_total(own.nan_to_num(0), values, self._times, Expectation())
            curve[..., index] = own
        is_drawn = self._values.isnan() & ~self._filled.isnan()
        return coding.within_bounds(curve, self._quantities).where(is_drawn, self._filled).numpy()
