"""The series of a run as they were read, and their split without anything that gives a held-out cell away."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from torch.utils.data import Dataset

from hpfilter_train.data.derived import (
    CHANNEL_AXIS,
    SERIES_AXIS,
    Derived,
    find_derived,
    with_gaps_in_totals,
    without_telling_totals,
)
from hpfilter_train.data.rejections import describe_counts
from hpfilter_train.data.series import Series
from hpfilter_train.data.sites import Splitter, aligned_with, sites_in, split_sites
from hpfilter_train.data.splits import Split, SplitsTime
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.screening import named_rules, rules_for, screened_series
from hpfilter_train.io.loaders import load_object
from hpfilter_train.training.settings import TaskSettings
from hpfilter_train.training.streaming import SeriesStream


@dataclass(frozen=True)
class TrainingSource:
    series: Series  # in the data's own units; of a stream, its sample
    stream: SeriesStream | None = None
    validation: Series | None = None  # sites that are held out whole
    test: Series | None = None

    @classmethod
    def of(cls, data: object, options: Mapping[str, object], neighbours: bool = False) -> TrainingSource:
        """`data` is a Series, a torch Dataset of series, or whatever `load_object` takes with these options."""
        if isinstance(data, Dataset):
            stream = SeriesStream(data, options)
            return cls(stream.sample, stream)
        return cls(load_object(data, options, neighbours=neighbours))

    @property
    def is_one_site(self) -> bool:
        """Whether each part's series belong together. Those of a stream come one by one."""
        parts = (self.series, self.validation, self.test)
        return self.stream is None and all(part is None or part.sites is None for part in parts)

    def holding_out(
        self, held: Mapping[str, object], options: Mapping[str, object], neighbours: bool
    ) -> TrainingSource:
        """`held` has the data for `validation` and `test`, or None. They are read like the training data."""
        sites = {
            name: load_object(data, options, neighbours=neighbours) for name, data in held.items() if data is not None
        }
        return replace(self, validation=sites.get("validation"), test=sites.get("test"))

    def screened(self, settings: TaskSettings) -> TrainingSource:
        """Without the readings that `reject` and `margin` take, so that a run neither learns from nor scores them."""
        if not named_rules(settings.reject) and not settings.margin:
            return self
        rules = rules_for(self.series, settings.kind, settings.reject, settings.margin)
        series, counts = screened_series(self.series, rules)
        print(describe_counts(counts))
        if not series.observed.any():
            raise InputError(f"Screening rejects every reading. Lower {spelled('margin')}.")
        validation, test = (
            None if sites is None else screened_series(sites, rules)[0] for sites in self._held_out_like(series)
        )
        return TrainingSource(series, None if self.stream is None else self.stream.screened(rules), validation, test)

    def split(self, split: Splitter, series: Series, derived: Sequence[Derived]) -> Split:
        """`series` are the training series, with their channels in the model's order, and `derived` their totals."""
        return _without_telling_totals(split_sites(split, series, *self._held_out_like(series)), derived, series)

    def _held_out_like(self, series: Series) -> list[Series | None]:
        """The validation and the test sites, in the channels and step of `series`."""
        held = {"validation": self.validation, "test": self.test}
        return [
            None if sites is None else aligned_with(series, sites, f"The {name} data") for name, sites in held.items()
        ]

    def stream_for(self, split: Splitter) -> SeriesStream | None:
        """Series share each date's noise, so a held-out date is hidden in all, and not only in the sample."""
        if self.stream is not None and isinstance(split, SplitsTime):
            return self.stream.without(split.periods(self.series))
        return self.stream


def derived_in(series: Series) -> list[Derived]:
    """The channels that are computed from others, and the series that are computed from others of their site."""
    derived = find_derived(series, across_series=False)
    for site in sites_in(series):
        for one in find_derived(site.of(series)):
            if one.axis == SERIES_AXIS:
                derived.append(Derived(SERIES_AXIS, int(site.rows[one.total]), tuple(site.rows[list(one.parts)])))
    return derived


def _without_telling_totals(split: Split, derived: Sequence[Derived], series: Series) -> Split:
    """A total is missing wherever a part is missing or hidden, as in a fill. `derived` are those of `series`."""

    def among(part: Series) -> list[Derived]:
        has_same_rows = len(part) == len(series) and all(
            part.label(row) == series.label(row) for row in range(len(part))
        )
        return [one for one in derived if one.axis == CHANNEL_AXIS or has_same_rows]

    validation, test = (without_telling_totals(one, among(one.series)) for one in (split.validation, split.test))
    return Split(with_gaps_in_totals(split.train, among(split.train)), validation, test)
