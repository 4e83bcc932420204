"""A regression at each date on covariates that do not change, such as a land cover or a ward."""

import numpy as np

from hpfilter_train.methods.blend import curves
from hpfilter_train.methods.blend.dates import FEWEST_CLEAR

# The ridge penalty is worth this many observations.
RIDGE = 2.0


def slopes_by_date(values: np.ndarray, means: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`[T, C, K]` for `values [N, T, C]` and standardised `means [N, K]`. A sparse date is interpolated."""
    _, steps, channels = values.shape
    design = np.c_[np.ones(len(means)), means]
    size = design.shape[1]
    observed = ~np.isnan(values)
    grams = np.tensordot(observed, design[:, :, None] * design[:, None], (0, 0))
    crossed = np.tensordot(np.nan_to_num(values), design, (0, 0))
    ridge = np.diag(np.r_[1e-6, np.full(size - 1, RIDGE)])
    slopes = np.linalg.solve(grams + ridge, crossed[..., None])[..., 1:, 0].astype(np.float32)
    slopes[observed.sum(axis=0) < FEWEST_CLEAR] = np.nan
    return curves.linear(slopes.reshape(1, steps, -1), times).reshape(steps, channels, -1)
