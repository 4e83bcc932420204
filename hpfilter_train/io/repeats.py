"""Repeated time stamps are combined by their channel's kind, since the mean of two codes is no code."""

from collections.abc import Callable, Iterable

import numpy as np

from hpfilter_train.data.guessing import guess_kind, with_kind
from hpfilter_train.data.quantities import Kind, Quantity
from hpfilter_train.data.series import Series
from hpfilter_train.io.source import SAMPLED_SERIES, Source


def _guessed(series: Series) -> Iterable[Quantity]:
    for name, cells in zip(series.channels, np.moveaxis(series.values, 2, 0), strict=True):
        yield with_kind(Quantity(name), guess_kind(name, cells), cells)


def combined_by_kind(source: Source, settle: Callable[[Series], Iterable[Quantity]] = _guessed) -> Source:
    if not source.timeline.has_repeats:
        return source
    # Means would hide the kinds, so they are told from the latest value of each stamp.
    latest = source.combining([Quantity(str(name), Kind.CODE) for name in source.channels])
    return source.combining(tuple(settle(latest.sample(SAMPLED_SERIES))))
