"""Gives a model data other than those that it was trained on."""

from dataclasses import replace
from pathlib import Path

from hpfilter_train.data.categories import with_classes_of
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.methods.kinds.estimates import encode_series
from hpfilter_train.models.reconstructor import Reconstructor
from hpfilter_train.models.trained import network_weights
from hpfilter_train.stored.checkpoint import read_checkpoint
from hpfilter_train.stored.trust import Trust


def in_order_of(profile: Profile, series: Series, *, by_position: bool = False) -> Series:
    """`series` with the profile's channels and covariates. With `by_position`, as many of other names will do."""
    series = with_classes_of(profile.covariate_names, series)
    channels = _columns("channels", profile.quantities.names, series.channels, by_position)
    covariates = _columns("covariates", profile.covariate_names, series.covariate_names, by_position)
    if channels != list(range(len(series.channels))):
        names = tuple(series.channels[index] for index in channels)
        limits = None if series.valid_range is None else series.valid_range[channels]
        series = replace(series, values=series.values[..., channels], channels=names, valid_range=limits)
    if series.covariates is not None and covariates != list(range(len(series.covariate_names))):
        names = tuple(series.covariate_names[index] for index in covariates)
        series = replace(series, covariates=series.covariates[..., covariates], covariate_names=names)
    return series


def as_input(profile: Profile, series: Series) -> Series:
    """Series in their own units, as the network of this profile takes them."""
    return profile.prepare(encode_series(in_order_of(profile, series), profile.quantities))


def _columns(role: str, wanted: tuple[str, ...], names: tuple[str, ...], by_position: bool) -> list[int]:
    given = [str(name) for name in names]
    if by_position:
        # Fine-tuning must neither drop a column, nor move one that kept its name to another's place.
        if len(given) == len(wanted):
            renamed = iter(index for index, name in enumerate(given) if name not in wanted)
            return [given.index(name) if name in given else next(renamed) for name in wanted]
    elif set(wanted) <= set(given):
        return [given.index(name) for name in wanted]
    remedy = "Choose as many" if by_position else "Give it those"
    raise InputError(
        f"The model takes the {role} {', '.join(wanted) or '(none)'}, but the data have "
        f"{', '.join(given) or 'none'}. {remedy}, or train a new model."
    )


def continued_profile(earlier: Profile, new: Profile) -> Profile:
    """The new data's names, scales and step, with the features that the earlier weights expect."""
    return replace(
        new,
        periods=earlier.periods,
        seasonal=earlier.seasonal,
        blank_features=earlier.blank_features,
        has_baseline=earlier.has_baseline,
        knees=(new.knees or earlier.knees) if earlier.has_baseline else (),
        stations=earlier.has_baseline and new.stations,
        steps_per_day=earlier.steps_per_day and (new.steps_per_day or earlier.steps_per_day),
        record_steps=earlier.record_steps and (new.record_steps or earlier.record_steps),
    )


def load_weights(network: Reconstructor, path: Path) -> None:
    try:
        network.load_state_dict(network_weights(read_checkpoint(path, Trust(), builds=())))
    except RuntimeError as error:
        first_misfit = str(error).splitlines()[1].strip()
        raise InputError(
            f"The weights of {path} do not fit this encoder and head. Leave out the settings that change their "
            f"shape, or start without init. {first_misfit}"
        ) from error
