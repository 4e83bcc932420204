"""What format version 2 gives. The files beside this one never change.

The blend may improve from release to release, so the correction is pinned on a stored fill of the blend.
"""

from pathlib import Path

import numpy as np
import torch

from hpfilter_train import fill, load_model
from tests.helpers import station

STORED = Path(__file__).parent
PINNED = dict(np.load(STORED / "outputs.npz"))


def test_the_correction_of_the_blend():
    model = load_model(STORED / "on_the_blend.ckpt")
    batch = {name.removeprefix("batch/"): torch.from_numpy(PINNED[name]) for name in PINNED if "/" in name}
    assert np.abs(PINNED["corrected"] - PINNED["batch/blend"]).max() > 0.01
    np.testing.assert_allclose(model.network(batch).values, PINNED["corrected"], atol=1e-4)


def test_the_network_alone():
    model = load_model(STORED / "on_the_blend.ckpt")
    result = fill(station(60, seed=3), model.alone(), covariates="sun")
    np.testing.assert_allclose(result[["temp", "rh"]], PINNED["alone"], atol=2e-3)
