import numpy as np
import pandas as pd
import pytest

from hpfilter_train import load_model
from tests.helpers import fill, hpfilter, read_json, refused, station, train


def test_the_model_beats_linear_interpolation_on_another_file(station_run, tmp_path):
    truth, gappy = station(2000, 1, gaps=0), station(2000, 1)
    gappy[["sun", "rh", "time", "temp"]].rename(columns=str.upper).to_csv(tmp_path / "in.csv", index=False)
    result = pd.read_csv(fill(tmp_path / "in.csv", "--model", station_run, "--std"))
    gaps, errors = gappy["temp"].isna(), (result["TEMP"] - truth["temp"]).abs()
    assert errors[gaps].mean() < (gappy["temp"].interpolate(limit_direction="both") - truth["temp"]).abs()[gaps].mean()
    assert 0.88 < (errors <= 1.96 * result["TEMP_std"])[gaps].mean() < 0.99
    assert errors[~gaps].max() == 0
    assert result["SUN"].isna().equals(gappy["sun"].isna())


def test_python_gives_what_the_command_gives_and_leaves_its_input_alone(station_run, tmp_path):
    frame = station(100).assign(note="x").set_index("time")[::-1]
    frame.to_csv(tmp_path / "in.csv")
    before, result = frame.copy(), load_model(station_run).fill(frame, flag=True)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(result[frame.columns].mask(frame.isna()), frame)
    np.testing.assert_allclose(result["rh"], pd.read_csv(fill(tmp_path / "in.csv", "--model", station_run))["rh"])
    assert len(load_model(station_run).fill(frame, every="30min").loc["2024-03-02"]) == 48


@pytest.mark.parametrize("rows", [1, 2, 3, 17000])
def test_any_length_works(station_run, rows):
    frame = station(rows, gaps=0.1 * (rows > 3))
    assert load_model(station_run).fill(frame, smooth=True)["temp"].sub(frame["temp"]).abs().mean() < 3


def test_a_missing_channel_is_named(station_run, tmp_path, capsys):
    station().drop(columns="rh").to_csv(tmp_path / "in.csv", index=False)
    assert "needs rh" in refused(capsys, "fill", tmp_path / "in.csv", tmp_path / "out.csv", "--model", station_run)


def test_evaluate_on_the_training_file_repeats_the_run_s_test(station_run, capsys):
    assert hpfilter("evaluate", station_run, station_run.parent / "station.csv") == 0
    printed, metrics = capsys.readouterr().out, read_json(station_run / "metrics.json")
    assert "the run's own test cells" in printed
    overall = next(line for line in printed.splitlines() if line.startswith("all")).split()[1:5]
    assert list(map(float, overall)) == pytest.approx(
        [metrics[f"{key}/mae"] for key in ("test", "baseline/blend", "baseline/whittaker", "baseline/linear")], abs=1e-4
    )
    assert all(word in printed for word in ("temp", "rh", "gap in steps", "3 to 4", "covers"))


@pytest.mark.parametrize("bound", [(), ("head.particles=3", "head.renyi=0.5")])
def test_a_variational_model_draws_curves_through_the_observations(tmp_path, bound):
    frame = pd.concat(station(rows, rows).assign(id=rows) for rows in (40, 90, 150))
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert (
        train(tmp_path / "run", "experiment=variational", "data=sensors", f"data.path={tmp_path / 'in.csv'}", *bound)
        == 0
    )
    first, again, other = (
        pd.read_csv(fill(tmp_path / "in.csv", "--model", tmp_path / "run", "--samples", 20, "--seed", seed)).filter(
            like="temp_sample"
        )
        for seed in (0, 0, 1)
    )
    gaps = frame["temp"].isna().to_numpy()
    assert first.shape[1] == 20
    assert (first[~gaps].to_numpy() == frame["temp"].to_numpy()[~gaps, None]).all()
    assert (first[gaps].std(axis=1) > 0.1).all()
    assert first.equals(again)
    assert not first.equals(other)


def test_a_channel_that_is_never_shown_is_filled_only_on_request_and_counted_so(station_run, tmp_path, capsys):
    station(60).assign(rh=np.nan).to_csv(tmp_path / "in.csv", index=False)
    for flags, empty in (((), 1), (("--fill-absent",), 0)):
        output = tmp_path / f"out{empty}.csv"
        assert hpfilter("fill", tmp_path / "in.csv", output, "--model", station_run, *flags) == 0
        assert pd.read_csv(output)["rh"].isna().mean() == empty
        assert ("series left empty" in capsys.readouterr().out) == bool(empty)


def test_a_stack_fills_a_dead_sensor_from_the_stations_beside_it(station_run, tmp_path):
    whole = station(60)
    noise = np.random.default_rng(0).normal(0, 0.2, (5, len(whole)))
    stations = [whole.assign(id=name, rh=whole["rh"] + own) for name, own in zip("abcde", noise, strict=True)]
    pd.concat([*stations, whole.assign(id="dead", rh=np.nan)]).to_csv(tmp_path / "in.csv", index=False)
    result = pd.read_csv(fill(tmp_path / "in.csv", "--model", station_run, "--fill-absent", "--interval", 0.95))
    dead, truth = result[result["id"] == "dead"], whole["rh"].to_numpy()
    assert np.nanmean(np.abs(dead["rh"].to_numpy() - truth)) < 0.2
    assert (dead["rh_upper"] - dead["rh_lower"]).between(0.5, 2).all()
