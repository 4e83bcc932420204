"""Which observations are held out for validation and test. No split depends on the run's seed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from hpfilter_train.checks import require_count, require_fraction
from hpfilter_train.data.masking import CellMasking, Masking, MixedMasking, OwnGapMasking
from hpfilter_train.data.own_gaps import clouds_on
from hpfilter_train.data.series import Series, Step
from hpfilter_train.errors import InputError

# In steps: times belong to one acquisition until a pause this long, and for no longer than this in all.
OVERPASS_PAUSE, LONGEST_OVERPASS = 0.02, 0.5


@dataclass(frozen=True)
class Holdout:
    """Series with some observations taken out, and those observations."""

    series: Series
    target: np.ndarray  # [N, T, C]; NaN except on the hidden cells

    @property
    def hidden(self) -> np.ndarray:
        return ~np.isnan(self.target)

    @property
    def whole(self) -> Series:
        """The series with the hidden cells put back."""
        return replace(self.series, values=np.where(self.hidden, self.target, self.series.values))

    def take(self, rows: np.ndarray | slice) -> Holdout:
        return Holdout(self.series.take(rows), self.target[rows])

    def in_windows(self, window: int) -> Holdout:
        """The same hidden cells, each once, in pieces of `window` steps."""
        steps = self.target.shape[1]
        if steps <= window:
            return self
        firsts = np.tile(np.arange(0, steps, window), len(self.series))
        rows = np.repeat(np.arange(len(self.series)), -(-steps // window))
        # The last piece reaches back into the one before it, whose cells it must not count again.
        at = np.minimum(firsts, steps - window)[:, None] + np.arange(window)
        target = np.where((at >= firsts[:, None])[..., None], self.target[rows[:, None], at], np.nan)
        return Holdout(self.series.cut(rows, at), target)

    def thinned(self, cells: int) -> Holdout:
        """A fixed sample of about `cells` cells, from series or pieces of them that have something hidden."""
        if self.target.size <= cells:
            return self
        pieces = self.in_windows(max(256, cells // 16 // self.target.shape[2]))
        rows = np.flatnonzero(pieces.hidden.any((1, 2)))
        return pieces.take(
            np.sort(np.random.default_rng(0).permutation(rows)[: max(1, cells // pieces.target[0].size)])
        )


class TooFewCells(InputError):
    """A part of a split is empty."""


@dataclass(frozen=True)
class Split:
    train: Series
    validation: Holdout
    test: Holdout

    def __post_init__(self) -> None:
        counts = [int(cells.sum()) for cells in (self.train.observed, self.validation.hidden, self.test.hidden)]
        if counts[0] < 2 or 0 in counts:
            raise TooFewCells(
                "The data are too few to train on: the split leaves {} cells for training, {} for validation and {} "
                "for test. Use more data, change data.split, or run `hpfilter fill` without a model.".format(*counts)
            )


def hold_out(series: Series, hidden: np.ndarray) -> Holdout:
    """Take the cells where `hidden`, which broadcasts against the values, out of `series`."""
    visible = replace(series, values=np.where(hidden, np.nan, series.values))
    return Holdout(visible, np.where(hidden, series.values, np.nan))


def acquisitions(series: Series) -> np.ndarray:
    """Number the distinct times of all series in order, as `[1 or N, T]`. Padding gets −1."""
    if series.times.ndim == 1:
        return np.arange(len(series.times))[None]
    real = series.real_steps()
    distinct, position = np.unique(series.times[real], return_inverse=True)
    # One overpass reaches its pixels at slightly different times. The second test keeps a dense crowd of
    # unrelated times from chaining into one acquisition.
    number = np.r_[0, np.cumsum(np.diff(distinct) > OVERPASS_PAUSE)]
    start = distinct[np.searchsorted(number, number)]
    number = np.r_[0, np.cumsum((np.diff(number) > 0) | (np.diff((distinct - start) // LONGEST_OVERPASS) > 0))]
    numbers = np.full(real.shape, -1)
    numbers[real] = number[position]
    return numbers


@dataclass(frozen=True)
class Periods:
    """Stretches of time in order, with both ends. They count seconds since 1970, or the data's own plain numbers."""

    starts: np.ndarray
    ends: np.ndarray

    def cover(self, series: Series) -> np.ndarray:
        """`[1 or N, T, 1]`: whether each step lies in one of them."""
        clock = _clock(series)
        # Before the first period the index is −1, which picks the end that is added here.
        ends = np.r_[self.ends, -np.inf][np.searchsorted(self.starts, clock, side="right") - 1]
        return (clock <= ends)[..., None]

    def hidden_in(self, series: Series) -> Series:
        return hold_out(series, self.cover(series)).series


@runtime_checkable
class SplitsTime(Protocol):
    """A split whose held-out times must be hidden from any further series that training reads."""

    def periods(self, series: Series) -> Periods: ...


def _clock(series: Series) -> np.ndarray:
    """`[1 or N, T]`, counted like `Periods`."""
    return np.atleast_2d(series.times * series.step.size if series.dates is None else _seconds(series.dates))


def _seconds(dates: np.ndarray) -> np.ndarray:
    return dates.astype("datetime64[ms]").astype(float) / 1000


def nested(series: Series, validation: np.ndarray, test: np.ndarray) -> Split:
    """The test sees the validation cells as input, as a later fill would; nothing else sees the test cells."""
    tested = hold_out(series, test)
    validated = hold_out(tested.series, validation)
    return Split(validated.series, validated, tested)


@dataclass(frozen=True)
class DateSplit:
    """A hold-out of dates: every `every`-th from `offset` on is test, and those halfway between are validation.

    They are hidden from all series, since the pixels of a site share each date's haze and weather. With `months`,
    calendar blocks of that length take the turns instead: 3 hides whole seasons.

    >>> import numpy as np
    >>> from hpfilter_train.data import DateSplit, make_synthetic
    >>> split = DateSplit(every=5)(make_synthetic(series=4, length=20, gaps=0))
    >>> np.flatnonzero(split.test.hidden.any(axis=(0, 2))).tolist()
    [0, 5, 10, 15]
    """

    every: int = 5
    offset: int = 0
    months: int | None = None

    def __post_init__(self) -> None:
        require_count("data.split.every", self.every, 3)
        require_count("data.split.offset", self.offset, 0)

    def __call__(self, series: Series) -> Split:
        return self._split(series, *self._held_out(series))

    def of_sites(self, sites: Sequence[Series]) -> Iterator[Split]:
        """Neighbouring tiles share a date's haze too, so a date is in the same part at every site that has it."""
        earlier: list[list[Periods]] = []
        for series in sites:
            validation, test = self._held_out(series)
            for dates, validated, tested in earlier:
                shared = dates.cover(series)
                validation = np.where(shared, validated.cover(series), validation)
                test = np.where(shared, tested.cover(series), test)
            earlier.append([self._periods_of(series, steps) for steps in (np.ones_like(test), validation, test)])
            yield self._split(series, validation, test)

    def periods(self, series: Series) -> Periods:
        validation, test = self._held_out(series)
        return self._periods_of(series, validation | test)

    def _split(self, series: Series, validation: np.ndarray, test: np.ndarray) -> Split:
        return nested(series, validation, test)

    def _periods_of(self, series: Series, chosen: np.ndarray) -> Periods:
        steps = chosen[..., 0] & series.real_steps()
        if self.months is not None and series.dates is not None:
            months = np.unique(np.broadcast_to(series.dates, steps.shape)[steps].astype("datetime64[M]"))
            return Periods(_seconds(months), np.nextafter(_seconds(months + 1), -np.inf))
        times = np.unique(np.broadcast_to(_clock(series), steps.shape)[steps])
        pause = OVERPASS_PAUSE * (series.step.size if series.dates is None else series.step / Step(1, "seconds"))
        return Periods(times - pause, times + pause)

    def _held_out(self, series: Series) -> tuple[np.ndarray, np.ndarray]:
        """For validation, and for test."""
        if self.months is None:
            numbers = acquisitions(series)
        else:
            require_count("data.split.months", self.months)
            if series.dates is None:
                raise InputError("data.split.months needs dates, but the times are plain numbers. Set it to null.")
            # Counted from December, so that blocks of 3 are the meteorological seasons.
            numbers = (np.atleast_2d(series.dates).astype("datetime64[M]").astype(int) + 1) // self.months
        masks = self._in_turn(numbers)
        if all((mask & series.observed).any() for mask in masks):
            return masks
        # The data's own gaps recur with the turns, as every fifth day may, so only what has observations counts.
        seen = np.broadcast_to(numbers, series.values.shape[:2])[series.observed.any(axis=2)]
        return self._in_turn(np.searchsorted(np.unique(seen), numbers))

    def _in_turn(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        turn = (numbers[..., None] - self.offset) % self.every
        return turn == self.every // 2, turn == 0


class CloudSplit(DateSplit):
    """A hold-out of clouds: as `DateSplit`, but every second held-out date is hidden only under another's cloud.

    That needs an image. Other data lose whole dates.

    >>> from hpfilter_train.data import CloudSplit, load_sentinel2
    >>> test = CloudSplit()(load_sentinel2()).test
    >>> bool((test.hidden.any((0, 2)) & test.series.observed.any((0, 2))).any())
    True
    """

    def _split(self, series: Series, validation: np.ndarray, test: np.ndarray) -> Split:
        if series.positions is None or not series.shares_times or self.months is not None:
            return nested(series, validation, test)
        rng = np.random.default_rng(self.offset)
        observed = series.observed
        masks = []
        for whole_dates in (validation, test):
            hidden = whole_dates & observed
            dates = np.flatnonzero(hidden.any(axis=(0, 2)))[1::2]
            hidden[:, dates] &= clouds_on(dates, observed, series.positions, rng)
            masks.append(hidden)
        return nested(series, *masks)


@dataclass(frozen=True)
class _RandomSplit:
    rate: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        require_fraction("data.split.rate", self.rate)
        require_count("data.split.seed", self.seed, 0)

    def _masked_twice(self, series: Series, masking: Masking) -> Split:
        rng, observed = np.random.default_rng(self.seed), series.observed
        test = masking(observed, rng)
        return nested(series, masking(observed, rng), test)

    def _each_masked(self, *parts: Series) -> Split:
        # As in the published protocol, the hidden share of the training cells is lost to training too.
        rng = np.random.default_rng(self.seed)
        train, validation, test = (hold_out(part, CellMasking(self.rate)(part.observed, rng)) for part in parts)
        return Split(train.series, validation, test)


@dataclass(frozen=True)
class CellSplit(_RandomSplit):
    """A random hold-out of single cells and runs: the share `rate` for test, and as many for validation.

    >>> from hpfilter_train.data import CellSplit, make_synthetic
    >>> split = CellSplit(rate=0.1)(make_synthetic(gaps=0))
    >>> round(float(split.test.hidden.mean()), 1)
    0.1
    """

    max_length: int = 24

    def __call__(self, series: Series) -> Split:
        return self._masked_twice(series, MixedMasking(self.rate, self.max_length))


@dataclass(frozen=True)
class OwnGapSplit(_RandomSplit):
    """A hold-out of gaps like the data's own: the share `rate` for test, and as many for validation.

    `max_length` makes it a `CellSplit`.

    >>> from hpfilter_train.data import OwnGapSplit, make_synthetic
    >>> split = OwnGapSplit()(make_synthetic(4))
    >>> bool((split.test.hidden & split.train.observed).any())
    False
    """

    max_length: int | None = None

    def __call__(self, series: Series) -> Split:
        return self._masked_twice(series, OwnGapMasking(self.rate, self.max_length))


@dataclass(frozen=True)
class SeriesSplit(_RandomSplit):
    """A grouped hold-out, for independent series: whole ones validate and test, with the share `rate` hidden.

    >>> from hpfilter_train.data import SeriesSplit, make_synthetic
    >>> split = SeriesSplit()(make_synthetic(series=100))
    >>> len(split.train), len(split.validation.series), len(split.test.series)
    (64, 16, 20)
    """

    validation: float = 0.16
    test: float = 0.2

    def __call__(self, series: Series) -> Split:
        require_fraction("data.split.validation", self.validation)
        require_fraction("data.split.test", self.test)
        order = np.random.default_rng(self.seed).permutation(len(series))
        cuts = [round(len(series) * share) for share in (self.test, self.test + self.validation)]
        return self._each_masked(*(series.take(np.sort(rows)) for rows in reversed(np.split(order, cuts))))


@dataclass(frozen=True)
class TimeSplit(_RandomSplit):
    """A chronological hold-out: the first calendar months train, the next validate, and the rest test.

    Validation and test go in windows that are each seen alone.

    >>> from hpfilter_train.data import TimeSplit, make_synthetic
    >>> split = TimeSplit(train_months=14, validation_months=5, window=8)(make_synthetic(series=4))
    >>> split.test.target.shape[1]
    8
    """

    train_months: int = 14
    validation_months: int = 5
    window: int = 48

    def __call__(self, series: Series) -> Split:
        require_count("data.split.window", self.window, 3)
        month = self._months(series).astype(int)
        cuts = np.searchsorted(month - month[0], [self.train_months, self.train_months + self.validation_months])
        train, *later = np.split(np.arange(len(month)), cuts)
        windows = [steps[: len(steps) // self.window * self.window].reshape(-1, self.window) for steps in later]
        rows = np.arange(len(series))
        return self._each_masked(
            *(
                series.cut(np.repeat(rows, len(steps)), np.tile(steps, (len(rows), 1)))
                for steps in [train[None], *windows]
            )
        )

    def periods(self, series: Series) -> Periods:
        return Periods(_seconds(self._months(series)[:1] + self.train_months), np.array([np.inf]))

    @staticmethod
    def _months(series: Series) -> np.ndarray:
        dates = None if series.dates is None else np.atleast_2d(series.dates)
        if dates is None or (dates != dates[0]).any():
            raise InputError("TimeSplit needs dates that all series share. Use CellSplit or SeriesSplit for these.")
        return dates[0].astype("datetime64[M]")
