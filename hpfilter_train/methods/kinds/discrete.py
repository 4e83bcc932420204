"""Codes and amounts are filled as they are, and the fit is then moved to a value that they can take."""

import torch
from torch import Tensor

from hpfilter_train.methods.bounds import observed_range
from hpfilter_train.methods.kinds.around import Around, previous

# Below this share of wet steps, wet spells are rare events such as rain. Above it they are a cycle such as daylight,
# about which the nearest observations say little.
RARELY_WET = 0.25
# The limits of the correlation between the states of consecutive observations. A few showers cannot show it.
LEAST_MEMORY, MOST_MEMORY = 0.3, 0.999
# A fit this share of the usual wet value above the line through the gap is taken as evidence of rain.
EVIDENCE = 0.25


def as_code(fit: Tensor, values: Tensor) -> Tensor:
    """The code before the gap or the one after it, whichever the fit is nearer to.

    A code that merely lies between those two in number means something else. Only a switch with two states may also
    take the one that neither side shows.
    """
    around = Around.of(values)
    observed = ~values.isnan()
    lowest, highest = observed_range(values, observed)
    is_switch = ((values == lowest) | (values == highest) | ~observed).all(1, keepdim=True)
    one = lowest.where(is_switch, around.before(values))
    other = highest.where(is_switch, around.after(values))
    nearer = one.where((fit - one).abs() <= (fit - other).abs(), other)
    return values.where(observed, nearer.masked_fill(fit.isnan(), torch.nan))


def widest_std(values: Tensor) -> Tensor:
    """Of a code: that of even odds between its lowest and its highest. A series that shows only one sets no limit."""
    lowest, highest = observed_range(values, ~values.isnan())
    return ((highest - lowest) / 2).where(highest > lowest, torch.inf)


def as_amount(fit: Tensor, values: Tensor, times: Tensor, informed: bool) -> Tensor:
    """The fit, but exactly 0 where dry is likelier than wet."""
    is_wet = values > 0
    wet_count = is_wet.sum(1, keepdim=True)
    lightest = values.where(is_wet, torch.inf).amin(1, keepdim=True)
    is_trace = fit < lightest / 2

    around = Around.of(values)
    wet_share = wet_count.to(fit.dtype) / (~values.isnan()).sum(1, keepdim=True)
    in_dry_spell = (wet_share < RARELY_WET) & (_odds_of_wet(values, times, wet_share, around) < 1)
    if informed:
        # The method may know better, from a gauge nearby. Its fit then stands well above the line through the gap.
        usual = (values.where(is_wet, 1).log().sum(1, keepdim=True) / wet_count).exp()
        line = torch.lerp(around.before(values), around.after(values), around.share(times))
        in_dry_spell = in_dry_spell & (fit < line + EVIDENCE * usual)
    is_dry = is_trace | in_dry_spell
    return fit.masked_fill((is_dry & ~is_wet) | (values == 0) | (fit < 0), 0)


def _odds_of_wet(values: Tensor, times: Tensor, wet_share: Tensor, around: Around) -> Tensor:
    """Given the observations on both sides, if wet and dry follow each other as a Markov chain."""
    state = (values > 0).to(values.dtype).masked_fill(values.isnan(), torch.nan)
    state_before = around.before(state)
    time_before = around.before(times)
    is_pair = ~values.isnan() & (previous(around.has_left.to(values.dtype)) > 0)
    pairs = is_pair.sum(1, keepdim=True).clamp_min(1)
    switches = (is_pair & (state != previous(state_before))).sum(1, keepdim=True)
    usual_step = (times - previous(time_before)).where(is_pair, 0).sum(1, keepdim=True) / pairs
    by_chance = 2 * wet_share * (1 - wet_share) * pairs
    memory = (1 - switches / by_chance).clamp(LEAST_MEMORY, MOST_MEMORY)

    def odds_from(known: Tensor, distance: Tensor, exists: Tensor) -> Tensor:
        chance = wet_share + (known - wet_share) * (memory ** (distance / usual_step)).where(exists, 0)
        return chance / (1 - chance)

    forward = odds_from(state_before, times - time_before, around.has_left)
    backward = odds_from(around.after(state), around.after(times) - times, around.has_right)
    return forward * backward * (1 - wet_share) / wet_share
