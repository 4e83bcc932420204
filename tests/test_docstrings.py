"""The examples in the package's docstrings run, and every public name has one."""

import doctest
import importlib

import pytest
import torch

from hpfilter_train.data import make_synthetic
from hpfilter_train.data.profile import Profile
from hpfilter_train.models.features import describe
from hpfilter_train.models.reconstructor import example_batch
from tests.helpers import ROOT, station

WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "hpfilter_train").rglob("*.py"))
    if ">>>" in path.read_text()
]


def head_inputs(series, steps, channels, width):
    profile = Profile.fit(make_synthetic(series, steps, channels), steps)
    return torch.zeros(series, steps, width), describe(example_batch(profile, series, steps), profile)


@pytest.mark.parametrize("package", ["", ".data", ".filters", ".methods", ".models", ".training"])
def test_every_public_name_has_an_example(package):
    module = importlib.import_module(f"hpfilter_train{package}")
    assert [name for name in module.__all__ if ">>>" not in (getattr(module, name).__doc__ or "")] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    given = {"station": station(), "head_inputs": head_inputs}
    if any(
        "run_folder" in example.source for test in doctest.DocTestFinder().find(module) for example in test.examples
    ):
        given["run_folder"] = request.getfixturevalue("station_run")
    outcome = doctest.testmod(module, extraglobs=given, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert outcome.attempted > 0
    assert outcome.failed == 0
