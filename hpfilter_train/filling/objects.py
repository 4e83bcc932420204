"""Filling from Python: pandas, xarray and NumPy objects, with or without a trained model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from hpfilter_train.errors import InputError
from hpfilter_train.filling.choice import Model, as_requested, choose_method, require_compatible
from hpfilter_train.filling.embedding import embed
from hpfilter_train.filling.options import from_keywords
from hpfilter_train.filling.pipeline import prepare_job
from hpfilter_train.filling.reading import interpret_for, with_covariates_of
from hpfilter_train.io.files import describe_guesses
from hpfilter_train.io.objects import adapt
from hpfilter_train.methods.method import Method, explain
from hpfilter_train.models.trained import usable_device
from hpfilter_train.stored.checkpoint import find_checkpoint, read_checkpoint
from hpfilter_train.stored.model import StoredModel
from hpfilter_train.stored.trust import Trust

Data = TypeVar("Data")
LOGGER = logging.getLogger("hpfilter_train")


def fill(
    data: Data,
    model: Model | str | Path = None,
    *,
    times: ArrayLike | None = None,
    device: str | None = None,
    trust: str | Sequence[str] = (),
    **options: object,
) -> Data:
    """Imputation: a copy of `data` without its gaps, with the numbers that `hpfilter fill` gives.

    It assumes that the missing values behave like the observed ones (missing at random).

    >>> import pandas as pd
    >>> from hpfilter_train import fill
    >>> level = pd.Series([1.0, None, 3.0], index=pd.date_range("2024-01-01", periods=3))
    >>> fill(level).round(6).tolist()
    [1.0, 2.0, 3.0]

    Args:
        data: A pandas Series or DataFrame, an xarray DataArray or Dataset, which stays lazy if it is, or a NumPy array
            of shape `[T]`, `[T, C]` or `[N, T, C]`.
        model: A trained model, its run folder, or a Method of your own. By default the fill needs no training.
        times: The times of an array's steps, `[T]` or `[N, T]`, as dates or numbers. By default the steps are equal.
        device: Where a model or the plain smoother runs: by default on the CPU, or where the model was loaded.
        trust: As for `load_model`.
        options: The command's flags, with underscores: `interval=0.95`, `max_gap="90D"`, `time="date"`. Those that add
            layers turn a Series into a DataFrame, a DataArray into a Dataset, and an array into a dict of arrays.
    """
    read_options, fill_options = from_keywords(options)
    model = as_model(model, device, trust)
    require_compatible(fill_options, model)
    notes: list[str] = []
    names = (*model.channels, *model.covariates) if isinstance(model, StoredModel) else ()
    adapted = adapt(data, with_covariates_of(model, read_options), notes, times, names)
    source = as_requested(interpret_for(model, adapted.content, read_options, notes), fill_options, model)
    if notes:
        LOGGER.info(describe_guesses(notes))
    method = choose_method(fill_options, model, source, usable_device(device or "cpu"))
    job = prepare_job(source, method, fill_options, model, reports=LOGGER.isEnabledFor(logging.INFO))
    for line in explain(job.method).lines:
        LOGGER.info(line)
    return cast(Data, adapted.restore(source.map(job)))


class LoadedModel(StoredModel):
    """What `load_model` returns. Its public members are `fill`, `embed`, `channels` and `covariates`."""

    def fill(self, data: Data, **options: object) -> Data:
        """`hpfilter_train.fill(data, model, **options)` with this model."""
        return fill(data, self, **options)  # type: ignore[arg-type]

    def embed(self, data: object, *, times: ArrayLike | None = None, **options: object) -> np.ndarray:
        """The encoder's output `[N, T, H]` for what `fill` takes, with its reader options.

        A table's series come in the order in which it names them, and a cube's pixels row by row. Their steps are in
        the order of time, and NaN after the end of a shorter series.
        """
        return embed(self, data, times, options)


def load_model(path: str | Path, *, device: str = "cpu", trust: str | Sequence[str] = ()) -> LoadedModel:
    """The model in a run folder or checkpoint, with `channels`, `covariates`, `fill(data)` and `embed(data)`.

    >>> import tempfile
    >>> from pathlib import Path
    >>> import numpy as np
    >>> import pandas as pd
    >>> from lightning.pytorch import Trainer
    >>> from hpfilter_train import load_model
    >>> from hpfilter_train.training import ReconstructionData, ReconstructionModule
    >>> frame = pd.DataFrame({"level": np.sin(np.arange(300) / 5)})
    >>> data = ReconstructionData(frame, batch_size=4)
    Guessed: time is the order of the rows; channels are level.
    >>> trainer = Trainer(max_steps=2, accelerator="cpu", barebones=True)
    >>> trainer.fit(ReconstructionModule.for_data(data), data)
    >>> path = Path(tempfile.mkdtemp(), "model.ckpt")
    >>> trainer.save_checkpoint(path)
    >>> model = load_model(path)
    >>> model.channels
    ('level',)
    >>> bool(model.fill(frame.mask(frame > 0.99))["level"].notna().all())
    True

    Args:
        device: Where it runs, such as "cuda".
        trust: The modules outside this package from which the checkpoint may import its encoder or head.
    """
    trusted = Trust(trust, "--trust {0} (in Python, trust='{0}')")
    checkpoint = read_checkpoint(find_checkpoint(path), trusted, builds=("encoder", "head"))
    return LoadedModel(checkpoint, usable_device(device))


def as_model(model: Model | str | Path, device: str | None, trust: str | Sequence[str]) -> Model:
    if isinstance(model, str | Path):
        return load_model(model, device=device or "cpu", trust=trust)
    if isinstance(model, StoredModel) and device is not None:
        return model.moved_to(usable_device(device))
    if model is None or isinstance(model, StoredModel | Method):
        return model
    raise InputError(
        f"A {type(model).__name__} is no model. Give a run folder, what load_model returns, or an object with context, "
        "fit and predict."
    )
