import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from hpfilter_train.data import CellSplit, DateSplit, make_synthetic
from hpfilter_train.data.batching import map_series
from hpfilter_train.methods.fit_errors import FitErrors
from hpfilter_train.methods.linear import Linear
from hpfilter_train.methods.whittaker import tension_spline
from hpfilter_train.models.calibration import stack_members


def test_stored_intervals_cover_each_level_of_other_cells_and_widen_in_a_gap():
    walks = np.random.default_rng(0).standard_t(3, size=(60, 300, 2)).cumsum(1) * [1, 500]
    split = CellSplit()(replace(make_synthetic(60, 300, 2), values=walks))
    fitted = FitErrors.fit(split.validation, Linear().predict(split.validation.series).mean)
    errors = FitErrors.from_plain(json.loads(json.dumps(fitted.to_plain())))
    test, fit = split.test, Linear().predict(split.test.series).mean
    missed = (test.target - fit)[test.hidden]
    for level in (0.1, 0.5, 0.7, 0.95, 0.99):
        std, below, above = (cells[test.hidden] for cells in errors.margins(test.series, fit, level))
        covered = ((-below <= missed) & (missed <= above)).mean()
        assert covered == pytest.approx(level, abs=0.06 * (level * (1 - level)) ** 0.5)
    assert (np.abs(missed) <= 1.96 * std).mean() == pytest.approx(0.95, abs=0.015)
    walks[:, 100:160] = np.nan
    gappy = replace(test.series, values=walks)
    std = errors.margins(gappy, Linear().predict(gappy).mean, 0.95).std.mean((0, 2))
    assert std[130] > 1.3 * std[105] > 1.3 * std[100]


def test_draws_that_are_too_narrow_get_the_errors_distribution_and_keep_their_ranks():
    rng = np.random.default_rng(0)
    split = CellSplit()(replace(make_synthetic(60, 300, 1), values=rng.standard_t(3, size=(60, 300, 1))))
    test, fit = split.test, np.zeros((60, 300, 1))
    draws = 0.1 * rng.normal(size=(*fit.shape, 100))
    calibrated = FitErrors.fit(split.validation, fit).calibrated(test.series, fit, draws)[test.hidden]
    below = (calibrated < test.target[test.hidden][:, None]).mean(axis=1)
    for level in (0.5, 0.8, 0.95):
        assert (np.abs(below - 0.5) < level / 2).mean() == pytest.approx(level, abs=0.035)
    assert (np.diff(np.take_along_axis(calibrated, draws[test.hidden].argsort(axis=1), 1)) >= 0).all()


def test_a_head_s_stacking_weights_follow_each_channel_s_validation_error():
    holdout, rng = DateSplit()(make_synthetic(40, 600, 2)).validation, np.random.default_rng(0)
    members = holdout.target[..., None] + rng.normal(size=(*holdout.target.shape, 2)) * [[0.3, 1], [3, 1]]
    weights = stack_members(members, holdout, np.ones(2), anchor=1)
    # Inverse variances give 0.92 and 0.1.
    np.testing.assert_allclose(weights[:, 0], [0.92, 0.1], atol=0.08)
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-6)


def test_pieces_of_a_long_series_join_without_a_seam():
    series, alphas = make_synthetic(2, 1000, 1), torch.tensor([0.1, 5.0])
    whole, pieces = (
        map_series(lambda batch: tension_spline(batch, alphas), series, longest=most) for most in (None, 200)
    )
    np.testing.assert_allclose(pieces, whole, atol=2e-4)
