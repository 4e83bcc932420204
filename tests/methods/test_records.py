"""The Gaussian over a whole record, and the fill of a channel that a series never shows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from hpfilter_train import fill
from hpfilter_train.data.series import Series, Step
from hpfilter_train.methods.blend.families import TableFamily
from hpfilter_train.methods.blend.records import gaussian_fills

NOISE = 0.1


def records(count=120, steps=12, channels=2):
    """Two jagged shapes in amounts of each record's own, so that the steps beside a gap say little about it."""
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(2, steps, channels))
    return np.tensordot(rng.normal(size=(count, 2)), shapes, 1) + NOISE * rng.normal(size=(count, steps, channels))


def with_gaps(values):
    return np.where(np.random.default_rng(1).random(values.shape) < 0.15, np.nan, values)


def filled(values, **options):
    """The fill of a long table, and the ends of its 95% interval."""
    count, steps, channels = values.shape
    names = [f"v{channel}" for channel in range(channels)]
    index = pd.MultiIndex.from_product([range(count), pd.date_range("2020", periods=steps)], names=["id", "time"])
    result = fill(pd.DataFrame(values.reshape(-1, channels), index, names).reset_index(), interval=0.95, **options)
    return [result[[name + end for name in names]].to_numpy().reshape(values.shape) for end in ("", "_lower", "_upper")]


def test_records_are_filled_from_the_shape_that_they_share():
    truth = records()
    given = with_gaps(truth)
    mean, lower, upper = filled(given)
    gaps = np.isnan(given)
    assert np.abs(mean - truth)[gaps].mean() < 2.5 * NOISE
    assert 0.9 < ((lower <= truth) & (truth <= upper))[gaps].mean() < 0.995


def test_a_record_too_large_for_one_gaussian_is_filled_in_windows(monkeypatch):
    monkeypatch.setattr("hpfilter_train.methods.blend.records.MOST_OBSERVED", 20)
    truth = records(steps=40)
    given = with_gaps(truth)
    assert np.abs(gaussian_fills(given, given)[1] - truth)[np.isnan(given)].mean() < 3 * NOISE


@pytest.mark.parametrize("steps", [slice(None), slice(9)])
def test_the_gaussian_does_not_see_the_cells_that_validate_it(steps):
    panel, _ = TableFamily().panel(Series(records(), np.arange(12.0), Step(1, "units"), ("a", "b")))
    rows = np.arange(0, 120, 2)
    hidden = np.isnan(with_gaps(panel.part(rows, steps).values))
    tampered = panel.records.values.copy()
    tampered[rows, steps] += 100 * hidden
    fills = []
    for values in (panel.records.values, tampered):
        fold = replace(panel, records=replace(panel.records, values=values)).part(rows, steps).without(hidden)
        fills.append(fold.records.members(fold.values, np.nonzero(hidden), fold.channel_count)["records/gaussian"])
    assert np.isfinite(fills[0]).all()
    assert np.array_equal(*fills)


def test_an_absent_channel_of_a_record_follows_from_its_others():
    truth = records(count=200)
    given = truth.copy()
    given[:50, :, 1] = np.nan
    mean, lower, upper = filled(given, fill_absent=True)
    assert np.abs(mean - truth)[:50, :, 1].mean() < 2.5 * NOISE
    assert 0.9 < ((lower <= truth) & (truth <= upper))[:50, :, 1].mean() < 0.995


def stations(count, offset=0.0):
    """The second channel needs both the station's own first one and the weather that all share."""
    rng = np.random.default_rng(0)
    own, weather = rng.normal(size=(count, 100)), rng.normal(size=100)
    levels = offset * rng.normal(size=(count, 1))
    return np.stack([own, 20 + own + weather + levels + NOISE * rng.normal(size=own.shape)], axis=2)


def test_a_dead_sensor_is_filled_only_on_request():
    truth = stations(6)
    given = truth.copy()
    given[2, :, 1] = np.nan
    assert np.isnan(filled(given)[0][2, :, 1]).all()
    assert np.abs(filled(given, fill_absent=True)[0] - truth)[2, :, 1].mean() < 2 * NOISE


def test_the_interval_of_a_dead_sensor_allows_for_its_unknown_level():
    truth = stations(24, offset=3)
    given = truth.copy()
    given[:12, :, 1] = np.nan
    _, lower, upper = filled(given, fill_absent=True)
    assert ((lower <= truth) & (truth <= upper))[:12, :, 1].mean() > 0.9
    assert (upper - lower)[:12, :, 1].mean() < 20


def test_a_channel_that_one_series_shows_gets_a_fill_but_no_interval():
    given = stations(2)
    given[0, :, 1] = np.nan
    mean, lower, _ = filled(given, fill_absent=True)
    assert abs(mean[0, :, 1].mean() - 20) < 1
    assert np.isnan(lower[0, :, 1]).all()


def test_an_absent_band_follows_from_the_other_band_and_the_pixels_nearby():
    rng = np.random.default_rng(0)
    red = rng.normal(size=(16, 20, 20))
    truth = red + 10 * gaussian_filter(rng.normal(size=red.shape), (0, 3, 3)) + NOISE * rng.normal(size=red.shape)
    absent = rng.random((20, 20)) < 0.1
    dims = ("time", "y", "x")
    bands = {"a": (dims, red), "b": (dims, np.where(absent, np.nan, truth))}
    cube = xr.Dataset(bands, {"time": pd.date_range("2020", periods=16)})
    result = fill(cube, fill_absent=True, interval=0.95)
    assert np.abs(result["b"].values - truth)[:, absent].mean() < 3 * NOISE
    covered = (result["b_lower"].values <= truth) & (truth <= result["b_upper"].values)
    assert 0.9 < covered[:, absent].mean() < 0.995


def test_a_series_that_shows_no_code_gets_none():
    given = stations(3).round().clip(19, 21)
    given[0, :, 1] = np.nan
    assert np.isnan(np.array(filled(given, fill_absent=True, kind="v1=code"))[:, 0, :, 1]).all()
