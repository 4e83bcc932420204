"""What tables and cubes have in common: they give a sample, and map a job over all of their series."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.quantities import Quantity
from hpfilter_train.data.rejections import Rejected, Screen
from hpfilter_train.data.series import Series
from hpfilter_train.io.layers import Layers, Summary
from hpfilter_train.io.timeline import Timeline
from hpfilter_train.io.window import TimeWindow

# The size of the sample from which kinds are guessed, and from which a method that fills each series alone learns.
SAMPLED_SERIES = 512


@dataclass(frozen=True)
class Placed:
    """An estimate at the times that are written, and the observations at those times."""

    estimate: Estimate
    values: np.ndarray


class Job(Protocol):
    """What a source does with each of its parts. It is sent to a cluster's workers, so it holds no source."""

    @property
    def context(self) -> Context: ...

    @property
    def layers(self) -> Layers:
        """What is written for each channel."""

    @property
    def grid(self) -> np.ndarray | None:
        """The regular times to write, in local time; None for the source's own."""

    @property
    def window(self) -> TimeWindow:
        """Which of the times are returned. If it has an end, every series gets the grid's times up to there."""

    @property
    def predicts_absent_steps(self) -> bool:
        """Whether the steps that a regular series skips are added to it for a grid, so that the method fills them."""

    @property
    def provenance(self) -> Mapping[str, str]:
        """How the fill was made, for formats that have attributes."""

    def extended(self, series: Series, clock: np.ndarray, grids: Sequence[np.ndarray]) -> tuple[Series, np.ndarray]:
        """The series and its clock, with the times of a grid that the method itself fills. Each clock has its grid."""

    def estimate(self, series: Series) -> Estimate:
        """The fit of a part, which comes with the context that the job needs."""

    def place(self, series: Series, estimate: Estimate, clock: np.ndarray, grid: np.ndarray | None) -> Placed:
        """The fit where it may be written: on `clock [T] or [N, T]`, or on a `grid` if the series share a clock."""

    def gather(self, rejected: Rejected, timeline: Timeline, clock: np.ndarray, series: np.ndarray) -> Rejected:
        """The rejected readings in the rows of a grid or of periods, which have these times and series."""


class Filled(Protocol):
    """A source after a job. A cube's is still to be computed."""

    def write(self, path: Path, scheduler: str | None = None) -> Summary:
        """Write it in the format that the path's ending names."""


class Source(Protocol):
    @property
    def channels(self) -> Sequence[Hashable]: ...

    @property
    def names(self) -> Collection[Hashable]:
        """Of all columns or variables."""

    @property
    def timeline(self) -> Timeline: ...

    @property
    def interpolated_covariates(self) -> Sequence[Hashable]:
        """Those that have dates of their own, between which they are read."""

    @property
    def is_image(self) -> bool:
        """Whether the series are pixels, which come with their positions."""

    @property
    def is_screened(self) -> bool:
        """Whether any rule may reject readings."""

    def __len__(self) -> int:
        """The number of series."""

    def longest_grid(self, layers: Layers) -> int:
        """The most times that a regular grid over the whole source may have."""

    def sample(self, most: int | None, context: Context = Context.SERIES) -> Series:
        """A fixed choice of at most `most` series; or, for a wider context, as many together as fit in memory."""

    def whole(self) -> Series:
        """All series, even empty ones: a table's in the order in which it names them, and a cube's row by row."""

    def preview(self) -> Series:
        """Series that belong together, for a picture: the middle of an image, or as many as fit in memory."""

    def combining(self, quantities: Sequence[Quantity]) -> "Source":
        """The source with the repeats of a time stamp combined as these kinds require."""

    def screened(self, screen: Screen) -> "Source":
        """The source with gaps in place of the readings that the screen rejects. A job writes those beside them."""

    def map(self, job: Job) -> Filled: ...
