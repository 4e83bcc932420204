"""Chooses, on validation cells, how much of each of the automatic head's members to use."""

from itertools import product

import numpy as np

from hpfilter_train.data.splits import Holdout, acquisitions

PARTS, RESAMPLES, MOST_GROUPS = 5, 500, 256
# A network's share must lower the error by this fraction, divided by the number of validation dates. The same few
# dates have already chosen its best epoch, so they flatter it.
HURDLE = 1.0


def choose_shares(members: np.ndarray, holdout: Holdout, unit: np.ndarray, networks: int) -> list[float]:
    """Shares that sum to 1 for `members [N, T, C, M]`, of which the first `networks` were trained.

    Series share the luck of each date, so dates are resampled, and the best mixtures of all resamples are averaged.
    """
    hidden = holdout.hidden
    errors = ((members - holdout.target[..., None]) / unit[:, None])[hidden].astype(np.float32)
    dates = np.broadcast_to(acquisitions(holdout.series)[..., None], hidden.shape)[hidden]
    group = np.unique(dates, return_inverse=True)[1] % MOST_GROUPS
    groups = group.max() + 1

    counts = product(range(PARTS + 1), repeat=members.shape[-1])
    grid = np.array([count for count in counts if sum(count) == PARTS], np.float32) / PARTS
    totals = np.stack([np.bincount(group, np.abs(errors @ shares), groups) for shares in grid], 1)
    totals *= 1 + HURDLE / groups * grid[:, :networks].sum(1)
    drawn = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    shares = grid[np.nan_to_num(drawn @ totals, nan=np.inf).argmin(1)].mean(0, dtype=float)
    return (shares / shares.sum()).tolist()
