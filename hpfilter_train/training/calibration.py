"""What validation settles after training: the network's intervals, and its stacking with the blend."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from hpfilter_train.data.block import Block
from hpfilter_train.data.series import Series
from hpfilter_train.data.sites import sites_in
from hpfilter_train.data.splits import Holdout, acquisitions, hold_out
from hpfilter_train.filling.default import blend_for
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.hidden_errors import absolute_errors
from hpfilter_train.methods.kinds.calibration import stored_expectations
from hpfilter_train.methods.scoring import predict_hidden, with_default
from hpfilter_train.methods.stack import FoldFills, Stacking
from hpfilter_train.models.distribution_shift import Extent
from hpfilter_train.models.trained import TrainedModel
from hpfilter_train.threads import one_thread, side_by_side
from hpfilter_train.training.task import Task

# Of larger data, each fold takes a block of its own. A block keeps this many steps, or a whole record, before it leaves
# out series.
FOLD_CELLS, FEWEST_STEPS = 2_000_000, 4000
# Each fold gets this many stretches of time, so that it spans the seasons and cuts few gaps in two.
STRETCHES_PER_FOLD = 7


@dataclass(frozen=True)
class Validated:
    """In the data's own units."""

    calibration: dict[str, object]  # for the checkpoint
    cells: Holdout  # those that the fills have been made for
    fills: dict[str, np.ndarray]  # `stacked` and `network`; also `blend`, unless the network fills alone


def calibrate(model: TrainedModel, task: Task) -> Validated:
    """The network has trained on none of the validation cells, so they can judge it beside the blend."""
    model.calibrate(task.validation, Extent.of(task.split.train))
    validation = task.split.validation
    calibration = model.calibration.to_plain() | stored_expectations(validation, model.method())
    folds = validation_folds(validation, task.settings.blend_rounds, max(FEWEST_STEPS, model.profile.record_steps))
    with silencing_blend_warnings():
        networks = [predict_hidden(model.method(), fold.holdout).mean for fold in folds]
        filled = _with_the_blend(folds, networks)
    found = Stacking.fit([fills for _, fills in filled], len(model.profile.channels)) if filled else None
    if found is None:
        if folds:
            print("The data are too few for the blend, so the network fills alone.")
        fit = with_default(predict_hidden(model.method(), validation), model.profile.normalization.mean).mean
        return Validated(calibration, validation, {"stacked": fit, "network": fit})

    stacking, stacked = found
    fills = {name: np.full_like(validation.target, np.nan) for name in ("stacked", "network", "blend")}
    for (block, fold), own in zip(filled, stacked, strict=True):
        series, step, channel = np.nonzero(fold.cells)
        cells = (block.rows[series], step + block.steps.start, channel)
        fills["stacked"][cells] = own
        fills["blend"][cells], fills["network"][cells] = fold.fills.T
    scored = Holdout(validation.series, np.where(np.isnan(fills["blend"]), np.nan, validation.target))
    unit = model.profile.normalization.std
    errors = {name: float(absolute_errors(fill, scored.target, unit).mean()) for name, fill in fills.items()}
    return Validated(calibration | {"stacking": stacking.to_plain(), "validation_errors": errors}, scored, fills)


@dataclass(frozen=True)
class Fold:
    block: Block  # where it lies in the validation series
    holdout: Holdout


def validation_folds(validation: Holdout, count: int, fewest_steps: int = FEWEST_STEPS) -> list[Fold]:
    """Each hides its own part of the validation cells. It shows the others, as a later fill will have them."""
    sites = sites_in(validation.series)
    return [
        Fold(replace(fold.block, rows=site.rows[fold.block.rows]), fold.holdout)
        for site in sites
        for fold in _folds_of_site(site.of_holdout(validation), count, FOLD_CELLS // len(sites), fewest_steps)
    ]


def _folds_of_site(validation: Holdout, count: int, cells: int, fewest_steps: int) -> list[Fold]:
    hidden = validation.hidden
    if not count or not hidden.any():
        return []
    whole = validation.whole
    date = np.broadcast_to(acquisitions(whole), hidden.shape[:2])
    hidden_dates = np.unique(date[hidden.any(axis=2)])
    stretches = min(STRETCHES_PER_FOLD * count, len(hidden_dates))
    number = np.searchsorted(hidden_dates, date) * stretches // len(hidden_dates) % count
    folds = []
    for index in range(count):
        own = hidden & (number == index)[..., None]
        block = Block.draw(whole, cells, fewest_steps, np.random.default_rng(index))
        holdout = hold_out(block.of(whole), own[block.rows, block.steps])
        if holdout.hidden.any():
            folds.append(Fold(block, holdout))
    return folds


def _with_the_blend(folds: list[Fold], networks: list[np.ndarray]) -> list[tuple[Block, FoldFills]]:
    def fill(index: int) -> FoldFills | None:
        # The blend learns anew in each fold, or its weights and regressions would know the hidden cells.
        return FoldFills.of(blend_of(folds[index].holdout.series), networks[index], folds[index].holdout)

    with one_thread() as cores:
        results = side_by_side(fill, range(len(folds)), cores)
        filled = list(tqdm(results, "Running the blend", len(folds), unit="fold", delay=3, leave=False, disable=None))
    return [(fold.block, fills) for fold, fills in zip(folds, filled, strict=True) if fills is not None]


def blend_of(series: Series) -> Blend:
    """The blend with which `fill` would start on these series."""
    pixels = 0 if series.positions is None else len(series)
    return blend_for(pixels, series.values[0].size)


@contextmanager
def silencing_blend_warnings() -> Iterator[None]:
    """They would be about the gaps that training has made, and advise options that it does not have."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"hpfilter_train\.methods\.blend\.")
        yield
