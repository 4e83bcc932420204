"""How a model does on other data: hides some of their observations, and scores it beside the baselines."""

from typing import Any

import numpy as np
import pandas as pd

from hpfilter_train.building import require_fraction
from hpfilter_train.data.series import Series
from hpfilter_train.data.splits import CellSplit, DateSplit
from hpfilter_train.filling.filler import warn_if_unfamiliar
from hpfilter_train.filling.grid import gap_ends
from hpfilter_train.methods import baselines
from hpfilter_train.methods.uncertainty import coverage

# In the data's own steps, from the observation before a gap to the one after it.
_GAPS = (0, 2.5, 4.5, 8.5, 16.5, 32.5, np.inf)
_GAP_NAMES = ("up to 2", "3 to 4", "5 to 8", "9 to 16", "17 to 32", "over 32")


def evaluate(model: Any, series: Series, rate: float | None = None) -> tuple[pd.DataFrame, str]:
    """The table of errors, and a verdict. Cells are hidden as in training: by whole dates, or alone and in runs."""
    warn_if_unfamiliar(model.profile, series)
    by_date = model.config["data"]["split"]["_target_"].endswith("DateSplit")
    rate = (0.2 if by_date else 0.1) if rate is None else rate
    require_fraction("--rate", rate)
    # With the run's own seed and offset, its training file is scored on cells that it never saw.
    own = model.config["data"]["split"]
    split = (
        DateSplit(max(3, round(1 / rate)), own.get("offset", 0))
        if by_date
        else CellSplit(rate, seed=own.get("seed", 0))
    )
    parts, unit = split(series), model.profile.normalization.unit
    validation, test = map(model.profile.prepare_holdout, (parts.validation, parts.test))
    alpha, hidden = baselines.tune_whittaker(validation, unit), test.hidden
    fits = {"model": model.reconstruct(test.series), "whittaker": baselines.whittaker(test.series, alpha)}
    fits["linear"] = baselines.linear(test.series)
    errors = pd.DataFrame({name: (np.abs(fit - test.target) / unit)[hidden] for name, fit in fits.items()}, dtype=float)
    before, after = gap_ends(test.series.observed, series.times)
    groups = {
        "all": np.full(len(errors), ""),
        "channel": pd.Categorical.from_codes(np.nonzero(hidden)[2], series.channels),
        "gap in steps": pd.cut((after - before)[hidden], _GAPS, labels=_GAP_NAMES, include_lowest=True),
    }
    grouped = {name: errors.groupby(labels, observed=True) for name, labels in groups.items()}
    table = pd.concat({name: one.mean().assign(cells=one.size()) for name, one in grouped.items()})
    table.insert(3, "model ÷ linear", table["model"] / table["linear"])
    overall = errors.mean()
    best = overall[["whittaker", "linear"]].idxmin()
    verdict = (
        f"The model is {'better' if overall['model'] < overall[best] else 'no better'} than the best baseline, {best}."
    )
    if "errors" in model.calibration:
        verdict += f" Its 95% band covers {coverage(test, fits['model'], model.error_model().std(test.series)):.1%}."
    hiding = "whole dates" if by_date else "single cells and runs"
    return table, (
        f"MAE in the model's training standard deviations, with {hiding} hidden. One step is {series.step}. The "
        f"smoother's alpha, {alpha:.3g}, is tuned on other cells of this file.\n{verdict}"
    )
