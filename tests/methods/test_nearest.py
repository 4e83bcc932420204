"""The nearest observations, against a search from each cell."""

import numpy as np
import torch

from hpfilter_train.data import gaps

OBSERVED = np.random.default_rng(0).random((4, 9, 3)) < np.array([0, 0.2, 0.5, 1])[:, None, None]


def searched(skip_own):
    found = np.empty((4, *OBSERVED.shape), int)
    for row, step, channel in np.ndindex(OBSERVED.shape):
        steps = [other for other in np.flatnonzero(OBSERVED[row, :, channel]) if other != step or not skip_own]
        left, right = [other for other in steps if other <= step], [other for other in steps if other >= step]
        found[:, row, step, channel] = max(left, default=0), min(right, default=8), bool(left), bool(right)
    return found


def test_series_are_scanned_in_pieces_without_a_trace(monkeypatch):
    monkeypatch.setattr(gaps, "CELLS_AT_ONCE", 40)
    near = gaps.nearest_in_series(OBSERVED)
    np.testing.assert_array_equal([near.left, near.right, near.has_left, near.has_right], searched(skip_own=False))
    times = np.arange(9.0) ** 2
    np.testing.assert_array_equal(gaps.gap_ends(OBSERVED, times), times[searched(skip_own=False)[:2]])


def test_an_observed_cell_can_look_past_itself():
    near = gaps.nearest_observations(torch.from_numpy(OBSERVED).mT, skip_own=True)
    found = [array.mT.numpy() for array in (near.left, near.right, near.has_left, near.has_right)]
    np.testing.assert_array_equal(found, searched(skip_own=True))
