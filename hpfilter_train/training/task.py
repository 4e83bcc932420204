"""The data of a run: split, encoded and normalised."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hpfilter_train.data.derived import CHANNEL_AXIS, SERIES_AXIS
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.splits import Holdout, Split
from hpfilter_train.filling.kinds import encode_split, settle_kinds
from hpfilter_train.training.settings import TaskSettings
from hpfilter_train.training.source import TrainingSource, derived_in
from hpfilter_train.training.streaming import SeriesStream
from hpfilter_train.training.transfer import continued_profile, in_order_of
from hpfilter_train.training.windows import Windows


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
    def new(cls, source: TrainingSource, settings: TaskSettings, earlier: Profile | None = None) -> Task:
        """With a profile of the training cells. `earlier` is that of the weights from which training starts."""
        series = source.series
        kind = settings.kind
        if earlier is not None:
            series = in_order_of(earlier, series, by_position=True)
            if kind is None:
                # A new guess could change the channels that the weights expect.
                kind = {name: known.kind.value for name, known in zip(series.channels, earlier.quantities, strict=True)}
        derived = derived_in(series)
        split = source.split(settings.split, series, derived)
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
        split = encode_split(source.split(settings.split, series, derived_in(series)), profile.quantities)
        return cls._prepared(split, source.stream_for(settings.split), settings, profile)

    @classmethod
    def _prepared(cls, split: Split, stream: SeriesStream | None, settings: TaskSettings, profile: Profile) -> Task:
        window = settings.window_for(split.train)
        count = settings.windows_per_batch(min(window, split.train.values.shape[1]), len(profile.channels))
        windows = Windows(profile.prepare(split.train), stream, profile, settings.masking, window, count)
        validation, test = map(profile.prepare_holdout, (split.validation, split.test))
        return cls(profile, windows, validation, test, split, settings)
