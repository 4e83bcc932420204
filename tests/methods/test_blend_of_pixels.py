"""The default fill on images."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter, maximum_filter

from hpfilter_train import fill
from hpfilter_train.data.series import dated_series
from hpfilter_train.filling.picture import longest_gaps
from hpfilter_train.io.cubes import blocks
from hpfilter_train.methods.blend.dates import Factors
from hpfilter_train.methods.blend.method import FittedBlend
from tests import helpers

DATES, HEIGHT, WIDTH = 36, 20, 64


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    season = np.sin(np.arange(DATES) / 5)[:, None, None] ** 2 * rng.uniform(0, 0.3, (HEIGHT, WIDTH))
    haze = gaussian_filter(rng.normal(size=(DATES, HEIGHT, WIDTH)), (0, 5, 5)) * 0.3 + rng.normal(
        0, 0.03, (DATES, 1, 1)
    )
    values = (0.1 + season + haze + rng.normal(0, 0.004, haze.shape)).clip(0.001).astype(np.float32)
    coords = {"time": pd.date_range("2021-03-01", periods=DATES, freq="5D")}
    return xr.DataArray(values, coords, ("time", "y", "x"), name="red")


@pytest.fixture(scope="module")
def cloudy(truth):
    rng = np.random.default_rng(1)
    thickness = gaussian_filter(rng.normal(size=truth.shape), (0, 4, 4))
    thickness[7::12] = 9
    return truth.where(thickness < 0.03)


@pytest.fixture(scope="module")
def filled(cloudy):
    return fill(cloudy, interval=0.95)


def partly_clear(cloudy):
    return cloudy.isnull() & cloudy.notnull().any(("y", "x"))


def test_the_clear_pixels_of_a_date_help(truth, cloudy, filled):
    errors = [abs(one - truth).where(partly_clear(cloudy)).mean() for one in (filled["red"], fill(cloudy, order=1))]
    assert errors[0] < 0.35 * errors[1]


def test_no_seam_shows_at_a_cloud_s_edge(truth, cloudy, filled):
    edges = np.diff(cloudy.isnull().values, axis=2)
    jumps = np.abs(np.diff((filled["red"] - truth).values, axis=2))[edges]
    assert jumps.mean() < 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_a_fill_leaves_its_neighbourhood_s_range_no_further_than_clear_pixels_leave_theirs(cloudy, filled, sign):
    observed = (sign * cloudy).fillna(-np.inf).values
    beyond = sign * filled["red"].values - maximum_filter(observed.max(axis=0), 9)
    for date in np.flatnonzero(cloudy.count(("y", "x")) > 100):
        record = (observed[date] - np.delete(observed, date, axis=0).max(axis=0)).max()
        assert beyond[date].max() <= max(record, 0) + 1e-6


def test_intervals_cover_and_stay_above_zero(truth, cloudy, filled):
    inside = (filled["red_lower"] <= truth) & (truth <= filled["red_upper"])
    assert 0.92 < inside.where(partly_clear(cloudy)).mean() < 0.995
    assert filled["red_lower"].min() >= 0


def test_blocks_chunks_and_flags_leave_no_trace(cloudy, filled, monkeypatch):
    sizes, predict = [], FittedBlend.predict
    monkeypatch.setattr(FittedBlend, "predict", lambda self, part: sizes.append(len(part)) or predict(self, part))
    monkeypatch.setattr(blocks, "BLOCK_CELLS", DATES * 400)
    result = fill(cloudy.chunk(x=16, time=5)).compute()
    assert max(sizes) < HEIGHT * WIDTH
    np.testing.assert_allclose(result, filled["red"], atol=2e-5)


@pytest.mark.parametrize("noise", [0.1, 1e-9])
def test_factor_scores_are_the_posterior_means_without_each_fold(noise):
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(12, 1, 5)).astype("f4")
    values = loadings @ rng.normal(size=(5, 40)).astype("f4")
    values[rng.random(values.shape) < 0.6] = np.nan
    factors = Factors(np.zeros((12, 1), "f4"), loadings, np.full((12, 1), noise, "f4"))
    for fold, scores in enumerate(factors.scores_by_fold(values)):
        for pixel in range(40):
            seen = ~np.isnan(values[:, 0, pixel]) & (np.arange(12) % 4 != fold)
            design = loadings[seen, 0].astype(float)
            expected = np.linalg.solve(design.T @ design + noise * np.eye(5), design.T @ values[seen, 0, pixel])
            np.testing.assert_allclose(scores[:, pixel], expected, atol=2e-3)


def test_the_output_records_the_method_and_the_plot_has_maps(cloudy, tmp_path):
    cloudy[:, :10, :12].to_netcdf(tmp_path / "in.nc")
    output = helpers.fill(tmp_path / "in.nc", "--plot", tmp_path / "plot.svg", output="out.nc")
    assert xr.load_dataset(output).attrs["hpfilter_method"] == "blend"
    assert (tmp_path / "plot.svg").read_text().count("<image") == 8


def test_the_plot_shows_the_longest_gap_of_each_channel_that_has_one():
    values = np.ones((2, 1000, 6))
    for channel in range(5):
        values[channel % 2, 150 * channel + 100 : 150 * channel + 160, channel] = values[0, 20:30, channel] = np.nan
    panels = longest_gaps(dated_series(values, np.arange(1000).astype("datetime64[D]"), tuple("abcdef")))
    assert [(row, (steps.start + steps.stop) // 2, channel) for row, steps, channel in panels] == [
        (channel % 2, 150 * channel + 130, channel) for channel in range(5)
    ]


def test_the_bright_fringe_of_a_cloud_is_not_painted_into_it(truth, cloudy):
    gaps = cloudy.isnull().values
    fringe = maximum_filter(gaps, (1, 3, 3)) & ~gaps
    fringed = cloudy + 0.5 * fringe
    result = fill(fringed)
    errors = [abs(one - truth).where(partly_clear(cloudy)).mean() for one in (result, fill(fringed, order=1))]
    assert errors[0] < 0.5 * errors[1]
    np.testing.assert_array_equal(result.values[fringe], fringed.values[fringe])
