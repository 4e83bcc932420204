"""How much of the network's correction to the blend is used: none where its gain on validation may be luck."""

import numpy as np

from hpfilter_train.data.splits import Holdout
from hpfilter_train.models.guide import Guide

CANDIDATES = np.array([0, 0.25, 0.5, 0.75, 1])
# The gain is tested at this share, which is fixed beforehand. It counts for nothing unless it is this sure.
TESTED, CONFIDENCE = 2, 0.8
FEWEST_EVENTS = 4
RESAMPLES, MOST_GROUPS = 200, 256

# For the cells that have other observations at their time, and for those that have none: a share for each channel.
Shares = list[list[float]]


def choose_correction(guide: Guide, step: np.ndarray, validation: Holdout) -> Shares:
    """`guide` is of the validation series, and `step` is the whole correction."""
    channels = validation.target.shape[2]
    shares = np.zeros((2, channels))
    if guide.draft.guesses is None:
        return shares.tolist()
    truth = validation.target[guide.gaps]
    scored = ~np.isnan(truth)
    situations = guide.draft.guesses.situations.take(guide.entries[scored])
    fills = np.stack([guide.fill(guide.draft.blended + share * step)[scored] for share in CANDIDATES], axis=1)
    # In the blend's units, in which a small series counts as much as a large one.
    spread = guide.spread[scored, None]
    errors = np.abs(fills - truth[scored, None]) / np.where(spread > 0, spread, np.inf)
    for is_alone in (False, True):
        cells = situations.is_alone == is_alone
        totals = _by_event(errors[cells], situations.event[cells])
        credit = _credit(totals[:, 0] - totals[:, TESTED])
        if not credit:
            continue
        pooled = _resampled_best(totals)
        for channel in range(channels):
            own = cells & (situations.channel == channel)
            own_totals = _by_event(errors[own], situations.event[own])
            best = _resampled_best(own_totals) if len(own_totals) >= FEWEST_EVENTS else pooled
            shares[int(is_alone), channel] = credit * (best + pooled) / 2
    return shares.round(3).tolist()


def scaled_by_shares(step: np.ndarray, guide: Guide, shares: Shares) -> np.ndarray:
    if guide.draft.guesses is None:
        return step
    situations = guide.draft.guesses.situations
    return step * np.array(shares, step.dtype)[situations.is_alone.astype(int), situations.channel]


def _by_event(errors: np.ndarray, events: np.ndarray) -> np.ndarray:
    """`[groups, candidates]`. The cells of one gap, or of one date, share their luck and so stay together."""
    group = np.unique(events, return_inverse=True)[1] % MOST_GROUPS
    return np.stack([np.bincount(group, column) for column in errors.T], axis=1)


def _credit(gains: np.ndarray) -> float:
    """From 0 for a gain that luck may give, towards 1 for one far beyond that."""
    from scipy.special import stdtrit

    if len(gains) < FEWEST_EVENTS:
        return 0.0
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    by_luck = stdtrit(len(gains) - 1, CONFIDENCE) * standard_error
    return float(1 - (by_luck / gains.mean()) ** 2) if gains.mean() > by_luck else 0.0


def _resampled_best(totals: np.ndarray) -> float:
    groups = len(totals)
    times_drawn = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    return float(CANDIDATES[(times_drawn @ totals).argmin(axis=1)].mean())
