"""The series of a source that a run trains on."""

import numpy as np

from hpfilter_train.data.estimate import Context
from hpfilter_train.data.series import Series
from hpfilter_train.io.source import Source

# In pixels. No blend looks further than a tile is wide.
TILE = 16


def training_sample(source: Source, most: int | None, neighbours: bool) -> Series:
    """A fixed choice of at most `most` series. With `neighbours`, those of an image are whole tiles with positions."""
    if not (neighbours and source.is_image):
        return source.sample(most)
    patches = source.sample(most, Context(halo=TILE))
    if patches.positions is None:
        return source.sample(most)
    tile = np.unique(patches.positions // TILE, axis=0, return_inverse=True)[1].ravel()
    turn = np.random.default_rng(0).permutation(tile.max() + 1)[tile]
    seen = np.flatnonzero(patches.observed.any(axis=(1, 2)))
    return patches.take(np.sort(seen[np.argsort(turn[seen], kind="stable")[:most]]))
