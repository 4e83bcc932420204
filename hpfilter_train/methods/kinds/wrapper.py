"""Any method, made to respect each channel's kind and bounds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.quantities import Kind, Quantities
from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError
from hpfilter_train.methods.kinds.calibration import calibrated, channels_to_calibrate
from hpfilter_train.methods.kinds.estimates import decode_estimate, encode_series
from hpfilter_train.methods.kinds.request import Request, describe_guessed_kinds, warn_of_contradictions
from hpfilter_train.methods.method import Explanation, Method, Wrapper, explain


@dataclass(frozen=True)
class WithKinds(Wrapper):
    """The kinds are settled once, on the sample, so every part of the data is treated alike."""

    request: Request
    quantities: Quantities | None = None

    def fit(self, series: Series) -> WithKinds:
        quantities = self.request.settle(series)
        warn_of_contradictions(series, quantities)
        method = self.method.fit(encode_series(series, quantities))
        if self.request.calibrates:
            quantities = calibrated(quantities, method, series)
        return replace(self, method=method, quantities=quantities)

    def predict(self, series: Series) -> Estimate:
        assert self.quantities is not None, "fit comes first"
        return _predict(self.method, series, self.quantities)

    def explain(self) -> Explanation:
        inner = explain(self.method)
        if self.quantities is None:
            return inner
        if all(quantity.kind is Kind.HELD for quantity in self.quantities):
            return replace(inner, lines=("Each value holds until the next.",))
        preface = "Guessed" if self.request.remembered is None else "As in training"
        return replace(inner, lines=(*describe_guessed_kinds(self.quantities, preface), *inner.lines))


@dataclass(frozen=True)
class WithOwnKinds(WithKinds):
    """For series that must not affect each other, not even through a guess: each has its kinds settled alone."""

    unfitted: Method = field(kw_only=True)

    def predict(self, series: Series) -> Estimate:
        groups: dict[tuple[Quantities, int | None], list[int]] = {}
        for row in range(len(series)):
            alone = series.alone(row)
            own = self.request.settle(alone)
            # A series that needs a calibration gets its own.
            groups.setdefault((own, row if channels_to_calibrate(own, alone) else None), []).append(row)
        parts = [self._predict_group(series.take(np.array(rows)), own) for (own, _), rows in groups.items()]
        whole = parts[0].map(lambda cells: np.empty(series.values.shape, cells.dtype))
        for rows, part in zip(groups.values(), parts, strict=True):
            for target, cells in zip(whole.arrays(), part.arrays(), strict=True):
                target[rows] = cells
        return whole

    def _predict_group(self, series: Series, own: Quantities) -> Estimate:
        assert self.quantities is not None, "fit comes first"
        is_alike = own.encoded_names == self.quantities.encoded_names
        method = self.method if is_alike else self.unfitted.fit(encode_series(series, own))
        return _predict(method, series, calibrated(own, method, series.alone(0)))


@dataclass(frozen=True)
class BesideModel(Wrapper):
    """A model fills the channels whose kind it was trained for, and the wrapped method fills the others."""

    model: Method
    others: tuple[int, ...]
    note: str

    @property
    def context(self) -> Context:
        return self.method.context if self.model.context == Context.SERIES else self.model.context

    def fit(self, series: Series) -> BesideModel:
        return replace(self, method=self.method.fit(series), model=self.model.fit(series))

    def predict(self, series: Series) -> Estimate:
        estimate = self.model.predict(series).map(np.copy)
        other = self.method.predict(series)
        other = replace(other, samples=(other.mean,) * len(estimate.samples))
        for target, cells in zip(estimate.arrays(), other.arrays(), strict=True):
            target[..., self.others] = cells[..., self.others]
        return estimate

    def explain(self) -> Explanation:
        of_model = explain(self.model)
        return replace(of_model, lines=(*of_model.lines, self.note))


def settled_quantities(method: Method, series: Series, afresh: bool = False) -> Quantities:
    """The kinds and bounds that the method applies to `series`, or would after learning `afresh` from them."""
    while isinstance(method, Wrapper):
        if isinstance(method, WithKinds):
            return method.request.settle(series) if afresh or method.quantities is None else method.quantities
        method = method.method
    return Quantities.plain(series.channels)


def _predict(method: Method, series: Series, quantities: Quantities) -> Estimate:
    encoded = encode_series(series, quantities)
    estimate = method.predict(encoded)
    if not isinstance(estimate, Estimate) or estimate.mean.shape != encoded.values.shape:
        raise InputError(
            f"{explain(method).name} must return an Estimate whose mean is shaped like the series' values, "
            f"{list(encoded.values.shape)}. Correct its predict."
        )
    return estimate if quantities.are_ordinary else decode_estimate(estimate, series, quantities)
