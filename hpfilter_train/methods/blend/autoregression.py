"""Fills gaps by each column's own autoregression, which takes the place of the smoother's difference penalty."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cho_solve_banded, cholesky_banded

from hpfilter_train.methods.blend.curves import completed, linear

MOST_LAGS = 26
# Each lag needs this many observations in all, and this many steps in a series.
ROWS_PER_LAG, STEPS_PER_LAG = 30, 8
MOST_ROWS = 3000
# A row is fitted only if its last steps are observed: a filled one was made from the value that it would predict.
OBSERVED_STEPS = 3
# Where that leaves fewer rows than this for each lag, only the last step must be observed.
FEWEST_STRICT_ROWS_PER_LAG = 5


class GapSystem:
    """The part of a stationary banded precision matrix that belongs to the gaps, factorised.

    `kernels [K, lags + 1]` holds the diagonals for each of K series, and `gaps` is `[K, T]`.
    """

    def __init__(self, kernels: np.ndarray, gaps: np.ndarray) -> None:
        lags = kernels.shape[1] - 1
        series, steps = np.nonzero(gaps)
        # The series lie end to end, and so far apart that no lag ties one to the next.
        place = series * (gaps.shape[1] + lags + 1) + steps
        diagonals = np.pad(kernels, ((0, 0), (0, 1))).ravel()
        first = series * (lags + 2)
        band = np.zeros((lags + 1, len(place)))
        for offset in range(min(lags + 1, len(place))):
            kept = len(place) - offset
            distance = np.minimum(place[offset:] - place[:kept], lags + 1)
            band[offset, :kept] = diagonals[first[:kept] + distance]
        # Keeps rounding from making the matrix indefinite.
        band[0] *= 1 + 1e-10
        self.factor = cholesky_banded(band, lower=True, overwrite_ab=True, check_finite=False)

    def solve(self, right: np.ndarray) -> np.ndarray:
        return cho_solve_banded((self.factor, True), right, check_finite=False)


def autoregressive_fill(residuals: np.ndarray, passes: int = 1) -> np.ndarray:
    """`residuals [B, T, D]` with their gaps filled. Each of the D columns learns one filter from its B series."""
    result = completed(residuals, linear(residuals, np.arange(float(residuals.shape[1]))[None]))
    if residuals[..., 0].size < 2 * ROWS_PER_LAG:
        return result
    for column in range(residuals.shape[2]):
        gaps = np.isnan(residuals[..., column])
        if gaps.all() or not gaps.any():
            continue
        mean = residuals[..., column][~gaps].mean(dtype=float)
        filled = result[..., column] - mean
        for _ in range(passes):
            filled = _most_likely(filled, gaps, _whitening_filter(filled, gaps))
        result[..., column] = filled + mean
    return result


def _whitening_filter(filled: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """`[−a_p, …, −a_1, 1]`, by least squares in which the largest innovations count less."""
    affordable = min((~gaps).sum() // ROWS_PER_LAG, filled.shape[1] // STEPS_PER_LAG)
    lags = int(np.clip(affordable, 1, MOST_LAGS))
    windows, missing = (sliding_window_view(array, lags + 1, axis=1) for array in (filled, gaps))
    usable = ~missing[..., -1]
    strict = usable.copy()
    for back in range(2, min(OBSERVED_STEPS, lags + 1) + 1):
        strict &= ~missing[..., -back]
    series, steps = np.nonzero(strict if strict.sum() >= FEWEST_STRICT_ROWS_PER_LAG * lags else usable)
    stride = len(steps) // MOST_ROWS + 1
    rows = windows[series[::stride], steps[::stride]]
    weighted, taps = rows, np.ones(1)
    for _ in range(2):
        gram = weighted.T @ rows
        ridge = 1e-7 * np.trace(gram) / lags + 1e-12
        taps = np.r_[-np.linalg.solve(gram[:-1, :-1] + ridge * np.eye(lags), gram[:-1, -1]), 1]
        innovations = np.abs(rows @ taps)
        usual = 2 * innovations.sum() / max(len(rows), 1) + 1e-12
        weighted = rows * (usual / np.maximum(innovations, usual))[:, None]
    return taps


def _most_likely(filled: np.ndarray, gaps: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The values in the gaps that make the filter's output smallest."""
    lags = len(taps) - 1
    # Beyond its ends a series is one more gap, so that nothing pins it there.
    margin = min(2 * lags + 8, filled.shape[1])
    unknown = np.pad(np.pad(gaps, ((0, 0), (margin, margin)), constant_values=True), ((0, 0), (lags, lags)))
    known = np.pad(filled, ((0, 0), (margin + lags, margin + lags)), "edge")
    known[unknown] = 0
    kernel = np.correlate(taps, taps, "full")
    gradient = np.convolve(known.ravel(), kernel)[lags : lags + known.size]
    system = GapSystem(np.broadcast_to(kernel[lags:], (len(known), lags + 1)), unknown)
    known[unknown] = system.solve(-gradient[unknown.ravel()])
    return known[:, margin + lags : -margin - lags]
