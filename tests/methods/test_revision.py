"""The call by which a trained model revises the blend's fill, and filling each series alone."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from hpfilter_train.data.estimate import Context, Estimate
from hpfilter_train.data.series import dated_series
from hpfilter_train.methods.blend.base_fill import Revision
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.independent import Independent

STEPS = 60


def as_series(values):
    return dated_series(values, np.arange(values.shape[1]).astype("datetime64[D]"), ("a", "b"))


@pytest.fixture(scope="module")
def series():
    """In descending order of their means, which the blend's panel reverses. The last is padded."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, STEPS, 2)).cumsum(1) * [1, 10] - np.array([100, 200, 300])[:, None, None]
    values[:, 1:-11][rng.random((3, STEPS - 12, 2)) < 0.25] = np.nan
    values[2, -10:] = np.nan
    whole = as_series(values)
    times, dates = (np.tile(array, (3, 1)) for array in (whole.times, whole.dates))
    return replace(whole, times=times, dates=dates, lengths=np.array([STEPS, STEPS, STEPS - 10]))


@pytest.fixture(scope="module")
def fitted(series):
    return Blend(has_intervals=True, level=0.9).fit(series)


def test_the_base_fill_is_in_the_series_own_places_and_units(series, fitted):
    shown = []
    revised = fitted.predict(series, lambda base: shown.append(base) or Revision(base.values))
    plain, (base,) = fitted.predict(series), shown
    np.testing.assert_array_equal(revised.arrays(), plain.arrays())
    gaps = np.isnan(series.values)
    gaps[2, -10:] = False
    np.testing.assert_array_equal(base.gaps, gaps)
    np.testing.assert_array_equal(base.values, plain.mean[gaps])
    row, step, channel = np.nonzero(gaps)
    np.testing.assert_array_equal(base.strata.channel, channel)
    for found, reduce in ((base.scale, np.nanstd), (base.lowest, np.nanmin), (base.highest, np.nanmax)):
        np.testing.assert_allclose(found, reduce(series.values, axis=1)[row, channel])
    seen = [np.flatnonzero(~np.isnan(series.values[n, :, c])) for n, c in zip(row, channel, strict=True)]
    line = [np.interp(t, s, series.values[n, s, c]) for n, t, c, s in zip(row, step, channel, seen, strict=True)]
    np.testing.assert_allclose(base.members()["time/linear"], line, atol=1e-3)


def test_revised_values_are_not_clipped_and_carry_the_scaled_interval(series, fitted):
    plain = fitted.predict(series)
    revised = fitted.predict(series, lambda base: Revision(base.values - 500, interval_scale=0.5))
    gaps = np.isnan(series.values[:2])
    np.testing.assert_allclose(revised.mean[:2], plain.mean[:2] - 500 * gaps)
    scale = np.where(gaps, 0.5, 1)
    np.testing.assert_allclose(revised.std[:2], scale * plain.std[:2])
    np.testing.assert_allclose((revised.upper - revised.mean)[:2], scale * (plain.upper - plain.mean)[:2])


def test_a_smooth_curve_follows_the_revision_beyond_the_observed_range(series):
    fitted = Blend(smooth=True).fit(series)
    values = series.values.copy()
    values[0, 20:45, 0] = np.nan
    gappy = replace(series, values=values)
    with pytest.warns(UserWarning, match="far longer"):
        curve = fitted.predict(gappy, lambda base: Revision(base.highest + 3 * base.scale)).mean
    assert curve[0, 32, 0] > np.nanmax(values[0, :, 0])


def test_nothing_is_revised_without_gaps(fitted):
    complete = as_series(np.random.default_rng(0).normal(size=(1, STEPS, 2)))
    estimate = fitted.predict(complete, lambda base: pytest.fail("There is nothing to revise."))
    np.testing.assert_array_equal(estimate.mean, complete.values)


@dataclass(frozen=True)
class Counting:
    """Its fill is the number of observations that it was fitted to."""

    count: int = 0
    std: float | None = None
    context = Context.ALL

    def with_intervals(self, level):
        return replace(self, std=2.0)

    def fit(self, series):
        return replace(self, count=series.observed.sum())

    def predict(self, series):
        mean = np.full(series.values.shape, float(self.count))
        return Estimate(mean, None if self.std is None else 0 * mean + self.std, samples=(mean + 1, mean + 2))


@pytest.mark.parametrize("method", [Independent(Counting(std=2.0)), Independent(Counting()).with_intervals(None)])
def test_series_filled_alone_keep_the_method_s_own_deviation_and_samples(method):
    values = np.ones((3, 5, 2))
    values[1, 1:] = values[2] = np.nan
    found = [array[:, 0, 0] for array in method.predict(as_series(values)).arrays()]
    np.testing.assert_array_equal(found, [[10, 2, np.nan], [2, 2, np.nan], [11, 3, np.nan], [12, 4, np.nan]])
    assert len(method.predict(as_series(values[2:])).arrays()) == 4


@pytest.mark.parametrize("smooth", [False, True])
def test_the_blend_leaves_wholly_empty_series_empty(smooth):
    estimate = Independent(Blend(smooth=smooth)).with_intervals(0.9).predict(as_series(np.full((2, 5, 2), np.nan)))
    assert np.isnan(estimate.arrays()).sum() == 4 * 20
