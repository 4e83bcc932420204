"""What format version 1 gave. The files beside this one were written by commit 1c95484, and never change."""

import gzip
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

from hpfilter_train import load_model
from hpfilter_train.models.features import with_features
from hpfilter_train.models.reconstructor import example_batch
from tests.helpers import cube, fill, hpfilter

STORED = Path(__file__).parent
MODELS = dict(np.load(STORED / "models.npz"))
SMOOTHER = dict(np.load(STORED / "smoother.npz"))
EXPORTED = STORED / "models" / "conv-auto.ckpt"


def sites():
    return pd.read_csv(STORED / "sites.csv", parse_dates=["date"])


def run_export(path):
    site = sites().query("site == 'a'")
    days = (site["date"].to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    values, covariates = (torch.tensor(site[names].to_numpy("f4"))[None] for names in (["light", "temp"], ["rh"]))
    return torch.export.load(path).module()(values, torch.tensor(days)[None], covariates)[0].detach().numpy()


@pytest.mark.parametrize("name", MODELS)
def test_every_head_and_encoder(name):
    draws = {"samples": 2, "seed": 3} if "variational" in name else {}
    result = load_model(STORED / "models" / f"{name}.ckpt").fill(sites(), smooth=True, std=True, **draws)
    np.testing.assert_allclose(result.filter(regex="^(light|temp)"), MODELS[name], rtol=2e-4, atol=2e-3)


@pytest.mark.parametrize("name", ["conv_auto", "transformer_series", "gru_variational"])
def test_models_of_hourly_data(name):
    expected = pd.read_csv(STORED / f"{name}.csv")
    result = load_model(STORED / f"{name}.ckpt").fill(pd.read_csv(STORED / "input.csv"), smooth=True, std=True)
    np.testing.assert_allclose(result[expected.columns], expected, rtol=2e-4)


@pytest.mark.parametrize("flags", [key for key in SMOOTHER if not key.startswith("cube")])
def test_the_plain_smoother_on_a_table(tmp_path, flags):
    result = pd.read_csv(fill(shutil.copy(STORED / "sites.csv", tmp_path), "--kind", "plain", *flags.split()))
    result = result.filter(regex="^(light|temp|rh)")
    # The smoother's deviations are measured anew in each fill, and tests/methods checks their coverage.
    is_fill = ~result.columns.str.endswith("_std")
    np.testing.assert_allclose(result.loc[:, is_fill], SMOOTHER[flags][:, is_fill], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("case", [key for key in SMOOTHER if key.startswith("cube")])
def test_the_plain_smoother_on_a_cube(tmp_path, case):
    cube().to_netcdf(tmp_path / "cube.nc")
    result = xr.load_dataset(fill(tmp_path / "cube.nc", "--quality", "none", *case.split()[1:], output="filled.nc"))
    np.testing.assert_allclose(result["red"], SMOOTHER[case][0], rtol=1e-4)


def test_a_stored_export_still_runs(tmp_path):
    (tmp_path / "old.pt2").write_bytes(gzip.decompress((STORED / "export.pt2.gz").read_bytes()))
    np.testing.assert_allclose(run_export(tmp_path / "old.pt2"), np.load(STORED / "export.npy"), rtol=2e-4, atol=2e-3)


def test_a_new_export_gives_the_old_numbers_but_no_negative_light(tmp_path):
    assert hpfilter("export", EXPORTED, tmp_path / "new.pt2", "--smooth") == 0
    expected = np.load(STORED / "export.npy")
    assert expected[:, 0].min() < 0
    expected[:, 0] = expected[:, 0].clip(0)
    np.testing.assert_allclose(run_export(tmp_path / "new.pt2"), expected, rtol=2e-4, atol=2e-3)


def test_the_features_that_the_weights_depend_on():
    profile = replace(load_model(EXPORTED).profile, periods=(1.0, 7.0, 365.2425), seasonal=True)
    features = with_features(example_batch(profile, 2, 40), profile)["features"]
    np.testing.assert_allclose(features, np.load(STORED / "features.npy"), atol=1e-4)
