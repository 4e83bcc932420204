"""Data that are valid but odd, on which a fill or its error bars could be wrong without any sign of it."""

import numpy as np

import hpfilter_train


def test_an_extra_row_and_an_absent_one_do_not_shift_the_fills_between_them():
    times = np.sort(np.r_[np.delete(np.arange(200.0), 180), 20.2])
    truth = 10 * np.sin(times / 5)
    values = truth.copy()
    values[30:170:7] = np.nan
    np.testing.assert_allclose(hpfilter_train.fill(values, times=times), truth, atol=0.1)
