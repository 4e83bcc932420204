"""An output replaces only itself, and only once it is whole."""

import errno
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import netCDF4
import numpy as np
import pytest
import xarray as xr

from hpfilter_train import InputError, atomic
from hpfilter_train.io.cubes import containers
from hpfilter_train.io.cubes.rasters import writing
from hpfilter_train.io.destination import Destination
from hpfilter_train.io.layers import Layers
from hpfilter_train.io.options import ReadOptions
from tests.helpers import cube, fill, hpfilter, refused
from tests.io.rasters import CLOUDY, DAYS, LINEAR, files_in, read_raster, write_raster, write_scenes, write_stack

FIRST = f"{DAYS[0]}_B04.tif"


@pytest.fixture
def scenes(tmp_path):
    return write_scenes(tmp_path / "in", "{day}_{band}.tif", ["B04", "B08"])


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


@contextmanager
def files_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("layout", [{}, {"driver": "COG", "blocksize": 128, "compress": "none"}])
@pytest.mark.parametrize("short_by", [1, 300, 3000])
def test_a_geotiff_that_fails_at_its_end_leaves_the_old_one(tmp_path, capsys, monkeypatch, layout, short_by):
    source = write_stack(tmp_path / "in.tif", (8, 200), **layout)
    out = fill(source, *LINEAR, output="out.tif")
    before, write = contents(tmp_path), writing.write_geotiff

    def write_on_a_full_disk(*arguments):
        with files_up_to(out.stat().st_size - short_by):
            write(*arguments)

    monkeypatch.setattr(writing, "write_geotiff", write_on_a_full_disk)
    assert "Cannot write" in refused(capsys, "fill", source, out, *LINEAR, "--overwrite")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_a_cube_that_does_not_read_back_leaves_the_old_one(tmp_path, capsys, monkeypatch, name):
    cube((8, 3, 3)).drop_vars("SCL").to_netcdf(source := tmp_path / "in.nc")
    out = fill(source, *LINEAR, output=name)
    before, open_groups = contents(tmp_path), containers.open_groups

    def lose_cells(path, engine):
        if path.name == "out.zarr":
            (path / "nir" / "0.0.0").unlink()
        elif path.name == "out.nc":
            with netCDF4.Dataset(path, "a") as file:
                file["nir"][3, 1, 1] = 0
        return open_groups(path, engine)

    monkeypatch.setattr(containers, "open_groups", lose_cells)
    assert "does not read back" in refused(capsys, "fill", source, out, *LINEAR, "--overwrite")
    assert contents(tmp_path) == before


def test_a_folder_keeps_all_that_the_fill_does_not_write(tmp_path, scenes):
    out = fill(scenes, *LINEAR, output="out")
    whole = contents(out)
    unrelated = {"dem.tif": b"heights", "dem.tif.ovr": b"small heights", "old/2020.tif": b"last year", "a.txt": b"!"}
    stale = {FIRST: b"outdated", f"{FIRST}.ovr": b"outdated", f"{FIRST}.aux.xml": b"outdated"}
    (out / "old").mkdir()
    for name, text in (unrelated | stale).items():
        (out / name).write_bytes(text)
    fill(scenes, *LINEAR, output="out")
    assert contents(out) == whole | unrelated


def test_a_replaced_stack_loses_its_old_overviews_and_keeps_its_permissions(tmp_path):
    out = fill(write_stack(tmp_path / "in.tif"), *LINEAR, output="out.tif")
    out.chmod(0o640)
    (tmp_path / "out.tif.ovr").write_text("outdated")
    fill(tmp_path / "in.tif", *LINEAR, output="out.tif")
    assert (files_in(tmp_path), out.stat().st_mode & 0o777) == (["in.tif", "out.tif"], 0o640)


@pytest.mark.parametrize("name", ["out", "out.zarr", "out.nc"])
def test_a_link_is_followed(tmp_path, scenes, name):
    real = fill(scenes, *LINEAR, "--channels", "B04", output=f"real_{name}")
    (tmp_path / name).symlink_to(real)
    assert fill(scenes, *LINEAR, "--flag", output=name).is_symlink()
    assert (real / "filled" / FIRST).exists() if name == "out" else "B08_filled" in xr.load_dataset(real)


def test_the_current_folder_may_be_the_output_unless_it_is_the_input(tmp_path, scenes, monkeypatch, capsys):
    before = contents(scenes)
    monkeypatch.chdir(tmp_path)
    assert "--overwrite" in refused(capsys, "fill", "in", ".")
    assert hpfilter("fill", "in", ".", "--overwrite", *LINEAR) == 0
    assert sorted(os.listdir()) == [*before, "in"]
    monkeypatch.chdir(scenes)
    assert "would change the input" in refused(capsys, "fill", ".", ".", "--overwrite")
    assert contents(scenes) == before


def test_an_input_is_not_replaced_by_an_added_layer(tmp_path, scenes, capsys):
    source = shutil.move(scenes, tmp_path / "filled")
    before = contents(tmp_path)
    assert "would change the input" in refused(capsys, "fill", source, tmp_path, "--overwrite", "--flag", *LINEAR)
    assert contents(tmp_path) == before


def test_a_folder_that_is_no_store_is_not_replaced_by_one(tmp_path, scenes, capsys):
    write_raster(tmp_path / "out.zarr" / "dem.tif", np.ones((2, 2)))
    assert "would delete" in refused(capsys, "fill", scenes, tmp_path / "out.zarr", "--overwrite")


def test_a_failure_between_two_renames_restores_all_files(tmp_path, scenes, monkeypatch, capsys):
    out = fill(scenes, *LINEAR, output="out")
    before, rename = contents(out), atomic._rename

    def fail_late(staged, target):
        if target.parent.name == "filled" and str(DAYS[CLOUDY]) in target.name:
            raise OSError(errno.EIO, "Input/output error")
        rename(staged, target)

    monkeypatch.setattr(atomic, "_rename", fail_late)
    refused(capsys, "fill", scenes, out, "--overwrite", "--smooth", "--flag", *LINEAR)
    assert contents(out) == before
    assert not (out / "filled").exists()
    assert read_raster(out / FIRST).any()


class Note:
    def __init__(self, text):
        self.text = text

    def write(self, path, scheduler):
        if not path.suffix:
            path.mkdir()
            path /= "scene.tif"
        path.write_text(self.text)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["out.tif", "out"])
def test_of_several_jobs_with_one_output_only_one_succeeds(tmp_path, name, overwrite):
    (source := tmp_path / "in.tif").touch()
    jobs = {str(number): Destination(tmp_path / name, Layers(), overwrite) for number in range(4)}
    for job in jobs.values():
        job.check([source], ReadOptions())

    def run(text):
        try:
            jobs[text].write(Note(text))
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(4) as pool:
        failures = dict(zip(jobs, pool.map(run, jobs), strict=True))
    [winner] = [text for text, failure in failures.items() if failure is None]
    assert list(contents(tmp_path).values()) == [b"", winner.encode()]
    assert sum("another job" in str(failure) for failure in failures.values()) == 3
