"""Where the coupled head starts: groups of correlated channels, and a vector autoregression for each."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from hpfilter_train.data.batch import Batch

MOST_ROWS = 20_000
# A Minnesota prior: the coefficients are shrunk toward each channel's own first-order autoregression, by as much as
# this many rows would, and one more for each unknown. It acts on the regressors' steps, so it spares smooth channels.
PRIOR_ROWS = 25
# No channel's steps, in deviations, and no mixture of standardised innovations count as having less variance.
LEAST_STEP_VARIANCE, LEAST_VARIANCE = 1e-6, 1e-2


def correlated_groups(batch: Batch, groups: int, size: int) -> Tensor:
    """`[groups, size]`: the channels, in the order of a clustering by the correlation of their steps."""
    channels = batch["values"].shape[2]
    order = torch.arange(channels)
    if groups > 1:
        from scipy.cluster.hierarchy import leaves_list, linkage

        steps = batch["surprise"].flatten(0, 1).asinh()
        distance = 1 - steps.T.corrcoef().nan_to_num().abs()
        pairs = torch.triu_indices(channels, channels, 1)
        tree = linkage(distance[pairs[0], pairs[1]].clamp_min(0).cpu().numpy(), "average", optimal_ordering=True)
        order = torch.from_numpy(leaves_list(tree)).long()
    return pad(order, (0, groups * size - channels), value=channels).view(groups, size)


def fit_whitened_autoregression(values: Tensor, inputs: Tensor, observed: Tensor, lags: int) -> Tensor:
    """Filters `[lags + 1, C, C + K]` on `values [N, T, C]` and `inputs [N, T, K]`, whose output has unit covariance.

    The values are interpolated in the gaps.
    """
    return _least_squares(_rows(torch.cat([values, inputs], 2), observed, lags), values.shape[2]).to(values.dtype)


def _rows(cells: Tensor, observed: Tensor, lags: int) -> Tensor:
    """`[rows, lags + 1, K]`: steps with their past, the latest first."""
    counts = observed.sum(2)
    counts[:, :lags] = 0
    # Interpolated steps are too smooth, so the rows with the most observations are taken.
    usable = ((counts > 0) & (counts >= counts[counts > 0].median())).nonzero()
    series, step = usable[:: len(usable) // MOST_ROWS + 1].T
    return cells[series[:, None], step[:, None] - torch.arange(lags + 1, device=cells.device)].double()


def _least_squares(rows: Tensor, channels: int) -> Tensor:
    taps, inputs = rows.shape[1], rows.shape[2] - channels
    step_variance = (rows[:, 0] - rows[:, 1]).square().mean(0).nan_to_num() + LEAST_STEP_VARIANCE
    now, past = rows.flatten(1).tensor_split([channels], 1)
    unknowns = past.shape[1]

    last = rows[:, 1, :channels]
    persistence = ((now * last).sum(0) / (last.square().sum(0) + LEAST_STEP_VARIANCE)).clamp(0, 1)
    prior = pad(persistence.diag(), (0, 0, inputs, unknowns - inputs - channels))
    ridge = (PRIOR_ROWS + unknowns) * step_variance.repeat(taps)[channels:].diag()
    coefficients = prior + torch.linalg.solve(past.T @ past + ridge, past.T @ (now - past @ prior))
    filters = torch.cat([torch.eye(channels).to(past), -coefficients]).unflatten(0, (taps, -1)).mT
    return _whitening(now - past @ coefficients) @ filters


def _whitening(errors: Tensor) -> Tensor:
    count, channels = errors.shape
    variance = errors.square().mean(0).nan_to_num()
    # A channel that never moves, such as a blank one, says nothing about its scale.
    deviation = (variance + LEAST_STEP_VARIANCE).where(variance > 0, 1).sqrt()
    standard = errors / deviation
    # With few rows for each channel, the correlations are shrunk toward 0.
    correlation = standard.T @ standard / (count + 4 * channels)
    variances, directions = torch.linalg.eigh(correlation.fill_diagonal_(1))
    return directions * (variances + LEAST_VARIANCE) ** -0.5 @ directions.T / deviation
