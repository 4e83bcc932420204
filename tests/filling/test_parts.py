"""What a trained model shows of its inside: `--parts` and `embed`."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from lightning.pytorch import Trainer

from hpfilter_train import GapFiller, InputError, fill, load_model, whittaker_smooth
from hpfilter_train.data.batch import to_batch
from hpfilter_train.io.loaders import load_object
from hpfilter_train.training import ReconstructionData, ReconstructionModule
from tests import helpers
from tests.helpers import cube, station


def model_for(folder, data, head, **options):
    """A few large steps, after which each part differs from cell to cell."""
    torch.manual_seed(0)
    data = ReconstructionData(data, window=24, batch_size=4, **options)
    trainer = Trainer(max_steps=4, accelerator="cpu", barebones=True)
    trainer.fit(ReconstructionModule.for_data(data, head=head, lr=0.01), data)
    trainer.save_checkpoint(folder / "model.ckpt")
    return load_model(folder / "model.ckpt")


def test_the_written_weights_and_alphas_give_the_model_s_curve(tmp_path):
    frame = station(120)
    result = model_for(tmp_path, frame, "weights").fill(frame, parts=True, smooth=True)
    assert list(result.filter(like="temp_")) == ["temp_weight", "temp_alpha1", "temp_alpha2"]
    weights, first, second = (torch.tensor(result[name].to_numpy()) for name in result.filter(like="temp_"))
    assert second.std() > 0.01 * second.mean()
    assert ((weights == 0).numpy() == frame["temp"].isna()).all()
    y = torch.tensor(frame["temp"].to_numpy())
    curve = whittaker_smooth(y, [first[:-1], second[1:-1]], weights=weights, order=(1, 2))
    np.testing.assert_allclose(curve, result["temp"], atol=1e-3)


def test_a_stacked_fill_keeps_its_values_and_has_its_network_s_parts(station_run, tmp_path):
    frame = station(150, seed=2)
    frame.to_csv(tmp_path / "in.csv", index=False)
    stacked = pd.read_csv(helpers.fill(tmp_path / "in.csv", "--model", station_run, "--parts"))
    added = [f"{name}_{part}" for name in ("temp", "rh") for part in ("weight", "alpha", "prior")]
    assert list(stacked) == [*frame, *added]
    np.testing.assert_allclose(stacked[["temp", "rh"]], fill(frame, station_run)[["temp", "rh"]])
    np.testing.assert_allclose(stacked[added], fill(frame, station_run, network_only=True, parts=True)[added])
    for name in ("temp", "rh"):
        assert abs(stacked[f"{name}_prior"].mean() - frame[name].mean()) < 0.3 * frame[name].std()
        assert stacked[f"{name}_prior"].corr(frame[name]) > 0.5


def test_a_cube_gets_the_parts_of_its_pixels(tmp_path):
    bands = xr.decode_cf(cube())[["red", "nir"]]
    bands["red"].attrs["units"] = "1"
    model = model_for(tmp_path, bands, "prior")
    result = model.fill(bands.chunk(y=4), parts=True)
    pixel = model.fill(bands.isel(y=5, x=2, drop=True).to_dataframe()[["red", "nir"]], parts=True)
    for layer in ("red_weight", "red_alpha1", "nir_alpha2", "red_prior"):
        np.testing.assert_allclose(result[layer].isel(y=5, x=2), pixel[layer], rtol=1e-3)
        assert ("units" in result[layer].attrs) == (layer == "red_prior")


def test_an_angle_s_prior_is_in_degrees_and_a_channel_that_the_network_leaves_has_no_parts(tmp_path):
    frame = station(200)[["time", "temp"]].assign(wind=(200 + 10 * np.sin(np.arange(200) / 9)))
    model = model_for(tmp_path, frame, "prior", kind={"wind": "angle"})
    result = model.fill(frame, parts=True)
    assert result["wind_prior"].between(150, 250).all()
    assert (result["wind_weight"] > 0).all()
    as_plain = model.fill(frame, parts=True, kind={"wind": "plain"})
    assert as_plain.filter(like="wind_").isna().all(axis=None)
    pd.testing.assert_series_equal(as_plain["temp_weight"], result["temp_weight"])


def test_parts_are_refused_where_there_are_none(station_run, tmp_path):
    frame = station(100)
    for message, call in {
        "needs a trained model": lambda: fill(frame, parts=True),
        "own times": lambda: fill(frame, station_run, parts=True, every="2h"),
        "DirectHead sets no weights": lambda: model_for(tmp_path, frame, "none").fill(frame, parts=True),
        "unlike.*leave out parts": lambda: fill(frame.assign(temp=frame["temp"] + 273), station_run, parts=True),
        "already have 'rh_prior'": lambda: fill(frame.assign(rh_prior=1), station_run, parts=True),
        "rows and columns": lambda: GapFiller(station_run, parts=True).fit(frame),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def test_embed_gives_each_whole_series_in_the_data_s_order(station_run):
    model = load_model(station_run)
    series = np.stack([station(60, seed)[["temp", "rh", "sun"]] for seed in range(3)])
    times = station(60)["time"]
    together = model.embed(series, times=times)
    assert together.shape == (3, 60, 16)
    batch = to_batch(model.profile.prepare(load_object(station(60, 1), {"covariates": "sun"})))
    np.testing.assert_allclose(together[1], model.network.encode(batch)[0][0], atol=1e-4)

    long, short = station(60, 1).assign(site="b"), station(10, 2).assign(site="a")
    ragged = model.embed(pd.concat([long, short]), id="site")
    np.testing.assert_allclose(ragged[0], together[1], atol=1e-4)
    assert np.isfinite(ragged[1, :10]).all()
    assert np.isnan(ragged[1, 10:]).all()

    # A pixel without any observation keeps its place.
    pixels = np.concatenate([np.full_like(series[:1], np.nan), series]).reshape(2, 2, 60, 3)
    bands = {name: (("y", "x", "time"), pixels[..., index]) for index, name in enumerate(("temp", "rh", "sun"))}
    np.testing.assert_allclose(model.embed(xr.Dataset(bands, {"time": times.to_numpy()}))[1:], together, atol=1e-4)

    with pytest.raises(InputError, match="unlike the model's training data"):
        model.embed(series + 273, times=times)
    with pytest.raises(InputError, match="no option std"):
        model.embed(series, times=times, std=True)
