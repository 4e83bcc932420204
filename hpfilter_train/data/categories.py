"""Categorical covariates, such as a land cover. Each class is an indicator (one-hot) column, as in `ward==ICU`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.errors import InputError, spelled

EQUALS = "=="
MOST_CLASSES = 40


def indicator_names(name: Hashable, classes: Sequence[object]) -> list[str]:
    """One for each class.

    >>> indicator_names("cover", [10.0, "forest"])
    ['cover==10', 'cover==forest']
    """
    if not 0 < len(classes) <= MOST_CLASSES:
        raise InputError(
            f"The covariate {name!r} has {len(classes)} classes, and may have 1 to {MOST_CLASSES}. Merge its rare "
            f"classes, or leave it out of {spelled('covariates')} and {spelled('categories')}."
        )
    return [f"{name}{EQUALS}{one:.15g}" if isinstance(one, float) else f"{name}{EQUALS}{one}" for one in classes]


def indicators(codes: np.ndarray, classes: Sequence[float]) -> np.ndarray:
    """`[..., classes]`, and NaN where the code is."""
    return np.where(np.isnan(codes)[..., None], np.nan, codes[..., None] == np.asarray(classes)).astype(np.float32)


def numbered(cells: np.ndarray, is_missing: np.ndarray | None = None) -> tuple[np.ndarray, list[object]]:
    """The number of each cell's class, which is NaN where it is missing; and the classes in order."""
    known = ~(np.isnan(cells) if is_missing is None else is_missing)
    codes = np.full(len(cells), np.nan)
    classes, codes[known] = np.unique(cells[known], return_inverse=True)
    return codes, classes.tolist()


def variables_of(names: Iterable[str]) -> list[str]:
    """The file's own columns or variables that these covariates come from."""
    return list(dict.fromkeys(name.partition(EQUALS)[0] for name in names))


def categories_among(names: Iterable[str]) -> list[str]:
    return variables_of(name for name in names if EQUALS in name)


def with_classes_of(wanted: Sequence[str], series: Series) -> Series:
    """`series` with the `wanted` indicators of each category. A class that is not among them has 0 in all."""
    if series.covariates is None or not categories_among(series.covariate_names):
        return series
    given = dict(zip(series.covariate_names, np.moveaxis(series.covariates, 2, 0), strict=True))
    columns: dict[str, np.ndarray] = {}
    for variable in variables_of(given):
        own, classes = _classes_in(given, variable), _classes_in(wanted, variable)
        if own and classes:
            absent = 0 * given[next(iter(own.values()))]
            columns |= {name: given[own[label]] if label in own else absent for label, name in classes.items()}
        else:
            columns |= {name: given[name] for name in own.values() or [variable]}
    return replace(series, covariates=np.stack(list(columns.values()), axis=2), covariate_names=tuple(columns))


def _classes_in(names: Iterable[str], variable: str) -> dict[str, str]:
    """Each class with the name of its indicator. Variables are matched in any letter case."""
    parts = {name: name.partition(EQUALS) for name in names}
    return {label: name for name, (own, sign, label) in parts.items() if sign and own.casefold() == variable.casefold()}
