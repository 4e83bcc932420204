"""The data of a run: read, split and normalised."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch.utils.data import Dataset

from hpfilter_train.building import Section, build, resolve
from hpfilter_train.checks import require_choice, require_count
from hpfilter_train.data.derived import (
    CHANNEL_AXIS,
    SERIES_AXIS,
    Derived,
    find_derived,
    with_gaps_in_totals,
    without_telling_totals,
)
from hpfilter_train.data.gap_copies import GapCopies
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.profile import FEATURES, Profile
from hpfilter_train.data.rejections import describe_counts
from hpfilter_train.data.series import Series
from hpfilter_train.data.sites import Splitter, like, sites_in, split_sites
from hpfilter_train.data.splits import Holdout, Split, SplitsTime
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.kinds import encode_split, settle_kinds
from hpfilter_train.filling.screening import named_rules, rules_for, screened_series
from hpfilter_train.io.loaders import listed_paths, load_file, load_object, require_separate_files
from hpfilter_train.io.options import PATH_KEYS
from hpfilter_train.training.limits import require_within_limits
from hpfilter_train.training.streaming import SeriesStream
from hpfilter_train.training.transfer import continued_profile, in_order_of
from hpfilter_train.training.windows import Windows

SHORTEST_WINDOW = 4
# The keys under `data` that say how to train. The others go to its `_target_`.
_TRAINING_KEYS = ("normalize", "split", "window", "batch_size", "steps_per_epoch", "validation_cells")
# So do these, unless the `_target_` has an argument of that name.
_OPTIONAL_KEYS = ("kind", "bounds", "reject", "margin", "blend_rounds", "num_workers", "features")
# A batch without a given size holds about this many steps, and half as many at this many channels. A training step
# then costs about the same on any data.
BATCH_STEPS, HALVING_CHANNELS, FEWEST_WINDOWS, MOST_WINDOWS = 2400, 20, 3, 96
# An epoch without a given length has this many batches, and fewer for wider tables, whose steps cost more all the same.
USUAL_BATCHES = 100
# A window without a given size is a multiple of the gap length below which this share of the missing cells lie.
GAPS_PER_WINDOW, COVERED_SHARE, NARROWEST_WINDOW, WIDEST_WINDOW = 4, 0.9, 96, 512


@dataclass(frozen=True)
class TaskSettings:
    masking: Masking
    split: Callable[[Series], Split]
    normalize: str
    window: int | None  # None suits it to the gaps
    batch_size: int | None  # None suits it to the window and the channels
    steps_per_epoch: int | None  # None suits it to the channels
    validation_cells: int
    seed: int
    kind: object = None  # as for `fill`
    bounds: object = None
    reject: object = None
    margin: int | None = None
    blend_rounds: int = 0
    num_workers: int = 0
    features: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_count("seed", self.seed, 0)
        require_choice(spelled("normalize"), self.normalize, ("standard", "none"))
        if self.window is not None:
            require_count(spelled("window"), self.window, SHORTEST_WINDOW)
        if not isinstance(self.features, list | tuple):
            raise InputError(f"{spelled('features')} is {self.features!r}. Give a list, such as [cycles,stations].")
        for name in self.features:
            require_choice(f"An entry of {spelled('features')}", name, FEATURES)
        if self.batch_size is not None:
            require_count(spelled("batch_size"), self.batch_size)
        if self.steps_per_epoch is not None:
            require_count(spelled("steps_per_epoch"), self.steps_per_epoch)
        require_count(spelled("validation_cells"), self.validation_cells)
        require_count(spelled("blend_rounds"), self.blend_rounds, 0)
        require_count(spelled("num_workers"), self.num_workers, 0)
        named_rules(self.reject)
        if self.margin is not None:
            require_count(spelled("margin"), self.margin, 0)
        require_within_limits({"data": vars(self), "seed": self.seed})

    def window_for(self, train: Series) -> int:
        if self.window is not None:
            return self.window
        if "position" in self.features:
            return max(train.values.shape[1], SHORTEST_WINDOW)
        lengths = np.sort(GapCopies.of(train.observed, rate=0).length)
        usual = lengths[np.searchsorted(lengths.cumsum(), COVERED_SHARE * lengths.sum())] if len(lengths) else 0
        return int(np.clip(GAPS_PER_WINDOW * usual, NARROWEST_WINDOW, WIDEST_WINDOW))

    def batches_per_epoch(self, channels: int) -> int:
        if self.steps_per_epoch is not None:
            return self.steps_per_epoch
        return round(USUAL_BATCHES * min(1, HALVING_CHANNELS / channels) ** 0.5)

    def windows_per_batch(self, steps: int, channels: int) -> int:
        if self.batch_size is not None:
            return self.batch_size
        return int(np.clip(BATCH_STEPS / (1 + channels / HALVING_CHANNELS) / steps, FEWEST_WINDOWS, MOST_WINDOWS))

    @classmethod
    def from_config(cls, config: Section) -> TaskSettings:
        options = {key: config["data"][key] for key in _training_keys(config["data"])}
        options["split"] = build("data.split", options["split"])
        return cls(masking=build("masking", config["masking"]), seed=config["seed"], **options)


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
            None if sites is None else screened_series(like(series, sites, f"The {name} data"), rules)[0]
            for name, sites in (("validation", self.validation), ("test", self.test))
        )
        return TrainingSource(series, None if self.stream is None else self.stream.screened(rules), validation, test)

    def split(self, split: Splitter, series: Series) -> Split:
        """`series` are the training series, with their channels in the model's order."""
        validation, test = (
            None if sites is None else like(series, sites, f"The {name} data")
            for name, sites in (("validation", self.validation), ("test", self.test))
        )
        return split_sites(split, series, validation, test)

    def stream_for(self, split: Callable[[Series], Split]) -> SeriesStream | None:
        """Series share each date's noise, so a held-out date is hidden in all, and not only in the sample."""
        if self.stream is not None and isinstance(split, SplitsTime):
            return self.stream.without(split.periods(self.series))
        return self.stream


def _derived_in(series: Series) -> list[Derived]:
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
        has_same_rows = len(part) == len(series) and (series.ids is None or np.array_equal(part.ids, series.ids))
        return [one for one in derived if one.axis == CHANNEL_AXIS or has_same_rows]

    validation, test = (without_telling_totals(one, among(one.series)) for one in (split.validation, split.test))
    return Split(with_gaps_in_totals(split.train, among(split.train)), validation, test)


def held_out_data(config: Section) -> dict[str, object]:
    """What the `_target_` gives for `validation_path` and `test_path`, under the names `validation` and `test`."""
    data = config["data"]
    paths = {key: data[key] for key in _unclaimed(data, PATH_KEYS[1:]) if data[key] is not None}
    require_separate_files([path for given in (data.get("path"), *paths.values()) for path in listed_paths(given)])
    return {
        key.removesuffix("_path"): call_data_target({"data": {**data, "path": path}}) for key, path in paths.items()
    }


def call_data_target(config: Section) -> object:
    data = config["data"]
    ours = [*_training_keys(data), *_unclaimed(data, PATH_KEYS[1:])]
    section = {key: value for key, value in data.items() if key not in ours}
    if data.get("blend_rounds") and resolve("data", data) is load_file:
        section["neighbours"] = True
    return build("data", section)


def _training_keys(data: Section) -> list[str]:
    return [*_TRAINING_KEYS, *_unclaimed(data, _OPTIONAL_KEYS)]


def _unclaimed(data: Section, keys: Sequence[str]) -> list[str]:
    arguments = inspect.signature(resolve("data", data)).parameters
    return [key for key in keys if key in data and key not in arguments]


@dataclass(frozen=True)
class Task:
    """All are in the network's channels, such as an angle's cosine and sine. All but `split` are normalised."""

    profile: Profile
    windows: Windows
    validation: Holdout
    test: Holdout
    split: Split
    settings: TaskSettings

    @classmethod
    def from_config(cls, config: Section) -> Task:
        # The settings come first, since reading may take long.
        settings = TaskSettings.from_config(config)
        held = held_out_data(config)
        source = TrainingSource.of(call_data_target(config), {}).holding_out(held, {}, False)
        return cls.new(source.screened(settings), settings)

    @classmethod
    def new(cls, source: TrainingSource, settings: TaskSettings, earlier: Profile | None = None) -> Task:
        """With a profile of the training cells. `earlier` is that of the weights from which training starts."""
        series = source.series
        kind = settings.kind
        if earlier is not None:
            series = in_order_of(earlier, series, by_position=True)
            if kind is None:
                # A new guess could change the channels that the weights expect.
                kind = {name: known.kind.value for name, known in zip(series.channels, earlier.quantities, strict=True)}
        derived = _derived_in(series)
        split = _without_telling_totals(source.split(settings.split, series), derived, series)
        split = encode_split(split, settle_kinds(split.train, kind, settings.bounds))
        window = settings.window_for(split.train)
        # A series that is the total of others would give each masked cell away.
        helps_across = source.is_one_site and not any(one.axis == SERIES_AXIS for one in derived)
        features = [name for name in settings.features if name != "stations" or helps_across]
        profile = Profile.fit(split.train, window, settings.normalize == "standard", features)
        profile = replace(profile, totals=tuple(one for one in derived if one.axis == CHANNEL_AXIS))
        if earlier is not None:
            profile = continued_profile(earlier, profile)
        return cls._prepared(split, source.stream_for(settings.split), settings, profile)

    @classmethod
    def for_model(cls, source: TrainingSource, settings: TaskSettings, profile: Profile) -> Task:
        """As a model that has its profile already takes these data."""
        series = in_order_of(profile, source.series)
        split = _without_telling_totals(source.split(settings.split, series), _derived_in(series), series)
        split = encode_split(split, profile.quantities)
        return cls._prepared(split, source.stream_for(settings.split), settings, profile)

    @classmethod
    def _prepared(cls, split: Split, stream: SeriesStream | None, settings: TaskSettings, profile: Profile) -> Task:
        window = settings.window_for(split.train)
        count = settings.windows_per_batch(min(window, split.train.values.shape[1]), len(profile.channels))
        windows = Windows(profile.prepare(split.train), stream, profile, settings.masking, window, count)
        validation, test = map(profile.prepare_holdout, (split.validation, split.test))
        return cls(profile, windows, validation, test, split, settings)
