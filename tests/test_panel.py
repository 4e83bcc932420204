"""The benchmark behind the headline figure."""

import numpy as np

from benchmarks.panel import DataSet, hidden_cells, interpolated, score

HOURS = np.datetime64("2024-01-01", "s") + np.arange(600) * np.timedelta64(1, "h")


def saved(folder, values, **positions):
    channels = [f"c{index}" for index in range(values.shape[2])]
    np.savez(
        folder / "set.npz", values=values.astype("f4"), time=HOURS[: values.shape[1]], channels=channels, **positions
    )
    return folder / "set.npz"


def test_the_fill_does_not_see_the_scored_cells(tmp_path):
    """On white noise the best fill is the mean, whose error is 1 / √1.5 of linear interpolation's."""
    noise = np.random.default_rng(0).normal(size=(2, 600, 2))
    assert 0.75 < score(saved(tmp_path, noise), "cells", 0, None)["blend"] < 0.95


def test_each_pixel_of_an_image_is_scored_against_its_own_values(tmp_path):
    rng = np.random.default_rng(0)
    row, col = np.divmod(rng.permutation(90), 9)
    values = rng.normal(size=(90, 1, 1)) * 5 + rng.normal(size=(1, 40, 1)) + rng.normal(size=(90, 40, 1)) / 20
    assert score(saved(tmp_path, values, row=row, col=col), "clouds", 0, None)["blend"] < 0.3


def test_an_outage_hides_observed_cells_in_all_channels(tmp_path):
    values = np.ones((3, 600, 2))
    values[:, :100] = np.nan
    hidden = hidden_cells(DataSet.read(saved(tmp_path, values)), "outages", 0)
    assert np.array_equal(hidden[..., 0], hidden[..., 1])
    assert not hidden[:, :100].any()
    assert 0.08 < hidden[:, 100:].mean() < 0.16


def test_the_yardstick_is_linear_in_time():
    values = np.array([np.nan, 0, np.nan, 8]).reshape(1, 4, 1)
    assert interpolated(values, HOURS[[0, 1, 2, 5]]).ravel().tolist() == [0, 0, 2, 8]


def test_spells_hide_a_fifth_of_each_record_in_all_channels_but_radar(tmp_path):
    values = np.ones((200, 48, 3), "f4")
    np.savez(tmp_path / "set.npz", values=values, time=HOURS[:48], channels=["B4", "B8", "VV"], records=True, lat=0)
    data = DataSet.read(tmp_path / "set.npz")
    hidden = hidden_cells(data, "spells", 0)
    assert data.patterns == ["spells"]
    assert np.array_equal(hidden[..., 0], hidden[..., 1])
    assert 0.14 < hidden[..., 0].mean() < 0.22
    assert not hidden[..., 2].any()
