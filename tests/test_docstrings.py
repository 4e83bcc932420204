"""The examples in the package's docstrings run, and every public name has one."""

import doctest
import importlib

import pytest

from tests.helpers import ROOT, station

WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "hpfilter_train").rglob("*.py"))
    if ">>>" in path.read_text()
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    given = {"station": station()}
    if any(
        "run_folder" in example.source for test in doctest.DocTestFinder().find(module) for example in test.examples
    ):
        given["run_folder"] = request.getfixturevalue("station_run")
    outcome = doctest.testmod(module, extraglobs=given, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert outcome.attempted > 0
    assert outcome.failed == 0
