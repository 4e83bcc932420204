"""The data of a run: read, split and normalised."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from torch.utils.data import Dataset

from hpfilter_train.building import Section, build, require_choice, require_count, resolve
from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.masking import Masking
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.sampling import Sampler, WindowSampler
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout, Split
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.kinds import encoded_split
from hpfilter_train.io.loaders import load_file, load_object
from hpfilter_train.methods.kinds.estimates import encode_holdout, encode_series
from hpfilter_train.methods.scoring import predict_hidden
from hpfilter_train.models.trained import TrainedModel
from hpfilter_train.training.rounds import Round, Rounds, RoundSampler
from hpfilter_train.training.streaming import SeriesStream, StreamSampler
from hpfilter_train.training.transfer import continued_profile, in_order_of

SHORTEST_WINDOW = 4
# The keys under `data` that say how to train. The others go to its `_target_`.
_TRAINING_KEYS = ("normalize", "split", "window", "batch_size", "steps_per_epoch", "validation_cells")
# So do these, unless the `_target_` has an argument of that name.
_OPTIONAL_KEYS = ("kind", "bounds", "blend_rounds")
# For weights that have learned on top of the blend, if the settings name no rounds.
USUAL_ROUNDS = 4
# A batch without a given size holds about this many cells, so that a step teaches and costs about the same on any data.
BATCH_CELLS, FEWEST_WINDOWS, MOST_WINDOWS = 16_000, 4, 64


@dataclass(frozen=True)
class TaskSettings:
    masking: Masking
    split: Callable[[Series], Split]
    normalize: str
    window: int
    batch_size: int | None  # None suits it to the window and the channels
    steps_per_epoch: int
    validation_cells: int
    seed: int
    kind: object = False  # as for `fill`; False in a config that has none, which keeps its channels as they are
    bounds: object = None
    blend_rounds: int = 0

    def __post_init__(self) -> None:
        require_count("seed", self.seed, 0)
        require_choice(spelled("normalize"), self.normalize, ("standard", "none"))
        require_count(spelled("window"), self.window, SHORTEST_WINDOW)
        if self.batch_size is not None:
            require_count(spelled("batch_size"), self.batch_size)
        require_count(spelled("steps_per_epoch"), self.steps_per_epoch)
        require_count(spelled("validation_cells"), self.validation_cells)
        require_count(spelled("blend_rounds"), self.blend_rounds, 0)

    def windows_per_batch(self, channels: int) -> int:
        if self.batch_size is not None:
            return self.batch_size
        return min(max(BATCH_CELLS // (self.window * channels), FEWEST_WINDOWS), MOST_WINDOWS)

    @classmethod
    def from_config(cls, config: Section) -> TaskSettings:
        options = {key: config["data"][key] for key in _training_keys(config["data"])}
        options["split"] = build("data.split", options["split"])
        if not blend_rounds_of(config):
            options.pop("blend_rounds", None)
        return cls(masking=build("masking", config["masking"]), seed=config["seed"], **options)


@dataclass(frozen=True)
class TrainingSource:
    series: Series  # in the data's own units; of a stream, its sample
    stream: SeriesStream | None = None

    @classmethod
    def of(cls, data: object, options: Mapping[str, object], neighbours: bool = False) -> TrainingSource:
        """`data` is a Series, a torch Dataset of series, or whatever `load_object` takes with these options."""
        if isinstance(data, Dataset):
            stream = SeriesStream(data, options)
            return cls(stream.sample, stream)
        return cls(load_object(data, options, neighbours=neighbours))


def blend_rounds_of(config: Section) -> int:
    """A variational head describes whole curves by itself, so it has no use for the blend."""
    is_variational = str(config["head"].get("_target_")).endswith(".VariationalHead")
    return 0 if is_variational else config["data"].get("blend_rounds", 0)


def call_data_target(config: Section) -> object:
    data = config["data"]
    ours = _training_keys(data)
    section = {key: value for key, value in data.items() if key not in ours}
    if blend_rounds_of(config) and resolve("data", data) is load_file:
        section["neighbours"] = True
    return build("data", section)


def _training_keys(data: Section) -> list[str]:
    arguments = inspect.signature(resolve("data", data)).parameters
    return [*_TRAINING_KEYS, *(key for key in _OPTIONAL_KEYS if key in data and key not in arguments)]


@dataclass(frozen=True)
class OnBlend:
    """The part of a task in which the network corrects the blend."""

    sampler: RoundSampler
    validation: Round


@dataclass(frozen=True)
class Task:
    """All are in the network's channels, such as an angle's cosine and sine. All but `split` are normalised."""

    profile: Profile
    sampler: Sampler
    validation: Holdout
    test: Holdout
    split: Split
    on_blend: OnBlend | None = None

    @classmethod
    def from_config(cls, config: Section) -> Task:
        # The settings come first, since reading may take long.
        settings = TaskSettings.from_config(config)
        return cls.new(TrainingSource.of(call_data_target(config), {}), settings)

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
        split = settings.split(series)
        if kind is not False:
            split = encoded_split(split, {"kind": kind, "bounds": settings.bounds})
        profile = Profile.fit(split.train, settings.window, settings.normalize == "standard")
        if earlier is not None:
            profile = continued_profile(earlier, profile)
            return cls._prepared(split, source.stream, settings, profile, _rounds_for(profile, split, settings))
        rounds = None
        if settings.blend_rounds:
            rounds = Rounds.run(split, settings.masking, settings.blend_rounds, settings.seed)
            if rounds is None:
                print("The data are too few for the blend, so the network learns to fill by itself.")
            else:
                profile = replace(profile, members=rounds.validation.guide.members)
        return cls._prepared(split, source.stream, settings, profile, rounds)

    @classmethod
    def for_model(cls, source: TrainingSource, settings: TaskSettings, profile: Profile) -> Task:
        """As a model that has its profile already takes these data."""
        plain = settings.split(in_order_of(profile, source.series))
        quantities = profile.quantities
        split = Split(
            encode_series(plain.train, quantities),
            encode_holdout(plain.validation, quantities),
            encode_holdout(plain.test, quantities),
        )
        return cls._prepared(split, source.stream, settings, profile, _rounds_for(profile, split, settings))

    @classmethod
    def _prepared(
        cls, split: Split, stream: SeriesStream | None, settings: TaskSettings, profile: Profile, rounds: Rounds | None
    ) -> Task:
        batch_size = settings.windows_per_batch(len(profile.channels))
        in_memory = WindowSampler(profile.prepare(split.train), settings.masking, settings.window, batch_size)
        sampler: Sampler = in_memory
        if stream is not None and stream.has_more:
            sampler = StreamSampler(stream, in_memory, profile, settings.window)
        validation = profile.prepare_holdout(split.validation)
        test = profile.prepare_holdout(split.test)
        on_blend = None
        if rounds is not None:
            windows = RoundSampler(rounds.training, profile, settings.window, batch_size)
            on_blend = OnBlend(windows, rounds.validation)
        return cls(profile, sampler, validation, test, split, on_blend)

    def calibrate(self, model: TrainedModel) -> tuple[Holdout, Estimate]:
        """Returns the validation cells that are reported, in the data's own units, and the model's fill of them."""
        model.calibrate(self.validation)
        if self.on_blend is None:
            return self.split.validation, predict_hidden(model.alone(), self.split.validation)
        checked = self.on_blend.validation
        return checked.holdout, model.calibrate_correction(checked.guide, checked.holdout)


def _rounds_for(profile: Profile, split: Split, settings: TaskSettings) -> Rounds | None:
    """Weights that exist already decide whether the blend is used."""
    if not profile.members:
        return None
    rounds = Rounds.run(split, settings.masking, settings.blend_rounds or USUAL_ROUNDS, settings.seed)
    if rounds is None:
        raise InputError("This model corrects the blend, and these data are too few for that. Train a new model.")
    return rounds
