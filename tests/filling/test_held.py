import numpy as np
import pandas as pd
import pytest

from hpfilter_train import fill


def change_log(hours=(6, 9, 17, 22), days=6):
    times = [pd.Timestamp("2024-01-08") + pd.Timedelta(days=day, hours=hour) for day in range(days) for hour in hours]
    return pd.Series(np.resize([21, 18, 21.5, 16, 19], len(times)), pd.DatetimeIndex(times), name="setpoint")


# The second log never changes at night, which is no reason to leave the nights empty.
@pytest.mark.parametrize("hours", [(6, 9, 17, 22), range(8, 17)])
@pytest.mark.parametrize("options", [{}, {"one_sided": True}])
def test_a_held_value_stays_until_the_next(hours, options):
    log = change_log(hours)
    filled = fill(log, kind="setpoint=held", every="30min", **options)
    np.testing.assert_array_equal(filled, log.resample("30min").ffill())


@pytest.mark.parametrize("one_sided", [False, True])
def test_a_held_value_holds_however_far_it_lies_from_the_others(one_sided):
    log = (21 + change_log() % 1).mask(lambda cells: np.arange(len(cells)) == 20, 5)
    np.testing.assert_array_equal(fill(log, kind="held", every="1h", one_sided=one_sided), log.resample("1h").ffill())


def test_a_held_value_stays_through_empty_cells_and_within_its_interval():
    levels = pd.Series(np.repeat([21, 18, 21.5, 16] * 3, 10), name="setpoint")
    given = levels.mask(np.random.default_rng(0).random(len(levels)) < 0.3)
    filled = fill(given, kind="held", interval=0.9)
    np.testing.assert_array_equal(filled["setpoint"], given.ffill().bfill())
    assert filled["setpoint"].between(filled["setpoint_lower"], filled["setpoint_upper"]).all()
    assert set(filled["setpoint_lower"]) | set(filled["setpoint_upper"]) <= set(levels)
