"""pandas and NumPy objects, in the tensor functions and in hpfilter_train.filters."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import hpfilter_train
from hpfilter_train.errors import InputError

pd = pytest.importorskip("pandas")
filters = pytest.importorskip("hpfilter_train.filters")


@pytest.fixture
def device():
    """Arrays live on the CPU."""


@pytest.fixture
def gdp():
    values = np.random.default_rng(0).normal(1, 2, 40).cumsum()
    return pd.Series(values, pd.period_range("2000Q1", periods=40, freq="Q"), name="gdp")


@pytest.mark.parametrize("lamb", [0, 6.25, 1600])
@pytest.mark.parametrize(
    "form",
    [pd.Series.copy, lambda x: x.rename(None), lambda x: x.astype(int), np.array, list, lambda x: x.values[::-1]],
)
def test_it_stands_in_for_statsmodels(gdp, form, lamb):
    theirs = pytest.importorskip("statsmodels.tsa.filters.hp_filter").hpfilter
    for found, expected in zip(filters.hpfilter(form(gdp), lamb=lamb), theirs(form(gdp), lamb=lamb), strict=True):
        assert type(found) is type(expected)
        if isinstance(found, pd.Series):
            pd.testing.assert_series_equal(found, expected, atol=1e-8)
        np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("one_sided", [False, True])
def test_each_column_of_a_table_is_filtered_alone_through_its_gaps(gdp, one_sided):
    table = pd.DataFrame({"gdp": gdp, "jobs": (3 * gdp).round().astype("Int64")})
    table.iloc[10:14, 1] = pd.NA
    before = table.copy()
    cycle, trend = filters.hpfilter(table, one_sided=one_sided)
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_frame_equal(cycle + trend, table.astype(float))
    for name in table:
        alone = hpfilter_train.hpfilter(table[name], one_sided=one_sided)[1]
        np.testing.assert_allclose(trend[name], alone, equal_nan=False)
    np.testing.assert_allclose(filters.hpfilter(table.astype(float).to_numpy(), one_sided=one_sided).trend, trend)


def test_the_tensor_function_takes_a_dated_series_and_returns_tensors(gdp):
    assert_close(hpfilter_train.hpfilter(gdp.to_timestamp()), hpfilter_train.hpfilter(torch.tensor(gdp.to_numpy())))
    with pytest.raises(TypeError, match="time down its rows"):
        hpfilter_train.hpfilter(gdp.to_frame())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_a_mask_is_a_gap(dtype):
    masked = np.ma.masked_equal(np.array([1, 2, -9999, 4, 5, 7], dtype), -9999)
    gappy = torch.tensor([1, 2, torch.nan, 4, 5, 7], dtype=torch.float32 if dtype == np.float32 else torch.float64)
    assert_close(hpfilter_train.hpfilter(masked), hpfilter_train.hpfilter(gappy), equal_nan=True)
    assert_close(hpfilter_train.select_alpha(masked), hpfilter_train.select_alpha(gappy))
    assert_close(hpfilter_train.whittaker_posterior(masked, 2.0), hpfilter_train.whittaker_posterior(gappy, 2.0))
    weights = np.ma.array(np.ones(6), mask=masked.mask)
    assert_close(hpfilter_train.whittaker_smooth(masked.data, 1600, weights=weights), hpfilter_train.hpfilter(gappy)[1])
    cycle, trend = filters.hpfilter(masked)
    assert cycle.mask.tolist() == masked.mask.tolist()
    np.testing.assert_allclose(trend.filled(np.nan), hpfilter_train.hpfilter(gappy)[1], rtol=1e-6)
    assert masked.data[2] == -9999


def test_bad_input_is_named(gdp):
    for arguments, message in (
        ({"x": gdp, "lamb": -1}, "lamb is -1"),
        ({"x": gdp.to_timestamp().rename_axis("date").reset_index()}, "Column 'date'"),
        ({"x": gdp.to_frame().assign(country="NO")}, "Column 'country'"),
        ({"x": [1, np.inf, 2]}, r"infinite at position \[1\]"),
        ({"x": np.ones((2, 3, 4))}, "time down the rows"),
        ({"x": 3.0}, "time down the rows"),
        ({"x": gdp[::-1], "one_sided": True}, "sort_index"),
    ):
        with pytest.raises(InputError, match=message):
            filters.hpfilter(**arguments)
