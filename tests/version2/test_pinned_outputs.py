"""What the correction of format 2 gives. The files beside this one were written by commit 0a3442c, and never change.

The blend may improve from release to release, so the correction is pinned on a stored fill of the blend.
"""

import numpy as np
import pytest
import torch

from hpfilter_train import fill, load_model
from tests.helpers import station
from tests.version2.inputs import STORED

OUTPUTS = {"on_the_blend.ckpt": "outputs.npz", "table_blend": "table_blend.npz", "cube_blend": "cube_blend.npz"}


@pytest.mark.parametrize("run", OUTPUTS)
def test_the_correction_of_the_blend(run):
    pinned = dict(np.load(STORED / OUTPUTS[run]))
    model = load_model(STORED / run)
    batch = {name.removeprefix("batch/"): torch.from_numpy(pinned[name]) for name in pinned if "/" in name}
    assert np.abs(pinned["corrected"] - pinned["batch/blend"]).max() > 0.01
    np.testing.assert_allclose(model.combiner.layers(model.network, batch), pinned["corrected"], atol=1e-4)


def test_the_network_alone():
    model = load_model(STORED / "on_the_blend.ckpt")
    result = fill(station(60, seed=3), model, network_only=True)
    np.testing.assert_allclose(result[["temp", "rh"]], np.load(STORED / "outputs.npz")["alone"], atol=2e-3)
