"""The data of a run: read, split and normalised."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch.utils.data import Dataset

from hpfilter_train.building import Section, build, require_choice, require_count
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.sampling import Sampler, WindowSampler
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, Split
from hpfilter_train.errors import spelled
from hpfilter_train.io.loaders import load_object
from hpfilter_train.training.streaming import SeriesStream, StreamSampler
from hpfilter_train.training.transfer import continued_profile, in_order_of

SHORTEST_WINDOW = 4
# The keys under `data` that say how to train. The others go to its `_target_`.
_TRAINING_KEYS = ("normalize", "split", "window", "batch_size", "steps_per_epoch", "validation_cells")


@dataclass(frozen=True)
class TaskSettings:
    masking: Masking
    split: Callable[[Series], Split]
    normalize: str
    window: int
    batch_size: int
    steps_per_epoch: int
    validation_cells: int
    seed: int

    def __post_init__(self) -> None:
        require_count("seed", self.seed, 0)
        require_choice(spelled("normalize"), self.normalize, ("standard", "none"))
        require_count(spelled("window"), self.window, SHORTEST_WINDOW)
        require_count(spelled("batch_size"), self.batch_size)
        require_count(spelled("steps_per_epoch"), self.steps_per_epoch)
        require_count(spelled("validation_cells"), self.validation_cells)

    @classmethod
    def from_config(cls, config: Section) -> TaskSettings:
        options = {key: config["data"][key] for key in _TRAINING_KEYS}
        options["split"] = build("data.split", options["split"])
        return cls(masking=build("masking", config["masking"]), seed=config["seed"], **options)


@dataclass(frozen=True)
class TrainingSource:
    series: Series  # in the data's own units; of a stream, its sample
    stream: SeriesStream | None = None

    @classmethod
    def of(cls, data: object, options: Mapping[str, object]) -> TrainingSource:
        """`data` is a Series, a torch Dataset of series, or whatever `load_object` takes with these options."""
        if isinstance(data, Dataset):
            stream = SeriesStream(data, options)
            return cls(stream.sample, stream)
        return cls(load_object(data, options))


def call_data_target(config: Section) -> object:
    return build("data", {key: value for key, value in config["data"].items() if key not in _TRAINING_KEYS})


@dataclass(frozen=True)
class Task:
    """All but `split` are normalised."""

    profile: Profile
    sampler: Sampler
    validation: Holdout
    test: Holdout
    split: Split

    @classmethod
    def from_config(cls, config: Section) -> Task:
        # The settings come first, since reading may take long.
        settings = TaskSettings.from_config(config)
        return cls.new(TrainingSource.of(call_data_target(config), {}), settings)

    @classmethod
    def new(cls, source: TrainingSource, settings: TaskSettings, earlier: Profile | None = None) -> Task:
        """With a profile of the training cells. `earlier` is that of the weights from which training starts."""
        series = source.series
        if earlier is not None:
            series = in_order_of(earlier, series, by_position=True)
        split = settings.split(series)
        profile = Profile.fit(split.train, settings.window, settings.normalize == "standard")
        if earlier is not None:
            profile = continued_profile(earlier, profile)
        return cls._prepared(split, source.stream, settings, profile)

    @classmethod
    def for_model(cls, source: TrainingSource, settings: TaskSettings, profile: Profile) -> Task:
        """As a model that has its profile already takes these data."""
        split = settings.split(in_order_of(profile, source.series))
        return cls._prepared(split, source.stream, settings, profile)

    @classmethod
    def _prepared(cls, split: Split, stream: SeriesStream | None, settings: TaskSettings, profile: Profile) -> Task:
        in_memory = WindowSampler(profile.prepare(split.train), settings.masking, settings.window, settings.batch_size)
        sampler: Sampler = in_memory
        if stream is not None and stream.has_more:
            sampler = StreamSampler(stream, in_memory, profile, settings.window)
        validation = profile.prepare_holdout(split.validation)
        test = profile.prepare_holdout(split.test)
        return cls(profile, sampler, validation, test, split)
