"""Several sites, such as tiles or stations' files, as one Series; and hold-outs of whole sites."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpfilter_train.data.categories import categories_among, variables_of, with_classes_of
from hpfilter_train.data.masking import CellMasking
from hpfilter_train.data.padding import concatenated, concatenated_cells
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import DateSplit, Holdout, SeriesSplit, Split, TimeSplit, TooFewCells, hold_out
from hpfilter_train.errors import InputError, spelled

Splitter = Callable[[Series], Split]


@dataclass(frozen=True)
class Site:
    """Where the series of one site lie among all."""

    rows: np.ndarray
    steps: slice

    def of(self, series: Series) -> Series:
        """As if it had been read alone."""
        if series.sites is None:
            return series
        part = series.take(self.rows)
        times = part.times[:, self.steps]
        dates = None if part.dates is None else part.dates[:, self.steps]
        is_shared = (part.length_of_each() == times.shape[1]).all() and (times == times[:1]).all()
        return replace(
            part,
            values=part.values[:, self.steps],
            times=times[0] if is_shared else times,
            dates=dates[0] if is_shared and dates is not None else dates,
            lengths=None if is_shared else part.lengths,
            covariates=None if part.covariates is None else part.covariates[:, self.steps],
            sites=None,
        )

    def of_holdout(self, holdout: Holdout) -> Holdout:
        return Holdout(self.of(holdout.series), holdout.target[self.rows, self.steps])


def sites_in(series: Series) -> list[Site]:
    if series.sites is None:
        return [Site(np.arange(len(series)), slice(0, series.values.shape[1]))]
    members = (np.flatnonzero(series.sites == number) for number in np.unique(series.sites))
    return [Site(rows, slice(0, int(series.length_of_each()[rows].max()))) for rows in members]


def series_per_site(most: int | None, sites: int) -> int | None:
    return None if most is None else max(1, most // sites)


def as_sites(named: Mapping[str, Series]) -> Series:
    """In the first one's channels and step, and with the classes of all."""
    first = next(iter(named.values()))
    if len(named) == 1:
        return first
    classes = [name for part in named.values() for name in part.covariate_names]
    first = with_classes_of(classes, first)
    parts = []
    for name, part in named.items():
        labels = [name] if len(part) == 1 else [f"{name}: {part.label(row)}" for row in range(len(part))]
        parts.append(replace(aligned_with(first, part, name), ids=np.array(labels)))
    return _joined(parts)


def aligned_with(first: Series, series: Series, name: str) -> Series:
    """`series` with the channels, covariates and step of `first`."""
    series = with_classes_of(first.covariate_names, series)
    given = (*series.channels, *series.covariate_names)
    if absent := [one for one in (*first.channels, *first.covariate_names) if one not in given]:
        raise InputError(
            f"{name} lacks {', '.join(variables_of(absent))}{' as a category' * bool(categories_among(absent))}, which "
            f"the first training data have. Rename what differs, or choose what all have with {spelled('channels')}."
        )
    if (series.dates is None) != (first.dates is None):
        raise InputError(f"Of {name} and the first training data, only one has dates. Give all the same kind of time.")
    channels = [series.channels.index(one) for one in first.channels]
    covariates = [series.covariate_names.index(one) for one in first.covariate_names]
    return replace(
        series.counted_in(first.step),
        values=series.values[..., channels],
        channels=first.channels,
        valid_range=None if series.valid_range is None else series.valid_range[channels],
        covariates=None if series.covariates is None or not covariates else series.covariates[..., covariates],
        covariate_names=first.covariate_names,
    )


def _joined(parts: Sequence[Series]) -> Series:
    if len(parts) == 1:
        return parts[0]
    return replace(concatenated(parts), sites=np.arange(len(parts)).repeat([len(part) for part in parts]))


def _joined_holdouts(parts: Sequence[Holdout]) -> Holdout:
    if len(parts) == 1:
        return parts[0]
    return Holdout(_joined([part.series for part in parts]), concatenated_cells([part.target for part in parts]))


def split_sites(split: Splitter, train: Series, validation: Series | None, test: Series | None) -> Split:
    """Each site is split on its own. The sites of `validation` and `test` take the place of those parts."""
    held = [None if sites is None else _hidden_in(split, sites) for sites in (validation, test)]
    if held[0] is not None and held[1] is not None:
        return Split(train, held[0], held[1])
    splits = [split(train)] if isinstance(split, SeriesSplit) else _split_each(split, train)
    if held[0] is not None or held[1] is not None:
        # One hold-out is enough then, so training gets back what it can of the other.
        splits = [Split(one.test.series, one.test, one.test) if _is_nested(one) else one for one in splits]
    return Split(
        _joined([one.train for one in splits]),
        held[0] or _joined_holdouts([one.validation for one in splits]),
        held[1] or _joined_holdouts([one.test for one in splits]),
    )


def _is_nested(split: Split) -> bool:
    return split.train is split.validation.series


def _split_each(split: Splitter, series: Series) -> list[Split]:
    if series.sites is None:
        return [split(series)]
    sites = [site.of(series) for site in sites_in(series)]
    splits: list[Split] = []
    try:
        for one in split.of_sites(sites) if isinstance(split, DateSplit) else map(split, sites):
            splits.append(one)
    except TooFewCells as error:
        raise TooFewCells(f"In the site of {sites[len(splits)].label(0)}: {error}") from error
    return splits


def _hidden_in(split: Splitter, series: Series) -> Holdout:
    """The cells to score in sites that are held out whole."""
    if isinstance(split, SeriesSplit | TimeSplit):
        return hold_out(series, CellMasking(split.rate)(series.observed, np.random.default_rng(split.seed)))
    return _joined_holdouts([one.test for one in _split_each(split, series)])
