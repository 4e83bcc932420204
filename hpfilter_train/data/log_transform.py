"""A soft log transform for skewed channels, such as flows and concentrations, whose changes grow with their level.

It is `lowest + knee · asinh((x − lowest) / knee)`: a straight line up to the knee, and a logarithm beyond.
"""

import math

import torch
from torch import Tensor

# In a series' standard deviations. The last is as good as no transform.
KNEES = (0.1, 0.3, 1.0, 3.0, 1000.0)
# The error is measured on the values themselves, where the high ones count most. So the knee is set this much higher.
MILDER = 3.0
# The inverse ends this many knees above the lowest value, long before the exponential overflows.
MOST_KNEES = 1e4


def compress(values: Tensor, lowest: Tensor, knee: Tensor) -> Tensor:
    return lowest + knee * ((values - lowest) / knee).asinh()


def expand(compressed: Tensor, lowest: Tensor, knee: Tensor) -> Tensor:
    bound = math.asinh(MOST_KNEES)
    return lowest + knee * ((compressed - lowest) / knee).clamp(-bound, bound).sinh()


def lowest_of(values: Tensor) -> Tensor:
    """Of each column of `values [N, T, C]`; 0 for an empty one."""
    return values.where(~values.isnan(), torch.inf).amin(1, keepdim=True).nan_to_num(posinf=0)


def choose_knees(standard: Tensor) -> tuple[float, ...]:
    """For each channel, by maximum likelihood as in Box–Cox, with steps that follow a Laplace distribution."""
    above = standard - lowest_of(standard)
    # Steps at the floor, as in dark nights, would pass for the small changes of low values.
    counted = (above[:, 1:] > 0) & (above[:, :-1] > 0)

    def log_likelihood(knee: float) -> Tensor:
        steps = compress(above, above.new_zeros(()), above.new_tensor(knee)).diff(dim=1).abs()
        log_slope = -0.5 * (above[:, 1:] / knee).square().log1p()
        mean_log_slope, mean_step = (cells.where(counted, torch.nan).nanmean((0, 1)) for cells in (log_slope, steps))
        return (mean_log_slope - mean_step.log()).nan_to_num(0, 0, 0)

    # A tie goes to no transform.
    knees = KNEES[::-1]
    return tuple(MILDER * knees[best] for best in torch.stack([log_likelihood(knee) for knee in knees]).argmax(0))
