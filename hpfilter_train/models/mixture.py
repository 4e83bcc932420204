"""Chooses, on validation cells, how much of each of the automatic head's members to use."""

from dataclasses import replace
from itertools import product

import numpy as np
import torch

from hpfilter_train.data.batch import to_batch
from hpfilter_train.data.splits import Holdout, acquisitions, hold_out
from hpfilter_train.methods.plain import fallback

TUNING_CELLS, ENOUGH_DATES, FOLDS = 400_000, 200, 7
PARTS, RESAMPLES, MOST_GROUPS = 5, 500, 256
# A network's share must lower the error by this fraction, divided by the number of validation dates. The same few
# dates have already chosen its best epoch, so they flatter it.
HURDLE = 1.0


def with_training_dates(validation: Holdout, cells: int) -> Holdout | None:
    """If validation has few dates: a sample of it, followed by copies that hold out the training dates in turn.

    Only a plain smoother may be scored on those, since the network has learned from them.
    """
    small = validation.thinned(cells)
    if len(np.unique(_dates(validation))) >= ENOUGH_DATES:
        return None
    whole = replace(small.series, values=np.where(small.hidden, small.target, small.series.values))
    turn = acquisitions(whole)[..., None] % FOLDS
    hidden = np.concatenate([small.hidden, *((turn == fold) & small.series.observed for fold in range(FOLDS))])
    return hold_out(whole.take(np.tile(np.arange(len(whole)), 1 + FOLDS)), hidden)


def tune_fallback(validation: Holdout, unit: np.ndarray) -> list[float]:
    """The two alphas of the plain smoother."""
    holdout = with_training_dates(validation, TUNING_CELLS // FOLDS) or validation.thinned(TUNING_CELLS)
    batch, scale = to_batch(holdout.series, holdout.target), torch.from_numpy(unit)

    def error(exponents: tuple[float, ...]) -> float:
        fit = fallback(batch, 10 ** torch.tensor(exponents, dtype=torch.float64))
        return float(((fit - batch["target"]).abs() / scale)[batch["hidden"]].sum())

    best: tuple[float, ...] = min(product((-5.0, -2.0, -0.5, 1.0), (-5.0, -1.0, 1.0, 3.0, 5.0)), key=error)
    for width in (1.0, 0.5, 0.25):
        best = min(product(*((middle, middle - width, middle + width) for middle in best)), key=error)
    return [10.0**exponent for exponent in best]


def _dates(holdout: Holdout) -> np.ndarray:
    """The acquisition of each hidden cell."""
    hidden = holdout.hidden
    return np.broadcast_to(acquisitions(holdout.series)[..., None], hidden.shape)[hidden]


def choose_shares(members: np.ndarray, holdout: Holdout, unit: np.ndarray, networks: int) -> list[float]:
    """Shares that sum to 1 for `members [N, T, C, M]`, of which the first `networks` were trained.

    Series share the luck of each date, so dates are resampled, and the best mixtures of all resamples are averaged.
    """
    hidden = holdout.hidden
    errors = ((members - holdout.target[..., None]) / unit[:, None])[hidden].astype(np.float32)
    group = np.unique(_dates(holdout), return_inverse=True)[1] % MOST_GROUPS
    groups = group.max() + 1

    counts = product(range(PARTS + 1), repeat=members.shape[-1])
    grid = np.array([count for count in counts if sum(count) == PARTS], np.float32) / PARTS
    totals = np.stack([np.bincount(group, np.abs(errors @ shares), groups) for shares in grid], 1)
    totals *= 1 + HURDLE / groups * grid[:, :networks].sum(1)
    drawn = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    shares = grid[np.nan_to_num(drawn @ totals, nan=np.inf).argmin(1)].mean(0, dtype=float)
    return (shares / shares.sum()).tolist()
