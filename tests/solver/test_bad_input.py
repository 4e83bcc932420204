import warnings

import pytest
import torch

from hpfilter_train import WhittakerSmoother, select_alpha, whittaker_posterior, whittaker_smooth
from tests.solver.reference import rand, random_times


@pytest.mark.parametrize("series", [2, 21])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("y", value) for value in (torch.inf, -torch.inf)),
        *(("weights", value) for value in (-1.0, torch.nan, torch.inf)),
        *(("alpha", value) for value in (0.0, -1.0, torch.nan, torch.inf)),
        *(("times", value) for value in (0.0, torch.nan, torch.inf)),
    ],
)
def test_bad_value_is_named_with_its_first_index(name, value, series):
    arguments = {"y": rand(series, 9, 3), "weights": rand(series, 9), "times": random_times(series, 9)}
    arguments["alpha"] = rand(series, 7, low=1, high=2)
    arguments[name][series - 1, 4:6] = value
    for function in (whittaker_smooth, whittaker_posterior):
        with pytest.raises(ValueError, match=rf"{name}\[{series - 1}, 4(, 0)?\] is"):
            function(**arguments)
    assert whittaker_smooth(**arguments, check=False)[0].isfinite().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": -1}, "alpha is -1"),
        ({"alpha": (2, 0), "order": (1, 2)}, r"alpha\[1\] is 0"),
        ({"alpha": [[1.0] * 6] * 4}, "one alpha for each order"),
        ({"order": (1, 2)}, "one alpha for each order"),
        ({"order": 7}, "order is 7"),
        ({"order": 2.0}, "order is 2.0"),
        ({"weights": [1.0] * 6}, r"weights has shape \[6\]"),
        ({"times": [0, 1, 2, 2, 3, 4]}, r"times\[3\] is 2"),
        ({"times": [0, 1, 2]}, r"times has shape \[3\]"),
        ({"lengths": [1, 2]}, "lengths has shape"),
    ],
)
def test_bad_argument_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        whittaker_smooth(rand(4, 6, 2), **{"alpha": 1.0, **change})


def test_wrong_alpha_length_device_dtype_and_rank_are_named():
    y = rand(4, 6)
    with pytest.raises(ValueError, match="T − order"):
        whittaker_smooth(y, y)
    with pytest.raises(ValueError, match="weights is on meta"):
        whittaker_smooth(y, 1.0, weights=y.to("meta"))
    with pytest.raises(TypeError, match=r"y has dtype torch\.int64"):
        whittaker_smooth(y.long(), 1.0)
    with pytest.raises(ValueError, match="y has shape"):
        whittaker_smooth(y[None, None], 1.0)
    with pytest.raises(ValueError, match=r"weights\[0, 0\]"):
        select_alpha(y, weights=-y)
    with pytest.raises(ValueError, match="alpha is 0"):
        WhittakerSmoother(0)


def test_a_tiny_step_warns_only_where_precision_is_at_risk():
    y, times = rand(30), torch.arange(30.0).double()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        whittaker_smooth(y, 1.0, times=times + 1e5 * (times > 9), order=3)
        times[10] = 9.001
        whittaker_smooth(y, 1.0, times=times, order=2)
    with pytest.warns(RuntimeWarning, match="very uneven"):
        whittaker_smooth(y, 1.0, times=times, order=3)
