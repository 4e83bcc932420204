"""A cell outside the time and the channels keeps its value, no row is dropped, and no code passes for a value."""

import csv
import gzip
import itertools
from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hpfilter_train
from hpfilter_train import InputError
from hpfilter_train.data.sentinels import find_sentinel
from hpfilter_train.io.tables import numbers
from tests.helpers import fill, refused
from tests.io.tables import STRAIGHT, filled_frame, filled_text, saved, table_of

FORMATS = ["csv", "tsv.gz", "parquet", "xlsx"]
ROWS = 12
TEXTS = [
    *(["3,5", "12", "7"], ["(4)", "5-"], ["007", "12"], ["1.200", "1.2.3"], ["+49 171 234 567"], ["1 000", "2"]),
    *(["NA", "none", "-"], [" padded ", 'say "hi"', "two\nlines"], ["03/04/2021"], ["TRUE", "false"], ["1E3", "2E4"]),
    *(["123456789012345678901234567890"], ["0.12345678901234567891"], ["é", "日本"], ["1e-400", "1.5"]),
]


def bystanders(rng):
    """Columns that are not filled, as lists of Python values with None for an empty cell."""
    columns = {f"text{index}": rng.choice(texts, ROWS).tolist() for index, texts in enumerate(TEXTS)}
    columns["small"] = rng.integers(-99, 99, ROWS).tolist()
    columns["long"] = rng.integers(2**53, 2**63 - 1, ROWS).tolist()
    columns["real"] = (rng.normal(size=ROWS) * 10.0 ** rng.integers(-30, 30, ROWS)).tolist()
    columns["old"] = [datetime(1850 + 9 * year, 1, 2, 3, 4, 5) for year in range(ROWS)]
    columns["new"] = [datetime(2000 + year, 1, 2, 3, 4, 5) for year in range(ROWS)]
    for cells in columns.values():
        cells[rng.integers(ROWS)] = None
    return columns


def write(columns, path):
    """Without the product's or pandas' idea of a cell."""
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    if path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([str(cell) if isinstance(cell, int) and cell > 2**53 else cell for cell in row])
        book.save(path)
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
            csv.writer(file, delimiter="\t" if ".tsv" in path.name else ",").writerows(rows)


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path).active.values
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
            header, *rows = csv.reader(file, delimiter="\t" if ".tsv" in path.name else ",")
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def same_value(before, after):
    if before in (None, "") or after in (None, ""):
        return before in (None, "") and after in (None, "")
    if isinstance(before, str) == isinstance(after, str):
        return before == after
    text, typed = (before, after) if isinstance(before, str) else (after, before)
    if isinstance(typed, datetime):
        return datetime.fromisoformat(text) == typed
    return Decimal(text) == Decimal(repr(typed)) and not text.startswith(("00", "+"))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMATS, FORMATS)))
def test_other_cells_keep_their_value_between_any_two_formats(tmp_path, source, target, seed):
    rng = np.random.default_rng([seed, FORMATS.index(source), FORMATS.index(target)])
    steps = rng.permutation(ROWS).tolist()
    others = bystanders(rng)
    write({"t": steps, "x": [None if step == 5 else step + 0.5 for step in steps], **others}, tmp_path / f"in.{source}")
    flags = ["--time", "t", "--id", "none", "--channels", "x", *STRAIGHT, *["--smooth"] * seed]
    before = read(tmp_path / f"in.{source}")
    after = read(fill(tmp_path / f"in.{source}", *flags, output=f"out.{target}"))
    assert list(after) == list(before)
    np.testing.assert_allclose(np.array(after["x"], float), np.add(steps, 0.5))
    for name in ("t", *others):
        changed = [pair for pair in zip(before[name], after[name], strict=True) if not same_value(*pair)]
        assert not changed, name


@pytest.mark.parametrize("target", FORMATS)
def test_an_archive_s_other_layers_reach_any_table(tmp_path, target):
    layer = np.random.default_rng(0).integers(2**53, 2**62, (2, 4))
    np.savez(tmp_path / "in.npz", values=np.ones((2, 4, 1)), time=np.arange(4), scene=layer)
    after = read(fill(tmp_path / "in.npz", *STRAIGHT, output=f"out.{target}"))
    assert list(map(int, after["scene"])) == layer.ravel().tolist()


def test_beside_decimal_commas_only_a_wholly_numeric_column_changes_its_mark(tmp_path):
    rows = [f"{t};{x};1.20{t};47,10;{codes}" for t, x, codes in ((1, "0,5", "3,5"), (2, "", "1,2,3"), (3, "2,5", "7"))]
    result = filled_text(tmp_path, "\n".join(["t;x;version;lat;codes", *rows]), "--channels", "x")
    assert result.split()[1:] == ['1,0.5,1.201,47.10,"3,5"', '2,1.5,1.202,47.10,"1,2,3"', "3,2.5,1.203,47.10,7"]


def test_lists_and_references_are_not_guessed_to_be_numbers(tmp_path):
    text = 't,x,codes,size\n1,0.5,"3,5",(4)\n2,,12,(4)\n3,2.5,"1,2",(4)\n'
    assert filled_text(tmp_path, text) == text.replace("2,,", "2,1.5,")


def test_a_column_of_losses_in_brackets_is_a_channel(tmp_path):
    assert filled_frame(tmp_path, "t,a\n1,(10)\n2,\n3,(30)\n")["a"].tolist() == [-10, -20, -30]


def test_no_message_advises_making_a_reading_a_gap(tmp_path, capsys):
    source = saved(tmp_path, "t,a\n1,1\n2,about 2.5\n3,3\n")
    assert "--missing" not in refused(capsys, "fill", source, tmp_path / "out.csv")


def test_a_worksheet_s_numbers_have_no_decimal_mark(tmp_path):
    frame = pd.DataFrame({"t": [1, 2, 3, 4], "a": [1.125, "2,125", None, "4,125"], "b": ["0,5"] * 4})
    assert filled_frame(tmp_path, frame, name="in.xlsx")["a"].tolist() == [1.125, 2.125, 3.125, 4.125]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("TIMESTAMP_END", [202403012330, 202403020000, None, 202403020100]),
        ("received_time", [1.7e9, 1.7e9 + 5, None, 1.7e9 + 3]),
        ("elapsed_s", [0, 10, 25, 27.5]),
        ("Record Number", [7, 8, 10, 11]),
        ("seq", [3, 1, 2, 4]),
        ("barcode", [5012345678900017, 5012345678900018, 5012345678900017, 5012345678900010]),
        ("cloud", [0, 1, None, 0]),
        ("temp_qc", [0, 2, None, 0]),
        ("FC_SSITC_TEST", [0, 2, None, 0]),
    ],
)
def test_a_second_time_a_record_number_or_a_flag_is_no_channel(tmp_path, name, cells):
    frame = pd.DataFrame({"t": range(4), "a": [1, None, 5, 4], name: pd.array(cells)})
    assert table_of(saved(tmp_path, frame), time="t").channels == ["a"]


@pytest.mark.parametrize("name", ["travel_time", "sample", "cloud", "NO", "n", "min"])
def test_a_measurement_with_such_a_name_is_a_channel(tmp_path, name):
    assert table_of(saved(tmp_path, f"date,{name}\n2024-01-01,40\n2024-01-02,\n2024-01-03,20\n")).channels == [name]


@pytest.mark.parametrize("label", ["S2A_202101{:02}T101021_T32UQD", "2021-01-{:02}"])
def test_rows_with_gaps_at_the_ends_are_neither_units_nor_footnotes(tmp_path, label):
    rows = [f"{label.format(day)},{day if 3 <= day <= 7 else ''}" for day in range(1, 10)]
    result = filled_frame(tmp_path, "\n".join(["scene,ndvi", "-,unitless", *rows, "Source: made up,"]))
    np.testing.assert_allclose(result["ndvi"], np.arange(1, 10))


def test_a_header_may_name_more_columns_than_hold_data(tmp_path):
    titles = "Glucose report,Made on,3/9/24,Made by,Operator,Clinic,,\nPatient 1,2/3/80,,,,,,\n"
    rows = "".join(f"3/21/24 {hour}:00,1,{'' if hour == 2 else 100 + hour},,,,,\n" for hour in range(6))
    result = filled_frame(tmp_path, titles + "Meter Timestamp,Type,Glucose,A,B,C,D,E\n" + rows)
    assert (result.shape, result["Glucose"][2]) == ((6, 8), 102)


FLUXES = pd.DataFrame(
    {"t": range(6), "NEE": [0, 1, 500, 3, 4, 5], "NEE_QC": [0, 0, 2, 0, 0, 0]}
    | {"LE": [0, 1, 2.5, 3, 900, 5], "LE_QC": [0, 0, 0, 0, 2, 0]}
)


@pytest.mark.parametrize("quality", ["NEE_QC,LE_QC", "*_QC", "LE=LE_QC,NEE=NEE_QC", {"NEE": "NEE_QC", "le": "le_qc"}])
def test_each_quality_layer_serves_its_own_channel(quality):
    result = hpfilter_train.fill(FLUXES, alpha=1, quality=quality, clear="0,1", flag=True)
    assert (result["NEE_filled"].argmax(), result["NEE_filled"].sum()) == (2, 1)
    assert (result["LE_filled"].argmax(), result["LE_filled"].sum()) == (4, 1)


def test_a_stand_in_is_noticed_and_declared_for_its_own_channel(tmp_path, capsys):
    text = "t,wind,wave\n1,140,1.0\n2,99,99.00\n3,135,1.2\n4,150,1.3\n"
    assert "--missing wave=99," in refused(capsys, "fill", saved(tmp_path, text), tmp_path / "out.csv")
    assert filled_text(tmp_path, text, "--missing", "wave=99") == text.replace("99.00", "1.1")
    assert filled_text(tmp_path, text, "--missing", "wave=none") == text


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 99.9, 3], 99.9),
        ([5, 6, -6999, -6999, -9999, 7], -6999),
        ([140, 99, 150], None),
        ([20, 60, 99, 99, 99, 99, 99], None),
        ([990, 999, 995], None),
    ],
)
def test_a_code_is_suspect_only_far_from_the_rest(values, expected):
    assert find_sentinel(np.array(values, float)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sheet": "one"}, "sheet does not apply"),
        ({"dates": "2020-01-01"}, "dates does not apply"),
        ({"decimal": "comma"}, "decimal does not apply"),
        ({"missing": "LE=99", "channels": "NEE"}, "not among the channels"),
        ({"quality": "NEE_QC,LE_QC", "clear": 0, "channels": "NEE"}, "'LE_QC' is named after none"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        hpfilter_train.fill(FLUXES, **options)


def test_each_column_is_searched_a_fixed_number_of_times(tmp_path, monkeypatch):
    searches = []
    matches = numbers.matches
    monkeypatch.setattr(numbers, "matches", lambda *arguments: searches.append(1) or matches(*arguments))

    def count(columns):
        searches.clear()
        frame = pd.DataFrame(np.full((3, columns), 1.234)).add_prefix("c").assign(t=range(3))
        assert len(table_of(saved(tmp_path, frame)).channels) == columns
        return len(searches)

    assert 0 < count(40) <= 4 * count(10)
