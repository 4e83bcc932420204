"""A model on data that are unlike its training data gives way to the fill without training."""

import warnings

import numpy as np
import pandas as pd
import pytest

from hpfilter_train import fill, load_model
from hpfilter_train.data import make_synthetic
from hpfilter_train.errors import InputError
from hpfilter_train.filling.model_check import ModelCheck
from tests.helpers import hpfilter, station
from tests.version2.inputs import STORED, TO_FILL

UNLIKE = {
    "kelvin": (lambda frame: frame.assign(temp=frame["temp"] + 273.15), "'temp' runs from 2"),
    "fahrenheit": (lambda frame: frame.assign(temp=frame["temp"] * 1.8 + 32), "'temp' runs from"),
    "tiny": (lambda frame: frame.assign(rh=frame["rh"] / 1e4), "'rh' runs from 0.00"),
    "ten minutes": (
        lambda frame: frame.assign(time=pd.date_range("2024-03-01", periods=len(frame), freq="10min")),
        "step is 10 minutes, against 1 hour",
    ),
}


@pytest.fixture(params=["new", "table_alone", "table_blend"])
def model_and_data(request):
    if request.param == "new":
        return load_model(request.getfixturevalue("station_run")), station(300, 1)
    return load_model(STORED / request.param), pd.read_csv(TO_FILL["table"], parse_dates=["time"])


@pytest.mark.parametrize("case", UNLIKE)
def test_other_units_or_another_step_get_the_fill_without_training(model_and_data, case):
    (model, frame), (change, cause) = model_and_data, UNLIKE[case]
    frame = change(frame)
    with pytest.warns(UserWarning, match=f"{cause}.*fill without training is used"):
        result = fill(frame, model, covariates="sun", interval=0.9)
    pd.testing.assert_frame_equal(result, fill(frame, covariates="sun", interval=0.9))
    with pytest.raises(InputError, match=f"{cause}.*Convert them.*leave out network_only"):
        fill(frame, model, covariates="sun", network_only=True)


def test_data_of_the_same_kind_keep_the_model_s_fill(model_and_data):
    model, frame = model_and_data
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*unlike the model")
        result = fill(frame, model, covariates="sun")
    assert not result.equals(fill(frame, covariates="sun"))


def test_a_shift_within_the_training_range_shows_on_hidden_cells(station_run):
    frame = station(1500, 1)
    frame["temp"] = np.random.default_rng(0).permutation(frame["temp"])
    with pytest.raises(InputError, match=r"interval covers \d+% of 'temp'"):
        fill(frame, station_run, network_only=True)


@pytest.mark.parametrize(("channels", "is_refused"), [(10, True), (100, False)])
def test_one_channel_of_a_wide_table_may_miss_by_chance(monkeypatch, channels, is_refused):
    monkeypatch.setattr(ModelCheck, "_low_coverage", lambda *_: {"v0": 0.6})
    check = ModelCheck(model=None, combiner=None, blend=None, kinds=None, needed_by="network_only")
    assert bool(check._misses(make_synthetic(1, 100, channels))) == is_refused


@pytest.mark.parametrize(("bias", "is_used"), [(0.0, True), (0.5, False)])
def test_on_24_rows_a_model_is_used_only_if_it_wins_on_hidden_cells(monkeypatch, bias, is_used):
    model = load_model(STORED / "table_alone")
    frame, truth = station(24, 1), station(24, 1, gaps=0)[["temp", "rh"]]
    answer = model.profile.normalization.apply(truth.to_numpy()) + bias
    monkeypatch.setattr(model, "reconstruct", lambda series: np.broadcast_to(answer, series.values.shape))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = fill(frame, model, covariates="sun")[["temp", "rh"]]
    assert any("24 steps, against" in str(warning.message) for warning in caught) != is_used
    np.testing.assert_allclose(result, truth if is_used else fill(frame, covariates="sun")[["temp", "rh"]], atol=1e-4)


def test_independent_series_are_each_checked_alone(station_run):
    usual, other = station(200, 1).assign(id="a"), UNLIKE["kelvin"][0](station(300, 2)).assign(id="b")
    with pytest.warns(UserWarning, match="fill without training is used"):
        both = fill(pd.concat([usual, other], ignore_index=True), station_run, independent=True)
    expected = [fill(usual, station_run, independent=True), fill(other, covariates="sun", independent=True)]
    np.testing.assert_allclose(both["temp"], pd.concat(expected)["temp"], rtol=1e-5)


def test_the_command_says_which_fill_it_used(station_run, tmp_path, capsys):
    UNLIKE["kelvin"][0](station(100)).to_csv(tmp_path / "in.csv", index=False)
    assert hpfilter("fill", tmp_path / "in.csv", tmp_path / "out.csv", "--model", station_run) == 0
    assert "The fill without training is used instead." in capsys.readouterr().err
