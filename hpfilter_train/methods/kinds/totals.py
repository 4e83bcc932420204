"""A running total is filled as its rate, which is then summed and scaled to meet the next reading."""

import math

import torch
from torch import Tensor

from hpfilter_train.data.quantities import Expectation
from hpfilter_train.methods.kinds.amounts import Predictors
from hpfilter_train.methods.kinds.around import Around, previous

# This share of a gap's rise is spread evenly, so that rates that are all near 0 do not decide where it goes.
EVEN_SHARE = 0.02
# A reading below this share of the one before follows a reset. A smaller fall is a correction.
RESET_SHARE = 0.5
# The memory of a rate is measured over this many steps, and raised for the drifts that a record is too short to show.
MEMORY_STEPS, UNSEEN_MEMORY = 24, 0.3


def rate_of(values: Tensor, times: Tensor) -> Tensor:
    """The rise per time since the step before, where both have a reading and the total does not fall."""
    rate = (values - previous(values)) / (times - previous(times))
    return rate.where(rate >= 0, torch.nan)


def as_total(rate: Tensor, values: Tensor, times: Tensor, expectation: Expectation) -> Tensor:
    around = Around.of(values)
    before = around.before(values)
    after = around.after(values)
    # Beyond the readings nothing scales the sum, so there each rate must be a mean and not a median.
    is_beyond = ~around.has_right | (previous(around.has_left.double()) == 0)
    rate = Predictors.of(rate, rate_of(values, times)).mean(expectation).where(is_beyond, rate)
    summed = _summed(rate.clamp_min(0), times)
    since_before = summed - around.before(summed)
    until_after = around.after(summed) - summed
    expected = since_before + until_after

    even = EVEN_SHARE * (after - before)
    share = (since_before + even * around.share(times)) / (expected + even)
    between = before + (after - before) * share.nan_to_num(0)

    counted_on = before + since_before
    counted_back = after - until_after
    # After a reset the total starts from 0, so it came when counting back from the next reading reaches 0.
    was_reset = (after <= RESET_SHARE * before) | (after <= expected)
    over_reset = counted_back.where((counted_back >= 0) & (until_after < after), counted_on)
    over_fall = over_reset.where(was_reset, before)

    inside = torch.minimum(between, after).where(after >= before, over_fall)
    at_start = torch.maximum(counted_back, after.clamp_max(0))
    return inside.where(around.is_inside, counted_on.where(around.has_left, at_start))


def total_spread(of_rate: Tensor, values: Tensor, times: Tensor) -> Tensor:
    """What errors of this size in the rate add up to. They vanish at the readings on both sides."""
    around = Around.of(values)
    # The errors of nearby steps are neither all alike nor independent, so this takes the mean of the two cases.
    spans = (times - previous(times)).nan_to_num(0)
    alike = _pinned(_summed(of_rate, times), around)
    independent = _pinned(_summed(of_rate**2 * spans, times), around).sqrt()
    # Beyond the readings a lasting change of the rate adds up unchecked, so there the series' own memory decides.
    memory = _memory(values, times).where(~around.is_inside, 0.5)
    return alike**memory * independent ** (1 - memory)


def limits_of_total(values: Tensor) -> tuple[Tensor, Tensor]:
    """The readings around each cell, as far as the total must lie between them."""
    around = Around.of(values)
    before = around.before(values)
    after = around.after(values)
    rises = after >= before
    low = before.where(rises & around.has_left, after.clamp_max(0))
    return low, after.where(rises & around.has_right, torch.inf)


def _memory(values: Tensor, times: Tensor) -> Tensor:
    """0 for independent rates and 1 for lasting ones, by how slowly their variance falls with averaging."""
    rate = rate_of(values, times)
    deviation = (rate - rate.nanmean(1, keepdim=True)).nan_to_num(0)
    steps = min(MEMORY_STEPS, max(2, values.shape[1] // 8))
    summed = deviation.cumsum(1)
    of_sums = (summed[:, steps:] - summed[:, :-steps]).square().mean(1, keepdim=True)
    ratio = of_sums / (steps * deviation.square().mean(1, keepdim=True))
    return (ratio.log() / math.log(steps) + UNSEEN_MEMORY).nan_to_num(0.5).clamp(UNSEEN_MEMORY, 1)


def _summed(rate: Tensor, times: Tensor) -> Tensor:
    return (rate * (times - previous(times))).nan_to_num(0).cumsum(1)


def _pinned(summed: Tensor, around: Around) -> Tensor:
    """The variance of a walk that is tied down at the readings, if `summed` is that of a free one."""
    since = (summed - around.before(summed)).abs()
    until = (around.after(summed) - summed).abs()
    return (since * until / (since + until)).nan_to_num(0).where(around.is_inside, since)
