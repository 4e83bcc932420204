"""Warns of data that are unlike those that a model was trained on."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.series import Series

# In training deviations: how far the mean may move, and how much wider or narrower the data may be.
FARTHEST_MEAN, WIDEST, NARROWEST = 5, 10, 1 / 30
MOST_STEP_RATIO = 10
MOST_NAMED = 2


def warn_if_unfamiliar(profile: Profile, sample: Series) -> None:
    strange = list(_on_another_scale(profile.channels, profile.normalization, sample.values))
    if sample.covariates is not None:
        strange += _on_another_scale(profile.covariate_names, profile.covariate_normalization, sample.covariates)
    if strange:
        more = f" and {len(strange) - MOST_NAMED} more" if len(strange) > MOST_NAMED else ""
        warnings.warn(
            f"The data's scale is far from what the model saw in training: {', '.join(strange[:MOST_NAMED])}{more}. "
            "Convert the data to the training units, or train on data like these.",
            stacklevel=2,
        )
    if not 1 / MOST_STEP_RATIO < sample.step / profile.step < MOST_STEP_RATIO:
        warnings.warn(
            f"The data's step is {sample.step}, but the model was trained on {profile.step}. Check it with `hpfilter "
            "evaluate`.",
            stacklevel=2,
        )


def _on_another_scale(names: Sequence[str], training: Normalization, cells: np.ndarray) -> Iterator[str]:
    for index, name in enumerate(names):
        values = cells[..., index]
        values = values[~np.isnan(values)].astype(float)
        if not values.size:
            continue
        mean, std = training.mean[index], training.std[index]
        moved = abs(values.mean() - mean) > FARTHEST_MEAN * std
        wider = values.std() > WIDEST * std
        narrower = 0 < values.std() < NARROWEST * std
        # A calm stretch is narrow too, but it does not also collapse toward zero.
        collapsed = np.abs(values).max() < NARROWEST * (abs(mean) + std) and np.median(values) != 0
        if moved or wider or (narrower and collapsed):
            found = f"mean {values.mean():.4g} and deviation {values.std():.4g}"
            yield f"{name!r} has {found}, against {mean:.4g} and {std:.4g}"
