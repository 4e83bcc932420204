"""Stacking weights, against mixtures whose best weights are known."""

from dataclasses import replace

import numpy as np
import pytest

from hpfilter_train.methods.stack import _anchor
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


def test_the_stack_keeps_to_the_blend_where_the_network_is_far_worse_on_too_few_events_to_be_sure():
    rng = np.random.default_rng(0)
    event = np.arange(1200) // 100
    has_series = event % 2 == 0
    # The network is a little better on whole dates, whose errors are large, and far worse under clouds.
    sizes = np.where(has_series[:, None], [0.05, 0.2], [1.1, 0.95]) * rng.uniform(0.5, 1.5, (12, 2))[event]
    strata = replace(strata_of(1200, group=has_series.astype(int)), event=event)
    errors = np.abs(rng.normal(size=(1200, 2))) * sizes
    np.testing.assert_array_equal(_anchor(errors, strata), [1, 0])
    assert _anchor(errors[~has_series], strata.take(~has_series))[1] > 0.5
