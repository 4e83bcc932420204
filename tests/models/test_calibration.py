from dataclasses import replace

import numpy as np
import pytest
import torch

from hpfilter_train.data import CellSplit, DateSplit, make_synthetic
from hpfilter_train.data.batching import map_series
from hpfilter_train.methods.error_model import ErrorModel
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.scoring import coverage
from hpfilter_train.methods.whittaker import tension_spline
from hpfilter_train.models.calibration import choose_shares


def test_error_bars_cover_95_percent_of_other_cells_and_widen_in_a_gap():
    walks = np.random.default_rng(0).normal(size=(60, 300, 2)).cumsum(1) * [1, 500]
    split = CellSplit()(replace(make_synthetic(60, 300, 2), values=walks))
    errors = ErrorModel.fit(split.validation, Linear().predict(split.validation.series).mean)
    test = split.test
    assert coverage(test, Linear().predict(test.series).mean, errors.std(test.series)) == pytest.approx(0.95, abs=0.015)
    walks[:, 100:160] = np.nan
    std = errors.std(replace(test.series, values=walks)).mean((0, 2))
    assert std[130] > 1.3 * std[105] > 1.3 * std[100]


@pytest.mark.parametrize(("network_error", "low", "high"), [(0.3, 0.6, 1), (3.0, 0, 0.15)])
def test_the_mixture_follows_the_validation_error(network_error, low, high):
    holdout, rng = DateSplit()(make_synthetic(40, 150, 1)).validation, np.random.default_rng(0)
    members = holdout.target[..., None] + rng.normal(size=(*holdout.target.shape, 2)) * [network_error, 1]
    shares = choose_shares(members, holdout, np.ones(1), 1)
    assert low <= shares[0] <= high
    assert sum(shares) == pytest.approx(1)


def test_pieces_of_a_long_series_join_without_a_seam():
    series, alphas = make_synthetic(2, 1000, 1), torch.tensor([0.1, 5.0])
    whole, pieces = (
        map_series(lambda batch: tension_spline(batch, alphas), series, longest=most) for most in (None, 200)
    )
    np.testing.assert_allclose(pieces, whole, atol=2e-4)
