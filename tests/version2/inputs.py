"""The stored files that the runs of format 2 fill, in the forms that the commands and an export take."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xarray as xr

STORED = Path(__file__).parent
TRAINED_ON = {"table": STORED / "station.csv", "cube": STORED / "cube.nc"}
TO_FILL = {"table": STORED / "new_station.csv", "cube": STORED / "new_cube.nc"}
CHANNELS = {"table": ["temp", "rh"], "cube": ["red", "nir"]}
FLAGS = {"table": ["--covariates", "sun"], "cube": ["--quality", "SCL", "--clear", "4,5"]}


def cells(path, names):
    """`[series, time, name]` of a table or cube."""
    if path.suffix == ".csv":
        return pd.read_csv(path)[names].to_numpy("f4")[None]
    values = xr.load_dataset(path)[names].to_array().transpose("y", "x", "date", "variable").to_numpy()
    return values.reshape(-1, *values.shape[2:]).astype("f4")


def export_arguments(kind):
    path = TO_FILL[kind]
    values = cells(path, CHANNELS[kind])
    if kind == "table":
        dates = pd.read_csv(path, parse_dates=["time"])["time"].to_numpy()
        covariates = [cells(path, ["sun"])]
    else:
        dates = xr.load_dataset(path)["date"].to_numpy()
        values = np.where(np.isin(cells(path, ["SCL"]), [4, 5]), values, np.nan)
        covariates = []
    days = (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return [torch.tensor(one) for one in (values, np.tile(days, (len(values), 1)), *covariates)]
