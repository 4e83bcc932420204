"""The baseline: what a whole series, and the series beside it, say about each cell. A window is too short to tell.

It is computed on tensors without a branch on their sizes, so that an export holds the same. Stored weights depend on
every number here.
"""

import math
from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor
from torch.nn.functional import pad

from hpfilter_train.data.log_transform import choose_knees, compress, lowest_of

# Each period in days, with the number of its harmonics.
Cycles = tuple[tuple[float, int], ...]
WEEK = 7.0
# A cycle has as many harmonics as its steps can show, up to these. Those of the week include the day's.
MOST_HARMONICS = {1.0: 8, WEEK: 35}
OTHER_HARMONICS, OBSERVATIONS_PER_HARMONIC = 4, 60
# The first harmonics of the day change through the series, along this many slow cosines.
CHANGING_HARMONICS, SLOW_COSINES = 3, 4
# A ridge penalty worth this many observations keeps the cycles of a short series near 0.
CYCLE_RIDGE = 5.0
MOST_PERSISTENCE = 0.999
# A series' deviation is shrunk toward that of all series by this many observations, in the logarithm.
SPREAD_PRIOR, LEAST_SPREAD = 2.0, 1e-4
# The correlations of series that overlap in this many steps are halved at first.
FEW_SHARED_STEPS = 20.0
# No mixture of series has less variance than this: in the first pass, whose correlations are rough, and in the second.
LEAST_VARIANCES = (0.01, 3e-4)


class Layer(IntEnum):
    """Along the last axis of a baseline `[N, T, C, layers]`. The first three are in multiples of the spread.

    All describe the values after their log transform, which the last two define.
    """

    CYCLE = 0
    OTHERS = 1  # what the other series predict of the departure from the cycle
    EXPLAINED = 2  # the share of its variance that they explain
    CENTRE = 3
    SPREAD = 4
    LOWEST = 5
    KNEE = 6


def baseline_of(
    values: Tensor, days: Tensor, cycles: Cycles, knees: Sequence[float], stations: int, related: Tensor | bool = True
) -> Tensor:
    """Of `values [N, T, C]`, which are NaN in gaps.

    If the series are `related`, as they can be on the same dates, each group of `stations` helps its members.
    """
    observed = ~values.isnan()
    lowest, knee = lowest_of(values), _standardised(values)[2] * values.new_tensor(knees)
    standard, centre, spread = _standardised(compress(values, lowest, knee))
    basis = _basis(days, cycles).to(values.dtype)
    cycle = _mean_cycles(standard, basis)
    others = explained = torch.zeros_like(values)
    if stations:
        # Cycles and correlations that come from different steps do not fit together, so one step of EM follows.
        others, explained = _from_other_series(standard - cycle, None, stations, related)
        completed = standard.where(observed, cycle + others)
        cycle = _mean_cycles(completed, basis)
        expected = torch.stack([completed - cycle, explained.where(~observed, 1)], 3)
        others, explained = _from_other_series(standard - cycle, expected, stations, related)
    return torch.stack(torch.broadcast_tensors(cycle, others, explained, centre, spread, lowest, knee), 3)


def knees_of(values: Tensor) -> tuple[float, ...]:
    return choose_knees(_standardised(values)[0])


def choose_cycles(values: Tensor, days: Tensor, periods: Sequence[float], step: float) -> Cycles:
    """As many harmonics as the `step`, in days, and the number of observations support."""
    affordable = int((~values.isnan()).sum(1).float().mean()) // OBSERVATIONS_PER_HARMONIC

    def harmonics(period: float) -> int:
        return max(1, min(MOST_HARMONICS.get(period, OTHER_HARMONICS), int((period / step - 1) / 2), affordable))

    with_week = tuple((period, harmonics(period)) for period in periods)
    without_week = tuple(cycle for cycle in with_week if cycle[0] != WEEK)
    if with_week == without_week:
        return with_week
    # Nature has no week, and its many harmonics would only add noise there. So the other weeks must confirm it.
    standard = _standardised(values)[0]
    is_odd = (days // WEEK % 2 == 1)[..., None]

    def error(cycles: Cycles) -> float:
        fit = _mean_cycles(standard.where(is_odd, torch.nan), _basis(days, cycles).to(values.dtype))
        return float((fit - standard).abs().where(~is_odd, torch.nan).nanmean())

    return min(without_week, with_week, key=error)


def _standardised(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With each column's centre and spread."""
    count = (~values.isnan()).sum(1, keepdim=True).to(values.dtype)
    centre = values.nansum(1, keepdim=True) / count.clamp_min(1)
    deviation = ((values - centre).square().nansum(1, keepdim=True) / count.clamp_min(1)).sqrt()
    varied = (count - 1).clamp_min(0)
    spread = deviation.clamp_min(LEAST_SPREAD) ** (varied / (varied + SPREAD_PRIOR))
    return (values - centre) / spread, centre, spread


def _basis(days: Tensor, cycles: Cycles) -> Tensor:
    def waves(period: float, count: int) -> Tensor:
        turns = (days % period / period)[..., None] * torch.arange(1, count + 1, device=days.device)
        return torch.cat([(2 * math.pi * turns).cos(), (2 * math.pi * turns).sin()], 2)

    parts = [torch.ones_like(days)[..., None], *(waves(period, count) for period, count in cycles)]
    if daily := dict(cycles).get(1.0):
        elapsed = days - days[:, :1]
        share = elapsed / elapsed.amax(1, keepdim=True).clamp_min(1)
        slow = (math.pi * share[..., None] * torch.arange(1, SLOW_COSINES + 1, device=days.device)).cos()
        parts.append((waves(1.0, min(daily, CHANGING_HARMONICS))[..., None] * slow[:, :, None]).flatten(2))
    return torch.cat(parts, 2)


def _mean_cycles(standard: Tensor, basis: Tensor) -> Tensor:
    """A ridge regression of each column on the `basis [N, T, K]`, with autoregressive errors (Prais–Winsten).

    Ordinary least squares would find cycles in a smooth trend that are far larger than its steps.
    """
    identity = torch.eye(basis.shape[2], dtype=basis.dtype, device=basis.device)
    earlier_basis = pad(basis, (0, 0, 1, -1))
    fits = []
    for column in standard.split(1, 2):
        earlier = pad(column, (0, 0, 1, -1), value=torch.nan)
        steps = (column - earlier).square().nanmean(1, keepdim=True)
        persistence = (1 - steps / 2).nan_to_num().clamp(0, MOST_PERSISTENCE)
        innovation = 1 - persistence.square()
        # The first observation after a gap stands alone, with the weight that its larger variance leaves it.
        own = innovation.sqrt().where(earlier.isnan(), 1) * ~column.isnan()
        carried = persistence * ~(column + earlier).isnan()
        design = own * basis - carried * earlier_basis
        target = own * column.nan_to_num() - carried * earlier.nan_to_num()
        gram = design.mT @ design + CYCLE_RIDGE * innovation * identity
        fits.append(basis @ (torch.linalg.inv_ex(gram).inverse @ (design.mT @ target)))
    return torch.cat(fits, 2)


def _from_other_series(
    departures: Tensor, expected: Tensor | None, together: int, related: Tensor | bool
) -> tuple[Tensor, ...]:
    """The layers OTHERS and EXPLAINED. `expected [N, T, C, 2]` are the completed departures and the latter so far."""
    own = torch.arange(departures.shape[0], device=departures.device)
    # An export takes a size of 1 for a special case, which a spare group avoids.
    groups = (departures.shape[0] + together - 1) // together + int(torch.compiler.is_exporting())
    rows = torch.arange(groups, device=own.device)[:, None] * together + torch.arange(together, device=own.device)

    def grouped(cells: Tensor, blank: float) -> Tensor:
        return pad(cells, (0, 0, 0, 2 * together), value=blank)[rows].mT

    layers = []
    for channel in range(departures.shape[2]):
        values = grouped(departures[..., channel], torch.nan)
        if expected is None:
            covariance = _pairwise_covariance(values)
        else:
            covariance = _expected_covariance(*(grouped(part, 0) for part in expected[:, :, channel].unbind(2)))
        covariance = _made_definite(covariance, LEAST_VARIANCES[expected is not None], related)
        layers.append(_leave_one_out(values, covariance).movedim(2, 1)[own // together, own % together])
    return torch.stack(layers, 2).unbind(3)


def _pairwise_covariance(values: Tensor) -> Tensor:
    """Of `values [G, T, N]`."""
    seen, known = (~values.isnan()).to(values.dtype), values.nan_to_num()
    between = known.mT @ known / (seen.mT @ seen + FEW_SHARED_STEPS)
    return between.diagonal_scatter(known.square().sum(1) / seen.sum(1).clamp_min(1), dim1=1, dim2=2)


def _expected_covariance(completed: Tensor, explained: Tensor) -> Tensor:
    scatter = completed.mT @ completed / completed.shape[1]
    # What the other series could not explain is missing from the completed cells' variance.
    return scatter.diagonal_scatter(completed.square().mean(1) / explained.mean(1).clamp_min(0.01), dim1=1, dim2=2)


def _made_definite(covariance: Tensor, least: float, related: Tensor | bool) -> Tensor:
    identity = torch.eye(covariance.shape[2], dtype=covariance.dtype, device=covariance.device)
    size = covariance.diagonal(dim1=1, dim2=2).sqrt().clamp_min(LEAST_SPREAD)
    sizes = size[:, :, None] * size[:, None]
    variances, directions = torch.linalg.eigh((covariance / sizes * related).where(identity == 0, 1))
    return (directions * variances.clamp_min(least)[:, None] @ directions.mT) * sizes


def _leave_one_out(values: Tensor, covariance: Tensor) -> Tensor:
    """`[G, T, N, 2]`: the Gaussian conditional of each of `values [G, T, N]` on the others that its step has."""
    observed = ~values.isnan()
    size = covariance.diagonal(dim1=1, dim2=2).sqrt()[:, None]
    correlation = (covariance / size / size.mT)[:, None]
    scaled = values.nan_to_num() / size
    identity = torch.eye(values.shape[2], dtype=values.dtype, device=values.device)
    both = observed[..., None] & observed[..., None, :]
    precision = torch.linalg.inv_ex(correlation.where(both, identity)).inverse * both
    pulled = (precision * scaled[..., None, :]).sum(3)
    own_precision = precision.diagonal(dim1=2, dim2=3).where(observed, 1)
    mean = (scaled - pulled / own_precision).where(observed, pulled @ correlation[:, 0])
    explained = (1 - 1 / own_precision).where(observed, (correlation @ precision * correlation).sum(3))
    return torch.stack([mean * size, explained.clamp(0, 1)], 3)
