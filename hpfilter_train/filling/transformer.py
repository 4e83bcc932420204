"""`fill` as a scikit-learn transformer."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from hpfilter_train.errors import InputError
from hpfilter_train.filling.choice import Model
from hpfilter_train.filling.objects import fill
from hpfilter_train.filling.options import from_keywords
from hpfilter_train.filling.pipeline import layers_of
from hpfilter_train.io.options import listed

# The keywords of `fill` that are no flags of the command's reader or fill.
_OF_THE_MODEL = ("device", "trust")


class GapFiller(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Imputation as a scikit-learn transformer. It takes rows as time steps, and the options of `hpfilter_train.fill`.

    >>> import numpy as np
    >>> from hpfilter_train import GapFiller
    >>> GapFiller().fit_transform([[1.0, 10.0], [np.nan, 20.0], [3.0, 30.0]]).round(6).tolist()
    [[1.0, 10.0], [2.0, 20.0], [3.0, 30.0]]

    `transform` fills the rows that it is given from each other, so nothing passes between training and test rows. Only
    a column that has no observation there is taken from `fit`: it gets its median. The time is the column that `time`
    names, or else an index of dates or a column of dates, or else the order of the rows.
    """

    def __init__(self, model: Model | str | Path = None, **options: object) -> None:
        self.model = model
        self._options = options

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return {"model": self.model, **self._options}

    def set_params(self, **params: object) -> GapFiller:
        self._options = self._options | {name: value for name, value in params.items() if name != "model"}
        self.model = params.get("model", self.model)  # type: ignore[assignment]
        return self

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        given = [f"{name}={value!r}" for name, value in self.get_params().items() if value is not None]
        return f"GapFiller({', '.join(given)})"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike | pd.DataFrame, y: object = None) -> GapFiller:
        _check(self._options)
        frame = self._as_frame(X, reset=True)
        self._columns = frame.columns
        self.medians_ = frame.median(numeric_only=True)
        return self

    def transform(self, X: ArrayLike | pd.DataFrame) -> np.ndarray | pd.DataFrame:
        check_is_fitted(self)
        frame = self._as_frame(X, reset=False).set_axis(self._columns, axis=1)
        if frame[self.medians_.index].notna().any(axis=None):
            frame = self._filled(frame)
        empty = [name for name in self.medians_.index if frame[name].isna().all()]
        frame = frame.fillna(self.medians_[empty])
        return frame if isinstance(X, pd.DataFrame) else frame.to_numpy()

    def _as_frame(self, X: ArrayLike | pd.DataFrame, reset: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            return pd.DataFrame(validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan"))
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _filled(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self.model is not None and frame.columns.equals(pd.RangeIndex(frame.shape[1])):
            # An array's columns are the model's channels, in their order.
            return pd.DataFrame(fill(frame.to_numpy(), self.model, **self._options), frame.index)  # type: ignore[arg-type]
        options = {"fill_absent": True} | self._options
        if self.model is None:
            # A pipeline's next step takes no gaps, so a feature named `hour` or `site_id` is filled like any other.
            roles = {
                name
                for role in ("time", "id", "quality", "covariates", "categories")
                for name in listed(options.get(role))
            }
            options.setdefault("channels", [name for name in self.medians_.index if str(name) not in roles])
        if "time" in options or _has_dates(frame):
            return fill(frame, self.model, **options)  # type: ignore[arg-type]
        step = "step" + "_" * max(len(str(name)) for name in frame.columns)
        counted = frame.assign(**{step: np.arange(len(frame))})
        return fill(counted, self.model, time=step, **options).drop(columns=step)  # type: ignore[arg-type]


def _has_dates(frame: pd.DataFrame) -> bool:
    dtypes: Sequence[object] = [*frame.index.to_frame().dtypes, *frame.dtypes]
    return any(pd.api.types.is_datetime64_any_dtype(dtype) or isinstance(dtype, pd.PeriodDtype) for dtype in dtypes)


def _check(options: dict[str, object]) -> None:
    reading, filling = from_keywords({name: value for name, value in options.items() if name not in _OF_THE_MODEL})
    is_screened = reading.valid is not None or filling.reject is not None or filling.margin
    has_other_rows = filling.every is not None or filling.since is not None or filling.summary is not None
    if is_screened or has_other_rows or filling.parts or layers_of(filling).suffixes:
        raise InputError(
            "GapFiller returns the rows and columns that it is given. For every, since, sum, mean, flag, std, "
            "interval, samples or screening, call hpfilter_train.fill."
        )
