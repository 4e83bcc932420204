"""Every public name has an example that runs as pasted into a fresh Python, and the private examples run too."""

import doctest
import importlib
import tempfile

import pytest

from tests.helpers import ROOT

PACKAGES = ["", ".data", ".filters", ".methods", ".models", ".solver", ".training"]
MODULES = [importlib.import_module(f"hpfilter_train{package}") for package in PACKAGES]
PUBLIC = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "hpfilter_train").rglob("*.py"))
    if ">>>" in path.read_text()
]


def failures(tests):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    return sum(runner.run(test).failed for test in tests)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_example_runs_as_pasted(name, tmp_path, monkeypatch):
    current = tmp_path / "current"
    current.mkdir()
    monkeypatch.chdir(current)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert ">>>" in (PUBLIC[name].__doc__ or "")
    assert failures(doctest.DocTestFinder().find(PUBLIC[name], globs={})) == 0
    assert list(current.iterdir()) == [], "an example must not write over the reader's own files"


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_private_examples_run_in_their_module(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = tuple(f"{one.__module__}.{one.__name__}." for one in PUBLIC.values())
    tests = doctest.DocTestFinder().find(importlib.import_module(name))
    assert any(test.examples for test in tests)
    assert failures(test for test in tests if not f"{test.name}.".startswith(public)) == 0
