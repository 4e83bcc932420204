"""examples/crop_classifier.py, on made-up fields."""

import re

import numpy as np
import pytest
import torch

from examples import crop_classifier as example


@pytest.fixture
def fields(tmp_path):
    """Two crops that green at different times, on uneven dates, with clouds, an empty field and one rare crop."""
    rng = np.random.default_rng(0)
    days, late = np.cumsum(rng.integers(5, 20, 16)), np.arange(101) % 2
    greenness = np.exp(-(((days - 70 - 60 * late[:, None]) / 30) ** 2))
    values = greenness[..., None] * [1, -300] + 0.05 * rng.normal(size=(101, 16, 2))
    values[rng.random((101, 16)) < 0.2], values[0], values[1, :, 0] = np.nan, np.nan, np.nan
    labels = np.array(["wheat", "maize"])[late]
    labels[-1] = "rye"
    np.savez(tmp_path / "fields.npz", values=values, time=np.datetime64("2024-03-01") + days, labels=labels)
    return str(tmp_path / "fields.npz")


def test_each_front_tells_two_crops_apart(fields, capsys):
    example.main([fields, "--seeds", "2", "--epochs", "5"])
    printed = capsys.readouterr().out
    assert printed.startswith("100 fields of 2 crops")
    assert [float(found) > 85 for found in re.findall(r"([\d.]+)%", printed)] == [True] * 3, printed


def test_the_labels_alone_train_alpha_and_the_weights(fields):
    torch.manual_seed(0)
    values, times, labels = example.load(fields)
    front = example.Smoothing(2, times, weighing=True)
    before = [parameter.clone() for parameter in (front.smoother.log_alpha, front.weigh[2].bias)]
    example.train(example.Classifier(front, 2, len(times), 2), example.on_own_dates(values, times, labels, 0.5), 1)
    # Weight decay alone would move neither this far.
    assert (front.smoother.log_alpha - before[0]).abs().min() > 1e-3
    assert (front.weigh[2].bias - before[1]).abs().min() > 1e-4


def test_a_file_without_labels_is_refused(tmp_path):
    np.savez(tmp_path / "bare.npz", values=np.ones((3, 4, 1)), time=np.arange(4))
    with pytest.raises(SystemExit, match="lacks labels"):
        example.main([str(tmp_path / "bare.npz")])
