"""What Parquet and xlsx files hold beside their cells, and the verification that an output is complete."""

import bz2
import csv
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hpfilter_train import InputError
from hpfilter_train.io.formats import delimited, excel, npz, parquet
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.tables.table import Table
from tests.helpers import fill, refused
from tests.io.tables import STRAIGHT, saved, table_of


def filled_parquet(tmp_path, frame, *flags):
    return pd.read_parquet(fill(saved(tmp_path, frame, "in.parquet"), *STRAIGHT, *flags, output="out.parquet"))


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2020-01", periods=4, freq="M"),
        pd.period_range("2020", periods=4, freq="Y", name="year"),
        pd.date_range("2024-03-30", periods=4, freq="24h", tz="Europe/Berlin", name="time"),
        pd.to_timedelta([0, 1, 2, 3], "h"),
        pd.RangeIndex(10, 14, name="step"),
    ],
    ids=["months", "years", "zone", "durations", "range"],
)
def test_the_index_of_a_parquet_file_may_be_the_time(tmp_path, index):
    result = filled_parquet(tmp_path, pd.DataFrame({"a": [1, None, 3, 4]}, index))
    pd.testing.assert_frame_equal(result, pd.DataFrame({"a": [1.0, 2, 3, 4]}, index), check_freq=False)


@pytest.mark.parametrize("name", [None, "batch"])
def test_an_index_that_is_not_the_time_is_left_alone(tmp_path, name):
    frame = pd.DataFrame({"t": range(4), "a": [0.0, 1, 2, 3]}, pd.Index([3, 9, 4, 20], name=name))
    pd.testing.assert_frame_equal(filled_parquet(tmp_path, frame, "--smooth"), frame, atol=1e-9)


def test_a_grid_keeps_the_index_and_its_zone(tmp_path):
    index = pd.date_range("2024-03-01", periods=4, freq="2D", tz="Asia/Tokyo", name="time", unit="ns")
    result = filled_parquet(tmp_path, pd.DataFrame({"a": [0.0, 2, 4, 6]}, index), "--every", "1D")
    assert (result.index.name, str(result.index.tz), len(result)) == ("time", "Asia/Tokyo", 7)


def test_parquet_metadata_is_kept_or_its_loss_is_named(tmp_path, capsys):
    fields = [pa.field("t", pa.int8(), False, {"unit": "s"}), pa.field("a", pa.int32(), metadata={"unit": "m"})]
    pq.write_table(pa.table([[1, 2, 3], [1, None, 3]], pa.schema(fields, {"site": "x"})), tmp_path / "in.parquet")
    schema = pq.read_schema(fill(tmp_path / "in.parquet", *STRAIGHT, output="out.parquet"))
    assert schema.equals(pa.schema([fields[0], fields[1].with_type(pa.float64())], {"site": "x"}), check_metadata=True)
    assert "Warning" not in capsys.readouterr().err
    fill(tmp_path / "in.parquet", *STRAIGHT)
    assert "cannot keep the input's metadata" in capsys.readouterr().err


def test_one_offset_in_a_text_file_becomes_the_column_s_zone(tmp_path):
    text = "time,a\n" + "".join(f"2024-01-0{day}T00:00:00+05:30,{day}\n" for day in (1, 2, 3))
    result = pd.read_parquet(fill(saved(tmp_path, text), *STRAIGHT, output="out.parquet"))
    assert str(result["time"][0]) == "2024-01-01 00:00:00+05:30"


def test_the_folders_of_a_partitioned_file_are_ids_unless_they_are_times(tmp_path):
    dates = pd.date_range("2020-12-29", periods=6)
    parts = [pd.DataFrame({"batch": batch, "date": dates, "a": 1.0, "year": dates.year}) for batch in ("007", "7")]
    pd.concat(parts, ignore_index=True).to_parquet(tmp_path / "data", partition_cols=["batch", "year"])
    assert parquet.is_dataset(tmp_path / "data")
    table = Table(parquet.read(tmp_path / "data", ReadOptions(), []), ReadOptions(), [])
    series = table.sample(None)
    assert (table.ids, series.ids.tolist(), series.values.shape) == (["batch"], ["007", "7"], (2, 6, 1))


@pytest.mark.parametrize("far", [" ", "stray"])
def test_a_cell_in_the_far_corner_of_a_worksheet_costs_nothing(tmp_path, far):
    book = openpyxl.Workbook()
    for row in (["t", "a"], [1, 1], [2, None], [3, 3]):
        book.active.append(row)
    book.active["XFD1048576"] = far
    book.save(tmp_path / "far.xlsx")
    if far.strip():
        with pytest.raises(InputError, match=r"Row 1048576 .* column 16384"):
            table_of(tmp_path / "far.xlsx")
    else:
        assert table_of(tmp_path / "far.xlsx").sheet.frame.shape == (3, 2)


def test_a_worksheet_gets_dates_before_1900_as_text(tmp_path, capsys):
    source = saved(tmp_path, "date,a\n1899-12-30,1\n1899-12-31,\n1900-01-01,3\n")
    page = openpyxl.load_workbook(fill(source, *STRAIGHT, output="out.xlsx")).active
    assert [cell.value for cell in page["A"]] == ["date", "1899-12-30", "1899-12-31", "1900-01-01"]
    assert "date are written as text" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (delimited, "out.csv"),
        (delimited, "out.csv.gz"),
        (parquet, "out.parquet"),
        (excel, "out.xlsx"),
        (npz, "out.npz"),
    ],
)
def test_a_write_that_silently_breaks_off_leaves_the_old_output(tmp_path, capsys, monkeypatch, module, name):
    require_complete = module.require_complete

    def cut_short(path, is_complete):
        path.write_bytes(path.read_bytes()[:-9])
        require_complete(path, is_complete)

    monkeypatch.setattr(module, "require_complete", cut_short)
    np.savez(tmp_path / "in.npz", values=np.ones((2, 4, 1)), time=np.arange(4))
    (tmp_path / name).write_text("precious")
    assert "incomplete" in refused(capsys, "fill", tmp_path / "in.npz", tmp_path / name, "--overwrite", *STRAIGHT)
    assert (tmp_path / name).read_text() == "precious"


def test_a_zero_byte_is_named_by_its_line(tmp_path, capsys):
    source = saved(tmp_path, "t,a\n1,1\n2,\0\0\n3,3\n")
    assert "zero byte in line 3" in refused(capsys, "fill", source, tmp_path / "out.csv")


LEVELS = "t,höhe\n1,1.50\n2,\n3,2.50\n"


@pytest.mark.parametrize(("ending", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_table_comes_back_compressed(tmp_path, ending, library):
    source = tmp_path / f"in.csv.{ending}"
    source.write_bytes(library.compress(LEVELS.encode("cp1252")))
    written = fill(source, *STRAIGHT, output=f"out.tsv.{ending}").read_bytes()
    assert library.decompress(written).decode() == "t\thöhe\n1\t1.50\n2\t2\n3\t2.50\n"


def test_a_zip_archive_holds_one_table(tmp_path, capsys):
    source = tmp_path / "in.csv.zip"
    with zipfile.ZipFile(source, "w") as archive:
        archive.writestr("levels.csv", LEVELS)
    with zipfile.ZipFile(fill(source, *STRAIGHT, output="out.csv.zip")) as archive:
        assert archive.read("out.csv").decode() == LEVELS.replace("2,", "2,2")
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("more.csv", LEVELS)
    assert "more.csv" in refused(capsys, "fill", source, tmp_path / "out.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_logger_s_padding_is_ignored(tmp_path, encoding):
    (tmp_path / "in.csv").write_bytes(LEVELS.encode(encoding) + bytes(512))
    assert fill(tmp_path / "in.csv", *STRAIGHT).read_bytes().decode() == LEVELS.replace("2,", "2,2")


def test_a_compressed_file_under_a_plain_name_is_refused(tmp_path, capsys):
    (tmp_path / "in.csv").write_bytes(gzip.compress(LEVELS.encode(), mtime=0))
    assert ".csv.gz" in refused(capsys, "fill", tmp_path / "in.csv", tmp_path / "out.csv")


def test_a_carriage_return_stays_in_its_cell(tmp_path):
    (tmp_path / "in.csv").write_bytes(b't,a,note\n1,1,"x\ry"\n2,,z\n3,3\n')
    with fill(tmp_path / "in.csv", *STRAIGHT).open(newline="") as file:
        assert list(csv.reader(file))[1:] == [["1", "1", "x\ry"], ["2", "2", "z"], ["3", "3", ""]]


def test_an_open_quote_far_down_is_named_by_its_row(tmp_path):
    rows = [f"{step},1,x\n" for step in range(1000)]
    rows[700] = '700,1,"open\n'
    with pytest.raises(InputError, match=r"Row 702 .* quote"):
        table_of(saved(tmp_path, "t,a,note\n" + "".join(rows)))
