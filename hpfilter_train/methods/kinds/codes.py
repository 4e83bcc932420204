"""A code is filled as a number, which is then moved to a code that is observed. A held value just stays."""

import torch
from torch import Tensor

from hpfilter_train.methods.bounds import observed_range
from hpfilter_train.methods.kinds.around import Around


def as_code(fit: Tensor, values: Tensor) -> Tensor:
    """The code before the gap or the one after it, whichever the fit is nearer to.

    A code that merely lies between those two in number means something else. Only a switch with two states may also
    take the one that neither side shows. A series that shows no code gets none.
    """
    around = Around.of(values)
    observed = ~values.isnan()
    lowest, highest = observed_range(values, observed)
    is_switch = ((values == lowest) | (values == highest) | ~observed).all(1, keepdim=True)
    one = lowest.where(is_switch, around.before(values))
    other = highest.where(is_switch, around.after(values))
    nearer = one.where((fit - one).abs() <= (fit - other).abs(), other)
    return values.where(observed, nearer.masked_fill(fit.isnan() | ~observed.any(1, keepdim=True), torch.nan))


def as_held(fit: Tensor, values: Tensor) -> Tensor:
    """The last observation carried forward, and before the first one that one. Without a fit there is none."""
    return values.where(~values.isnan(), Around.of(values).before(values).masked_fill(fit.isnan(), torch.nan))


def widest_std(values: Tensor) -> Tensor:
    """Of a code: that of even odds between its lowest and its highest. A series that shows only one sets no limit."""
    lowest, highest = observed_range(values, ~values.isnan())
    return ((highest - lowest) / 2).where(highest > lowest, torch.inf)
