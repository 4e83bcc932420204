"""How a way to fill does on a file: hides some of its observations, and scores it beside the baselines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hpfilter_train.building import require_fraction
from hpfilter_train.data.estimate import Estimate
from hpfilter_train.data.gaps import gap_ends
from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.own_gaps import like_own_gaps
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import (
    CellSplit,
    CloudSplit,
    DateSplit,
    Holdout,
    OwnGapSplit,
    SeriesSplit,
    Split,
    TimeSplit,
    hold_out,
)
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.methods.kinds.estimates import encode_series, nearest_turn
from hpfilter_train.methods.kinds.wrapper import settled_quantities
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.scoring import absolute_errors, band_coverage, predict_hidden, tune_whittaker
from hpfilter_train.models.trained import TrainedModel

LEVEL = 0.95
DATE_RATE, CELL_RATE = 0.2, 0.1
# In the data's own steps, from the observation before a gap to the one after it.
GAP_LIMITS = (0, 2.5, 4.5, 8.5, 16.5, 32.5, np.inf)
GAP_NAMES = ("up to 2", "3 to 4", "5 to 8", "9 to 16", "17 to 32", "over 32")
# In standard deviations: no more than rounding.
SAME_STATISTICS = 1e-6
_SPLITS = {
    f"hpfilter_train.data.{kind.__name__}": kind
    for kind in (CellSplit, CloudSplit, DateSplit, OwnGapSplit, SeriesSplit, TimeSplit)
}


@dataclass(frozen=True)
class Evaluation:
    table: pd.DataFrame
    verdict: str

    def __str__(self) -> str:
        return f"{self.table.to_string(float_format='{:.4f}'.format)}\n\n{self.verdict}"


def evaluate_model(model: TrainedModel, method: Method, series: Series, rate: float | None = None) -> Evaluation:
    """`method` is the model as `fill` uses it. The run's own data are scored on the run's test cells."""
    own = _split_of_run(model, series)
    preface = "MAE in the model's training standard deviations"
    if own is not None and rate is None:
        preface += ", on the run's own test cells, since these are its training data."
        return _evaluate("model", method, own, _scaling_of(model, own.train), preface)

    split, hiding = _split_like_run(model.config["data"]["split"], series, rate)
    caution = "The run's own split does not fit these data. If it trained on any of them, the errors look too small."
    if own is not None:
        caution = (
            f"The model has trained on many of these cells, so its errors look too small. Leave out {spelled('rate')} "
            "to score the run's own test cells."
        )
    result = _evaluate("model", method, split, _scaling_of(model, split.train), f"{preface}, with {hiding} hidden.")
    return Evaluation(result.table, f"{result.verdict}\n{caution}")


def _split_of_run(model: TrainedModel, series: Series) -> Split | None:
    """The run's split of `series`, if it gives the very statistics that the run found in its training cells."""
    options = dict(model.config["data"]["split"])
    kind = _SPLITS.get(options.pop("_target_"))
    if kind is None:
        return None
    try:
        split = kind(**options)(series)
    except InputError:
        return None
    found = Normalization.fit(encode_series(split.train, model.profile.quantities).values)
    trained = model.profile.normalization
    differences = np.abs([found.mean - trained.mean, found.std - trained.std]) / trained.std
    return split if differences.max() < SAME_STATISTICS else None


def _split_like_run(own: Mapping[str, Any], series: Series, rate: float | None) -> tuple[Split, str]:
    """The split, and what it hides."""
    kind = _SPLITS.get(own["_target_"])
    if kind is DateSplit or kind is CloudSplit:
        every = max(3, round(1 / _checked(rate, DATE_RATE)))
        return kind(every, own.get("offset", 0))(series), "whole dates" if kind is DateSplit else "dates and clouds"
    if kind is OwnGapSplit:
        return OwnGapSplit(_checked(rate, CELL_RATE), seed=own["seed"])(series), "gaps like the file's own"
    return CellSplit(_checked(rate, CELL_RATE), seed=own.get("seed", 0))(series), "single cells and runs"


def _scaling_of(model: TrainedModel, train: Series) -> Normalization:
    """The model's own, but that of these data for an angle or a total, which the model knows only encoded."""
    trained = model.profile.normalization
    own = Normalization.fit(train.values)
    is_encoded = [quantity.is_encoded for quantity in model.profile.quantities]
    mean = np.where(is_encoded, own.mean, trained.mean[: len(is_encoded)])
    return Normalization(mean, np.where(is_encoded, own.std, trained.std[: len(is_encoded)]))


def evaluate_method(method: Method, series: Series, rate: float | None = None) -> Evaluation:
    """For a method that needs no training, and gives a 95% band."""
    share = _checked(rate, CELL_RATE)
    # Not the seed with which the blend hides cells for itself.
    rng = np.random.default_rng(1)
    test = hold_out(series, series.jointly(like_own_gaps(series.observed, rng, share)))
    validation = hold_out(test.series, series.jointly(like_own_gaps(series.observed, rng, share)))
    split = Split(validation.series, validation, test)
    preface = "MAE in each channel's standard deviations, with gaps like the file's own hidden."
    return _evaluate("fill", method, split, Normalization.fit(split.train.values), preface)


def _checked(rate: float | None, default: float) -> float:
    if rate is None:
        return default
    require_fraction(spelled("rate"), rate)
    return rate


def _evaluate(name: str, method: Method, split: Split, scaling: Normalization, preface: str) -> Evaluation:
    test = split.test
    smoother = tune_whittaker(split.validation, scaling.std, scaling.mean)
    methods: dict[str, Method] = {name: method, "whittaker": smoother, "linear": Linear()}
    estimates = {label: predict_hidden(one, test, scaling.mean) for label, one in methods.items()}
    quantities = settled_quantities(method, test.series)
    estimates = {label: nearest_turn(estimate, test.target, quantities) for label, estimate in estimates.items()}
    errors = {label: absolute_errors(estimate.mean, test, scaling.std) for label, estimate in estimates.items()}
    table = error_table(pd.DataFrame(errors, dtype=float), test)
    table.insert(len(methods), f"{name} ÷ linear", table[name] / table["linear"])

    best = min(("whittaker", "linear"), key=lambda label: errors[label].mean())
    comparison = "better" if errors[name].mean() < errors[best].mean() else "no better"
    verdict = (
        f"{preface} One step is {test.series.step}. The smoother's alpha, {smoother.alpha:.3g}, is tuned on other "
        f"cells of this file.\nThe {name} is {comparison} than the best baseline, {best}."
    )
    return Evaluation(table, verdict + _describe_coverage(estimates[name], test))


def error_table(errors: pd.DataFrame, holdout: Holdout) -> pd.DataFrame:
    """The means of `errors`, which has a row for each hidden cell: overall, by channel and by gap length."""
    hidden = holdout.hidden
    before, after = gap_ends(holdout.series.observed, holdout.series.times)
    groupings = {
        "all": np.full(len(errors), ""),
        "channel": pd.Categorical.from_codes(np.nonzero(hidden)[2], holdout.series.channels),
        "gap in steps": pd.cut((after - before)[hidden], GAP_LIMITS, labels=GAP_NAMES, include_lowest=True),
    }
    parts = {}
    for title, labels in groupings.items():
        groups = errors.groupby(labels, observed=True)
        parts[title] = groups.mean().assign(cells=groups.size())
    return pd.concat(parts)


def _describe_coverage(estimate: Estimate, holdout: Holdout) -> str:
    if estimate.lower is None or estimate.upper is None:
        return ""
    return f" Its 95% band covers {band_coverage(holdout, estimate):.1%}."
