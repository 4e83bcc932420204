"""What the blend says of itself is true: its validation stands for the real gaps."""

import logging

import numpy as np
import pytest
from scipy.signal import lfilter

from hpfilter_train import fill
from hpfilter_train.data.series import Series, Step
from hpfilter_train.methods.blend import folds
from hpfilter_train.methods.blend.families import PixelFamily, TableFamily
from hpfilter_train.methods.linear import Linear


def wander(rng, shape, memory):
    """Of deviation 1, along the second axis."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(shape), axis=1)


def short_runs(rng, shape, share, length=4):
    return (rng.random((shape[0], shape[1] // length + 1, shape[2])) < share).repeat(length, axis=1)[:, : shape[1]]


def as_series(values, **more):
    names = tuple(f"v{index}" for index in range(values.shape[2]))
    return Series(values, np.arange(float(values.shape[1])), Step(1, "units"), names, **more)


@pytest.fixture
def outcome(caplog):
    """The printed skill, the true one, and the share that the 95% interval covers."""

    def of(truth, gaps):
        given = np.where(gaps, np.nan, truth)
        caplog.clear()
        with caplog.at_level(logging.INFO, "hpfilter_train"):
            result = fill(given, interval=0.95)
        line = Linear().predict(as_series(given)).mean
        true = np.abs(result["values"] - truth)[gaps].mean() / np.abs(line - truth)[gaps].mean()
        covered = ((result["lower"] <= truth) & (truth <= result["upper"]))[gaps].mean()
        return float(caplog.text.partition("its error is ")[2][:4]), true, covered

    return of


def test_the_interval_covers_last_rows_that_are_missing_in_all_series(outcome):
    rng = np.random.default_rng(0)
    truth = wander(rng, (1, 400, 24), 0.9) + 0.05 * rng.normal(size=(2, 400, 24))
    printed, true, covered = outcome(truth, np.broadcast_to(np.arange(400)[:, None] >= 394, truth.shape))
    assert covered >= 0.9
    assert printed == pytest.approx(true, rel=0.25)


@pytest.mark.parametrize("missing", [slice(5), slice(-5, None)])
def test_nothing_is_visible_beyond_a_simulated_end(missing):
    values = np.random.default_rng(0).normal(size=(1, 200, 2))
    values[:, missing] = np.nan
    panel, _ = TableFamily().panel(as_series(values))
    found = folds.end_folds(panel, ~panel.observed)
    assert len({(fold.steps[0], fold.steps[-1]) for fold in found}) >= 20
    for fold in found:
        assert fold.hidden[:, missing].any()
        assert not fold.part.without(fold.hidden).observed[:, missing].any()


def test_short_unrelated_series_claim_no_gain(outcome):
    rng = np.random.default_rng(0)
    truth = wander(rng, (1000, 24, 1), 0.7)
    printed, true, covered = outcome(truth, short_runs(rng, truth.shape, 0.1, length=2))
    assert true < 1.01
    assert printed == pytest.approx(true, abs=0.08)
    assert covered >= 0.9


def test_a_long_table_is_validated_where_its_gaps_are(outcome, monkeypatch):
    monkeypatch.setattr(folds, "TABLE_CELLS", 4000)
    monkeypatch.setattr(folds, "FEWEST_STEPS", 600)
    rng = np.random.default_rng(0)
    shape, is_late = (8, 1400, 1), np.arange(1400)[:, None] >= 700
    truth = 5 * wander(rng, (1, 1400, 1), 0.9) + np.where(is_late, 4, 0.5) * wander(rng, shape, 0.8)
    gaps = np.where(is_late, short_runs(rng, shape, 0.1), short_runs(rng, shape, 0.02))
    printed, true, covered = outcome(truth, gaps)
    assert printed == pytest.approx(true, rel=0.25)
    assert covered >= 0.9


@pytest.mark.parametrize(("count", "steps", "regions"), [(200, 199, 50), (4, 99, 1)])
def test_like_series_help_each_other_though_the_steps_are_few(outcome, monkeypatch, count, steps, regions):
    monkeypatch.setattr(folds, "TABLE_CELLS", 20_000)
    rng = np.random.default_rng(0)
    truth = wander(rng, (regions, steps, 1), 0.5)[np.arange(count) % regions] + 0.1 * rng.normal(size=(count, steps, 1))
    printed, true, covered = outcome(truth, short_runs(rng, truth.shape, 0.1, length=2))
    assert true < 0.55
    assert printed == pytest.approx(true, abs=0.15)
    assert covered >= 0.9


def test_a_large_image_is_validated_on_tiles_from_all_over_it(monkeypatch):
    monkeypatch.setattr(folds, "PIXEL_CELLS", 700_000)
    positions = np.argwhere(np.ones((96, 96)))
    series = as_series(np.random.default_rng(0).normal(size=(len(positions), 300, 1)), positions=positions)
    family = PixelFamily.of(series, 3)
    panel, _ = family.panel(series)
    [fold] = folds.pixel_folds(panel, 3, family.groups)
    assert len(fold.rows) < len(positions) / 3
    assert len(set(positions[fold.rows, 0] // 24)) == 4
    assert len(np.unique(fold.part.positions, axis=0)) == len(fold.rows)
