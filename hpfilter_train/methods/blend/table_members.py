"""The members for series that are no pixels: from one column, from its cycles, and from the other columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from hpfilter_train.methods.blend import curves, trees
from hpfilter_train.methods.blend.autoregression import bridged
from hpfilter_train.methods.blend.curves import LINEAR, Member, completed
from hpfilter_train.methods.blend.cycles import Cycle, cyclic_mean, find_cycles
from hpfilter_train.methods.blend.dates import DateRegressions, by_date, by_pixel
from hpfilter_train.methods.blend.donors import ColumnGroup, find_groups, from_the_others
from hpfilter_train.methods.blend.joint import fill_jointly
from hpfilter_train.methods.blend.panel import Panel
from hpfilter_train.methods.blend.skew import Straightening

# The turns of a cycle that are averaged on either side.
SHORT_MEMORY, LONG_MEMORY = 2.0, 10.0
# What departs from the recent cycle is followed closely; the level around which it swings, over this many turns.
RESIDUAL_ALPHA, LEVEL_TURNS = 0.3, 10**0.5
# For the progress bar.
GROUP_MEMBERS = 7
# A regression for each date needs this many series, and is not worth its time on more dates than this.
FEWEST_IN_CROWD, MOST_CROWD_DATES = 40, 3000


def table_members(panel: Panel, cores: int) -> Iterator[Member]:
    values, times = panel.values, panel.times
    line = curves.linear(values, times)
    yield LINEAR, line
    yield from curves.in_time(values, times)

    cycles = find_cycles(panel)
    groups = find_groups(panel, line)
    straightening = Straightening.of(panel)
    straight = straightening.apply(values)
    cyclic = cyclic_mean(straight, panel, cycles, LONG_MEMORY)
    if cycles:
        recent = cyclic_mean(values, panel, cycles, SHORT_MEMORY)
        yield "cycles/recent", recent + curves.smooth(values - recent, times, RESIDUAL_ALPHA)
        level = recent + curves.smooth(values - recent, times, (LEVEL_TURNS * cycles[0].steps) ** 2)
        floor = np.fmin(panel.zero, np.fmin.reduce(values, axis=1, keepdims=True))
        yield "cycles/scaled", curves.scaled_to_fit(values, times, level, floor)
        yield "cycles/usual", straightening.undo(cyclic + curves.robust(straight - cyclic, times, curves.STIFF_ALPHA))

    if panel.shares_times and len(values) >= FEWEST_IN_CROWD and values.shape[1] <= MOST_CROWD_DATES:
        yield from _from_the_crowd(panel, line)

    results: dict[str, np.ndarray] = {}
    with tqdm(total=len(groups) * GROUP_MEMBERS, desc="Blending", unit="fit", delay=3, leave=False) as progress:
        for group in groups:
            for name, own in _GroupMembers(panel, group, cycles, cyclic, straightening, cores).predict():
                if name not in results:
                    results[name] = line.copy()
                group.put(results[name], own)
                progress.update()
    yield from results.items()


def _from_the_crowd(panel: Panel, line: np.ndarray) -> Iterator[Member]:
    """Many series on the same dates are like pixels without a place."""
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
    straightening: Straightening
    cores: int

    def predict(self) -> Iterator[Member]:
        take = self.group.take
        values, cyclic = take(self.panel.values), take(self.cyclic)
        straightening = self.straightening.select(take)
        straight = straightening.apply(values)
        gaps = np.isnan(values)
        # A second pass matters only where no other column will improve on the result.
        passes = 2 if values.shape[2] == 1 else 1
        yield "time/learned", bridged(values, passes)
        anomaly = bridged(straight - cyclic, passes)
        yield "cycles/learned", straightening.undo(cyclic + anomaly)
        regression = cyclic
        if values.shape[2] > 1:
            period = round(self.cycles[0].steps) if self.cycles else None
            anomaly = fill_jointly(anomaly, gaps, period)
            yield "others/joint", straightening.undo(cyclic + anomaly)
            regression = cyclic + from_the_others(anomaly, gaps)
            filled = completed(values, straightening.undo(cyclic + anomaly))
            yield "others/jointraw", fill_jointly(filled, gaps, period)
            levels = from_the_others(filled, gaps)
            yield "others/levels", levels + bridged(values - levels)
        if values[..., 0].size >= trees.FEWEST_STEPS and (self.cycles or values.shape[2] > 1):
            wanted = self.group.channels[0] < self.panel.channel_count
            hints = [cyclic, *self._calendar()]
            mean = trees.boosted(straight, cyclic + anomaly, regression, hints, wanted, self.cores)
            yield "trees/plain", straightening.undo(mean)
            yield "trees/carried", straightening.undo(mean + bridged(straight - mean))

    def _calendar(self) -> list[np.ndarray]:
        clocks = [self.panel.times, *(cycle.turns(self.panel) % 1 for cycle in self.cycles)]
        shape = self.panel.values.shape[:2]
        return [np.broadcast_to(clock, shape)[self.group.series[:, 0], :, None].astype(np.float32) for clock in clocks]
