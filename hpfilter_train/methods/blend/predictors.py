"""Which columns serve as predictors of which, and the regression of each column on the others at the same step."""

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.panel import Panel

# The work for a group grows with the square of its columns, so a wide panel is cut into groups of like columns.
MOST_COLUMNS = 128
SKETCHED_STEPS, MOST_ROWS = 2000, 20_000


@dataclass(frozen=True)
class ColumnGroup:
    """Columns of a panel as `[B, T, D]`: D columns from any series, or the same D channels of B series."""

    series: np.ndarray  # [B, D]
    channels: np.ndarray  # [B, D]

    def take(self, cells: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(cells[self.series, :, self.channels].transpose(0, 2, 1))

    def put(self, cells: np.ndarray, own: np.ndarray) -> None:
        cells[self.series, :, self.channels] = own.transpose(0, 2, 1)


def find_groups(panel: Panel, filled: np.ndarray) -> list[ColumnGroup]:
    """Every column that has observations is in one group. `filled` is the panel with an initial fill in its gaps."""
    count, steps, width = filled.shape
    if count > 1 and not panel.links_series:
        series, channels = np.indices((count, width))
        parts = _split_by_similarity(filled.reshape(-1, width), np.arange(width))
        return [ColumnGroup(series[:, part], channels[:, part]) for part in parts]
    columns = np.flatnonzero(panel.observed.any(axis=1))
    parts = _split_by_similarity(filled.transpose(1, 0, 2).reshape(steps, -1), columns)
    return [ColumnGroup(part[None] // width, part[None] % width) for part in parts]


def _split_by_similarity(table: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """Halve the `columns` of `table [rows, D]` along their main difference, until each part is small enough."""
    if len(columns) <= MOST_COLUMNS:
        return [columns]
    sketch = table[:: len(table) // SKETCHED_STEPS + 1, columns]
    sketch = sketch - sketch.mean(axis=1, keepdims=True)
    # Power iteration for the first principal component.
    score = sketch.T @ sketch[:, 0]
    for _ in range(8):
        score = sketch.T @ (sketch @ (score / (np.abs(score).max() + 1e-30)))
    halves = np.array_split(columns[np.argsort(score, kind="stable")], 2)
    return [part for half in halves for part in _split_by_similarity(table, np.sort(half))]


def regress_on_others(filled: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Each column of `filled [B, T, D]` by a ridge regression on all others, which one precision matrix gives."""
    width = filled.shape[2]
    rows = filled.reshape(-1, width)
    sample = rows[:: len(rows) // MOST_ROWS + 1].astype(float)
    mean = sample.mean(axis=0)
    precision = precision_of_filled(sample - mean, gaps.mean(axis=(0, 1)), shrinkage=1e-4 + width / len(sample))
    coefficients = np.eye(width) - precision / np.diag(precision)
    return filled @ coefficients.astype(np.float32) + (mean - mean @ coefficients).astype(np.float32)


def precision_of_filled(centred: np.ndarray, missing_share: np.ndarray, shrinkage: float) -> np.ndarray:
    """The inverse covariance of the columns of `centred [rows, D]`, of whose cells those shares were filled."""
    covariance = centred.T @ centred / len(centred)
    covariance += np.diag(np.diag(covariance) * shrinkage + 1e-8)
    # Filled cells lack the part of their variance that the other columns do not explain.
    lost = missing_share / np.maximum(1 - missing_share, 0.1) / np.diag(np.linalg.inv(covariance))
    return np.linalg.inv(covariance + np.diag(lost))


def best_predictors(filled: np.ndarray, most: int) -> np.ndarray:
    """`[D, most]`: for each column of `filled [B, T, D]`, the others with the highest partial and plain correlation."""
    rows = filled.reshape(-1, filled.shape[2])
    sample = rows[:: len(rows) // MOST_ROWS + 1].astype(float)
    sample = (sample - sample.mean(axis=0)) / (sample.std(axis=0) + 1e-9)
    correlation = sample.T @ sample / len(sample)
    precision = np.linalg.inv(correlation + 0.03 * np.eye(len(correlation)))
    partial = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    relevance = np.abs(partial) + 0.1 * np.abs(correlation)
    np.fill_diagonal(relevance, -1)
    return np.argsort(-relevance, axis=1, kind="stable")[:, : min(most, len(relevance) - 1)]
