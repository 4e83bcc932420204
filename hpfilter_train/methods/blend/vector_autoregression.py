"""A vector autoregression of the columns of a group, and the most likely values of the gaps under it.

Each column is predicted from the others at the same step and at nearby ones. The gaps are solved together, so a
predictor may itself be missing. Arrays are `[B, T, D]`: B series share the coefficients of their D columns.
"""

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.autoregression import GapSystem
from hpfilter_train.methods.blend.predictors import precision_of_filled

# The process is fitted to the fill this often, and the gaps then get this many steps of conjugate gradients.
REFITS, ITERATIONS = 3, 8
# Of the innovations' correlations, in columns per row.
SHRINKAGE = 0.3
# A cycle gets lags of its own if it is longer than the short ones, and the series hold this many turns of it.
SHORT_LAGS, FEWEST_TURNS = 3, 10
ROWS_PER_COEFFICIENT, MOST_ROWS = 6, 20_000
# The ridges to choose from for the lags of other columns, as shares of the rows.
RIDGES = 10.0 ** np.arange(-6, 2.1, 0.5)


def vector_autoregressive_fill(start: np.ndarray, gaps: np.ndarray, period: int | None) -> np.ndarray:
    """`start` is complete, with an initial fill in the `gaps`. `period` is the shortest cycle in steps."""
    count, steps, width = start.shape
    lags = _lags(count, steps, width, period)
    # A series is taken as constant before its start.
    padding = ((0, 0), (lags[-1], 0), (0, 0))
    filled, gaps = np.pad(start, padding, "edge"), np.pad(gaps, padding)
    if gaps.any():
        for _ in range(REFITS):
            _solve_gaps(_fit(filled, gaps, lags), filled, gaps)
    return filled[:, lags[-1] :]


def _lags(count: int, steps: int, width: int, period: int | None) -> list[int]:
    """As many as the rows can support: the last two steps, then those one cycle earlier, then the third."""
    affordable = count * steps // (ROWS_PER_COEFFICIENT * width)
    additions = [[3]]
    if period is not None and SHORT_LAGS < period < steps // FEWEST_TURNS:
        additions.insert(0, [period, period + 1])
    lags = [1, 2]
    for more in additions:
        if len(lags) + len(more) > affordable:
            break
        lags += more
    return sorted(lags)


@dataclass(frozen=True)
class _Process:
    lags: list[int]
    coefficients: np.ndarray  # [lags, D, D]
    intercept: np.ndarray
    precision: np.ndarray  # of the innovations

    def gradient(self, values: np.ndarray, with_intercept: bool = False) -> np.ndarray:
        """Of half the sum of the squared, whitened innovations."""
        first, steps = self.lags[-1], values.shape[1]
        innovations = values[:, first:] - (self.intercept if with_intercept else 0)
        for lag, matrix in zip(self.lags, self.coefficients, strict=True):
            innovations -= values[:, first - lag : steps - lag] @ matrix
        result = np.zeros_like(values)
        whitened = innovations @ self.precision
        result[:, first:] = whitened
        for lag, matrix in zip(self.lags, self.coefficients, strict=True):
            result[:, first - lag : steps - lag] -= whitened @ matrix.T
        return result

    def own_kernels(self) -> np.ndarray:
        """`[D, SHORT_LAGS + 1]`: how each column is tied to itself, as far as the short lags go."""
        taps = dict(zip(self.lags, -self.coefficients.astype(float), strict=True)) | {0: np.eye(len(self.precision))}
        kernels = np.zeros((len(self.precision), SHORT_LAGS + 1))
        for lag, matrix in taps.items():
            whitened = matrix @ self.precision
            for later, other in taps.items():
                # Only some ties between the short lags and a cycle's would fit, which can make the kernel indefinite.
                if 0 <= later - lag <= SHORT_LAGS and (lag > SHORT_LAGS) == (later > SHORT_LAGS):
                    kernels[:, later - lag] += (whitened * other).sum(axis=1)
        kernels[:, 0] *= 1 + 1e-5
        return kernels


def _fit(filled: np.ndarray, gaps: np.ndarray, lags: list[int]) -> _Process:
    width = filled.shape[2]
    # Steps at which most is filled would only confirm the last fit.
    missing = gaps[:, lags[-1] :].mean(axis=2)
    series, steps = np.nonzero(missing <= max(0.5, np.median(missing)))
    stride = len(steps) // MOST_ROWS + 1
    series, steps = series[::stride], steps[::stride] + lags[-1]
    now = filled[series, steps].astype(float)
    past = np.concatenate([filled[series, steps - lag] for lag in lags], axis=1).astype(float)

    weights = _row_weights(now - past[:, :width])
    mean_now, mean_past = weights @ now / weights.sum(), weights @ past / weights.sum()
    root = np.sqrt(weights)[:, None]
    now, past = (now - mean_now) * root, (past - mean_past) * root
    coefficients = _ridge_toward_own_lags(past, now)
    innovations = now - past @ coefficients
    precision = _precision(innovations, gaps[series, steps].mean(axis=0))
    intercept = mean_now - mean_past @ coefficients
    by_lag = coefficients.reshape(-1, width, width)
    return _Process(lags, by_lag.astype(np.float32), intercept.astype(np.float32), precision.astype(np.float32))


def _row_weights(changes: np.ndarray) -> np.ndarray:
    """Lower for a step at which much jumps, so that a few storms or crashes do not decide the fit."""
    jump = ((changes / (changes.std(axis=0) + 1e-9)) ** 2).mean(axis=1)
    return 1 / np.sqrt(np.maximum(jump, 1))


def _ridge_toward_own_lags(past: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Each column's own autoregression, plus as much of the others' lags as generalised cross-validation supports."""
    rows, width = now.shape
    gram, moments = past.T @ past, past.T @ now
    own = np.arange(width)[:, None] + width * np.arange(len(gram) // width)
    column = np.arange(width)[:, None]
    own_grams = gram[own[:, :, None], own[:, None]] + 1e-7 * rows * np.eye(own.shape[1])
    coefficients = np.zeros_like(moments)
    coefficients[own, column] = np.linalg.solve(own_grams, moments[own, column][..., None])[..., 0]
    unexplained = np.maximum((now**2).sum(axis=0) - (coefficients * moments).sum(axis=0), 1e-9 * rows)

    variances, directions = np.linalg.eigh(gram)
    variances = np.maximum(variances, 1e-12 * rows)
    projected = directions.T @ (moments - gram @ coefficients)

    def cross_validated(ridge: float) -> float:
        kept = variances / (variances + ridge)
        explained = ((2 - kept) * kept / variances) @ projected**2
        error = np.log(np.maximum(unexplained - explained, 1e-9 * rows)).mean()
        return float(error - 2 * np.log(max(1 - 1.5 * kept.sum() / rows, 1e-9)))

    ridge = min(RIDGES * rows, key=cross_validated)
    return coefficients + directions @ (projected / (variances + ridge)[:, None])


def _precision(innovations: np.ndarray, missing_share: np.ndarray) -> np.ndarray:
    rows, width = innovations.shape
    return precision_of_filled(innovations, missing_share, shrinkage=1e-5 + SHRINKAGE * width / rows)


def _solve_gaps(process: _Process, filled: np.ndarray, gaps: np.ndarray) -> None:
    """Move the gaps of `filled` toward their most likely values, by preconditioned conjugate gradients."""
    count, steps, width = filled.shape
    by_column = gaps.transpose(0, 2, 1)
    series, column, step = np.nonzero(by_column)
    cells = (series * steps + step) * width + column
    system = GapSystem(np.tile(process.own_kernels(), (count, 1)), by_column.reshape(-1, steps))
    residual = -process.gradient(filled, with_intercept=True).ravel()[cells].astype(float)
    direction = system.solve(residual)
    size = residual @ direction
    move, probe = np.zeros(len(cells)), np.zeros(filled.shape, np.float32)
    for _ in range(ITERATIONS):
        probe.ravel()[cells] = direction
        response = process.gradient(probe).ravel()[cells]
        curvature = direction @ response
        if not curvature > 1e-20:
            break
        move += size / curvature * direction
        residual -= size / curvature * response
        preconditioned = system.solve(residual)
        size, previous = residual @ preconditioned, size
        direction = preconditioned + size / previous * direction
    filled[series, step, column] += move
