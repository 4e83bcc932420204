"""Stacking weights, against mixtures whose best weights are known."""

import numpy as np
import pytest

from hpfilter_train.methods.stack import _anchors, _interval_scale
from hpfilter_train.methods.stacking import StackingWeights
from hpfilter_train.methods.strata import Strata


def strata_of(cells, **given):
    zeros, index = np.zeros(cells, int), np.arange(cells)
    usual = {"channel": zeros, "group": zeros, "depth": zeros + 1.0, "length": zeros + 1, "event": index}
    return Strata(**usual | {"fold": index % 2, "has_channels": zeros > 0, "has_series": zeros > 0} | given)


@pytest.mark.parametrize("label", ["channel", "group", "depth"])
def test_each_stratum_gets_the_member_that_is_right_in_it(label):
    rng = np.random.default_rng(0)
    truth, best = rng.normal(size=2000), rng.integers(2, size=2000)
    fills = truth[:, None] + rng.normal(size=(2000, 3)) * np.where(np.arange(3) == best[:, None], 0.01, 1)
    strata = strata_of(2000, **{label: best})
    weights, cross_validated = StackingWeights.fit(fills, truth, strata, channels=2, anchor=2, groups=2)
    assert weights.table.min() >= 0
    np.testing.assert_allclose(weights.table.sum(axis=-1), 1, atol=1e-5)
    assert weights.at(strata)[np.arange(2000), best].min() > 0.95
    assert np.abs(weights.mix(fills, strata) - truth).mean() < 0.03
    assert np.abs(cross_validated - truth).mean() < 0.05


@pytest.mark.parametrize(("cells", "fold"), [(0, 0), (1, 0), (3, 1), (200, 0)])
def test_with_one_fold_nothing_is_validated_so_the_anchor_leads(cells, fold):
    truth = np.random.default_rng(0).normal(size=cells)
    fills, strata = np.c_[truth, truth + 1], strata_of(cells, fold=np.full(cells, fold))
    weights, cross_validated = StackingWeights.fit(fills, truth, strata, channels=1, anchor=1)
    np.testing.assert_array_equal(cross_validated, truth + 1)
    assert weights.table[..., 1].min() >= 0.75


def test_a_stratum_with_few_gaps_is_shrunk_toward_its_parent():
    rng = np.random.default_rng(0)
    truth, is_rare = rng.normal(size=1000), np.arange(1000) < 4
    fills = truth[:, None] + rng.normal(size=(1000, 2)) * np.where(is_rare[:, None], [1, 0.01], [0.01, 1])
    strata = strata_of(1000, group=is_rare.astype(int))
    weights, _ = StackingWeights.fit(fills, truth, strata, channels=1, anchor=1)
    assert 0.4 < weights.at(strata)[0, 0] < 0.9


@pytest.mark.parametrize(
    ("events", "network_error", "weight"),
    [(20, 4, 0), (600, 1.2, 0), (600, 0.5, 0.5)],
    ids=["far worse", "surely worse", "surely better"],
)
def test_each_group_falls_back_on_the_mean_of_both_fills_unless_the_blend_leads(events, network_error, weight):
    event = np.arange(12_000) % events
    is_under_a_cloud = event % 2 == 0
    # The errors of whole dates are so large that they would decide for all cells.
    sizes = np.where(is_under_a_cloud[:, None], [0.05, 0.05 * network_error], [1.1, 0.95])
    strata = strata_of(12_000, group=is_under_a_cloud.astype(int), event=event)
    anchors = _anchors(np.abs(np.random.default_rng(0).normal(size=sizes.shape)) * sizes, strata)
    np.testing.assert_allclose(anchors[:2], [[0.5, 0.5], [1 - weight, weight]], atol=0.01)


@pytest.mark.parametrize(("margin", "scale"), [(4, 0.8), (1.96 / 2, 1.6)], ids=["too wide", "too narrow"])
def test_the_stack_s_intervals_are_narrower_than_the_blend_s_by_no_more_than_its_error_is(margin, scale):
    errors = np.abs(np.random.default_rng(0).normal(size=20_000)) / margin
    np.testing.assert_allclose(_interval_scale(errors, 0.8 * errors, strata_of(20_000), 1), scale, rtol=0.02)
