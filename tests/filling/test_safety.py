"""Nothing is lost, and a request that cannot work gets one message."""

import errno
import importlib.util
from dataclasses import replace

import pandas as pd
import pytest

from hpfilter_train.io import formats
from tests.helpers import hpfilter, refused


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("date,a\n1994-01-01,1\n2004-01-05,\n2024-01-09,3\n")
    return tmp_path / "in.csv"


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_the_input_is_never_overwritten(source, capsys, link):
    before, target = source.read_bytes(), source.with_name("link.csv") if link else source
    if link:
        getattr(target, link)(source)
    assert "would change the input" in refused(capsys, "fill", source, target, "--overwrite")
    assert source.read_bytes() == before


def test_an_output_is_replaced_only_on_request(source, capsys):
    (output := source.with_name("out.csv")).write_text("precious")
    assert "--overwrite" in refused(capsys, "fill", source, output)
    assert output.read_text() == "precious"
    assert hpfilter("fill", source, output, "--overwrite") == 0
    assert output.read_text().startswith("date,a")


def test_a_full_disk_leaves_the_old_output_and_no_scraps(source, capsys, monkeypatch):
    def write_half(sheet, path):
        path.write_text("date,")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(formats, "FORMATS", [replace(formats.FORMATS[0], write=write_half)])
    (output := source.with_name("out.csv")).write_text("precious")
    assert "No space left" in refused(capsys, "fill", source, output, "--overwrite")
    assert output.read_text() == "precious"
    assert sorted(source.parent.iterdir()) == [source, output]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.npz", "a.nc", "a.tif", "a.csv.gz", "a.zarr"])
def test_a_damaged_file_gets_one_message(source, capsys, name):
    source.with_name(name).write_bytes(b"\x1f\x8b\x08 not what it claims")
    assert f"Cannot read {name}" in refused(capsys, "fill", name, f"out_{name}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in.csv out.csv --every 1s", "limit"),
        ("in.csv out.csv --every 5", "such as"),
        ("in.csv out.csv --max-gap soon", "--max-gap"),
        ("in.csv out.csv --alpha -1", "above 0"),
        ("in.csv out.csv --order 9", "1, 2, 3"),
        ("in.csv out.csv --channels b", "They have: date, a"),
        ("in.csv out.csv --clear 4", "--quality"),
        ("in.csv out.csv --samples 3 --smooth", "experiment=variational"),
        ("in.csv out.csv --model nowhere", "does not exist"),
        ("in.csv out.csv --device abacus", "Cannot use the device"),
        ("in.csv out.csv --where __import__('os')", "Cannot read the condition"),
        ("in.csv out.doc", ".parquet"),
        ("in.csv out.nc", "cannot be written as"),
        ("in.csv nowhere/out.csv", "folder does not exist"),
        ("absent.csv out.csv", "does not exist"),
    ],
)
def test_a_mistake_names_its_remedy_and_writes_nothing(source, capsys, words, message):
    assert message in refused(capsys, "fill", *words.split())
    assert list(source.parent.iterdir()) == [source]


def test_a_missing_library_names_the_extra(source, capsys, monkeypatch):
    source.with_name("in.nc").touch()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert ".[geo]" in refused(capsys, "fill", "in.nc", "out.nc")


def test_a_partitioned_folder_is_one_input_and_no_output(source, capsys):
    frame = pd.DataFrame({"site": [*"aaabbb"], "t": [1, 2, 3] * 2, "x": [1, None, 3, 10, None, 30]})
    frame.to_parquet("parts", partition_cols=["site"])
    assert hpfilter("fill", "parts", "out.parquet") == 0
    assert pd.read_parquet("out.parquet")["x"].round(6).tolist() == [1, 2, 3, 10, 20, 30]
    assert "would change the input" in refused(capsys, "fill", "parts", "parts/out.parquet")
    assert "is a folder" in refused(capsys, "fill", source, "parts", "--overwrite")
