"""Which columns lean on which, and what the others say about a column at the same step."""

from dataclasses import dataclass

import numpy as np

from hpfilter_train.methods.blend.panel import Panel

# The work for a group grows with the square of its columns, so a wide panel is cut into groups of like columns.
MOST_COLUMNS = 128
# To learn which other series to lean on, a series needs a step for each of them, within these limits.
FEWEST_STEPS, ENOUGH_STEPS = 100, 1000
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
    """Every column that has observations is in one group. `filled` is the panel with a first guess in its gaps."""
    count, steps, width = filled.shape
    series_inform_each_other = panel.shares_times and steps >= np.clip(count, FEWEST_STEPS, ENOUGH_STEPS)
    if count > 1 and not series_inform_each_other:
        series, channels = np.indices((count, width))
        parts = _alike(filled.reshape(-1, width), np.arange(width))
        return [ColumnGroup(series[:, part], channels[:, part]) for part in parts]
    columns = np.flatnonzero(panel.observed.any(axis=1))
    parts = _alike(filled.transpose(1, 0, 2).reshape(steps, -1), columns)
    return [ColumnGroup(part[None] // width, part[None] % width) for part in parts]


def _alike(table: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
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
    return [part for half in halves for part in _alike(table, np.sort(half))]


def from_the_others(filled: np.ndarray, gaps: np.ndarray) -> np.ndarray:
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
    # Filled cells lack the part of their variance that the other columns cannot tell.
    lost = missing_share / np.maximum(1 - missing_share, 0.1) / np.diag(np.linalg.inv(covariance))
    return np.linalg.inv(covariance + np.diag(lost))


def best_donors(filled: np.ndarray, most: int) -> np.ndarray:
    """`[D, most]`: for each column of `filled [B, T, D]`, the others that tell most about it, alone or in company."""
    rows = filled.reshape(-1, filled.shape[2])
    sample = rows[:: len(rows) // MOST_ROWS + 1].astype(float)
    sample = (sample - sample.mean(axis=0)) / (sample.std(axis=0) + 1e-9)
    correlation = sample.T @ sample / len(sample)
    precision = np.linalg.inv(correlation + 0.03 * np.eye(len(correlation)))
    partial = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    worth = np.abs(partial) + 0.1 * np.abs(correlation)
    np.fill_diagonal(worth, -1)
    return np.argsort(-worth, axis=1, kind="stable")[:, : min(most, len(worth) - 1)]
