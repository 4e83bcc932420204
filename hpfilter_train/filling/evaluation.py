"""How ways to fill do on a file: hides some of its observations, and scores them all on those, beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hpfilter_train.data.derived import find_derived, without_false_totals, without_telling_totals
from hpfilter_train.data.estimate import Context
from hpfilter_train.data.normalization import Normalization
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import Holdout
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.held_out import Design, design_of_run
from hpfilter_train.filling.measuring import LINEAR, measure, measure_like_real_gaps
from hpfilter_train.filling.pipeline import skill_of_blend
from hpfilter_train.filling.reading import role_in_run
from hpfilter_train.io.source import Source
from hpfilter_train.methods.blend.method import NAME as BLEND
from hpfilter_train.methods.kinds.request import describe_guessed_kinds
from hpfilter_train.methods.kinds.wrapper import settled_quantities
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.method import Method, explain
from hpfilter_train.methods.scoring import tune_whittaker
from hpfilter_train.models.trained import TrainedModel

FILL, WHITTAKER = "fill", "whittaker"
FEW_CELLS = 200


@dataclass(frozen=True)
class Contender:
    label: str
    method: Method  # as `fill` uses it
    source: Source  # the file, as that method reads it
    model: TrainedModel | None = None


@dataclass(frozen=True)
class Evaluation:
    table: pd.DataFrame
    verdict: list[str]
    guesses: list[str]

    def __str__(self) -> str:
        table = self.table.rename_axis([None, None]).to_string(float_format=_digits)
        return "\n".join([table, "", *self.verdict])


def _digits(error: float) -> str:
    return f"{error:.2e}" if 0 < error < 1e-3 else f"{error:.4f}"


def evaluate(contenders: Sequence[Contender], path: str, most: int | None, rate: float | None) -> Evaluation:
    """The models come first, and the fill without training last. `most` and `rate` ask for other cells."""
    first = contenders[0]
    for other in contenders[1:]:
        if list(other.source.channels) != list(first.source.channels):
            raise _not_comparable(first, other, "differ in their channels, or in the order of those")
    design, notes = _design(contenders, path, most, rate)
    series = design.read(first.source)
    split = design.split(series)
    scaling = Normalization.fit(split.train.values)
    quantities = settled_quantities(first.method, series)
    smoother = tune_whittaker(split.validation, scaling.std, scaling.mean)
    test = _without_telling_totals(split.test)

    measured = {}
    for one in (*contenders, Contender(WHITTAKER, smoother, first.source), Contender(LINEAR, Linear(), first.source)):
        own = test
        if one.source is not first.source:
            own = _without_telling_totals(design.split(design.read(one.source)).test)
            if not np.array_equal(own.target, test.target, equal_nan=True):
                raise _not_comparable(first, one, "read different observations in this file")
        measured[one.label] = measure({one.label: one.method}, own, scaling.std, scaling.mean, quantities)
    errors = pd.concat([part.errors for part in measured.values()], axis=1)
    table = _error_table(errors, measured[LINEAR].cells, dict(zip(series.channels, scaling.std, strict=True)))

    verdict = [
        "The MAE of a channel is in its own units. Rows over all channels count in standard deviations. One step is "
        f"{series.step}. The smoother's alpha, {smoother.alpha:.3g}, is tuned on other cells.",
        *notes,
    ]
    if len(errors) < FEW_CELLS:
        verdict.append(
            f"With only {len(errors)} hidden cells, one gap can decide the order. {spelled('rate')} hides more."
        )
    for one in contenders:
        verdict.append(_judged(one, errors.mean(), measured[one.label].cells))
    if first.model is None and rate is None:
        verdict += _on_real_gaps(first, series)
    guesses = describe_guessed_kinds(quantities, "Guessed" if first.model is None else "As in training")
    return Evaluation(table, verdict, list(guesses))


def _not_comparable(one: Contender, other: Contender, reason: str, remedy: str = "Evaluate them apart") -> InputError:
    return InputError(f"{one.label} and {other.label} {reason}, so no cells can compare them. {remedy}.")


def _design(
    contenders: Sequence[Contender], path: str, most: int | None, rate: float | None
) -> tuple[Design, list[str]]:
    """With what the reader must know of those cells."""
    usual = Design.usual(contenders[0].source, most, rate)
    models = [(one, one.model) for one in contenders if one.model is not None]
    own = [design_of_run(model, one.source, path) for one, model in models]
    owners = [(one, design) for (one, _), design in zip(models, own, strict=True) if design is not None]
    design, notes = usual, []
    if owners and rate is None and most is None:
        first, design = owners[0]
        for other, of_other in owners[1:]:
            if of_other != design:
                raise _not_comparable(first, other, "held out different parts of this file", "Give another file")
        unusual = "" if design == usual else ", which may differ from those that are hidden without a run"
        notes.append(f"These are the run's own test cells{unusual}.")
    for (one, model), of_run in zip(models, own, strict=True):
        role = role_in_run(model, path)
        if of_run == design or role == "test_path":
            continue
        if role == "validation_path":
            notes.append(f"{one.label} was chosen and calibrated on this file, so its errors look too small.")
        elif of_run is not None or role == "path":
            remedy = (
                "Give another file" if of_run is None else f"Leave out {spelled('rate')} and {spelled('max_series')}"
            )
            has = "may have" if of_run is None else "has"
            notes.append(f"{one.label} {has} trained on many of these cells, so its errors look too small. {remedy}.")
        else:
            notes.append(f"If {one.label} has trained on any of these data, its errors look too small.")
    return design, notes


def _without_telling_totals(test: Holdout) -> Holdout:
    """A total that was computed from other columns would give a hidden part away, or lack a missing one."""
    return without_telling_totals(test, find_derived(test.whole))


def _error_table(errors: pd.DataFrame, cells: pd.DataFrame, std: dict[str, float]) -> pd.DataFrame:
    """The MAE of each method: overall, by channel and by gap length. `errors` count in `std`."""
    rows = {("all", ""): errors}
    rows |= {
        ("channel", str(name)): part * std[str(name)] for name, part in errors.groupby(cells["channel"], observed=True)
    }
    rows |= {("gap in steps", str(gap)): part for gap, part in errors.groupby(cells["gap"], observed=True)}
    index = pd.MultiIndex.from_tuples(rows, names=["by", "group"])
    table = pd.DataFrame([part.mean() for part in rows.values()], index)
    for label in errors.columns.drop([WHITTAKER, LINEAR]):
        table[f"{label} ÷ linear"] = table[label] / table[LINEAR]
    units = ["data" if by == "channel" else "std" for by, _ in rows]
    return table.assign(cells=[len(part) for part in rows.values()], unit=units)


def _judged(one: Contender, overall: pd.Series, cells: pd.DataFrame) -> str:
    baselines = [WHITTAKER, LINEAR] if one.model is None else [FILL, WHITTAKER, LINEAR]
    best = overall[baselines].idxmin()
    comparison = "better" if overall[one.label] < overall[best] else "no better"
    line = f"{one.label} is {comparison} than the best baseline, {best}."
    return f"{line} Its 95% interval covers {cells['covered'].mean():.1%}." if "covered" in cells else line


def _on_real_gaps(one: Contender, series: Series) -> list[str]:
    """The figure that `fill` prints for the blend. Any other method is measured on the same folds."""
    if explain(one.method).name == BLEND:
        skill = skill_of_blend(one.source, one.method)
    else:
        series = without_false_totals(series, one.method.context != Context.SERIES)
        measured = measure_like_real_gaps({FILL: one.method}, series)
        skill = None if measured is None else measured.skill_line()
    return [f"`fill` takes its own validation folds, and weights them like the real gaps. {skill}"] if skill else []
