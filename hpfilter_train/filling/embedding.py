"""A trained encoder's output, as the input of another model."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np
from numpy.typing import ArrayLike

from hpfilter_train.data.quantities import Kind
from hpfilter_train.errors import InputError
from hpfilter_train.filling.choice import as_requested
from hpfilter_train.filling.options import from_keywords
from hpfilter_train.filling.reading import interpret_for, with_covariates_of
from hpfilter_train.io.objects import adapt
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.methods.huge_values import without_huge_values
from hpfilter_train.methods.kinds.estimates import encode_series
from hpfilter_train.stored.model import StoredModel


def embed(model: StoredModel, data: object, times: ArrayLike | None, options: Mapping[str, object]) -> np.ndarray:
    known = [entry.name for entry in fields(ReadOptions)]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"embed has no option {unknown[0]}. It takes times and the reader's: {', '.join(known)}.")
    read_options, fill_options = from_keywords(options)
    notes: list[str] = []
    adapted = adapt(data, with_covariates_of(model, read_options), notes, times, (*model.channels, *model.covariates))
    source = as_requested(interpret_for(model, adapted.content, read_options, notes), fill_options, model)
    is_held = tuple(quantity.kind is Kind.HELD for quantity in model.quantities)
    series = encode_series(without_huge_values(source.whole(), is_held), model.quantities)
    if trait := next(model.training_data.foreign_traits(series), None):
        raise InputError(
            f"The data are unlike the model's training data: {trait}. Convert them to the training units and step, or "
            "train on data like these."
        )
    encoded = model.encode(model.profile.prepare(series))
    encoded[~series.real_steps()] = np.nan
    return encoded
