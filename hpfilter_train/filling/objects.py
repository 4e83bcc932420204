"""Filling from Python: pandas, xarray and NumPy objects, with or without a trained model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar, cast

from numpy.typing import ArrayLike

from hpfilter_train.errors import InputError
from hpfilter_train.filling.choice import Model, choose_method, require_compatible
from hpfilter_train.filling.options import from_keywords
from hpfilter_train.filling.pipeline import prepare_job
from hpfilter_train.filling.reading import interpret_for
from hpfilter_train.io.files import describe_guesses
from hpfilter_train.io.objects import adapt
from hpfilter_train.methods.method import Method, explain
from hpfilter_train.models.checkpoint import find_checkpoint, read_checkpoint, require_trusted
from hpfilter_train.models.trained import TrainedModel, usable_device

Data = TypeVar("Data")
LOGGER = logging.getLogger("hpfilter_train")


def fill(
    data: Data,
    model: Model | str | Path = None,
    *,
    times: ArrayLike | None = None,
    device: str = "cpu",
    trust: str | Sequence[str] = (),
    **options: object,
) -> Data:
    """A copy of `data` without its gaps, with the numbers that `hpfilter fill` gives.

    >>> import pandas as pd
    >>> level = pd.Series([1.0, None, 3.0], index=pd.date_range("2024-01-01", periods=3))
    >>> fill(level).round(6).tolist()
    [1.0, 2.0, 3.0]

    Args:
        data: A pandas Series or DataFrame, an xarray DataArray or Dataset, which stays lazy if it is, or a NumPy array
            of shape `[T]`, `[T, C]` or `[N, T, C]`.
        model: A trained model, its run folder, or a Method of your own. By default the fill needs no training.
        times: The times of an array's steps, `[T]` or `[N, T]`, as dates or numbers. By default the steps are equal.
        device, trust: As for `load_model`.
        options: The command's flags, with underscores: `interval=0.95`, `max_gap="90D"`, `time="date"`. Those that add
            layers turn a Series into a DataFrame, a DataArray into a Dataset, and an array into a dict of arrays.
    """
    read_options, fill_options = from_keywords(options)
    model = as_model(model, device, trust)
    require_compatible(fill_options, model)
    notes: list[str] = []
    names = (*model.channels, *model.covariates) if isinstance(model, TrainedModel) else ()
    adapted = adapt(data, read_options, notes, times, names)
    source = interpret_for(model, adapted.content, read_options, notes)
    if notes:
        LOGGER.info(describe_guesses(notes))
    job = prepare_job(source, choose_method(fill_options, model, source, usable_device(device)), fill_options)
    for line in explain(job.method).lines:
        LOGGER.info(line)
    return cast(Data, adapted.restore(source.map(job)))


class LoadedModel(TrainedModel):
    """What `load_model` returns. Its public members are `fill`, `channels` and `covariates`."""

    def fill(self, data: Data, **options: object) -> Data:
        """`hpfilter_train.fill(data, model, **options)` with this model."""
        return fill(data, self, **options)  # type: ignore[arg-type]


def load_model(path: str | Path, *, device: str = "cpu", trust: str | Sequence[str] = ()) -> LoadedModel:
    """The model in a run folder or checkpoint.

    >>> model = load_model(run_folder)
    >>> model.channels
    ('temp', 'rh')
    >>> bool(model.fill(station)["temp"].notna().all())
    True

    Args:
        device: Where it runs, such as "cuda".
        trust: The modules outside this package from which the checkpoint may import its encoder or head.
    """
    file = find_checkpoint(path)
    checkpoint = read_checkpoint(file)
    sections = [checkpoint["config"].get(name) for name in ("encoder", "head")]
    require_trusted(sections, trust, file, "--trust {0} (in Python, trust='{0}')")
    return LoadedModel(checkpoint, usable_device(device))


def as_model(model: Model | str | Path, device: str, trust: str | Sequence[str]) -> Model:
    if isinstance(model, str | Path):
        return load_model(model, device=device, trust=trust)
    if model is None or isinstance(model, TrainedModel | Method):
        return model
    raise InputError(
        f"A {type(model).__name__} is no model. Give a run folder, what load_model returns, or an object with context, "
        "fit and predict."
    )
