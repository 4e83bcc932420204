"""Prediction intervals cover the truth at every level, and also where validation says little."""

import numpy as np
import pytest

from hpfilter_train import fill
from hpfilter_train.methods.blend.intervals import PredictionIntervals
from hpfilter_train.methods.blend.member_fills import MemberFills
from hpfilter_train.methods.linear import Linear
from tests.methods.test_stacking import strata_of


@pytest.mark.parametrize("method", [{}, {"order": 2}, {"model": Linear()}], ids=["blend", "smoother", "own method"])
def test_each_level_is_covered_where_errors_have_heavy_tails(method):
    rng = np.random.default_rng(0)
    truth = np.sin(np.arange(6000) / 30) + 0.2 * rng.standard_t(2, 6000)
    gaps = rng.random(6000) < 0.3
    for level, tolerance in {0.5: 0.05, 0.8: 0.04, 0.99: 0.008}.items():
        result = fill(np.where(gaps, np.nan, truth), interval=level, std=True, **method)
        inside = (result["lower"] <= truth) & (truth <= result["upper"])
        assert inside[gaps].mean() == pytest.approx(level, abs=tolerance)
    assert (np.abs(result["values"] - truth) < 1.96 * result["std"])[gaps].mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.filterwarnings("ignore:Some gaps are far longer")
@pytest.mark.parametrize("steps", [28, 200], ids=["linear fallback", "blend"])
def test_a_trend_s_missing_ends_lie_within_the_inflated_interval_and_deviation(steps):
    truth = 100 + np.arange(steps) + np.random.default_rng(0).normal(0, 0.2, steps)
    ends = np.abs(np.arange(steps) - steps / 2) > 0.3 * steps
    result = fill(np.where(ends, np.nan, truth), interval=0.9, std=True, kind="plain")
    assert (result["lower"] < truth)[ends].all()
    assert (truth < result["upper"])[ends].all()
    assert (np.abs(result["values"] - truth) < 1.96 * result["std"])[ends].all()


def test_series_with_a_single_observation_are_covered_as_far_as_the_others_vary():
    truth = np.random.default_rng(0).normal(80, 5, (30, 40, 1))
    values = truth.copy()
    values[:10, 1:] = np.nan
    with pytest.warns(UserWarning, match="far longer"):
        result = fill(values, interval=0.95, std=True)
    assert (result["lower"] < truth)[:10, 1:].mean() > 0.85
    assert (truth < result["upper"])[:10, 1:].mean() > 0.85
    assert (np.abs(result["values"] - truth) < 1.96 * result["std"])[:10, 1:].mean() > 0.75


def covered(validation_errors, new_errors, **strata):
    """Whether each new error lies in the 90% interval of a fill of 0."""
    zeros = np.zeros(len(validation_errors))
    fills = MemberFills({"only": zeros}, strata_of(len(zeros), **strata), zeros - 1, zeros + 1, *[zeros] * 4)
    margins = PredictionIntervals.fit(fills, zeros, validation_errors, channels=1, level=0.9)(fills, zeros)
    return (-margins.below < new_errors) & (new_errors < margins.above)


def test_a_group_with_heavier_tails_than_the_others_is_still_covered():
    rng = np.random.default_rng(0)
    is_heavy = np.arange(6000) % 5 == 0
    errors = rng.uniform(-1, 1, (2, 6000)) * np.where(is_heavy & (rng.random((2, 6000)) > 0.3), 0.01, 1)
    assert covered(*errors, group=is_heavy.astype(int))[is_heavy].mean() > 0.88


def test_an_interval_from_few_hidden_cells_still_covers_new_ones():
    errors = np.random.default_rng(0).normal(size=(100, 2, 30))
    assert np.mean([covered(*pair) for pair in errors]) > 0.89
