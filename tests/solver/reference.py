"""Dense and high-precision solves that share nothing with the kernels."""

import mpmath
import numpy as np
import torch


def rand(*shape, low=0.0, high=1.0):
    return low + (high - low) * torch.rand(shape, dtype=torch.float64)


def random_times(*shape):
    return rand(*shape, low=0.5, high=2).cumsum(-1)


def with_gaps(y, share=0.3, shared=False):
    """NaN in some cells of `y [B, T, C]`, but never in every third step."""
    gaps = torch.rand(*y.shape[:2], 1 if shared else y.shape[2]) < share
    gaps[:, ::3] = False
    return y.masked_fill(gaps, torch.nan)


def difference_matrix(times, order):
    matrix = torch.eye(times.shape[-1], dtype=torch.float64)
    for k in range(1, order + 1):
        matrix = (k / (times[..., k:] - times[..., :-k]))[..., None] * matrix.diff(dim=-2)
    return matrix


def dense_system(y, alphas, weights, times, orders):
    """`A [B, C, T, T]` and `W y [B, C, T]`, from 3-D arguments."""
    times = torch.arange(y.shape[1]).double() if times is None else times
    weights = (weights * ~y.isnan()).mT
    matrix = torch.diag_embed(weights)
    for alpha, order in zip(alphas, orders, strict=True):
        rows = difference_matrix(times, order).unsqueeze(-3)
        matrix = matrix + rows.mT @ (alpha.mT[..., None] * rows)
    return matrix, weights * y.where(~y.isnan(), 0).mT


def dense_smooth(y, alphas, weights, times, orders):
    matrix, rhs = dense_system(y, alphas, weights, times, orders)
    return torch.linalg.solve(matrix, rhs[..., None])[..., 0].mT


def hard_case(seed=0, steps=350, gap=slice(150, 210)):
    """Irregular dates, half of them missing, with a gap of 60 steps."""
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([1.0, 2, 3, 5, 5, 10], steps)) / 5
    weights = (rng.random(steps) < 0.5).astype(float)
    weights[gap] = 0
    y = (np.sin(times / 12) + 0.1 * rng.standard_normal(steps)).astype(np.float32).astype(float)
    return y, weights, times


def long_case(seed=0):
    """Long enough to be cut into pieces, with the gap across a border."""
    return hard_case(seed, 4200, slice(500, 560))


def exact_solve(y, weights, times, alpha, order, columns=()):
    """The fit, log det A and some of diag(A⁻¹), by banded elimination at 60 digits."""
    with mpmath.workdps(60):
        size, t = len(y), [mpmath.mpf(x) for x in times]
        rows = [[mpmath.mpf(1)] for _ in t]
        for k in range(1, order + 1):
            rows = [
                [k * (b - a) / (t[i + k] - t[i]) for a, b in zip([*rows[i], 0], [0, *rows[i + 1]], strict=True)]
                for i in range(size - k)
            ]
        band = [[mpmath.mpf(w)] + [mpmath.mpf(0)] * order for w in weights]
        for i, row in enumerate(rows):
            for j in range(order + 1):
                for k in range(j, order + 1):
                    band[i + j][k - j] += alpha * row[j] * row[k]
        sides = [[mpmath.mpf(w) * v for w, v in zip(weights, y, strict=True)]]
        sides += [[mpmath.mpf(i == column) for i in range(size)] for column in columns]
        for i in range(size):
            for j in range(1, min(order, size - 1 - i) + 1):
                ratio = band[i][j] / band[i][0]
                for k in range(j, order + 1):
                    band[i + j][k - j] -= ratio * band[i][k]
                for side in sides:
                    side[i + j] -= ratio * side[i]
        for side in sides:
            for i in reversed(range(size)):
                known = sum(band[i][k] * side[i + k] for k in range(1, min(order, size - 1 - i) + 1))
                side[i] = (side[i] - known) / band[i][0]
        variances = [float(side[column]) for side, column in zip(sides[1:], columns, strict=True)]
        return np.array(sides[0], float), float(sum(mpmath.log(row[0]) for row in band)), np.array(variances)
