"""The members for series that are no pixels: from one column, from its cycles, and from the other columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from hpfilter_train.methods.blend import curves, trees
from hpfilter_train.methods.blend.autoregression import autoregressive_fill
from hpfilter_train.methods.blend.curves import LINEAR, Member, completed
from hpfilter_train.methods.blend.cycles import Cycle, cyclic_mean, find_cycles
from hpfilter_train.methods.blend.dates import DateRegressions, by_date, by_pixel
from hpfilter_train.methods.blend.log_transform import LogTransform
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.predictors import ColumnGroup, find_groups, regress_on_others
from hpfilter_train.methods.blend.vector_autoregression import vector_autoregressive_fill

# The turns of a cycle that are averaged on either side.
SHORT_MEMORY, LONG_MEMORY = 2.0, 10.0
# What departs from the recent cycle is followed closely; the level around which it swings, over this many turns.
RESIDUAL_ALPHA, LEVEL_TURNS = 0.3, 10**0.5
# For the progress bar.
GROUP_MEMBERS = 7
# A regression for each date needs this many series, and is not worth its time on more dates than this.
FEWEST_SERIES, MOST_DATES = 40, 3000


def table_members(panel: Panel, cores: int) -> Iterator[Member]:
    values, times = panel.values, panel.times
    line = curves.linear(values, times)
    yield LINEAR, line
    yield from curves.in_time(values, times)

    cycles = find_cycles(panel)
    groups = find_groups(panel, line)
    transform = LogTransform.of(panel)
    logged = transform.apply(values)
    cyclic = cyclic_mean(logged, panel, cycles, LONG_MEMORY)
    if cycles:
        recent = cyclic_mean(values, panel, cycles, SHORT_MEMORY)
        yield "cycles/recent", recent + curves.smooth(values - recent, times, RESIDUAL_ALPHA)
        level = recent + curves.smooth(values - recent, times, (LEVEL_TURNS * cycles[0].steps) ** 2)
        floor = np.fmin(panel.zero, np.fmin.reduce(values, axis=1, keepdims=True))
        yield "cycles/scaled", curves.scaled_to_fit(values, times, level, floor)
        yield "cycles/usual", transform.invert(cyclic + curves.robust(logged - cyclic, times, curves.STIFF_ALPHA))

    if panel.shares_times and len(values) >= FEWEST_SERIES and values.shape[1] <= MOST_DATES:
        yield from _date_regression(panel, line)

    results: dict[str, np.ndarray] = {}
    with tqdm(
        total=len(groups) * GROUP_MEMBERS, desc="Blending", unit="fit", delay=3, leave=False, disable=None
    ) as progress:
        for group in groups:
            for name, own in _GroupMembers(panel, group, cycles, cyclic, transform, cores).predict():
                if name not in results:
                    results[name] = line.copy()
                group.put(results[name], own)
                progress.update()
    yield from results.items()


def _date_regression(panel: Panel, line: np.ndarray) -> Iterator[Member]:
    """Many series on the same dates get the regression for each date that pixels get."""
    values = by_date(panel.values)
    regressions = DateRegressions.fit(values)
    if regressions is not None:
        member = line.copy()
        member[:, regressions.dates] = by_pixel(regressions.predict(values)[1])
        yield "dates/regression", member


@dataclass(frozen=True)
class _GroupMembers:
    panel: Panel
    group: ColumnGroup
    cycles: list[Cycle]
    cyclic: np.ndarray
    transform: LogTransform
    cores: int

    def predict(self) -> Iterator[Member]:
        take = self.group.take
        values, cyclic = take(self.panel.values), take(self.cyclic)
        transform = self.transform.select(take)
        logged = transform.apply(values)
        gaps = np.isnan(values)
        # A second pass matters only where no other column will improve on the result.
        passes = 2 if values.shape[2] == 1 else 1
        yield "time/learned", autoregressive_fill(values, passes)
        anomaly = autoregressive_fill(logged - cyclic, passes)
        yield "cycles/learned", transform.invert(cyclic + anomaly)
        regression = cyclic
        if values.shape[2] > 1:
            period = round(self.cycles[0].steps) if self.cycles else None
            anomaly = vector_autoregressive_fill(anomaly, gaps, period)
            # Checkpoints of format 2 store the members' names.
            yield "others/joint", transform.invert(cyclic + anomaly)
            regression = cyclic + regress_on_others(anomaly, gaps)
            filled = completed(values, transform.invert(cyclic + anomaly))
            yield "others/jointraw", vector_autoregressive_fill(filled, gaps, period)
            levels = regress_on_others(filled, gaps)
            yield "others/levels", levels + autoregressive_fill(values - levels)
        if values[..., 0].size >= trees.FEWEST_STEPS and (self.cycles or values.shape[2] > 1):
            wanted = self.group.channels[0] < self.panel.channel_count
            extras = [cyclic, *self._calendar()]
            mean = trees.boosted(logged, cyclic + anomaly, regression, extras, wanted, self.cores)
            yield "trees/plain", transform.invert(mean)
            yield "trees/carried", transform.invert(mean + autoregressive_fill(logged - mean))

    def _calendar(self) -> list[np.ndarray]:
        clocks = [self.panel.times, *(cycle.turns(self.panel) % 1 for cycle in self.cycles)]
        shape = self.panel.values.shape[:2]
        return [np.broadcast_to(clock, shape)[self.group.series[:, 0], :, None].astype(np.float32) for clock in clocks]
