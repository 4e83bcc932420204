"""A model remembers kinds and bounds, and so does its export."""

import numpy as np
import pandas as pd
import pytest
import torch

from hpfilter_train import fill, load_model
from tests.helpers import hpfilter, station, train

CHANNELS = ["wd", "kwh", "rain", "mode", "rh"]


def weather(rows, seed):
    rng = np.random.default_rng(seed)
    wave = np.sin(np.arange(rows) / 9)
    whole = {
        "wd": (30 * wave + rng.normal(0, 2, rows)) % 360,
        "kwh": 1000 + (1.2 + wave).cumsum(),
        "rain": np.where(wave > 0.9, rng.uniform(1, 3, rows), 0),
        "mode": np.array([3, 95, 45])[np.arange(rows) // 7 % 3],
        "rh": np.minimum(100, 95 + 20 * wave),
    }
    truth = pd.DataFrame(whole, pd.date_range("2024-03-01", periods=rows, freq="h", name="time"))
    gaps = rng.random(truth.shape) < 0.25
    gaps[[0, -1]] = False
    return truth.mask(gaps), truth


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    weather(500, 0)[0].to_csv(folder / "in.csv")
    data = [f"data.path={folder / 'in.csv'}", "data.kind=mode=code", "data.bounds=rh=80:100"]
    with pytest.warns(UserWarning, match="below its bound of 80"):
        assert train(folder / "run", "experiment=sensors", *data) == 0
    return folder / "run"


def assert_possible(result, data, truth):
    assert ((result["wd"] - truth["wd"] + 180) % 360 - 180).abs().max() < 30
    assert result["wd"].between(0, 360).all()
    assert result["kwh"].is_monotonic_increasing
    assert (result["rain"][truth["rain"].rolling(9, center=True).max() == 0] == 0).all()
    assert set(result["mode"]) == {3, 45, 95}
    assert result["rh"][data["rh"].isna()].agg(["min", "max"]).tolist() == pytest.approx([80, 100], abs=0.5)
    assert result["rh"].max() <= 100


@pytest.mark.filterwarnings("ignore:.*below its bound")
def test_a_model_remembers_what_was_given_and_guessed(run):
    model = load_model(run)
    # Too short for the total to be guessed anew.
    data, truth = weather(50, 1)
    assert list(model.channels) == CHANNELS
    result = model.fill(data, interval=0.9)
    assert_possible(result, data, truth)
    assert result["rh_upper"].max() <= 100
    assert model.fill(data, bounds="rh=0:")["rh"][data["rh"].isna()].min() < 79


def test_evaluate_scores_a_model_in_the_data_s_channels(run, capsys):
    assert hpfilter("evaluate", run, run.parent / "in.csv") == 0
    printed = capsys.readouterr()
    assert "As in training: wd is an angle" in printed.err
    (wind,) = [line.split() for line in printed.out.splitlines() if " wd " in line]
    assert float(wind[2]) < 10


@pytest.mark.filterwarnings("ignore:.*below its bound")
def test_an_export_keeps_the_kinds_and_bounds(run, tmp_path):
    assert hpfilter("export", run, tmp_path / "model.pt2", "--dtype", "float64") == 0
    data, truth = weather(120, 2)
    days = (data.index.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    program = torch.export.load(tmp_path / "model.pt2").module()
    result = program(torch.tensor(data.to_numpy()[None]), torch.tensor(days[None]))[0]
    assert_possible(pd.DataFrame(result.numpy(), data.index, CHANNELS), data, truth)
    np.testing.assert_allclose(result, load_model(run).fill(data, network_only=True), rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*below its bound")
@pytest.mark.parametrize("network_only", [False, True])
def test_a_model_keeps_the_sum_of_an_amount(run, network_only):
    data, truth = weather(1500, 3)
    gaps = data["rain"].isna()
    rain = load_model(run).fill(data, network_only=network_only)["rain"][gaps]
    assert rain.sum() == pytest.approx(truth["rain"][gaps].sum(), rel=0.15)
    # A network alone takes its share of wet steps from the run's few validation cells.
    assert (rain > 0).sum() == pytest.approx((truth["rain"][gaps] > 0).sum(), rel=0.25 if network_only else 0.15)


def test_a_kind_that_a_model_has_not_learned_is_filled_without_it(station_run):
    model = load_model(station_run)
    data = station(100)
    result, as_trained = model.fill(data, kind="rh=angle", std=True), model.fill(data, std=True)
    np.testing.assert_allclose(result["rh"], fill(data, kind="rh=angle", covariates="sun")["rh"])
    assert not result["rh"].equals(as_trained["rh"])
    pd.testing.assert_frame_equal(result[["temp", "temp_std"]], as_trained[["temp", "temp_std"]])
