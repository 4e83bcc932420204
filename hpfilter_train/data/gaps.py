"""Where the gaps of series begin and end."""

import numpy as np


def gap_ends(observed: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the last observation's time and the next one's, or else the series' own first and last time."""
    at = np.broadcast_to(times[..., None], observed.shape)
    before = np.maximum.accumulate(np.where(observed, at, at[:, :1]), axis=1)
    backwards = np.where(observed, at, at[:, -1:])[:, ::-1]
    return before, np.minimum.accumulate(backwards, axis=1)[:, ::-1]
