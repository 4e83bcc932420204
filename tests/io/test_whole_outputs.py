"""Nothing is dropped on the way out, all that stays empty is counted, and limits are met before the work."""

import gzip
import multiprocessing
import os
import signal
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from distributed import LocalCluster
from openpyxl.comments import Comment

from hpfilter_train import InputError
from hpfilter_train.atomic import staging
from hpfilter_train.data import load_file
from hpfilter_train.filling import files
from hpfilter_train.io import text
from hpfilter_train.io.cubes import blocks, classic_netcdf, running
from hpfilter_train.io.formats import excel
from tests.helpers import cube, fill, refused
from tests.io.rasters import DAYS, LINEAR, truth, write_raster
from tests.io.tables import STRAIGHT, filled_text, saved, table_of


@pytest.fixture
def workbook(tmp_path):
    """As a spreadsheet saves it: each formula has a result, which is 32 beside the gap."""
    book = openpyxl.Workbook()
    page = book.active
    page.append(["Station report"])
    page.append(["t", "celsius", "fahrenheit"])
    for row, level in enumerate([10, 11, None, 13, "=B6*9", 15], 3):
        page.append([row, level, f"=B{row}*1.8+32"])
    page["B4"].comment = Comment("checked", "me")
    page["B5"].number_format = "0.0"
    book.create_sheet("notes")["A1"] = "=SUM(Sheet!B3:B8)"
    book.save(tmp_path / "plain.xlsx")
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(tmp_path / "in.xlsx", "w") as computed:
        for name in plain.namelist():
            computed.writestr(name, plain.read(name).replace(b"<v />", b"<v>32</v>").replace(b"<v></v>", b"<v>32</v>"))
    return tmp_path / "in.xlsx"


def test_a_workbook_comes_back_whole_and_its_formulas_feed_nothing(workbook):
    assert table_of(workbook).channels == ["celsius"]
    book = openpyxl.load_workbook(fill(workbook, *STRAIGHT, "--flag", output="out.xlsx"))
    page = book["Sheet"]
    assert [cell.value for cell in page["B"][2:]] == [10, 11, pytest.approx(12), 13, "=B6*9", 15]
    assert [cell.value for cell in page["D"][1:]] == ["celsius_filled", False, False, True, False, False, False]
    assert (page["A1"].value, page["C5"].value) == ("Station report", "=B5*1.8+32")
    assert (page["B4"].comment.text, page["B5"].number_format) == ("checked", "0.0")
    assert book["notes"]["A1"].value == "=SUM(Sheet!B3:B8)"


def test_a_grid_goes_into_a_new_worksheet_of_the_workbook(workbook):
    book = openpyxl.load_workbook(fill(workbook, *STRAIGHT, "--every", 0.5, output="out.xlsx"))
    assert (book.sheetnames, book.active.max_row, book["Sheet"]["B5"].value) == (["filled", "Sheet", "notes"], 12, None)


@pytest.mark.parametrize(("times", "every"), [(("2000", "2001", "2003"), "1Y"), (("0.1", "0.3", "0.7"), 0.2)])
def test_a_grid_keeps_years_and_every_digit_of_an_observation(tmp_path, times, every):
    rows = [f"{time},5412345.00034192{digit}" for time, digit in zip(times, "128", strict=True)]
    source = "\n".join(["year,a", *rows])
    result = filled_text(tmp_path, source, "--every", every).split()
    assert [*result[1:3], result[4]] == rows
    typed = pd.read_parquet(fill(saved(tmp_path, source), *STRAIGHT, "--every", every, output="out.parquet"))
    assert typed["year"][0] == float(times[0])


def test_the_closing_count_names_each_series_and_column_that_stays_empty(tmp_path, capsys):
    source = "site,t,a,b\nA,1,1,1\nA,2,2,\nA,3,3,3\nB,1,,7\nB,2,8,8\nB,3,9,9\n"
    filled_text(tmp_path, source, "--channels", "a", "--inside")
    assert capsys.readouterr().out.splitlines() == [
        "Still empty: 1 in 'a' (series B), 1 in 'b' (no channel).",
        "2 series, 0 cells filled (2 cells stay empty).",
    ]


def test_the_closing_count_names_a_cube_s_other_variables_and_groups(tmp_path, capsys):
    gappy = ("time", [1, np.nan, 3])
    xr.Dataset({"a": gappy, "b": gappy}).to_netcdf(tmp_path / "in.nc")
    xr.Dataset({"c": gappy}).to_netcdf(tmp_path / "in.nc", "a", group="deep")
    fill(tmp_path / "in.nc", "--channels", "a", *LINEAR, output="out.nc")
    assert "Still empty: 1 in 'b' (no channel), 1 in 'c' (group /deep)." in capsys.readouterr().out


@pytest.mark.parametrize("name", ["in.csv.gz", "in.xlsx"])
def test_a_file_that_unpacks_beyond_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text, "ALWAYS_UNPACKED", 1 << 16)
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(b"0" * 1_000_000))
    with zipfile.ZipFile(tmp_path / "in.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 1_000_000)
    with pytest.raises(InputError, match=f"{name} unpacks to over"):
        table_of(tmp_path / name)


@pytest.mark.parametrize(("most", "flags"), [(2, ()), (8, ("--every", 0.25))])
def test_too_many_rows_for_a_worksheet_are_refused_before_the_fill(tmp_path, capsys, monkeypatch, most, flags):
    monkeypatch.setattr(excel, "MOST_ROWS", most)
    monkeypatch.delattr(files, "prepare_job")
    source = saved(tmp_path, "t,a\n1,1\n2,\n3,3\n")
    assert f"the output has {most + 1} of" in refused(capsys, "fill", source, tmp_path / "out.xlsx", *flags)


def killed_while_writing(target):
    with staging(target, target.parent) as folder:
        (folder / "half").touch()
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_job_s_folder_is_removed_and_a_running_one_s_is_not(tmp_path):
    job = multiprocessing.get_context("fork").Process(target=killed_while_writing, args=[tmp_path / "a.nc"])
    job.start()
    job.join()
    assert len(list(tmp_path.iterdir())) == 1
    with staging(tmp_path / "b.nc", tmp_path) as running_job:
        (running_job / "half").touch()
        with staging(tmp_path / "c.nc", tmp_path) as own:
            assert set(tmp_path.iterdir()) == {running_job, own}


def test_only_the_caller_writes_netcdf_and_a_cluster_must_have_the_package(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 600)
    cube().drop_vars("SCL").to_netcdf(source := tmp_path / "in.nc")
    local = xr.load_dataset(fill(source, *LINEAR, "--flag", output="local.nc"))
    settings = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=2, **settings) as cluster:
        flags = (*LINEAR, "--flag", "--scheduler", cluster.scheduler_address)
        xr.testing.assert_identical(xr.load_dataset(fill(source, *flags, output="remote.nc")), local)
        assert not [name for name in cluster.scheduler.task_prefixes if "store" in name]
        monkeypatch.setattr(running, "_ON_WORKERS", "a_package_that_is_absent")
        assert "lacks a package" in refused(capsys, "fill", source, tmp_path / "out.nc", *flags)


def test_a_large_classic_file_that_is_cut_short_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(classic_netcdf, "SMALL", 1000)
    xr.Dataset({"a": ("time", np.ones(5000))}).to_netcdf(source := tmp_path / "in.nc", format="NETCDF3_64BIT")
    classic_netcdf.require_complete(source)
    source.write_bytes(source.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        classic_netcdf.require_complete(source)


@pytest.mark.parametrize(
    ("folders", "is_mixed"), [(("", ""), True), (("a_N0300_R1", "a_N0400_R1"), True), (("a_N0500_R1",) * 2, False)]
)
def test_sentinel_2_scenes_with_and_without_the_offset_are_not_mixed(tmp_path, folders, is_mixed):
    for step, (folder, day) in enumerate(zip(folders, (date(2021, 12, 1), date(2022, 2, 1)), strict=True)):
        scene = tmp_path / (folder and f"S2A_{day:%Y%m%d}_{folder}")
        for band in ("B04", "AOT", "WVP"):
            write_raster(scene / f"T33UVP_{day:%Y%m%d}T100031_{band}_20m.tif", truth(500, step), 0)
        write_raster(scene / "MSK_CLDPRB_20m.tif", truth(0, 0), 0)
    if is_mixed:
        with pytest.raises(InputError, match=r"add 1000 .* harmonised=True"):
            load_file(tmp_path)
    assert load_file(tmp_path / "**" / "*_20m.tif", harmonised=is_mixed).channels == ("B04",)


@pytest.mark.parametrize(
    ("names", "channels"), [(("ST_B10", "ST_TRAD", "ST_EMIS", "ST_QA"), ("ST_B10",)), (("AOT",), ("AOT",))]
)
def test_what_only_comes_with_the_bands_is_no_channel(tmp_path, names, channels):
    xr.Dataset(dict.fromkeys(names, ("time", [1.0, 2, 3]))).to_netcdf(tmp_path / "in.nc")
    assert load_file(tmp_path / "in.nc").channels == channels


def test_the_scale_of_mod13_is_a_divisor(tmp_path):
    for day in DAYS:
        cells = np.full((2, 2), 5000, np.int16)
        write_raster(tmp_path / "in" / f"{day}.tif", cells, -3000, describe=lambda file: setattr(file, "scales", [1e4]))
    np.testing.assert_allclose(load_file(tmp_path / "in").values, 0.5)
    np.testing.assert_allclose(xr.load_dataset(fill(tmp_path / "in", *LINEAR, output="out.nc"))["band1"], 0.5)
