"""The one interface of every way to fill, and the abilities that a method may add to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import Series


@runtime_checkable
class Method(Protocol):
    """An imputation method. Any object with these three members is one.

    >>> import numpy as np
    >>> from hpfilter_train.methods import Context, Estimate
    >>> from hpfilter_train import fill
    >>> class Zero:
    ...     context = Context.SERIES
    ...     def fit(self, series):
    ...         return self
    ...     def predict(self, series):
    ...         return Estimate(np.zeros_like(series.values))
    >>> fill([1.0, np.nan, 3.0], Zero()).tolist()
    [1.0, 0.0, 3.0]
    """

    @property
    def context(self) -> Context:
        """What `predict` must see besides the series that it fills."""

    def fit(self, series: Series) -> Method:
        """The method after learning from a sample of the data."""

    def predict(self, series: Series) -> Estimate:
        """The fit of one part of the data, in their own units. Parts may run at the same time, on other machines."""


@runtime_checkable
class OwnIntervals(Protocol):
    """A method that gives its own deviations and prediction intervals. Any other is measured on hidden cells."""

    def with_intervals(self, level: float | None) -> Method:
        """The method with `std` in its estimates, and with a prediction interval at `level`, if that is given."""


@dataclass(frozen=True)
class Explanation:
    name: str  # for a file's attributes
    lines: tuple[str, ...] = ()  # for the user
    skill: str | None = None  # the one of the lines that tells its error on hidden cells


@runtime_checkable
class Explains(Protocol):
    def explain(self) -> Explanation: ...


def explain(method: Method) -> Explanation:
    return method.explain() if isinstance(method, Explains) else Explanation(type(method).__name__)


@dataclass(frozen=True)
class Wrapper:
    """The base of a method that changes the estimates of another."""

    method: Method

    @property
    def context(self) -> Context:
        return self.method.context

    def explain(self) -> Explanation:
        return explain(self.method)
