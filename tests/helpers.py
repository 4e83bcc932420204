"""Small data sets, and the two commands as functions."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hpfilter_train.cli import main as command
from hpfilter_train.cli import train as training

ROOT = Path(__file__).parents[1]
QUICK = [
    *("trainer=cpu", "trainer.max_epochs=2", "trainer.enable_progress_bar=false", "logger=none"),
    *("data.steps_per_epoch=3", "data.batch_size=4", "encoder.width=8"),
]
STACKED = {"experiment=sensors", "experiment=satellite", "experiment=sentinel2"}
SYNTHETIC = ["experiment=synthetic", "data.series=12", "data.length=40", "data.channels=2"]


def arguments(*overrides):
    """Later overrides replace earlier ones of the same key."""
    # One fold of the blend is enough to run all of its code.
    named = {str(one) for one in overrides if str(one).startswith("experiment=")}
    rounds = ["data.blend_rounds=1"] if named <= STACKED else []
    return list({str(one).partition("=")[0]: str(one) for one in (*QUICK, *rounds, *overrides)}.values())


def train(folder, *overrides):
    return training.main(arguments(f"hydra.run.dir={folder}", *overrides))


def train_command(*overrides):
    return [sys.executable, str(ROOT / "train.py"), *sorted(arguments(*overrides), key=lambda one: one[0] != "-")]


def train_apart(*overrides, **options):
    """In a process of its own."""
    return subprocess.run(train_command(*overrides), capture_output=True, text=True, timeout=300, **options)


def read_json(path):
    return json.loads(Path(path).read_text())


def hpfilter(*words):
    return command.main(list(map(str, words)))


def fill(source, *flags, output="filled.csv"):
    target = Path(source).parent / output
    assert hpfilter("fill", source, target, "--overwrite", *flags) == 0
    return target


def refused(capsys, *words):
    """The message of a command that must fail."""
    capsys.readouterr()
    assert hpfilter(*words) == 1
    error = capsys.readouterr().err
    assert error.count("Error:") == 1
    assert "Traceback" not in error
    return error


def station(rows=400, seed=0, gaps=0.15):
    """Hourly temperature and humidity with gaps, and a covariate."""
    rng = np.random.default_rng(seed)
    sun = np.sin(2 * np.pi * np.arange(rows) / 24) + np.sin(np.arange(rows) / 17)
    noisy = sun[:, None] * [5, -12, 100] + [15, 60, 400] + rng.normal(0, [0.3, 1, 5], (rows, 3))
    frame = pd.DataFrame(np.where(rng.random((rows, 3)) < gaps, np.nan, noisy).round(2), columns=["temp", "rh", "sun"])
    frame.insert(0, "time", pd.date_range("2024-03-01", periods=rows, freq="h"))
    return frame


def cube(shape=(30, 6, 5), seed=0):
    """Scaled 16-bit bands with nodata, a scene classification and a CRS."""
    import rioxarray  # noqa: F401
    import xarray as xr

    rng = np.random.default_rng(seed)
    days = rng.choice([5, 5, 10], shape[0]).cumsum()
    dims, season = ("date", "y", "x"), np.sin(days / 30)[:, None, None]
    attrs = {"_FillValue": np.int16(-9999), "scale_factor": 1e-4, "add_offset": 0.0, "long_name": "reflectance"}

    def band(level):
        values = level + 900 * season + rng.normal(0, 40, shape)
        return dims, np.where(rng.random(shape) < 0.2, -9999, values).astype(np.int16), dict(attrs)

    classes = rng.choice(np.array([4, 4, 5, 9], np.uint8), shape)
    coords = {
        "date": np.datetime64("2021-01-01", "ns") + days * np.timedelta64(1, "D"),
        "y": 5e6 - 20.0 * np.arange(shape[1]),
        "x": 4e5 + 20.0 * np.arange(shape[2]),
    }
    variables = {"red": band(1500), "nir": band(4000), "SCL": (dims, classes)}
    return xr.Dataset(variables, coords, {"title": "forest"}).rio.write_crs("EPSG:32633")
